import type { Clock } from "../../util/clock.ts";
import { Nap, sleep } from "../../util/timers.ts";

/** Wakes the loops of a drain. A ring while one is busy is not lost. */
export class Bell {
  readonly #clock: Clock;
  readonly #naps = new Set<Nap>();
  #rings = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  readonly ring = (): void => {
    this.#rings += 1;
    for (const nap of this.#naps) nap.interrupt();
  };

  /** Takes turns until one gives a result: after every ring, and at least once a period. */
  async until<Result>(periodMs: number, turn: () => Result | undefined): Promise<Result> {
    const nap = new Nap(this.#clock);
    this.#naps.add(nap);
    try {
      for (;;) {
        const heard = this.#rings;
        const result = turn();
        if (result !== undefined) return result;
        if (heard === this.#rings) await nap.take(periodMs);
        // Changes that arrive together get one turn.
        await sleep(this.#clock, 0);
      }
    } finally {
      this.#naps.delete(nap);
    }
  }
}
