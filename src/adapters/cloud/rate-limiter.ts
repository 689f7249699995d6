import type { Cancel, Clock } from "../../util/clock.ts";
import { type RateLimit, TokenBucket } from "../../util/token-bucket.ts";
import type { Deadline } from "./deadline.ts";

/** `bulk` calls, such as those of a sweep, give way to `urgent` ones. */
export type Priority = "urgent" | "bulk";

/** The part of a full bucket that bulk calls leave, so that an urgent one finds a token waiting. */
const RESERVE = 0.2;

/** The calls that wait for a token of one bucket, urgent ones first. */
export class RateLimiter {
  readonly #clock: Clock;
  readonly #bucket: TokenBucket;
  readonly #reserve: Record<Priority, number>;
  readonly #waiting: Record<Priority, Set<() => void>> = { urgent: new Set(), bulk: new Set() };
  #cancelWake: Cancel | undefined;

  constructor(clock: Clock, rate: RateLimit) {
    this.#clock = clock;
    this.#bucket = new TokenBucket(clock, rate);
    this.#reserve = { urgent: 0, bulk: rate.burst * RESERVE };
  }

  /** False if the deadline came first, and then no token is spent. */
  async take(priority: Priority, deadline: Deadline): Promise<boolean> {
    if (deadline.isOver) return false;
    let grant = (): void => {};
    const granted = new Promise<true>((resolve) => {
      grant = () => resolve(true);
    });
    this.#waiting[priority].add(grant);
    this.#serve();
    if (await deadline.race(granted)) return true;
    this.#waiting[priority].delete(grant);
    this.#serve();
    return false;
  }

  giveBack(): void {
    this.#bucket.giveBack();
    this.#serve();
  }

  /** The provider has throttled a call, so its own bucket, which other callers share, is empty. */
  noteThrottled(): void {
    this.#bucket.empty();
  }

  #serve(): void {
    this.#cancelWake?.();
    for (const priority of ["urgent", "bulk"] as const) {
      for (const grant of this.#waiting[priority]) {
        const waitMs = this.#bucket.tryTake(this.#reserve[priority]);
        if (waitMs > 0) {
          this.#cancelWake = this.#clock.after(Math.ceil(waitMs), () => this.#serve());
          return;
        }
        this.#waiting[priority].delete(grant);
        grant();
      }
    }
  }
}
