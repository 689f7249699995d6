// Finds where each item of a JSON list ends and hands its text to JSON.parse. A streaming parser builds every value
// in JavaScript, which is several times slower, and cannot carry on after one malformed item.
import { attempt } from "../../../util/attempt.ts";
import { cutOff, MAKE_ONE, MAX_DEPTH, Refusal, SizeBudget, tooDeep } from "../refusal.ts";
import { type Documents, LIST_KEYS, UNPARSABLE } from "./documents.ts";
import { NEWLINE, type Window } from "./window.ts";
import type { YamlParser } from "./yaml-parser.ts";

const SPACE = 0x20;
const QUOTE = 0x22;
const HASH = 0x23;
const COMMA = 0x2c;
const SLASH = 0x2f;
const COLON = 0x3a;
const OPEN_BRACKET = 0x5b;
const BACKSLASH = 0x5c;
const CLOSE_BRACKET = 0x5d;
const OPEN_BRACE = 0x7b;
const CLOSE_BRACE = 0x7d;
const FOUR_SPACES = 0x20202020;
const PLAIN_IN_STRING = Uint8Array.from({ length: 256 }, (_, byte) =>
  Number(![QUOTE, BACKSLASH, NEWLINE].includes(byte)),
);

/** Tells JSON from a prompt such as `[me@host ~]$`. Bare keys are those of `kubectl get -o kyaml`. */
export const JSON_START = /^[ \t]*(?:\{\s*(?:["}]|\/\/|\w+: )|\[\s*(?:[{\]]|\/\/|$))/;

/** A search for the end of one value, which goes on where it stopped when more bytes have come. */
class ValueScan {
  length = 0;
  lines = 0;
  #depth = 0;
  #inString = false;

  /** True when the value ends within the window. */
  advance({ bytes, at, line }: Window): boolean {
    const end = bytes.length;
    const words = new DataView(bytes.buffer, bytes.byteOffset, end);
    let index = at + this.length;
    let depth = this.#depth;
    let inString = this.#inString;
    let lines = this.lines;
    let ended = false;
    while (index < end && !ended) {
      if (inString) {
        while (index < end && PLAIN_IN_STRING[bytes[index] as number] === 1) index++;
        if (index === end) break;
        const byte = bytes[index++];
        if (byte === BACKSLASH) index++;
        else {
          // No string spans lines, so a lost quote spoils one item and not all that follow.
          if (byte === NEWLINE) lines++;
          inString = false;
          ended = depth === 0;
        }
        continue;
      }
      const byte = bytes[index++] as number;
      if (byte === QUOTE) inString = true;
      else if (byte === NEWLINE && depth > 0) {
        lines++;
        // More than half of what kubectl prints is indentation.
        while (index + 4 <= end && words.getUint32(index, true) === FOUR_SPACES) index += 4;
      } else if (byte === OPEN_BRACE || byte === OPEN_BRACKET) {
        if (++depth > MAX_DEPTH) throw tooDeep(line + lines);
      } else if (depth > 0) {
        if (byte === CLOSE_BRACE || byte === CLOSE_BRACKET) ended = --depth === 0;
      } else if (byte < SPACE || byte === COMMA || byte === COLON || byte === CLOSE_BRACE || byte === CLOSE_BRACKET) {
        index--;
        ended = true;
      }
    }
    this.length = index - at;
    this.lines = lines;
    this.#depth = depth;
    this.#inString = inString;
    return ended;
  }
}

function endsEarly(window: Window): Refusal {
  return cutOff(`in the middle of its JSON, after line ${window.line}`);
}

function malformed(window: Window): Refusal {
  return new Refusal(`is not valid JSON at line ${window.line}; undo any edits, or ${MAKE_ONE}`);
}

async function takeValue(window: Window): Promise<string> {
  const scan = new ValueScan();
  while (!scan.advance(window)) if (!(await window.more())) throw endsEarly(window);
  if (scan.length === 0) throw malformed(window);
  return window.take(scan.length, scan.lines);
}

/** Moves to the next byte that is no space, comma or comment, and gives it. */
async function nextToken(window: Window): Promise<number> {
  for (;;) {
    const byte = window.bytes[window.at];
    if (byte === undefined) {
      if (!(await window.more())) throw endsEarly(window);
    } else if (byte === SLASH || byte === HASH) {
      window.take(await window.lineLength(), 1);
    } else if (byte <= SPACE || byte === COMMA) {
      if (byte === NEWLINE) window.line++;
      window.at++;
    } else return byte;
  }
}

const STRING_OR_COMMENT = /("[^"\\\n]*(?:\\.[^"\\\n]*)*"?)|\/\/.*/g;
const STRING_OR_LAST_COMMA = /("[^"\\\n]*(?:\\.[^"\\\n]*)*"?)|,(?=\s*[}\]])/g;

type Parse = (text: string, line: number) => unknown;

function parseJson(text: string): unknown {
  // Whoever deletes a field by hand tends to leave a comma or a comment behind.
  const tidied = (): string => text.replace(STRING_OR_COMMENT, "$1").replace(STRING_OR_LAST_COMMA, "$1");
  const value: unknown = attempt(() => JSON.parse(text)) ?? attempt(() => JSON.parse(tidied()));
  return value === undefined ? UNPARSABLE : value;
}

async function readItems(window: Window, documents: Documents, parse: Parse): Promise<void> {
  window.at++;
  while ((await nextToken(window)) !== CLOSE_BRACKET) {
    const { line } = window;
    const text = await takeValue(window);
    // An item that lost its opening brace would otherwise be read as a row of keys and values.
    if (text[0] === '"' && (await nextToken(window)) === COLON) throw malformed(window);
    const value = parse(text, line);
    if (value === UNPARSABLE) documents.broken(text, line);
    else documents.item(value, line);
  }
  window.at++;
}

async function readObject(window: Window, documents: Documents, yaml: YamlParser): Promise<void> {
  const { line } = window;
  const members = new Map<string, unknown>();
  const texts: string[] = [];
  const budget = new SizeBudget(line);
  let isList = false;
  let isBroken = false;
  window.at++;
  while ((await nextToken(window)) !== CLOSE_BRACE) {
    const spelled = await takeValue(window);
    const bareKeys = spelled[0] !== '"';
    const key = bareKeys ? spelled : spelled.slice(1, -1);
    const parse: Parse = bareKeys ? yaml.parse.bind(yaml) : parseJson;
    if ((await nextToken(window)) !== COLON) throw malformed(window);
    window.at++;
    if ((await nextToken(window)) === OPEN_BRACKET && !isList && LIST_KEYS.includes(key)) {
      isList = true;
      documents.beginList(key, Object.fromEntries(members));
      await readItems(window, documents, parse);
      continue;
    }
    const text = await takeValue(window);
    budget.spend(spelled.length + text.length);
    const value = parse(text, line);
    texts.push(`${spelled}: ${text}`);
    if (value === UNPARSABLE) isBroken = true;
    else members.set(key, value);
  }
  window.at++;
  if (isList && isBroken) throw malformed(window);
  if (isList) documents.endList(Object.fromEntries(members));
  else if (isBroken) documents.broken(texts.join("\n"), line);
  else documents.single(Object.fromEntries(members), line);
}

/** Reads one document, from a place that matches `JSON_START`. */
export async function readJson(window: Window, documents: Documents, yaml: YamlParser): Promise<void> {
  if ((await nextToken(window)) === OPEN_BRACE) return readObject(window, documents, yaml);
  documents.beginList(undefined, {});
  await readItems(window, documents, parseJson);
  documents.endList({});
}
