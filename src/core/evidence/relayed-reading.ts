// A drain may have a provider that the controller lacks. It passes its readings on, and they age like any other.

import type { Placement } from "../attachment/placement.ts";
import { signOfLife } from "./refutation.ts";

/** Less than a reading of our own is good for, since two processes' views of the API server's time differ. */
const RELAYED_VALID_MS = 4_000;

/** When the reading on the VolumeAttachment lapses, if it has not. */
export function relayedReadingEndsAt({ attachment, nowMs }: Placement): number | undefined {
  const atMs = attachment?.record.seenOffMs;
  return atMs !== undefined && Math.abs(nowMs - atMs) < RELAYED_VALID_MS ? atMs + RELAYED_VALID_MS : undefined;
}

export function wasJustSeenOff(placement: Placement): boolean {
  return (
    relayedReadingEndsAt(placement) !== undefined &&
    !placement.nodeView.node?.ready &&
    signOfLife(placement.power) === undefined
  );
}
