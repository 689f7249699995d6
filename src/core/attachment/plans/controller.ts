import { trackerBeforeEntry } from "../../evidence/forgetting.ts";
import { groundFor } from "../../evidence/grounds.ts";
import {
  currentNodeId,
  hasOtherNodeId,
  holdersNode,
  isSameRegistration,
  nodeIdInheritedAt,
  relationOf,
  UNKNOWN_MACHINE,
} from "../../evidence/machine.ts";
import { timerEndsAt, timerMark } from "../../evidence/timer.ts";
import { hasUnrecordedMount, isUnrecordedWriter } from "../../evidence/unrecorded-mounts.ts";
import type { AttachmentFacts } from "../../facts/objects.ts";
import type { Source } from "../../facts/placement-facts.ts";
import type { VolumeId } from "../../volumes/identity.ts";
import { specOfInlineDisk } from "../../volumes/sources.ts";
import { isMisaddressed, isWanted, mayBeHeldElsewhere, wasOffered } from "../holding.ts";
import type { Placement } from "../placement.ts";
import { NOTHING, type Plan } from "../steps.ts";
import { claim } from "./attach-calls.ts";
import { create, keep, mayBegin, shouldCancel } from "./keep.ts";
import { finishRelease } from "./leaving.ts";
import {
  adopt,
  checkAssumedMachine,
  nodeWriteBarrier,
  rereadCsiNode,
  rereadNode,
  unconfirm,
  withdraw,
} from "./recording.ts";
import { release } from "./release.ts";
import { recordTracker, report } from "./tracking.ts";

/** How long a new machine's plugin gets to register. If the ID is unchanged by then, it is that machine's too. */
const OWN_NODE_ID_MS = 60_000;

export function planAsController(placement: Placement): Plan {
  switch (placement.volume.kind) {
    case "csi":
      return placement.attachment ? planAttachment(placement, placement.attachment) : planWithoutAttachment(placement);
    case "direct":
      return planDirect(placement);
    case "legacy":
    case "unusable":
      return NOTHING;
  }
}

function planAttachment(placement: Placement, attachment: AttachmentFacts): Plan {
  const adoption =
    adopt(placement, attachment) ?? checkAssumedMachine(placement, attachment) ?? recordTracker(placement);
  if (adoption) return adoption;
  if (attachment.record.nodeIsOff && holdersNode(placement)?.ready) {
    // The operator's mark was for an outage that is over, and must not release the disk in the next one.
    return rereadNode(placement) ?? { step: { kind: "record", attachment, changes: { nodeIsOff: false } } };
  }
  if (attachment.deletedMs !== undefined) return finishRelease(placement, attachment);
  const nodeId = attachment.nodeId ?? currentNodeId(placement);
  if (
    placement.driver?.abilities.publishes &&
    !attachment.hasFinalizer &&
    wasOffered(placement) &&
    nodeId !== undefined
  ) {
    // Without the finalizer, the object would vanish on deletion and leave the disk behind.
    return claim(placement, attachment, nodeId);
  }
  // Until someone has claimed the object, the entry is the disk's only lasting record.
  const isUnclaimed = placement.reported && !attachment.hasFinalizer && !attachment.attached;
  if (isUnclaimed && !placement.driver && placement.awaitsDriver) return NOTHING;
  if (!isWanted(placement)) return release(placement, attachment);
  // If it is our CSINode that is behind, every new attach would be undone too.
  if (isMisaddressed(placement) || shouldCancel(placement, attachment))
    return (hasOtherNodeId(placement) && rereadCsiNode(placement)) || release(placement, attachment);
  const isAliasLeaving = placement.aliases.some(
    (alias) => alias.attachment?.deletedMs !== undefined && alias.attachment.hasFinalizer,
  );
  if (!placement.driver && isAliasLeaving && attachment.attached) return NOTHING;
  if (placement.state.status === "outdated-by-alias" && attachment.attached) return unconfirm(attachment);
  return keep(placement, attachment);
}

