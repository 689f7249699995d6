import { expect, test } from "vitest";
import { MINUTE, SECOND, VirtualClock } from "../../sim/clock.ts";
import { Limiter } from "./limiter.ts";

function limited(rate) {
  const clock = new VirtualClock();
  const limiter = new Limiter(clock, rate);
  const admitted = [];
  const ask = (count, priority = "normal") => {
    for (let asked = 0; asked < count; asked += 1) void limiter.enter(priority).then(() => admitted.push(priority));
  };
  return { clock, limiter, admitted, ask };
}

test("requests in flight are bounded with no rate limit, and each that ends lets one in", async () => {
  const { clock, limiter, admitted, ask } = limited(undefined);
  ask(1_000);
  await clock.advance(MINUTE);
  const bound = admitted.length;
  expect(bound).toBeGreaterThan(1);
  expect(bound).toBeLessThan(100);
  limiter.leave();
  await clock.advance(0);
  expect(admitted).toHaveLength(bound + 1);
});

test("a burst goes at once and the rest at the rate, however long it was idle", async () => {
  const { clock, admitted, ask } = limited({ perSecond: 5, burst: 10 });
  await clock.advance(MINUTE);
  ask(40);
  await clock.advance(0);
  expect(admitted).toHaveLength(10);
  await clock.advance(2 * SECOND + 50);
  expect(admitted).toHaveLength(20);
});

test("what a pod waits on goes first, and events last", async () => {
  const { clock, admitted, ask } = limited({ perSecond: 1, burst: 1 });
  for (const priority of ["normal", "background", "normal", "urgent"]) ask(1, priority);
  await clock.advance(MINUTE);
  expect(admitted).toEqual(["normal", "urgent", "normal", "background"]);
});

test("events wait while real work is in flight", async () => {
  const { clock, limiter, admitted, ask } = limited(undefined);
  ask(20);
  ask(1, "background");
  await clock.advance(MINUTE);
  expect(admitted).not.toContain("background");
  for (let left = 20; left > 0; left -= 1) limiter.leave();
  await clock.advance(0);
  expect(admitted).toContain("background");
});
