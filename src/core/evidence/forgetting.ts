// A kubelet speaks only for what it saw. A starting one finds its volumes through its pods' directories, and lists only
// those that `volumesAttached` has at that moment. So a volume can be missing from its list and still be mounted.

import type { Placement } from "../attachment/placement.ts";
import { type Comeback, REGISTERS_WITHIN_MS } from "../facts/comeback.ts";
import { timeMs } from "../facts/fields.ts";
import { bootOfRun, runId } from "../facts/kubelet-run.ts";
import type { LeaseFacts, NodeFacts, PodFacts } from "../facts/objects.ts";
import type { PlacementFacts } from "../facts/placement-facts.ts";
import { finalStateOf, hasStartedPod, isKnownUnreported, isOriginalNode, isUsedAnew, isYounger } from "./machine.ts";

/** A kubelet that lived this long after its first report has registered too. */
const OUTLIVES_REPORT_MS = 2_000;

/** Whether a kubelet was told that it could mount the volume, and has not been seen to let go of it. */
export function mayHaveMounted(placement: Placement, node: NodeFacts): boolean {
  const { attachment, heldThrough, state, volume } = placement;
  if (!attachment) return heldThrough !== undefined && state.release?.ground !== "unmounted";
  if (attachment.record.offered || node.attached.has(volume.uniqueName)) return true;
  // A Node that registers again has lost its entries without any handshake.
  const wasUntold = isKnownUnreported(placement) || finalStateOf(placement)?.attached.has(volume.uniqueName) === false;
  return attachment.attached && !isOriginalNode(placement, node) && !wasUntold;
}

export function storedTracker({ attachment, heldThrough }: Placement): string | undefined {
  return attachment ? attachment.record.trackedBy : heldThrough?.holder?.trackedBy;
}

/** The last run of the kubelet that is known to have listed the volume for as long as it was mounted. */
export function lastTracker(placement: Placement, node: NodeFacts): string {
  const stored = storedTracker(placement);
  if (stored === node.kubelet.id) return stored;
  if (isOriginalNode(placement, node))
    return stored ?? trackerBeforeEntry(placement, node) ?? runId(node.bootId, node.uid, 0);
  const known = [finalStateOf(placement)?.kubelet.id, stored].filter((id) => id !== undefined);
  // Either may be from before a reboot, since which the other has found a mount.
  return known.find((id) => !isEarlierBoot(id, node)) ?? known[0] ?? runBeforeEntry(node);
}

/** Kubernetes' controller copies an entry into a new Node only after its kubelet has started, and may have missed it. */
export function trackerBeforeEntry(placement: Placement, node: NodeFacts): string | undefined {
  const { attachment, reported, pods } = placement;
  // An iSCSI or FC volume has no object whose age could show that.
  const mayBeOlder = attachment
    ? isYounger(node, placement)
    : pods.some((pod) => pod.started && (pod.admittedMs ?? pod.createdMs) < node.createdMs);
  const isCopied = reported && mayBeOlder && !(attachment?.record.machine ?? placement.heldThrough);
  return isCopied && !isUsedAnew(placement, node) ? runBeforeEntry(node) : undefined;
}

/** Stands for a run of the kubelet under the Node before this one. */
export function runBeforeEntry({ bootId }: NodeFacts): string {
  return runId(bootId, "before-entry", 0);
}

/** Whether someone who can see the machine's mounts has found the volume unmounted during this run of the kubelet. */
function wasFoundUnmounted(
  { attachment, heldThrough, volume }: Placement,
  { kubelet, mounts }: NodeFacts,
  sinceMs = 0,
): boolean {
  if ((attachment?.record ?? heldThrough)?.foundUnmounted === kubelet.id) return true;
  if (volume.kind !== "csi" || mounts?.kubelet !== kubelet.id || mounts.atMs < sinceMs) return false;
  return !mounts.mounted.includes(volume.uniqueName);
}

