// Which steps are repairs, as a guard's flags and every repair's Event speak of them.

import { saysOff } from "../../evidence/power.ts";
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

function deed({ volume: { uniqueName }, nodeName, history }: Placement, step: Step): string {
  switch (step.kind) {
    case "taint":
      return `Taint node ${nodeName} out of service`;
    case "delete-pod":
      return `Force-delete pod ${step.pod.key}, which holds ${uniqueName} on ${nodeName}`;
    case "create":
      return `Record the orphaned attachment of ${uniqueName} to ${history.orphan?.nodeId}, in order to detach it`;
    case "delete":
      return `Delete the VolumeAttachment of ${uniqueName} on ${nodeName}`;
    case "provider-detach":
      return `Detach ${uniqueName} from ${step.request.nodeId} through the provider`;
    case "finish":
      return `Remove the finalizer from the VolumeAttachment of ${uniqueName} on ${nodeName}`;
    case "mark-unattached":
      return `Have ${uniqueName} attached to ${nodeName} again`;
    default:
      if (step.kind === "record" && step.changes.nodeIsOff)
        return `Mark the VolumeAttachment of ${uniqueName} on ${nodeName} for release`;
      return `Clear an outdated mark from the VolumeAttachment of ${uniqueName} on ${nodeName}`;
  }
}

function basis({ power, machineKey }: Placement, step: Step): string {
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
      return step.kind === "mark-unattached"
        ? "two readings show that the disk is not there"
        : "the state that it marked is over";
  }
}

/** One sentence: what is done, on what ground and evidence. */
export function describeRepair(placement: Placement, step: Step): string {
  return `${deed(placement, step)}; ${basis(placement, step)}.`;
}
