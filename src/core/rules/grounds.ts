// The grounds on which a volume may be taken from a machine. Nothing is detached without one.

import { isTaintedByAzure } from "../clouds/azure-taints.ts";
import type { NodeFacts, Waiting } from "../cluster/facts.ts";
import type { Ground } from "../ground.ts";
import { detachCutsOff } from "../volumes/cut-off.ts";
import { mayBeForgotten } from "./forgetting.ts";
import { hasOutlivedItsNode, hasOwnHeartbeat, isKubeletAlive } from "./heartbeat.ts";
import { wasOffered } from "./holding.ts";
import { finalStateOf, isOriginalNode, isOtherHardware, mayBeClone, recordedMachine, relationOf } from "./machine.ts";
import { isMounted, isMountedNowhere } from "./mounts.ts";
import { isMachineOff, isPowerFresh, isSilent, readsSuccessor } from "./power.ts";
import { cloudCovers, READINGS_APART_MS, readingsAgree } from "./readings.ts";
import { providerAllows } from "./refutation.ts";
import { wasJustSeenOff } from "./relayed-reading.ts";
import type { Pair } from "./situation.ts";

const FREE_WHILE_IN_USE_MS = 300_000;
const GONE_SPELL = "node-gone";

/** The Node of the machine that has the volume, while there is one. */
export function holdersNode(pair: Pair): NodeFacts | undefined {
  return relationOf(pair) === "replaced" ? undefined : pair.site.node;
}

/** The ground that holds now, or will once the pair's `volumesAttached` entry is withdrawn. */
export function groundFor(pair: Pair): Ground | undefined {
  if (pair.attachment?.record.orphan) return orphanGround(pair) ?? (isAlreadyFree(pair) ? "already-free" : undefined);
  if (!wasOffered(pair)) return "never-offered";
  if (mayBeMountedUnderNewId(pair)) {
    const hasWord = isVouchedFor(pair.site.node) && providerAllows("out-of-service", pair);
    return hasWord && !isKubeletAlive(pair) ? "operators-word" : undefined;
  }
  if (isUnmounted(pair) && !mayBeClone(pair)) return "unmounted";
  if (isMachineOff(pair) || wasJustSeenOff(pair)) return "machine-off";
  if (hasOperatorsWord(pair)) return "operators-word";
  // Some drivers list a volume as unpublished while its old machine still reaches the storage.
  if (isAlreadyFree(pair) && detachCutsOff(pair.volume)) return "already-free";
  return hasTimerRun(pair) ? "timer" : undefined;
}

/** A person may have attached and mounted it by hand, which no kubelet would list. */
export function orphanGround(pair: Pair): Ground | undefined {
  if (isMachineOff(pair)) return "machine-off";
  const isLive = holdersNode(pair)?.ready === true && !isSilent(pair);
  return isLive && !pair.inUse && (pair.policy.freeOrphans || isMountedNowhere(pair)) ? "unmounted" : undefined;
}

/** Only the node ID says that the machine was replaced, and its kubelet uses the volume with no pod to explain it. */
function mayBeMountedUnderNewId(pair: Pair): boolean {
  const { node } = pair.site;
  if (!node?.ready || !pair.inUse || pair.pods.length > 0 || relationOf(pair) !== "replaced") return false;
  return isOriginalNode(pair, node) && !isOtherHardware(recordedMachine(pair), node.machine);
}

function isUnmounted(pair: Pair): boolean {
  if (isMounted(pair)) return false;
  const node = holdersNode(pair);
  // A kubelet that has just registered again lists nothing until it has looked at its mounts.
  if (node) return !pair.inUse && (node.ready || isOriginalNode(pair, node)) && !mayBeForgotten(pair, node);
  const { volume, site, history } = pair;
  const finalState = finalStateOf(pair);
  if (finalState && !finalState.inUse.has(volume.uniqueName) && !mayBeForgotten(pair, finalState)) return true;
  // A kubelet lists what it waits for too. With no entry and no mark, it was never told that it could mount.
  const { machine, offered } = pair.attachment?.record ?? {};
  if (machine === undefined || offered || pair.policy.mode !== "controller") return false;
  // A Node that passes to another machine keeps its entries.
  const itsNode = site.node && isOriginalNode(pair, site.node) ? site.node : finalState;
  return itsNode ? !itsNode.attached.has(volume.uniqueName) : history.isUntold;
}

/** The person who runs this pass has said so, and its Lease bears them out even if the Node still looks ready. */
export function isVouchedOff(pair: Pair): boolean {
  return pair.policy.pass?.nodeIsOff === pair.nodeName && providerAllows("off", pair);
}

