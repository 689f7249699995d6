// What Kubernetes wants of one node. It watches that Node and its pods, and reads each of their claims once.

import { type FollowParts, ListWatch } from "../../adapters/kube/list-watch.ts";
import { Mirror } from "../../adapters/kube/mirror.ts";
import { identify, parseClaim, parseCsiDriver, parseNode, parsePod, parsePv } from "../../adapters/kube/parse.ts";
import { isAbsent, isOk } from "../../adapters/kube/responses.ts";
import type { ApiTarget } from "../../adapters/kube/transport.ts";
import { type Fields, fields, items, text } from "../../core/facts/fields.ts";
import type { NodeFacts, ObjectFacts, PodFacts } from "../../core/facts/objects.ts";
import { needsItsVolumes } from "../../core/facts/wants.ts";
import type { VolumeId } from "../../core/volumes/identity.ts";

interface NodePod {
  readonly key: string;
  /** It may yet use its volumes. */
  readonly isLive: boolean;
  /** It is being deleted, and has no finalizer that would keep it once the kubelet is done. */
  readonly awaitsKubelet: boolean;
  /** By the name of each one's directory. */
  readonly volumes: ReadonlyMap<string, VolumeId>;
}

export interface DesiredState {
  readonly node: NodeFacts;
  /** By UID. */
  readonly pods: ReadonlyMap<string, NodePod>;
  /** The disks of the PersistentVolumes that were asked for, by name. */
  readonly pvs: ReadonlyMap<string, VolumeId>;
  /** Those that were asked for and withheld: a kubelet's credentials reach only the volumes of its node's pods. */
  readonly hiddenPvs?: ReadonlySet<string>;
  /** Of the drivers that were asked about, those whose volumes need attaching. */
  readonly attaching: ReadonlySet<string>;
}

/** The PersistentVolumes and CSIDrivers that an inspection needs to have read. */
export interface Questions {
  readonly pvNames: readonly string[];
  readonly drivers: readonly string[];
}

interface SeenPod extends ObjectFacts {
  readonly awaitsKubelet: boolean;
  readonly storage: PodFacts | undefined;
}

/** A name that comes from a directory or a file may be anything. */
const OBJECT_NAME = /^[a-z0-9][a-z0-9.-]*$/;

/** How the Node authorizer refuses an object that no pod on the node uses. */
const NOT_THIS_NODES = /no relationship found between node/;

/** The message is one line with the cause and the next step. */
export class UnreadError extends Error {}

function parseSeenPod(object: Fields, id: ObjectFacts): SeenPod {
  const { deletionTimestamp, finalizers } = fields(object.metadata);
  return {
    ...id,
    awaitsKubelet: Boolean(deletionTimestamp) && items(finalizers).length === 0,
    storage: parsePod(object, id),
  };
}

export class DesiredStateReader {
  readonly nodes: Mirror<NodeFacts>;
  readonly #parts: FollowParts;
  readonly #nodeName: string;
  readonly #pods: Mirror<SeenPod>;
  /** A bound claim cannot change while a pod uses it. */
  #bound = new Map<string, readonly [string, VolumeId | undefined]>();
  readonly #attaches = new Map<string, boolean>();
  #watches: readonly ListWatch[] = [];

  constructor(parts: FollowParts, nodeName: string, changed: () => void) {
    this.#parts = parts;
    this.#nodeName = nodeName;
    this.nodes = new Mirror(parseNode, { changed });
    const gist = (pod: SeenPod | undefined): string => `${pod?.uid} ${pod?.awaitsKubelet} ${pod && isLive(pod)}`;
    this.#pods = new Mirror(parseSeenPod, { changed: (_, pod, before) => gist(pod) === gist(before) || changed() });
  }

