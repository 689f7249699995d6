// May this disk be taken from this machine, and on what ground? Nothing is detached without one.

import { isMisaddressed, isWanted, mayBeDetaching, wasOffered } from "../attachment/holding.ts";
import type { Placement, Policy } from "../attachment/placement.ts";
import { detachCutsOff } from "../volumes/cut-off.ts";
import { isAlreadyFree } from "./already-free.ts";
import type { Ground } from "./ground.ts";
import { isKubeletAlive } from "./heartbeat.ts";
import {
  holdersNode,
  isAssumptionInDoubt,
  isPassedOn,
  isUnknownMachine,
  lastNodeId,
  mayBeClone,
  mayBeOtherMachine,
  nodeIdInheritedAt,
  recordedMachine,
  relationOf,
} from "./machine.ts";
import { isMounted, isMountedNowhere } from "./mounts.ts";
import { hasOperatorsWord, isVouchedFor } from "./operators-word.ts";
import { isMachineOff, isSilent } from "./power.ts";
import { providerAllows } from "./refutation.ts";
import { wasJustSeenOff } from "./relayed-reading.ts";
import { hasTimerRun } from "./timer.ts";
import { isListedNowhere, isUnmounted, lastKnownNode, mayBeMountedUnderNewId } from "./unmounted.ts";

type Mode = Policy["mode"];
type Rule = readonly [ground: Ground, holds: (placement: Placement) => boolean];

/** For each mode, the grounds in the order in which they are tried. */
const RULES: Readonly<Record<Mode, readonly Rule[]>> = {
  controller: [
    ["never-offered", (placement) => !wasOffered(placement)],
    ["unmounted", isUnmounted],
    ["machine-off", (placement) => isMachineOff(placement) || wasJustSeenOff(placement)],
    ["operators-word", hasOperatorsWord],
    // Some drivers list a volume as unpublished while its old machine still reaches the storage.
    ["already-free", (placement) => isAlreadyFree(placement) && detachCutsOff(placement.volume)],
    ["timer", hasTimerRun],
  ],
  // A guard leaves unmounted volumes to Kubernetes for a while, so the grounds that need no such wait come first.
  guard: [
    ["machine-off", isMachineOff],
    ["operators-word", hasOperatorsWord],
    ["unmounted", isListedNowhere],
    [
      "never-offered",
      (placement) => !wasOffered(placement) && (!lastKnownNode(placement) || wasNeverAskedFor(placement)),
    ],
  ],
  // An attacher acts on another controller's decision.
  attacher: [],
};

/** No attacher has taken the object up, so its deletion detaches nothing, whatever a deleted Node listed. */
function wasNeverAskedFor({ attachment, inUse }: Placement): boolean {
  return attachment?.hasFinalizer === false && attachment.nodeId === undefined && !inUse;
}

/** The ground that lets the disk go now, or will once its `volumesAttached` entry is withdrawn. */
export function groundFor(placement: Placement, mode: Mode = placement.policy.mode): Ground | undefined {
  if (mode === "guard") return mustGuardLeave(placement) ? undefined : presentGround(placement, mode);
  if (isMisaddressed(placement) && !isMounted(placement)) return "unmounted";
  const isInService = isWanted(placement) && wasOffered(placement);
  return standingGround(placement) ?? (isInService ? undefined : presentGround(placement, mode));
}

/** What the evidence allows, whether or not a pod wants the disk. */
function presentGround(placement: Placement, mode: Mode): Ground | undefined {
  if (placement.attachment?.record.orphan)
    return orphanGround(placement) ?? (mode === "controller" && isAlreadyFree(placement) ? "already-free" : undefined);
  if (mode === "controller" && wasOffered(placement) && mayBeMountedUnderNewId(placement)) {
    // A taint speaks only of the machine that has the Node.
    if (isUnknownMachine(recordedMachine(placement))) return undefined;
    const hasWord = isVouchedFor(placement.nodeView.node) && providerAllows("out-of-service", placement);
    return hasWord && !isKubeletAlive(placement) ? "operators-word" : undefined;
  }
  return RULES[mode].find(([, holds]) => holds(placement))?.[0];
}

/** A person may have attached and mounted it by hand, which no kubelet would list. */
export function orphanGround(placement: Placement): Ground | undefined {
  if (isMachineOff(placement)) return "machine-off";
  // Under an inherited ID, the Node is not the machine that has the disk.
  if (nodeIdInheritedAt(placement) !== undefined) return undefined;
  const isLive = holdersNode(placement)?.ready === true && !isSilent(placement);
  return isLive && !placement.inUse && (placement.policy.freeOrphans || isMountedNowhere(placement))
    ? "unmounted"
    : undefined;
}

/** A guard can neither withdraw an entry nor hold an attach back, so it keeps clear of any disk that may be needed. */
function mustGuardLeave(placement: Placement): boolean {
  const { attachment, aliases, inUse } = placement;
  if (isWanted(placement) || aliases.some((alias) => isWanted(alias) || alias.handsOff)) return true;
  if (attachment?.record.orphan) return placement.reported;
  // Where the ID is the node's name, a detach would address the new machine.
  const mayBeAnothers = mayBeOtherMachine(placement) && !mayBeClone(placement) && !isPassedOn(placement, "guard");
  const isAnothers = relationOf(placement) === "replaced" || mayBeAnothers;
  return isAnothers && inUse && attachment?.nodeId === lastNodeId(placement);
}

/**
 * The ground of a release that is under way. No mount can begin once the VolumeAttachment is being deleted, so
 * `unmounted` lasts, even if a pod returns and makes the kubelet list the volume again. That pod gets it after the detach.
 */
function standingGround(placement: Placement): Ground | undefined {
  const { attachment } = placement;
  if (attachment?.deletedMs === undefined || placement.reported || isMounted(placement)) return undefined;
  const { released, orphan } = attachment.record;
  // What a person mounted by hand can come back at any boot, and no kubelet would say so.
  if (orphan && (!isWanted(placement) || placement.state.isDetachUnsent)) return undefined;
  const node = mayBeClone(placement) ? undefined : holdersNode(placement);
  if (placement.state.release?.ground === "unmounted" || released?.ground === "unmounted") return "unmounted";
  if (isAssumptionInDoubt(placement)) return undefined;
  // A forced release may have left a mount behind, but not one that outlives a reboot.
  if (!orphan && released?.bootId && node?.bootId && node.bootId !== released.bootId) return "unmounted";
  if (!isWanted(placement) || !mayBeDetaching(placement, attachment)) return undefined;
  if (!released && relationOf(placement) === "same" && !placement.pods.some((pod) => pod.started)) return "unmounted";
  const ground = presentGround(placement, "controller");
  return ground === "unmounted" || ground === "already-free" ? ground : undefined;
}
