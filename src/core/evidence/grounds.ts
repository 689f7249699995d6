// The grounds on which a volume may be taken from a machine. Nothing is detached without one.

import { wasOffered } from "../attachment/holding.ts";
import type { Placement } from "../attachment/placement.ts";
import type { NodeFacts, Waiting } from "../facts/objects.ts";
import { detachCutsOff } from "../volumes/cut-off.ts";
import { isTaintedByAzure } from "./clouds/azure-taints.ts";
import { mayBeForgotten } from "./forgetting.ts";
import type { Ground } from "./ground.ts";
import { hasOutlivedItsNode, hasOwnHeartbeat, isKubeletAlive } from "./heartbeat.ts";
import { finalStateOf, isOriginalNode, isOtherHardware, mayBeClone, recordedMachine, relationOf } from "./machine.ts";
import { isMounted, isMountedNowhere } from "./mounts.ts";
import { isMachineOff, isPowerFresh, isSilent, readsSuccessor } from "./power.ts";
import { cloudCovers, READINGS_APART_MS, readingsAgree } from "./readings.ts";
import { providerAllows } from "./refutation.ts";
import { wasJustSeenOff } from "./relayed-reading.ts";

const FREE_WHILE_IN_USE_MS = 300_000;
const GONE_REASON = "node-gone";

/** The Node of the machine that has the volume, while there is one. */
export function holdersNode(placement: Placement): NodeFacts | undefined {
  return relationOf(placement) === "replaced" ? undefined : placement.nodeView.node;
}

/** The ground that holds now, or will once the placement's `volumesAttached` entry is withdrawn. */
export function groundFor(placement: Placement): Ground | undefined {
  if (placement.attachment?.record.orphan)
    return orphanGround(placement) ?? (isAlreadyFree(placement) ? "already-free" : undefined);
  if (!wasOffered(placement)) return "never-offered";
  if (mayBeMountedUnderNewId(placement)) {
    const hasWord = isVouchedFor(placement.nodeView.node) && providerAllows("out-of-service", placement);
    return hasWord && !isKubeletAlive(placement) ? "operators-word" : undefined;
  }
  if (isUnmounted(placement) && !mayBeClone(placement)) return "unmounted";
  if (isMachineOff(placement) || wasJustSeenOff(placement)) return "machine-off";
  if (hasOperatorsWord(placement)) return "operators-word";
  // Some drivers list a volume as unpublished while its old machine still reaches the storage.
  if (isAlreadyFree(placement) && detachCutsOff(placement.volume)) return "already-free";
  return hasTimerRun(placement) ? "timer" : undefined;
}

/** A person may have attached and mounted it by hand, which no kubelet would list. */
export function orphanGround(placement: Placement): Ground | undefined {
  if (isMachineOff(placement)) return "machine-off";
  const isLive = holdersNode(placement)?.ready === true && !isSilent(placement);
  return isLive && !placement.inUse && (placement.policy.freeOrphans || isMountedNowhere(placement))
    ? "unmounted"
    : undefined;
}

/** Only the node ID says that the machine was replaced, and its kubelet uses the volume with no pod to explain it. */
function mayBeMountedUnderNewId(placement: Placement): boolean {
  const { node } = placement.nodeView;
  if (!node?.ready || !placement.inUse || placement.pods.length > 0 || relationOf(placement) !== "replaced")
    return false;
  return isOriginalNode(placement, node) && !isOtherHardware(recordedMachine(placement), node.machine);
}

function isUnmounted(placement: Placement): boolean {
  if (isMounted(placement)) return false;
  const node = holdersNode(placement);
  // A kubelet that has just registered again lists nothing until it has looked at its mounts.
  if (node)
    return !placement.inUse && (node.ready || isOriginalNode(placement, node)) && !mayBeForgotten(placement, node);
  const { volume, nodeView, history } = placement;
  const finalState = finalStateOf(placement);
  if (finalState && !finalState.inUse.has(volume.uniqueName) && !mayBeForgotten(placement, finalState)) return true;
  // A kubelet lists what it waits for too. With no entry and no mark, it was never told that it could mount.
  const { machine, offered } = placement.attachment?.record ?? {};
  if (machine === undefined || offered || placement.policy.mode !== "controller") return false;
  // A Node that passes to another machine keeps its entries.
  const itsNode = nodeView.node && isOriginalNode(placement, nodeView.node) ? nodeView.node : finalState;
  return itsNode ? !itsNode.attached.has(volume.uniqueName) : history.isNeverReported;
}

/** The person who runs this pass has said so, and its Lease bears them out even if the Node still looks ready. */
export function isVouchedOff(placement: Placement): boolean {
  return placement.policy.pass?.nodeIsOff === placement.nodeName && providerAllows("off", placement);
}

