// The Events of the few objects that are unsettled, out of a stream that has those of all.

import { type EventDetails, eventDetails } from "../../core/facts/events.ts";
import type { Fields } from "../../core/facts/fields.ts";
import { MultiMap } from "../../core/facts/multimap.ts";
import type { Follower } from "./list-watch.ts";
import { identify } from "./parse.ts";

/** Most of a cluster's Events, which the API server need not send. A selector cannot name several that it should. */
export const NOT_ROUTINE: string = ["Scheduled", "Pulled", "Created", "Started", "Killing", "Unhealthy", "BackOff"]
  .map((reason) => `reason!=${reason}`)
  .join(",");

const MOST_BYTES = 16 * 2 ** 20;
/** Its names, its times and its entries in the indexes. */
const BYTES_BESIDE_MESSAGE = 700;

function sizeOf({ message }: EventDetails): number {
  return BYTES_BESIDE_MESSAGE + message.length;
}

export class RecentEvents implements Follower {
  readonly #isWanted: (event: EventDetails) => boolean;
  /** The least recently changed first. */
  readonly #byKey = new Map<string, EventDetails>();
  readonly #byObject = new MultiMap<EventDetails>();
  /** An Event can arrive before the change to its object does, so these survive one `prune`. */
  #justHeard = new Set<string>();
  /** During a list, those from before it that it has not had yet. */
  #unlisted = new Set<string>();
  #bytes = 0;
  #isListed = false;
  #hasOverflowed = false;

  constructor(isWanted: (event: EventDetails) => boolean) {
    this.#isWanted = isWanted;
  }

  /** Whether an Event that is not here did not happen. */
  get isComplete(): boolean {
    return this.#isListed && !this.#hasOverflowed;
  }

  about(objectKey: string): readonly EventDetails[] {
    return this.#byObject.get(objectKey);
  }

  ofKind(wanted: string): readonly EventDetails[] {
    return [...this.#byKey.values()].filter(({ kind }) => kind === wanted);
  }

  /** Forgets those of objects that have settled or gone. */
  prune(): void {
    for (const [key, event] of this.#byKey) if (!this.#justHeard.has(key) && !this.#isWanted(event)) this.#drop(key);
    this.#justHeard = new Set();
    this.#hasOverflowed &&= this.#bytes > MOST_BYTES / 2;
  }

  listBegan(): void {
    this.#unlisted = new Set(this.#byKey.keys());
  }

  listed(object: Fields): void {
    const event = eventDetails(object, identify(object).key);
    if (!event || !this.#isWanted(event)) return;
    this.#unlisted.delete(event.key);
    this.#keep(event);
  }

  listEnded(): void {
    for (const key of this.#unlisted) this.#drop(key);
    this.#unlisted.clear();
    this.#isListed = true;
  }

  watched(type: string, object: Fields): void {
    const { key } = identify(object);
    if (type === "DELETED") this.#drop(key);
    const event = type === "ADDED" || type === "MODIFIED" ? eventDetails(object, key) : undefined;
    if (!event) return;
    this.#justHeard.add(key);
    this.#keep(event);
  }

  #keep(event: EventDetails): void {
    this.#drop(event.key);
    this.#byKey.set(event.key, event);
    this.#byObject.add(event.about, event);
    this.#bytes += sizeOf(event);
    if (this.#bytes <= MOST_BYTES) return;
    this.#hasOverflowed = true;
    // An object that is left with no Event may have no finding, so each keeps its latest for as long as it can.
    const latest = new Map<string, EventDetails>();
    for (const one of this.#byKey.values())
      if (one.lastMs >= (latest.get(one.about)?.lastMs ?? one.lastMs)) latest.set(one.about, one);
    const earlier = [...this.#byKey.values()].filter((one) => latest.get(one.about) !== one);
    for (const { key } of [...earlier, ...latest.values()]) {
      if (this.#bytes <= MOST_BYTES * 0.9) break;
      this.#drop(key);
    }
  }

  #drop(key: string): void {
    const event = this.#byKey.get(key);
    if (!event) return;
    this.#byKey.delete(key);
    this.#justHeard.delete(key);
    this.#byObject.set(event.about, event, false);
    this.#bytes -= sizeOf(event);
  }
}
