import { expect, test } from "vitest";
import { TestApi } from "../../../test/support/api.ts";
import { MINUTE, SECOND } from "../../sim/clock.ts";
import { WorkQueue } from "./work-queue.ts";

function queued(nextAt = (_disk) => Number.POSITIVE_INFINITY, catchUp = () => false) {
  const { clock, log, warnings } = new TestApi();
  const worked = [];
  const work = (disk) => {
    worked.push(`${disk} at ${clock.monotonicMs()}`);
    return nextAt(disk);
  };
  const nowMs = () => clock.monotonicMs();
  const queue = new WorkQueue({ clock, log, nowMs, catchUp, touched: () => [], waiting: () => undefined, work });
  queue.setActive(true);
  return { clock, queue, worked, warnings };
}

test("what changes during a pause is worked on once, after it", async () => {
  const { clock, queue, worked } = queued();
  queue.setActive(false);
  queue.add(["a", "b", "a"]);
  await clock.advance(SECOND);
  queue.setActive(true);
  await clock.advance(SECOND);
  expect(worked).toEqual(["a at 1000", "b at 1000"]);
});

test("changes that come together are worked on once", async () => {
  const { clock, queue, worked } = queued();
  for (let change = 0; change < 5; change++) await queue.add(["a"]);
  await clock.advance(0);
  expect(worked).toEqual(["a at 0"]);
});

test("a disk's latest alarm replaces the one before", async () => {
  const alarms = [5 * SECOND, 9 * SECOND];
  const { clock, queue, worked } = queued(() => alarms.shift() ?? Number.POSITIVE_INFINITY);
  queue.add(["a"]);
  await clock.advance(SECOND);
  queue.add(["a"]);
  await clock.advance(MINUTE);
  expect(worked).toEqual(["a at 0", "a at 1000", "a at 9000"]);
});

test("a full pass lets timers run, and reaches every disk", async () => {
  const { clock, queue, worked } = queued();
  let workedBeforeTimer = 0;
  clock.after(0, () => {
    workedBeforeTimer = worked.length;
  });
  queue.add(Array.from({ length: 5_000 }, (_, index) => `disk-${index}`));
  await clock.advance(0);
  expect(workedBeforeTimer).toBeLessThan(5_000);
  expect(worked).toHaveLength(5_000);
});

test("nothing is decided until the facts have caught up, and timers run meanwhile", async () => {
  let shares = 3;
  const { clock, queue, worked } = queued(undefined, () => {
    if (shares === 0) return false;
    worked.push(`share ${shares--}`);
    return true;
  });
  queue.add(["a"]);
  clock.after(0, () => worked.push("timer"));
  await clock.advance(0);
  expect(worked).toEqual(["share 3", "timer", "share 2", "share 1", "a at 0"]);
});

test("a decision that throws is logged and holds up no other", async () => {
  const { clock, queue, worked, warnings } = queued((disk) => {
    if (disk === "a") throw new Error("a bug");
    return Number.POSITIVE_INFINITY;
  });
  queue.add(["a", "b"]);
  await clock.advance(0);
  expect([worked, warnings.length]).toEqual([["a at 0", "b at 0"], 1]);
});
