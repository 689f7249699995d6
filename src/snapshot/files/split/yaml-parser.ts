import yaml from "js-yaml";
import { ALIAS_GROWTH, MAX_ANCHORED_BYTES, MAX_DEPTH, MAX_OBJECT_BYTES, tooDeep, tooManyAliases } from "../refusal.ts";
import { UNPARSABLE } from "./documents.ts";

const { merge } = (yaml as unknown as { types: { merge: yaml.Type } }).types;
/** The default schema would turn timestamps into Dates, where JSON has strings. */
const OPTIONS = { schema: yaml.CORE_SCHEMA.extend({ implicit: [merge] }), maxDepth: MAX_DEPTH };
const VALUE_BYTES = 16;

/** Parses the pieces of one file apart, though one may use an anchor of another, as PyYAML's output does. */
export class YamlParser {
  readonly #anchors: Record<string, unknown> = Object.create(null);
  #anchoredBytes = 0;
  /**
   * How many more bytes aliases may expand to. It is capped, so that no one object gets more than the limit for an
   * object.
   */
  #room = MAX_OBJECT_BYTES;

  parse(text: string, line: number): unknown {
    this.#room = Math.min(this.#room + ALIAS_GROWTH * text.length, MAX_OBJECT_BYTES);
    const defined: string[] = [];
    const listener = (event: yaml.EventType, state: yaml.State): void => {
      const { anchor } = Object.assign(state as { anchor?: string | null }, { anchorMap: this.#anchors });
      if (event === "close" && anchor) defined.push(anchor);
    };
    const mayHaveAliases = text.includes("*");
    let value: unknown;
    try {
      value = yaml.load(text, mayHaveAliases || text.includes("&") ? { ...OPTIONS, listener } : OPTIONS) ?? null;
    } catch (error) {
      if (!(error instanceof yaml.YAMLException)) throw error;
      if (error.reason.includes("maxDepth")) throw tooDeep(line);
      if (error.reason.includes("maxTotalMergeKeys")) throw tooManyAliases(line);
      return UNPARSABLE;
    } finally {
      if (defined.length > 0) this.#anchoredBytes += text.length;
      if (this.#anchoredBytes > MAX_ANCHORED_BYTES) for (const name of defined) delete this.#anchors[name];
    }
    if (mayHaveAliases) this.#spend(value, 0, line);
    return withOwnStrings(value);
  }

  /** Measures a value as if its aliases were written out, and stops as soon as there is no room for it. */
  #spend(value: unknown, depth: number, line: number): void {
    this.#room -= VALUE_BYTES + (typeof value === "string" ? value.length : 0);
    if (this.#room < 0 || depth > MAX_DEPTH) throw tooManyAliases(line);
    if (typeof value !== "object" || value === null) return;
    for (const [key, member] of Object.entries(value)) {
      this.#room -= key.length;
      this.#spend(member, depth + 1, line);
    }
  }
}

/**
 * Copies every string. js-yaml's are slices, and one name that is kept would keep the text of its whole object in
 * memory.
 */
function withOwnStrings(value: unknown): unknown {
  // V8 copies a joined string before it cuts it.
  if (typeof value === "string") return ` ${value}`.slice(1);
  if (typeof value !== "object" || value === null) return value;
  const members = value as Record<string, unknown>;
  for (const key in members) members[key] = withOwnStrings(members[key]);
  return value;
}
