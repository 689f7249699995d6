// The limiters on npm read the system's clock, and the simulator runs this one on its own.
import type { Clock } from "./clock.ts";

export interface RateLimit {
  readonly perSecond: number;
  readonly burst: number;
}

export class TokenBucket {
  readonly #clock: Clock;
  readonly #rate: RateLimit;
  #tokens: number;
  #countedAtMs: number;

  constructor(clock: Clock, rate: RateLimit) {
    this.#clock = clock;
    this.#rate = rate;
    this.#tokens = rate.burst;
    this.#countedAtMs = clock.monotonicMs();
  }

  /** Takes a token and gives 0, if that leaves `reserve` tokens. Otherwise gives the milliseconds until it would. */
  tryTake(reserve = 0): number {
    const { perSecond, burst } = this.#rate;
    const nowMs = this.#clock.monotonicMs();
    this.#tokens = Math.min(Math.max(1, burst), this.#tokens + ((nowMs - this.#countedAtMs) * perSecond) / 1_000);
    this.#countedAtMs = nowMs;
    if (this.#tokens < 1 + reserve) return ((1 + reserve - this.#tokens) * 1_000) / perSecond;
    this.#tokens -= 1;
    return 0;
  }

  /** For a token that was taken and not used. */
  giveBack(): void {
    this.#tokens += 1;
  }

  empty(): void {
    this.#tokens = 0;
    this.#countedAtMs = this.#clock.monotonicMs();
  }
}
