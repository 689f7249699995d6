const MAX_WARNINGS = 20;

/** Keeps the first warnings and counts the rest. */
export class Warnings {
  readonly #lines = new Set<string>();
  #more = 0;

  add(line: string): void {
    if (this.#lines.size < MAX_WARNINGS) this.#lines.add(line);
    else if (!this.#lines.has(line)) this.#more++;
  }

  list(): string[] {
    return this.#more > 0 ? [...this.#lines, `and ${this.#more} more warnings`] : [...this.#lines];
  }
}
