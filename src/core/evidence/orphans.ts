import { type PairFacts, type PairId, pairKey } from "../facts/placement-facts.ts";
import { mayBeSameDisk, type VolumeId } from "../volumes/identity.ts";
import type { DiskHolder } from "./provider.ts";
import { isSameNodeId, type Listing } from "./readings.ts";

export interface Sighting {
  readonly pair: PairId;
  readonly holder: DiskHolder;
  /** A Node or a VolumeAttachment names the machine. */
  readonly isKnown: boolean;
}

/** The holders of a disk that no VolumeAttachment or `volumesAttached` entry accounts for. */
export function unaccountedHolders(
  volume: VolumeId,
  holders: readonly DiskHolder[],
  pairs: readonly PairFacts[],
  knownMachines: () => ReadonlyMap<string, string | undefined>,
  holderIdOf?: Listing["holderIdOf"],
): readonly Sighting[] {
  const recorded = pairs.filter((pair) => (pair.attachment || pair.reported) && mayBeSameDisk(pair.volume, volume));
  // A record whose machine cannot be told may account for any holder.
  if (holderIdOf && recorded.some((pair) => holderIdOf(pair) === undefined)) return [];
  return holders.flatMap((holder) => {
    const id = holder.nodeId.toLowerCase();
    if (recorded.some((pair) => isSameNodeId(id, holderIdOf ? holderIdOf(pair) : pair.attachment?.nodeId))) return [];
    // Finding the machines takes a pass over the whole cluster, which the usual holder is spared.
    const machines = knownMachines();
    const nodeName = machines.get(id) ?? nodeNameForMachine(id);
    if (recorded.some((pair) => pair.nodeName === nodeName)) return [];
    return [
      { pair: { key: pairKey(nodeName, volume.uniqueName), volume, nodeName }, holder, isKnown: machines.has(id) },
    ];
  });
}

/** A name for the pair of a machine that has no Node. No kubelet has it, so nothing can mount through it. */
function nodeNameForMachine(nodeId: string): string {
  return `orphan-${nodeId.replace(/[^a-z0-9]+/g, "-").slice(-200)}`.replace(/-+$/, "");
}
