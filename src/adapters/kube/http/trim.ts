// Cuts unread keys out of JSON before it is parsed. JSON.parse cannot skip, and building objects that nobody reads is
// most of the cost of following a large cluster. The streaming parsers on npm, being JavaScript, are slower than it
// is.

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const COLON = 0x3a;
const ZERO = 0x30;
/** Square brackets differ from braces in this bit alone. */
const BRACE_BIT = 0x20;
const OPENING = 0x7b;
const CLOSING = 0x7d;

/** Works in place, and gives the shorter JSON. */
export type Trim = (json: Buffer) => Buffer;

/** Puts 0 in place of each object or array under one of these keys, at any depth. Text that is cut short stays so. */
export function trimmer(keys: readonly string[]): Trim {
  const byLength: Buffer[][] = [];
  for (const key of keys.map((key) => Buffer.from(key))) byLength[key.length] = [...(byLength[key.length] ?? []), key];
  return (json) => {
    let kept = 0;
    let from = 0;
    for (let at = 0; at < json.length; ) {
      if (json[at++] !== QUOTE) continue;
      const start = at;
      at = afterString(json, at);
      if (json[at] !== COLON || ((json[at + 1] ?? 0) | BRACE_BIT) !== OPENING) continue;
      if (!isAmong(byLength[at - 1 - start], json, start)) continue;
      const end = afterNested(json, ++at);
      if (end === undefined) break;
      json.copyWithin(kept, from, at);
      kept += at - from;
      json[kept++] = ZERO;
      from = end;
      at = end;
    }
    json.copyWithin(kept, from);
    return json.subarray(0, kept + json.length - from);
  };
}

function isAmong(keys: readonly Buffer[] | undefined, json: Buffer, start: number): boolean {
  for (const key of keys ?? []) {
    let same = 0;
    while (same < key.length && key[same] === json[start + same]) same++;
    if (same === key.length) return true;
  }
  return false;
}

function afterString(json: Buffer, start: number): number {
  for (let at = start; at < json.length; at++) {
    const byte = json[at];
    if (byte === QUOTE) return at + 1;
    if (byte === BACKSLASH) at++;
  }
  return json.length;
}

function afterNested(json: Buffer, start: number): number | undefined {
  for (let at = start, depth = 0; at < json.length; ) {
    const byte = json[at++] ?? 0;
    if (byte === QUOTE) at = afterString(json, at);
    else if ((byte | BRACE_BIT) === OPENING) depth++;
    else if ((byte | BRACE_BIT) === CLOSING && --depth === 0) return at;
  }
  return undefined;
}
