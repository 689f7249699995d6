import { type PlacementFacts, type PlacementId, placementKey } from "../facts/placement-facts.ts";
import { mayBeSameDisk, type VolumeId } from "../volumes/identity.ts";
import type { DiskHolder } from "./provider.ts";
import { isSameNodeId, type Listing } from "./readings.ts";

export interface Sighting {
  readonly placement: PlacementId;
  readonly holder: DiskHolder;
  /** A Node or a VolumeAttachment names the machine. */
  readonly isKnown: boolean;
}

/** The holders of a disk that no VolumeAttachment or `volumesAttached` entry accounts for. */
export function unaccountedHolders(
  volume: VolumeId,
  holders: readonly DiskHolder[],
  placements: readonly PlacementFacts[],
  knownMachines: () => ReadonlyMap<string, string | undefined>,
  holderIdOf?: Listing["holderIdOf"],
): readonly Sighting[] {
  const recorded = placements.filter(
    (placement) => (placement.attachment || placement.reported) && mayBeSameDisk(placement.volume, volume),
  );
  // A record whose machine cannot be told may account for any holder.
  if (holderIdOf && recorded.some((placement) => holderIdOf(placement) === undefined)) return [];
  return holders.flatMap((holder) => {
    const id = holder.nodeId.toLowerCase();
    if (
      recorded.some((placement) => isSameNodeId(id, holderIdOf ? holderIdOf(placement) : placement.attachment?.nodeId))
    )
      return [];
    // Finding the machines takes a pass over the whole cluster, which the usual holder is spared.
    const machines = knownMachines();
    const nodeName = machines.get(id) ?? nodeNameForMachine(id);
    if (recorded.some((placement) => placement.nodeName === nodeName)) return [];
    return [
      {
        placement: { key: placementKey(nodeName, volume.uniqueName), volume, nodeName },
        holder,
        isKnown: machines.has(id),
      },
    ];
  });
}

/** A name for the placement of a machine that has no Node. No kubelet has it, so nothing can mount through it. */
function nodeNameForMachine(nodeId: string): string {
  return `orphan-${nodeId.replace(/[^a-z0-9]+/g, "-").slice(-200)}`.replace(/-+$/, "");
}
