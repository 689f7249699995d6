// What a placement is waiting for. This is asked of every placement on every decision, so it is cheap and has no words.
// A pod that waits for another node is explained by the placement that holds the disk.

import { aliasInTheWay, hasAliasInUse } from "../attachment/aliases.ts";
import { type CallError, Code, codeInMessage, isThrottled } from "../attachment/calls.ts";
import {
  attachMayBePending,
  isRecorded,
  isWanted,
  mayBeHeldElsewhere,
  mayBeMisaddressed,
  mayHold,
  podsKeptWaiting,
  wasOffered,
} from "../attachment/holding.ts";
import type { Placement } from "../attachment/placement.ts";
import { attachObstacle, type Obstacle } from "../attachment/plans/attach-calls.ts";
import { detachObstacle } from "../attachment/plans/detach-calls.ts";
import { mayBegin } from "../attachment/plans/keep.ts";
import { isOurMachine } from "../attachment/plans/orphans.ts";
import { isPhantom } from "../attachment/plans/verify.ts";
import { groundFor } from "../evidence/grounds.ts";
import { hasOtherNodeId, holdersNode, isAssumptionInDoubt, mayBeClone, relationOf } from "../evidence/machine.ts";
import { isReportedIdle } from "../evidence/mounts.ts";
import { isRefutedByKubelet, isVouchedFor } from "../evidence/operators-word.ts";
import { isMachineOff, isSilent } from "../evidence/power.ts";
import { isSeenTwice, readingsAgree } from "../evidence/readings.ts";
import { awaitsSignOfLife } from "../evidence/unmounted.ts";
import { hasUnrecordedMount } from "../evidence/unrecorded-mounts.ts";
import type { AttachmentFacts } from "../facts/objects.ts";
import { codeOfMessage, type ErrorCause, HELD_ELSEWHERE, NO_SLOT } from "./error-signs.ts";

export type Wait =
  | "left-alone"
  | "unusable-source"
  | "in-tree-name"
  | "orphan"
  | "no-disk"
  /** No ground for release, and the machine is deleted, replaced or silent. */
  | "machine"
  /** No ground for release, because a live kubelet contradicts an operator. */
  | "live-kubelet"
  /** The machine is only assumed, and its kubelet has not been seen to renew its Lease. */
  | "unheard-kubelet"
  | "possible-clone"
  | "new-node-id"
  | "attach-not-begun"
  | "attach"
  /** Attached, but repeating the attach to verify it fails. */
  | "verify"
  | "unanswered-attach"
  | "no-record"
  | "phantom"
  | "other-node"
  /** Attached, and not in `volumesAttached`. */
  | "report"
  | "unmount"
  | "alias"
  /** It may go, and its detach has not begun. */
  | "release"
  | "deleted-in-use"
  | "foreign-finalizer"
  | "detach";

export type MachineTrouble = "gone" | "replaced" | "down";

/** Whether or not it holds the volume up. */
export function machineTrouble(placement: Placement): MachineTrouble | undefined {
  const relation = relationOf(placement);
  if (relation === "gone" || relation === "replaced") return relation;
  return !placement.nodeView.node?.ready || isMachineOff(placement) ? "down" : undefined;
}

