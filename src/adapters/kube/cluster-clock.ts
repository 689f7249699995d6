import type { Clock } from "../../util/clock.ts";

/** The Date header is cut to whole seconds, so smaller differences are noise. */
const TOLERANCE_MS = 2_000;
/** A slow reply says little about when its header was written. */
const MAX_ROUND_TRIP_MS = 1_000;

/**
 * The API server's time. Deadlines are stored in objects and read by other replicas, so they cannot rest on one
 * machine's clock, which may be wrong or jump.
 */
export class ClusterClock {
  readonly #clock: Clock;
  #offsetMs: number;
  #lastErrorMs = 0;
  /** `local` before any reply, `bounded` while every reply has been slow, and `set` after a prompt one. */
  #state: "local" | "bounded" | "set" = "local";

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#offsetMs = clock.wallMs() - clock.monotonicMs();
  }

  nowMs(): number {
    return Math.floor(this.#clock.monotonicMs() + this.#offsetMs);
  }

  observe(dateMs: number | undefined, sentAtMonotonicMs: number): void {
    if (dateMs === undefined) return;
    const roundTripMs = this.#clock.monotonicMs() - sentAtMonotonicMs;
    const errorMs = dateMs + 500 - this.nowMs();
    if (roundTripMs > MAX_ROUND_TRIP_MS) {
      this.#bound(errorMs + roundTripMs);
      return;
    }
    // One odd header must not fire every timer, so a step needs two replies in a row that ask for it.
    const isConfirmed = this.#state !== "set" || Math.abs(errorMs - this.#lastErrorMs) <= TOLERANCE_MS;
    // The first keeps no error that it can see, since those of two processes add up.
    const toleranceMs = this.#state === "set" ? TOLERANCE_MS : 500 + roundTripMs;
    const steps = isConfirmed && Math.abs(errorMs) > toleranceMs;
    if (steps) this.#offsetMs += errorMs;
    this.#lastErrorMs = steps ? 0 : errorMs;
    this.#state = "set";
  }

  /**
   * Until a prompt reply comes, assumes the latest possible time: a wait whose start is stored too early would end too
   * early.
   */
  #bound(mostErrorMs: number): void {
    if (this.#state === "set") return;
    if (this.#state === "local" || mostErrorMs < 0) this.#offsetMs += mostErrorMs;
    this.#state = "bounded";
  }
}
