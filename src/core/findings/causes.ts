// Why a pair is not where it should be. A pod that waits for another node is explained by the pair that holds the disk.

import { type CallError, Code, codeInMessage, isInUseError, isNodeFull, isThrottled } from "../calls.ts";
import type { AttachmentFacts } from "../cluster/facts.ts";
import { FINDING_SIGNS } from "../error-signs.ts";
import type { FindingCode } from "../finding.ts";
import { attachObstacle } from "../plans/attach-calls.ts";
import { detachObstacle } from "../plans/detach-calls.ts";
import { guardGround } from "../plans/guard.ts";
import { mayBegin } from "../plans/keep.ts";
import { isOurMachine } from "../plans/orphans.ts";
import { isPhantom } from "../plans/verify.ts";
import { holdersNode, isRefutedByKubelet, isVouchedFor } from "../rules/grounds.ts";
import { isRecorded, isWanted, mayHold, podsKeptWaiting, rivalMayHold, wasOffered } from "../rules/holding.ts";
import { hasOtherNodeId, mayBeClone, relationOf } from "../rules/machine.ts";
import { isMachineOff, isSilent } from "../rules/power.ts";
import { isSeenTwice, readingsAgree } from "../rules/readings.ts";
import { hasTwinInUse, releaseGround, twinInTheWay } from "../rules/releasing.ts";
import type { Pair } from "../rules/situation.ts";
import { hasUnrecordedMount } from "../rules/unrecorded-mounts.ts";
import type { Cause } from "./cause.ts";
import { failedCall } from "./explain-errors.ts";
import { nodeAlive } from "./explain-kubelets.ts";
import { downWithoutDriver, machineUnaccounted, machineUnidentified } from "./explain-machines.ts";
import { stillMounted } from "./explain-mounts.ts";
import * as explain from "./explanations.ts";

export function causeOf(pair: Pair): Cause | undefined {
  if (pair.policy.mode === "attacher") return attacherCause(pair);
  const { node } = pair.site;
  const blocksPods = isRecorded(pair) && podsKeptWaiting(pair).length > 0;
  if (pair.handsOff) {
    const lacksIt = node?.managed && !pair.reported && pair.wants.length > 0;
    return blocksPods || lacksIt ? explain.leftAlone(pair) : undefined;
  }
  if (pair.volume.kind === "unusable")
    return pair.pods.some((pod) => !pod.running) ? explain.unusable(pair) : undefined;
  if (pair.volume.kind === "legacy") return isRecorded(pair) ? explain.legacyName(pair) : undefined;
  const { stray, readings } = pair.history;
  if (stray && !isRecorded(pair) && pair.wants.length === 0) {
    const matters = isOurMachine(pair, stray) || podsKeptWaiting(pair).length > 0;
    return isSeenTwice(stray) && matters ? explain.orphan(pair, stray.nodeId) : undefined;
  }
  if (pair.attachment?.record.orphan && !isWanted(pair) && releaseGround(pair) === undefined) {
    return explain.orphan(pair, pair.attachment.nodeId ?? pair.nodeName);
  }
  if (readings?.fromCloud && readingsAgree(readings, "unlisted") && isWanted(pair)) return explain.missingDisk(pair);
  if (hasUnrecordedMount(pair) && podsKeptWaiting(pair).length > 0) {
    if (!isWanted(pair)) return stillMounted(pair);
    if (!mayBegin(pair)) return explain.contested(pair);
  }
  if (!isRecorded(pair))
    return node && pair.wants.length > 0 && mayBegin(pair) ? explain.slowStep(pair, "stuck-attach") : undefined;
  return machineCause(pair) ?? (isWanted(pair) ? keepingCause(pair, blocksPods) : leavingCause(pair));
}

function attacherCause(pair: Pair): Cause | undefined {
  const { attachment, driver } = pair;
  if (!attachment || !driver) return undefined;
  const isDeleting = attachment.deletedMs !== undefined;
  if (pair.handsOff) return isDeleting || !attachment.attached ? explain.leftAlone(pair) : undefined;
  if (isDeleting) return hasTwinInUse(pair) ? explain.sharedWithTwin(pair) : detachCause(pair, attachment);
  if (hasOtherNodeId(pair)) return explain.otherNodeId(pair);
  return attachment.attached ? verificationCause(pair) : attachCause(pair, attachment);
}

function machineCause(pair: Pair): Cause | undefined {
  const ground = pair.policy.mode === "guard" ? guardGround(pair) : releaseGround(pair);
  if (!wasOffered(pair) || ground !== undefined) return undefined;
  if (!isWanted(pair) && (isRefutedByKubelet(pair) || isTaintedWhileHeard(pair))) return nodeAlive(pair);
  const trouble = machineTrouble(pair);
  if (trouble) return machineUnaccounted(pair, trouble);
  if (mayBeClone(pair)) return machineUnidentified(pair);
  const isLockedOut = relationOf(pair) === "readdressed" && pair.pods.some((pod) => !pod.running);
  return isLockedOut ? explain.otherNodeId(pair) : undefined;
}

/** A provider is not asked about a machine whose kubelet is heard from, so there the taint never gets as far as a word. */
function isTaintedWhileHeard(pair: Pair): boolean {
  const node = holdersNode(pair);
  return pair.machineKey !== undefined && node?.ready === true && isVouchedFor(node) && !isSilent(pair);
}

