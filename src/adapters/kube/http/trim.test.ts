import fc from "fast-check";
import { expect, test } from "vitest";
import { trimmer } from "./trim.ts";

const KEYS = ["drop", "f:é"];
const trimmed = (text: string) => trimmer(KEYS)(Buffer.from(text)).toString();
const SEEDED = { seed: 1, numRuns: 500 };

const tricky = fc.constantFrom(...KEYS, "drip", "dropped", 'x"drop', '"drop":{', "\\", '\\"', "}", "]", "[", "{", "😀");
const { value: json } = fc.letrec((tie) => ({
  value: fc.oneof(
    { depthSize: "small" },
    fc.oneof(tricky, fc.integer(), fc.constant(null)),
    fc.array(tie("value"), { maxLength: 3 }),
    fc.dictionary(tricky, tie("value"), { maxKeys: 4 }),
  ),
}));

test("it drops the objects and arrays under its keys, and changes nothing else", () => {
  const without = (key, value) => (KEYS.includes(key) && typeof value === "object" && value !== null ? 0 : value);
  let shortened = 0;
  fc.assert(
    fc.property(json, (value) => {
      const text = JSON.stringify(value);
      expect(trimmed(text)).toBe(JSON.stringify(value, without));
      if (trimmed(text) !== text) shortened++;
    }),
    SEEDED,
  );
  expect(shortened).toBeGreaterThan(20);
});

test("a reply that was cut short never becomes a whole one", () => {
  const text = JSON.stringify({ items: [{ drop: { a: ['"}', {}] }, name: "a" }], drop: [[]] });
  for (let length = 0; length < text.length; length++)
    expect(() => JSON.parse(trimmed(text.slice(0, length))), `${length}`).toThrow();
});

test("JSON with spaces is left as it is", () => {
  const text = JSON.stringify({ drop: { a: 1 } }, null, 2);
  expect(trimmed(text)).toBe(text);
});
