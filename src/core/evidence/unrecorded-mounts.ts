// A mount can outlive every record of it, as after a restore of etcd or a VolumeAttachment's deletion by hand. Where a
// detach cuts nobody off, it is a writer all the same.

import { isRecorded } from "../attachment/holding.ts";
import type { Placement } from "../attachment/placement.ts";
import { detachCutsOff } from "../volumes/cut-off.ts";
import { showsMount } from "./mounts.ts";
import { isSilent } from "./power.ts";

export function hasUnrecordedMount(placement: Placement): boolean {
  const { nodeView } = placement;
  if (!placement.inUse || isRecorded(placement) || detachCutsOff(placement.volume)) return false;
  // A failover leaves the old lists on its Node, so only a live node's count.
  if (!nodeView.node?.ready || nodeView.node.outOfService || nodeView.node.ownTaint || isSilent(placement))
    return false;
  return showsMount(placement);
}

/**
 * A writer may lose its Node before the PV names it, if it used a reader's entry or started under Kubernetes' controller.
 * Then only its pod shows it, or that Node's last lists if the pod waits for another volume.
 */
export function isUnrecordedWriter({
  volume,
  singleNode,
  nodeView,
  heldThrough,
  wants,
  state,
  access,
}: Placement): boolean {
  if (state.owedHolder) return true;
  const writes = access === undefined ? singleNode : access === "writes";
  if (volume.kind !== "direct" || !writes || nodeView.node || heldThrough || state.wasHolder) return false;
  const { finalState } = nodeView;
  const wasInUse = finalState?.attached.has(volume.uniqueName) && finalState.inUse.has(volume.uniqueName);
  return wants.some(({ pod, pv }) => (pod.started || wasInUse) && pv !== undefined);
}
