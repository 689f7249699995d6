/** Gives each piece of work a turn of the event loop to itself, so that timers and small replies get theirs in between. */
export class Turns {
  readonly #waiting: (() => void)[] = [];

  take(work: () => void): void {
    if (this.#waiting.push(work) === 1) setImmediate(() => this.#next());
  }

  #next(): void {
    const work = this.#waiting.shift();
    if (this.#waiting.length > 0) setImmediate(() => this.#next());
    work?.();
  }
}
