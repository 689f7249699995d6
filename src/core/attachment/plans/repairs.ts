// Which steps are repairs, as a guard's flags and every repair's Event speak of them.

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
      if (mode !== "guard") return undefined;
      return step.changes.offered ? "phantoms" : isOrphan ? "orphans" : "release";
    default:
      return undefined;
  }
}

/** A person need not hear of a hold that moves to its Node's slot, or of the record that precedes a phantom's repair. */
export function isWorthTelling(step: Step): boolean {
  if (step.kind === "record") return !step.changes.offered;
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
