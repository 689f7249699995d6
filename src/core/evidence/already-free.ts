// The ground `already-free`: readings agree that the disk has left the machine.

import { attachMayBePending, mayBeHeldElsewhere } from "../attachment/holding.ts";
import type { Placement } from "../attachment/placement.ts";
import { holdersNode } from "./machine.ts";
import { isMachineOff } from "./power.ts";
import { READINGS_APART_MS, readingsAgree, showsPending } from "./readings.ts";

const FREE_WHILE_IN_USE_MS = 300_000;

export function isAlreadyFree(placement: Placement): boolean {
  return readingsAgree(placement.state.readings, "detached", freeSpanMs(placement)) && !mayLandAfterReadings(placement);
}

/** An unanswered attach that the readings might not show is repeated first, if it can be. */
export function mayLandAfterReadings(placement: Placement): boolean {
  const canRepeat = placement.driver !== undefined && placement.source !== undefined && !mayBeHeldElsewhere(placement);
  const isOurOwn = placement.state.phase.name === "attaching";
  return canRepeat && (isOurOwn || (attachMayBePending(placement) && !showsPending(placement)));
}

/** How long readings must agree before the disk counts as free. */
export function freeSpanMs(placement: Placement): number {
  return placement.inUse && holdersNode(placement)?.ready && !isMachineOff(placement)
    ? FREE_WHILE_IN_USE_MS
    : READINGS_APART_MS;
}
