// Which steps are repairs, as a guard's flags and every repair's Event speak of them.

import { isInService } from "../../evidence/hold.ts";
import { isMounted } from "../../evidence/mounts.ts";
import { saysOff } from "../../evidence/power.ts";
import { refusesDetach } from "../../facts/hold.ts";
import type { Placement } from "../placement.ts";
import type { Repair } from "../repairs.ts";
import { isRead, type Step } from "../steps.ts";

/** Undefined for reads, and for the everyday steps of a controller or an attacher. */
export function repairOf(placement: Placement, step: Step): Repair | undefined {
  const { mode } = placement.policy;
  if (mode === "attacher") return undefined;
  const isOrphan = placement.attachment?.record.orphan === true;
  switch (step.kind) {
    case "taint":
    case "delete-pod":
      return "failover";
    case "hold":
      return "hold";
    case "create":
      return step.record.orphan ? "orphans" : undefined;
    case "provider-detach":
      return isOrphan ? "orphans" : "finish";
    case "finish":
      return placement.driver ? undefined : isOrphan ? "orphans" : "finish";
    case "mark-unattached":
      return step.podsToRestart ? "phantoms" : undefined;
    case "delete":
      return isOrphan ? "orphans" : mode === "guard" || step.ground === "machine-off" ? "release" : undefined;
    case "record":
      if (step.changes.nodeIsOff) return "failover";
      return mode !== "guard" ? undefined : isOrphan ? "orphans" : "release";
    default:
      return undefined;
  }
}

/** Moving a hold to its Node's slot changes nothing that a person needs to hear of. */
export function isWorthTelling(step: Step): boolean {
  return step.kind !== "hold" || refusesDetach(step.labels) !== refusesDetach(step.attachment.labels);
}

/** A guard writes nothing but the repairs that it was allowed. */
export function isWithheld(placement: Placement, step: Step): boolean {
  if (placement.policy.mode !== "guard" || isRead(step)) return false;
  const repair = repairOf(placement, step);
  const { repairs, pass } = placement.policy;
  return (
    repair === undefined ||
    !repairs.includes(repair) ||
    pass?.permits(placement.volume.uniqueName, placement.nodeName) === false
  );
}

function deed({ volume: { uniqueName }, nodeName, state }: Placement, step: Step): string {
  switch (step.kind) {
    case "taint":
      return `Taint node ${nodeName} out of service`;
    case "delete-pod":
      return `Force-delete pod ${step.pod.key}, which holds ${uniqueName} on ${nodeName}`;
    case "create":
      return `Record the orphaned attachment of ${uniqueName} to ${state.orphan?.nodeId}, in order to detach it`;
    case "delete":
      return `Delete the VolumeAttachment of ${uniqueName} on ${nodeName}`;
    case "provider-detach":
      return `Detach ${uniqueName} from ${step.request.nodeId} through the provider`;
    case "finish":
      return `Remove the finalizer from the VolumeAttachment of ${uniqueName} on ${nodeName}`;
    case "hold":
      if (refusesDetach(step.labels)) return `Hold ${uniqueName} on ${nodeName} against Kubernetes' own controller`;
      return `Lift the hold on ${uniqueName} on ${nodeName}`;
    case "mark-unattached":
      return `Have ${uniqueName} attached to ${nodeName} again`;
    default:
      if (step.kind === "record" && step.changes.nodeIsOff)
        return `Mark the VolumeAttachment of ${uniqueName} on ${nodeName} for release`;
      return `Clear an outdated mark from the VolumeAttachment of ${uniqueName} on ${nodeName}`;
  }
}

function basisOfHold(placement: Placement, step: Step & { readonly kind: "hold" }): string {
  const { power, machineKey, handsOff } = placement;
  if (!refusesDetach(step.labels)) {
    if (handsOff) return "it is to be ignored";
    return isInService(placement) ? "a pod has it on a Ready node" : "nothing could show that its machine has gone off";
  }
  if (power) return `it may be mounted, and the provider says that ${machineKey} is ${power.power} (${power.detail})`;
  return isMounted(placement) ? "the node's agent reports it mounted" : "it may be mounted";
}

function basis(placement: Placement, step: Step): string {
  const { power, machineKey } = placement;
  switch ("ground" in step ? step.ground : undefined) {
    case "machine-off":
      if (!saysOff(power))
        return "machine-off: a drain's provider has just shown the machine off, with its kubelet silent";
      return `machine-off: the provider says that ${machineKey} is ${power?.power} (${power?.detail}), and its kubelet is silent`;
    case "already-free":
      return "already-free: two readings show the disk off that machine, with nothing pending";
    case "unmounted":
      return "unmounted: the Node lists it neither as attached nor as in use";
    case "never-offered":
      return "never-offered: it was never reported attached";
    case "operators-word":
      return "operators-word: an operator has said that the machine is off";
    case "timer":
      return "timer: the node has been unready or deleted for --force-detach-after";
    case undefined:
      if (step.kind === "hold") return basisOfHold(placement, step);
      return step.kind === "mark-unattached"
        ? "two readings show that the disk is not there"
        : "the state that it marked is over";
  }
}

/** One sentence: what is done, on what ground and evidence. */
export function describeRepair(placement: Placement, step: Step): string {
  return `${deed(placement, step)}; ${basis(placement, step)}.`;
}
