/** First in, first out, holding each key at most once. */
export class UniqueQueue {
  readonly #keys = new Set<string>();
  /** Kept between takes: a new iterator would step over the slot of every deleted key. */
  #front: Iterator<string> | undefined;

  get isEmpty(): boolean {
    return this.#keys.size === 0;
  }

  add(key: string): void {
    this.#keys.add(key);
  }

  take(): string | undefined {
    if (this.isEmpty) return undefined;
    this.#front ??= this.#keys.values();
    const key: string = this.#front.next().value;
    this.#keys.delete(key);
    if (this.isEmpty) this.#front = undefined;
    return key;
  }
}
