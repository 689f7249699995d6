// A mount can outlive every record of it, as after a restore of etcd or a VolumeAttachment's deletion by hand. Where a
// detach cuts nobody off, it is a writer all the same.
import { detachCutsOff } from "../volumes/cut-off.ts";
import { isRecorded } from "./holding.ts";
import { isMounted } from "./mounts.ts";
import { isSilent } from "./power.ts";
import type { Pair } from "./situation.ts";

export function hasUnrecordedMount(pair: Pair): boolean {
  const { site, pods } = pair;
  if (!pair.inUse || isRecorded(pair) || pair.handsOff || detachCutsOff(pair.volume)) return false;
  // A failover leaves the old lists on its Node, so only a live node's count.
  if (!site.node?.ready || site.node.outOfService || site.node.ownTaint || isSilent(pair)) return false;
  // A kubelet also lists a volume that a pod waits for.
  return isMounted(pair) || pods.length === 0 || pods.some((pod) => pod.started);
}
