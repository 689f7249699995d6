import type { Deadline } from "./deadline.ts";

/** Short enough that, with the read itself, the end of an operation is noticed within a second. */
const PERIOD_MS = 500;
const READ_LIMIT_MS = 10_000;

type Read<Value> = (keys: readonly string[], deadline: Deadline) => Promise<ReadonlyMap<string, Value>>;

/** Follows every operation in progress with one read a period. */
export class Poller<Value> {
  readonly #lifetime: Deadline;
  readonly #read: Read<Value>;
  #round: { readonly keys: Set<string>; readonly values: Promise<ReadonlyMap<string, Value>> } | undefined;

  constructor(lifetime: Deadline, read: Read<Value>) {
    this.#lifetime = lifetime;
    this.#read = read;
  }

  /** The value from the next poll, which begins after this call. Undefined if the time runs out first. */
  async next(key: string, deadline: Deadline): Promise<Value | undefined> {
    if (deadline.isOver) return undefined;
    if (this.#round === undefined) {
      const keys = new Set<string>();
      const values = this.#lifetime.sleep(PERIOD_MS).then(() => {
        this.#round = undefined;
        return this.#lifetime.within(READ_LIMIT_MS, (limit) => this.#read([...keys], limit));
      });
      this.#round = { keys, values };
    }
    this.#round.keys.add(key);
    return (await deadline.race(this.#round.values))?.get(key);
  }
}
