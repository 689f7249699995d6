// The ground `already-free`: readings agree that the disk has left the machine.

import type { Placement } from "../attachment/placement.ts";
import { isPursuingAttach } from "../attachment/pursuit.ts";
import { holdersNode } from "./machine.ts";
import { isMachineOff } from "./power.ts";
import { READINGS_APART_MS, readingsAgree, showsPending } from "./readings.ts";

const FREE_WHILE_IN_USE_MS = 300_000;

export function isAlreadyFree(placement: Placement): boolean {
  return readingsAgree(placement.state.readings, "detached", freeSpanMs(placement)) && !mayLandAfterReadings(placement);
}

/** An unanswered attach that the readings might not show is repeated first, unless it cannot be or has been given up. */
export function mayLandAfterReadings(placement: Placement): boolean {
  const { attachment, driver, source, state } = placement;
  if (!attachment || !driver || !source || !isPursuingAttach(placement, attachment, driver)) return false;
  return state.phase.name === "attaching" || !showsPending(placement);
}

/** How long readings must agree before the disk counts as free. */
export function freeSpanMs(placement: Placement): number {
  return placement.inUse && holdersNode(placement)?.ready && !isMachineOff(placement)
    ? FREE_WHILE_IN_USE_MS
    : READINGS_APART_MS;
}
