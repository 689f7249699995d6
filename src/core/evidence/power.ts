// Whether a machine is off: what its provider says, and what its kubelet's Lease does not contradict.

import { isRecorded, wasOffered } from "../attachment/holding.ts";
import type { Placement, Policy, PowerFacts } from "../attachment/placement.ts";
import { type AttachmentState, INITIAL_STATE } from "../attachment/state.ts";
import { timeMs } from "../facts/fields.ts";
import type { NodeFacts } from "../facts/objects.ts";
import type { NodeView, PlacementFacts } from "../facts/placement-facts.ts";
import { isOwnTaint } from "../facts/records.ts";
import {
  currentNodeId,
  finalStateOf,
  isOriginalNode,
  isOtherHardware,
  isPassedOn,
  isTooNew,
  knownMachine,
  mayBeClone,
  recordedMachine,
  relationOf,
  wasReplaced,
} from "./machine.ts";
import { type Coverage, coversDriver, type PowerReading } from "./provider.ts";
import { type Listing, readingsAgree } from "./readings.ts";

/** Less than any machine needs to boot and mount. */
export const POWER_VALID_MS = 5_000;
const KUBELET_LEASE_MS = 40_000;
/** Longer than a dead machine's Node goes on saying Ready. */
const LOOKS_READY_MS = 120_000;
const LEASE_SLACK_MS = 2_000;

/** The key under which a source of power readings knows the machine that has the volume. */
export function machineKeyOf(
  placement: PlacementFacts,
  state: AttachmentState,
  coverage: Coverage,
  mode?: Policy["mode"],
): string | undefined {
  const { nodeName, attachment, volume, nodeView } = placement;
  const relation = relationOf(placement);
  const savedId = attachment?.nodeId ?? state.orphan?.nodeId;
  // An orphan may be mounted at boot, with no kubelet.
  if (coverage.missesRestarts && (state.orphan || attachment?.record.orphan)) return undefined;
  // A source that knows machines only by their node's name would answer for the new one.
  if ((wasReplaced(placement) || mayBeClone(placement)) && coverage.driver === undefined) return undefined;
  const hasIt =
    nodeView.node &&
    relation !== "replaced" &&
    (isOriginalNode(placement, nodeView.node) || isPassedOn(placement, mode));
  const node = hasIt ? nodeView.node : finalStateOf(placement);
  const mayBeOthers = !node && isTooNew(placement, nodeView.node ?? nodeView.finalState);
  if (mayBeOthers && coverage.driver === undefined) return undefined;
  const providerId = recordedMachine(placement)?.providerId || (mayBeOthers ? "" : (node?.machine.providerId ?? ""));
  const nodeId = coversDriver(coverage, volume.driver)
    ? (savedId ?? currentNodeId(placement) ?? "")
    : cloudsNodeId(nodeView, node, coverage);
  return coverage.machineKey({ nodeName, providerId, nodeId });
}

/** A Node that passes to another machine keeps its providerID, which only the cloud's own driver then contradicts. */
function cloudsNodeId(nodeView: Readonly<NodeView>, node: NodeFacts | undefined, coverage: Coverage): string {
  const ids = nodeView.csiNode ?? nodeView.lastCsiNode;
  if (!node || !ids || (ids.nodeUid || node.uid) !== node.uid) return "";
  return [...ids.nodeIds].find(([driver]) => coversDriver(coverage, driver))?.[1] ?? "";
}

export function holderIdsOf(coverage: Coverage | undefined): Listing["holderIdOf"] {
  return coverage?.readsOnly ? (placement) => machineKeyOf(placement, INITIAL_STATE, coverage) : undefined;
}

/** We count from when we saw the last renewal, as the kubelet's clock may be wrong. */
export function leaseOverdueAt(nodeView: Readonly<NodeView>, watchingSinceMs: number): number {
  return (nodeView.heardMs ?? watchingSinceMs) + renewalPeriodMs(nodeView) + LEASE_SLACK_MS;
}

/** A kubelet renews four times in its Lease's duration. */
export function renewalPeriodMs({ lease }: Readonly<NodeView>): number {
  return Math.max(KUBELET_LEASE_MS, lease?.durationMs ?? 0) / 4;
}

