// Whether a machine is off: what its provider says, and what its kubelet's Lease does not contradict.

import type { PairFacts, Site } from "../cluster/pair-facts.ts";
import { isOwnTaint } from "../cluster/records.ts";
import { timeMs } from "../fields.ts";
import type { Coverage, PowerReading } from "../provider.ts";
import { type History, NO_HISTORY } from "./history.ts";
import { isRecorded, wasOffered } from "./holding.ts";
import {
  currentNodeId,
  finalStateOf,
  isOriginalNode,
  isOtherHardware,
  mayBeClone,
  recordedMachine,
  relationOf,
} from "./machine.ts";
import { type Listing, readingsAgree } from "./readings.ts";
import type { Pair } from "./situation.ts";

/** Less than any machine needs to boot and mount. */
export const POWER_VALID_MS = 5_000;
const KUBELET_LEASE_MS = 40_000;
/** Longer than a dead machine's Node goes on saying Ready. */
const LOOKS_READY_MS = 120_000;
const LEASE_SLACK_MS = 2_000;

/** Another machine has the node's name, or had it last. */
function wasReplaced(pair: PairFacts): boolean {
  const { node, finalState } = pair.site;
  if (node) return relationOf(pair) === "replaced";
  return finalState !== undefined && isOtherHardware(recordedMachine(pair), finalState.machine);
}

/** The key under which a source of power readings knows the machine that has the volume. */
export function machineKeyOf(pair: PairFacts, history: History, coverage: Coverage): string | undefined {
  const { nodeName, attachment, volume, site } = pair;
  const relation = relationOf(pair);
  const savedId = attachment?.nodeId ?? history.stray?.nodeId;
  // A source that knows machines only by their node's name would answer for the new one.
  if ((wasReplaced(pair) || mayBeClone(pair)) && coverage.driver === undefined) return undefined;
  const node = site.node && relation !== "replaced" && isOriginalNode(pair, site.node) ? site.node : finalStateOf(pair);
  const recorded = recordedMachine(pair);
  // Kubernetes' own controller copies its entries into a new Node of the same name, so only age shows whose it is.
  const isTooNew =
    !recorded && attachment !== undefined && ((node ?? site.node)?.createdMs ?? 0) > attachment.createdMs;
  if (isTooNew && coverage.driver === undefined) return undefined;
  const providerId = recorded?.providerId || (isTooNew ? "" : (node?.machine.providerId ?? ""));
  const nodeId = volume.driver === coverage.driver ? (savedId ?? currentNodeId(pair) ?? "") : "";
  return coverage.machineKey({ nodeName, providerId, nodeId });
}

export function holderIdsOf(coverage: Coverage | undefined): Listing["holderIdOf"] {
  return coverage?.readsOnly ? (pair) => machineKeyOf(pair, NO_HISTORY, coverage) : undefined;
}

/** A kubelet renews four times in its Lease's duration. We count from when we saw that, as its clock may be wrong. */
export function leaseOverdueAt({ heardMs, lease }: Readonly<Site>, watchingSinceMs: number): number {
  return (heardMs ?? watchingSinceMs) + Math.max(KUBELET_LEASE_MS, lease?.durationMs ?? 0) / 4 + LEASE_SLACK_MS;
}

/** When our taint may be lifted, as far as is known now, or `Infinity`. */
export function taintLiftsAt(site: Readonly<Site>, watchesLeases: boolean, nowMs: number): number {
  const { node, renewedMs } = site;
  if (!node?.ownTaint) return Number.POSITIVE_INFINITY;
  if (watchesLeases) {
    const isRenewing = renewedMs !== undefined && nowMs < leaseOverdueAt({ ...site, heardMs: renewedMs }, nowMs);
    return isRenewing ? nowMs : Number.POSITIVE_INFINITY;
  }
  const addedMs = timeMs(node.taints.find(isOwnTaint)?.timeAdded) ?? 0;
  return node.ready ? addedMs + LOOKS_READY_MS : Number.POSITIVE_INFINITY;
}

/** Whether the Node of this name, with its Lease and its pods, is another machine's than the one that is being read. */
export function isAnotherMachinesNode(pair: Pair): boolean {
  const { provider, site, machineKey, nodeName, volume } = pair;
  const node = site.node ?? (wasReplaced(pair) ? site.finalState : undefined);
  if (!provider || !node || relationOf(pair) === "same") return false;
  const nodeId = volume.driver === provider.coverage.driver ? (currentNodeId(pair) ?? "") : "";
  return provider.coverage.machineKey({ nodeName, providerId: node.machine.providerId, nodeId }) !== machineKey;
}

/** A provider that knows machines by name answers for the one that has it now, whose life says nothing of an earlier one. */
export function readsSuccessor(pair: Pair): boolean {
  const { node } = pair.site;
  if (!node || pair.machineKey === undefined || isOriginalNode(pair, node)) return false;
  return isOtherHardware(recordedMachine(pair), node.machine) && !isAnotherMachinesNode(pair);
}

/** When the kubelet of the machine that has the volume counts as silent. */
export function silentFromMs(pair: Pair): number {
  const { provider, site, machineKey } = pair;
  if (!provider || machineKey === undefined) return Number.POSITIVE_INFINITY;
  // The new machine's Lease still speaks for the old one if the provider cannot tell them apart.
  const isLeaseless = wasReplaced(pair) && isAnotherMachinesNode(pair);
  return isLeaseless ? 0 : leaseOverdueAt(site, provider.watchingSinceMs);
}

export function isSilent(pair: Pair): boolean {
  return pair.nowMs >= silentFromMs(pair);
}

export function saysOff(power: PowerReading | undefined): boolean {
  return power?.power === "stopped" || power?.power === "terminated" || power?.power === "not-found";
}

/** By the last reading, however old. A step on this ground also needs `isPowerFresh`. */
export function isMachineOff(pair: Pair): boolean {
  const { power, history } = pair;
  if (!saysOff(power) || !isSilent(pair)) return false;
  // Finding the disk shows that the region and account are right, and a machine with the disk would be found.
  const hasLeft =
    wasOffered(pair) && history.readings?.fromCloud === true && readingsAgree(history.readings, "detached");
  return power?.power !== "not-found" || hasLeft || (history.released === "machine-off" && history.machineVanished);
}

export function isPowerFresh({ power, nowMs }: Pick<Pair, "power" | "nowMs">): boolean {
  return power?.crossChecked === true && nowMs >= power.atMs && nowMs - power.atMs <= POWER_VALID_MS;
}

/** When the machine's power should next be read, if anything casts doubt on it. */
export function nextPowerReadingAt(pair: Pair): number | undefined {
  const { power, site, history, nowMs } = pair;
  if (pair.machineKey === undefined || pair.handsOff || !(isRecorded(pair) || history.stray)) return undefined;
  const silentFrom = silentFromMs(pair);
  if (nowMs < silentFrom && site.node?.ready && relationOf(pair) !== "replaced") return undefined;
  if (power === undefined) return nowMs;
  if (power.atMs < silentFrom && nowMs >= silentFrom) return nowMs;
  // A machine that is shutting down is worth watching closely. One that has hung, or stays off, is not.
  const isSettled = saysOff(power) || nowMs - power.watchedSinceMs > 120_000;
  return power.atMs + (isSettled ? 10_000 : 3_000);
}
