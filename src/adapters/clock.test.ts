import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { systemClock } from "./clock.ts";

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

test.each([1, 1_500, 60 * 86_400_000])("a wait of %i ms ends then and not before", (delayMs) => {
  const run = vi.fn();
  systemClock.after(delayMs, run);
  vi.advanceTimersByTime(delayMs - 1);
  expect(run).not.toHaveBeenCalled();
  vi.advanceTimersByTime(1);
  expect(run).toHaveBeenCalledOnce();
});

test.each([0, 10, Infinity])("a wait of %d ms can be cancelled", (delayMs) => {
  const run = vi.fn();
  systemClock.after(delayMs, run)();
  vi.runAllTimers();
  expect(run).not.toHaveBeenCalled();
});
