// The attacher's half of a detach: from the decision to the driver's confirmation.

import { freeSpanMs, isAlreadyFree, mayLandAfterReadings } from "../../evidence/already-free.ts";
import type { Ground } from "../../evidence/ground.ts";
import { hasOtherNodeId, holdersNode } from "../../evidence/machine.ts";
import { hasOperatorsWord } from "../../evidence/operators-word.ts";
import { isMachineOff, isPowerFresh } from "../../evidence/power.ts";
import { cloudCovers, confirmingListingAt, readingsAgree } from "../../evidence/readings.ts";
import { wasJustSeenOff } from "../../evidence/relayed-reading.ts";
import { hasTimerRun } from "../../evidence/timer.ts";
import { timeMs } from "../../facts/fields.ts";
import type { AttachmentFacts } from "../../facts/objects.ts";
import { saysNotFound } from "../calls.ts";
import { attachMayBePending, wasOffered } from "../holding.ts";
import type { Placement, ServedDriver } from "../placement.ts";
import { givesUpAt, isPursuingAttach } from "../pursuit.ts";
import { detachNodeId, requestFor } from "../requests.ts";
import { isDue, lastCallMs } from "../state.ts";
import { NOTHING, type Plan } from "../steps.ts";
import { type Obstacle, recordError, recordFailure, sourceObstacle } from "./attach-calls.ts";
import { attachmentWriteBarrier } from "./recording.ts";

/** A retry voids the readings taken so far, so it waits this long for them. */
const READINGS_GRACE_MS = 20_000;
/** Room for an attacher's first retry to time out and be recorded. */
const NOT_FOUND_STANDS_MS = 30_000;

export function detachObstacle(placement: Placement): Obstacle | undefined {
  if (placement.volume.handle === "") return sourceObstacle(placement);
  if (detachNodeId(placement) !== undefined) return undefined;
  const message = `no node ID for ${placement.nodeName}: none was saved, and no CSINode has ${placement.volume.driver}`;
  return { code: "driver-missing", message };
}

export function isNotFound({ state: { failure } }: Placement): boolean {
  return failure?.call === "detach" && saysNotFound(failure);
}

/** Whether the disk is known to be off the machine although the driver has not said OK. */
export function hasLeft(placement: Placement, driver: ServedDriver): boolean {
  const { phase, failure, readings } = placement.state;
  if (!driver.abilities.publishes || (phase.name === "not-called" && !wasOffered(placement))) return true;
  if (failure?.call !== "detach" || !failure.answered || attachMayBePending(placement)) return false;
  if (isAlreadyFree(placement)) return true;
  if (!isNotFound(placement)) return false;
  if (wasNeverFound(placement, driver)) return true;
  // The disk was deleted if the cloud lacks it too. A driver's own listing fails along with its calls.
  const isRepeated = failure.streak > 1;
  const isDeleted = readings?.fromCloud === true && readingsAgree(readings, "unlisted", freeSpanMs(placement));
  return (isRepeated && isDeleted) || believesNotFound(placement, isRepeated);
}

/** NOT_FOUND can follow a call that landed, so a listing, where there is one, first gets the chance to show that. */
function wasNeverFound(placement: Placement, driver: ServedDriver): boolean {
  const { state } = placement;
  if (state.phase.name !== "never-found" || wasOffered(placement)) return false;
  const canBeRead = driver.abilities.listsAttachments || cloudCovers(placement);
  return !canBeRead || (state.phase.lookedForMs ?? 0) >= lastCallMs(state);
}

/** Notes on the PV that an attach was given up, so that its finding outlives this process. */
export function noteAbandoned(placement: Placement): Plan | undefined {
  const { source, attachment, nodeName, state, nowMs } = placement;
  const pv = source?.pv;
  // Once the name is another machine's, an attach to that one must not pass for this one's end.
  const target = (hasOtherNodeId(placement) && attachment?.nodeId?.replaceAll(/[,\s]/g, "_")) || nodeName;
  if (!pv || pv.abandonedOn.includes(target) || !isDue(state, "note-abandoned", nowMs)) return undefined;
  return { step: { kind: "note-abandoned", pv, nodeNames: [...pv.abandonedOn, target] } };
}

/** Works toward `hasLeft`. The caller has established that the disk may be taken. */
export function callDetach(
  placement: Placement,
  attachment: AttachmentFacts,
  driver: ServedDriver,
  ground?: Ground,
): Plan {
  const obstacle = detachObstacle(placement);
  if (obstacle) return recordError(placement, attachment, "detach", { message: obstacle.message }) ?? NOTHING;
  const nodeId = detachNodeId(placement) ?? "";
  const abandonsAttach = attachMayBePending(placement);
  if (abandonsAttach) {
    const pending = settleAttach(placement, attachment, driver, nodeId) ?? noteAbandoned(placement);
    if (pending) return pending;
  }
  const waiting = recordFailure(placement, attachment, "detach") ?? awaitReadings(placement, driver);
  if (waiting) return waiting;
  if (!driver.reachable) return NOTHING;
  const unsure = abandonsAttach ? rereadContenders(placement) : undefined;
  const request = { handle: placement.volume.handle, nodeId };
  return unsure ?? { step: { kind: "detach", request, secret: placement.secret, ground, abandonsAttach } };
}

