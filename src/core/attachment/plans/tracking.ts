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
import { holdersNode } from "../../evidence/grounds.ts";
import { runId } from "../../facts/kubelet-run.ts";
import type { NodeFacts } from "../../facts/objects.ts";
import { isWanted } from "../holding.ts";
import type { Pair } from "../placement.ts";
import { isDue } from "../state.ts";
import { NOTHING, type Plan } from "../steps.ts";

/** After a reboot the kubelet may have yet to register, and a mark made before that would count it as a restart. */
function mayMarkAt(pair: Pair, { kubelet }: NodeFacts): number {
  if (!pair.site.node?.managed) return Number.POSITIVE_INFINITY;
  return kubelet.hasOurSpelling && !kubelet.isMarked ? registeredByMs(pair) : 0;
}

/** Adds the `volumesAttached` entry, and in the same write marks the Node so that its kubelet's next restart shows. */
export function report(pair: Pair, node: NodeFacts): Plan {
  const mark =
    pair.nowMs < mayMarkAt(pair, node) ? undefined : isUnknownToKubelet(pair, node) ? "untracked" : "tracked";
  return { step: { kind: "report", node, mark } };
}

export function markKubelet(pair: Pair): Plan {
  const node = holdersNode(pair);
  if (pair.policy.mode !== "controller" || !node || node.kubelet.isMarked || !mayHaveMounted(pair, node))
    return NOTHING;
  if (!isWanted(pair) && !pair.inUse && !isUnknownToKubelet(pair, node)) return NOTHING;
  const wakeAtMs = mayMarkAt(pair, node);
  if (pair.nowMs < wakeAtMs) return { wakeAtMs };
  return { step: { kind: "mark-kubelet", node, isRoutine: node.kubelet.restarts === 0 } };
}

/** Undefined while the record is true, or cannot be made so yet. */
export function recordTracker(pair: Pair): Plan | undefined {
  const node = holdersNode(pair);
  if (!node) return undefined;
  const { id, isMarked, restarts } = node.kubelet;
  const stored = storedTracker(pair);
  if (!isUnknownToKubelet(pair, node)) {
    const isSure = isMarked || restarts === 0 || !mayHaveMounted(pair, node);
    return stored !== id && isSure && (isWanted(pair) || pair.inUse) ? store(pair, id) : undefined;
  }
  // The record must name this boot, so that the next one ends the doubt and a new Node object does not.
  const tracker = lastTracker(pair, node);
  const ofThisBoot = isEarlierBoot(tracker, node) ? runId(node.bootId, "earlier", 0) : tracker;
  if (stored === undefined || isEarlierBoot(stored, node)) return store(pair, ofThisBoot);
  const pod = podThatShowsMount(pair, node);
  if (!pod) return undefined;
  // The pods' watch may lag behind the Nodes', so the pod is read once the mark is in place.
  if (pair.history.podRead === `${pod.uid} ${id}`) return store(pair, id);
  return isDue(pair.history, "read-pod", pair.nowMs) ? { step: { kind: "read-pod", pod, kubelet: id } } : undefined;
}

function store(pair: Pair, trackedBy: string): Plan | undefined {
  const { attachment, heldThrough: pv, reported, wants } = pair;
  if (!attachment) return pv?.holder && { step: { kind: "set-holder", pv, holder: { ...pv.holder, trackedBy } } };
  const isInService = reported && wants.length > 0 && attachment.attached && attachment.deletedMs === undefined;
  const isRoutine = isInService && pair.site.node?.ready === true && attachment.record.trackedBy === undefined;
  return { step: { kind: "record", attachment, changes: { trackedBy }, isRoutine } };
}
