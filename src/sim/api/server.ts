import {
  type ApiRequest,
  type ApiResponse,
  type ApiTarget,
  RESOURCES,
  type Resource,
} from "../../adapters/kube/transport.ts";
import type { Cancel, Clock } from "../../util/clock.ts";
import { SECOND } from "../clock.ts";
import { mergePatch, sameJson } from "./json.ts";
import { type KubeObject, keyOf, type Node, type ObjectOf, type Pod, timestamp } from "./objects.ts";
import { confine, FIRST_STATUS, normalise, RETURNED_WHEN_DELETED, whyInvalid, withOwnership } from "./rules.ts";
import { refusal } from "./status.ts";
import { Store } from "./store.ts";
import { selectorFor, serveWatch, type WatchSink } from "./watch.ts";

interface DeleteOptions {
  readonly preconditions?: { readonly uid?: string; readonly resourceVersion?: string };
  readonly gracePeriodSeconds?: number;
}

interface Listing {
  readonly version: number;
  readonly items: readonly KubeObject[];
}

type Request = Omit<ApiRequest, "timeoutMs">;

/**
 * A Kubernetes API server in memory. `handle` and `watch` behave as the real one does, which test/conformance checks.
 * `add`, `change` and `remove` are shortcuts for the cluster's other actors.
 */
export class ApiServer {
  readonly store = new Store();
  readonly #clock: Clock;
  readonly #keepsErrorCodes: boolean;
  /** What remains of each paged list, by continue token. */
  readonly #listings = new Map<string, Listing>();
  #objectsCreated = 0;

  /** `keepsErrorCodes` is the feature gate MutableCSINodeAllocatableCount. */
  constructor(clock: Clock, { keepsErrorCodes = false } = {}) {
    this.#keepsErrorCodes = keepsErrorCodes;
    this.#clock = clock;
  }

  /** `by` names the writer to the store's observers. */
  handle(request: Request, by = "client"): ApiResponse {
    const { status, body } = this.#route(request, by);
    return { status, body, dateMs: Math.floor(this.#clock.wallMs() / SECOND) * SECOND };
  }

  watch(target: ApiTarget, sink: WatchSink): Cancel {
    return serveWatch(this.store, this.#clock, target, sink);
  }

  /** Stores a new object as given, status included. */
  add<R extends Resource>(resource: R, object: ObjectOf<R>, by: string): ObjectOf<R> {
    if (this.store.get(resource, keyOf(object.metadata))) throw new Error(`${object.metadata.name} already exists`);
    return this.store.put(resource, this.#newborn(resource, object), by) as ObjectOf<R>;
  }

  /** Merges a patch into any part of an object, if it exists. */
  change(resource: Resource, key: string, patch: unknown, by: string): void {
    const stored = this.store.get(resource, key);
    if (stored)
      this.#save(
        resource,
        stored,
        normalise(resource, mergePatch(stored, patch) as KubeObject, this.#keepsErrorCodes),
        by,
      );
  }

  remove(resource: Resource, key: string, by: string, options: DeleteOptions = {}): void {
    const stored = this.store.get(resource, key);
    if (stored) this.#delete(resource, stored, options, by);
  }

  #route(request: Request, by: string): ApiResponse {
    const { verb, resource, body } = request;
    if (verb === "list") return this.#list(request);
    if (request.subresource === "eviction") return this.#evict(request, by);
    if (verb === "create") return this.#create(request, by);
    const stored = this.store.get(resource, keyOf(request));
    if (!stored) {
      if (verb === "update" && resource === "leases") return this.#create(request, by);
      return refusal("NotFound", `${resource} "${request.name}" not found`);
    }
    if (verb === "get") return { status: 200, body: stored };
    if (verb === "delete") return this.#delete(resource, stored, (body ?? {}) as DeleteOptions, by);
    return this.#update(request, stored, mergePatch(verb === "patch" ? stored : {}, body) as KubeObject, by);
  }

  /** No disruption budget is consulted. */
  #evict({ namespace, name, body }: Request, by: string): ApiResponse {
    const { deleteOptions } = body as { deleteOptions?: DeleteOptions };
    const response = this.#route({ verb: "delete", resource: "pods", namespace, name, body: deleteOptions }, by);
    return response.status === 200 ? { status: 201, body: { kind: "Status", status: "Success" } } : response;
  }

  #list(request: Request): ApiResponse {
    const { resource, query = {} } = request;
    const listing = query.continue ? this.#listings.get(query.continue) : this.#snapshot(request);
    if (!listing || !this.store.remembers(listing.version)) {
      return refusal("Expired", "The provided continue parameter is too old to display a consistent list result.");
    }
    const limit = Number(query.limit) || listing.items.length;
    const metadata: Record<string, string> = { resourceVersion: String(listing.version) };
    if (listing.items.length > limit) {
      metadata.continue = `page-${this.#listings.size}`;
      this.#listings.set(metadata.continue, { version: listing.version, items: listing.items.slice(limit) });
    }
    const { apiVersion, kind } = RESOURCES[resource];
    const items = listing.items.slice(0, limit).map(({ apiVersion: _version, kind: _kind, ...item }) => item);
    return { status: 200, body: { apiVersion, kind: `${kind}List`, metadata, items } };
  }

  #snapshot(target: ApiTarget): Listing {
    const { resource, query } = target;
    const version = query?.resourceVersionMatch === "Exact" ? Number(query.resourceVersion) : this.store.version;
    const items = this.store.allAt(resource, version).filter(selectorFor(target));
    items.sort((a, b) => (keyOf(a.metadata) < keyOf(b.metadata) ? -1 : 1));
    return { version, items };
  }