/** Whether the kubelet has restarted since the volume may have been mounted, and may not know of it. */
export function isUnknownToKubelet(placement: Placement, node: NodeFacts): boolean {
  if (!mayHaveMounted(placement, node) || wasFoundUnmounted(placement, node)) return false;
  const { id, restarts, untracked } = node.kubelet;
  if (untracked.includes(placement.volume.uniqueName)) return true;
  const tracker = lastTracker(placement, node);
  // No mount outlives a reboot, and the first kubelet after it has seen every later one. But a reboot that we only find
  // afterwards looks the same whether or not that kubelet has restarted since.
  const isFirstRun = restarts === 0 && placement.nodeView.witnessedBoot === node.bootId;
  const mayHaveRemounted =
    placement.state.remountableIn === node.bootId ||
    placement.nodeView.remountable?.has(placement.volume.uniqueName) ||
    mayRemountUnlisted(placement, node);
  return tracker !== id && !(isFirstRun && isEarlierBoot(tracker, node) && !mayHaveRemounted);
}

/** A pod's directory does outlive a reboot. A kubelet mounts its volume again even with no entry, and never lists it. */
export function mayRemountUnlisted({ pods, volume }: PlacementFacts, node: NodeFacts): boolean {
  return !node.attached.has(volume.uniqueName) && pods.some((pod) => pod.started && !pod.deleting);
}

export function isEarlierBoot(tracker: string, { bootId }: NodeFacts): boolean {
  const its = bootOfRun(tracker);
  return its !== "" && bootId !== "" && its !== bootId;
}

/** Until then, a kubelet that has just started may not have said so. */
export function registeredByMs({ nodeView: { comeback } }: Placement): number {
  return comeback ? comeback.atMs + REGISTERS_WITHIN_MS : 0;
}

/** When the Lease is first worth reading, if the volume left the list in a report that may be a new kubelet's. */
export function droppedOnComebackUntil(placement: Placement, node: NodeFacts): number | undefined {
  const { comeback, lease, renewedAfterMs = 0 } = placement.nodeView;
  if (!comeback || comeback.dropped?.includes(placement.volume.uniqueName) === false) return undefined;
  // The run's ID has not changed yet, so an agent's earlier report may be from before the mount.
  if (!mayHaveMounted(placement, node) || wasFoundUnmounted(placement, node, comeback.atMs)) return undefined;
  if (isEarlierBoot(lastTracker(placement, node), node)) return undefined;
  const fromMs = comeback.atMs + OUTLIVES_REPORT_MS;
  // That report cannot have dropped a volume that the node was given only afterwards.
  if (
    comeback.dropped === undefined &&
    (placement.attachment?.createdMs ?? 0) > fromMs &&
    !placement.attachment?.record.offered
  )
    return undefined;
  // It may also die before it registers. Only where there is no Lease to show otherwise does waiting settle it.
  const hasHadTime = placement.nowMs >= registeredByMs(placement);
  const isSettled = lease ? renewedAfterMs >= fromMs || (hasHadTime && outlivedReport(lease, comeback)) : hasHadTime;
  return isSettled ? undefined : fromMs;
}

/** Both times are by the node's own clock, and the Ready condition's has lost its fraction of a second. */
function outlivedReport({ renewTime }: LeaseFacts, { reportedMs }: Comeback): boolean {
  return reportedMs !== undefined && (timeMs(renewTime) ?? 0) >= reportedMs + 1_000 + OUTLIVES_REPORT_MS;
}

/** Whether the volume's absence from this Node's `volumesInUse` says nothing. */
export function mayBeForgotten(placement: Placement, node: NodeFacts): boolean {
  return isUnknownToKubelet(placement, node) || droppedOnComebackUntil(placement, node) !== undefined;
}

/** A pod whose directory a restarted kubelet has found the volume in, if the pod is still as we last saw it. */
export function podThatShowsMount(placement: Placement, node: NodeFacts): PodFacts | undefined {
  const { kubelet } = node;
  if (!placement.inUse && !hasStartedPod(placement, node)) return undefined;
  if (!placement.reported || !kubelet.isMarked || kubelet.untracked.includes(placement.volume.uniqueName))
    return undefined;
  // The kubelet that registered a younger Node started without the entry, and lists an older pod's mount only until it goes.
  const hasMissedEntry = kubelet.restarts === 0 && lastTracker(placement, node) === runBeforeEntry(node);
  const pods = placement.pods.filter((pod) => !hasMissedEntry || pod.createdMs >= node.createdMs);
  // The containers of a pod under deletion can have stopped before its status says so.
  return pods.find((pod) => pod.started && !pod.deleting);
}
