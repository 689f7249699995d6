import type { Placement } from "../../core/attachment/placement.ts";
import { isOverdue } from "../../core/evidence/mounts.ts";
import type { MountTrouble } from "../../core/facts/mount-report.ts";
import { MultiMap } from "../../core/facts/multimap.ts";
import type { PodFacts } from "../../core/facts/objects.ts";
import { CATALOGUE } from "../../core/findings/catalogue.ts";
import { keyOf, leadOf, placeOf } from "../../core/findings/lead.ts";
import { abandonedAttach, type Problem } from "../../core/findings/problems.ts";
import { namespaceOf } from "../../core/findings/text.ts";
import { parseUniqueName } from "../../core/volumes/identity.ts";
import { type Age, ageOf } from "./age.ts";
import { type BlindSpot, blindSpotOf, isInDoubt } from "./blind-spots.ts";
import type { DiskLookup, DiskPlacements } from "./lookup.ts";
import { checkPlacement } from "./placements.ts";
import { checkPod, mayHideMountErrors } from "./pods.ts";
import { checkUnsettled } from "./unsettled.ts";

export type DatedProblem = Problem & Age;

export interface Examination {
  readonly lookup: DiskLookup;
  /** The only one whose volumes were looked at. */
  readonly namespace: string | undefined;
  /** One for each stuck volume. None is young. */
  readonly problems: readonly DatedProblem[];
  readonly young: readonly DatedProblem[];
  readonly checked: number;
  /** The disks and pods that could not be judged, because objects that they depend on were not read. */
  readonly unread: ReadonlySet<string>;
  /** The machines whose power a verdict depends on, which the provider is then asked about. */
  readonly doubted: ReadonlySet<string>;
  /** By disk or pod. */
  readonly blindSpots: ReadonlyMap<string, BlindSpot>;
  /** The name of a provider that was given, and covers none of the volumes that were checked. */
  readonly idleProvider?: string | undefined;
  /** The nodes whose fence entry would not be believed, by the reason. */
  readonly doubtedEntries?: ReadonlyMap<string, readonly string[]>;
}

const NO_EVENTS: BlindSpot = { kinds: ["events"], unanswered: [] };

/** With a namespace, only the volumes that its claims or pods name are looked at. */
export function examine(lookup: DiskLookup, namespace: string | undefined): Examination {
  const { snapshot } = lookup;
  const byVolume = new MultiMap<Problem>();
  const doubted = new Set<string>();
  const unread = new Set<string>();
  const blindSpots = new Map<string, BlindSpot>();
  const explained = new Set<PodFacts>();
  const isInScope = (key: string): boolean => namespace === undefined || namespaceOf(key) === namespace;
  /** The disks that are attached or wanted. */
  const placed = new Set<string>();
  /** The group of each troubled placement, by its PV or claim and its node. */
  const groups = new Map<string, string>();

  for (const disk of snapshot.disks) {
    const onDisk = lookup.placementsOf(disk);
    if (namespace !== undefined && !ownersOf(onDisk, lookup).some(isInScope)) continue;
    if (onDisk.placements.length > 0) placed.add(disk);
    const blindSpot = blindSpotOf(disk, onDisk, lookup);
    if (blindSpot) blindSpots.set(disk, blindSpot);
    for (const placement of onDisk.placements) {
      if (placement.machineKey && isInDoubt(placement, lookup)) doubted.add(placement.machineKey);
      const found = checkPlacement(placement, onDisk.pvs, lookup);
      if (found === "unread") unread.add(disk);
      if (typeof found !== "object") continue;
      byVolume.add(groupOf(placement), found);
      for (const name of [found.pv?.key, found.claim])
        if (name) groups.set(`${name} ${found.nodeName}`, groupOf(placement));
      for (const pod of found.pods) explained.add(pod);
    }
    for (const found of abandonedAttaches(onDisk)) byVolume.add(`abandoned ${disk} ${found.nodeName}`, found);
  }

  for (const found of agentsProblems(lookup)) {
    if (isInScope(found.claim)) byVolume.add(found.placement ? groupOf(found.placement) : keyOf(found), found);
  }

  const add = (found: Problem): void => {
    const place = placeOf(found);
    // An attachment in trouble explains what else is wrong with its volume on that node.
    byVolume.add(groups.get(place) ?? groups.get(`${found.claim} ${found.nodeName}`) ?? `apart ${place}`, found);
  };
  const { stalls, checked } = checkUnsettled(lookup, isInScope, placed);
  const stalled = new Set(stalls.flatMap(({ pods }) => pods));
  for (const pod of snapshot.objects.pods.values()) {
    if (!isInScope(pod.key) || explained.has(pod)) continue;
    const found = checkPod(pod, snapshot);
    if (found === "unread") unread.add(pod.key);
    else if (found) add(found);
    if (mayHideMountErrors(pod, snapshot) && !stalled.has(pod)) blindSpots.set(pod.key, NO_EVENTS);
  }
  stalls.forEach(add);

  const problems: DatedProblem[] = [];
  const young: DatedProblem[] = [];
  for (const key of byVolume.keys()) {
    const all = byVolume.get(key);
    const date = (lead: Problem | undefined): DatedProblem | undefined =>
      lead && { ...lead, snapshot: lookup.view, ...ageOf(lead, snapshot) };
    // What follows from a young cause is young too, but an older trouble with the same volume is not hidden by it.
    const older = all.filter((one) => one.code !== "multi-attach" && ageOf(one, snapshot).verdict === "lasting");
    const lead = date(leadOf(all));
    const found = lead?.verdict === "young" && older.length > 0 ? date(leadOf(older)) : lead;
    if (found && found.verdict !== "young") problems.push(found);
    else if (found && !found.onlyIfLasting) young.push(found);
  }
  return { lookup, namespace, problems, young, checked: checked + placed.size, unread, doubted, blindSpots };
}

