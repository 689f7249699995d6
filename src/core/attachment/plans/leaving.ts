// Plans for a VolumeAttachment that is being deleted.

import type { Ground } from "../../evidence/ground.ts";
import { isAlreadyFree, timerEndsAt, timerMark } from "../../evidence/grounds.ts";
import { cloudCovers } from "../../evidence/readings.ts";
import type { AttachmentFacts } from "../../facts/objects.ts";
import { isWanted, wasOffered } from "../holding.ts";
import type { Pair, ServedDriver } from "../placement.ts";
import { hasTwinInUse, mayBeDetaching, releaseGround, twinInTheWay } from "../releasing.ts";
import { isDue } from "../state.ts";
import { NOTHING, type Plan, together } from "../steps.ts";
import { clearStatus } from "./attacher.ts";
import { callDetach, hasLeft, isNotFound, isPursuingAttach } from "./detach-calls.ts";
import { revive } from "./keep.ts";
import { checkDetach, heedNotFound, helpDetach } from "./provider-detach.ts";
import { fenceNode, markReleased, markWaiting, rereadNode, withdraw } from "./recording.ts";
import { awaitGround, awaitReading, withdrawFalseEntry } from "./release.ts";

/** A detach that the driver never answered gets this long to reach the provider, lest it undo the next attach. */
const LOST_DETACH_MS = 30_000;

/** From an object under deletion, by us or by anyone, to its disappearance. */
export function finishRelease(pair: Pair, attachment: AttachmentFacts): Plan {
  const { driver } = pair;
  if (driver && attachment.claimed) return detach(pair, attachment, driver);
  // Another attacher detaches whatever we think, so the entry must not outlive the deletion.
  if (pair.reported || driver) return withdraw(pair) ?? clearStatus(attachment);
  const ground = twinInTheWay(pair) || hasTwinInUse(pair) ? undefined : releaseGround(pair);
  const plan = together(pair.nowMs, helpDetach(pair, attachment, ground), heedNotFound(pair, attachment, ground));
  const lacksGround = attachment.claimed && !isWanted(pair) && releaseGround(pair) === undefined;
  return onFreshNode(pair, lacksGround ? together(pair.nowMs, plan, awaitGround(pair, attachment)) : plan, ground);
}

function detach(pair: Pair, attachment: AttachmentFacts, driver: ServedDriver): Plan {
  const ground = releaseGround(pair);
  const check = checkDetach(pair);
  if (typeof check !== "boolean") return check;
  if (check || (ground && hasLeft(pair, driver))) {
    return withdraw(pair) ?? { step: { kind: "finish", attachment, ground: ground ?? pair.history.released } };
  }
  const falseEntry = withdrawFalseEntry(pair, attachment);
  if (falseEntry) return falseEntry;
  if (ground === undefined && !isWanted(pair)) return awaitGround(pair, attachment);
  if (ground === undefined) {
    if (attachment.record.released && pair.history.isDetachUnsent) {
      return { step: { kind: "record", attachment, changes: { released: undefined } } };
    }
    return mayBeDetaching(pair, attachment) ? awaitReading(pair) : revive(pair, attachment, driver);
  }
  const handshake = withdraw(pair, ground) ?? (wasOffered(pair) ? fenceNode(pair) : undefined);
  if (handshake) return handshake;
  const lastingNow =
    ground === "unmounted" && attachment.record.released ? markReleased(pair, attachment, ground) : undefined;
  if (lastingNow) return rereadNode(pair) ?? lastingNow;
  if (twinInTheWay(pair) || hasTwinInUse(pair)) return NOTHING;
  // NOT_FOUND for a deleted node is believed once its timer has run, whatever the ground was.
  const timing = isNotFound(pair) ? markWaiting(attachment, timerMark(pair)) : undefined;
  if (timing) return timing;
  return outwaitLostDetach(pair) ?? callWhoeverCan(pair, attachment, driver, ground);
}

function outwaitLostDetach(pair: Pair): Plan | undefined {
  const { failure, lastCallMs = 0 } = pair.history;
  const wakeAtMs = lastCallMs + LOST_DETACH_MS;
  const isFreeAnyway = failure?.answered === false && cloudCovers(pair) && isAlreadyFree(pair);
  return isFreeAnyway && pair.nowMs < wakeAtMs ? { wakeAtMs } : undefined;
}

function callWhoeverCan(pair: Pair, attachment: AttachmentFacts, driver: ServedDriver, ground: Ground): Plan {
  const byDriver = together(pair.nowMs, callDetach(pair, attachment, driver, ground), {
    wakeAtMs: isNotFound(pair) ? timerEndsAt(pair) : undefined,
  });
  const byProvider =
    cloudCovers(pair) && !isPursuingAttach(pair, attachment, driver) ? helpDetach(pair, attachment, ground) : NOTHING;
  return onFreshNode(pair, together(pair.nowMs, byProvider, byDriver), ground);
}

/** Holds a detach back until it is on record and, if its ground can lapse, the Node has been read again. */
function onFreshNode(pair: Pair, plan: Plan, ground: Ground | undefined): Plan {
  const { attachment, history, nowMs } = pair;
  const kind = plan.step?.kind;
  if ((kind !== "detach" && kind !== "provider-detach") || !isDue(history, kind, nowMs) || !attachment || !ground)
    return plan;
  const isLasting = ground === "never-offered" || (ground === "unmounted" && history.released === ground);
  const first = (isLasting ? undefined : rereadNode(pair)) ?? markReleased(pair, attachment, ground);
  return first ? together(nowMs, first, plan) : plan;
}
