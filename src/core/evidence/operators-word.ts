// The ground `operators-word`: a person has said that the machine is off, and nothing in sight refutes them.

import type { Placement } from "../attachment/placement.ts";
import type { NodeFacts } from "../facts/objects.ts";
import { isTaintedByAzure } from "./clouds/azure-taints.ts";
import { hasOutlivedItsNode, hasOwnHeartbeat, isKubeletAlive } from "./heartbeat.ts";
import {
  finalStateOf,
  holdersNode,
  isOriginalNode,
  isOtherHardware,
  isTooNew,
  mayBeClone,
  recordedMachine,
} from "./machine.ts";
import { readsSuccessor } from "./power.ts";
import { providerAllows } from "./refutation.ts";
export function hasOperatorsWord(placement: Placement): boolean {
  return isSaidToBeOff(placement) && !isRefutedByKubelet(placement);
}

export function isSaidToBeOff(placement: Placement): boolean {
  const { node } = placement.nodeView;
  const own = holdersNode(placement);
  const isMarked =
    placement.attachment?.record.nodeIsOff && (providerAllows("off", placement) || readsSuccessor(placement));
  if (isMarked && (!own?.ready || isVouchedOff(placement))) return true;
  if (!providerAllows("out-of-service", placement)) return false;
  if (own && !mayBeClone(placement)) return isVouchedFor(own);
  // A taint speaks of the machine that has the Node now, and so does the Lease that refutes it.
  if (node && isOriginalNode(placement, node) && !isTooNew(placement, node))
    return (
      isVouchedFor(node) && !isOtherHardware(recordedMachine(placement), node.machine) && !isKubeletAlive(placement)
    );
  return isVouchedFor(finalStateOf(placement)) && !own && !hasOutlivedItsNode(placement);
}

/** Someone has said that the machine is off, and its kubelet may be alive. */
export function isRefutedByKubelet(placement: Placement): boolean {
  return (
    isSaidToBeOff(placement) && !isVouchedOff(placement) && hasOwnHeartbeat(placement) && isKubeletAlive(placement)
  );
}

/** The person who runs this pass has said so, and its Lease bears them out even if the Node still looks ready. */
export function isVouchedOff(placement: Placement): boolean {
  return placement.policy.pass?.nodeIsOff === placement.nodeName && providerAllows("off", placement);
}

/** Azure's controller taints hibernated machines too, so its taint is nobody's word. */
export function isVouchedFor(node: NodeFacts | undefined): boolean {
  return node?.outOfService === true && !isTaintedByAzure(node);
}
