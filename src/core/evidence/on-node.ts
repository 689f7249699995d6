// What a drain asks of the rules: which disks a node still has, and whether its machine may be cleared by force.

import { isRecorded } from "../attachment/holding.ts";
import type { PowerFacts } from "../attachment/placement.ts";
import { INITIAL_STATE } from "../attachment/state.ts";
import type { Cluster } from "../facts/cluster.ts";
import { gather } from "../facts/gather.ts";
import { type NodeView, type PlacementFacts, type PlacementId, placementKey } from "../facts/placement-facts.ts";
import { parseUniqueName, type VolumeId } from "../volumes/identity.ts";
import { doubtAboutEntry, subjectOf } from "./fence-entries.ts";
import type { Ground } from "./ground.ts";
import { isKubeletAlive, isLeaseFresh } from "./heartbeat.ts";
import { isVouchedFor } from "./operators-word.ts";
import { isBorneOut, leaseOverdueAt, machineKeyOf } from "./power.ts";
import type { Coverage } from "./provider.ts";
import { providerAllows } from "./refutation.ts";

/** A plugin that we cannot attach with may still have left an entry, and its disk is as real as any. */
function volumeNamed(uniqueName: string): VolumeId {
  return parseUniqueName(uniqueName) ?? { kind: "unusable", driver: "", handle: "", uniqueName, disk: uniqueName };
}

/**
 * Every volume that anything in Kubernetes ties to the node. An attach in flight counts, and so does a detach until
 * its object has gone. A kubelet that is not there can never correct `volumesInUse`, so that counts only while it is.
 */
export function heldOn(cluster: Cluster, nodeName: string, isKubeletThere: boolean): readonly PlacementFacts[] {
  const { node } = cluster.nodeView(nodeName);
  const listed = [...new Set([...(node?.attached.keys() ?? []), ...(node?.inUse ?? [])])].map(volumeNamed);
  const pinned = listed.map(
    (volume): PlacementId => ({ key: placementKey(nodeName, volume.uniqueName), volume, nodeName }),
  );
  const placementsOf = (disk: string): readonly PlacementFacts[] =>
    gather(
      cluster,
      disk,
      pinned.filter(({ volume }) => volume.disk === disk),
    ).placements.filter(
      (placement) => placement.nodeName === nodeName && (isRecorded(placement) || (placement.inUse && isKubeletThere)),
    );

  const disks = new Set([...listed, ...cluster.heldThroughPvs(nodeName)].map(({ disk }) => disk));
  const placements = [...disks].flatMap(placementsOf);
  // Reading one disk can show which disk a VolumeAttachment is for, so each is looked at as it is by then.
  for (const attachment of cluster.attachments.onNode(nodeName)) {
    if (disks.has(attachment.volume.disk)) continue;
    disks.add(attachment.volume.disk);
    placements.push(...placementsOf(attachment.volume.disk));
  }
  return placements;
}

/** A node's name may also have the attachments of machines that had it before, which may still be running. */
export function isOnMachine(placement: PlacementFacts, machineKey: string | undefined, coverage: Coverage): boolean {
  if (machineKey === undefined || machineKeyOf(placement, INITIAL_STATE, coverage) !== machineKey) return false;
  // A fence agent's key is only the name, and its record says which machine it was seen to read.
  return doubtAboutEntry(coverage, subjectOf(placement)) === undefined;
}

export interface NodeEvidence {
  readonly nodeView: Readonly<NodeView>;
  /** Undefined when no provider can be asked about the machine. */
  readonly machineKey: string | undefined;
  readonly power: PowerFacts | undefined;
  /** Since when we would have seen its Lease renewed. */
  readonly watchingSinceMs: number;
  readonly nowMs: number;
}

/** A machine that is merely not found gives no ground here: only a disk's own record can bear that out. */
export function groundToClear({
  nodeView,
  machineKey,
  power,
  watchingSinceMs,
  nowMs,
}: NodeEvidence): Ground | undefined {
  const isOff = power?.power === "stopped" || power?.power === "terminated";
  const silentFromMs = leaseOverdueAt(nodeView, watchingSinceMs);
  if (isOff && isBorneOut(power, silentFromMs, nowMs)) return "machine-off";
  const isSilent = isLeaseFresh({ nodeView, nowMs }) && !isKubeletAlive({ nodeView });
  const hasWord = isVouchedFor(nodeView.node) && !nodeView.node?.ready && isSilent;
  return hasWord && providerAllows("out-of-service", { machineKey, power }) ? "operators-word" : undefined;
}
