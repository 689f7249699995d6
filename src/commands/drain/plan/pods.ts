import { DRAIN_HOLD } from "../../../core/drains/hold.ts";
import { hasFinished } from "../../../core/facts/wants.ts";
import { inOrder } from "../../../core/findings/lifecycle/view.ts";
import { namespaceOf } from "../../../core/findings/text.ts";
import { type DrainContext, warn } from "../context.ts";
import type { DrainRequest } from "../request.ts";
import { type Eviction, isUnderWay } from "../state.ts";
import type { Pod } from "../watch/objects.ts";
import { type OwnerState, Owners, whyNotReplaced } from "../watch/owners.ts";

/** The node's pods: those that have to go, and those that stay. A pod that arrives later is classified then. */
export class NodePods {
  readonly evictions: Eviction[] = [];
  /** Why some pods cannot be taken, one line each. */
  readonly refusals: string[] = [];
  readonly #context: DrainContext;
  readonly #owners: Owners;
  readonly #seen = new Set<string>();
  readonly #staying = new Set<string>();

  constructor(context: DrainContext) {
    this.#context = context;
    this.#owners = new Owners(context);
  }

  get staying(): readonly Pod[] {
    return this.#allPods().filter(({ uid }) => this.#staying.has(uid));
  }

  /** Gives whether every pod on the node is classified. That waits until its owner and its claims have been read. */
  update(): boolean {
    const { cache } = this.#context;
    const pods = this.#allPods();
    const newcomers = pods.filter(({ uid }) => !this.#seen.has(uid));
    for (const { key, storage } of newcomers) if (storage) cache.followNamespace(namespaceOf(key));
    const isKnown = newcomers.map((pod) => this.#owners.of(pod)).every(Boolean) && cache.isSynced;
    const present = new Map(pods.map((pod) => [pod.uid, pod]));
    for (const eviction of this.evictions) this.#follow(eviction, present.get(eviction.pod.uid));
    if (isKnown && newcomers.length > 0) this.#classify(newcomers);
    return isKnown;
  }

  #allPods(): readonly Pod[] {
    const { cache, nodeName } = this.#context;
    return cache.podsOn(nodeName).all();
  }

  #follow(eviction: Eviction, pod: Pod | undefined): void {
    const { request, client, emit } = this.#context;
    if (eviction.state === "gone") return;
    eviction.pod = pod ?? eviction.pod;
    const isUnasked = !eviction.isRequested && eviction.state === "waiting";
    if (!pod || pod.deletedMs !== undefined) {
      eviction.wasTerminating ||= isUnasked;
      eviction.beganAtMs ??= this.#context.clock.monotonicMs();
    }
    if (!pod) {
      const how = eviction.isForced ? "force-deleted" : request.disableEviction ? "deleted" : "evicted";
      if (!isUnasked && eviction.state !== "skipped") emit({ type: "gone", pod: eviction.pod.key, how });
      eviction.state = "gone";
    } else if (eviction.state === "leaving" && isLongDeleted(pod, request, client.time.nowMs())) {
      eviction.state = "skipped";
      emit({ type: "skipped", pod: pod.key });
    }
  }

  #classify(newcomers: readonly Pod[]): void {
    const { request, client } = this.#context;
    const warnings: [string, string][] = [];
    const refusals: [string, string][] = [];
    for (const pod of inOrder(newcomers)) {
      const owner = this.#owners.of(pod) ?? { is: "unknown" };
      const isSkipped = request.selectsPod(pod.labels) && isLongDeleted(pod, request, client.time.nowMs());
      const admission = isSkipped ? { pod: "goes" as const } : admit(pod, owner, request);
      this.#seen.add(pod.uid);
      if (this.#isReturn(pod) || admission.pod !== "goes") this.#staying.add(pod.uid);
      else this.#addEviction(pod, isSkipped, whyNotReplaced(pod, owner));
      if (admission.pod === "refused") refusals.push([`cannot delete ${admission.why}`, pod.key]);
      else if (admission.warning) warnings.push([admission.warning, pod.key]);
    }
    this.refusals.push(...byText(refusals));
    if (warnings.length > 0 && refusals.length === 0) warn(this.#context, byText(warnings).join("; "));
  }

  #addEviction(pod: Pod, isSkipped: boolean, whyNoReplacement: string | undefined): void {
    this.evictions.push({
      pod,
      state: isSkipped ? "skipped" : "waiting",
      volumes: new Set(),
      whyNoReplacement,
      wasTerminating: pod.deletedMs !== undefined,
      isRequested: false,
      isForced: false,
    });
  }

