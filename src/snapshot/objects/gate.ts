import { NODE_LEASE_NAMESPACE } from "../../adapters/kube/transport.ts";
import { type Fields, fields, text } from "../../core/facts/fields.ts";
import type { CloudListing, Sink, SnapshotResource } from "../sink.ts";
import { NO_TIME, newestInObject, newestInRecord } from "./times.ts";

/** Objects without a resourceVersion are ranked by their timestamps, and this puts them below all that have one. */
const UNVERSIONED = -Number.MAX_SAFE_INTEGER;

/** Passes on an object that was seen before only if it is newer, and notes the newest timestamp of all. */
export class Gate {
  /** Listings that had two different records for one ID. */
  readonly contradictory = new Set<CloudListing>();
  #newestMs = NO_TIME;
  readonly #sink: Sink;
  readonly #ranks = new Map<SnapshotResource, Map<string, number>>();
  readonly #records = new Map<string, { readonly newestMs: number; readonly state: string }>();

  constructor(sink: Sink) {
    this.#sink = sink;
  }

  get newestMs(): number | undefined {
    return this.#newestMs === NO_TIME ? undefined : this.#newestMs;
  }

  noteTime(ms: number | undefined): void {
    this.#newestMs = Math.max(this.#newestMs, ms ?? NO_TIME);
  }

  object(resource: SnapshotResource, object: Fields): void {
    const { name, namespace, resourceVersion } = fields(object.metadata);
    const newestMs = newestInObject(object);
    this.noteTime(newestMs);
    if (resource === "leases" && namespace !== NODE_LEASE_NAMESPACE) return;
    const ranks = this.#ranks.get(resource) ?? new Map<string, number>();
    this.#ranks.set(resource, ranks);
    const key = namespace ? `${text(namespace)}/${text(name)}` : text(name);
    const rank = Number(resourceVersion) || UNVERSIONED + newestMs;
    if (rank <= (ranks.get(key) ?? -Infinity)) return;
    ranks.set(key, rank);
    this.#sink.object(resource, object);
  }

  /** Records have no version. Their timestamps decide, and then their states, so that the order of files does not. */
  cloudRecord(listing: CloudListing, record: Fields, id: string): void {
    const newestMs = newestInRecord(record);
    const state = stateOf(record);
    this.noteTime(newestMs);
    const earlier = this.#records.get(id);
    if (earlier !== undefined) {
      if (earlier.state !== state) this.contradictory.add(listing);
      if (newestMs < earlier.newestMs || (newestMs === earlier.newestMs && state <= earlier.state)) return;
    }
    this.#records.set(id, { newestMs, state });
    this.#sink.cloudRecord(listing, record, id);
  }
}

/** A machine's power or a disk's holders, the same whether the record came as JSON or as YAML. */
function stateOf({ State, status, Attachments, users }: Fields): string {
  const holders = Array.isArray(Attachments)
    ? Attachments.map(fields).map((one) => [one.InstanceId, one.State])
    : users;
  return JSON.stringify([fields(State).Name ?? State ?? status, holders]);
}
