import type { Random } from "./clock.ts";

/** Doubles with each failure. Up to a fifth is taken off at random, so that what failed together does not retry together. */
export function backoffMs(failures: number, startMs: number, maxMs: number, random: Random): number {
  return Math.min(maxMs, startMs * 2 ** Math.min(failures - 1, 40)) * (1 - random() / 5);
}
