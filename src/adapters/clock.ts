import type { Clock } from "../util/clock.ts";

/** About 25 days. Node.js fires a longer timer at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  wallMs: () => Date.now(),
  monotonicMs: () => performance.now(),
  after(delayMs, run) {
    if (delayMs <= 0) {
      const immediate = setImmediate(run);
      return () => clearImmediate(immediate);
    }
    const dueMs = performance.now() + delayMs;
    const arm = (leftMs: number): NodeJS.Timeout => setTimeout(fire, Math.min(Math.ceil(leftMs), LONGEST_TIMER_MS));
    // Timers count whole milliseconds from the start of a turn of the event loop, so they can also be early.
    const fire = (): void => {
      const leftMs = dueMs - performance.now();
      if (leftMs > 0) timer = arm(leftMs);
      else run();
    };
    let timer = arm(delayMs);
    return () => clearTimeout(timer);
  },
};