export function hasOperatorsWord(pair: Pair): boolean {
  return isSaidToBeOff(pair) && !isRefutedByKubelet(pair);
}

/** Someone has said that the machine is off, and its kubelet may be alive. */
export function isRefutedByKubelet(pair: Pair): boolean {
  return isSaidToBeOff(pair) && !isVouchedOff(pair) && hasOwnHeartbeat(pair) && isKubeletAlive(pair);
}

export function isSaidToBeOff(pair: Pair): boolean {
  const { node } = pair.site;
  const own = holdersNode(pair);
  const isMarked = pair.attachment?.record.nodeIsOff && (providerAllows("off", pair) || readsSuccessor(pair));
  if (isMarked && (!own?.ready || isVouchedOff(pair))) return true;
  if (!providerAllows("out-of-service", pair)) return false;
  if (own && !mayBeClone(pair)) return isVouchedFor(own);
  // A taint on a new Node object speaks of the new machine.
  if (node && isOriginalNode(pair, node)) return isVouchedFor(node);
  return isVouchedFor(finalStateOf(pair)) && !own && !hasOutlivedItsNode(pair);
}

/** Azure's controller taints hibernated machines too, so its taint is nobody's word. */
export function isVouchedFor(node: NodeFacts | undefined): boolean {
  return node?.outOfService === true && !isTaintedByAzure(node);
}

/** How long readings must agree before the disk counts as free. */
export function freeSpanMs(pair: Pair): number {
  return pair.inUse && holdersNode(pair)?.ready && !isMachineOff(pair) ? FREE_WHILE_IN_USE_MS : READINGS_APART_MS;
}

export function isAlreadyFree(pair: Pair): boolean {
  const { attach, readings } = pair.history;
  return attach.state !== "unanswered" && readingsAgree(readings, "detached", freeSpanMs(pair));
}

export function timerCovers({ volume, driver, policy, machineKey, attachment }: Pair): boolean {
  if (machineKey !== undefined || policy.mode !== "controller") return false;
  if (!detachCutsOff(volume) || driver?.abilities.publishes === false) return false;
  // Marked attached with no call made: deleting the object would cut nobody off.
  if (attachment?.attached && !attachment.claimed && attachment.nodeId === undefined) return false;
  return Number.isFinite(policy.forceDetachAfterMs) && !policy.neverForceDetachDrivers.includes(volume.driver);
}

function unreadySpell(node: NodeFacts): string | undefined {
  return node.ready ? undefined : `${node.uid}/${node.readyChangedAt}`;
}

/** The mark that an unwanted attachment should carry while its timer runs. */
export function timerMark(pair: Pair): Waiting | undefined {
  if (!timerCovers(pair)) return undefined;
  const node = holdersNode(pair);
  const spell = node ? unreadySpell(node) : GONE_SPELL;
  if (spell === undefined) return undefined;
  // An entry with no object has nowhere to keep a mark, so its timer starts again with the process.
  const remembered = pair.history.spell && { sinceMs: pair.history.spell.sinceMs, spell: pair.history.spell.name };
  const marked = pair.attachment ? pair.attachment.record.waiting : remembered;
  if (marked?.spell === spell) return marked;
  const finalState = node ? undefined : finalStateOf(pair);
  const ranOn = marked !== undefined && finalState !== undefined && unreadySpell(finalState) === marked.spell;
  return { sinceMs: ranOn ? marked.sinceMs : pair.nowMs, spell };
}

export function timerEndsAt(pair: Pair): number | undefined {
  const mark = timerMark(pair);
  return mark && mark.sinceMs + pair.policy.forceDetachAfterMs;
}

export function hasTimerRun(pair: Pair): boolean {
  return (timerEndsAt(pair) ?? Number.POSITIVE_INFINITY) <= pair.nowMs;
}

/** Whether a driver's NOT_FOUND completes a detach. By itself it may mean no more than a wrong region. */
export function believesNotFound(pair: Pair, isRepeated: boolean): boolean {
  // A stopped machine keeps its disks, so there the cloud is asked instead.
  const keepsDisks = pair.power?.power === "stopped" && cloudCovers(pair);
  const isOff = ((isMachineOff(pair) && isPowerFresh(pair)) || wasJustSeenOff(pair)) && !keepsDisks;
  return hasOperatorsWord(pair) || isOff || (isRepeated && !holdersNode(pair) && hasTimerRun(pair));
}

/** Whether nothing but a step of the controller's own can undo the ground. */
export function isLasting(ground: Ground): boolean {
  return ground === "unmounted" || ground === "never-offered";
}
