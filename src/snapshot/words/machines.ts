// The machine that has the volume is deleted, replaced or silent.

import { isRecorded } from "../../core/attachment/holding.ts";
import { isTaintedByAzure } from "../../core/evidence/clouds/azure-taints.ts";
import { failoverAdvice } from "../../core/evidence/clouds/detect.ts";
import { currentNodeId, hasOtherNodeId, recordedMachine } from "../../core/evidence/machine.ts";
import { hasOperatorsWord, isVouchedFor } from "../../core/evidence/operators-word.ts";
import { isMachineOff } from "../../core/evidence/power.ts";
import { STOCK_TIMER_MS, vouchCommand } from "../../core/findings/explain-machines.ts";
import { quoted } from "../../core/findings/shell.ts";
import { OUT_OF_SERVICE_TAINT } from "../../core/volumes/names.ts";
import type { DatedCase } from "../checks/examine.ts";
import type { Step } from "../checks/report.ts";
import { earliest } from "../details.ts";
import { isWaiting, type Snapshot } from "../snapshot.ts";
import { type Adviser, count, spanOf, step, timeOf } from "./advice.ts";
import { attachmentCommand, deletePods, detachDisk, showDisk, showPower, stopMachine } from "./commands.ts";

const FORCE = " --force --grace-period=0";
const SAME_OUTAGE_MS = 120_000;

function isOff({ placement }: DatedCase): boolean {
  return placement !== undefined && isMachineOff(placement);
}

function powerClause(found: DatedCase): string {
  const power = found.placement?.power;
  if (isOff(found)) return "Its machine is off, so releasing is safe.";
  if (power?.power === "running") return "Its machine is still running and may be writing.";
  if (power?.power === "suspended") return "Its machine is only suspended, and may wake up and write.";
  return "Nothing here shows whether its machine has stopped writing.";
}

function fence(found: DatedCase): readonly Step[] {
  const power = found.placement?.power?.power;
  // What follows is an operator's word, which lasts, and a stopped machine can be started at any moment.
  const again = step("See that it has not been started since it was read:", showPower(found));
  if (isOff(found)) return power === "stopped" ? [again] : [];
  if (power === "running") return [step("Bring its kubelet back, or else stop the machine:", stopMachine(found))];
  if (power === "suspended") return [step("Resume the machine and shut it down properly, or terminate it.")];
  return [step("Make sure that the machine is stopped or terminated. Hibernated does not count.", showPower(found))];
}

function vouch(found: DatedCase): Step {
  const text = isOff(found) ? "Release its volumes:" : "Only then, release its volumes:";
  const { placement, nodeName } = found;
  // An iSCSI or FC volume has no VolumeAttachment for repair to act on.
  return step(
    text,
    placement?.heldThrough ? vouchCommand(placement, false) : `mooring repair --node-is-off ${quoted(nodeName)}`,
  );
}

function afterDetachBegan({ error }: DatedCase): string {
  return error === undefined
    ? "The detach has been asked for, and waits for the driver."
    : "The attacher repeats the failing detach for ever, up to five minutes apart.";
}

/** When the controller gives up waiting for an unmount. */
function timer(found: DatedCase, snapshot: Snapshot): string {
  const { placement } = found;
  if (snapshot.runsMooring || placement?.heldThrough) {
    const sinceMs = placement?.attachment?.record.waiting?.sinceMs;
    if (sinceMs !== undefined)
      return `The controller detaches it by force once its --force-detach-after has passed since ${timeOf(sinceMs)}.`;
    const providerId = (placement && recordedMachine(placement))?.providerId ?? "";
    const waits = "Nothing will happen by itself, unless the controller has a provider that says the machine is off.";
    return `${waits} ${failoverAdvice([providerId]) ?? ""}`.trim();
  }
  const rule =
    "Kubernetes detaches by force six minutes after the last pod there has gone, even if the machine still writes";
  const waiters = found.pods.filter((pod) => isWaiting(pod) && pod.nodeName !== found.nodeName);
  const unwantedMs = earliest(waiters.map((pod) => snapshot.pod(pod).scheduledMs));
  if (unwantedMs === undefined || placement?.pods.length) return `${rule}, unless that timer is disabled.`;
  const dueMs = Math.max(unwantedMs, found.sinceMs ?? 0) + STOCK_TIMER_MS;
  if (dueMs > snapshot.nowMs) {
    return `${rule}: in about ${spanOf(dueMs - snapshot.nowMs)} (${timeOf(dueMs)}), unless that timer is disabled.`;
  }
  return `Perhaps nothing. Kubernetes' six-minute forced detach was due at about ${timeOf(dueMs)}, so it is disabled, was reset by a restart, or has lost track of the volume.`;
}

