// Plans for a CSI volume that pods on the node want.

import type { AttachmentFacts, NodeFacts } from "../cluster/facts.ts";
import type { Source } from "../cluster/pair-facts.ts";
import { isDue } from "../rules/history.ts";
import { isOrphan, isRecorded, isWanted, mayHold, rivalMayHold, wasOffered } from "../rules/holding.ts";
import { currentNodeId, hasOtherNodeId, mayBeClone, relationOf } from "../rules/machine.ts";
import type { Pair, ServedDriver } from "../rules/situation.ts";
import { hasUnrecordedMount } from "../rules/unrecorded-mounts.ts";
import { NOTHING, type Plan } from "../steps.ts";
import { attachObstacle, callAttach, confirmAttach, unprotectedPv } from "./attach-calls.ts";
import {
  fenceAttachment,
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

/** Whether a pair with no record may be given one. */
export function mayBegin(pair: Pair): boolean {
  const isLeaving = (twin: Pair): boolean =>
    isRecorded(twin) && (!isWanted(twin) || twin.attachment?.deletedMs !== undefined);
  const holds = (rival: Pair): boolean => isRecorded(rival) || isOrphan(rival) || hasUnrecordedMount(rival);
  return !pair.rivals.some(holds) && !pair.twins.some(isLeaving);
}

export function create(pair: Pair, node: NodeFacts, source: Source): Plan {
  const { driver, reported } = pair;
  const trackedBy = reported ? undefined : node.kubelet.id;
  const record = { ...undoRecord(pair), machine: node.machine, offered: reported, trackedBy };
  if (!driver?.abilities.publishes) {
    return { step: { kind: "create", source, record, nodeId: undefined, protect: undefined } };
  }
  // A finalizer commits us to a detach call, so it waits until that call is known to be possible.
  const canClaim = reported || (!attachObstacle(pair, driver) && source.spec.secret === undefined);
  const nodeId = canClaim ? currentNodeId(pair) : undefined;
  return rereadCsiNode(pair) ?? { step: { kind: "create", source, record, nodeId, protect: unprotectedPv(pair) } };
}

/** Whether an attachment that is wanted, but that nothing can have mounted, should make way. */
export function shouldCancel(pair: Pair, attachment: AttachmentFacts): boolean {
  const { node } = pair.site;
  if (wasOffered(pair)) return false;
  if (!node || hasOtherNodeId(pair)) return true;
  // An external attacher reads only the PV that the object names.
  if (attachment.pvName !== undefined && pair.source?.pv?.key !== attachment.pvName && pair.wants.length > 0)
    return true;
  return pair.rivals.some((rival) => {
    if (!isRecorded(rival) && !isOrphan(rival))
      return !node.ready && rival.wants.length > 0 && !rival.handsOff && rival.site.node?.ready;
    return (mayHold(pair) || isOrphan(rival)) && mayHold(rival) && outranks(rival, attachment);
  });
}

function outranks(rival: Pair, attachment: AttachmentFacts): boolean {
  // A cancelled attach to this node would only be made again, unless the orphan's own node wants the disk.
  if (rival.attachment === undefined && !wasOffered(rival)) return rival.wants.length > 0;
  if (wasOffered(rival) || rival.attachment === undefined) return true;
  if (!isWanted(rival) || rival.attachment.deletedMs !== undefined) return false;
  const earlierByMs = attachment.createdMs - rival.attachment.createdMs;
  return earlierByMs === 0 ? rival.attachment.key < attachment.key : earlierByMs > 0;
}

export function keep(pair: Pair, attachment: AttachmentFacts): Plan {
  const { driver, reported, site } = pair;
  const staleMark = markWaiting(attachment, undefined);
  if (staleMark || !site.node) return staleMark ?? NOTHING;
  const { orphan, released, offered } = attachment.record;
  if (orphan || released)
    return { step: { kind: "record", attachment, changes: { orphan: false, released: undefined } } };
  if (pair.access === "writes" && !attachment.record.written)
    return { step: { kind: "record", attachment, changes: { written: true } } };
  if (mayBeClone(pair)) return NOTHING;
  if (relationOf(pair) === "reregistered") return rereadCsiNode(pair) ?? rebind(pair, attachment, site.node);
  if (!attachment.attached) {
    if (reported) return withdraw(pair) ?? NOTHING;
    return driver ? confirmAttach(pair, attachment, driver) : NOTHING;
  }
  const repair = verifyAttached(pair, attachment);
  if (repair) return repair;
  if (!reported && !rivalMayHold(pair)) {
    // Until the node's own ID is known, the saved one may be an earlier machine's. No kubelet can mount before then.
    if (attachment.nodeId !== undefined && currentNodeId(pair) === undefined) return NOTHING;
    return fenceAttachment(pair, attachment) ?? report(pair, site.node);
  }
  // The status and the entry say it again, and without the mark a later withdrawal is known to have been clean.
  // Another attacher may have set it on its way to clearing the status.
  if (offered && reported && driver) return { step: { kind: "record", attachment, changes: { offered: false } } };
  return forgetAbandoned(pair) ?? { listAtMs: verifyingListingAt(pair) };
}

/** Wherever the lost attach went, this one now accounts for it. */
function forgetAbandoned({ source, nodeName, history, nowMs }: Pair): Plan | undefined {
  const pv = source?.pv;
  if (!pv?.abandonedOn.includes(nodeName) || !isDue(history, "note-abandoned", nowMs)) return undefined;
  return { step: { kind: "note-abandoned", pv, nodeNames: pv.abandonedOn.filter((name) => name !== nodeName) } };
}

/**
 * The object is being deleted, but pods want the disk and may have it mounted. A kubelet cannot use such an object and
 * would never let go of the disk, so the object is swapped for a new one and the disk stays. In between, the
 * `volumesAttached` entry is its record.
 */
export function revive(pair: Pair, attachment: AttachmentFacts, driver: ServedDriver): Plan {
  const { node } = pair.site;
  const staleMark = markWaiting(attachment, undefined);
  if (staleMark) return staleMark;
  if (!node || pair.wants.length === 0 || attachment.finalizers.length > 1) return NOTHING;
  if (hasOtherNodeId(pair) || mayBeClone(pair)) return NOTHING;
  // It is confirmed afresh before anyone is told that it is there.
  if (attachment.attached) return unconfirm(attachment);
  if (pair.history.attach.state !== "succeeded")
    return fenceAttachment(pair, attachment) ?? callAttach(pair, attachment, driver);
  if (rivalMayHold(pair)) return NOTHING;
  if (!pair.reported) return report(pair, node);
  // The entry is no record if its Node has gone and the watch has not said so yet.
  return rereadNode(pair) ?? { step: { kind: "replace", attachment, ground: undefined } };
}
