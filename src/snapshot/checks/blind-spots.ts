// What a verdict on one disk depends on and was not read: a kind of object, or the provider's answer.

import { isRecorded } from "../../core/attachment/holding.ts";
import type { Placement } from "../../core/attachment/placement.ts";
import { isMachineOff, nextPowerReadingAt } from "../../core/evidence/power.ts";
import { isWaiting } from "../../core/facts/wants.ts";
import { type Unanswered, unansweredDisk, unansweredMachine } from "../../core/findings/unanswered.ts";
import { UNREAD } from "../clouds.ts";
import type { SnapshotResource } from "../sink.ts";
import type { DiskLookup, DiskPlacements } from "./lookup.ts";
import { needsNoController } from "./placements.ts";

export interface BlindSpot {
  readonly kinds: readonly SnapshotResource[];
  readonly unanswered: readonly Unanswered[];
}

/** Whether the verdict depends on the power of the placement's machine. A fresh Lease shows that it runs. */
export function isInDoubt(placement: Placement, lookup: DiskLookup): boolean {
  if (nextPowerReadingAt(placement) !== undefined || placement.state.orphan) return true;
  return isRecorded(placement) && lookup.kubeletOf(placement.nodeName) !== "heard";
}

function kindsNeeded(placement: Placement): readonly SnapshotResource[] {
  const kinds: SnapshotResource[] = ["nodes", "pods"];
  if (placement.volume.kind !== "csi") return kinds;
  kinds.push("volumeattachments");
  if (!placement.source) kinds.push("persistentvolumes");
  if (placement.pods.some(isWaiting)) kinds.push("csinodes");
  return kinds;
}

export function blindSpotOf(
  disk: string,
  { placements, pvs }: DiskPlacements,
  lookup: DiskLookup,
): BlindSpot | undefined {
  const { known } = lookup.snapshot.readSummary;
  const kinds = placements
    .filter((placement) => !needsNoController(placement, lookup.snapshot))
    .flatMap(kindsNeeded)
    .filter((kind) => !known.has(kind));
  const volume = placements[0]?.volume ?? pvs[0]?.spec?.id;
  const reading = volume && lookup.reading(volume);
  const unanswered =
    volume && reading && reading !== UNREAD
      ? [...unansweredDisk(disk, reading, () => lookup.trustsOmission(volume))]
      : [];
  for (const placement of placements) {
    const { machineKey, power, nodeView } = placement;
    if (machineKey === undefined || !power || !isInDoubt(placement, lookup)) continue;
    // An unready or deleted Node has a finding of its own, whatever else the provider says.
    const isAtOdds =
      nodeView.node?.ready && isRecorded(placement) && power.power !== "running" && !isMachineOff(placement);
    if (power.power === "unknown" || isAtOdds) unanswered.push(unansweredMachine(machineKey, power));
  }
  return kinds.length + unanswered.length > 0 ? { kinds, unanswered } : undefined;
}
