// When an error ends the wait for an earlier attach that got no answer. Most errors do not: a driver that is throttled,
// starting or replaying an old failure turns the repeat away, under any code, without looking at the disk.

import { currentNodeId, relationOf } from "../evidence/machine.ts";
import type { AttachmentFacts } from "../facts/objects.ts";
import { scrub } from "../facts/scrub.ts";
import {
  type CallError,
  codeInMessage,
  describeError,
  EARLIER_UNANSWERED,
  isConclusive,
  isPassing,
  isRealAnswer,
} from "./calls.ts";
import type { Placement } from "./placement.ts";
import type { Failure, RecordedDoubt } from "./state.ts";

/** No driver's chart gives an attach longer, so a refusal that has lasted this long is taken at its word. */
const REFUSED_FOR_MS = 600_000;

/** A machine that is down, gone or replaced explains why its driver keeps refusing. */
function isOutOfService(placement: Placement): boolean {
  if (currentNodeId(placement) !== placement.attachment?.nodeId) return true;
  if (placement.policy.mode === "attacher") return false;
  return relationOf(placement) !== "same" || placement.nodeView.node?.ready !== true;
}

function recordedError({ attachError }: AttachmentFacts): CallError | undefined {
  return attachError && { message: attachError.message, code: codeInMessage(attachError.message) };
}

/** Without the IDs and times that differ from call to call, or the end that may have been cut off. */
function gistOf(message: string): string {
  return message.replaceAll(/\S+/g, (word) => (/\d/.test(word) ? "" : word)).slice(0, 200);
}

/** Our predecessor's last word was this same refusal, with no call outstanding. */
function wasRefusedAlike({ attachment, state }: Placement, failure: CallError): boolean {
  const recorded = state.phase.name === "unknown" && attachment ? recordedError(attachment) : undefined;
  if (recorded === undefined || gistOf(recorded.message) !== gistOf(scrub(describeError(failure)))) return false;
  return isRealAnswer(recorded) && !recorded.message.endsWith(EARLIER_UNANSWERED);
}

/** For the failure of a repeat that we sent. */
export function endsLostAttach(placement: Placement, failure: Failure, nowMs: number): boolean {
  // We write the errors of a cloud's own API ourselves, and give its throttling a code that is no answer.
  if (failure.answered && (isConclusive(failure) || placement.driver?.abilities.isProvider)) return true;
  if (failure.refusedSinceMs === undefined) return false;
  if (nowMs - failure.refusedSinceMs >= REFUSED_FOR_MS) return true;
  return wasRefusedAlike(placement, failure) || (failure.streak > 1 && isOutOfService(placement));
}

/** An external attacher shows only its last error, so we remember whether one before it left a call open. */
export function withRecordedError(
  before: RecordedDoubt | undefined,
  attachment: AttachmentFacts | undefined,
  nowMs: number,
): RecordedDoubt | undefined {
  const error = attachment && !attachment.attached ? recordedError(attachment) : undefined;
  if (error === undefined) return undefined;
  if (isPassing(error)) return before && before.refusedSinceMs === undefined ? before : {};
  if (isConclusive(error) || (!before && isRealAnswer(error))) return undefined;
  return before?.refusedSinceMs === undefined ? { refusedSinceMs: nowMs } : before;
}

export function doubtEndsAt({ driver, state }: Placement): number | undefined {
  const sinceMs = driver ? undefined : state.recordedDoubt?.refusedSinceMs;
  return sinceMs === undefined ? undefined : sinceMs + REFUSED_FOR_MS;
}

/** Whether an external attacher's attach may still land, by what it has recorded. */
export function isOpenByRecord(placement: Placement, attachment: AttachmentFacts): boolean {
  const error = recordedError(attachment);
  if (error === undefined || isPassing(error) || error.message.endsWith(EARLIER_UNANSWERED)) return true;
  const endsAtMs = doubtEndsAt(placement);
  if (endsAtMs === undefined) return !isConclusive(error) && !isRealAnswer(error);
  return placement.nowMs < endsAtMs && !isOutOfService(placement);
}
