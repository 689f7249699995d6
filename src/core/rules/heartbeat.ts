// A kubelet that renews its Lease refutes anyone's word that its machine is off. Leases are read when that matters,
// because watching them all costs a large cluster hundreds of events a second.
import type { PairFacts } from "../cluster/pair-facts.ts";
import { isOtherHardware, recordedMachine, relationOf } from "./machine.ts";
import { leaseOverdueAt } from "./power.ts";
import type { Pair } from "./situation.ts";

const LEASE_READ_VALID_MS = 2_000;

/** The Lease of a node's name may be that of a machine that has replaced the one with the volume. */
export function hasOwnHeartbeat(pair: PairFacts): boolean {
  const { node, finalState } = pair.site;
  if (node) return relationOf(pair) !== "replaced";
  return !finalState || !isOtherHardware(recordedMachine(pair), finalState.machine);
}

/** Whether the kubelet under the node's name may be alive. Where there is no Lease to read, Ready stands in for it. */
export function isKubeletAlive({ site }: Pick<PairFacts, "site">): boolean {
  const { lease, leaseRead, node } = site;
  if (!lease || leaseRead?.isDenied) return node?.ready === true;
  return (leaseRead?.atMs ?? 0) < leaseOverdueAt(site, 0);
}

/** When another reading of the Lease could show the kubelet to be silent. */
export function nextLeaseReadAt(pair: Pair): number | undefined {
  const { site, nowMs } = pair;
  if (!site.leaseRead) return nowMs;
  if (!isKubeletAlive(pair)) return undefined;
  return site.lease && !site.leaseRead.isDenied ? leaseOverdueAt(site, 0) : undefined;
}

export function isLeaseFresh({ site: { leaseRead }, nowMs }: Pair): boolean {
  return leaseRead !== undefined && nowMs >= leaseRead.atMs && nowMs - leaseRead.atMs <= LEASE_READ_VALID_MS;
}

/** A Lease goes with its Node and is not made again, so a kubelet that was alive until then can no longer show it. */
export function hasOutlivedItsNode({ site: { node, lease, wasAliveAtDeletion } }: PairFacts): boolean {
  return wasAliveAtDeletion === true && (node !== undefined || lease === undefined);
}
