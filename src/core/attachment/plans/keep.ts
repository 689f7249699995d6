// Plans for a CSI volume that pods on the node want.

import { runBeforeEntry } from "../../evidence/forgetting.ts";
import { currentNodeId, hasOtherNodeId, isOtherHardware, mayBeClone, relationOf } from "../../evidence/machine.ts";
import { hasUnrecordedMount } from "../../evidence/unrecorded-mounts.ts";
import type { AttachmentFacts, AttachmentRecord, NodeFacts } from "../../facts/objects.ts";
import type { Source } from "../../facts/placement-facts.ts";
import { isRecordedOrOrphan } from "../contenders.ts";
import {
  isEarlierMachinesOrphan,
  isOrphan,
  isRecorded,
  isWanted,
  mayBeHeldElsewhere,
  mayBeMisaddressed,
  mayHold,
  wasOffered,
} from "../holding.ts";
import type { Placement, ServedDriver } from "../placement.ts";
import { isDue } from "../state.ts";
import { NOTHING, type Plan } from "../steps.ts";
import { attachObstacle, callAttach, confirmAttach, unprotectedPv } from "./attach-calls.ts";
import {
  attachmentWriteBarrier,
  markWaiting,
  rebind,
  rereadCsiNode,
  rereadNode,
  unconfirm,
  undoRecord,
  withdraw,
} from "./recording.ts";
import { report } from "./tracking.ts";
import { verifyAttached, verifyingListingAt } from "./verify.ts";

/** Whether a new attachment may begin: no other node has the disk, and no alias is being detached. */
export function mayBegin(placement: Placement): boolean {
  const isLeaving = (alias: Placement): boolean =>
    isRecorded(alias) && (!isWanted(alias) || alias.attachment?.deletedMs !== undefined);
  if (!placement.reported && isEarlierMachinesOrphan(placement)) return false;
  return !placement.contenders.some(holds) && !yields(placement) && !placement.aliases.some(isLeaving);
}

function holds(contender: Placement): boolean {
  return isRecordedOrOrphan(contender) || hasUnrecordedMount(contender);
}

/** A pod that outlives its VolumeAttachment keeps its mount, which a kubelet that has started meanwhile will not list. */
function mountRecord(
  { reported, inUse, pods, driver, state: { mountedRecord } }: Placement,
  node: NodeFacts,
): AttachmentRecord {
  const wasHere = mountedRecord?.machine && !isOtherHardware(mountedRecord.machine, node.machine);
  if (reported) return { offered: true, trackedBy: wasHere ? mountedRecord.trackedBy : undefined };
  const started = pods.filter((pod) => pod.started);
  if (!mountedRecord && inUse && started.length > 0) {
    if (started.every((pod) => pod.createdMs >= node.createdMs)) return { offered: true, trackedBy: undefined };
    // The mount may be an earlier machine's, and an external attacher may still read that machine's node ID.
    return { offered: true, trackedBy: runBeforeEntry(node), ...(!driver && { assumed: true }) };
  }
  // A pod that waits for another volume has this one mounted too.
  const mayBeMissed = inUse && mountedRecord?.trackedBy !== node.kubelet.id;
  if (wasHere && (mayBeMissed || started.length > 0)) return { offered: true, trackedBy: mountedRecord.trackedBy };
  return { offered: false, trackedBy: node.kubelet.id };
}

export function create(placement: Placement, node: NodeFacts, source: Source): Plan {
  const { driver, reported } = placement;
  const record = { ...undoRecord(placement), machine: node.machine, ...mountRecord(placement, node) };
  if (!driver?.abilities.publishes) {
    return { step: { kind: "create", source, record, nodeId: undefined, protect: undefined } };
  }
  // A finalizer commits us to a detach call, so it waits until that call is known to be possible.
  const canClaim = reported || (!attachObstacle(placement, driver) && source.spec.secret === undefined);
  const nodeId = canClaim ? currentNodeId(placement) : undefined;
  return (
    rereadCsiNode(placement) ?? { step: { kind: "create", source, record, nodeId, protect: unprotectedPv(placement) } }
  );
}

/** Whether an attachment that is wanted, but that nothing can have mounted, should make way. */
export function shouldCancel(placement: Placement, attachment: AttachmentFacts): boolean {
  const { node } = placement.nodeView;
  if (wasOffered(placement)) return false;
  if (!node || hasOtherNodeId(placement)) return true;
  // An external attacher reads only the PV that the object names.
  if (attachment.pvName !== undefined && placement.source?.pv?.key !== attachment.pvName && placement.wants.length > 0)
    return true;
  if (yields(placement)) return true;
  return placement.contenders
    .filter(isRecordedOrOrphan)
    .some(
      (other) => (mayHold(placement) || isOrphan(other)) && mayHold(other) && outranks(other, placement, attachment),
    );
}