  #create({ resource, namespace, body, query }: Request, by: string): ApiResponse {
    const { name, generateName } = (body as KubeObject).metadata;
    if (!name && !generateName) return refusal("Invalid", "metadata.name: Required value");
    const metadata = { name: name || `${generateName}${this.#objectsCreated}`, namespace };
    const sent = mergePatch(mergePatch({}, body), { metadata }) as KubeObject;
    const status = FIRST_STATUS[resource];
    const object = this.#newborn(resource, status ? { ...sent, status } : sent);
    const problem = whyInvalid(resource, undefined, object);
    if (problem) return invalid(resource, object, problem);
    const existing = this.store.get(resource, keyOf(metadata));
    if (!existing) return { status: 201, body: query?.dryRun ? object : this.store.put(resource, object, by) };
    const preface = existing.metadata.deletionTimestamp ? "object is being deleted: " : "";
    return refusal("AlreadyExists", `${preface}${resource} "${name}" already exists`);
  }

  #newborn(resource: Resource, object: KubeObject): KubeObject {
    const uid = `uid-${++this.#objectsCreated}`;
    const metadata = { ...object.metadata, uid, creationTimestamp: this.#now() };
    return normalise(resource, { ...RESOURCES[resource], ...object, metadata }, this.#keepsErrorCodes);
  }

  #update(request: Request, stored: KubeObject, sent: KubeObject, by: string): ApiResponse {
    const { verb, resource, subresource, query } = request;
    const { uid, resourceVersion, creationTimestamp, deletionTimestamp } = stored.metadata;
    if (verb === "update" && sent.metadata.uid && sent.metadata.uid !== uid) return conflict(resource, stored);
    if (sent.metadata.resourceVersion && sent.metadata.resourceVersion !== resourceVersion) {
      return conflict(resource, stored);
    }
    if (resource === "leases" && !sent.metadata.resourceVersion) {
      return invalid(resource, stored, "metadata.resourceVersion: must be specified for an update");
    }
    const { namespace } = stored.metadata;
    const fixed = { uid: sent.metadata.uid ?? uid, namespace, resourceVersion, creationTimestamp, deletionTimestamp };
    const whole = { ...RESOURCES[resource], ...sent, metadata: mergePatch(sent.metadata, fixed) } as KubeObject;
    const next = normalise(resource, confine(resource, stored, whole, subresource === "status"), this.#keepsErrorCodes);
    const problem = whyInvalid(resource, stored, next);
    if (problem) return invalid(resource, stored, problem);
    return { status: 200, body: this.#save(resource, stored, next, by, query?.fieldManager) };
  }

  #save(resource: Resource, stored: KubeObject, next: KubeObject, by: string, manager = by): KubeObject {
    if (sameJson(stored, next)) return stored;
    const { deletionTimestamp, deletionGracePeriodSeconds, finalizers } = next.metadata;
    if (deletionTimestamp && !deletionGracePeriodSeconds && !finalizers) {
      // The write itself is never stored: watchers see the old finalizers, and the writer the old version.
      this.store.remove(resource, stored, by);
      return next;
    }
    const owned = resource === "nodes" ? withOwnership(stored as Node, next as Node, manager, () => this.#now()) : next;
    return this.store.put(resource, owned, by);
  }

  #delete(resource: Resource, stored: KubeObject, options: DeleteOptions, by: string): ApiResponse {
    const { name, uid, resourceVersion, finalizers, deletionGracePeriodSeconds } = stored.metadata;
    const expected = { uid, resourceVersion, ...(mergePatch({}, options.preconditions ?? {}) as object) };
    if (expected.uid !== uid || expected.resourceVersion !== resourceVersion) return conflict(resource, stored);

    const grace = resource === "pods" && needsGrace(stored as Pod) ? (options.gracePeriodSeconds ?? 30) : 0;
    if (grace === 0 && !finalizers) {
      const removed = this.store.remove(resource, stored, by);
      const success = { kind: "Status", apiVersion: "v1", status: "Success", details: { name, kind: resource, uid } };
      return { status: 200, body: RETURNED_WHEN_DELETED.has(resource) ? removed : success };
    }
    if (deletionGracePeriodSeconds !== undefined && deletionGracePeriodSeconds <= grace) {
      return { status: 200, body: stored };
    }
    const deletionTimestamp = timestamp(this.#clock.wallMs() + grace * SECOND);
    const metadata = { ...stored.metadata, deletionTimestamp, deletionGracePeriodSeconds: grace };
    return { status: 200, body: this.store.put(resource, { ...stored, metadata }, by) };
  }

  #now(): string {
    return timestamp(this.#clock.wallMs());
  }
}

function needsGrace({ spec, status }: Pod): boolean {
  return spec.nodeName !== undefined && status?.phase !== "Succeeded" && status?.phase !== "Failed";
}

function conflict(resource: Resource, { metadata }: KubeObject): ApiResponse {
  return refusal(
    "Conflict",
    `Operation cannot be fulfilled on ${resource} "${metadata.name}": the object has been modified`,
  );
}

function invalid(resource: Resource, { metadata }: KubeObject, problem: string): ApiResponse {
  return refusal("Invalid", `${RESOURCES[resource].kind} "${metadata.name}" is invalid: ${problem}`);
}
