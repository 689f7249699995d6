// What a verdict on one disk depends on and was not read: a kind of object, or the provider's answer.

import { isRecorded } from "../../core/attachment/holding.ts";
import type { Pair } from "../../core/attachment/placement.ts";
import { isMachineOff, nextPowerReadingAt } from "../../core/evidence/power.ts";
import { type Unanswered, unansweredDisk, unansweredMachine } from "../../core/findings/unanswered.ts";
import { UNREAD } from "../clouds.ts";
import type { IntakeResource } from "../intake.ts";
import { isWaiting } from "../snapshot.ts";
import type { PairChecks } from "./placements.ts";
import type { DiskSurvey, Surveyor } from "./survey.ts";

export interface BlindSpot {
  readonly kinds: readonly IntakeResource[];
  readonly unanswered: readonly Unanswered[];
}

/** Whether the power of the pair's machine would settle something. A fresh Lease shows that it runs. */
export function isInDoubt(pair: Pair, surveyor: Surveyor): boolean {
  if (nextPowerReadingAt(pair) !== undefined || pair.history.stray) return true;
  return isRecorded(pair) && surveyor.kubeletOf(pair.nodeName) !== "heard";
}

function kindsNeeded(pair: Pair): readonly IntakeResource[] {
  const kinds: IntakeResource[] = ["nodes", "pods"];
  if (pair.volume.kind !== "csi") return kinds;
  kinds.push("volumeattachments");
  if (!pair.source) kinds.push("persistentvolumes");
  if (pair.pods.some(isWaiting)) kinds.push("csinodes");
  return kinds;
}

export function blindSpotOf(
  disk: string,
  { pairs, pvs }: DiskSurvey,
  surveyor: Surveyor,
  checks: PairChecks,
): BlindSpot | undefined {
  const { known } = surveyor.snapshot.intake;
  const kinds = pairs
    .filter((pair) => !checks.needsNoController(pair))
    .flatMap(kindsNeeded)
    .filter((kind) => !known.has(kind));
  const volume = pairs[0]?.volume ?? pvs[0]?.spec?.id;
  const reading = volume && surveyor.reading(volume);
  const unanswered =
    volume && reading && reading !== UNREAD
      ? [...unansweredDisk(disk, reading, () => surveyor.trustsOmission(volume))]
      : [];
  for (const pair of pairs) {
    const { machineKey, power, site } = pair;
    if (machineKey === undefined || !power || !isInDoubt(pair, surveyor)) continue;
    // An unready or deleted Node has a finding of its own, whatever else the provider says.
    const isAtOdds = site.node?.ready && isRecorded(pair) && power.power !== "running" && !isMachineOff(pair);
    if (power.power === "unknown" || isAtOdds) unanswered.push(unansweredMachine(machineKey, power));
  }
  return kinds.length + unanswered.length > 0 ? { kinds, unanswered } : undefined;
}
