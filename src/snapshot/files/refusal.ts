import { MAX_DEPTH, MAX_OBJECT_BYTES, MIB } from "./limits.ts";

const KUBECTL_GET = "kubectl get nodes,pods,pvc,pv,volumeattachments,csinodes,csidrivers,events -A -o yaml";
export const MAKE_ONE = `make a dump with: ${KUBECTL_GET}`;
export const LIST_AGAIN = "run the cloud's CLI again with JSON output";

/** Why a file cannot be used. The message follows the file's name and never quotes its content. */
export class Refusal extends Error {}

export function cutOff(where: string): Refusal {
  return new Refusal(`is cut off ${where}; copy all of it again, or ${MAKE_ONE}`);
}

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
