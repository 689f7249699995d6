// The words for a machine that may still have the volume.

import { ANNOTATION } from "../cluster/records.ts";
import { AWAITING_STOCK } from "../plans/guard.ts";
import { timerEndsAt } from "../rules/grounds.ts";
import { isWanted } from "../rules/holding.ts";
import { isMachineOff } from "../rules/power.ts";
import type { Pair } from "../rules/situation.ts";
import { OUT_OF_SERVICE_TAINT } from "../volumes/names.ts";
import { BRIEFLY_MS, type Cause, cause, OPERATION_MS } from "./cause.ts";
import { quoted } from "./shell.ts";

export const STOCK_TIMER_MS = 360_000;

export function vouchCommand({ attachment, heldThrough, nodeName }: Pair, hasNode: boolean): string {
  if (hasNode)
    return `kubectl taint node ${quoted(nodeName)} ${OUT_OF_SERVICE_TAINT}=nodeshutdown:NoExecute --overwrite`;
  if (heldThrough) return `kubectl annotate pv ${quoted(heldThrough.key)} ${ANNOTATION.holder}-`;
  return `kubectl annotate volumeattachment ${quoted(attachment?.key ?? "")} ${ANNOTATION.nodeIsOff}=true`;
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
    const vouch = `run: ${vouchCommand(pair, code === "node-down")}.`;
    const remedy =
      pair.machineKey === undefined
        ? `Make sure that the machine is off, then ${vouch}`
        : `If the machine has hung, stop it at the provider, and its volumes move by themselves. If you know it to be off, ${vouch}`;
    return [
      `Node ${pair.nodeName} ${state}, and nothing shows that the machine has stopped using the volume.`,
      `${remedy} ${unaided(pair)}`,
    ];
  });
}

/** What happens if nobody acts. */
function unaided(pair: Pair): string {
  if (isWanted(pair)) return "Nothing is detached while pods are still bound to that node.";
  const { spell } = pair.history;
  if (spell?.name === AWAITING_STOCK) {
    const by = new Date(spell.sinceMs + STOCK_TIMER_MS).toISOString();
    return `Unless its timer is disabled, Kubernetes pulls the disk by ${by}, whether or not the machine still writes to it.`;
  }
  const endsAtMs = pair.attachment && timerEndsAt(pair);
  return endsAtMs
    ? `Otherwise it is detached at ${new Date(endsAtMs).toISOString()}.`
    : "No timer applies to this volume.";
}
