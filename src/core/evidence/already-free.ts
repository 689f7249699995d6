// The ground `already-free`: readings agree that the disk has left the machine.

import type { Placement } from "../attachment/placement.ts";
import { holdersNode } from "./machine.ts";
import { isMachineOff } from "./power.ts";
import { READINGS_APART_MS, readingsAgree } from "./readings.ts";

const FREE_WHILE_IN_USE_MS = 300_000;

export function isAlreadyFree(placement: Placement): boolean {
  const { phase, readings } = placement.state;
  return phase.name !== "attaching" && readingsAgree(readings, "detached", freeSpanMs(placement));
}

/** How long readings must agree before the disk counts as free. */
export function freeSpanMs(placement: Placement): number {
  return placement.inUse && holdersNode(placement)?.ready && !isMachineOff(placement)
    ? FREE_WHILE_IN_USE_MS
    : READINGS_APART_MS;
}
