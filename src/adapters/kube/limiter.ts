import type { Clock } from "../../util/clock.ts";

/** A pod waits on `urgent` requests, and nothing on `background` ones. */
export type Priority = "urgent" | "normal" | "background";

export interface RateLimit {
  readonly perSecond: number;
  readonly burst: number;
}

/** Enough to keep an API server busy, and far below the share of its seats that one client gets. */
const MAX_IN_FLIGHT = 48;
/** Background requests start only while fewer than this are in flight. */
const BACKGROUND_BELOW = 4;

/** Bounds the requests in flight and, if asked, their rate. It is small, and no library's runs on a passed-in clock. */
export class Limiter {
  readonly #clock: Clock;
  readonly #rate: RateLimit | undefined;
  readonly #waiting: Record<Priority, (() => void)[]> = { urgent: [], normal: [], background: [] };
  #inFlight = 0;
  #tokens: number;
  #refilledAtMs: number;
  #isAwaitingToken = false;

  constructor(clock: Clock, rate: RateLimit | undefined) {
    this.#clock = clock;
    this.#rate = rate;
    this.#tokens = rate?.burst ?? 0;
    this.#refilledAtMs = clock.monotonicMs();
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
    if (this.#rate === undefined) return true;
    const { perSecond, burst } = this.#rate;
    const nowMs = this.#clock.monotonicMs();
    this.#tokens = Math.min(Math.max(1, burst), this.#tokens + ((nowMs - this.#refilledAtMs) * perSecond) / 1_000);
    this.#refilledAtMs = nowMs;
    if (this.#tokens >= 1) {
      this.#tokens -= 1;
      return true;
    }
    if (!this.#isAwaitingToken) {
      this.#isAwaitingToken = true;
      this.#clock.after(((1 - this.#tokens) * 1_000) / perSecond, () => {
        this.#isAwaitingToken = false;
        this.#admit();
      });
    }
    return false;
  }
}
