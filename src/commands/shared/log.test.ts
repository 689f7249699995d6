import { expect, test } from "vitest";
import { createLog, inBatches } from "./log.ts";

test("a log line is JSON in which no character can act on a terminal", () => {
  const lines = [];
  const text = "a\n\u001b[2J\u007f\u009b\u2028\u202eé %s";
  createLog(0, (line) => lines.push(line)).warn({ volume: text }, text);
  expect(lines).toEqual([expect.stringMatching(/^[ -~é]+\n$/)]);
  expect(JSON.parse(lines[0])).toEqual({ level: "warn", time: expect.stringMatching(/Z$/), volume: text, msg: text });
});

test.each([false, true])("debug lines are written only when asked for: %s", (debug) => {
  const lines = [];
  createLog(debug ? 4 : 3, (line) => lines.push(line)).debug({}, "detail");
  expect(lines).toHaveLength(Number(debug));
});

test("one turn's lines are written together, before anything that the turn set going", async () => {
  const order = [];
  const lines = inBatches((text) => order.push(text));
  const sent = new Promise((resolve) => setImmediate(() => resolve(order.push("request"))));
  lines.write("a\n");
  lines.write("b\n");
  await sent;
  lines.write("c\n");
  lines.flush();
  lines.flush();
  expect(order).toEqual(["a\nb\n", "request", "c\n"]);
});
