import type { Deadline } from "./deadline.ts";

/** Bounds how much work runs at once, in order of arrival. */
export class Semaphore {
  readonly #waiting = new Set<() => void>();
  #free: number;

  constructor(size: number) {
    this.#free = size;
  }

  /** Undefined if the deadline came before a slot did. */
  async run<Value>(deadline: Deadline, work: () => Promise<Value>): Promise<Value | undefined> {
    if (this.#free > 0) this.#free -= 1;
    else if (!(await this.#turn(deadline))) return undefined;
    try {
      return deadline.isOver ? undefined : await work();
    } finally {
      const [next] = this.#waiting;
      if (next === undefined) this.#free += 1;
      else next();
    }
  }

  async #turn(deadline: Deadline): Promise<boolean> {
    let admit = (): void => {};
    const admitted = new Promise<void>((resolve) => {
      admit = () => {
        this.#waiting.delete(admit);
        resolve();
      };
    });
    this.#waiting.add(admit);
    await deadline.race(admitted);
    return !this.#waiting.delete(admit);
  }
}