/** What is wrong with the pair's machine, whether or not that holds the volume up. */
export function machineTrouble(pair: Pair): "node-gone" | "node-replaced" | "node-down" | undefined {
  const relation = relationOf(pair);
  if (relation === "gone") return "node-gone";
  if (relation === "replaced") return "node-replaced";
  return !pair.site.node?.ready || isMachineOff(pair) ? "node-down" : undefined;
}

function keepingCause(pair: Pair, blocksPods: boolean): Cause | undefined {
  const { attachment } = pair;
  if (attachment?.deletedMs !== undefined) {
    const isOursToKeep = pair.driver && attachment.claimed && releaseGround(pair) === undefined;
    return isOursToKeep ? (verificationCause(pair) ?? explain.deletedInUse(pair)) : leavingCause(pair);
  }
  if (attachment && !attachment.attached) {
    const cause = attachCause(pair, attachment);
    return cause.code === "driver-missing" && machineTrouble(pair) === "node-down" ? downWithoutDriver(pair) : cause;
  }
  if (!attachment && pair.volume.kind === "csi") return explain.slowStep(pair, "stale-node-status");
  if (isPhantom(pair)) return explain.phantom(pair);
  // An orphan elsewhere has a finding of its own.
  const isContested = rivalMayHold(pair) && (!pair.reported || pair.rivals.some(isRecorded));
  if (blocksPods || isContested) return explain.contested(pair);
  return pair.reported ? verificationCause(pair) : explain.slowStep(pair, "unreported-attachment");
}

function leavingCause(pair: Pair): Cause {
  const { attachment } = pair;
  const isOutOfOurHands = attachment?.deletedMs !== undefined && (!pair.driver || !attachment.claimed);
  if (attachment && isOutOfOurHands) return detachCause(pair, attachment);
  if (releaseGround(pair) === undefined) return stillMounted(pair);
  if (attachment && mayHold(pair) && twinInTheWay(pair)) return explain.sharedWithTwin(pair);
  if (!attachment)
    return explain.slowStep(pair, pair.volume.kind === "csi" ? "stale-node-status" : "dangling-attachment");
  if (attachment.deletedMs !== undefined) return detachCause(pair, attachment);
  return !pair.driver && !attachment.attached
    ? explain.unansweredAttach(pair)
    : explain.slowStep(pair, "dangling-attachment");
}

function verificationCause(pair: Pair): Cause | undefined {
  const { failure } = pair.history;
  return failure?.call === "attach" ? failedCall(pair, codeOfError(pair, failure, "attach"), failure) : undefined;
}

function lastError(
  { history: { failure } }: Pair,
  call: "attach" | "detach",
  recorded: CallError | undefined,
): CallError | undefined {
  return failure?.call === call ? failure : recorded;
}

function attachCause(pair: Pair, attachment: AttachmentFacts): Cause {
  const { driver } = pair;
  if (driver?.reachable === false) return explain.noAttacher(pair);
  const obstacle = driver?.abilities.publishes ? attachObstacle(pair, driver) : undefined;
  if (obstacle) return failedCall(pair, obstacle.code, { message: obstacle.message });
  const error = lastError(pair, "attach", attachment.attachError);
  if (error) return failedCall(pair, codeOfError(pair, error, "attach"), error);
  return driver || attachment.claimed ? explain.slowStep(pair, "stuck-attach") : explain.noAttacher(pair);
}

function detachCause(pair: Pair, attachment: AttachmentFacts): Cause {
  const { driver, history } = pair;
  if (!attachment.claimed) return explain.foreignFinalizer(pair);
  if (driver?.reachable === false) return explain.noAttacher(pair);
  const obstacle = driver && detachObstacle(pair);
  if (obstacle) return failedCall(pair, obstacle.code, { message: obstacle.message });
  const error = lastError(pair, "detach", attachment.detachError);
  if (error) return failedCall(pair, codeOfError(pair, error, "detach"), error);
  if (driver && !attachment.attached && ["unknown", "unanswered"].includes(history.attach.state)) {
    return explain.unansweredAttach(pair);
  }
  return explain.slowStep(pair, "stuck-detach");
}

/** The code that an error's text points to by itself. */
export function codeOfMessage(message: string): FindingCode | undefined {
  // Throttling comes wrapped in other errors, "not found" among them.
  return isThrottled({ message }) ? "throttled" : FINDING_SIGNS.find(([pattern]) => pattern.test(message))?.[1];
}

function codeOfError(pair: Pair, recorded: CallError, call: "attach" | "detach"): FindingCode {
  const error = { message: recorded.message, code: recorded.code ?? codeInMessage(recorded.message) };
  const sign = codeOfMessage(error.message);
  if (sign) return sign;
  if (call === "detach") {
    if (error.code !== Code.NotFound || pair.policy.mode === "attacher") return "stuck-detach";
    const relation = relationOf(pair);
    return relation === "gone" ? "node-gone" : relation === "replaced" ? "node-replaced" : "stuck-detach";
  }
  if (isNodeFull(error)) return "attach-limit";
  return isInUseError(error) && !pair.rivals.some(isRecorded) ? "orphaned-attachment" : "stuck-attach";
}
