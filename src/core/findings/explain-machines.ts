// The words for a machine that may still have the volume.

import { isTaintedByAzure } from "../clouds/azure-taints.ts";
import { failoverAdvice } from "../clouds/detect.ts";
import { ANNOTATION } from "../cluster/records.ts";
import { AWAITING_STOCK } from "../plans/guard.ts";
import { doubtAboutEntry, subjectOf } from "../rules/fence-entries.ts";
import { timerCovers, timerEndsAt } from "../rules/grounds.ts";
import { isWanted } from "../rules/holding.ts";
import { mayBeClone, recordedMachine } from "../rules/machine.ts";
import { isMachineOff, readsSuccessor } from "../rules/power.ts";
import { refutationOf } from "../rules/refutation.ts";
import type { Pair } from "../rules/situation.ts";
import { OUT_OF_SERVICE_TAINT } from "../volumes/names.ts";
import { BRIEFLY_MS, type Cause, cause, OPERATION_MS } from "./cause.ts";
import { quoted } from "./shell.ts";

export const STOCK_TIMER_MS = 360_000;
const AZURES_TAINT = "Its out-of-service taint is no evidence, since Azure also taints hibernated machines.";

export function vouchCommand(pair: Pair, hasNode: boolean): string {
  const { attachment, heldThrough, nodeName } = pair;
  if (hasNode && !mayBeClone(pair))
    return `kubectl taint node ${quoted(nodeName)} ${OUT_OF_SERVICE_TAINT}=nodeshutdown:NoExecute --overwrite`;
  if (heldThrough) return `kubectl annotate pv ${quoted(heldThrough.key)} ${ANNOTATION.holder}-`;
  return `kubectl annotate volumeattachment ${quoted(attachment?.key ?? "")} ${ANNOTATION.nodeIsOff}=true --overwrite`;
}

export function downWithoutDriver(pair: Pair): Cause {
  return cause(pair, "node-down", OPERATION_MS, () => [
    `Node ${pair.nodeName} is not ready and ${pair.volume.driver} has not registered there, so the volume cannot be attached.`,
    `Bring ${pair.nodeName} back, or delete the pods so that they start on another node.`,
  ]);
}

export function machineUnaccounted(pair: Pair, code: "node-gone" | "node-replaced" | "node-down"): Cause {
  // Where a provider covers the machine, a failover ends this by itself.
  const mayPass = code === "node-down" || pair.machineKey !== undefined;
  return cause(pair, code, mayPass ? OPERATION_MS : BRIEFLY_MS, () => {
    const state = {
      "node-gone": "was deleted",
      "node-replaced": "is now another machine",
      "node-down": "is not ready",
    }[code];
    if (isMachineOff(pair)) {
      return [
        `Node ${pair.nodeName} ${state}, and its machine is off.`,
        "Its pods are failed over as far as --max-failovers-per-minute and --actions allow. Delete any that tolerate the out-of-service taint.",
      ];
    }
    return [
      `Node ${pair.nodeName} ${state}, and nothing shows that the machine has stopped using the volume.`,
      [unaided(pair), ...wayOut(pair, code === "node-down")].join(" "),
    ];
  });
}

/** A command comes last and has no full stop, so that it can be copied to the end of the line. */
function wayOut(pair: Pair, hasNode: boolean): readonly string[] {
  const { node } = pair.site;
  const run = `run: ${vouchCommand(pair, hasNode)}`;
  const azure = hasNode && node && isTaintedByAzure(node) ? [AZURES_TAINT] : [];
  if (pair.machineKey === undefined) {
    const providerId = (recordedMachine(pair) ?? node?.machine)?.providerId ?? "";
    const advice = pair.provider ? undefined : failoverAdvice([providerId]);
    return [
      ...azure,
      ...(advice ? [advice] : []),
      `Make sure that the machine is off, and not hibernated, then ${run}`,
    ];
  }
  if (readsSuccessor(pair))
    return [`The provider answers for the new machine. Make sure that the old one is gone, then ${run}`];
  const sign = refutationOf(hasNode ? "out-of-service" : "off", pair.power);
  const doubt = pair.provider && doubtAboutEntry(pair.provider.coverage, subjectOf(pair));
  if (doubt && !sign)
    return [`It is not failed over, since ${doubt}.`, `Make sure that the machine is off, then ${run}`];
  const stop = "at the provider, and its volumes move by themselves.";
  if (sign) return [`Its machine was last seen ${sign}, which no operator's word overrides. Stop it ${stop}`];
  return [...azure, `If the machine has hung, stop it ${stop} If you know it to be off, ${run}`];
}

export function machineUnidentified(pair: Pair): Cause {
  const { nodeName, volume } = pair;
  return cause(pair, "driver-missing", OPERATION_MS, () => [
    `Node ${nodeName} has registered again, and ${volume.driver} has not given it an ID, so it may be a clone of the machine that has the volume.`,
    `Start the driver's node plugin on ${nodeName}. It has registered when this lists it: kubectl get csinode ${quoted(nodeName)} -o yaml`,
  ]);
}

/** What happens if nobody acts. */
function unaided(pair: Pair): string {
  const mayBeTimed = pair.policy.mode === "guard" || timerCovers(pair);
  if (isWanted(pair) && mayBeTimed) return "Nothing is detached while pods are still bound to that node.";
  const { spell } = pair.history;
  if (spell?.name === AWAITING_STOCK) {
    const by = new Date(spell.sinceMs + STOCK_TIMER_MS).toISOString();
    return `Unless its timer is disabled, Kubernetes pulls the disk by ${by}, whether or not the machine still writes to it.`;
  }
  const endsAtMs = timerEndsAt(pair);
  if (endsAtMs) return `It is detached by force at ${new Date(endsAtMs).toISOString()}.`;
  return pair.machineKey === undefined
    ? "Nothing will happen by itself unless that machine's kubelet returns."
    : "Nothing will happen by itself until the provider says that the machine is off.";
}