/** Placements that compete for a disk are one volume's trouble. Each node of a shared volume has its own. */
function groupOf(placement: Placement): string {
  const related = [placement, placement.contenders.first ?? placement, ...placement.aliases];
  return related.map(({ key }) => key).sort()[0] ?? placement.key;
}

function ownersOf({ placements, pvs }: DiskPlacements, { snapshot }: DiskLookup): readonly string[] {
  return [
    ...pvs.map(({ claimKey }) => claimKey),
    ...placements.flatMap(({ pods }) => pods.map(({ key }) => key)),
    ...placements.flatMap(({ attachment }) => (attachment?.pvName ? snapshot.claimsOfPv.get(attachment.pvName) : [])),
  ];
}

/** Where the provider shows the disk, the orphan's own finding says it better. */
function abandonedAttaches({ pvs, placements }: DiskPlacements): readonly Problem[] {
  const isSeen = (nodeName: string): boolean => placements.some((one) => one.nodeName === nodeName && one.state.orphan);
  return pvs.flatMap((pv) =>
    pv.abandonedOn.filter((nodeName) => !isSeen(nodeName)).map((nodeName) => abandonedAttach(nodeName, pv)),
  );
}

/** What the nodes' agents have found, whether or not an attachment waits for it. */
function agentsProblems(lookup: DiskLookup): readonly Problem[] {
  const { objects, nowMs } = lookup.snapshot;
  return [...objects.nodes.values()].flatMap(({ key, mounts }) =>
    mounts && !isOverdue(mounts, nowMs) ? mounts.troubles.map((trouble) => agentsProblem(trouble, key, lookup)) : [],
  );
}

function agentsProblem(fromAgent: MountTrouble, nodeName: string, lookup: DiskLookup): Problem {
  const { code } = fromAgent;
  const volume = parseUniqueName(fromAgent.volume);
  const onDisk = volume && lookup.placementsOf(volume.disk);
  const placement = onDisk?.placements.find(
    (one) => one.nodeName === nodeName && one.volume.uniqueName === fromAgent.volume,
  );
  const pv = placement?.source?.pv ?? onDisk?.pvs[0];
  const pods = (CATALOGUE[code].hitsRunningPods && placement?.pods) || [];
  return { code, normalMs: 0, volume, pv, claim: pv?.claimKey ?? "", nodeName, placement, pods, fromAgent };
}
