import type { Cancel, Clock } from "../util/clock.ts";

export const SECOND = 1_000;
export const MINUTE = 60 * SECOND;

const EPOCH_MS = Date.UTC(2026, 0, 1);

interface Timer {
  readonly atMs: number;
  readonly order: number;
  run: (() => void) | undefined;
}

const isBefore = (a: Timer, b: Timer): boolean => a.atMs < b.atMs || (a.atMs === b.atMs && a.order < b.order);

/** A tick queued from a microtask runs only once no microtask is left, and costs far less than `setImmediate`. */
const promisesSettled = (): Promise<void> => new Promise((resolve) => process.nextTick(resolve));

/** True time in a simulation. It jumps from one timer to the next, and timers due together run in the order set. */
export class VirtualClock implements Clock {
  #nowMs = 0;
  #timersSet = 0;
  #halted = false;
  // A binary heap, written out because it is the simulator's hottest loop.
  readonly #heap: Timer[] = [];

  monotonicMs(): number {
    return this.#nowMs;
  }

  wallMs(): number {
    return EPOCH_MS + this.#nowMs;
  }

  after(delayMs: number, run: () => void): Cancel {
    const timer: Timer = { atMs: this.#nowMs + (delayMs > 0 ? Math.ceil(delayMs) : 0), order: this.#timersSet++, run };
    this.#push(timer);
    return () => {
      timer.run = undefined;
    };
  }

  /** Runs every timer due in the next `durationMs`, letting promises settle after each. */
  async advance(durationMs: number): Promise<void> {
    const untilMs = this.#nowMs + durationMs;
    await undefined;
    await promisesSettled();
    let firedThisInstant = 0;
    for (let timer = this.#heap[0]; timer && timer.atMs <= untilMs && !this.#halted; timer = this.#heap[0]) {
      this.#dropFirst();
      if (!timer.run) continue;
      firedThisInstant = timer.atMs === this.#nowMs ? firedThisInstant + 1 : 0;
      if (firedThisInstant > 100_000) throw new Error("time stands still: timers keep setting timers with no delay");
      this.#nowMs = timer.atMs;
      timer.run();
      await promisesSettled();
    }
    if (!this.#halted) this.#nowMs = untilMs;
  }

  /** Stops time for good. */
  halt(): void {
    this.#halted = true;
  }

  #push(timer: Timer): void {
    const heap = this.#heap;
    let index = heap.length;
    while (index > 0) {
      const parentIndex = (index - 1) >> 1;
      const parent = heap[parentIndex] as Timer;
      if (!isBefore(timer, parent)) break;
      heap[index] = parent;
      index = parentIndex;
    }
    heap[index] = timer;
  }

  #dropFirst(): void {
    const heap = this.#heap;
    const last = heap.pop();
    if (!last || heap.length === 0) return;
    let index = 0;
    for (let child = 1; child < heap.length; child = 2 * index + 1) {
      if (child + 1 < heap.length && isBefore(heap[child + 1] as Timer, heap[child] as Timer)) child++;
      if (!isBefore(heap[child] as Timer, last)) break;
      heap[index] = heap[child] as Timer;
      index = child;
    }
    heap[index] = last;
  }
}