function planWithoutAttachment(placement: Placement): Plan {
  const { nodeView, source, driver, reported } = placement;
  if (!nodeView.node) return NOTHING;
  if (source && placement.wants.length > 0 && mayBegin(placement))
    return awaitOwnNodeId(placement) ?? create(placement, nodeView.node, source);
  if (!reported || (!driver && placement.awaitsDriver)) return NOTHING;
  // A `volumesAttached` entry may be all that is left of a real attachment, and detaching it needs a VolumeAttachment.
  const ground = placement.pods.length === 0 ? groundFor(placement) : undefined;
  const undoable = source ?? (ground && lostInlineSource(placement.volume));
  if (undoable && driver?.abilities.publishes) {
    if (currentNodeId(placement) !== undefined) return create(placement, nodeView.node, undoable);
    const unsure = rereadCsiNode(placement);
    if (unsure) return unsure;
  }
  if (placement.pods.length > 0) return NOTHING;
  return {
    step: ground && withdraw(placement, ground)?.step,
    waitReason: timerMark(placement)?.waitReason,
    wakeAtMs: timerEndsAt(placement),
  };
}

/** An inline volume's spec goes with its pod. A detach needs only the handle, which the entry's name has. */
function lostInlineSource(id: VolumeId): Source | undefined {
  const spec = specOfInlineDisk(id);
  return spec && { spec, pv: undefined };
}

/** An attach under an inherited ID would reach the old machine, and pass for one to the new. */
function awaitOwnNodeId(placement: Placement): Plan | undefined {
  const wakeAtMs = (nodeIdInheritedAt(placement) ?? Number.NEGATIVE_INFINITY) + OWN_NODE_ID_MS;
  return !placement.reported && placement.nowMs < wakeAtMs ? { wakeAtMs } : undefined;
}

/** iSCSI and FC need only a `volumesAttached` entry. The PV also names the holder, in case the Node is deleted. */
function planDirect(placement: Placement): Plan {
  const {
    nodeView: { node },
    heldThrough,
    source,
    singleNode,
  } = placement;
  const { owedHolder } = placement.state;
  if (owedHolder && source?.pv && !(node && isSameRegistration(owedHolder.machine, node.machine)))
    return { step: { kind: "set-holder", pv: source.pv, holder: owedHolder } };
  const isReplaced = relationOf(placement) === "replaced";
  const ground = wasOffered(placement) && !isWanted(placement) ? groundFor(placement) : undefined;
  if (ground || isReplaced) {
    const withdrawal = withdraw(placement, ground);
    if (withdrawal || !ground || !heldThrough) return withdrawal ?? NOTHING;
    return (
      rereadNode(placement) ??
      nodeWriteBarrier(placement) ?? { step: { kind: "set-holder", pv: heldThrough, holder: undefined, ground } }
    );
  }
  if (!node) return recordLostWriter(placement);
  const tracking = recordTracker(placement);
  if (tracking) return tracking;
  const isMountedElsewhere =
    placement.contenders.some(hasUnrecordedMount) || placement.contenders.some(isUnrecordedWriter);
  // Otherwise each of the two would keep the other waiting.
  if (isMountedElsewhere && heldThrough && !placement.reported && placement.state.isNeverReported)
    return { step: { kind: "set-holder", pv: heldThrough, holder: undefined, ground: "never-offered" } };
  const isFree = !mayBeHeldElsewhere(placement) && !isMountedElsewhere;
  const mayReport = isWanted(placement) && !placement.reported && (heldThrough || placement.wants.length > 0) && isFree;
  if (!mayReport && !placement.reported) return NOTHING;
  const pv = heldThrough ?? (singleNode && !source?.pv?.holder ? source?.pv : undefined);
  if (pv && !(pv.holder && isSameRegistration(pv.holder.machine, node.machine))) {
    const trackedBy =
      pv.holder?.trackedBy ?? (placement.reported ? trackerBeforeEntry(placement, node) : node.kubelet.id);
    const holder = { nodeName: placement.nodeName, machine: node.machine, trackedBy };
    return { step: { kind: "set-holder", pv, holder, isFirstRecord: !wasOffered(placement) } };
  }
  return mayReport ? report(placement, node) : NOTHING;
}

/** Its pod will be collected within a minute or so. A machine that nothing names is one that no provider can call off. */
function recordLostWriter(placement: Placement): Plan {
  const { source, nodeName, nodeView } = placement;
  if (!source?.pv || source.pv.holder || !isUnrecordedWriter(placement)) return NOTHING;
  const machine = nodeView.finalState?.machine ?? UNKNOWN_MACHINE;
  return { step: { kind: "set-holder", pv: source.pv, holder: { nodeName, machine, trackedBy: undefined } } };
}
