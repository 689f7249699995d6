// The attacher's half of a detach: from the decision to the driver's confirmation.

import { Code } from "../calls.ts";
import type { AttachmentFacts } from "../cluster/facts.ts";
import type { Ground } from "../ground.ts";
import { believesNotFound, freeSpanMs, isAlreadyFree } from "../rules/grounds.ts";
import { isDue } from "../rules/history.ts";
import { attachMayBePending, rivalMayHold, wasOffered } from "../rules/holding.ts";
import { currentNodeId, relationOf } from "../rules/machine.ts";
import { cloudCovers, confirmingListingAt, readingsAgree } from "../rules/readings.ts";
import type { Pair, ServedDriver } from "../rules/situation.ts";
import { NOTHING, type Plan } from "../steps.ts";
import { type Obstacle, recordError, recordFailure, requestFor, sourceObstacle } from "./attach-calls.ts";
import { fenceAttachment } from "./recording.ts";

/** How long an unwanted attach is pursued for a real answer, where it may be given up at all. */
export const PURSUE_ATTACH_MS = 600_000;
/** A retry voids the readings taken so far, so it waits this long for them. */
const READINGS_GRACE_MS = 20_000;

/** The machine that was attached to. Today's CSINode counts only if nothing was saved and the Node is the same. */
function detachNodeId(pair: Pair): string | undefined {
  const isSameNode = pair.policy.mode === "attacher" || relationOf(pair) === "same";
  return pair.attachment?.nodeId ?? (isSameNode ? currentNodeId(pair) : undefined);
}

export function detachObstacle(pair: Pair): Obstacle | undefined {
  if (pair.volume.handle === "") return sourceObstacle(pair);
  if (detachNodeId(pair) !== undefined) return undefined;
  const message = `no node ID for ${pair.nodeName}: none was saved, and no CSINode has ${pair.volume.driver}`;
  return { code: "driver-missing", message };
}

export function isNotFound({ history: { failure } }: Pair): boolean {
  return failure?.call === "detach" && failure.code === Code.NotFound;
}

/** Whether the disk is known to be off the machine although the driver has not said OK. */
export function hasLeft(pair: Pair, driver: ServedDriver): boolean {
  const { attach, failure, readings } = pair.history;
  if (!driver.abilities.publishes || (attach.state === "never-made" && !wasOffered(pair))) return true;
  if (failure?.call !== "detach" || !failure.answered || attachMayBePending(pair)) return false;
  if (isAlreadyFree(pair)) return true;
  if (!isNotFound(pair)) return false;
  // The driver has twice failed to find a disk that its listings lack too, so the disk was deleted.
  const isRepeated = failure.streak > 1;
  return (isRepeated && readingsAgree(readings, "unlisted", freeSpanMs(pair))) || believesNotFound(pair, isRepeated);
}

/** Leaves word on the PV that an attach was given up, so that its finding outlives this process. */
export function noteAbandoned({ source, nodeName, history, nowMs }: Pair): Plan | undefined {
  const pv = source?.pv;
  if (!pv || pv.abandonedOn.includes(nodeName) || !isDue(history, "note-abandoned", nowMs)) return undefined;
  return { step: { kind: "note-abandoned", pv, nodeNames: [...pv.abandonedOn, nodeName] } };
}

/** Works toward `hasLeft`. The caller has established that the disk may be taken. */
export function callDetach(pair: Pair, attachment: AttachmentFacts, driver: ServedDriver, ground?: Ground): Plan {
  const obstacle = detachObstacle(pair);
  if (obstacle) return recordError(pair, attachment, "detach", { message: obstacle.message }) ?? NOTHING;
  const nodeId = detachNodeId(pair) ?? "";
  const secret = pair.source ? pair.source.spec.secret : attachment.record.secret;
  const abandonsAttach = attachMayBePending(pair);
  if (abandonsAttach) {
    const pending = settleAttach(pair, attachment, driver, nodeId) ?? noteAbandoned(pair);
    if (pending) return pending;
  }
  const waiting = recordFailure(pair, attachment, "detach") ?? awaitReadings(pair, driver);
  if (waiting) return waiting;
  if (!driver.reachable) return NOTHING;
  const unsure = abandonsAttach ? rereadRivals(pair) : undefined;
  const request = { handle: pair.volume.handle, nodeId };
  return unsure ?? { step: { kind: "detach", request, secret, ground, abandonsAttach } };
}

