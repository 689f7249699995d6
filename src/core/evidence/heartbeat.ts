// A kubelet that renews its Lease refutes anyone's word that its machine is off. Leases are read when that matters,
// because watching them all costs a large cluster hundreds of events a second.

import type { Placement } from "../attachment/placement.ts";
import type { NodeFacts } from "../facts/objects.ts";
import type { NodeView, PlacementFacts } from "../facts/placement-facts.ts";
import { isOtherHardware, isSameRegistration, recordedMachine, relationOf } from "./machine.ts";
import { leaseOverdueAt, renewalPeriodMs } from "./power.ts";

const LEASE_READ_VALID_MS = 2_000;
const CLOSE_POLL_MS = 2_000;

/** The Lease of a node's name may be that of a machine that has replaced the one with the volume. */
export function hasOwnHeartbeat(placement: PlacementFacts): boolean {
  const { node, finalState } = placement.nodeView;
  if (node) return relationOf(placement) !== "replaced";
  return !finalState || !isOtherHardware(recordedMachine(placement), finalState.machine);
}

/** Whether the kubelet under the node's name may be alive. Where there is no Lease to read, Ready stands in for it. */
export function isKubeletAlive({ nodeView }: Pick<PlacementFacts, "nodeView">): boolean {
  const { lease, leaseRead, node } = nodeView;
  return isLeaseRecent(nodeView) || ((!lease || leaseRead?.isDenied === true) && node?.ready === true);
}

/** Whether we have seen the Lease renewed while this machine had the Node. */
export function hasRenewedLease({ renewedBy }: Readonly<NodeView>, node: NodeFacts): boolean {
  return renewedBy !== undefined && isSameRegistration(renewedBy, node.machine);
}

export function isLeaseRecent(nodeView: Readonly<NodeView>): boolean {
  return nodeView.lease !== undefined && (nodeView.leaseRead?.askedMs ?? 0) < silentAt(nodeView);
}

function hasRenewedUnderTaint({ taintedMs, renewedAfterMs = 0 }: Readonly<NodeView>): boolean {
  return taintedMs !== undefined && renewedAfterMs >= taintedMs;
}

function silentAt(nodeView: Readonly<NodeView>): number {
  // What kept us from reading may have kept the kubelet from renewing.
  const heardMs = Math.max(nodeView.heardMs ?? 0, nodeView.unreadUntilMs ?? 0);
  // A renewal under the taint has shown it to be false, and one lost renewal does not make it true.
  return leaseOverdueAt({ ...nodeView, heardMs }, 0) + (hasRenewedUnderTaint(nodeView) ? renewalPeriodMs(nodeView) : 0);
}

/** When another reading of the Lease could change what is known of the kubelet. */
export function nextLeaseReadAt({ nodeView, nowMs }: Placement): number | undefined {
  const { leaseRead, hasHadLease, node } = nodeView;
  if (!leaseRead || nodeView.unreadUntilMs === Number.POSITIVE_INFINITY) return nowMs;
  if (isLeaseRecent(nodeView)) {
    // Seeing each renewal soon makes up for the longer wait.
    const soonMs = hasRenewedUnderTaint(nodeView) ? leaseRead.askedMs + CLOSE_POLL_MS : Number.POSITIVE_INFINITY;
    return Math.min(silentAt(nodeView), soonMs);
  }
  // A kubelet that returns changes its Node only if Kubernetes had noticed the silence.
  return hasHadLease && node && !node.isUnreachable ? leaseRead.askedMs + renewalPeriodMs(nodeView) : undefined;
}

export function isLeaseFresh({ nodeView: { leaseRead }, nowMs }: Pick<Placement, "nodeView" | "nowMs">): boolean {
  return (
    leaseRead !== undefined && nowMs >= leaseRead.answeredMs && nowMs - leaseRead.answeredMs <= LEASE_READ_VALID_MS
  );
}

/** A Lease goes with its Node and is not made again, so a kubelet that was alive until then can no longer show it. */
export function hasOutlivedItsNode({ nodeView: { node, lease, wasAliveAtDeletion } }: PlacementFacts): boolean {
  return wasAliveAtDeletion === true && (node !== undefined || lease === undefined);
}