/** When our taint may be lifted, as far as is known now, or `Infinity`. */
export function taintLiftsAt(nodeView: Readonly<NodeView>, watchesLeases: boolean, nowMs: number): number {
  const { node, renewedMs } = nodeView;
  if (!node?.ownTaint) return Number.POSITIVE_INFINITY;
  if (watchesLeases) {
    const isRenewing = renewedMs !== undefined && nowMs < leaseOverdueAt({ ...nodeView, heardMs: renewedMs }, nowMs);
    return isRenewing ? nowMs : Number.POSITIVE_INFINITY;
  }
  const addedMs = timeMs(node.taints.find(isOwnTaint)?.timeAdded) ?? 0;
  return node.ready ? addedMs + LOOKS_READY_MS : Number.POSITIVE_INFINITY;
}

/** Whether the Node of this name, with its Lease and its pods, is another machine's than the one that is being read. */
export function isAnotherMachinesNode(placement: Placement): boolean {
  const { provider, nodeView, machineKey, nodeName, volume } = placement;
  const node = nodeView.node ?? nodeView.finalState;
  if (!provider || !node || relationOf(placement) === "same") return false;
  const keyBy = (nodeId: string): string | undefined =>
    provider.coverage.machineKey({ nodeName, providerId: node.machine.providerId, nodeId });
  // With no machine on record, only its providerID can show that a deleted Node was another's.
  if (!nodeView.node && !wasReplaced(placement)) return (keyBy("") ?? machineKey) !== machineKey;
  return keyBy(coversDriver(provider.coverage, volume.driver) ? (currentNodeId(placement) ?? "") : "") !== machineKey;
}

/** A provider that knows machines by name answers for the one that has it now, whose life says nothing of an earlier one. */
export function readsSuccessor(placement: Placement): boolean {
  const node = placement.nodeView.node ?? placement.nodeView.finalState;
  if (!node || placement.machineKey === undefined) return false;
  const machine = isPassedOn(placement, placement.policy.mode) ? recordedMachine(placement) : knownMachine(placement);
  return isOtherHardware(machine, node.machine) && !isAnotherMachinesNode(placement);
}

/** When the kubelet of the machine that has the volume counts as silent. */
export function silentFromMs(placement: Placement): number {
  const { provider, nodeView, machineKey } = placement;
  if (!provider || machineKey === undefined) return Number.POSITIVE_INFINITY;
  // The new machine's Lease still speaks for the old one if the provider cannot tell them apart.
  const isLeaseless = wasReplaced(placement) && isAnotherMachinesNode(placement);
  return isLeaseless ? 0 : leaseOverdueAt(nodeView, provider.watchingSinceMs);
}

export function isSilent(placement: Placement): boolean {
  return placement.nowMs >= silentFromMs(placement);
}

export function saysOff(power: PowerReading | undefined): boolean {
  return power?.power === "stopped" || power?.power === "terminated" || power?.power === "not-found";
}

/** By the last reading, however old. A step on this ground also needs `isPowerFresh`. */
export function isMachineOff(placement: Placement): boolean {
  const { power, state } = placement;
  if (!saysOff(power) || !isSilent(placement)) return false;
  // "Not found" could mean a wrong region or account. It counts once the same provider finds the disk, detached.
  const hasLeft =
    wasOffered(placement) && state.readings?.fromCloud === true && readingsAgree(state.readings, "detached");
  return (
    power?.power !== "not-found" ||
    hasLeft ||
    (state.release?.ground === "machine-off" && state.release.machineVanished)
  );
}

export function isPowerFresh(placement: Placement): boolean {
  return isBorneOut(placement.power, silentFromMs(placement), placement.nowMs);
}

/** The reading is recent, and the Lease was read after it and after the kubelet had been silent for long enough. */
export function isBorneOut(power: PowerFacts | undefined, silentFrom: number, nowMs: number): boolean {
  if (power?.crossCheckedMs === undefined || power.crossCheckedMs < silentFrom) return false;
  return nowMs >= power.atMs && nowMs - power.atMs <= POWER_VALID_MS;
}

/** When the machine's power should next be read, if anything casts doubt on it. */
export function nextPowerReadingAt(placement: Placement): number | undefined {
  const { power, nodeView, state, nowMs } = placement;
  if (placement.machineKey === undefined || placement.handsOff || !(isRecorded(placement) || state.orphan))
    return undefined;
  const silentFrom = silentFromMs(placement);
  if (nowMs < silentFrom && nodeView.node?.ready && relationOf(placement) !== "replaced") return undefined;
  if (power === undefined) return nowMs;
  if (power.atMs < silentFrom && nowMs >= silentFrom) return nowMs;
  // A machine that is shutting down is worth watching closely. One that has hung, or stays off, is not.
  const isSettled = saysOff(power) || nowMs - power.watchedSinceMs > 120_000;
  return power.atMs + (isSettled ? 10_000 : 3_000);
}
