// Why a placement is not where it should be. A pod that waits for another node is explained by the placement that holds the disk.

import { aliasInTheWay, hasAliasInUse } from "../attachment/aliases.ts";
import { type CallError, Code, codeInMessage, isInUseError, isNodeFull, isThrottled } from "../attachment/calls.ts";
import {
  isRecorded,
  isWanted,
  mayBeHeldElsewhere,
  mayHold,
  podsKeptWaiting,
  wasOffered,
} from "../attachment/holding.ts";
import type { Placement } from "../attachment/placement.ts";
import { attachObstacle } from "../attachment/plans/attach-calls.ts";
import { detachObstacle } from "../attachment/plans/detach-calls.ts";
import { mayBegin } from "../attachment/plans/keep.ts";
import { isOurMachine } from "../attachment/plans/orphans.ts";
import { isPhantom } from "../attachment/plans/verify.ts";
import { groundFor } from "../evidence/grounds.ts";
import { hasOtherNodeId, holdersNode, mayBeClone, relationOf } from "../evidence/machine.ts";
import { isRefutedByKubelet, isVouchedFor } from "../evidence/operators-word.ts";
import { isMachineOff, isSilent } from "../evidence/power.ts";
import { isSeenTwice, readingsAgree } from "../evidence/readings.ts";
import { hasUnrecordedMount } from "../evidence/unrecorded-mounts.ts";
import type { AttachmentFacts } from "../facts/objects.ts";
import type { Cause } from "./cause.ts";
import { FINDING_SIGNS } from "./error-signs.ts";
import { failedCall } from "./explain-errors.ts";
import { nodeAlive } from "./explain-kubelets.ts";
import { downWithoutDriver, machineUnaccounted, machineUnidentified } from "./explain-machines.ts";
import { stillMounted } from "./explain-mounts.ts";
import * as explain from "./explanations.ts";
import type { FindingCode } from "./finding.ts";

export function causeOf(placement: Placement): Cause | undefined {
  if (placement.policy.mode === "attacher") return attacherCause(placement);
  const { node } = placement.nodeView;
  const blocksPods = isRecorded(placement) && podsKeptWaiting(placement).length > 0;
  if (placement.handsOff) {
    const lacksIt = node?.managed && !placement.reported && placement.wants.length > 0;
    return blocksPods || lacksIt ? explain.leftAlone(placement) : undefined;
  }
  if (placement.volume.kind === "unusable")
    return placement.pods.some((pod) => !pod.running) ? explain.unusable(placement) : undefined;
  if (placement.volume.kind === "legacy") return isRecorded(placement) ? explain.legacyName(placement) : undefined;
  const { orphan, readings } = placement.history;
  if (orphan && !isRecorded(placement) && placement.wants.length === 0) {
    const matters = isOurMachine(placement, orphan) || podsKeptWaiting(placement).length > 0;
    return isSeenTwice(orphan) && matters ? explain.orphan(placement, orphan.nodeId) : undefined;
  }
  if (placement.attachment?.record.orphan && !isWanted(placement) && groundFor(placement, "controller") === undefined) {
    return explain.orphan(placement, placement.attachment.nodeId ?? placement.nodeName);
  }
  if (readings?.fromCloud && readingsAgree(readings, "unlisted") && isWanted(placement))
    return explain.missingDisk(placement);
  if (hasUnrecordedMount(placement) && podsKeptWaiting(placement).length > 0) {
    if (!isWanted(placement)) return stillMounted(placement);
    if (!mayBegin(placement)) return explain.contested(placement);
  }
  if (!isRecorded(placement))
    return node && placement.wants.length > 0 && mayBegin(placement)
      ? explain.slowStep(placement, "stuck-attach")
      : undefined;
  return (
    machineCause(placement) ?? (isWanted(placement) ? keepingCause(placement, blocksPods) : leavingCause(placement))
  );
}

function attacherCause(placement: Placement): Cause | undefined {
  const { attachment, driver } = placement;
  if (!attachment || !driver) return undefined;
  const isDeleting = attachment.deletedMs !== undefined;
  if (placement.handsOff) return isDeleting || !attachment.attached ? explain.leftAlone(placement) : undefined;
  if (isDeleting)
    return hasAliasInUse(placement) ? explain.sharedWithAlias(placement) : detachCause(placement, attachment);
  if (hasOtherNodeId(placement)) return explain.otherNodeId(placement);
  return attachment.attached ? verificationCause(placement) : attachCause(placement, attachment);
}

function machineCause(placement: Placement): Cause | undefined {
  const ground = groundFor(placement);
  if (!wasOffered(placement) || ground !== undefined) return undefined;
  if (!isWanted(placement) && (isRefutedByKubelet(placement) || isTaintedWhileHeard(placement)))
    return nodeAlive(placement);
  const trouble = machineTrouble(placement);
  if (trouble) return machineUnaccounted(placement, trouble);
  if (mayBeClone(placement)) return machineUnidentified(placement);
  const isLockedOut = relationOf(placement) === "readdressed" && placement.pods.some((pod) => !pod.running);
  return isLockedOut ? explain.otherNodeId(placement) : undefined;
}

/** A provider is not asked about a machine whose kubelet is heard from, so there the taint never gets as far as a word. */
function isTaintedWhileHeard(placement: Placement): boolean {
  const node = holdersNode(placement);
  return placement.machineKey !== undefined && node?.ready === true && isVouchedFor(node) && !isSilent(placement);
}