export const nodeGone: Adviser = (found, snapshot) => {
  const { placement, nodeName } = found;
  const leftovers = placement?.pods ?? [];
  if (placement && !isRecorded(placement)) {
    return {
      summary: `Pods that want volumes are still bound to ${nodeName}, a Node that no longer exists.`,
      next: "Kubernetes deletes such pods about a minute after their Node, unless a finalizer keeps them.",
      steps: [...fence(found), step("Then remove the pods:", ...deletePods(leftovers, FORCE))],
      unsafe: "Assuming that the machine died with its Node: the pods may still run there.",
    };
  }
  const collected = leftovers.length > 0 ? "The pods left on it are deleted about a minute after the Node. " : "";
  return {
    summary: `Node ${nodeName} was deleted with storage still attached. ${powerClause(found)}`,
    next: placement?.attachment?.deletedMs === undefined ? collected + timer(found, snapshot) : afterDetachBegan(found),
    steps: [...fence(found), vouch(found)],
    unsafe:
      "Removing the VolumeAttachment's finalizer, which leaves the disk attached with no record of it, or assuming that the machine died with its Node.",
  };
};

function nextForSilentNode(found: DatedCase, snapshot: Snapshot): string {
  const { placement } = found;
  if (placement?.attachment?.deletedMs !== undefined) return afterDetachBegan(found);
  // Kubernetes' own controller acts on the taint whoever set it, and whatever the machine is doing.
  const isTainted =
    placement?.nodeView.node?.ownTaint || (placement?.nodeView.node?.outOfService && !snapshot.runsMooring);
  if (isTainted || (placement && hasOperatorsWord(placement))) {
    return "It is marked out of service, so its pods should be deleted and its volumes detached within a minute. A pod that tolerates the taint prevents that.";
  }
  if (placement?.pods.length === 0 || snapshot.runsMooring) return timer(found, snapshot);
  return "Nothing moves until the node returns. Its pods are evicted after five minutes, but stay Terminating and keep their volumes.";
}

export const nodeDown: Adviser = (found, snapshot) => {
  const { nodeName, sinceMs = 0 } = found;
  const others = snapshot.unreadySinceMs.filter((ms) => Math.abs(ms - sinceMs) <= SAME_OUTAGE_MS).length - 1;
  const taint = `kubectl taint node ${quoted(nodeName)} ${OUT_OF_SERVICE_TAINT}`;
  const node = found.placement?.nodeView.node;
  const release = isVouchedFor(node)
    ? step("Remove the pods that stay in spite of its taint:", ...deletePods(found.placement?.pods ?? [], FORCE))
    : step(
        `${isOff(found) ? "Mark" : "Only then, mark"} it out of service, which moves its pods and volumes:`,
        `${taint}=nodeshutdown:NoExecute --overwrite`,
      );
  return {
    summary: `Node ${nodeName} ${found.placement?.nodeView.node?.ready ? "is silent though still Ready" : "is not ready"}, and its volumes cannot move. ${powerClause(found)}`,
    evidence: [
      ...(others >= 2
        ? [`${count(others, "other node")} failed within two minutes of it, which suggests a partition`]
        : []),
      ...(node && isTaintedByAzure(node)
        ? ["its out-of-service taint is Azure's, which hibernated machines get too"]
        : []),
    ],
    next: nextForSilentNode(found, snapshot),
    steps: [...fence(found), release, step("Later, once the node has rebooted, lift the taint:", `${taint}-`)],
    unsafe: "Force-deleting its pods or tainting it while the machine may still write. NotReady does not mean off.",
  };
};

export const nodeReplaced: Adviser = (found, snapshot) => {
  const { placement, nodeName, suspected } = found;
  const ids = `it was attached to ${placement?.attachment?.nodeId}, but ${nodeName} now has the ID ${placement && currentNodeId(placement)}`;
  return {
    summary: suspected
      ? `The driver now knows ${nodeName} by another ID than the one that it attached to, though its pods seem to run.`
      : `${nodeName} is now another machine, and Kubernetes' record of the attachment is about the old one.`,
    evidence: [
      placement && hasOtherNodeId(placement) ? ids : "its providerID or systemUUID has changed since the attach",
    ],
    next: snapshot.runsMooring
      ? timer(found, snapshot)
      : "Kubernetes goes on trusting the old record. Its attacher would send a detach to the new machine, and leave the disk on the old one.",
    steps: [
      step(
        "See which machine has the disk. If it is the present one, only its ID has changed: stop here.",
        showDisk(found),
      ),
      step(
        "If the old machine has it, make sure that it is off, then detach the disk from it:",
        showPower(found),
        detachDisk(found),
      ),
      step(
        "Once the disk is free, drop the old record. It is attached afresh within about a minute.",
        snapshot.runsMooring && placement ? vouchCommand(placement, false) : attachmentCommand(found, "delete"),
      ),
    ],
    unsafe: "Trusting attached: true, or deleting the VolumeAttachment while the old machine still has the disk.",
  };
};