function waitsOnReadyNode(contender: Placement): boolean {
  const { wants, handsOff, nodeView } = contender;
  return !isRecordedOrOrphan(contender) && wants.length > 0 && !handsOff && nodeView.node?.ready === true;
}

/** A node that is not ready neither keeps nor begins an attach that a ready one wants, even if that one must wait. */
function yields(placement: Placement): boolean {
  return !placement.nodeView.node?.ready && !wasOffered(placement) && placement.contenders.some(waitsOnReadyNode);
}

function outranks(contender: Placement, { state }: Placement, attachment: AttachmentFacts): boolean {
  // A cancelled attach to this node would only be made again, unless the orphan's own node wants the disk.
  // If this node has it too, and not by a call of ours, the two would make way for each other without end.
  if (contender.attachment === undefined && !wasOffered(contender))
    return contender.wants.length > 0 && (state.readings?.shows !== "attached" || state.lastCall !== undefined);
  if (wasOffered(contender) || contender.attachment === undefined) return true;
  if (!isWanted(contender) || contender.attachment.deletedMs !== undefined) return false;
  const earlierByMs = attachment.createdMs - contender.attachment.createdMs;
  return earlierByMs === 0 ? contender.attachment.key < attachment.key : earlierByMs > 0;
}

export function keep(placement: Placement, attachment: AttachmentFacts): Plan {
  const { driver, reported, nodeView } = placement;
  const staleMark = markWaiting(attachment, undefined);
  if (staleMark || !nodeView.node) return staleMark ?? NOTHING;
  const { orphan, released, offered } = attachment.record;
  if (orphan || released)
    return { step: { kind: "record", attachment, changes: { orphan: false, released: undefined } } };
  if (placement.access === "writes" && !attachment.record.written)
    return { step: { kind: "record", attachment, changes: { written: true } } };
  if (mayBeClone(placement) || mayBeMisaddressed(placement)) return NOTHING;
  if (relationOf(placement) === "reregistered")
    return rereadCsiNode(placement) ?? rebind(placement, attachment, nodeView.node);
  if (!attachment.attached) {
    if (reported) return withdraw(placement) ?? NOTHING;
    return driver ? confirmAttach(placement, attachment, driver) : NOTHING;
  }
  const repair = verifyAttached(placement, attachment);
  if (repair) return repair;
  if (!reported && !mayBeHeldElsewhere(placement) && !placement.contenders.some(hasUnrecordedMount)) {
    // Until the node's own ID is known, the saved one may be an earlier machine's. No kubelet can mount before then.
    if (attachment.nodeId !== undefined && currentNodeId(placement) === undefined) return NOTHING;
    return attachmentWriteBarrier(placement, attachment) ?? report(placement, nodeView.node);
  }
  // The status and the entry now imply `offered`. Without that mark, a later withdrawal shows a clean unmount.
  // An external attacher's mark stays, since it may be about to clear the status.
  if (offered && reported && driver) return { step: { kind: "record", attachment, changes: { offered: false } } };
  return forgetAbandoned(placement) ?? { listAtMs: verifyingListingAt(placement) };
}

/** An attach to this node that was given up no longer matters once the disk is properly attached here. */
function forgetAbandoned({ source, nodeName, state, nowMs }: Placement): Plan | undefined {
  const pv = source?.pv;
  if (!pv?.abandonedOn.includes(nodeName) || !isDue(state, "note-abandoned", nowMs)) return undefined;
  return { step: { kind: "note-abandoned", pv, nodeNames: pv.abandonedOn.filter((name) => name !== nodeName) } };
}

/**
 * The object is being deleted, but pods want the disk and may have it mounted. A kubelet cannot use such an object and
 * would never let go of the disk, so the object is swapped for a new one and the disk stays. In between, the
 * `volumesAttached` entry is its record.
 */
export function revive(placement: Placement, attachment: AttachmentFacts, driver: ServedDriver): Plan {
  const { node } = placement.nodeView;
  const staleMark = markWaiting(attachment, undefined);
  if (staleMark) return staleMark;
  if (!node || placement.wants.length === 0 || attachment.finalizers.length > 1) return NOTHING;
  if (hasOtherNodeId(placement) || mayBeClone(placement)) return NOTHING;
  // It is confirmed afresh before anyone is told that it is there.
  if (attachment.attached) return unconfirm(attachment);
  const { phase } = placement.state;
  if (phase.name !== "attach-confirmed" || isOtherHardware(phase.machine, node.machine))
    return attachmentWriteBarrier(placement, attachment) ?? callAttach(placement, attachment, driver);
  if (mayBeHeldElsewhere(placement)) return NOTHING;
  if (!placement.reported) return report(placement, node);
  // The entry is no record if its Node went along with the object, and the watch has not said so yet.
  if (placement.state.lastStep !== "read-node") return { step: { kind: "read-node" } };
  return rereadNode(placement) ?? { step: { kind: "replace", attachment, ground: undefined } };
}