/** Another process removes an attacher's objects too, so a watch that lags could show a rival that has gone. */
function rereadRivals({ policy, rivals, history, nowMs }: Pair): Plan | undefined {
  if (policy.mode !== "attacher" || history.lastStep === "read-attachments") return undefined;
  const names = rivals.flatMap(({ attachment }) => attachment?.key ?? []);
  return names.length > 0 && isDue(history, "detach", nowMs)
    ? { step: { kind: "read-attachments", names } }
    : undefined;
}

/**
 * Time does not show that an attach has ended, and one that lands late may take the disk from its next machine. So it is
 * given up only by those who asked for a timer, where a cloud checks the detach, or when no answer can be asked for.
 */
export function mayGiveUpAttach(pair: Pair): boolean {
  const { driver, policy } = pair;
  if (Number.isFinite(policy.forceDetachAfterMs)) return true;
  if (driver === undefined) return false;
  const lacksSecret = /^secret ".*" not found$/.test(pair.history.failure?.message ?? "");
  return cloudCovers(pair) || lacksSecret || requestFor(pair, driver, detachNodeId(pair)) === undefined;
}

/** The time counts from our first repeat, so that a repeat made late is not itself given up at once. */
function givesUpAt(pair: Pair, attachment: AttachmentFacts, driver: ServedDriver): number {
  if (!mayGiveUpAttach(pair)) return Number.POSITIVE_INFINITY;
  const canRepeat = driver.reachable && requestFor(pair, driver, detachNodeId(pair)) !== undefined;
  const sinceMs =
    pair.history.pursuedSinceMs ?? (canRepeat ? pair.nowMs : (attachment.deletedMs ?? attachment.createdMs));
  return sinceMs + PURSUE_ATTACH_MS;
}

/** A driver may say OK to a detach while an attach is on its way, so that attach is seen to its end first. */
export function isPursuingAttach(pair: Pair, attachment: AttachmentFacts, driver: ServedDriver): boolean {
  // Some drivers take the disk from whoever has it.
  return attachMayBePending(pair) && pair.nowMs < givesUpAt(pair, attachment, driver) && !rivalMayHold(pair);
}

function settleAttach(pair: Pair, attachment: AttachmentFacts, driver: ServedDriver, nodeId: string): Plan | undefined {
  if (!isPursuingAttach(pair, attachment, driver)) return undefined;
  const request = driver.reachable ? requestFor(pair, driver, nodeId) : undefined;
  const call: Plan = request ? { step: { kind: "settle-attach", request, secret: pair.source?.spec.secret } } : NOTHING;
  const first =
    (request && retractDetachError(pair, attachment)) ??
    fenceAttachment(pair, attachment) ??
    recordFailure(pair, attachment, "attach");
  return {
    ...(first ?? (request && announceRepeat(pair, attachment)) ?? call),
    wakeAtMs: givesUpAt(pair, attachment, driver),
  };
}

/** To another process a detach's answer means that nothing is under way, which the repeated attach makes untrue. */
function retractDetachError({ policy }: Pair, attachment: AttachmentFacts): Plan | undefined {
  if (policy.mode !== "attacher" || attachment.detachError === undefined) return undefined;
  return { step: { kind: "record-error", attachment, call: "detach", error: undefined } };
}

/** Another process may be about to remove the object on readings that an attach would outdate. */
function announceRepeat({ policy, history, nowMs }: Pair, attachment: AttachmentFacts): Plan | undefined {
  if (policy.mode !== "attacher" || history.lastStep === "record" || !isDue(history, "settle-attach", nowMs))
    return undefined;
  return { step: { kind: "record", attachment, changes: { fence: attachment.version } } };
}

/** After a refusal, the listing may show that there is nothing left to detach. */
function awaitReadings(pair: Pair, driver: ServedDriver): Plan | undefined {
  const { failure, readings, lastCallMs } = pair.history;
  const canBeRead = driver.abilities.listsAttachments || cloudCovers(pair);
  if (!canBeRead || failure?.call !== "detach" || !failure.answered) return undefined;
  if (failure.code === undefined || lastCallMs === undefined) return undefined;
  const listAtMs = readings ? confirmingListingAt(readings, freeSpanMs(pair)) : lastCallMs;
  const wakeAtMs = lastCallMs + freeSpanMs(pair) + READINGS_GRACE_MS;
  // Only NOT_FOUND is worth a listing of its own. Other refusals wait for one only once a listing has hinted.
  if (listAtMs === undefined || pair.nowMs >= wakeAtMs || (!readings && !isNotFound(pair))) return undefined;
  return { listAtMs, wakeAtMs };
}
