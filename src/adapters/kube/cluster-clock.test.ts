import { expect, test } from "vitest";
import { START_MS } from "../../../test/support/objects.ts";
import { MINUTE } from "../../sim/clock.ts";
import { ClusterClock } from "./cluster-clock.ts";

/** This machine's clock starts a day behind. Gives the error, in whole minutes, after each reply. */
function errorsAfter(replies) {
  let elapsedMs = 0;
  const time = new ClusterClock({
    monotonicMs: () => elapsedMs,
    wallMs: () => START_MS - 1_440 * MINUTE + 7 * elapsedMs,
  });
  return replies.map(({ aheadMs = 0, tookMs = 10, undated }) => {
    elapsedMs += 10 * MINUTE;
    time.observe(undated ? undefined : START_MS + elapsedMs + aheadMs, elapsedMs - tookMs);
    return Math.trunc((time.nowMs() - START_MS - elapsedMs) / MINUTE);
  });
}

const ahead = { aheadMs: 10 * MINUTE };

test.each([
  ["the first reply sets it, however slow", [{ undated: true }, { tookMs: 9_000 }], [-1_440, 0]],
  ["a first reply that waited out a freeze does not set it back", [{ aheadMs: -5 * MINUTE, tookMs: 5 * MINUTE }], [0]],
  ["the first prompt reply corrects a slow one", [{ tookMs: 5 * MINUTE }, { tookMs: 2 * MINUTE }, {}], [5, 2, 0]],
  ["this machine's clock does not move it", [{}, { undated: true }], [0, 0]],
  ["one odd header does not", [{}, ahead, {}, ahead], [0, 0, 0, 0]],
  ["two that agree do", [{}, ahead, ahead], [0, 0, 10]],
  ["slow replies do not", [{}, { ...ahead, tookMs: 9_000 }, { ...ahead, tookMs: 9_000 }], [0, 0, 0]],
])("the cluster's time: %s", (_name, replies, errors) => {
  expect(errorsAfter(replies)).toEqual(errors);
});

test("the header's rounding to seconds never makes it step", () => {
  let elapsedMs = 0;
  const time = new ClusterClock({ monotonicMs: () => elapsedMs, wallMs: () => START_MS + elapsedMs });
  for (; elapsedMs < 10_000; elapsedMs += 333) {
    time.observe(START_MS + elapsedMs - (elapsedMs % 1_000), elapsedMs);
    expect(time.nowMs()).toBe(START_MS + elapsedMs);
  }
});
