// Plans that keep a VolumeAttachment's record true, and that make sure of the facts before a step depends on them.

import { lastTracker } from "../../evidence/forgetting.ts";
import type { Ground } from "../../evidence/ground.ts";
import {
  earlierMachineOf,
  finalStateOf,
  firstRecordOf,
  hadOtherNodeId,
  isSameRegistration,
  relationOf,
  runsPod,
} from "../../evidence/machine.ts";
import { isMounted, showsMount } from "../../evidence/mounts.ts";
import { runId } from "../../facts/kubelet-run.ts";
import type { AttachmentFacts, AttachmentRecord, NodeFacts, Waiting } from "../../facts/objects.ts";
import { wasOffered } from "../holding.ts";
import type { Placement } from "../placement.ts";
import type { Plan } from "../steps.ts";

/** Long enough for withdraw, delete and detach to share one reading; short next to any change of a node's health. */
const NODE_READ_VALID_MS = 2_000;

export function undoRecord({ volume, source, secret }: Placement): AttachmentRecord {
  return { handle: volume.handle, secret, claim: source?.pv?.claimKey };
}

/** Adds our annotations to a VolumeAttachment that someone else created. */
export function adopt(placement: Placement, attachment: AttachmentFacts): Plan | undefined {
  const { node } = placement.nodeView;
  const earlier = node && earlierMachineOf(placement, node);
  if (earlier) return { step: { kind: "record", attachment, changes: { machine: earlier, offered: true } } };
  const lacksHandle = attachment.record.handle !== placement.volume.handle && placement.volume.handle !== "";
  const relation = relationOf(placement);
  // The Node that had its entry has gone, so only a pod shows that it may be mounted.
  const hasLostNode = relation === "reregistered" || relation === "gone";
  const isUnrecorded = hasLostNode && !attachment.record.machine && !wasOffered(placement);
  if (isUnrecorded && placement.pods.some((pod) => pod.started)) return markOffered(attachment);
  const isKnown = relation === "same" || (relation === "readdressed" && runsPod(placement));
  const lacksMachine = attachment.record.machine === undefined && isKnown;
  if (!lacksHandle && !lacksMachine) return undefined;
  const machine = lacksMachine &&
    node && {
      ...firstRecordOf(node, placement),
      trackedBy: lastTracker(placement, node),
      ...forcedRelease(placement, attachment, node),
    };
  const changes = { ...(lacksHandle && undoRecord(placement)), ...machine };
  const isInService =
    placement.policy.mode === "attacher" || (placement.reported && placement.wants.length > 0 && node?.ready === true);
  const isRoutine = isInService && attachment.attached && attachment.deletedMs === undefined;
  return { step: { kind: "record", attachment, changes, isRoutine } };
}

/** A pod that runs bears an assumed machine out. A new node ID before that shows that it may not be the one with the disk. */
export function checkAssumedMachine(placement: Placement, attachment: AttachmentFacts): Plan | undefined {
  if (!attachment.record.assumed) return undefined;
  const relation = relationOf(placement);
  // A new kubelet lists a volume that it only waits for, while its pod still has the old machine's status.
  const isBorneOut = (relation === "same" || relation === "readdressed") && placement.reported && runsPod(placement);
  // While a pod wants the disk there, the record keeps it from being taken for unwanted.
  const isVoid =
    (relation === "readdressed" && placement.pods.length === 0) ||
    (finalStateOf(placement) && hadOtherNodeId(placement));
  if (!isBorneOut && !isVoid) return undefined;
  return {
    step: { kind: "record", attachment, changes: { assumed: false, ...(!isBorneOut && { machine: undefined }) } },
  };
}

/** Kubernetes' controller also withdraws an entry by force. Once the object is ours, that would pass for a clean unmount. */
function forcedRelease(placement: Placement, attachment: AttachmentFacts, node: NodeFacts): AttachmentRecord {
  const { inUse, pods } = placement;
  const mayBeMounted = attachment.attached
    ? showsMount(placement) || (inUse && !node.ready)
    : isMounted(placement) || (inUse && pods.some((pod) => pod.started));
  if (placement.reported || !mayBeMounted) return {};
  const isUnderWay = attachment.deletedMs !== undefined && !attachment.record.released;
  return { offered: true, ...(isUnderWay && { released: { ground: "timer", bootId: node.bootId } }) };
}

