import { setMaxListeners } from "node:events";
import type { Clock } from "../../util/clock.ts";

/** The time that some work has left. It ends no later than the deadline that it was made from. */
export class Deadline {
  readonly #clock: Clock;
  readonly #ending = new AbortController();
  readonly #inner = new Set<Deadline>();

  /** A root deadline has no time limit. It ends when `end` is called, as when a provider closes. */
  constructor(clock: Clock) {
    this.#clock = clock;
    setMaxListeners(0, this.#ending.signal);
  }

  get signal(): AbortSignal {
    return this.#ending.signal;
  }

  get isOver(): boolean {
    return this.signal.aborted;
  }

  end(): void {
    this.#ending.abort();
    for (const inner of this.#inner) inner.end();
  }

  /** Runs `work`, which must settle promptly once the deadline that it is given is over. */
  async within<Value>(limitMs: number, work: (deadline: Deadline) => Promise<Value>): Promise<Value> {
    const inner = new Deadline(this.#clock);
    const cancel = this.#clock.after(limitMs, () => inner.end());
    this.#inner.add(inner);
    if (this.isOver) inner.end();
    try {
      return await work(inner);
    } finally {
      cancel();
      this.#inner.delete(inner);
    }
  }

  /** Undefined if the time runs out first. */
  race<Value>(work: Promise<Value>): Promise<Value | undefined> {
    return new Promise((resolve, reject) => {
      const giveUp = (): void => resolve(undefined);
      if (this.isOver) giveUp();
      this.signal.addEventListener("abort", giveUp);
      work.then(resolve, reject).finally(() => this.signal.removeEventListener("abort", giveUp));
    });
  }

  sleep(delayMs: number): Promise<void> {
    return this.within(delayMs, (nap) => nap.race(new Promise<undefined>(() => {})));
  }
}