/** Another process removes an attacher's objects too, so a watch that lags could show a contender that has gone. */
function rereadContenders({ policy, contenders, state, nowMs }: Placement): Plan | undefined {
  if (policy.mode !== "attacher" || state.lastStep === "read-attachments") return undefined;
  const names = contenders.flatMap(({ attachment }) => attachment?.key ?? []);
  return names.length > 0 && isDue(state, "detach", nowMs) ? { step: { kind: "read-attachments", names } } : undefined;
}

/** Readings prove nothing while our attach may still land, so that is seen to its end even with no ground to detach on. */
export function settleAttachForReadings(placement: Placement, attachment: AttachmentFacts): Plan | undefined {
  const { driver, state } = placement;
  if (!driver || attachment.nodeId === undefined) return undefined;
  const isInTheWay = state.readings?.shows === "detached" && mayLandAfterReadings(placement);
  return isInTheWay ? settleAttach(placement, attachment, driver, attachment.nodeId) : undefined;
}

function settleAttach(
  placement: Placement,
  attachment: AttachmentFacts,
  driver: ServedDriver,
  nodeId: string,
): Plan | undefined {
  if (!isPursuingAttach(placement, attachment, driver)) return undefined;
  const request = driver.reachable ? requestFor(placement, driver, nodeId) : undefined;
  const call: Plan = request ? { step: { kind: "settle-attach", request, secret: placement.secret } } : NOTHING;
  const first =
    (request && retractDetachError(attachment)) ??
    attachmentWriteBarrier(placement, attachment) ??
    recordFailure(placement, attachment, "attach");
  return {
    ...(first ?? (request && announceRepeat(placement, attachment)) ?? call),
    wakeAtMs: givesUpAt(placement, attachment, driver),
  };
}

/** A controller without the driver takes a detach error to mean that no call is under way, so it goes before a repeat. */
function retractDetachError(attachment: AttachmentFacts): Plan | undefined {
  if (attachment.detachError === undefined) return undefined;
  return { step: { kind: "record-error", attachment, call: "detach", error: undefined } };
}

/** A controller may be about to remove a deleted object's finalizer because the disk looks free. This write makes it look again. */
function announceRepeat({ policy, state, nowMs }: Placement, attachment: AttachmentFacts): Plan | undefined {
  if (policy.mode !== "attacher" || attachment.deletedMs === undefined) return undefined;
  if (state.lastStep === "record" || !isDue(state, "settle-attach", nowMs)) return undefined;
  return { step: { kind: "record", attachment, changes: { writeBarrier: attachment.version } } };
}

/** After a refusal, the listing may show that there is nothing left to detach. */
function awaitReadings(placement: Placement, driver: ServedDriver): Plan | undefined {
  const { failure, readings, lastCall } = placement.state;
  const canBeRead = driver.abilities.listsAttachments || cloudCovers(placement);
  if (!canBeRead || failure?.call !== "detach" || !failure.answered) return undefined;
  if (failure.code === undefined || lastCall === undefined) return undefined;
  const listAtMs = readings ? confirmingListingAt(readings, freeSpanMs(placement)) : lastCall.endedMs;
  const wakeAtMs = lastCall.endedMs + freeSpanMs(placement) + READINGS_GRACE_MS;
  // We ask for a listing after NOT_FOUND. After other errors we wait only if one has already shown the disk gone.
  if (listAtMs === undefined || placement.nowMs >= wakeAtMs || (!readings && !isNotFound(placement))) return undefined;
  return { listAtMs, wakeAtMs };
}

/** Whether a driver's NOT_FOUND completes a detach. By itself it may mean no more than a wrong region. */
export function believesNotFound(placement: Placement, isRepeated: boolean): boolean {
  const power = placement.power?.power;
  // A stopped machine keeps its disks, so there the cloud is asked instead.
  const keepsDisks = power === "stopped" && cloudCovers(placement);
  const isOff = ((isMachineOff(placement) && isPowerFresh(placement)) || wasJustSeenOff(placement)) && !keepsDisks;
  // Another call may still be under way, and would pull the disk from a machine that has come back for it.
  const isLastWord = isRepeated || placement.nowMs >= (notFoundStandsAt(placement) ?? Number.POSITIVE_INFINITY);
  if (!isLastWord) return isOff && (power === "terminated" || power === "not-found");
  return hasOperatorsWord(placement) || isOff || (isRepeated && !holdersNode(placement) && hasTimerRun(placement));
}

/** An attacher that has backed off may not repeat its NOT_FOUND for minutes, so one that has stood for a while will do. */
export function notFoundStandsAt({ attachment }: Placement): number | undefined {
  const error = attachment?.detachError;
  if (!error || !saysNotFound({ message: error.message })) return undefined;
  return (timeMs(attachment.detachErrorAt) ?? 0) + NOT_FOUND_STANDS_MS;
}
