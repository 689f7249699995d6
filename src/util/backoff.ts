import type { Random } from "./clock.ts";

/** Doubles with each failure. `random` takes up to a fifth off, so that what failed together does not retry together. */
export function backoffMs(failures: number, startMs: number, maxMs: number, random: Random = () => 0): number {
  return Math.min(maxMs, startMs * 2 ** Math.min(failures - 1, 40)) * (1 - random() / 5);
}
