// Whether a release may begin or go on, given how far it has come and what else is on the node.
import type { AttachmentFacts } from "../cluster/facts.ts";
import type { Ground } from "../ground.ts";
import { groundFor, holdersNode } from "./grounds.ts";
import { isWanted, mayHold, wasOffered } from "./holding.ts";
import { mayBeClone, relationOf } from "./machine.ts";
import { isMounted } from "./mounts.ts";
import type { Pair } from "./situation.ts";

/** The ground that lets the disk go now. */
export function releaseGround(pair: Pair): Ground | undefined {
  const { attachment } = pair;
  const isUnderWay = attachment?.deletedMs !== undefined && !pair.reported && !isMounted(pair);
  const standing = isUnderWay ? standingGround(pair, attachment) : undefined;
  if (isMisaddressed(pair) && !isMounted(pair)) return "unmounted";
  return standing ?? (isWanted(pair) && wasOffered(pair) ? undefined : groundFor(pair));
}

/**
 * No mount can begin once the object is being deleted, so Unmounted lasts. A pod that returns to the node then makes the
 * kubelet list the volume again, and can have it only after the detach has finished: an attach cannot overtake one.
 */
function standingGround(pair: Pair, attachment: AttachmentFacts): Ground | undefined {
  const { released, orphan } = attachment.record;
  // What a person mounted by hand can come back at any boot, and no kubelet would say so.
  if (orphan && (!isWanted(pair) || pair.history.isDetachUnsent)) return undefined;
  const node = mayBeClone(pair) ? undefined : holdersNode(pair);
  if (pair.history.released === "unmounted" || released?.ground === "unmounted") return "unmounted";
  // A forced release may have left a mount behind, but not one that outlives a reboot.
  if (!orphan && released?.bootId && node?.bootId && node.bootId !== released.bootId) return "unmounted";
  if (!isWanted(pair) || !mayBeDetaching(pair, attachment)) return undefined;
  if (!released && !pair.pods.some((pod) => pod.started)) return "unmounted";
  const ground = groundFor(pair);
  return ground === "unmounted" || ground === "already-free" ? ground : undefined;
}

/** Whether a detach may be on its way, which rules out keeping the disk where it is. */
export function mayBeDetaching(pair: Pair, { attached, record }: AttachmentFacts): boolean {
  return (
    record.released !== undefined || (attached && !record.offered && !pair.reported && relationOf(pair) === "same")
  );
}

/** A twin that a pod still wants or may have mounted. */
export function twinInTheWay(pair: Pair): Pair | undefined {
  return pair.twins.find((twin) => {
    if (twin.handsOff || twin.volume.kind === "legacy") return mayHold(twin);
    // Ours is the only attacher that can be told to hold an attach back.
    const mayLand = twin.driver ? twin.history.attach.state === "succeeded" : twin.attachment !== undefined;
    return wasOffered(twin) ? twin.reported || releaseGround(twin) === undefined : mayLand && isWanted(twin);
  });
}

/** A twin that has been offered, and whose own object is not being deleted yet. */
export function hasTwinInUse({ twins }: Pair): boolean {
  return twins.some(
    (twin) =>
      twin.attachment?.deletedMs === undefined && (wasOffered(twin) || twin.history.attach.state === "succeeded"),
  );
}

/** Attached under an ID that is not this machine's, and never reported to it: an attacher read a CSINode left behind. */
export function isMisaddressed(pair: Pair): boolean {
  const { attachment, reported, pods } = pair;
  if (!attachment?.attached || attachment.record.offered || reported || pods.some((pod) => pod.started)) return false;
  // A kubelet also lists a volume that a pod waits for. With no such pod, the list means a mount.
  return relationOf(pair) === "readdressed" && (pods.length > 0 || !pair.inUse);
}
