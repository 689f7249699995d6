import { groupBy } from "../../util/collections.ts";
import type { Errand } from "./caller.ts";
import type { Deadline } from "./deadline.ts";

const READ_LIMIT_MS = 15_000;
/** More disks than this in one read are a sweep. */
const MAX_URGENT_DISKS = 200;
/** A batch stays open longer for each one still unanswered, so a stream of reads cannot outrun the rate limit. */
const GATHER_MS = { least: 10, forEachUnanswered: 50, most: 500 };

type Readings<Reading> = ReadonlyMap<string, Reading>;

interface Source<Reading> {
  /** A reading for each key, by the deadline. The keys are distinct and there is at least one. */
  read(keys: readonly string[], errand: Errand): Promise<Readings<Reading>>;
  /** Keys that fail or stall together, as those of one zone do. Only these are merged with another caller's. */
  fateOf(key: string): string;
  /** Whether a large read is a sweep, which gives way to the others. */
  readonly sweeps: boolean;
}

/** Merges reads that are asked for at about the same moment. None joins a call that has already gone out. */
export class Gatherer<Reading> {
  readonly #lifetime: Deadline;
  readonly #source: Source<Reading>;
  readonly #open = new Map<string, { keys: Set<string>; readings: Promise<Readings<Reading>> }>();
  #unanswered = 0;

  constructor(lifetime: Deadline, source: Source<Reading>) {
    this.#lifetime = lifetime;
    this.#source = source;
  }

  async read(keys: readonly string[], timeoutMs: number): Promise<Readings<Reading>> {
    const distinct = [...new Set(keys)];
    if (this.#source.sweeps && distinct.length > MAX_URGENT_DISKS) {
      return this.#lifetime.within(timeoutMs, (deadline) =>
        this.#source.read(distinct, { priority: "bulk", deadline }),
      );
    }
    const own = new Map<string, Reading>();
    await Promise.all(
      [...groupBy(distinct, (key) => this.#source.fateOf(key))].map(async ([fate, group]) => {
        const readings = await this.#join(fate, group, timeoutMs);
        for (const key of group) own.set(key, readings.get(key) as Reading);
      }),
    );
    return own;
  }

  /** Undefined if the deadline comes first. The batch goes on for the other callers. */
  async readOne(key: string, deadline: Deadline, timeoutMs = READ_LIMIT_MS): Promise<Reading | undefined> {
    return (await deadline.race(this.read([key], timeoutMs)))?.get(key);
  }

  #join(fate: string, group: readonly string[], timeoutMs: number): Promise<Readings<Reading>> {
    const name = `${timeoutMs} ${fate}`;
    let batch = this.#open.get(name);
    if (batch === undefined) {
      const keys = new Set<string>();
      const readings = this.#lifetime.within(timeoutMs, async (deadline) => {
        const { least, forEachUnanswered, most } = GATHER_MS;
        await deadline.sleep(Math.min(most, least + forEachUnanswered * this.#unanswered));
        this.#open.delete(name);
        this.#unanswered += 1;
        return this.#source.read([...keys], { priority: "urgent", deadline }).finally(() => {
          this.#unanswered -= 1;
        });
      });
      batch = { keys, readings };
      this.#open.set(name, batch);
    }
    for (const key of group) batch.keys.add(key);
    return batch.readings;
  }
}
