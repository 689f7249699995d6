// What the provider's word adds to a detach: a check on the driver's OK, and a way round a driver that will not act.

import { freeSpanMs, isAlreadyFree } from "../../evidence/already-free.ts";
import type { Ground } from "../../evidence/ground.ts";
import { orphanGround } from "../../evidence/grounds.ts";
import { cloudCovers, nextListingAt, readingsAgree, showsPending } from "../../evidence/readings.ts";
import { timerEndsAt, timerMark } from "../../evidence/timer.ts";
import type { AttachmentFacts } from "../../facts/objects.ts";
import { Code, codeInMessage, isRealAnswer, saysNotFound } from "../calls.ts";
import { attachMayBePending } from "../holding.ts";
import type { Placement } from "../placement.ts";
import { isDetachConfirmed, isDue, lastCallMs } from "../state.ts";
import { NOTHING, type Plan, together } from "../steps.ts";
import { REPEATED } from "./attach-calls.ts";
import { believesNotFound, noteAbandoned, notFoundStandsAt } from "./detach-calls.ts";
import { markWaiting } from "./recording.ts";

/** How long a driver's OK waits for a reading that agrees. With no reading by then, nothing can check it. */
const CHECK_MS = 10_000;
/** A decision that comes this long after it was due shows that the process was frozen. */
const LATE_MS = 2_000;
/** The driver goes first, since it may have more to undo than the provider knows of. */
const DRIVERS_TURN_MS = 30_000;
const FAILING_DRIVERS_TURN_MS = 5_000;
const CHECK_REASON = "checking-ok ";
const NOT_FOUND_REASON = "not-found ";

/** A plan while the driver's OK awaits its check; else whether the OK stands. */
export function checkDetach(placement: Placement): Plan | boolean {
  const { readings, lastCall } = placement.state;
  if (!isDetachConfirmed(placement.state)) return false;
  if (!cloudCovers(placement)) return true;
  const calledMs = lastCallMs(placement.state);
  if (readings && readings.shows !== "attached") return true;
  if (!readings && placement.state.waitReason?.name === checkedReason(placement)) return true;
  const sinceMs = readings ? calledMs : checkBeganAt(placement);
  const endsAtMs = sinceMs + CHECK_MS;
  const mustWait = readings ? readings.pending : lastCall?.followsFalseOk;
  if (placement.nowMs >= endsAtMs && !mustWait) return readings === undefined;
  const lastLookMs = Math.max(placement.surveyedAtMs ?? 0, readings?.lastBeganMs ?? 0);
  const listAtMs = lastLookMs < calledMs ? calledMs : lastLookMs + (placement.nowMs < endsAtMs ? 1_000 : CHECK_MS / 2);
  return { listAtMs, wakeAtMs: endsAtMs, waitReason: `${CHECK_REASON}${sinceMs}` };
}

/** Remembers that the check is over for as long as the last writes take. */
export function checkedReason({ state }: Placement): string {
  return `checked-ok ${lastCallMs(state)}`;
}

/** A process that comes back long after the end of its wait was frozen, and has not given the cloud its time. */
function checkBeganAt({ state: { waitReason }, nowMs }: Placement): number {
  const sinceMs = waitReason?.name.startsWith(CHECK_REASON)
    ? Number(waitReason.name.slice(CHECK_REASON.length))
    : nowMs;
  return nowMs - sinceMs <= CHECK_MS + LATE_MS ? sinceMs : nowMs;
}

/** Finishes, through the provider, a detach that the driver has not. `ground` is what allows a detach, if anything does. */
export function helpDetach(placement: Placement, attachment: AttachmentFacts, ground: Ground | undefined): Plan {
  const { state, nowMs } = placement;
  const { readings, lastCall } = state;
  const { nodeId, deletedMs = nowMs } = attachment;
  if (nodeId === undefined || !attachment.hasFinalizer) return NOTHING;
  const isFailing = attachment.detachError !== undefined || isDetachConfirmed(state);
  // This driver is the provider itself, and a second call would only share its rate limit.
  if (placement.driver?.abilities.isProvider && !isFailing) return NOTHING;
  const turnEndsMs = deletedMs + (isFailing ? FAILING_DRIVERS_TURN_MS : DRIVERS_TURN_MS);
  if (nowMs < turnEndsMs) return { wakeAtMs: turnEndsMs };
  if (isAlreadyFree(placement) && showsNothingUnderWay(placement, attachment)) {
    return { step: { kind: "finish", attachment, ground: "already-free" } };
  }
  if (readings?.shows !== "attached") return { listAtMs: nextListingAt(placement, freeSpanMs(placement)) };
  if (!cloudCovers(placement) || placement.provider?.coverage.readsOnly || ground === undefined) return NOTHING;
  // Another attacher may not have begun, and a person may have mounted an orphan since.
  const present = attachment.record.orphan && !placement.driver ? orphanGround(placement) : ground;
  if (present === undefined) return NOTHING;
  const mayCallAtMs = lastCall?.kind === "provider-detach" ? lastCall.endedMs + CHECK_MS : 0;
  if (readings.pending || readings.lastBeganMs < mayCallAtMs) return { listAtMs: readings.lastBeganMs + CHECK_MS / 4 };
  if (!isDue(state, "provider-detach", nowMs)) return NOTHING;
  // Another attacher's attach was given up when its object was deleted.
  const abandonsAttach = placement.driver !== undefined && attachMayBePending(placement);
  const note = abandonsAttach ? noteAbandoned(placement) : undefined;
  const request = { handle: placement.volume.handle, nodeId };
  return note ?? { step: { kind: "provider-detach", request, ground: present, abandonsAttach } };
}

/** A listing that cannot show an operation under way only confirms a driver that has given a real answer. */
function showsNothingUnderWay(placement: Placement, { detachError }: AttachmentFacts): boolean {
  // Our own unanswered attach is given up by a detach, which leaves its finding.
  if (placement.state.phase.name === "attaching") return false;
  const error = detachError && { message: detachError.message, code: codeInMessage(detachError.message) };
  // ABORTED means that the driver has an operation under way, which the provider may not know of yet.
  if (showsPending(placement)) return error?.code !== Code.Aborted;
  return error?.code !== undefined && isRealAnswer(error);
}

/** Another attacher retries NOT_FOUND for ever, since it cannot see that the machine is gone. */
export function heedNotFound(placement: Placement, attachment: AttachmentFacts, ground: Ground | undefined): Plan {
  const error = attachment.detachError;
  if (!error || !attachment.hasFinalizer || !saysNotFound({ message: error.message })) return NOTHING;
  const latest = `${NOT_FOUND_REASON}${attachment.detachErrorAt}`;
  const waitReason = placement.state.waitReason?.name.startsWith(NOT_FOUND_REASON)
    ? placement.state.waitReason.name
    : latest;
  const isRepeated = waitReason !== latest || error.message.endsWith(REPEATED);
  if (ground === undefined) return { waitReason };
  // Where the provider can be asked, its word on the disk counts and not the driver's.
  const { readings } = placement.state;
  const isDiskGone = isRepeated && readingsAgree(readings, "unlisted");
  if (readings?.fromCloud ? isDiskGone : believesNotFound(placement, isRepeated))
    return { waitReason, step: { kind: "finish", attachment, ground } };
  const timing = placement.policy.mode === "controller" ? markWaiting(attachment, timerMark(placement)) : undefined;
  const waiting = { waitReason, step: timing?.step, wakeAtMs: timerEndsAt(placement) };
  return together(placement.nowMs, waiting, { wakeAtMs: notFoundStandsAt(placement) });
}