  get node(): NodeFacts | undefined {
    return this.nodes.get(this.#nodeName);
  }

  /** `denied` settles, with the reason, only if access is refused from the start. */
  watch(): { readonly synced: Promise<unknown>; readonly denied: Promise<string> } {
    const nodes = { resource: "nodes", query: { fieldSelector: `metadata.name=${this.#nodeName}` } } as const;
    this.#watches = [
      new ListWatch(this.#parts, nodes, this.nodes),
      new ListWatch(this.#parts, this.#podsTarget(), this.#pods),
    ];
    return {
      synced: Promise.all(this.#watches.map(({ synced }) => synced)),
      denied: Promise.race(this.#watches.map((watch) => watch.run())),
    };
  }

  /** From the watches, which may lag. */
  async watched(questions: Questions): Promise<DesiredState> {
    const problem = this.#watches.find((watch) => watch.problem)?.problem;
    if (problem) throw new UnreadError(problem);
    return { ...(await this.#resolve(this.#pods.all(), questions)), node: this.#required(this.node) };
  }

  /** From the API server itself. The Node is read last: a kubelet lists a volume there before it mounts. */
  async fresh(questions: Questions): Promise<DesiredState & { readonly askedAtMs: number }> {
    this.#attaches.clear();
    const list = await this.#read("list", this.#podsTarget());
    if (text(fields(list?.metadata).resourceVersion) === "")
      throw new UnreadError("cannot list pods: the reply is not a Kubernetes list; check the server's address");
    const pods = items(list?.items).map((item) => parseSeenPod(fields(item), identify(fields(item))));
    const volumes = await this.#resolve(pods, questions);
    const askedAtMs = this.#parts.clock.monotonicMs();
    const known = this.node;
    const node = await this.#read("get", { resource: "nodes", name: this.#nodeName });
    this.#parts.client.restores.compare("nodes", known, node);
    await this.#parts.client.restores.whenSure();
    return { ...volumes, askedAtMs, node: this.#required(node && parseNode(node)) };
  }

  async exists(target: ApiTarget): Promise<boolean> {
    return (await this.#read("get", target)) !== undefined;
  }

  #podsTarget(): ApiTarget {
    return { resource: "pods", query: { fieldSelector: `spec.nodeName=${this.#nodeName}` } };
  }

  #required(node: NodeFacts | undefined): NodeFacts {
    if (!node) throw new UnreadError(`there is no Node ${this.#nodeName}; check --node-name`);
    return node;
  }

  async #resolve(seen: readonly SeenPod[], { pvNames, drivers }: Questions): Promise<Omit<DesiredState, "node">> {
    const pods = new Map<string, NodePod>();
    const used = new Set<string>();
    for (const pod of seen) {
      const volumes = new Map(pod.storage?.inline.map(({ id }) => [`${id.driver}-${id.handle}`, id]));
      for (const { key } of pod.storage?.claims ?? []) {
        const use = `${pod.uid} ${key}`;
        const bound = this.#bound.get(use) ?? (await this.#readClaim(key));
        used.add(use);
        if (bound) this.#bound.set(use, bound);
        if (bound?.[1]) volumes.set(bound[0], bound[1]);
      }
      pods.set(pod.uid, { key: pod.key, isLive: isLive(pod), awaitsKubelet: pod.awaitsKubelet, volumes });
    }
    this.#bound = new Map([...this.#bound].filter(([use]) => used.has(use)));
    const pvs = new Map<string, VolumeId>();
    const hiddenPvs = new Set<string>();
    for (const name of new Set(pvNames)) {
      try {
        const volume = (await this.#readPv(name))?.[1];
        if (volume) pvs.set(name, volume);
      } catch (error) {
        if (!(error instanceof UnreadError && NOT_THIS_NODES.test(error.message))) throw error;
        hiddenPvs.add(name);
      }
    }
    for (const name of drivers.filter((one) => OBJECT_NAME.test(one))) {
      if (this.#attaches.has(name)) continue;
      const driver = await this.#read("get", { resource: "csidrivers", name });
      this.#attaches.set(name, !driver || parseCsiDriver(driver).attachRequired);
    }
    return { pods, pvs, hiddenPvs, attaching: new Set(drivers.filter((name) => this.#attaches.get(name))) };
  }

  async #readClaim(key: string): Promise<readonly [string, VolumeId | undefined] | undefined> {
    const [namespace, name] = key.split("/");
    const claim = name && (await this.#read("get", { resource: "persistentvolumeclaims", namespace, name }));
    const pvName = claim && parseClaim(claim).volumeName;
    return pvName ? this.#readPv(pvName) : undefined;
  }

  async #readPv(name: string): Promise<readonly [string, VolumeId | undefined] | undefined> {
    if (!OBJECT_NAME.test(name)) return undefined;
    const pv = await this.#read("get", { resource: "persistentvolumes", name });
    const volume = pv && parsePv(pv).spec?.id;
    return pv && [name, volume?.kind === "csi" ? volume : undefined];
  }

  async #read(verb: "get" | "list", target: ApiTarget): Promise<Fields | undefined> {
    const { client } = this.#parts;
    const response = await client.send({ ...target, verb }, "urgent");
    if (isOk(response)) return fields(response.body);
    if (isAbsent(response)) return undefined;
    throw new UnreadError(client.describe(verb, target, response));
  }
}

function isLive({ storage }: SeenPod): boolean {
  return storage === undefined || needsItsVolumes(storage);
}