/** Undefined when the placement is where it should be. */
export function waitOf(placement: Placement): Wait | undefined {
  if (placement.policy.mode === "attacher") return waitOfAttacher(placement);
  const { nodeView, volume, wants, attachment } = placement;
  const blocksPods = isRecorded(placement) && podsKeptWaiting(placement).length > 0;
  if (placement.handsOff) {
    const lacksIt = nodeView.node?.managed && !placement.reported && wants.length > 0;
    const keepsOut = hasUnrecordedMount(placement) && podsKeptWaiting(placement).length > 0;
    return blocksPods || keepsOut || lacksIt ? "left-alone" : undefined;
  }
  if (volume.kind === "unusable") return placement.pods.some((pod) => !pod.running) ? "unusable-source" : undefined;
  if (volume.kind === "legacy") return isRecorded(placement) ? "in-tree-name" : undefined;
  const { orphan, readings } = placement.state;
  if (orphan && !isRecorded(placement) && (wants.length === 0 || !mayBegin(placement))) {
    const matters = isOurMachine(placement, orphan) || wants.length > 0 || podsKeptWaiting(placement).length > 0;
    return isSeenTwice(orphan) && matters ? "orphan" : undefined;
  }
  if (attachment?.record.orphan && !isWanted(placement) && groundFor(placement, "controller") === undefined) {
    // A failed detach is tried again whenever the agent renews its word, and is the cause in between too.
    const isRetried = attachment.detachError && isReportedIdle(placement) && !machineTrouble(placement);
    return isRetried ? "detach" : "orphan";
  }
  const isUnlisted = readings?.fromCloud && readingsAgree(readings, "unlisted");
  if (isUnlisted && isWanted(placement) && !isThrottled({ message: recordedError(placement) ?? "" })) return "no-disk";
  if (hasUnrecordedMount(placement) && podsKeptWaiting(placement).length > 0) {
    if (!isWanted(placement)) return "unmount";
    if (!mayBegin(placement)) return "other-node";
  }
  if (placement.state.owedHolder && !nodeView.node) return "machine";
  if (!isRecorded(placement))
    return nodeView.node && wants.length > 0 && mayBegin(placement) ? "attach-not-begun" : undefined;
  return (
    waitForMachine(placement) ?? (isWanted(placement) ? waitToKeep(placement, blocksPods) : waitToLeave(placement))
  );
}

function waitOfAttacher(placement: Placement): Wait | undefined {
  const { attachment, driver } = placement;
  if (!attachment || !driver) return undefined;
  const isDeleting = attachment.deletedMs !== undefined;
  if (placement.handsOff) return isDeleting || !attachment.attached ? "left-alone" : undefined;
  if (isDeleting) return hasAliasInUse(placement) ? "alias" : waitToDetach(placement, attachment);
  if (hasOtherNodeId(placement)) return "new-node-id";
  return attachment.attached ? waitToVerify(placement) : "attach";
}

function waitForMachine(placement: Placement): Wait | undefined {
  if (!wasOffered(placement)) return undefined;
  const ground = groundFor(placement);
  // Each step on the timer needs a reading of the node's pods, and each on an operator's word one of the Lease.
  if (ground === "timer" && placement.state.retries["read-node-pods"]) return "machine";
  if (ground) return ground === "operators-word" && placement.state.retries["read-lease"] ? "live-kubelet" : undefined;
  if (!isWanted(placement) && (isRefutedByKubelet(placement) || isTaintedWhileHeard(placement))) return "live-kubelet";
  if (machineTrouble(placement)) return "machine";
  // With no CSINode at all, as in a dump without them, pods that have their volume wait for nothing.
  const isServed = isWanted(placement) && placement.reported && placement.pods.every((pod) => pod.running);
  const awaitsId = mayBeClone(placement) || (isAssumptionInDoubt(placement) && !hasOtherNodeId(placement));
  if (awaitsId && (placement.nodeView.csiNode || !isServed)) return "possible-clone";
  const isLockedOut = relationOf(placement) === "readdressed" && placement.pods.some((pod) => !pod.running);
  // A mount that the Node lists, or a detach that another attacher has been asked for, waits whatever the node ID.
  const { attachment, inUse, driver } = placement;
  const isHandedOver = attachment?.deletedMs !== undefined && !driver;
  const isLeaving = attachment?.record.offered && !isWanted(placement) && (inUse || isHandedOver);
  if (isLockedOut || (mayBeMisaddressed(placement) && !isLeaving)) return "new-node-id";
  const { node } = placement.nodeView;
  return node && !isWanted(placement) && !inUse && awaitsSignOfLife(placement, node) ? "unheard-kubelet" : undefined;
}

/** With a provider, the taint counts only after its answer, and it is not asked while the kubelet is heard from. */
function isTaintedWhileHeard(placement: Placement): boolean {
  const node = holdersNode(placement);
  return placement.machineKey !== undefined && node?.ready === true && isVouchedFor(node) && !isSilent(placement);
}

