import type { Cancel, Clock } from "../../util/clock.ts";
import type { Log } from "../../util/log.ts";
import { UniqueQueue } from "../../util/unique-queue.ts";

/** Disks decided in one turn of the event loop, so that a full pass cannot starve the Lease. */
const DISKS_PER_TURN = 100;

interface WorkQueueParts {
  readonly clock: Clock;
  readonly log: Log;
  readonly nowMs: () => number;
  /** While the facts are too far behind to index in one turn, this indexes a share and gives true. */
  readonly catchUp: () => boolean;
  /** The disks whose facts have changed since the last call. */
  readonly touched: () => readonly string[];
  /** A disk that was in line for a slot that is now free. */
  readonly waiting: () => string | undefined;
  /** Gives the time at which to work on the disk again, or `Infinity`. */
  readonly work: (disk: string) => number;
}

/** Holds each disk once, however often it changes, and works on it at the next turn or at its alarm. */
export class WorkQueue {
  readonly #parts: WorkQueueParts;
  readonly #due = new UniqueQueue();
  readonly #alarms = new Map<string, { readonly atMs: number; readonly cancel: Cancel }>();
  #isActive = false;
  #isTurnPlanned = false;

  constructor(parts: WorkQueueParts) {
    this.#parts = parts;
  }

  get isActive(): boolean {
    return this.#isActive;
  }

  get isIdle(): boolean {
    return !this.#isTurnPlanned;
  }

  setActive(isActive: boolean): void {
    this.#isActive = isActive;
    this.wake();
  }

  add(disks: Iterable<string>): void {
    for (const disk of disks) this.#due.add(disk);
    this.wake();
  }

  takeTouched(): void {
    for (const disk of this.#parts.touched()) this.#due.add(disk);
  }

  wake(): void {
    if (this.#isTurnPlanned || !this.#isActive) return;
    this.#isTurnPlanned = true;
    // Deferred, so that a reply, the end of its step and the watch events that came with it cost one decision.
    this.#parts.clock.after(0, () => this.#turn());
  }

  #turn(): void {
    if (this.#parts.catchUp()) {
      this.#parts.clock.after(0, () => this.#turn());
      return;
    }
    this.takeTouched();
    for (let left = DISKS_PER_TURN; left > 0; left -= 1) {
      const disk = this.#isActive ? this.#next() : undefined;
      if (disk === undefined) {
        this.#isTurnPlanned = false;
        return;
      }
      try {
        this.#setAlarm(disk, this.#parts.work(disk));
      } catch (error) {
        this.#parts.log.error(
          { volume: disk, error: String(error) },
          "could not decide on this volume; please report it",
        );
      }
    }
    this.#parts.clock.after(0, () => this.#turn());
  }

  #next(): string | undefined {
    if (this.#due.isEmpty) this.takeTouched();
    return this.#due.take() ?? this.#parts.waiting();
  }

  #setAlarm(disk: string, atMs: number): void {
    const alarm = this.#alarms.get(disk);
    if (alarm?.atMs === atMs) return;
    alarm?.cancel();
    this.#alarms.delete(disk);
    if (!Number.isFinite(atMs)) return;
    const cancel = this.#parts.clock.after(atMs - this.#parts.nowMs(), () => {
      this.#alarms.delete(disk);
      this.add([disk]);
    });
    this.#alarms.set(disk, { atMs, cancel });
  }
}
