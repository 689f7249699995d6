// A kubelet speaks only for what it saw. A starting one finds its volumes through its pods' directories, and lists only
// those that `volumesAttached` has at that moment. So a volume can be missing from its list and still be mounted.
import { REGISTERS_WITHIN_MS } from "../cluster/comeback.ts";
import type { NodeFacts, PodFacts } from "../cluster/facts.ts";
import { bootOfRun, runId } from "../cluster/kubelet-run.ts";
import { finalStateOf, isOriginalNode } from "./machine.ts";
import type { Pair } from "./situation.ts";

/** A kubelet that lived this long after its first report has registered too. */
const OUTLIVES_REPORT_MS = 2_000;

/** Whether a kubelet was told that it could mount the volume, and has not been seen to let go of it. */
export function mayHaveMounted(pair: Pair, node: NodeFacts): boolean {
  const { attachment, heldThrough, history, volume } = pair;
  if (!attachment) return heldThrough !== undefined && history.released !== "unmounted";
  if (attachment.record.offered || node.attached.has(volume.uniqueName)) return true;
  // A Node that registers again has lost its entries without any handshake.
  const wasUntold = history.isUntold || finalStateOf(pair)?.attached.has(volume.uniqueName) === false;
  return attachment.attached && !isOriginalNode(pair, node) && !wasUntold;
}

export function storedTracker({ attachment, heldThrough }: Pair): string | undefined {
  return attachment ? attachment.record.trackedBy : heldThrough?.holder?.trackedBy;
}

/** The last run of the kubelet that is known to have listed the volume for as long as it was mounted. */
export function lastTracker(pair: Pair, node: NodeFacts): string {
  const stored = storedTracker(pair);
  if (stored === node.kubelet.id) return stored;
  if (isOriginalNode(pair, node)) return stored ?? runId(node.bootId, node.uid, 0);
  const finalState = finalStateOf(pair);
  return finalState?.kubelet.id ?? stored ?? runId(node.bootId, "earlier", 0);
}

/** Whether someone who can see the machine's mounts has found the volume unmounted during this run of the kubelet. */
function wasFoundUnmounted({ attachment, heldThrough, volume }: Pair, { kubelet, mounts }: NodeFacts): boolean {
  if ((attachment?.record ?? heldThrough)?.foundUnmounted === kubelet.id) return true;
  return volume.kind === "csi" && mounts?.kubelet === kubelet.id && !mounts.mounted.includes(volume.uniqueName);
}

/** Whether the kubelet has restarted since the volume may have been mounted, and may not know of it. */
export function isUnknownToKubelet(pair: Pair, node: NodeFacts): boolean {
  if (!mayHaveMounted(pair, node) || wasFoundUnmounted(pair, node)) return false;
  const { id, restarts, untracked } = node.kubelet;
  if (untracked.includes(pair.volume.uniqueName)) return true;
  const tracker = lastTracker(pair, node);
  // No mount outlives a reboot, and the first kubelet after it has seen every later one. But a reboot that we only find
  // afterwards looks the same whether or not that kubelet has restarted since.
  const isFirstRun = restarts === 0 && pair.site.witnessedBoot === node.bootId;
  return tracker !== id && !(isFirstRun && isEarlierBoot(tracker, node) && !mayRemountUnlisted(pair, node));
}

/** A pod's directory does outlive a reboot. A kubelet mounts its volume again even with no entry, and never lists it. */
function mayRemountUnlisted({ pods, volume }: Pair, node: NodeFacts): boolean {
  return !node.attached.has(volume.uniqueName) && pods.some((pod) => pod.started && !pod.deleting);
}

export function isEarlierBoot(tracker: string, { bootId }: NodeFacts): boolean {
  const its = bootOfRun(tracker);
  return its !== "" && bootId !== "" && its !== bootId;
}

/** Until then, a kubelet that has just started may not have said so. */
export function registeredByMs({ site: { comeback } }: Pair): number {
  return comeback ? comeback.atMs + REGISTERS_WITHIN_MS : 0;
}

/** When the Lease is first worth reading, if the volume left the list in a report that may be a new kubelet's. */
export function droppedOnComebackUntil(pair: Pair, node: NodeFacts): number | undefined {
  const { comeback, lease, renewedAfterMs = 0 } = pair.site;
  if (!comeback || comeback.dropped?.includes(pair.volume.uniqueName) === false) return undefined;
  if (!mayHaveMounted(pair, node) || wasFoundUnmounted(pair, node)) return undefined;
  if (isEarlierBoot(lastTracker(pair, node), node)) return undefined;
  const fromMs = comeback.atMs + OUTLIVES_REPORT_MS;
  // That report cannot have dropped a volume that the node was given only afterwards.
  if (comeback.dropped === undefined && (pair.attachment?.createdMs ?? 0) > fromMs && !pair.attachment?.record.offered)
    return undefined;
  // It may also die before it registers. Only where there is no Lease to show otherwise does waiting settle it.
  const isSettled = lease ? renewedAfterMs >= fromMs : pair.nowMs >= registeredByMs(pair);
  return isSettled ? undefined : fromMs;
}

/** Whether the volume's absence from this Node's `volumesInUse` says nothing. */
export function mayBeForgotten(pair: Pair, node: NodeFacts): boolean {
  return isUnknownToKubelet(pair, node) || droppedOnComebackUntil(pair, node) !== undefined;
}

/** A pod whose directory a restarted kubelet has found the volume in, if the pod is still as we last saw it. */
export function podThatShowsMount(pair: Pair, { kubelet }: NodeFacts): PodFacts | undefined {
  if (!pair.reported || !kubelet.isMarked || kubelet.untracked.includes(pair.volume.uniqueName)) return undefined;
  // The containers of a pod under deletion can have stopped before its status says so.
  return pair.pods.find((pod) => pod.started && !pod.deleting);
}
