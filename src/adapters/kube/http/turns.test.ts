import { expect, test } from "vitest";
import { Turns } from "./turns.ts";

test("work is done in order, and the event loop goes round in between", async () => {
  const turns = new Turns();
  const order = [];
  const work = (name) => () => {
    order.push(name);
    setImmediate(() => order.push(`after ${name}`));
  };
  for (const name of "abc") turns.take(work(name));
  await new Promise((resolve) => turns.take(() => turns.take(() => resolve(undefined))));
  expect(order.filter((entry) => entry.length === 1)).toEqual(["a", "b", "c"]);
  expect(order.indexOf("after a")).toBeLessThan(order.indexOf("c"));
});
