// The words for a machine that may still have the volume.

import { isWanted } from "../attachment/holding.ts";
import type { Placement } from "../attachment/placement.ts";
import { AWAITING_STOCK } from "../attachment/plans/guard.ts";
import { isTaintedByAzure } from "../evidence/clouds/azure-taints.ts";
import { failoverAdvice } from "../evidence/clouds/detect.ts";
import { doubtAboutEntry, subjectOf } from "../evidence/fence-entries.ts";
import { mayBeClone, recordedMachine } from "../evidence/machine.ts";
import { isMachineOff, readsSuccessor } from "../evidence/power.ts";
import { refutationOf } from "../evidence/refutation.ts";
import { timerCovers, timerEndsAt } from "../evidence/timer.ts";
import { ANNOTATION } from "../facts/records.ts";
import { OUT_OF_SERVICE_TAINT } from "../volumes/names.ts";
import { BRIEFLY_MS, type Cause, cause, OPERATION_MS } from "./cause.ts";
import { quoted } from "./shell.ts";

export const STOCK_TIMER_MS = 360_000;
const AZURES_TAINT = "Its out-of-service taint is no evidence, since Azure also taints hibernated machines.";

export function vouchCommand(placement: Placement, hasNode: boolean): string {
  const { attachment, heldThrough, nodeName } = placement;
  if (hasNode && !mayBeClone(placement))
    return `kubectl taint node ${quoted(nodeName)} ${OUT_OF_SERVICE_TAINT}=nodeshutdown:NoExecute --overwrite`;
  if (heldThrough) return `kubectl annotate pv ${quoted(heldThrough.key)} ${ANNOTATION.holder}-`;
  return `kubectl annotate volumeattachment ${quoted(attachment?.key ?? "")} ${ANNOTATION.nodeIsOff}=true --overwrite`;
}

export function downWithoutDriver(placement: Placement): Cause {
  return cause(placement, "node-down", OPERATION_MS, () => [
    `Node ${placement.nodeName} is not ready and ${placement.volume.driver} has not registered there, so the volume cannot be attached.`,
    `Bring ${placement.nodeName} back, or delete the pods so that they start on another node.`,
  ]);
}

export function machineUnaccounted(placement: Placement, code: "node-gone" | "node-replaced" | "node-down"): Cause {
  // Where a provider covers the machine, a failover ends this by itself.
  const mayPass = code === "node-down" || placement.machineKey !== undefined;
  return cause(placement, code, mayPass ? OPERATION_MS : BRIEFLY_MS, () => {
    const state = {
      "node-gone": "was deleted",
      "node-replaced": "is now another machine",
      "node-down": "is not ready",
    }[code];
    if (isMachineOff(placement)) {
      return [
        `Node ${placement.nodeName} ${state}, and its machine is off.`,
        "Its pods are failed over as far as --max-failovers-per-minute and --actions allow. Delete any that tolerate the out-of-service taint.",
      ];
    }
    return [
      `Node ${placement.nodeName} ${state}, and nothing shows that the machine has stopped using the volume.`,
      [unaided(placement), ...wayOut(placement, code === "node-down")].join(" "),
    ];
  });
}

/** A command comes last and has no full stop, so that it can be copied to the end of the line. */
function wayOut(placement: Placement, hasNode: boolean): readonly string[] {
  const { node } = placement.nodeView;
  const run = `run: ${vouchCommand(placement, hasNode)}`;
  const azure = hasNode && node && isTaintedByAzure(node) ? [AZURES_TAINT] : [];
  if (placement.machineKey === undefined) {
    const providerId = (recordedMachine(placement) ?? node?.machine)?.providerId ?? "";
    const advice = placement.provider ? undefined : failoverAdvice([providerId]);
    return [
      ...azure,
      ...(advice ? [advice] : []),
      `Make sure that the machine is off, and not hibernated, then ${run}`,
    ];
  }
  if (readsSuccessor(placement))
    return [`The provider answers for the new machine. Make sure that the old one is gone, then ${run}`];
  const sign = refutationOf(hasNode ? "out-of-service" : "off", placement.power);
  const doubt = placement.provider && doubtAboutEntry(placement.provider.coverage, subjectOf(placement));
  if (doubt && !sign)
    return [`It is not failed over, since ${doubt}.`, `Make sure that the machine is off, then ${run}`];
  const stop = "at the provider, and its volumes move by themselves.";
  if (sign) return [`Its machine was last seen ${sign}, which no operator's word overrides. Stop it ${stop}`];
  return [...azure, `If the machine has hung, stop it ${stop} If you know it to be off, ${run}`];
}

export function machineUnidentified(placement: Placement): Cause {
  const { nodeName, volume } = placement;
  return cause(placement, "driver-missing", OPERATION_MS, () => [
    `Node ${nodeName} has registered again, and ${volume.driver} has not given it an ID, so it may be a clone of the machine that has the volume.`,
    `Start the driver's node plugin on ${nodeName}. It has registered when this lists it: kubectl get csinode ${quoted(nodeName)} -o yaml`,
  ]);
}

/** What happens if nobody acts. */
function unaided(placement: Placement): string {
  const mayBeTimed = placement.policy.mode === "guard" || timerCovers(placement);
  if (isWanted(placement) && mayBeTimed) return "Nothing is detached while pods are still bound to that node.";
  const { waitReason } = placement.history;
  if (waitReason?.name === AWAITING_STOCK) {
    const by = new Date(waitReason.sinceMs + STOCK_TIMER_MS).toISOString();
    return `Unless its timer is disabled, Kubernetes pulls the disk by ${by}, whether or not the machine still writes to it.`;
  }
  const endsAtMs = timerEndsAt(placement);
  if (endsAtMs) return `It is detached by force at ${new Date(endsAtMs).toISOString()}.`;
  return placement.machineKey === undefined
    ? "Nothing will happen by itself unless that machine's kubelet returns."
    : "Nothing will happen by itself until the provider says that the machine is off.";
}
