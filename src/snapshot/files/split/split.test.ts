import fc from "fast-check";
import yaml from "js-yaml";
import { expect, test } from "vitest";
import { splitDocuments } from "./split.ts";

async function itemsOf(text, chunkBytes) {
  const bytes = Buffer.from(text);
  async function* chunks() {
    for (let at = 0; at < bytes.length; at += chunkBytes) yield bytes.subarray(at, at + chunkBytes);
  }
  const items = [];
  const unexpected = (what) => expect.unreachable(JSON.stringify(what));
  await splitDocuments(chunks(), {
    ...{ looksLikeDump: true, beginList() {}, endList() {}, item: (value) => items.push(value) },
    ...{ single: unexpected, broken: unexpected, otherLine: (line) => expect(line.trim()).toBe("") },
  });
  return items;
}

const PIECES = ['"', "\\", "{", "}", "[", "]", ",", "\n", " ", "- ", "---", "kind: List", "#", "é", "𝄞", "&a", "*a"];
const awkward = fc.string({ unit: fc.constantFrom(...PIECES) });
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    awkward,
    fc.integer(),
    fc.constant(null),
    fc.array(tie("value"), { maxLength: 3 }),
    tie("map"),
  ),
  map: fc.dictionary(awkward, tie("value"), { maxKeys: 3, noNullPrototype: true }),
}));

test.each([
  ["compact JSON", (list) => JSON.stringify(list)],
  ["indented JSON", (list) => JSON.stringify(list, null, 4)],
  ["YAML", (list) => yaml.dump(list, { noArrayIndent: true, lineWidth: 30 })],
])("%s gives the items that were written, wherever the chunks end", async (_name, print) => {
  const lists = fc.array(fc.record({ a: value, b: value }, { noNullPrototype: true }), { minLength: 1, maxLength: 8 });
  const property = fc.asyncProperty(lists, fc.integer({ min: 1, max: 400 }), async (items, chunkBytes) => {
    const text = print({ apiVersion: "v1", items, kind: "List" });
    expect(await itemsOf(text + text, chunkBytes)).toEqual([...items, ...items]);
  });
  await fc.assert(property, { seed: 1, numRuns: 150 });
});
