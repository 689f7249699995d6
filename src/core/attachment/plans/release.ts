// Plans for a CSI volume that is to leave its machine, up to the deletion of its VolumeAttachment.

import { freeSpanMs } from "../../evidence/already-free.ts";
import type { Ground } from "../../evidence/ground.ts";
import { groundFor } from "../../evidence/grounds.ts";
import { currentNodeId, idPassesToReplacement, relationOf } from "../../evidence/machine.ts";
import { cloudCovers, nextListingAt } from "../../evidence/readings.ts";
import { timerEndsAt, timerMark } from "../../evidence/timer.ts";
import type { AttachmentFacts } from "../../facts/objects.ts";
import { aliasInTheWay } from "../aliases.ts";
import { attachMayBePending, mayHold, wasOffered } from "../holding.ts";
import type { Placement } from "../placement.ts";
import { mayGiveUpAttach, PURSUE_ATTACH_MS } from "../pursuit.ts";
import { NOTHING, type Plan, together } from "../steps.ts";
import { noteAbandoned, settleAttachForReadings } from "./detach-calls.ts";
import {
  markOffered,
  markReleased,
  markWaiting,
  nodeWriteBarrier,
  rebind,
  rereadCsiNode,
  rereadNode,
  withdraw,
} from "./recording.ts";

const SAME_ID_REASON = "same-node-id";
const PLUGIN_REGISTERS_MS = 15_000;
const PURSUIT_REASON = "attach-unanswered";

export function awaitGround(placement: Placement, attachment: AttachmentFacts): Plan {
  const waiting = { ...awaitReading(placement), wakeAtMs: timerEndsAt(placement) };
  const settling = settleAttachForReadings(placement, attachment) ?? NOTHING;
  return markWaiting(attachment, timerMark(placement)) ?? together(placement.nowMs, settling, waiting);
}

export function awaitReading(placement: Placement): Plan {
  const { readings, failure } = placement.state;
  const isUnderWay = failure?.call === "detach" || placement.attachment?.deletedMs !== undefined;
  return readings || isUnderWay ? { listAtMs: nextListingAt(placement, freeSpanMs(placement)) } : NOTHING;
}

/** Removes a `volumesAttached` entry that is untrue: the machine was replaced, or the status does not say attached. */
export function withdrawFalseEntry(placement: Placement, attachment: AttachmentFacts): Plan | undefined {
  if (!placement.reported) return undefined;
  if (!attachment.attached) return attachment.deletedMs ? markOffered(attachment) : withdraw(placement);
  return relationOf(placement) === "replaced" ? withdraw(placement) : undefined;
}

/** From an unwanted attachment to the deletion of its object. */
export function release(placement: Placement, attachment: AttachmentFacts): Plan {
  const falseEntry = withdrawFalseEntry(placement, attachment);
  if (falseEntry) return falseEntry;
  const ground = groundFor(placement);
  if (ground === undefined) return shareWithNewMachine(placement, attachment) ?? awaitGround(placement, attachment);
  if (ground === "never-offered") return cancel(placement, attachment);
  const handshake =
    withdraw(placement, ground) ??
    (aliasInTheWay(placement) && NOTHING) ??
    rereadNode(placement) ??
    nodeWriteBarrier(placement);
  const { node } = placement.nodeView;
  if (node && relationOf(placement) === "replaced") {
    const first = handshake ?? rereadCsiNode(placement);
    // Where the ID is the node's name, a detach would address the new machine.
    if (idPassesToReplacement(placement)) return first ?? rebind(placement, attachment, node, ground);
    if (attachment.nodeId === currentNodeId(placement) && placement.pods.some((pod) => pod.running)) {
      // The new machine may have it mounted under that ID, unless the CSINode is still the old one's and about to change.
      const { waitReason } = placement.state;
      const wakeAtMs =
        (waitReason?.name === SAME_ID_REASON ? waitReason.sinceMs : placement.nowMs) + PLUGIN_REGISTERS_MS;
      const due = placement.nowMs >= wakeAtMs ? rebind(placement, attachment, node, ground) : NOTHING;
      return { waitReason: SAME_ID_REASON, wakeAtMs, ...(first ?? due) };
    }
    if (first) return first;
  }
  if (handshake) return handshake;
  if (placement.driver) return deletion(placement, attachment, ground);
  return (
    pursueExternalAttach(placement, attachment) ??
    markReleased(placement, attachment, ground) ??
    deletion(placement, attachment, ground)
  );
}

/** Attaching to the new machine under the same ID needs no ground where it cannot make a second writer. */
function shareWithNewMachine(placement: Placement, attachment: AttachmentFacts): Plan | undefined {
  const { node } = placement.nodeView;
  if (!node || relationOf(placement) !== "replaced") return undefined;
  const isSameId = idPassesToReplacement(placement);
  const isShared = !placement.singleNode && placement.wants.length > 0 && (isSameId || !attachment.hasFinalizer);
  // A cloud that knows machines by name has only one of that name at a time, so the old one is gone.
  const isKnownByName = placement.machineKey !== undefined && !placement.provider?.coverage.readsOnly;
  // Clearing the status voids the cloud's readings, and has an external attacher attach to the new machine.
  const hasBegun = placement.state.status === "cleared-for-rebind" && !placement.driver;
  const isOldOneGone = isSameId && cloudCovers(placement) && (isKnownByName || hasBegun);
  return isShared || isOldOneGone ? (rereadCsiNode(placement) ?? rebind(placement, attachment, node)) : undefined;
}

function cancel(placement: Placement, attachment: AttachmentFacts): Plan {
  const { node } = placement.nodeView;
  // An external attacher's next try goes to the new machine, and its success must not pass for the old one's.
  if (!placement.driver && node && relationOf(placement) === "replaced" && idPassesToReplacement(placement)) {
    return rereadCsiNode(placement) ?? rebind(placement, attachment, node);
  }
  if (mayHold(placement) && aliasInTheWay(placement)) return NOTHING;
  return pursueExternalAttach(placement, attachment) ?? deletion(placement, attachment, "never-offered");
}

function deletion(placement: Placement, attachment: AttachmentFacts, ground: Ground): Plan {
  return {
    step: {
      kind: "delete",
      attachment,
      ground,
      abandonsAttach: !placement.driver && !attachment.record.orphan && attachMayBePending(placement),
    },
  };
}

/** Delays the deletion until an external attacher's attach has ended, since it would not wait for that itself. */
function pursueExternalAttach(placement: Placement, attachment: AttachmentFacts): Plan | undefined {
  if (placement.driver || attachment.record.orphan || !attachMayBePending(placement)) return undefined;
  if (placement.contenders.some(mayHold)) return noteAbandoned(placement);
  if (!mayGiveUpAttach(placement)) return NOTHING;
  const { waiting } = attachment.record;
  if (waiting?.waitReason !== PURSUIT_REASON) {
    // One annotation holds either wait. An expired timer keeps it, and this wait is counted from the timer's end.
    if (wasOffered(placement) && waiting && timerMark(placement)?.waitReason === waiting.waitReason) {
      return pursueUntil(placement, (timerEndsAt(placement) ?? 0) + PURSUE_ATTACH_MS);
    }
    return markWaiting(attachment, { sinceMs: placement.nowMs, waitReason: PURSUIT_REASON });
  }
  return pursueUntil(placement, waiting.sinceMs + PURSUE_ATTACH_MS);
}

function pursueUntil(placement: Placement, wakeAtMs: number): Plan | undefined {
  return placement.nowMs < wakeAtMs ? { wakeAtMs } : noteAbandoned(placement);
}
