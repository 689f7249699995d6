// Plans for a VolumeAttachment that is being deleted.

import { isAlreadyFree } from "../../evidence/already-free.ts";
import type { Ground } from "../../evidence/ground.ts";
import { groundFor } from "../../evidence/grounds.ts";
import { idPassesToReplacement, relationOf } from "../../evidence/machine.ts";
import { cloudCovers } from "../../evidence/readings.ts";
import { timerEndsAt, timerMark } from "../../evidence/timer.ts";
import type { AttachmentFacts } from "../../facts/objects.ts";
import { detachCutsOff } from "../../volumes/cut-off.ts";
import { aliasInTheWay, hasAliasInUse } from "../aliases.ts";
import { isRecorded, isWanted, mayBeDetaching, mayBeHeldElsewhere, wasOffered } from "../holding.ts";
import type { Placement, ServedDriver } from "../placement.ts";
import { isPursuingAttach } from "../pursuit.ts";
import { isDue, lastCallMs } from "../state.ts";
import { NOTHING, type Plan, together } from "../steps.ts";
import { clearStatus } from "./attacher.ts";
import { callDetach, hasLeft, isNotFound } from "./detach-calls.ts";
import { revive } from "./keep.ts";
import { checkDetach, checkedReason, heedNotFound, helpDetach } from "./provider-detach.ts";
import {
  markReleased,
  markWaiting,
  nodeWriteBarrier,
  rebind,
  rereadCsiNode,
  rereadNode,
  withdraw,
} from "./recording.ts";
import { awaitGround, awaitReading, withdrawFalseEntry } from "./release.ts";

/** A detach that the driver never answered gets this long to reach the provider, lest it undo the next attach. */
const LOST_DETACH_MS = 30_000;

/** From an object under deletion, by us or by anyone, to its disappearance. */
export function finishRelease(placement: Placement, attachment: AttachmentFacts): Plan {
  const { driver } = placement;
  if (driver && attachment.hasFinalizer) return detach(placement, attachment, driver);
  // An external attacher detaches as soon as it sees the deletion, so the `volumesAttached` entry must go at once.
  if (placement.reported || driver) return withdraw(placement) ?? clearStatus(attachment);
  const ground = aliasInTheWay(placement) || hasAliasInUse(placement) ? undefined : groundFor(placement);
  const plan = together(
    placement.nowMs,
    helpDetach(placement, attachment, ground),
    heedNotFound(placement, attachment, ground),
  );
  const lacksGround = attachment.hasFinalizer && !isWanted(placement) && groundFor(placement) === undefined;
  return onFreshNode(
    placement,
    lacksGround ? together(placement.nowMs, plan, awaitGround(placement, attachment)) : plan,
    ground,
  );
}

function detach(placement: Placement, attachment: AttachmentFacts, driver: ServedDriver): Plan {
  const ground = groundFor(placement);
  const check = checkDetach(placement);
  if (typeof check !== "boolean") return check;
  if (check || (ground && hasLeft(placement, driver))) {
    const last: Plan = withdraw(placement) ?? {
      step: { kind: "finish", attachment, ground: ground ?? placement.state.release?.ground },
    };
    return check ? { ...last, waitReason: checkedReason(placement) } : last;
  }
  const falseEntry = withdrawFalseEntry(placement, attachment);
  if (falseEntry) return falseEntry;
  if (ground === undefined && !isWanted(placement)) return awaitGround(placement, attachment);
  if (ground === undefined) {
    if (attachment.record.released && placement.state.isDetachUnsent) {
      return { step: { kind: "record", attachment, changes: { released: undefined } } };
    }
    return mayBeDetaching(placement, attachment) ? awaitReading(placement) : revive(placement, attachment, driver);
  }
  const handshake = withdraw(placement, ground) ?? (wasOffered(placement) ? nodeWriteBarrier(placement) : undefined);
  if (handshake) return handshake;
  const passing = passToReplacement(placement, attachment, ground);
  if (passing) return passing;
  const lastingNow =
    ground === "unmounted" && attachment.record.released ? markReleased(placement, attachment, ground) : undefined;
  if (lastingNow) return rereadNode(placement) ?? lastingNow;
  if (aliasInTheWay(placement) || hasAliasInUse(placement)) return NOTHING;
  // NOT_FOUND for a deleted node is believed once its timer has run, whatever the ground was.
  const timing = isNotFound(placement) ? markWaiting(attachment, timerMark(placement)) : undefined;
  if (timing) return timing;
  return outwaitLostDetach(placement) ?? callWhoeverCan(placement, attachment, driver, ground);
}

/** Where the ID is the node's name, a detach would address the new machine, whose pods want the disk. */
function passToReplacement(placement: Placement, attachment: AttachmentFacts, ground: Ground): Plan | undefined {
  const { node } = placement.nodeView;
  if (!node?.ready || relationOf(placement) !== "replaced" || !idPassesToReplacement(placement)) return undefined;
  if (placement.wants.length === 0 || mayBeHeldElsewhere(placement) || placement.aliases.some(isRecorded))
    return undefined;
  const { offered, released, orphan } = attachment.record;
  // Where a detach cuts nobody off, `offered` is also put on an object whose detach Kubernetes had begun.
  const isUnsent = offered && !released && !orphan && ground !== "unmounted" && detachCutsOff(placement.volume);
  if (!isUnsent) return undefined;
  return rereadNode(placement) ?? rereadCsiNode(placement) ?? rebind(placement, attachment, node, ground);
}

function outwaitLostDetach(placement: Placement): Plan | undefined {
  const { failure } = placement.state;
  const wakeAtMs = lastCallMs(placement.state) + LOST_DETACH_MS;
  const isFreeAnyway = failure?.answered === false && cloudCovers(placement) && isAlreadyFree(placement);
  return isFreeAnyway && placement.nowMs < wakeAtMs ? { wakeAtMs } : undefined;
}

function callWhoeverCan(placement: Placement, attachment: AttachmentFacts, driver: ServedDriver, ground: Ground): Plan {
  const byDriver = together(placement.nowMs, callDetach(placement, attachment, driver, ground), {
    wakeAtMs: isNotFound(placement) ? timerEndsAt(placement) : undefined,
  });
  const byProvider =
    cloudCovers(placement) && !isPursuingAttach(placement, attachment, driver)
      ? helpDetach(placement, attachment, ground)
      : NOTHING;
  return onFreshNode(placement, together(placement.nowMs, byProvider, byDriver), ground);
}

/** Holds a detach back until it is on record and, if its ground can lapse, the Node has been read again. */
function onFreshNode(placement: Placement, plan: Plan, ground: Ground | undefined): Plan {
  const { attachment, state, nowMs } = placement;
  const kind = plan.step?.kind;
  if ((kind !== "detach" && kind !== "provider-detach") || !isDue(state, kind, nowMs) || !attachment || !ground)
    return plan;
  const isLasting = ground === "unmounted" && state.release?.ground === ground && !attachment.record.orphan;
  const cannotLapse = ground === "never-offered" || isLasting;
  const first = (cannotLapse ? undefined : rereadNode(placement)) ?? markReleased(placement, attachment, ground);
  return first ? together(nowMs, first, plan) : plan;
}