export function hasOperatorsWord(placement: Placement): boolean {
  return isSaidToBeOff(placement) && !isRefutedByKubelet(placement);
}

/** Someone has said that the machine is off, and its kubelet may be alive. */
export function isRefutedByKubelet(placement: Placement): boolean {
  return (
    isSaidToBeOff(placement) && !isVouchedOff(placement) && hasOwnHeartbeat(placement) && isKubeletAlive(placement)
  );
}

export function isSaidToBeOff(placement: Placement): boolean {
  const { node } = placement.nodeView;
  const own = holdersNode(placement);
  const isMarked =
    placement.attachment?.record.nodeIsOff && (providerAllows("off", placement) || readsSuccessor(placement));
  if (isMarked && (!own?.ready || isVouchedOff(placement))) return true;
  if (!providerAllows("out-of-service", placement)) return false;
  if (own && !mayBeClone(placement)) return isVouchedFor(own);
  // A taint on a new Node object speaks of the new machine.
  if (node && isOriginalNode(placement, node)) return isVouchedFor(node);
  return isVouchedFor(finalStateOf(placement)) && !own && !hasOutlivedItsNode(placement);
}

/** Azure's controller taints hibernated machines too, so its taint is nobody's word. */
export function isVouchedFor(node: NodeFacts | undefined): boolean {
  return node?.outOfService === true && !isTaintedByAzure(node);
}

/** How long readings must agree before the disk counts as free. */
export function freeSpanMs(placement: Placement): number {
  return placement.inUse && holdersNode(placement)?.ready && !isMachineOff(placement)
    ? FREE_WHILE_IN_USE_MS
    : READINGS_APART_MS;
}

export function isAlreadyFree(placement: Placement): boolean {
  const { phase, readings } = placement.history;
  return phase.name !== "attaching" && readingsAgree(readings, "detached", freeSpanMs(placement));
}

export function timerCovers({ volume, driver, policy, machineKey, attachment }: Placement): boolean {
  if (machineKey !== undefined || policy.mode !== "controller") return false;
  if (!detachCutsOff(volume) || driver?.abilities.publishes === false) return false;
  // Marked attached with no call made: deleting the object would cut nobody off.
  if (attachment?.attached && !attachment.hasFinalizer && attachment.nodeId === undefined) return false;
  return Number.isFinite(policy.forceDetachAfterMs) && !policy.neverForceDetachDrivers.includes(volume.driver);
}

function unreadyReason(node: NodeFacts): string | undefined {
  return node.ready ? undefined : `${node.uid}/${node.readyChangedAt}`;
}

/** The mark that an unwanted attachment should carry while its timer runs. */
export function timerMark(placement: Placement): Waiting | undefined {
  if (!timerCovers(placement)) return undefined;
  const node = holdersNode(placement);
  const waitReason = node ? unreadyReason(node) : GONE_REASON;
  if (waitReason === undefined) return undefined;
  // An entry with no object has nowhere to keep a mark, so its timer starts again with the process.
  const remembered = placement.history.waitReason && {
    sinceMs: placement.history.waitReason.sinceMs,
    waitReason: placement.history.waitReason.name,
  };
  const marked = placement.attachment ? placement.attachment.record.waiting : remembered;
  if (marked?.waitReason === waitReason) return marked;
  const finalState = node ? undefined : finalStateOf(placement);
  const ranOn = marked !== undefined && finalState !== undefined && unreadyReason(finalState) === marked.waitReason;
  return { sinceMs: ranOn ? marked.sinceMs : placement.nowMs, waitReason };
}

export function timerEndsAt(placement: Placement): number | undefined {
  const mark = timerMark(placement);
  return mark && mark.sinceMs + placement.policy.forceDetachAfterMs;
}

export function hasTimerRun(placement: Placement): boolean {
  return (timerEndsAt(placement) ?? Number.POSITIVE_INFINITY) <= placement.nowMs;
}

/** Whether a driver's NOT_FOUND completes a detach. By itself it may mean no more than a wrong region. */
export function believesNotFound(placement: Placement, isRepeated: boolean): boolean {
  // A stopped machine keeps its disks, so there the cloud is asked instead.
  const keepsDisks = placement.power?.power === "stopped" && cloudCovers(placement);
  const isOff = ((isMachineOff(placement) && isPowerFresh(placement)) || wasJustSeenOff(placement)) && !keepsDisks;
  return hasOperatorsWord(placement) || isOff || (isRepeated && !holdersNode(placement) && hasTimerRun(placement));
}

/** Whether nothing but a step of the controller's own can undo the ground. */
export function isLasting(ground: Ground): boolean {
  return ground === "unmounted" || ground === "never-offered";
}
