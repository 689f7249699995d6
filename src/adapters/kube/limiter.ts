import type { Clock } from "../../util/clock.ts";
import { type RateLimit, TokenBucket } from "../../util/token-bucket.ts";

/** A pod waits on `urgent` requests, and nothing on `background` ones. */
export type Priority = "urgent" | "normal" | "background";

/** Enough to keep an API server busy, and far below the share of its seats that one client gets. */
const MAX_IN_FLIGHT = 48;
/** Background requests start only while fewer than this are in flight. */
const BACKGROUND_BELOW = 4;

/** Bounds the requests in flight and, if asked, their rate. */
export class Limiter {
  readonly #clock: Clock;
  readonly #bucket: TokenBucket | undefined;
  readonly #waiting: Record<Priority, (() => void)[]> = { urgent: [], normal: [], background: [] };
  #inFlight = 0;
  #isAwaitingToken = false;

  constructor(clock: Clock, rate: RateLimit | undefined) {
    this.#clock = clock;
    this.#bucket = rate && new TokenBucket(clock, rate);
  }

  enter(priority: Priority): Promise<void> {
    return new Promise((resolve) => {
      this.#waiting[priority].push(resolve);
      this.#admit();
    });
  }

  leave(): void {
    this.#inFlight -= 1;
    this.#admit();
  }

  #admit(): void {
    const { urgent, normal, background } = this.#waiting;
    while (this.#inFlight < MAX_IN_FLIGHT) {
      const line =
        urgent.length > 0 ? urgent : normal.length > 0 || this.#inFlight >= BACKGROUND_BELOW ? normal : background;
      if (line.length === 0 || !this.#takeToken()) return;
      this.#inFlight += 1;
      line.shift()?.();
    }
  }

  #takeToken(): boolean {
    const waitMs = this.#bucket?.tryTake() ?? 0;
    if (waitMs > 0 && !this.#isAwaitingToken) {
      this.#isAwaitingToken = true;
      this.#clock.after(waitMs, () => {
        this.#isAwaitingToken = false;
        this.#admit();
      });
    }
    return waitMs === 0;
  }
}
