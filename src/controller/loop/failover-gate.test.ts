import { expect, test } from "vitest";
import { FailoverGate } from "./failover-gate.ts";

test("a machine past the limit waits until the oldest admission is a minute old", () => {
  const gate = new FailoverGate(2);
  gate.admit("a", 0);
  gate.admit("b", 10_000);
  expect([gate.opensAt("c", 20_000), gate.opensAt("c", 60_000)]).toEqual([60_000, 60_000]);
  gate.admit("c", 60_000);
  expect(gate.opensAt("d", 60_000)).toBe(70_000);
});

test("a machine counts once, however many steps it takes", () => {
  const gate = new FailoverGate(1);
  gate.admit("a", 0);
  gate.admit("a", 30_000);
  expect([gate.opensAt("a", 40_000), gate.opensAt("b", 40_000)]).toEqual([40_000, 60_000]);
});
