import type { Cancel, Clock, Random } from "./clock.ts";

/** Longer delays overflow the platform's timers. Whoever is woken early simply waits again. */
const MAX_DELAY_MS = 86_400_000;

/** A clock whose timers can all be cancelled at once. After that, whatever sleeps on it never wakes. */
export class Timers implements Clock {
  readonly #clock: Clock;
  readonly #pending = new Set<Cancel>();
  #cancelled = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  wallMs(): number {
    return this.#clock.wallMs();
  }

  monotonicMs(): number {
    return this.#clock.monotonicMs();
  }

  after(delayMs: number, run: () => void): Cancel {
    if (this.#cancelled) return () => undefined;
    const cancel = this.#clock.after(Math.ceil(Math.min(MAX_DELAY_MS, Math.max(0, delayMs))), () => {
      this.#pending.delete(cancel);
      run();
    });
    this.#pending.add(cancel);
    return () => {
      this.#pending.delete(cancel);
      cancel();
    };
  }

  cancelAll(): void {
    this.#cancelled = true;
    for (const cancel of this.#pending) cancel();
    this.#pending.clear();
  }
}

export function sleep(clock: Clock, delayMs: number): Promise<void> {
  return new Promise((resolve) => clock.after(delayMs, resolve));
}

export async function endsWithin(clock: Clock, delayMs: number, work: Promise<unknown>): Promise<boolean> {
  return (await Promise.race([work.then(() => true), sleep(clock, delayMs)])) === true;
}

/** A sleep that can be cut short. */
export class Nap {
  readonly #clock: Clock;
  #wake: (() => void) | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  take(delayMs: number): Promise<void> {
    return new Promise((resolve) => {
      const cancel = this.#clock.after(delayMs, () => this.interrupt());
      this.#wake = (): void => {
        cancel();
        resolve();
      };
    });
  }

  interrupt(): void {
    const wake = this.#wake;
    this.#wake = undefined;
    wake?.();
  }
}

const TICK_MS = 1_000;

/**
 * Detects that this process was paused. The function that it gives stops detecting, and is true if there was no pause.
 */
export function watchForFreeze(clock: Clock): () => boolean {
  let lastMs = clock.monotonicMs();
  let longestGapMs = 0;
  const tick = (): void => {
    longestGapMs = Math.max(longestGapMs, clock.monotonicMs() - lastMs);
    lastMs = clock.monotonicMs();
    cancel = clock.after(TICK_MS, tick);
  };
  let cancel = clock.after(TICK_MS, tick);
  return () => {
    cancel();
    return Math.max(longestGapMs, clock.monotonicMs() - lastMs) <= 2 * TICK_MS;
  };
}

/** Doubles with each failure. `random` takes up to a fifth off, so that what failed together does not retry together. */
export function backoffMs(failures: number, startMs: number, maxMs: number, random: Random = () => 0): number {
  return Math.min(maxMs, startMs * 2 ** Math.min(failures - 1, 40)) * (1 - random() / 5);
}
