// Keeps a VolumeAttachment's hold labels in step with the evidence.

import { trackerBeforeEntry } from "../../evidence/forgetting.ts";
import { groundToUnhold, isInService, mountAtRiskFrom, needsHold } from "../../evidence/hold.ts";
import {
  firstRecordOf,
  hasOtherNodeId,
  holdersNode,
  idPassesToReplacement,
  isOriginalNode,
  isPassedOn,
  mayBeClone,
  relationOf,
} from "../../evidence/machine.ts";
import { lastKnownNode } from "../../evidence/unmounted.ts";
import {
  HOLD_OFF,
  HOLD_WITHOUT_NODE,
  type HoldLabels,
  hasHoldLabels,
  NO_HOLD,
  refusesDetach,
} from "../../facts/hold.ts";
import type { AttachmentFacts, AttachmentRecord } from "../../facts/objects.ts";
import type { Placement } from "../placement.ts";
import { NOTHING, type Plan } from "../steps.ts";

export function planHold(placement: Placement): Plan {
  const { attachment, policy } = placement;
  if (policy.mode !== "guard" || policy.pass || !attachment) return NOTHING;
  if (attachment.deletedMs !== undefined || attachment.ignored || attachment.record.orphan) return NOTHING;
  const labels = labelsFor(placement, attachment);
  if (labels.hold === attachment.labels.hold && labels.isExclusive === attachment.labels.isExclusive)
    return { wakeAtMs: mountAtRiskFrom(placement) };
  const isLifted = refusesDetach(attachment.labels) && !refusesDetach(labels);
  const ground = isLifted && !isInService(placement) && !placement.handsOff ? groundToUnhold(placement) : undefined;
  return { step: { kind: "hold", attachment, labels, changes: recordFor(placement, attachment, labels), ground } };
}

function labelsFor(placement: Placement, attachment: AttachmentFacts): HoldLabels {
  const { labels } = attachment;
  if (placement.handsOff) return NO_HOLD;
  const isExclusive = placement.singleNode;
  if (!needsHold(placement)) {
    if (!hasHoldLabels(labels) || isInService(placement)) return NO_HOLD;
    // Kubernetes goes on using the object for the machine that has the ID now, of which our record would be false.
    if (relationOf(placement) === "replaced" && !hasOtherNodeId(placement)) return NO_HOLD;
    // Kubernetes may now try its detach and the next attach in either order, so the attach still has to wait.
    return { hold: labels.hold === HOLD_OFF ? HOLD_OFF : undefined, isExclusive: labels.isExclusive };
  }
  if (labels.hold === HOLD_OFF || (labels.hold === undefined && !mayBeginHold(placement))) return labels;
  // The taint of a Node that may be another machine's says nothing of this one.
  const slot = mayBeClone(placement) ? undefined : holdersNode(placement)?.holdSlot;
  const held = { hold: slot ?? HOLD_WITHOUT_NODE, isExclusive: isExclusive || labels.isExclusive };
  return held.isExclusive || outlastsItsRecord(placement, attachment, held) ? held : labels;
}

/** A record can give a ground. With no label left to keep that record, the hold would come and go without end. */
function outlastsItsRecord(placement: Placement, attachment: AttachmentFacts, held: HoldLabels): boolean {
  const record = { ...attachment.record, ...recordFor(placement, attachment, held) };
  return needsHold({ ...placement, attachment: { ...attachment, record } });
}

/** Labels that nothing enforces would only mislead, and a machine that may be about to fail over needs none. */
function mayBeginHold(placement: Placement): boolean {
  const { canHold, machineKey, power } = placement;
  if (!canHold) return false;
  if (machineKey === undefined || holdersNode(placement)?.ready) return true;
  return power !== undefined && power.power !== "stopped" && power.power !== "terminated";
}

/** The machine is recorded for as long as the labels stay, so that a successor can ask about it once its Node has gone. */
function recordFor(placement: Placement, { record }: AttachmentFacts, labels: HoldLabels): AttachmentRecord {
  if (!hasHoldLabels(labels)) return { machine: undefined, ...(record.trackedBy && { trackedBy: undefined }) };
  // A detach under such an ID would reach the machine that has the name now, so that is the one to protect.
  const node = (idPassesToReplacement(placement) && placement.nodeView.node) || lastKnownNode(placement);
  const hasIt = node && (isOriginalNode(placement, node) || isPassedOn(placement, "guard"));
  if (record.machine || !hasIt) return {};
  // The record must not make a kubelet seem to know of a mount that it may have missed.
  const trackedBy = trackerBeforeEntry(placement, node);
  return { ...firstRecordOf(node, placement), ...(trackedBy && { trackedBy, offered: true }) };
}
