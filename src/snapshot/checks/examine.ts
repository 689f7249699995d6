import type { Placement } from "../../core/attachment/placement.ts";
import { MultiMap } from "../../core/facts/multimap.ts";
import type { PodFacts } from "../../core/facts/objects.ts";
import { namespaceOf } from "../snapshot.ts";
import { type Age, ageOf } from "./age.ts";
import { agentCases } from "./agents.ts";
import { type BlindSpot, blindSpotOf, isInDoubt } from "./blind-spots.ts";
import { type Case, keyOf, leadOf } from "./case.ts";
import { PlacementChecks } from "./placements.ts";
import { PodChecks } from "./pods.ts";
import type { DiskSurvey, Surveyor } from "./survey.ts";

export type DatedCase = Case & Age;

export interface Examination {
  readonly surveyor: Surveyor;
  /** One for each stuck volume. None is young. */
  readonly cases: readonly DatedCase[];
  readonly young: readonly DatedCase[];
  readonly checked: number;
  /** The disks and pods that may be stuck for all that was read. */
  readonly unread: ReadonlySet<string>;
  /** The machines whose power would settle something. */
  readonly doubted: ReadonlySet<string>;
  /** By disk. */
  readonly blindSpots: ReadonlyMap<string, BlindSpot>;
  /** The name of a provider that was given, and covers none of the volumes that were checked. */
  readonly idleProvider?: string | undefined;
  /** The nodes whose fence entry would not be believed, by the reason. */
  readonly doubtedEntries?: ReadonlyMap<string, readonly string[]>;
}

/** With a namespace, only the volumes that its claims or pods name are looked at. */
export function examine(surveyor: Surveyor, namespace: string | undefined): Examination {
  const { snapshot } = surveyor;
  const placementChecks = new PlacementChecks(surveyor);
  const byVolume = new MultiMap<Case>();
  const doubted = new Set<string>();
  const unread = new Set<string>();
  const blindSpots = new Map<string, BlindSpot>();
  const explained = new Set<PodFacts>();
  const isInScope = (key: string): boolean => namespace === undefined || namespaceOf(key) === namespace;
  let checked = 0;

  for (const disk of snapshot.disks) {
    const survey = surveyor.survey(disk);
    if (namespace !== undefined && !ownersOf(survey, surveyor).some(isInScope)) continue;
    if (survey.placements.length > 0) checked++;
    const blindSpot = blindSpotOf(disk, survey, surveyor, placementChecks);
    if (blindSpot) blindSpots.set(disk, blindSpot);
    for (const placement of survey.placements) {
      if (placement.machineKey && isInDoubt(placement, surveyor)) doubted.add(placement.machineKey);
      const found = placementChecks.check(placement, survey.pvs);
      if (found === "unread") unread.add(disk);
      if (typeof found !== "object") continue;
      byVolume.add(groupOf(placement), found);
      for (const pod of found.pods) explained.add(pod);
    }
    for (const found of abandonedAttaches(survey)) byVolume.add(`abandoned ${disk} ${found.nodeName}`, found);
  }

  for (const found of agentCases(surveyor)) {
    if (isInScope(found.claim)) byVolume.add(found.placement ? groupOf(found.placement) : keyOf(found), found);
  }

  const podChecks = new PodChecks(snapshot);

  for (const pod of snapshot.objects.pods.values()) {
    const found = isInScope(pod.key) && !explained.has(pod) ? podChecks.check(pod) : undefined;
    if (found === "unread") unread.add(pod.key);
    else if (found) byVolume.add(`pod ${found.pv?.key ?? (found.claim || pod.key)}`, found);
  }

  const cases: DatedCase[] = [];
  const young: DatedCase[] = [];
  for (const key of byVolume.keys()) {
    const all = byVolume.get(key);
    const date = (lead: Case | undefined): DatedCase | undefined => lead && { ...lead, ...ageOf(lead, snapshot) };
    // What follows from a young cause is young too, but an older trouble with the same volume is not hidden by it.
    const older = all.filter((one) => one.code !== "multi-attach" && ageOf(one, snapshot).verdict === "lasting");
    const lead = date(leadOf(all));
    const found = lead?.verdict === "young" && older.length > 0 ? date(leadOf(older)) : lead;
    if (found) (found.verdict === "young" ? young : cases).push(found);
  }
  return { surveyor, cases, young, checked, unread, doubted, blindSpots };
}

/** Placements that compete for a disk are one volume's trouble. Each node of a shared volume has its own. */
function groupOf(placement: Placement): string {
  return [placement, ...placement.contenders, ...placement.aliases].map(({ key }) => key).sort()[0] ?? placement.key;
}

function ownersOf({ placements, pvs }: DiskSurvey, { snapshot }: Surveyor): readonly string[] {
  return [
    ...pvs.map(({ claimKey }) => claimKey),
    ...placements.flatMap(({ pods }) => pods.map(({ key }) => key)),
    ...placements.flatMap(({ attachment }) => (attachment?.pvName ? snapshot.claimsOfPv.get(attachment.pvName) : [])),
  ];
}

/** The controller notes these on the PV when it gives up on an attach that never got an answer. */
function abandonedAttaches({ pvs, placements }: DiskSurvey): readonly Case[] {
  return pvs.flatMap((pv) =>
    pv.abandonedOn
      .filter(
        (nodeName) => !placements.some((placement) => placement.nodeName === nodeName && placement.history.orphan),
      )
      .map((nodeName) => ({
        code: "orphaned-attachment" as const,
        suspected: true,
        quietMs: 0,
        volume: pv.spec?.id,
        pv,
        claim: pv.claimKey,
        nodeName,
        pods: [],
        placement: undefined,
        reading: undefined,
        error: undefined,
        consequences: [],
      })),
  );
}
