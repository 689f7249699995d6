// The ground `unmounted`: the kubelet has let go of the volume, and no mount can have escaped its list.

import type { Placement } from "../attachment/placement.ts";
import type { NodeFacts } from "../facts/objects.ts";
import { mayBeForgotten, mayHaveMounted } from "./forgetting.ts";
import {
  finalStateOf,
  holdersNode,
  isAssumptionInDoubt,
  isOnlyAssumed,
  isOriginalNode,
  isOtherHardware,
  isSameRegistration,
  isUnknownMachine,
  knownMachine,
  mayBeClone,
  mayBeOtherMachine,
  relationOf,
} from "./machine.ts";
import { isMounted } from "./mounts.ts";

/** For the controller, which withdraws the `volumesAttached` entry itself and then looks again. */
export function isUnmounted(placement: Placement): boolean {
  if (isMounted(placement) || mayBeClone(placement) || isAssumptionInDoubt(placement)) return false;
  const node = holdersNode(placement);
  if (node) return !placement.inUse && listCounts(placement, node);
  const { volume, nodeView, state } = placement;
  const finalState = finalStateOf(placement);
  if (finalState && !finalState.inUse.has(volume.uniqueName) && listCounts(placement, finalState)) return true;
  // A kubelet also lists volumes that it only waits for. If this one was never reported attached, it is not mounted.
  const { machine, offered } = placement.attachment?.record ?? {};
  if (machine === undefined || offered || placement.policy.mode !== "controller") return false;
  // A Node that passes to another machine keeps its entries.
  const itsNode = nodeView.node && isOriginalNode(placement, nodeView.node) ? nodeView.node : finalState;
  return itsNode ? !itsNode.attached.has(volume.uniqueName) : state.isNeverReported;
}

/** Whether the volume's absence from this Node's list would show an unmount. */
function listCounts(placement: Placement, node: NodeFacts): boolean {
  // A kubelet that has just registered again lists nothing until it has looked at its mounts.
  const hasLooked = node.ready || isOriginalNode(placement, node);
  return hasLooked && !awaitsSignOfLife(placement, node) && !mayBeForgotten(placement, node);
}

/** A machine that took the Node over may have died before its node ID could give it away. */
export function awaitsSignOfLife(placement: Placement, node: NodeFacts): boolean {
  const { policy, nodeView } = placement;
  if (policy.mode !== "controller" || !isOnlyAssumed(placement, node) || !mayHaveMounted(placement, node)) return false;
  const { hasHadLease, leaseRead, identifiedNode } = nodeView;
  // A Lease goes with its Node, so only a Node that is there can show that its kubelet keeps none.
  const hasNoLease = leaseRead !== undefined && (leaseRead.isDenied || (!hasHadLease && node === nodeView.node));
  // A new machine has its own node ID by the time that it has renewed its Lease and does not list the volume.
  const isIdentified =
    identifiedNode &&
    isSameRegistration(identifiedNode.machine, node.machine) &&
    !identifiedNode.inUse.has(placement.volume.uniqueName);
  return !node.ready || !(hasNoLease || isIdentified);
}

/** No change of hardware shows that the machine was replaced, and its kubelet uses the volume with no pod to explain it. */
export function mayBeMountedUnderNewId(placement: Placement): boolean {
  const { node } = placement.nodeView;
  if (!node?.ready || !placement.inUse || placement.pods.length > 0 || relationOf(placement) !== "replaced")
    return false;
  const known = knownMachine(placement);
  return isUnknownMachine(known) || (isOriginalNode(placement, node) && !isOtherHardware(known, node.machine));
}

/** The Node of the machine that has the volume, or its last state if it was deleted. */
export function lastKnownNode(placement: Placement): NodeFacts | undefined {
  return (mayBeOtherMachine(placement) ? undefined : holdersNode(placement)) ?? finalStateOf(placement);
}

/** For a guard, which cannot withdraw an entry: both of the Node's lists must lack the disk, under all its names. */
export function isListedNowhere(placement: Placement): boolean {
  const last = lastKnownNode(placement);
  if (!last || isAssumptionInDoubt(placement)) return false;
  // With no machine on record, the disk may be a deleted Node's or its successor's. Then both must lack it.
  const nodes = [last, holdersNode(placement) ?? last];
  return [placement, ...placement.aliases].every((one) => {
    const name = one.volume.uniqueName;
    const mayHave = (node: NodeFacts): boolean =>
      node.attached.has(name) || node.inUse.has(name) || mayBeForgotten(one, node);
    return !isMounted(one) && !nodes.some(mayHave);
  });
}