/** What is wrong with the placement's machine, whether or not that holds the volume up. */
export function machineTrouble(placement: Placement): "node-gone" | "node-replaced" | "node-down" | undefined {
  const relation = relationOf(placement);
  if (relation === "gone") return "node-gone";
  if (relation === "replaced") return "node-replaced";
  return !placement.nodeView.node?.ready || isMachineOff(placement) ? "node-down" : undefined;
}

function keepingCause(placement: Placement, blocksPods: boolean): Cause | undefined {
  const { attachment } = placement;
  if (attachment?.deletedMs !== undefined) {
    const isOursToKeep = placement.driver && attachment.hasFinalizer && groundFor(placement) === undefined;
    return isOursToKeep ? (verificationCause(placement) ?? explain.deletedInUse(placement)) : leavingCause(placement);
  }
  if (attachment && !attachment.attached) {
    const cause = attachCause(placement, attachment);
    return cause.code === "driver-missing" && machineTrouble(placement) === "node-down"
      ? downWithoutDriver(placement)
      : cause;
  }
  if (!attachment && placement.volume.kind === "csi") return explain.slowStep(placement, "stale-node-status");
  if (isPhantom(placement)) return explain.phantom(placement);
  // An orphan elsewhere has a finding of its own.
  const isContested = mayBeHeldElsewhere(placement) && (!placement.reported || placement.contenders.some(isRecorded));
  if (blocksPods || isContested) return explain.contested(placement);
  return placement.reported ? verificationCause(placement) : explain.slowStep(placement, "unreported-attachment");
}

function leavingCause(placement: Placement): Cause {
  const { attachment } = placement;
  const isOutOfOurHands = attachment?.deletedMs !== undefined && (!placement.driver || !attachment.hasFinalizer);
  if (attachment && isOutOfOurHands) return detachCause(placement, attachment);
  // A guard also lacks a ground while Kubernetes has yet to withdraw the entry, which is no mount.
  if (groundFor(placement, "controller") === undefined) return stillMounted(placement);
  if (attachment && mayHold(placement) && aliasInTheWay(placement)) return explain.sharedWithAlias(placement);
  if (!attachment)
    return explain.slowStep(placement, placement.volume.kind === "csi" ? "stale-node-status" : "dangling-attachment");
  if (attachment.deletedMs !== undefined) return detachCause(placement, attachment);
  return !placement.driver && !attachment.attached
    ? explain.unansweredAttach(placement)
    : explain.slowStep(placement, "dangling-attachment");
}

function verificationCause(placement: Placement): Cause | undefined {
  const { failure } = placement.history;
  return failure?.call === "attach"
    ? failedCall(placement, codeOfError(placement, failure, "attach"), failure)
    : undefined;
}

function lastError(
  { history: { failure } }: Placement,
  call: "attach" | "detach",
  recorded: CallError | undefined,
): CallError | undefined {
  return failure?.call === call ? failure : recorded;
}

function attachCause(placement: Placement, attachment: AttachmentFacts): Cause {
  const { driver } = placement;
  if (driver?.reachable === false) return explain.noAttacher(placement);
  const obstacle = driver?.abilities.publishes ? attachObstacle(placement, driver) : undefined;
  if (obstacle) return failedCall(placement, obstacle.code, { message: obstacle.message });
  const error = lastError(placement, "attach", attachment.attachError);
  if (error) return failedCall(placement, codeOfError(placement, error, "attach"), error);
  return driver || attachment.hasFinalizer
    ? explain.slowStep(placement, "stuck-attach")
    : explain.noAttacher(placement);
}

function detachCause(placement: Placement, attachment: AttachmentFacts): Cause {
  const { driver, history } = placement;
  if (!attachment.hasFinalizer) return explain.foreignFinalizer(placement);
  if (driver?.reachable === false) return explain.noAttacher(placement);
  const obstacle = driver && detachObstacle(placement);
  if (obstacle) return failedCall(placement, obstacle.code, { message: obstacle.message });
  const error = lastError(placement, "detach", attachment.detachError);
  if (error) return failedCall(placement, codeOfError(placement, error, "detach"), error);
  if (driver && !attachment.attached && ["unknown", "attaching"].includes(history.phase.name)) {
    return explain.unansweredAttach(placement);
  }
  return explain.slowStep(placement, "stuck-detach");
}

/** The code that an error's text points to by itself. */
export function codeOfMessage(message: string): FindingCode | undefined {
  // Throttling comes wrapped in other errors, "not found" among them.
  return isThrottled({ message }) ? "throttled" : FINDING_SIGNS.find(([pattern]) => pattern.test(message))?.[1];
}

function codeOfError(placement: Placement, recorded: CallError, call: "attach" | "detach"): FindingCode {
  const error = { message: recorded.message, code: recorded.code ?? codeInMessage(recorded.message) };
  const sign = codeOfMessage(error.message);
  if (sign) return sign;
  if (call === "detach") {
    if (error.code !== Code.NotFound || placement.policy.mode === "attacher") return "stuck-detach";
    const relation = relationOf(placement);
    return relation === "gone" ? "node-gone" : relation === "replaced" ? "node-replaced" : "stuck-detach";
  }
  if (isNodeFull(error)) return "attach-limit";
  return isInUseError(error) && !placement.contenders.some(isRecorded) ? "orphaned-attachment" : "stuck-attach";
}
