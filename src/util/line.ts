/** First in, first out, with each disk in it once. */
export class Line {
  readonly #disks = new Set<string>();
  /** Kept between takes: a new one would step over every place that has been vacated. */
  #front: Iterator<string> | undefined;

  get isEmpty(): boolean {
    return this.#disks.size === 0;
  }

  add(disk: string): void {
    this.#disks.add(disk);
  }

  take(): string | undefined {
    if (this.isEmpty) return undefined;
    this.#front ??= this.#disks.values();
    const disk: string = this.#front.next().value;
    this.#disks.delete(disk);
    if (this.isEmpty) this.#front = undefined;
    return disk;
  }
}
