// Why a file is refused, and the limits that keep a damaged or hostile dump from exhausting memory.

const KUBECTL_GET = "kubectl get nodes,pods,pvc,pv,volumeattachments,csinodes,csidrivers,sc,events -A -o yaml";
export const MAKE_ONE = `make a dump with: ${KUBECTL_GET}`;
export const LIST_AGAIN = "run the cloud's CLI again with JSON output";

/** Why a file cannot be used. The message follows the file's name and never quotes its content. */
export class Refusal extends Error {}

export function cutOff(where: string): Refusal {
  return new Refusal(`is cut off ${where}; copy all of it again, or ${MAKE_ONE}`);
}

const MIB = 1024 * 1024;

/** etcd stores objects of up to 1.5 MiB, and indentation can multiply that. A file as a whole has no limit. */
export const MAX_OBJECT_BYTES = 16 * MIB;
export const MAX_DEPTH = 100;
/** Beyond the size of one object, aliases may make a file this many times as large as it is. */
export const ALIAS_GROWTH = 4;
/** How much YAML is remembered so that later items can use its anchors. */
export const MAX_ANCHORED_BYTES = MIB;
/** A file that has shown no data after this much text is not a dump. */
export const MAX_PREAMBLE_BYTES = MIB;
/** Archives within archives, counting each gzip and each tar. */
export const MAX_WRAPPINGS = 4;

export function tooLarge(line: number): Refusal {
  const limit = `${MAX_OBJECT_BYTES / MIB} MiB`;
  return new Refusal(`has an object or line of more than ${limit} at line ${line}, which is the limit; ${MAKE_ONE}`);
}

export function tooDeep(line: number): Refusal {
  return new Refusal(`nests more than ${MAX_DEPTH} levels deep at line ${line}, which is the limit; ${MAKE_ONE}`);
}

export function tooManyAliases(line: number): Refusal {
  return new Refusal(`has YAML aliases at line ${line} that expand past the limit; ${MAKE_ONE}`);
}

/** What a member costs beyond its text, so that a flood of tiny ones is refused as quickly as one large one. */
const MEMBER_BYTES = 256;

/** Holds a document that is read member by member to the limit for one object. */
export class SizeBudget {
  #left = MAX_OBJECT_BYTES;
  readonly #line: number;

  constructor(line: number) {
    this.#line = line;
  }

  spend(bytes: number): void {
    this.#left -= bytes + MEMBER_BYTES;
    if (this.#left < 0) throw tooLarge(this.#line);
  }
}
