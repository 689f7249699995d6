// Cuts block YAML into documents and list items by indentation, because js-yaml cannot stream and a dump may be larger
// than memory. Each piece goes to js-yaml whole and unchanged, so a line that does not belong there makes that piece
// unparsable.
import { fields, text } from "../../../core/facts/fields.ts";
import { cutOff, SizeBudget } from "../refusal.ts";
import { type Documents, LIST_KEYS, UNPARSABLE } from "./documents.ts";
import { JSON_START } from "./json.ts";
import { NEWLINE, type Window } from "./window.ts";
import type { YamlParser } from "./yaml-parser.ts";

const TAB = 0x09;
const RETURN = 0x0d;
const SPACE = 0x20;
const HASH = 0x23;

/** Enough of a line to tell what it is. */
export const LINE_START_BYTES = 256;

/**
 * A top-level key. Apart from the AWS CLI's, one that starts with a capital belongs to a warning or to `kubectl
 * describe`.
 */
const MEMBER = /^( *)["']?(?!error:|warning:)([a-z]\w*|Reservations|Volumes|NextToken)["']? *:(?:\s|$)/;
const BLOCK_LIST = /^[^:]*:[ \t]*(?:#.*)?\r?(?:\n|$)/;
const ENTRY = /^( *)-(?:\s|$)/;
const OBJECT_ENTRY = /^-\s+["']?\w+["']?:(?:\s|$)/;
/** A marker, a fence, a joined file, or the command that printed what follows. */
const DOCUMENT_END = /^(?: *(?:---|\.\.\.)(?:\s|$)| *(?:```|==== )|\ufeff|.*[$%>❯] (?:kubectl|aws|gcloud|az|cat) )/;
/** Warnings and prompts. They end a document only if no more of it follows. */
const ASIDES = /^(?: *(?:(?:warning|error|kubectl|no resources)\b|[EWI]\d{4} |.*[$%#>❯](?!\S)).*\s*?(?:\n|$))+/i;
const OBJECT_KEYS = ["apiVersion", "kind", "metadata", "spec", "status"];
const ENVELOPE_KEYS = ["apiVersion", "kind", "metadata", "NextToken", ...LIST_KEYS];

/** The indentation of the document that starts here, if one does. Pasting can indent all of it. */
export function yamlMargin(lineStart: string): number | undefined {
  const [, indent, key = ""] = MEMBER.exec(lineStart) ?? [];
  if (indent === undefined) return OBJECT_ENTRY.test(lineStart) ? 0 : undefined;
  return indent === "" || (ENVELOPE_KEYS.includes(key) && key !== "metadata") ? indent.length : undefined;
}

/** Takes this line and those after it that are blank or indented by more than `indent`. */
async function takeBlock(window: Window, indent: number): Promise<string> {
  let length = await window.lineLength();
  let lines = 1;
  for (;;) {
    const { bytes, at } = window;
    const start = at + length;
    let end = bytes.indexOf(NEWLINE, start);
    if (end < 0) {
      if (await window.more()) continue;
      if (start === bytes.length) break;
      end = bytes.length - 1;
    }
    let index = start;
    while (index - start <= indent && bytes[index] === SPACE) index++;
    const first = bytes[index];
    const belongs = index - start > indent || first === NEWLINE || first === RETURN || first === HASH || first === TAB;
    if (!belongs) break;
    length = end + 1 - at;
    lines++;
  }
  return window.take(length, lines);
}

/** Reads one document, from a place for which `yamlMargin` gave `margin`. */
export class YamlDocument {
  readonly #window: Window;
  readonly #documents: Documents;
  readonly #parser: YamlParser;
  readonly #margin: number;
  readonly #line: number;
  /** In their order. */
  readonly #keys = new Set<string>();

  constructor(window: Window, documents: Documents, parser: YamlParser, margin: number) {
    this.#window = window;
    this.#documents = documents;
    this.#parser = parser;
    this.#margin = margin;
    this.#line = window.line;
  }

  async read(): Promise<void> {
    const window = this.#window;
    if (OBJECT_ENTRY.test(await window.peek(LINE_START_BYTES))) return this.#readBareList();
    const budget = new SizeBudget(this.#line);
    let members = "";
    do {
      const lineStart = await window.peek(LINE_START_BYTES);
      const key = this.#keyOf(lineStart);
      if (key !== undefined) this.#keys.add(key);
      const mayBeList = key !== undefined && LIST_KEYS.includes(key) && BLOCK_LIST.test(lineStart);
      const block = await takeBlock(window, mayBeList ? Infinity : this.#margin);
      if (mayBeList && ENTRY.test(await window.peek(LINE_START_BYTES))) return this.#readList(key, members);
      budget.spend(block.length);
      members += block;
    } while (!this.#endsAt(await window.peek(4 * LINE_START_BYTES), members));
    const value = this.#parser.parse(members, this.#line);
    if (this.#keys.has("apiVersion") && (await window.peek(1)) === "" && !isWhole(value)) {
      throw cutOff(`or malformed in the object at line ${this.#line}`);
    }
    if (value === UNPARSABLE) this.#documents.broken(members, this.#line);
    else this.#documents.single(value, this.#line);
  }

  #keyOf(lineStart: string): string | undefined {
    const [, indent, key] = MEMBER.exec(lineStart) ?? [];
    return indent?.length === this.#margin ? key : undefined;
  }

  #endsAt(ahead: string, before: string): boolean {
    const key = this.#keyOf(ahead);
    if (key !== undefined) return this.#startsNext(key);
    if (ENTRY.test(ahead)) return false;
    if (ahead === "" || DOCUMENT_END.test(ahead) || JSON_START.test(ahead)) return true;
    // After a blank line any text may be prose. Elsewhere only known warnings are, since the rest may be half of a
    // wrapped line.
    const asides = (/\n\r?\n$/.test(before.slice(-3)) ? /^.*\s*?(?:\n|$)/ : ASIDES).exec(ahead)?.[0];
    if (asides === undefined) return false;
    const rest = ahead.slice(asides.length);
    const nextKey = this.#keyOf(rest);
    if (nextKey !== undefined) return this.#startsNext(nextKey);
    return !ENTRY.test(rest) && !rest.startsWith(" ".repeat(this.#margin + 1));
  }

  /** Whether this key starts the next document. Outputs that were appended to one file have no `---` between them. */
  #startsNext(key: string): boolean {
    const keys = this.#keys;
    const [first = key] = keys;
    const isOfAws = (name: string): boolean => /^[A-Z]/.test(name);
    if (key === first || isOfAws(key) !== isOfAws(first)) return true;
    if (LIST_KEYS.includes(key)) return LIST_KEYS.some((one) => keys.has(one));
    // What came before is gcloud's, or prose.
    return key === "apiVersion" && (keys.has("selfLink") || ![...OBJECT_KEYS, "items"].some((one) => keys.has(one)));
  }

  async #readBareList(): Promise<void> {
    this.#documents.beginList(undefined, {});
    await this.#readItems();
    if (/^kind: \w*List\b/.test(await this.#window.peek(LINE_START_BYTES))) throw cutOff(`above line ${this.#line}`);
    this.#documents.endList({});
  }

  async #readList(key: string, head: string): Promise<void> {
    const window = this.#window;
    this.#documents.beginList(key, fields(this.#parser.parse(head, this.#line)));
    await this.#readItems();
    const { line } = window;
    const budget = new SizeBudget(line);
    let members = head;
    for (;;) {
      const next = this.#keyOf(await window.peek(LINE_START_BYTES));
      if (next === undefined || this.#keys.has(next) || this.#startsNext(next)) break;
      this.#keys.add(next);
      const block = await takeBlock(window, this.#margin);
      budget.spend(block.length);
      members += block;
    }
    const envelope = this.#parser.parse(members, line);
    // kubectl sorts keys, so the kind comes after the items and shows that all of them are there.
    if (envelope === UNPARSABLE || (key === "items" && !/List$|^Dump$/.test(text(fields(envelope).kind)))) {
      throw cutOff(`at line ${line - 1}, or damaged there, before the end of a list`);
    }
    this.#documents.endList(fields(envelope));
  }

  async #readItems(): Promise<void> {
    const window = this.#window;
    const indentOf = (lineStart: string): number | undefined => ENTRY.exec(lineStart)?.[1]?.length;
    const indent = indentOf(await window.peek(LINE_START_BYTES)) ?? 0;
    for (let isLast = false; !isLast; ) {
      const { line } = window;
      const budget = new SizeBudget(line);
      let item = "";
      let ahead: string;
      do {
        const block = await takeBlock(window, indent);
        budget.spend(block.length);
        item += block;
        ahead = await window.peek(4 * LINE_START_BYTES);
        const key = this.#keyOf(ahead);
        isLast = key === undefined ? this.#endsAt(ahead, block) : ENVELOPE_KEYS.includes(key);
      } while (!isLast && indentOf(ahead) !== indent);
      const entries = this.#parser.parse(item, line);
      if (Array.isArray(entries) && entries.length === 1) this.#documents.item(entries[0], line);
      else if (ahead === "") throw cutOff(`or malformed in the object at line ${line}`);
      else this.#documents.broken(item, line);
    }
  }
}

/** The API server always gives these a status, and kubectl prints it last. */
const ENDS_WITH_STATUS: readonly unknown[] = ["Node", "Pod", "PersistentVolume", "PersistentVolumeClaim"];

function isWhole(value: unknown): boolean {
  const { kind, metadata, status } = fields(value);
  const { creationTimestamp, resourceVersion } = fields(metadata);
  const lacksStatus = Boolean(creationTimestamp && resourceVersion) && ENDS_WITH_STATUS.includes(kind) && !status;
  return kind !== undefined && metadata !== null && !lacksStatus;
}
