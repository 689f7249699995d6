// Whether a release may begin or go on, given how far it has come and what else is on the node.

import type { Ground } from "../evidence/ground.ts";
import { groundFor, holdersNode } from "../evidence/grounds.ts";
import { mayBeClone, relationOf } from "../evidence/machine.ts";
import { isMounted } from "../evidence/mounts.ts";
import type { AttachmentFacts } from "../facts/objects.ts";
import { isWanted, mayHold, wasOffered } from "./holding.ts";
import type { Placement } from "./placement.ts";

/** The ground that lets the disk go now. */
export function releaseGround(placement: Placement): Ground | undefined {
  const { attachment } = placement;
  const isUnderWay = attachment?.deletedMs !== undefined && !placement.reported && !isMounted(placement);
  const standing = isUnderWay ? standingGround(placement, attachment) : undefined;
  if (isMisaddressed(placement) && !isMounted(placement)) return "unmounted";
  return standing ?? (isWanted(placement) && wasOffered(placement) ? undefined : groundFor(placement));
}

/**
 * No mount can begin once the object is being deleted, so Unmounted lasts. A pod that returns to the node then makes the
 * kubelet list the volume again, and can have it only after the detach has finished: an attach cannot overtake one.
 */
function standingGround(placement: Placement, attachment: AttachmentFacts): Ground | undefined {
  const { released, orphan } = attachment.record;
  // What a person mounted by hand can come back at any boot, and no kubelet would say so.
  if (orphan && (!isWanted(placement) || placement.history.isDetachUnsent)) return undefined;
  const node = mayBeClone(placement) ? undefined : holdersNode(placement);
  if (placement.history.release?.ground === "unmounted" || released?.ground === "unmounted") return "unmounted";
  // A forced release may have left a mount behind, but not one that outlives a reboot.
  if (!orphan && released?.bootId && node?.bootId && node.bootId !== released.bootId) return "unmounted";
  if (!isWanted(placement) || !mayBeDetaching(placement, attachment)) return undefined;
  if (!released && !placement.pods.some((pod) => pod.started)) return "unmounted";
  const ground = groundFor(placement);
  return ground === "unmounted" || ground === "already-free" ? ground : undefined;
}

/** Whether a detach may be on its way, which rules out keeping the disk where it is. */
export function mayBeDetaching(placement: Placement, { attached, record }: AttachmentFacts): boolean {
  return (
    record.released !== undefined ||
    (attached && !record.offered && !placement.reported && relationOf(placement) === "same")
  );
}

/** An alias that a pod still wants or may have mounted. */
export function aliasInTheWay(placement: Placement): Placement | undefined {
  return placement.aliases.find((alias) => {
    if (alias.handsOff || alias.volume.kind === "legacy") return mayHold(alias);
    // Ours is the only attacher that can be told to hold an attach back.
    const mayLand = alias.driver ? alias.history.phase.name === "attach-confirmed" : alias.attachment !== undefined;
    return wasOffered(alias) ? alias.reported || releaseGround(alias) === undefined : mayLand && isWanted(alias);
  });
}

/** An alias that has been offered, and whose own object is not being deleted yet. */
export function hasAliasInUse({ aliases }: Placement): boolean {
  return aliases.some(
    (alias) =>
      alias.attachment?.deletedMs === undefined &&
      (wasOffered(alias) || alias.history.phase.name === "attach-confirmed"),
  );
}

/** Attached under an ID that is not this machine's, and never reported to it: an attacher read a CSINode left behind. */
export function isMisaddressed(placement: Placement): boolean {
  const { attachment, reported, pods } = placement;
  if (!attachment?.attached || attachment.record.offered || reported || pods.some((pod) => pod.started)) return false;
  // A kubelet also lists a volume that a pod waits for. With no such pod, the list means a mount.
  return relationOf(placement) === "readdressed" && (pods.length > 0 || !placement.inUse);
}
