// Enters a listing in the states that it says something new about.

import { unaccountedHolders } from "../../core/evidence/orphans.ts";
import { holderIdsOf } from "../../core/evidence/power.ts";
import type { Coverage } from "../../core/evidence/provider.ts";
import { isSameNodeId, type Listing } from "../../core/evidence/readings.ts";
import type { Cluster } from "../../core/facts/cluster.ts";
import { gather } from "../../core/facts/gather.ts";
import { machinesOf } from "../../core/facts/machines.ts";
import { MultiMap } from "../../core/facts/multimap.ts";
import type { PlacementFacts } from "../../core/facts/placement-facts.ts";
import { mayBeSameDisk, type VolumeId } from "../../core/volumes/identity.ts";
import type { DiskMemory, Memories } from "../loop/memory.ts";

export interface AbsorbParts {
  readonly cluster: Cluster;
  readonly memories: Memories;
  readonly coverage: Coverage | undefined;
}

/** Gives the disks to decide again. */
export function absorbListing(
  parts: AbsorbParts,
  read: Listing,
  volumes: readonly VolumeId[],
  asked: ReadonlySet<string>,
): readonly string[] {
  const { cluster, memories, coverage } = parts;
  const listing = read.fromCloud ? { ...read, holderIdOf: holderIdsOf(coverage) } : read;
  const spellings = new MultiMap<VolumeId>();
  for (const volume of volumes) spellings.add(volume.disk, volume);
  const disks = [...spellings.keys()].filter(
    (disk) =>
      asked.has(disk) ||
      memories.find(disk)?.isInDoubt ||
      spellings.get(disk).some((volume) => isNews(cluster, volume, listing)),
  );
  let machines: ReturnType<typeof machinesOf> | undefined;
  const knownMachines = (driver: string): ReturnType<typeof machinesOf> => {
    machines ??= machinesOf(cluster, driver, coverage);
    return machines;
  };
  return disks.filter((disk) => {
    const memory = memories.open(disk);
    // A sweep can finish after a later reading of one of its disks.
    if (listing.beganMs < (memory.surveyedAtMs ?? 0)) return asked.has(disk);
    memory.surveyedAtMs = listing.beganMs;
    const { placements } = gather(cluster, disk);
    for (const facts of placements)
      if (facts.attachment || facts.reported) memory.open(facts.key, facts).apply({ type: "listed", facts, listing });
    noteOrphans(memory, spellings.get(disk), placements, listing, knownMachines);
    return true;
  });
}

/** A disk that is shared, moving or in doubt has to be read to tell. */
export function isAsRecorded(
  { cluster, memories }: Omit<AbsorbParts, "coverage">,
  disk: string,
  isAttached: boolean,
): boolean {
  const records = cluster.attachments.ofDisk(disk);
  if (records.length !== (isAttached ? 1 : 0) || cluster.entriesByDisk.get(disk).length > records.length) return false;
  return (
    records.every(({ facts }) => facts.attached && facts.deletedMs === undefined) && !memories.find(disk)?.isInDoubt
  );
}

function isNews(cluster: Cluster, volume: VolumeId, listing: Listing): boolean {
  const reading = listing.read(volume);
  if (reading.state === "unknown") return false;
  const holders = reading.state === "found" ? reading.holders : [];
  const records = cluster.attachments.ofDisk(volume.disk).map(({ facts }) => facts);
  if (holders.length !== records.length || cluster.entriesByDisk.get(volume.disk).length > records.length) return true;
  return !records.every(
    ({ attached, deletedMs, nodeId }) =>
      attached &&
      deletedMs === undefined &&
      holders.some((holder) => !holder.pending && isSameNodeId(holder.nodeId, nodeId)),
  );
}

function noteOrphans(
  memory: DiskMemory,
  spellings: readonly VolumeId[],
  placements: readonly PlacementFacts[],
  listing: Listing,
  machines: (driver: string) => ReadonlyMap<string, string | undefined>,
): void {
  // What was attached when the listing began may have been detached in the usual way since.
  if (listing.beganMs < (memory.lastEndedMs ?? 0)) return;
  memory.vettedAtMs = listing.endedMs;
  const read = spellings.filter((volume) => listing.read(volume).state !== "unknown");
  const distinct = read.filter((volume, at) => !read.slice(0, at).some((earlier) => mayBeSameDisk(earlier, volume)));
  const seen = new Set<string>();
  for (const volume of distinct) {
    const reading = listing.read(volume);
    if (reading.state !== "found" || reading.holders.length === 0) continue;
    for (const { placement, holder, isKnown } of unaccountedHolders(
      volume,
      reading.holders,
      placements,
      () => machines(volume.driver),
      listing.holderIdOf,
    )) {
      memory.open(placement.key, placement).apply({ type: "orphan-seen", holder, isKnown, listing });
      seen.add(placement.key);
    }
  }
  for (const remembered of memory.all()) {
    const { placement } = remembered;
    if (placement && !seen.has(placement.key) && read.some((volume) => mayBeSameDisk(volume, placement.volume)))
      remembered.apply({ type: "orphan-gone" });
  }
}
