import { UniqueQueue } from "../../util/unique-queue.ts";

/**
 * Bounds one driver's calls in flight, or another kind of step. It queues disks and not calls, so that each call is
 * decided at the moment it can be made. Attaches go first, and some slots can be kept for them: a pod waits on each.
 */
export class CallSlots {
  readonly #attaching = new UniqueQueue();
  readonly #others = new UniqueQueue();
  #free: number;
  #leftForOthers: number;

  constructor(size: number, keptForAttaches = 0) {
    this.#free = size;
    this.#leftForOthers = size - keptForAttaches;
  }

  /** Takes a slot, or puts the disk in line for one. */
  take(disk: string, isAttach: boolean): boolean {
    if (!this.#hasRoom(isAttach)) {
      (isAttach ? this.#attaching : this.#others).add(disk);
      return false;
    }
    this.#free -= 1;
    if (!isAttach) this.#leftForOthers -= 1;
    return true;
  }

  give(isAttach: boolean): void {
    this.#free += 1;
    if (!isAttach) this.#leftForOthers += 1;
  }

  /** The disk whose turn it is, if a slot is free for it. */
  next(): string | undefined {
    if (!this.#hasRoom(true)) return undefined;
    return this.#attaching.take() ?? (this.#hasRoom(false) ? this.#others.take() : undefined);
  }

  #hasRoom(isAttach: boolean): boolean {
    return this.#free > 0 && (isAttach || this.#leftForOthers > 0);
  }
}