  /** Whether the pod replaces one that we evicted, on the same node. Evicting it too would go on for ever. */
  #isReturn(pod: Pod): boolean {
    const evicted = this.evictions.filter(isUnderWay);
    const namesake = evicted.find((eviction) => eviction.pod.key === pod.key);
    const isSibling = ({ pod: { owner } }: Eviction): boolean =>
      owner?.kind !== "StatefulSet" && owner !== undefined && owner.uid === pod.owner?.uid;
    const siblings = evicted.filter(isSibling);
    const eviction =
      namesake ?? siblings.find(({ replacement }) => !replacement || replacement.uid === pod.uid) ?? siblings[0];
    if (!eviction) return false;
    const reason = `its replacement ${pod.key} landed on the same node${pod.toleratesCordon ? ", as it tolerates the cordon" : ""}`;
    eviction.replacement = pod;
    eviction.ending = { outcome: "returned", reason };
    warn(this.#context, `${eviction.pod.key} is not evicted again: ${reason}`);
    return true;
  }
}

type Admission =
  { readonly pod: "goes" | "stays"; readonly warning?: string } | { readonly pod: "refused"; readonly why: string };

function isLongDeleted({ deletedMs }: Pod, request: DrainRequest, clusterNowMs: number): boolean {
  const seconds = request.skipWaitForDeleteTimeoutSeconds;
  return seconds > 0 && deletedMs !== undefined && Math.floor((clusterNowMs - deletedMs) / 1_000) > seconds;
}

/** The order of the checks and their words are kubectl's, since scripts read them. */
function admit(pod: Pod, owner: OwnerState, request: DrainRequest): Admission {
  const isLive = !hasFinished(pod);
  const daemonSet = isLive && pod.owner?.isApp && pod.owner.kind === "DaemonSet" ? pod.owner.name : undefined;
  // A hold pod is for drains that do not wait for disks. It goes by itself once they have left.
  if (!request.selectsPod(pod.labels) || DRAIN_HOLD.label in pod.labels) return { pod: "stays" };
  if (request.waitOnly) return { pod: daemonSet !== undefined || pod.isMirror ? "stays" : "goes" };
  if (daemonSet !== undefined) {
    if (owner.is === "unreadable") return { pod: "refused", why: `DaemonSet-managed Pods (${owner.why})` };
    if (owner.is === "gone" && !request.force)
      return { pod: "refused", why: `daemonsets.apps "${daemonSet}" not found` };
    if (owner.is !== "gone") {
      return request.ignoreDaemonSets
        ? { pod: "stays", warning: "ignoring DaemonSet-managed Pods" }
        : { pod: "refused", why: "DaemonSet-managed Pods (use --ignore-daemonsets to ignore)" };
    }
  }
  if (pod.isMirror) return { pod: "stays" };
  if (isLive && pod.hasEmptyDir && !request.deleteEmptyDirData) {
    return { pod: "refused", why: "Pods with local storage (use --delete-emptydir-data to override)" };
  }
  if (!isLive || pod.owner) return { pod: "goes" };
  return request.force
    ? { pod: "goes", warning: "deleting Pods that declare no controller" }
    : { pod: "refused", why: "Pods that declare no controller (use --force to override)" };
}

/** One line for each text, with its pods. */
function byText(entries: readonly (readonly [text: string, pod: string])[]): readonly string[] {
  const pods = new Map<string, string[]>();
  for (const [text, pod] of entries) pods.set(text, [...(pods.get(text) ?? []), pod]);
  return [...pods].map(([text, keys]) => `${text}: ${keys.join(", ")}`);
}