function waitToKeep(placement: Placement, blocksPods: boolean): Wait | undefined {
  const { attachment } = placement;
  if (attachment?.deletedMs !== undefined) {
    const isOursToKeep = placement.driver && attachment.hasFinalizer && groundFor(placement) === undefined;
    return isOursToKeep ? (waitToVerify(placement) ?? "deleted-in-use") : waitToLeave(placement);
  }
  if (attachment && !attachment.attached) return "attach";
  if (!attachment && placement.volume.kind === "csi") return "no-record";
  if (isPhantom(placement)) return "phantom";
  // An orphan elsewhere has a finding of its own.
  const isContested = mayBeHeldElsewhere(placement) && (!placement.reported || placement.contenders.some(isRecorded));
  if (blocksPods || isContested) return "other-node";
  return placement.reported ? waitToVerify(placement) : "report";
}

function waitToLeave(placement: Placement): Wait {
  const { attachment } = placement;
  const isOutOfOurHands = attachment?.deletedMs !== undefined && (!placement.driver || !attachment.hasFinalizer);
  if (attachment && isOutOfOurHands) return waitToDetach(placement, attachment);
  // Ask as a controller: a guard also lacks a ground until Kubernetes withdraws the entry, even with nothing mounted.
  if (groundFor(placement, "controller") === undefined) return "unmount";
  if (!attachment) return placement.volume.kind === "csi" ? "no-record" : "release";
  if (mayHold(placement) && aliasInTheWay(placement)) return "alias";
  if (attachment.deletedMs !== undefined) return waitToDetach(placement, attachment);
  return !placement.driver && !attachment.attached ? "unanswered-attach" : "release";
}

function waitToVerify(placement: Placement): Wait | undefined {
  return ownFailure(placement, "attach") && "verify";
}

function waitToDetach(placement: Placement, attachment: AttachmentFacts): Wait {
  if (!attachment.hasFinalizer) return "foreign-finalizer";
  const mayLand = placement.driver?.reachable && attachMayBePending(placement);
  return mayLand && !failureOf(placement, "detach") ? "unanswered-attach" : "detach";
}

/** A call that has failed, or that cannot be made. */
export interface FailedCall extends CallError {
  readonly cause: ErrorCause | undefined;
}

function ownFailure({ state: { failure } }: Placement, call: "attach" | "detach"): CallError | undefined {
  return failure?.call === call ? failure : undefined;
}

/** The error on the VolumeAttachment, if it is about what the object now asks for. */
export function recordedError({ attachment }: Placement): string | undefined {
  if (attachment?.deletedMs !== undefined) return attachment.detachError?.message;
  return attachment?.attached ? undefined : attachment?.attachError?.message;
}

export function failureOf(placement: Placement, wait: Wait | undefined): FailedCall | undefined {
  const { driver, attachment } = placement;
  const isCalling = (wait === "attach" || wait === "detach") && driver?.reachable !== false;
  if (!isCalling && wait !== "verify") return undefined;
  const call = wait === "detach" ? "detach" : "attach";
  let obstacle: Obstacle | undefined;
  if (driver && call === "detach") obstacle = detachObstacle(placement);
  else if (driver?.abilities.publishes) obstacle = attachObstacle(placement, driver);
  if (obstacle) return { message: obstacle.message, cause: obstacle.code };
  const recorded = call === "attach" ? attachment?.attachError : attachment?.detachError;
  return withCause(placement, ownFailure(placement, call) ?? recorded, call);
}

function withCause(
  placement: Placement,
  error: CallError | undefined,
  call: "attach" | "detach",
): FailedCall | undefined {
  if (!error) return undefined;
  const coded = { message: error.message, code: error.code ?? codeInMessage(error.message) };
  const cause = codeOfMessage(error.message);
  if (cause || call === "detach") return { ...coded, cause };
  if (NO_SLOT.test(error.message)) return { ...coded, cause: "attach-limit" };
  if (coded.code === Code.ResourceExhausted) return { ...coded, cause: "throttled" };
  const isOrphan = HELD_ELSEWHERE.test(error.message) && !placement.contenders.some(isRecorded);
  return { ...coded, cause: isOrphan ? "orphaned-attachment" : undefined };
}
