import type { Cancel, Clock } from "../../util/clock.ts";
import type { Deadline } from "./deadline.ts";

export interface Rate {
  readonly burst: number;
  readonly perSecond: number;
}

/** `bulk` is a sweep, which nobody waits on. */
export type Priority = "urgent" | "bulk";

/** The part of a full bucket that bulk calls leave, so that an urgent one finds a token waiting. */
const RESERVE = 0.2;

/** Not a package's limiter: this one needs priorities, a reserve, cancellation and the clock that it is given. */
export class TokenBucket {
  readonly #clock: Clock;
  readonly #rate: Rate;
  readonly #waiting: Record<Priority, Set<() => void>> = { urgent: new Set(), bulk: new Set() };
  #tokens: number;
  #countedAtMs: number;
  #cancelWake: Cancel | undefined;

  constructor(clock: Clock, rate: Rate) {
    this.#clock = clock;
    this.#rate = rate;
    this.#tokens = rate.burst;
    this.#countedAtMs = clock.monotonicMs();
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

  /** For a token that was taken and not used. */
  giveBack(): void {
    this.#tokens += 1;
    this.#serve();
  }

  /** The provider's own bucket, which other callers share, has run dry. */
  empty(): void {
    this.#tokens = 0;
    this.#countedAtMs = this.#clock.monotonicMs();
  }

  #serve(): void {
    const { burst, perSecond } = this.#rate;
    const nowMs = this.#clock.monotonicMs();
    this.#tokens = Math.min(burst, this.#tokens + ((nowMs - this.#countedAtMs) * perSecond) / 1000);
    this.#countedAtMs = nowMs;
    this.#cancelWake?.();
    for (const priority of ["urgent", "bulk"] as const) {
      const needed = priority === "urgent" ? 1 : 1 + burst * RESERVE;
      for (const grant of this.#waiting[priority]) {
        if (this.#tokens < needed) {
          const waitMs = Math.ceil(((needed - this.#tokens) * 1000) / perSecond);
          this.#cancelWake = this.#clock.after(waitMs, () => this.#serve());
          return;
        }
        this.#tokens -= 1;
        this.#waiting[priority].delete(grant);
        grant();
      }
    }
  }
}
