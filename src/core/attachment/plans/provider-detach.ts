// What the provider's word adds to a detach: a check on the driver's OK, and a way round a driver that will not act.

import type { Ground } from "../../evidence/ground.ts";
import { believesNotFound, freeSpanMs, isAlreadyFree, timerEndsAt, timerMark } from "../../evidence/grounds.ts";
import { cloudCovers, nextListingAt, readingsAgree, showsPending } from "../../evidence/readings.ts";
import type { AttachmentFacts } from "../../facts/objects.ts";
import { type CallError, Code, codeInMessage, isRealAnswer, isThrottled } from "../calls.ts";
import type { Pair } from "../placement.ts";
import { isDue } from "../state.ts";
import { NOTHING, type Plan } from "../steps.ts";
import { REPEATED } from "./attach-calls.ts";
import { markWaiting } from "./recording.ts";

/** How long a driver's OK waits for a reading that agrees. With no reading by then, nothing can check it. */
const CHECK_MS = 10_000;
/** The driver goes first, since it may have more to undo than the provider knows of. */
const DRIVERS_TURN_MS = 30_000;
const FAILING_DRIVERS_TURN_MS = 5_000;
const NOT_FOUND_SPELL = "not-found ";

/** A plan while the driver's OK awaits its check; else whether the OK stands. */
export function checkDetach(pair: Pair): Plan | boolean {
  const { detached, readings, wasContradicted, lastCallMs = 0 } = pair.history;
  if (!detached || !cloudCovers(pair)) return detached;
  if (readings && readings.shows !== "attached") return true;
  const endsAtMs = lastCallMs + CHECK_MS;
  const mustWait = readings ? readings.pending : wasContradicted;
  if (pair.nowMs >= endsAtMs && !mustWait) return readings === undefined;
  const lastLookMs = Math.max(pair.surveyedAtMs ?? 0, readings?.lastBeganMs ?? 0);
  const listAtMs = lastLookMs < lastCallMs ? lastCallMs : lastLookMs + (pair.nowMs < endsAtMs ? 1_000 : CHECK_MS / 2);
  return { listAtMs, wakeAtMs: endsAtMs };
}

/** For an object under deletion that its driver has not seen off. `ground` is what allows a detach, if anything does. */
export function helpDetach(pair: Pair, attachment: AttachmentFacts, ground: Ground | undefined): Plan {
  const { history, nowMs } = pair;
  const { readings, lastCallMs = 0 } = history;
  const { nodeId, deletedMs = nowMs } = attachment;
  if (nodeId === undefined || !attachment.claimed) return NOTHING;
  const isFailing = attachment.detachError !== undefined || history.detached;
  // It only waits its turn under the provider's rate limit, which a second call would have to share.
  if (pair.driver?.abilities.isProvider && !isFailing) return NOTHING;
  const turnEndsMs = deletedMs + (isFailing ? FAILING_DRIVERS_TURN_MS : DRIVERS_TURN_MS);
  if (nowMs < turnEndsMs) return { wakeAtMs: turnEndsMs };
  if (isAlreadyFree(pair) && showsNothingUnderWay(pair, attachment)) {
    return { step: { kind: "finish", attachment, ground: "already-free" } };
  }
  if (readings?.shows !== "attached") return { listAtMs: nextListingAt(pair, freeSpanMs(pair)) };
  if (!cloudCovers(pair) || pair.provider?.coverage.readsOnly || ground === undefined) return NOTHING;
  const mayCallAtMs = history.lastCall === "provider-detach" ? lastCallMs + CHECK_MS : 0;
  if (readings.pending || readings.lastBeganMs < mayCallAtMs) return { listAtMs: readings.lastBeganMs + CHECK_MS / 4 };
  if (!isDue(history, "provider-detach", nowMs)) return NOTHING;
  return { step: { kind: "provider-detach", request: { handle: pair.volume.handle, nodeId }, ground } };
}

/** A listing that cannot show an operation under way only confirms a driver that has given a real answer. */
function showsNothingUnderWay(pair: Pair, { detachError }: AttachmentFacts): boolean {
  const error = detachError && { message: detachError.message, code: codeInMessage(detachError.message) };
  // With ABORTED the driver says that it has one, which it may not have passed on to the provider yet.
  if (showsPending(pair)) return error?.code !== Code.Aborted;
  return error?.code !== undefined && isRealAnswer(error);
}

/** Another attacher retries NOT_FOUND for ever, since it cannot see that the machine is gone. */
export function heedNotFound(pair: Pair, attachment: AttachmentFacts, ground: Ground | undefined): Plan {
  const error = attachment.detachError;
  if (!error || !attachment.claimed || !isNotFoundError(error)) return NOTHING;
  const latest = `${NOT_FOUND_SPELL}${attachment.detachErrorAt}`;
  const spell = pair.history.spell?.name.startsWith(NOT_FOUND_SPELL) ? pair.history.spell.name : latest;
  const isRepeated = spell !== latest || error.message.endsWith(REPEATED);
  if (ground === undefined) return { spell };
  // Where the provider can be asked, its word on the disk counts and not the driver's.
  const { readings } = pair.history;
  const isDiskGone = isRepeated && readingsAgree(readings, "unlisted");
  if (readings?.fromCloud ? isDiskGone : believesNotFound(pair, isRepeated))
    return { spell, step: { kind: "finish", attachment, ground } };
  const timing = pair.policy.mode === "controller" ? markWaiting(attachment, timerMark(pair)) : undefined;
  return { spell, step: timing?.step, wakeAtMs: timerEndsAt(pair) };
}

function isNotFoundError(error: CallError | undefined): boolean {
  return error !== undefined && codeInMessage(error.message) === Code.NotFound && !isThrottled(error);
}
