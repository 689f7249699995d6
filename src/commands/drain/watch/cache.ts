import { type Budget, parseBudget } from "../../../adapters/kube/budgets.ts";
import type { Call } from "../../../adapters/kube/client.ts";
import { listPages } from "../../../adapters/kube/list-pages.ts";
import { type FollowParts, ListWatch } from "../../../adapters/kube/list-watch.ts";
import { Mirror } from "../../../adapters/kube/mirror.ts";
import { type Parser, parseAttachment, parseClaim, parseCsiDriver, parseLease } from "../../../adapters/kube/parse.ts";
import { isDenied } from "../../../adapters/kube/responses.ts";
import { type ApiResponse, type ApiTarget, NODE_LEASE_NAMESPACE } from "../../../adapters/kube/transport.ts";
import { DONE, type Outcome } from "../../../controller/ports/cluster.ts";
import { Cluster } from "../../../core/facts/cluster.ts";
import { type Fields, fields } from "../../../core/facts/fields.ts";
import type {
  AttachmentFacts,
  ClaimFacts,
  CsiDriverFacts,
  LeaseFacts,
  ObjectFacts,
} from "../../../core/facts/objects.ts";
import { nameOf } from "../../../core/findings/text.ts";
import {
  type DetailedCsiNode,
  type DetailedNode,
  parseDetailedCsiNode,
  parseDetailedNode,
} from "../../../snapshot/details.ts";
import { sha256 } from "../../../util/sha256.ts";
import { type DrainPv, type Pod, parseDrainPv, parseWholePod } from "./objects.ts";

interface Namespace {
  /** Those with volumes, on any node or none. */
  readonly pods: Mirror<Pod>;
  readonly claims: Mirror<ClaimFacts>;
}

const LEASES: ApiTarget = { resource: "leases", namespace: NODE_LEASE_NAMESPACE };

type Changed<Facts> = (key: string, facts: Facts | undefined, before: Facts | undefined) => void;

/** What a drain watches. Of pods and claims, which are many, it follows only the nodes and namespaces that matter. */
export class ClusterCache {
  /** Its pods are those of the followed nodes. */
  readonly cluster = new Cluster(sha256);
  readonly nodes: Mirror<DetailedNode>;
  readonly csiNodes: Mirror<DetailedCsiNode>;
  readonly csiDrivers: Mirror<CsiDriverFacts>;
  readonly pvs: Mirror<DrainPv>;
  readonly attachments: Mirror<AttachmentFacts>;
  readonly budgets: Mirror<Budget>;
  readonly namespaces = new Map<string, Namespace>();
  /** Why the cache will never be complete. */
  failure: string | undefined;
  readonly #parts: FollowParts;
  readonly #changed: () => void;
  readonly #leases: Mirror<LeaseFacts>;
  readonly #podsOn = new Map<string, Mirror<Pod>>();
  readonly #watches: ListWatch[] = [];
  readonly #unsynced = new Set<ListWatch>();

