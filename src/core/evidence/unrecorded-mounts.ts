// A mount can outlive every record of it, as after a restore of etcd or a VolumeAttachment's deletion by hand. Where a
// detach cuts nobody off, it is a writer all the same.

import { isRecorded } from "../attachment/holding.ts";
import type { Placement } from "../attachment/placement.ts";
import { detachCutsOff } from "../volumes/cut-off.ts";
import { isMounted } from "./mounts.ts";
import { isSilent } from "./power.ts";

export function hasUnrecordedMount(placement: Placement): boolean {
  const { nodeView, pods } = placement;
  if (!placement.inUse || isRecorded(placement) || placement.handsOff || detachCutsOff(placement.volume)) return false;
  // A failover leaves the old lists on its Node, so only a live node's count.
  if (!nodeView.node?.ready || nodeView.node.outOfService || nodeView.node.ownTaint || isSilent(placement))
    return false;
  // A kubelet also lists a volume that a pod waits for.
  return isMounted(placement) || pods.length === 0 || pods.some((pod) => pod.started);
}

/** A writer can use a reader's entry, so it may start and lose its Node before the PV names it. Then only its pod shows it. */
export function isUnrecordedWriter({ volume, access, nodeView, heldThrough, wants, state }: Placement): boolean {
  if (volume.kind !== "direct" || access !== "writes" || nodeView.node || heldThrough || state.wasHolder) return false;
  return wants.some(({ pod, pv }) => pod.started && pv !== undefined);
}
