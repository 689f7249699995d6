// For how long an attach that has no answer, and that no pod wants any more, is repeated.

import { cloudCovers } from "../evidence/readings.ts";
import type { AttachmentFacts } from "../facts/objects.ts";
import { attachMayBePending, mayBeHeldElsewhere } from "./holding.ts";
import type { Placement, ServedDriver } from "./placement.ts";
import { detachNodeId, requestFor } from "./requests.ts";
import { lastCallMs } from "./state.ts";

/** How long an unwanted attach is pursued for a real answer, where it may be given up at all. */
export const PURSUE_ATTACH_MS = 600_000;

/**
 * Time does not show that an attach has ended, and one that lands late may take the disk from its next machine. So it is
 * given up only by those who asked for a timer, where a cloud checks the detach, or when no answer can be asked for.
 */
export function mayGiveUpAttach(placement: Placement): boolean {
  const { driver, policy } = placement;
  if (Number.isFinite(policy.forceDetachAfterMs)) return true;
  if (driver === undefined) return false;
  const lacksSecret = /^secret ".*" not found$/.test(placement.state.failure?.message ?? "");
  return cloudCovers(placement) || lacksSecret || requestFor(placement, driver, detachNodeId(placement)) === undefined;
}

/** The time counts from our first repeat, so that a repeat made late is not itself given up at once. */
export function givesUpAt(placement: Placement, attachment: AttachmentFacts, driver: ServedDriver): number {
  if (!mayGiveUpAttach(placement)) return Number.POSITIVE_INFINITY;
  const hasRequest = requestFor(placement, driver, detachNodeId(placement)) !== undefined;
  const canRepeat = driver.reachable && hasRequest && !mayBeHeldElsewhere(placement);
  const { phase, lastCall } = placement.state;
  const pursuedSinceMs = "pursuedSinceMs" in phase ? phase.pursuedSinceMs : undefined;
  const sentMs = phase.name === "attaching" && lastCall?.kind !== "provider-detach" ? lastCallMs(placement.state) : 0;
  const unrepeatedSinceMs = Math.max(sentMs, attachment.deletedMs ?? attachment.createdMs);
  const sinceMs = pursuedSinceMs ?? (canRepeat ? placement.nowMs : unrepeatedSinceMs);
  return sinceMs + PURSUE_ATTACH_MS;
}

export function isAttachOverdue(placement: Placement): boolean {
  const { attachment, driver, nowMs } = placement;
  return attachment !== undefined && driver !== undefined && nowMs >= givesUpAt(placement, attachment, driver);
}

/** A driver may say OK to a detach while an attach is on its way, so that attach is seen to its end first. */
export function isPursuingAttach(placement: Placement, attachment: AttachmentFacts, driver: ServedDriver): boolean {
  // Some drivers take the disk from whoever has it.
  return (
    attachMayBePending(placement) &&
    placement.nowMs < givesUpAt(placement, attachment, driver) &&
    !mayBeHeldElsewhere(placement)
  );
}
