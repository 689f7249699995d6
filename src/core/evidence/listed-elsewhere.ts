// Some drivers take a disk from whoever has it, so a publish waits while a listing shows the disk on another machine.

import type { Placement } from "../attachment/placement.ts";
import type { OrphanSighting } from "../attachment/state.ts";
import type { PvFacts } from "../facts/objects.ts";
import { cloudCovers, isSameNodeId, isSeenTwice } from "./readings.ts";

/** How long a listing may go on showing a machine from which we have detached the disk. */
export const LISTING_LAG_MS = 120_000;
/** The same as between two sweeps. */
const VETTED_FOR_MS = 30_000;

function listsExtraNodes({ policy, volume }: Placement): boolean {
  return policy.driversListingExtraNodes?.includes(volume.driver) === true;
}

/** CSI lets a listing name extra nodes, and only a person can tell those from true holders. A cloud names none. */
export function isDismissed(orphan: OrphanSighting, pvs: readonly { readonly pv: PvFacts }[]): boolean {
  return !orphan.fromCloud && pvs.some(({ pv }) => pv.notAttachedTo.some((id) => isSameNodeId(id, orphan.nodeId)));
}

/** Whether a machine that only a listing names counts as having the disk. */
export function isBelieved(placement: Placement, orphan: OrphanSighting): boolean {
  if (orphan.fromCloud ? isSeenTwice(orphan) : listsExtraNodes(placement)) return orphan.fromCloud;
  return !placement.ownDetaches?.some(
    ({ nodeId, atMs }) => isSameNodeId(nodeId, orphan.nodeId) && orphan.lastBeganMs < atMs + LISTING_LAG_MS,
  );
}

/** Whether a listing must be tried before a publish. A move needs none, since the disk was ours a moment ago. */
export function needsVetting(placement: Placement): boolean {
  const { driver, vettedAtMs, ownDetaches, nowMs } = placement;
  // The cloud's own attach refuses a disk that is elsewhere.
  if (!placement.singleNode || driver?.abilities.isProvider) return false;
  const isListed =
    cloudCovers(placement) || (driver?.abilities.listsAttachments === true && !listsExtraNodes(placement));
  return isListed && [vettedAtMs, ownDetaches?.at(-1)?.atMs].every((atMs = 0) => nowMs - atMs > VETTED_FOR_MS);
}
