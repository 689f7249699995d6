// Works out from the lists in a dump where a missing object is known not to exist. No list says what was asked for.

import { NODE_LEASE_NAMESPACE } from "../adapters/kube/transport.ts";
import { isNamespaced } from "./objects/kinds.ts";
import {
  type CloudListing,
  type ReadSummary,
  type Scope,
  SNAPSHOT_RESOURCES,
  type SnapshotResource,
  type Warnings,
} from "./sink.ts";

/** What came in one list, or one by one. */
export class Contents {
  readonly counts = new Map<SnapshotResource | CloudListing, number>();
  readonly namespaces = new Set<string>();

  add(kind: SnapshotResource | CloudListing, namespace = ""): void {
    this.counts.set(kind, (this.counts.get(kind) ?? 0) + 1);
    if (namespace !== "") this.namespaces.add(namespace);
  }

  absorb(other: Contents): void {
    for (const [kind, count] of other.counts) this.counts.set(kind, (this.counts.get(kind) ?? 0) + count);
    for (const namespace of other.namespaces) this.namespaces.add(namespace);
  }

  get resources(): SnapshotResource[] {
    return SNAPSHOT_RESOURCES.filter((resource) => this.counts.has(resource));
  }
}

const EVERYWHERE = "";

function addTo<Key>(map: Map<Key, Set<string>>, key: Key, values: Iterable<string>): void {
  const set = map.get(key) ?? new Set();
  for (const value of values) set.add(value);
  map.set(key, set);
}

export class Coverage {
  /** Objects that came in no list. */
  readonly loose = new Contents();
  readonly #known = new Map<SnapshotResource, Set<string>>();
  readonly #lost = new Map<SnapshotResource, Set<string>>();
  /** Listed across namespaces, so with -A. */
  readonly #wide = new Set<SnapshotResource>();
  readonly #namespaces = new Set<string>();
  readonly #inStreams = new Set<SnapshotResource | CloudListing>();
  readonly #empty: { readonly resource: SnapshotResource; readonly namespace: string | undefined }[] = [];
  readonly #unfinished = new Map<string, { readonly resource: SnapshotResource; readonly contents: Contents }>();
  readonly #finished = new Set<string>();
  readonly #listings = new Map<CloudListing, boolean>();
  readonly #spoiled = new Set<CloudListing>();
  #isClusterInfo = false;

  list(contents: Contents): void {
    for (const namespace of contents.namespaces) this.#namespaces.add(namespace);
    for (const resource of contents.resources) {
      this.declare(resource, isNamespaced(resource) ? contents.namespaces : "all");
      if (contents.namespaces.size > 1) this.#wide.add(resource);
    }
  }

  /** One page of one of the API's own lists. All its pages have the same version. */
  page(resource: SnapshotResource, version: string, isLast: boolean, contents: Contents): void {
    const key = `${resource} ${version}`;
    const earlier = this.#unfinished.get(key);
    if (earlier) contents.absorb(earlier.contents);
    if (isLast) this.#finished.add(key);
    else this.#unfinished.set(key, { resource, contents });
    if (isLast || this.#finished.has(key)) this.list(contents);
  }

  /** `namespace` is the one that the file would stand for in a cluster-info dump. */
  emptyList(resource: SnapshotResource, namespace: string | undefined): void {
    if (isNamespaced(resource)) this.#empty.push({ resource, namespace });
    else this.declare(resource, "all");
  }

  /** Such a dump lists each namespace apart, so an empty list in it says nothing of the others. */
  noteClusterInfo(): void {
    this.#isClusterInfo = true;
  }

  /** These kinds came in a file of several documents, which stands for a list. */
  noteStream(contents: Contents): void {
    for (const kind of contents.counts.keys()) this.#inStreams.add(kind);
  }

  declare(resource: SnapshotResource, scope: Scope): void {
    addTo(this.#known, resource, scope === "all" ? [EVERYWHERE] : scope);
  }

  /** An object could not be read, and may be the very one that would seem to be missing. */
  lose(resource: SnapshotResource, namespace: string | undefined): void {
    addTo(this.#lost, resource, [(isNamespaced(resource) && namespace) || EVERYWHERE]);
  }

  listing(listing: CloudListing, complete: boolean): void {
    this.#listings.set(listing, complete || this.#listings.get(listing) === true);
  }

  spoil(listing: CloudListing): void {
    this.#spoiled.add(listing);
  }

  conclude(warnings: Warnings): Pick<ReadSummary, "known" | "listings"> {
    this.#settleLoose(warnings);
    this.#settleEmpty();
    const known = new Map<SnapshotResource, Scope>();
    for (const resource of SNAPSHOT_RESOURCES) {
      const scope = this.#scopeOf(resource);
      if (scope === "all" || scope.size > 0) known.set(resource, scope);
    }
    for (const [key, { resource }] of this.#unfinished) {
      if (!this.#finished.has(key))
        warnings.add(`a list of ${resource} lacks its last page; list them without a limit`);
    }
    const listings = new Map<CloudListing, { complete: boolean }>();
    for (const [listing, complete] of [...this.#listings].sort()) {
      listings.set(listing, { complete: complete && !this.#spoiled.has(listing) });
    }
    return { known, listings };
  }

  /** One object in a file of its own is the answer to `kubectl get KIND NAME`, and says nothing of any other. */
  #settleLoose(warnings: Warnings): void {
    const listed = new Contents();
    for (const namespace of this.loose.namespaces) listed.namespaces.add(namespace);
    for (const [kind, count] of this.loose.counts) {
      const standsForList = count > 1 || this.#inStreams.has(kind);
      if (isListing(kind)) this.listing(kind, standsForList);
      else if (standsForList && !this.#known.has(kind)) listed.add(kind);
    }
    const presumed = listed.resources.filter((resource) => resource === "nodes" || resource === "pods");
    if (presumed.length > 0) {
      warnings.add(`the ${presumed.join(" and ")} came one by one and are taken to be all; if not, dump whole lists`);
    }
    this.list(listed);
  }

  #settleEmpty(): void {
    const listed = new Set(this.#known.keys());
    for (const { resource, namespace } of this.#empty) {
      if (this.#isClusterInfo) this.declare(resource, new Set(namespace === undefined ? [] : [namespace]));
      else if (!listed.has(resource)) this.declare(resource, "all");
    }
  }

  #scopeOf(resource: SnapshotResource): Scope {
    const known = this.#known.get(resource) ?? new Set();
    const lost = this.#lost.get(resource) ?? new Set();
    if (lost.has(EVERYWHERE)) return new Set();
    if (known.has(EVERYWHERE) && lost.size === 0) return "all";
    const isWide = this.#wide.has(resource) || known.has(EVERYWHERE);
    const namespaces = resource === "leases" ? [NODE_LEASE_NAMESPACE].filter((one) => known.has(one)) : [...known];
    if (isWide && resource !== "leases") namespaces.push(...this.#namespaces);
    return new Set(namespaces.filter((namespace) => namespace !== EVERYWHERE && !lost.has(namespace)).sort());
  }
}

export function isListing(kind: SnapshotResource | CloudListing): kind is CloudListing {
  return kind.includes("-");
}
