import { groupBy } from "../../util/collections.ts";
import type { ReadContext } from "./caller.ts";
import type { Deadline } from "./deadline.ts";

const READ_LIMIT_MS = 15_000;
/** A read of more disks than this is a sweep: a periodic check that nobody waits on. */
const MAX_URGENT_DISKS = 200;
/** A batch stays open longer for each earlier one that is unanswered, so that reads cannot outrun the rate limit. */
const OPEN_MS = { least: 10, forEachUnanswered: 50, most: 500 };

type Readings<Reading> = ReadonlyMap<string, Reading>;

interface Source<Reading> {
  /** A reading for each key, by the deadline. The keys are distinct and there is at least one. */
  read(keys: readonly string[], context: ReadContext): Promise<Readings<Reading>>;
  /** Names the keys that fail or stall together, as those of one zone do. Only they share a batch. */
  failureDomainOf(key: string): string;
  /** Whether a large read is a sweep, which gives way to the others. */
  readonly sweeps: boolean;
}

/**
 * Merges reads that are asked for at about the same moment. A read never joins a call that was already sent, whose
 * answer could be older than the question.
 */
export class ReadBatcher<Reading> {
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
      [...groupBy(distinct, (key) => this.#source.failureDomainOf(key))].map(async ([domain, group]) => {
        const readings = await this.#join(domain, group, timeoutMs);
        for (const key of group) own.set(key, readings.get(key) as Reading);
      }),
    );
    return own;
  }

  /** Undefined if the deadline comes first. The batch goes on for the other callers. */
  async readOne(key: string, deadline: Deadline, timeoutMs = READ_LIMIT_MS): Promise<Reading | undefined> {
    return (await deadline.race(this.read([key], timeoutMs)))?.get(key);
  }

  #join(domain: string, group: readonly string[], timeoutMs: number): Promise<Readings<Reading>> {
    const name = `${timeoutMs} ${domain}`;
    let batch = this.#open.get(name);
    if (batch === undefined) {
      const keys = new Set<string>();
      const readings = this.#lifetime.within(timeoutMs, async (deadline) => {
        const { least, forEachUnanswered, most } = OPEN_MS;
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
