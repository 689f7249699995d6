// Plans that keep on record which run of the kubelet knows of a volume's mount.

import {
  isEarlierBoot,
  isUnknownToKubelet,
  lastTracker,
  mayHaveMounted,
  podThatShowsMount,
  registeredByMs,
  storedTracker,
} from "../../evidence/forgetting.ts";
import { holdersNode } from "../../evidence/machine.ts";
import { runId } from "../../facts/kubelet-run.ts";
import type { NodeFacts } from "../../facts/objects.ts";
import { isWanted } from "../holding.ts";
import type { Placement } from "../placement.ts";
import { isDue } from "../state.ts";
import { NOTHING, type Plan } from "../steps.ts";

/** After a reboot the kubelet may have yet to register, and a mark made before that would count it as a restart. */
function mayMarkAt(placement: Placement, { kubelet }: NodeFacts): number {
  if (!placement.nodeView.node?.managed) return Number.POSITIVE_INFINITY;
  return kubelet.hasOurSpelling && !kubelet.isMarked ? registeredByMs(placement) : 0;
}

/** Adds the `volumesAttached` entry, and in the same write marks the Node so that its kubelet's next restart shows. */
export function report(placement: Placement, node: NodeFacts): Plan {
  const mark =
    placement.nowMs < mayMarkAt(placement, node)
      ? undefined
      : isUnknownToKubelet(placement, node)
        ? "untracked"
        : "tracked";
  return { step: { kind: "report", node, mark } };
}

export function markKubelet(placement: Placement): Plan {
  const node = holdersNode(placement);
  if (placement.policy.mode !== "controller" || !node || node.kubelet.isMarked || !mayHaveMounted(placement, node))
    return NOTHING;
  if (!isWanted(placement) && !placement.inUse && !isUnknownToKubelet(placement, node)) return NOTHING;
  const wakeAtMs = mayMarkAt(placement, node);
  if (placement.nowMs < wakeAtMs) return { wakeAtMs };
  return { step: { kind: "mark-kubelet", node, isRoutine: node.kubelet.restarts === 0 } };
}

/** Undefined while the record is true, or cannot be made so yet. */
export function recordTracker(placement: Placement): Plan | undefined {
  const node = holdersNode(placement);
  if (!node) return undefined;
  const { id, isMarked, restarts } = node.kubelet;
  const stored = storedTracker(placement);
  if (!isUnknownToKubelet(placement, node)) {
    const isSure = isMarked || restarts === 0 || !mayHaveMounted(placement, node);
    // A successor would not have seen the reboot.
    const matters =
      isWanted(placement) ||
      placement.inUse ||
      (placement.attachment?.deletedMs !== undefined && isEarlierBoot(stored ?? id, node));
    return stored !== id && isSure && matters ? store(placement, id) : undefined;
  }
  // The record must name this boot, so that only a reboot, and not a new Node object, shows the mount to be gone.
  const tracker = lastTracker(placement, node);
  const ofThisBoot = isEarlierBoot(tracker, node) ? runId(node.bootId, "earlier", 0) : tracker;
  if (stored === undefined || isEarlierBoot(stored, node)) return store(placement, ofThisBoot);
  const pod = podThatShowsMount(placement, node);
  if (!pod) return undefined;
  // The pods' watch may lag behind the Nodes', so the pod is read once the mark is in place.
  if (placement.state.podRead === `${pod.uid} ${id}`) return store(placement, id);
  return isDue(placement.state, "read-pod", placement.nowMs)
    ? { step: { kind: "read-pod", pod, kubelet: id } }
    : undefined;
}

function store(placement: Placement, trackedBy: string): Plan | undefined {
  const { attachment, heldThrough: pv, reported, wants } = placement;
  if (!attachment) return pv?.holder && { step: { kind: "set-holder", pv, holder: { ...pv.holder, trackedBy } } };
  const isInService = reported && wants.length > 0 && attachment.attached && attachment.deletedMs === undefined;
  const isRoutine = isInService && placement.nodeView.node?.ready === true && attachment.record.trackedBy === undefined;
  return { step: { kind: "record", attachment, changes: { trackedBy }, isRoutine } };
}