export function markWaiting(attachment: AttachmentFacts, waiting: Waiting | undefined): Plan | undefined {
  const marked = attachment.record.waiting;
  if (marked?.waitReason === waiting?.waitReason && marked?.sinceMs === waiting?.sinceMs) return undefined;
  return { step: { kind: "record", attachment, changes: { waiting } } };
}

/** Records that a kubelet may have mounted it. This comes before we clear the status or the entry, which show that too. */
export function markOffered(attachment: AttachmentFacts): Plan | undefined {
  return attachment.record.offered ? undefined : { step: { kind: "record", attachment, changes: { offered: true } } };
}

export function unconfirm(attachment: AttachmentFacts, podsToRestart?: readonly string[]): Plan {
  return markOffered(attachment) ?? { step: { kind: "mark-unattached", attachment, podsToRestart } };
}

/** Makes the attachment the present machine's, to be attached and confirmed again under the same node ID. */
export function rebind(placement: Placement, attachment: AttachmentFacts, node: NodeFacts, ground?: Ground): Plan {
  // An external attacher may confirm it again at once, and that confirmation is the one we want.
  if (attachment.attached && placement.state.status !== "cleared-for-rebind") {
    // `offered` would say that it may be mounted, and we know that it is not.
    const mark = ground === "unmounted" ? undefined : markOffered(attachment);
    return mark ?? { step: { kind: "mark-unattached", attachment, forRebind: true } };
  }
  // A new machine has no mounts from before its first kubelet.
  const tracker = relationOf(placement) === "replaced" && { trackedBy: runId(node.bootId, node.machine.nodeUid, 0) };
  const changes = {
    machine: node.machine,
    ...(attachment.record.assumed && { assumed: false }),
    waiting: undefined,
    released: undefined,
    nodeIsOff: false,
    seenOffMs: undefined,
    ...tracker,
  };
  return { step: { kind: "rebind", attachment, changes, ground } };
}

/** A watch can lag without a sign, so whatever takes a disk away rests on a Node that was just read. */
export function rereadNode({ nodeView, nowMs }: Placement): Plan | undefined {
  const isFresh =
    nodeView.readAtMs !== undefined && nowMs >= nodeView.readAtMs && nowMs - nodeView.readAtMs <= NODE_READ_VALID_MS;
  return isFresh ? undefined : { step: { kind: "read-node" } };
}

/** The two watches lag separately, so a Node and its CSINode could each be of another machine. */
export function rereadCsiNode({ nodeView: { node, csiNodeReadAfter } }: Placement): Plan | undefined {
  if (!node || (csiNodeReadAfter && isSameRegistration(csiNodeReadAfter.machine, node.machine))) return undefined;
  return { step: { kind: "read-csinode" } };
}

/** Removes the `volumesAttached` entry. If a mount may remain, that is recorded first for the next leader. */
export function withdraw({ reported, attachment, nodeView: { node } }: Placement, ground?: Ground): Plan | undefined {
  if (!reported || !node) return undefined;
  return (
    (attachment && ground !== "unmounted" && markOffered(attachment)) || { step: { kind: "withdraw", node, ground } }
  );
}

/** Where a mount may remain, a successor must know whether a detach can be on its way. */
export function markReleased(placement: Placement, attachment: AttachmentFacts, ground: Ground): Plan | undefined {
  const { node } = placement.nodeView;
  const { offered, released } = attachment.record;
  const isNews = released === undefined || (ground === "unmounted" && released.ground !== ground);
  // Only on the Node that was given the volume does a missing entry show that a release has begun.
  const isUnseen = offered || (attachment.attached && relationOf(placement) !== "same");
  if (!isUnseen || !isNews) return undefined;
  return {
    step: { kind: "record", attachment, changes: { released: { ground, bootId: node?.bootId ?? "" } }, ground },
  };
}

/** A previous leader's delayed deletion or finalizer removal can no longer apply once we have bumped resourceVersion. */
export function attachmentWriteBarrier({ state }: Placement, attachment: AttachmentFacts): Plan | undefined {
  return state.hasWriteBarrier
    ? undefined
    : { step: { kind: "record", attachment, changes: { writeBarrier: attachment.version } } };
}

/** The same for the Node, where a previous leader's delayed write could add the entry after we found it absent. */
export function nodeWriteBarrier({ nodeView: { node, firstVersion } }: Placement): Plan | undefined {
  return node && node.version === firstVersion ? { step: { kind: "fence-node", node } } : undefined;
}
