import fc from "fast-check";
import { expect, test } from "vitest";
import { eventReader, MAX_EVENT_MIB, readTimes, wholeBodyReader } from "./replies.ts";

test("events are the same wherever the stream is cut", () => {
  const names = fc.array(fc.string({ unit: "grapheme" }), { maxLength: 6 });
  const sizes = fc.array(fc.integer({ min: 1, max: 90 }), { minLength: 1 });
  fc.assert(
    fc.property(names, sizes, fc.constantFrom("\n", "\r\n", "\n\n"), (names, sizes, separator) => {
      const sent = names.map((name) => ({ type: "MODIFIED", object: { name } }));
      const bytes = Buffer.from(sent.map((event) => JSON.stringify(event)).join(separator));
      const received = [];
      const reader = eventReader((event) => received.push(event));
      for (let start = 0, index = 0; start < bytes.length; index++) {
        const end = start + sizes[index % sizes.length];
        expect(reader.push(bytes.subarray(start, end))).toBeUndefined();
        start = end;
      }
      expect(reader.finish()).toEqual({ body: {} });
      expect(received).toEqual(sent);
    }),
    { seed: 1 },
  );
});

test("a stream that is not events, or ends inside one, is a problem and gives no event", () => {
  const received = [];
  for (const line of ["<html>\n", '{"kind":"PodList"}\n', "null\n"]) {
    expect(eventReader((event) => received.push(event)).push(Buffer.from(line))).toContain("not one");
  }
  const reader = eventReader((event) => received.push(event));
  reader.push(Buffer.from('{"type":"ADDED","obj'));
  expect(reader.finish().problem).toContain("cut short");
  expect(received).toEqual([]);
});

test("size limits apply before the end arrives", () => {
  const mebibyte = Buffer.alloc(1024 * 1024, "x");
  const reader = eventReader(() => {});
  for (let count = 0; count < MAX_EVENT_MIB; count++) expect(reader.push(mebibyte)).toBeUndefined();
  expect(reader.push(Buffer.from("x"))).toBe("a watch event is larger than 16 MiB");
  const whole = wholeBodyReader(200, { maxMiB: 1 });
  expect([whole.push(mebibyte), whole.push(mebibyte)]).toEqual([undefined, "the reply is larger than 1 MiB"]);
});

test.each([
  [502, "<h1>Bad\r\n\u001bGateway</h1>", { body: { message: "HTTP 502 <h1>Bad Gateway</h1>" } }],
  [503, "", { body: { message: "HTTP 503" } }],
  [200, '{"data":{"password":"hunter', { problem: "the reply is not JSON; check that this is an API server" }],
])("a %i that is not JSON", (status, text, expected) => {
  const reader = wholeBodyReader(status);
  reader.push(Buffer.from(text));
  expect(reader.finish()).toEqual(expected);
});

test.each([
  ["0", 0],
  ["12", 12_000],
  ["Thu, 01 Jan 2026 00:00:07 GMT", 7_000],
  ["Wed, 31 Dec 2025 00:00:00 GMT", 0],
  ["-1", undefined],
  ["soon", undefined],
])("Retry-After: %s", (value, retryAfterMs) => {
  expect(readTimes({ date: "Thu, 01 Jan 2026 00:00:00 GMT", "retry-after": value }).retryAfterMs).toBe(retryAfterMs);
});