  constructor(parts: FollowParts, watchesLeases: boolean, changed: () => void) {
    const { cluster } = this;
    const nowMs = (): number => parts.clock.monotonicMs();
    this.#parts = parts;
    this.#changed = changed;
    this.nodes = this.#follow({ resource: "nodes" }, parseDetailedNode, (key, node) =>
      cluster.setNode(key, node, nowMs()),
    );
    this.csiNodes = this.#follow({ resource: "csinodes" }, parseDetailedCsiNode, (key, csiNode) =>
      cluster.setCsiNode(key, csiNode, nowMs()),
    );
    this.csiDrivers = this.#follow({ resource: "csidrivers" }, parseCsiDriver, cluster.setCsiDriver.bind(cluster));
    this.pvs = this.#follow({ resource: "persistentvolumes" }, parseDrainPv, cluster.setPv.bind(cluster));
    this.attachments = this.#follow(
      { resource: "volumeattachments" },
      parseAttachment,
      cluster.setAttachment.bind(cluster),
    );
    this.budgets = this.#follow({ resource: "poddisruptionbudgets" }, parseBudget);
    const setLease: Changed<LeaseFacts> = (key, lease) => cluster.setLease(nameOf(key), lease, nowMs());
    this.#leases = watchesLeases
      ? this.#follow(LEASES, parseLease, setLease)
      : new Mirror(parseLease, { changed: setLease });
  }

  get isSynced(): boolean {
    return this.#unsynced.size === 0;
  }

  /** Why the cache is falling behind, while it is. */
  get problem(): string | undefined {
    return this.#watches.find(({ problem }) => problem !== undefined)?.problem;
  }

  /** Follows the node's pods from the first call on. */
  podsOn(nodeName: string): Mirror<Pod> {
    // By UID, since a name can move from one followed node to another, and their watches keep no order.
    const changed: Changed<Pod> = (_key, pod, before) => {
      if (before && before.uid !== pod?.uid) this.cluster.setPod(before.uid, undefined);
      if (pod) this.cluster.setPod(pod.uid, pod.storage);
    };
    const mirror = this.#podsOn.get(nodeName) ?? this.#follow(podsTarget(nodeName), parseWholePod, changed);
    this.#podsOn.set(nodeName, mirror);
    return mirror;
  }

  followNamespace(namespace: string): void {
    if (namespace === "" || this.namespaces.has(namespace)) return;
    const withVolumes: Parser<Pod> = (object, id) => {
      const pod = parseWholePod(object, id);
      return pod?.storage && pod;
    };
    const setClaim = this.cluster.setClaim.bind(this.cluster);
    this.namespaces.set(namespace, {
      pods: this.#follow({ resource: "pods", namespace }, withVolumes),
      claims: this.#follow({ resource: "persistentvolumeclaims", namespace }, parseClaim, setClaim),
    });
  }

  readNode(name: string): Promise<Outcome> {
    return this.#get(this.nodes, { resource: "nodes", name });
  }

  async readLease(name: string): Promise<Outcome> {
    const { clock } = this.#parts;
    const askedMs = clock.monotonicMs();
    const outcome = await this.#get(this.#leases, { ...LEASES, name });
    const read = { askedMs, answeredMs: clock.monotonicMs(), isDenied: !outcome.ok };
    this.cluster.noteLeaseRead(name, outcome.ok || outcome.denied ? read : undefined);
    this.#changed();
    return outcome;
  }

  /** Asks the API server, since a lagging watch may hide an arrival. Pods are read before the attachments they cause. */
  async readAfresh(nodeName: string): Promise<Outcome> {
    const pods = await this.#list(podsTarget(nodeName), (pod) => this.podsOn(nodeName).learn(pod));
    if (!pods.ok) return pods;
    const attachments = await this.#list({ resource: "volumeattachments" }, (attachment) => {
      if (fields(attachment.spec).nodeName === nodeName) this.attachments.learn(attachment);
    });
    const node = attachments.ok ? await this.readNode(nodeName) : attachments;
    if (node.ok) await this.#parts.client.restores.whenSure(0);
    return node;
  }

  async #get<Facts extends ObjectFacts>(mirror: Mirror<Facts>, target: ApiTarget & { name: string }): Promise<Outcome> {
    const failure = await mirror.refresh(this.#parts.client, target);
    return failure ? this.#refusal({ ...target, verb: "get" }, failure) : DONE;
  }

  async #list(target: ApiTarget, each: (object: Fields) => void): Promise<Outcome> {
    const { client, pageSize = 0 } = this.#parts;
    for await (const page of listPages(target, (call) => client.send(call, "urgent"), { pageSize })) {
      if (!page.ok) return this.#refusal({ ...target, verb: "list" }, page.response);
      for (const item of page.items) each(item);
    }
    return DONE;
  }

  #refusal(call: Call, response: ApiResponse): Outcome {
    return {
      ok: false,
      stale: false,
      denied: isDenied(response),
      message: this.#parts.client.describe(call.verb, call, response),
    };
  }

  #follow<Facts extends ObjectFacts>(target: ApiTarget, parse: Parser<Facts>, set?: Changed<Facts>): Mirror<Facts> {
    const changed: Changed<Facts> = (key, facts, before) => {
      set?.(key, facts, before);
      this.#changed();
    };
    const mirror = new Mirror(parse, { changed });
    const watch = new ListWatch(this.#parts, target, mirror);
    const settled = (): void => {
      this.#unsynced.delete(watch);
      this.#changed();
    };
    this.#watches.push(watch);
    this.#unsynced.add(watch);
    void watch.synced.then(settled);
    void watch.run().then((denial) => {
      // The API server enforces budgets whether or not we can read them.
      if (target.resource !== "poddisruptionbudgets") this.failure ??= denial;
      else this.#parts.log.warn({}, `disruption budgets are not checked in advance: ${denial}`);
      settled();
    });
    return mirror;
  }
}

function podsTarget(nodeName: string): ApiTarget {
  return { resource: "pods", query: { fieldSelector: `spec.nodeName=${nodeName}` } };
}
