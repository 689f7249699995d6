// Where the readers of files and of live clusters meet whatever uses their objects.
import type { Fields } from "../core/facts/fields.ts";
import { UsageError } from "../util/usage-error.ts";

/** What the readers pass on. They drop every other kind. */
export const SNAPSHOT_RESOURCES = [
  "nodes",
  "csinodes",
  "csidrivers",
  "storageclasses",
  "persistentvolumes",
  "volumeattachments",
  "persistentvolumeclaims",
  "pods",
  "events",
  "leases",
] as const;

export type SnapshotResource = (typeof SNAPSHOT_RESOURCES)[number];

export const CLOUD_LISTINGS = [
  "ec2-instances",
  "ec2-volumes",
  "gce-instances",
  "gce-disks",
  "azure-machines",
  "azure-disks",
] as const;

export type CloudListing = (typeof CLOUD_LISTINGS)[number];

/**
 * Receives objects one at a time, with kinds in any order. Choosing between two versions of one object is the
 * reader's job: it sends a name again only with a newer version, so a sink just lets the last call win.
 * Strings are safe to keep, since none is a slice of a larger text.
 */
export interface Sink {
  /**
   * A whole object with a `metadata.name`, but perhaps no `kind`. Events have the core/v1 field names, and Leases are
   * those of kube-node-lease.
   */
  object(resource: SnapshotResource, object: Fields): void;
  /** One instance, volume or disk as its API spells it in JSON. `id` is an EC2 ID, a GCE path from `projects/`, or an Azure resource ID in lower case. */
  cloudRecord(listing: CloudListing, record: Fields, id: string): void;
}

/** Where an object that did not arrive does not exist. Cluster-scoped resources are always known for "all". */
export type Scope = "all" | ReadonlySet<string>;

export interface ReadSummary {
  /** A resource that is not here is unknown, never absent, even if some objects of it arrived. */
  readonly known: ReadonlyMap<SnapshotResource, Scope>;
  /** Why a live list failed, as one line with the next step. */
  readonly unread: ReadonlyMap<SnapshotResource, string>;
  /** The kubeconfig context through which the cluster was read, where that is known. */
  readonly context?: string | undefined;
  /** Of the one namespace that a live read was limited to. */
  readonly namespace?: "exists" | "absent" | "unknown" | undefined;
  /** The cloud listings that were read. One is incomplete when it ends with a token for a further page. */
  readonly listings: ReadonlyMap<CloudListing, { readonly complete: boolean }>;
  /**
   * "Now" for these objects: the API server's clock for a live read, else their newest timestamp. Deadlines, such
   * as a pod's deletionTimestamp, do not count.
   */
  readonly newestMs: number | undefined;
  /** One line each. They can hold names from the input, so escape them for a terminal. */
  readonly warnings: readonly string[];
}

/** Nothing useful can be read. The message is one line with the cause and the next step. */
export class ReadError extends UsageError {}

/** Whether a missing object of this resource, in this namespace if it has one, is known not to exist. */
export function isKnown({ known }: Pick<ReadSummary, "known">, resource: SnapshotResource, namespace = ""): boolean {
  const scope = known.get(resource);
  return scope === "all" || scope?.has(namespace) === true;
}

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
