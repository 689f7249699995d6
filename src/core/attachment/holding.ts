// Which machines may have the disk. A single-node volume is attached only when no other may.

import { isBelieved } from "../evidence/listed-elsewhere.ts";
import {
  finalStateOf,
  hasStartedPod,
  isAssumptionInDoubt,
  nodeIdInheritedAt,
  relationOf,
} from "../evidence/machine.ts";
import type { AttachmentFacts, PodFacts } from "../facts/objects.ts";
import type { PlacementFacts } from "../facts/placement-facts.ts";
import { isOpenByRecord } from "./lost-attach.ts";
import type { Placement } from "./placement.ts";

/** Whether a kubelet was ever told that it could mount the volume. */
export function wasOffered({ attachment, reported, heldThrough }: PlacementFacts): boolean {
  return reported || heldThrough !== undefined || attachment?.attached === true || attachment?.record.offered === true;
}

/** Whether anything at all ties the disk to the node. */
export function isRecorded(placement: PlacementFacts): boolean {
  const isLegacyMount = placement.volume.kind === "legacy" && placement.inUse;
  return placement.attachment !== undefined || wasOffered(placement) || isLegacyMount;
}

/** The provider has the disk there, and nothing in Kubernetes says so. */
export function isOrphan(placement: Placement): boolean {
  const { orphan } = placement.state;
  return orphan !== undefined && isBelieved(placement, orphan);
}

/** An attach under an inherited node ID would pass the old machine's orphan off as the new machine's attachment. */
export function isEarlierMachinesOrphan(placement: Placement): boolean {
  return isOrphan(placement) && nodeIdInheritedAt(placement) !== undefined;
}

/** Whether the disk may be on the machine. Every VolumeAttachment counts, unless we know that no call was made for it. */
export function mayHold(placement: Placement): boolean {
  const { attachment, driver, state } = placement;
  if (isOrphan(placement)) return true;
  if (!attachment || !driver || wasOffered(placement) || attachment.deletedMs !== undefined)
    return isRecorded(placement);
  return attachment.hasFinalizer && (state.phase.name !== "not-called" || state.readings?.shows === "attached");
}

export function mayBeHeldElsewhere(placement: Placement): boolean {
  const seenElsewhere = placement.singleNode && placement.state.seenElsewhere && wasOffered(placement);
  return seenElsewhere || placement.contenders.some(mayHold);
}

/** Whether a pod needs the disk there. A node's pods belong to the machine that has its name now. */
export function isWanted(placement: Placement): boolean {
  return placement.pods.length > 0 && relationOf(placement) !== "replaced";
}

/** Whether an attach may still land, so that a detach now could be overtaken by it. */
export function attachMayBePending(placement: Placement): boolean {
  const { attachment, driver, state } = placement;
  if (!attachment?.hasFinalizer) return false;
  if (driver) {
    const isInDoubt =
      !attachment.attached || (attachment.attachError !== undefined && isOpenByRecord(placement, attachment));
    return state.phase.name === "attaching" || (state.phase.name === "unknown" && isInDoubt);
  }
  // Our attacher undoes an attach to a replaced machine by itself, and only once that attach is over.
  if (attachment.detachError !== undefined && attachment.deletedMs === undefined) return false;
  return !attachment.attached && isOpenByRecord(placement, attachment);
}

/** The pods that are without the volume because this placement has it. */
export function podsKeptWaiting(placement: Placement): readonly PodFacts[] {
  const aliases = placement.aliases.filter((alias) => !alias.attachment && !isWanted(placement) && isShutOut(alias));
  return [...placement.contenders.filter(isShutOut), ...aliases].flatMap((other) => other.wants.map(({ pod }) => pod));
}

function isShutOut({ reported, nodeView }: Placement): boolean {
  return !reported && nodeView.node !== undefined;
}

/** Whether a detach may be on its way, which rules out keeping the disk where it is. */
export function mayBeDetaching(placement: Placement, attachment: AttachmentFacts): boolean {
  if (attachment.record.released !== undefined) return true;
  if (!lacksItsEntry(placement, attachment)) return false;
  // A new Node lacks the entry anyway. Then only a pod, or the entry on the last Node, shows that no release had begun.
  const wasKept =
    placement.pods.some((pod) => pod.started) || finalStateOf(placement)?.attached.has(placement.volume.uniqueName);
  return relationOf(placement) === "same" || !wasKept;
}

/** This is all that a release on the ground `unmounted` leaves in the objects. */
function lacksItsEntry({ reported }: Placement, { attached, record }: AttachmentFacts): boolean {
  return attached && !record.offered && !reported;
}

/** Attached under an ID that is not this machine's, and never reported to it: an attacher read a CSINode left behind. */
export function mayBeMisaddressed(placement: Placement): boolean {
  const { attachment, reported, nodeView } = placement;
  if (!attachment?.attached || reported || !nodeView.node) return false;
  // `offered` does not show that this Node was told: it may stand for a mount that is assumed from before it.
  return relationOf(placement) === "readdressed" && !hasStartedPod(placement, nodeView.node);
}

/** It is, if nothing suggests a mount. A kubelet's list does only when no waiting pod explains it. */
export function isMisaddressed(placement: Placement): boolean {
  const { pods, inUse } = placement;
  // An earlier machine may have had the entry, and lost it by force.
  if (isAssumptionInDoubt(placement) || placement.attachment?.record.offered) return false;
  return mayBeMisaddressed(placement) && (pods.length > 0 ? !pods.some((pod) => pod.started) : !inUse);
}
