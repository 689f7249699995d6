// The machine that has the volume is deleted, replaced or silent, or contradicts an operator.

import { Code } from "../../attachment/calls.ts";
import { isRecorded, isWanted, mayBeMisaddressed } from "../../attachment/holding.ts";
import type { Placement } from "../../attachment/placement.ts";
import { AWAITING_STOCK } from "../../attachment/plans/guard.ts";
import { isTaintedByAzure } from "../../evidence/clouds/azure-taints.ts";
import { failoverAdvice } from "../../evidence/clouds/detect.ts";
import { doubtAboutEntry, subjectOf } from "../../evidence/fence-entries.ts";
import {
  currentNodeId,
  hasOtherNodeId,
  holdersNode,
  isUnknownMachine,
  mayBeClone,
  recordedMachine,
  relationOf,
} from "../../evidence/machine.ts";
import { hasOperatorsWord, isVouchedFor } from "../../evidence/operators-word.ts";
import { isMachineOff, readsSuccessor } from "../../evidence/power.ts";
import { refutationOf } from "../../evidence/refutation.ts";
import { hasShutdownTaint, trustsShutdownTaint } from "../../evidence/shutdown-taint.ts";
import { timerCovers, timerEndsAt } from "../../evidence/timer.ts";
import { isWaiting } from "../../facts/wants.ts";
import { OUT_OF_SERVICE_TAINT, SHUTDOWN_TAINT } from "../../volumes/names.ts";
import * as run from "../commands.ts";
import { AT_ONCE, BRIEFLY_MS, type Entry, type Found, isRunByMooring, OPERATION_MS, type Placed } from "../entry.ts";
import { count, quoted, spanOf, timeOf } from "../text.ts";
import { aside, podStep, type Step, step, type Words } from "../words.ts";

const FORCE = " --force --grace-period=0";
const STOCK_TIMER_MS = 360_000;
const SAME_OUTAGE_MS = 120_000;
/** Longer than it takes to see that a Lease stands still. */
const SILENCE_MS = 15_000;

export const MACHINES = {
  "node-gone": {
    broken: "node",
    explains: (subject) => subject.machine === "gone" && waitsForOldMachine(subject),
    besideKubernetes: (subject) => subject.machine === "gone" && dependsOnMachine(subject),
    normalMs: untilFailover,
    hitsRunningPods: true,
    words(found) {
      const { placement, nodeName } = found;
      const unsafe = "Assuming that the machine died with its Node.";
      if (!placement || !isRecorded(placement)) {
        const remove = podStep("Then remove the pods:", ...run.deletePods(placement?.pods ?? [], FORCE));
        return {
          summary: `Pods that want volumes are still bound to ${nodeName}, a Node that no longer exists.`,
          next: "Kubernetes deletes such pods about a minute after their Node, unless a finalizer keeps them.",
          steps: fenceThen(found, "off", remove),
          unsafe,
        };
      }
      const pods = placement.pods.length > 0 ? " The pods left on it are deleted about a minute after the Node." : "";
      return {
        summary: `Node ${nodeName} was deleted with storage still attached. ${powerOf(found)}`,
        next: afterDetachBegan(found) ?? unaided(found, placement) + pods,
        steps: fenceThen(found, "off", step("To release its volumes once it is off, run:", giveWord(placement))),
        unsafe: `${unsafe} Removing the finalizer, which leaves the disk attached with no record.`,
      };
    },
  },

  "node-replaced": {
    broken: "node",
    explains: (subject) =>
      subject.wait === "new-node-id" || (subject.machine === "replaced" && waitsForOldMachine(subject)),
    besideKubernetes: (subject) =>
      (subject.machine ? subject.machine === "replaced" : isReaddressed(subject)) && dependsOnMachine(subject),
    isSuspected: isReaddressed,
    normalMs: untilFailover,
    words(found) {
      const { placement, nodeName, suspected, wait } = found;
      const ours = isRunByMooring(found) ? placement : undefined;
      const ids = `it was attached to ${placement?.attachment?.nodeId}, but ${nodeName} now has the ID ${placement && currentNodeId(placement)}`;
      const isOwnDetach =
        wait === "new-node-id" &&
        !found.snapshot &&
        placement?.policy.mode !== "guard" &&
        !placement?.attachment?.record.assumed;
      const needsLook = placement?.attachment?.record.offered && mayBeMisaddressed(placement);
      const ifPresent = ours ? "go to the last step once its pods have gone and it is unmounted" : "stop here";
      const isUnknown = placement && isUnknownMachine(recordedMachine(placement));
      const change = isUnknown
        ? "the Node that was given the volume had gone before mooring could record its machine"
        : "its providerID or systemUUID has changed since the attach";
      return {
        summary: suspected
          ? `The driver now knows ${nodeName} by another ID than the one that it attached to.`
          : `${nodeName} ${isUnknown ? "may now be" : "is now"} another machine, and Kubernetes' record of the attachment is about the old one.`,
        evidence: [placement && hasOtherNodeId(placement) ? ids : change],
        next: isOwnDetach
          ? `It is detached under the old ID once its pods have gone${needsLook ? " and it is known to be unmounted" : ""}.`
          : ours
            ? unaided(found, ours)
            : "Kubernetes goes on trusting the old record. A detach may go to the new machine, and leave the disk on the old one.",
        steps: isOwnDetach
          ? [run.movePods(found, "If they cannot mount it,"), ...(needsLook ? [lookAtBoth(placement)] : [])]
          : [
              step(`See which machine has the disk. If it is the present one, ${ifPresent}:`, run.showDisk(found)),
              placement && readsSuccessor(placement)
                ? step("The provider answers for the new machine. Make sure that the old one is gone.")
                : step(
                    "Make sure that the old machine is off, then detach the disk from it:",
                    run.showPower(found),
                    run.detachDisk(found),
                  ),
              step(
                "To drop the old record once the disk is free, run:",
                ours ? run.sayOff(ours) : run.attachmentCommand(found, "delete"),
              ),
            ],
        unsafe: "Trusting attached: true, or deleting the VolumeAttachment while the old machine still has the disk.",
      };
    },
  },

  "node-down": {
    broken: "node",
    explains: (subject) => subject.machine === "down" && (subject.wait === "machine" || lacksDriver(subject)),
    besideKubernetes: (subject) => subject.machine === "down" && dependsOnMachine(subject),
    normalMs: () => OPERATION_MS,
    doctorAllowsMs: 60_000,
    hitsRunningPods: true,
    words(found) {
      const { placement, nodeName, snapshot, sinceMs = 0 } = found;
      const unsafe = "Force-deleting its pods or tainting it while the machine may still write.";
      if (lacksDriver(found)) {
        return {
          summary: `Node ${nodeName} is not ready and ${found.volume?.driver} has not registered there, so the volume cannot be attached.`,
          next: "The attach succeeds once the node is back.",
          steps: [run.movePods(found, `Bring ${nodeName} back, or else`)],
          unsafe,
        };
      }
      const node = placement?.nodeView.node;
      const others =
        (snapshot?.unreadySinceMs ?? []).filter((ms) => Math.abs(ms - sinceMs) <= SAME_OUTAGE_MS).length - 1;
      const notStopped = placement && !isMachineOff(placement) && placement.provider?.whyNotStopped?.(nodeName);
      const azure = "Its out-of-service taint is no evidence, since Azure also taints hibernated machines.";
      return {
        summary: `Node ${nodeName} ${node?.ready ? "is silent though still Ready" : "is not ready"}, and its volumes cannot move. ${powerOf(found)}`,
        evidence:
          others >= 2
            ? [`${count(others, "other node")} failed within two minutes of it, which suggests a partition`]
            : [],
        next: afterDetachBegan(found) ?? (placement ? afterSilence(found, placement) : ""),
        steps: [
          ...(notStopped ? [step(`mooring does not stop its machine, since ${notStopped}`)] : []),
          ...(node && isTaintedByAzure(node) ? [step(azure)] : []),
          ...fenceThen(found, "out-of-service", takeOutOfService(found)),
          aside("Later, once the node has rebooted, lift the taint:", `${taint(found)}-`),
        ],
        unsafe,
      };
    },
  },

  "node-alive": {
    broken: "node",
    explains: ({ wait }) => wait === "live-kubelet" || wait === "unheard-kubelet",
    normalMs: ({ wait }) => (wait === "live-kubelet" ? SILENCE_MS : OPERATION_MS),
    words(found) {
      if (found.wait === "unheard-kubelet") return unheardKubelet(found);
      const { nodeView, state } = found.placement ?? {};
      const isUnread = nodeView?.leaseRead?.isDenied || state?.retries["read-lease"] !== undefined;
      const grant = 'mooring cannot read the Lease to see it fall silent: it needs "get" on leases in kube-node-lease.';
      return {
        summary: `Someone has called ${found.nodeName} out of service, but its kubelet ${state?.retries["read-lease"] ? "may be" : "is"} alive, so its machine may be writing.`,
        next: isRunByMooring(found)
          ? "The volume stays until the kubelet unmounts it or falls silent."
          : "Kubernetes' own controller obeys the taint, and detaches the volume even if it is mounted.",
        steps: [
          ...(isUnread ? [step(grant)] : []),
          step("If that was a mistake, lift the taint:", `${taint(found)}-`),
          step("Otherwise stop the machine, and its volumes move within seconds:", run.stopMachine(found)),
        ],
        unsafe: "Stopping only the kubelet, which silences the node and leaves its containers writing.",
      };
    },
  },
} satisfies Record<string, Entry>;

function unheardKubelet({ nodeName, placement }: Found): Words {
  const unsafe =
    "Detaching at the provider before you know which machine has the disk, and that it is not mounted there.";
  if (placement?.state.retries["read-csinode"]) {
    return {
      summary: `The CSINode of ${nodeName} cannot be read, so nothing shows that the volume is not on an earlier machine of that name.`,
      next: "The volume moves once mooring has read it.",
      steps: [step('See that the API server answers, and that mooring\'s role has "get" on csinodes.')],
      unsafe,
    };
  }
  return {
    summary: `The kubelet on ${nodeName} has not been seen to renew its Lease, so nothing shows that the volume is not on an earlier machine of that name.`,
    next: "The volume moves once mooring has read a renewal.",
    steps: [
      step(
        "See whether it is renewed. If so, mooring's log says why it cannot read it:",
        `kubectl get lease ${quoted(nodeName)} -n kube-node-lease -o yaml`,
      ),
      step("If not, find out why its kubelet is silent."),
    ],
    unsafe,
  };
}

/** A driver's NOT_FOUND for a detach may mean no more than that it cannot find the machine. */
function waitsForOldMachine({ wait, failure, placement }: Placed): boolean {
  const isNotFound = wait === "detach" && failure?.code === Code.NotFound && !failure.cause;
  return wait === "machine" || (isNotFound && placement.policy.mode !== "attacher");
}

/** Kubernetes' own controller knows nothing of grounds, so the machine is the cause even where a release is safe. */
function dependsOnMachine({ placement, wait }: Placed): boolean {
  if (wait === "live-kubelet" || placement.volume.kind === "unusable" || placement.attachment?.record.orphan)
    return false;
  return isRecorded(placement) || placement.wants.length > 0;
}

function isReaddressed({ placement }: Placed): boolean {
  return relationOf(placement) === "readdressed";
}

function lacksDriver({ wait, failure }: Pick<Found, "wait" | "failure">): boolean {
  return wait === "attach" && failure?.cause === "driver-missing";
}

/** Where a provider covers the machine, a failover ends the wait by itself. */
function untilFailover({ wait, failure, placement }: Placed): number {
  if (failure) return AT_ONCE;
  return wait === "machine" && placement.machineKey === undefined ? BRIEFLY_MS : OPERATION_MS;
}

function taint({ nodeName }: Found): string {
  return `kubectl taint node ${quoted(nodeName)} ${OUT_OF_SERVICE_TAINT}`;
}

/** Kubernetes' own controller reads no annotation. repair acts on VolumeAttachments, which an iSCSI or FC volume lacks. */
function giveWord(placement: Placement): string {
  const byRepair = placement.policy.mode === "guard" && !placement.heldThrough;
  return byRepair ? `mooring repair --node-is-off ${quoted(placement.nodeName)}` : run.sayOff(placement);
}

function takeOutOfService(found: Found): Step {
  const { placement } = found;
  const text = "To move its pods and volumes once it is off, run:";
  // A taint on a possible clone would say nothing of the machine that has the volume.
  if (placement && mayBeClone(placement)) return step(text, giveWord(placement));
  if (!isVouchedFor(placement?.nodeView.node)) return step(text, `${taint(found)}=nodeshutdown:NoExecute --overwrite`);
  const pods = run.deletePods(placement?.pods ?? [], FORCE);
  return podStep("Once it is off, force-delete the pods that stay in spite of its taint:", ...pods);
}

function powerOf({ placement }: Found): string {
  const power = placement?.power?.power;
  if (placement && isMachineOff(placement)) return "Its machine is off, so releasing is safe.";
  if (power === "running") return "Its machine is still running and may be writing.";
  if (power === "suspended") return "Its machine is only suspended, and may wake up and write.";
  return "Nothing shows whether its machine has stopped writing.";
}

/** A fence agent never says "off" of a machine that has been deleted. */
const FORGET_READING = step(
  "If it is off or deleted and the provider cannot say so, restart mooring's pods, which then forget that reading.",
);

/** The steps that make sure that the machine is off, and then `release`, which gives an operator's `word` for it. */
function fenceThen(found: Found, word: "off" | "out-of-service", release: Step): readonly Step[] {
  const { placement } = found;
  const power = placement?.power;
  if (placement && isMachineOff(placement)) {
    // An operator's word lasts, and a stopped machine can be started at any moment.
    const again = step("See that it has not been started since it was read:", run.showPower(found));
    return power?.power === "stopped" ? [again, release] : [release];
  }
  const sign = refutationOf(word, power);
  if (sign) {
    const text = `Its machine was last seen ${sign}, which no operator's word overrides. Stop it at the provider`;
    const stop =
      sign === "running"
        ? step(`${text}:`, run.stopMachine(found))
        : step(`${text}. Resume it and shut it down, or terminate it.`);
    if (power?.power === "unknown") return [stop, FORGET_READING, release];
    return placement?.policy.mode === "controller" ? [stop] : [stop, release];
  }
  const doubt =
    placement?.machineKey && placement.provider && doubtAboutEntry(placement.provider.coverage, subjectOf(placement));
  return [
    ...askCloudAgain(found),
    ...(doubt ? [step(`It is not failed over, since ${doubt}`)] : []),
    power?.power === "running"
      ? step("Bring its kubelet back, or else stop the machine:", run.stopMachine(found))
      : step("Make sure that the machine is stopped or terminated, and not hibernated:", run.showPower(found)),
    release,
  ];
}

function awaitsShutdownTaint(placement: Placement): boolean {
  return (
    placement.machineKey === undefined &&
    holdersNode(placement) !== undefined &&
    trustsShutdownTaint(placement.nodeView)
  );
}

/** A shutdown taint that nobody saw appear may be from before the machine last ran. */
function askCloudAgain({ placement, nodeName }: Found): readonly Step[] {
  if (!placement || !awaitsShutdownTaint(placement) || !hasShutdownTaint(placement.nodeView.node)) return [];
  const text =
    "Its shutdown taint may be old. Remove it: the cloud sets it again if the machine is off, and a running guard or controller then fails it over:";
  return [step(text, `kubectl taint node ${quoted(nodeName)} ${SHUTDOWN_TAINT}-`)];
}

function afterDetachBegan({ placement, wait, error }: Found): string | undefined {
  const isHeldBack = placement?.driver !== undefined && wait !== "detach";
  if (placement?.attachment?.deletedMs === undefined || isHeldBack) return undefined;
  return error === undefined
    ? "The detach has been asked for, and waits for the driver."
    : "The failing detach is repeated for ever, up to five minutes apart.";
}

function afterSilence(found: Found, placement: Placement): string {
  const { node } = placement.nodeView;
  // Kubernetes' own controller acts on the taint whoever set it, and whatever the machine is doing.
  if (node?.ownTaint || (node?.outOfService && !isRunByMooring(found)) || hasOperatorsWord(placement))
    return "It is marked out of service, so its pods should be deleted and its volumes detached within a minute. A pod that tolerates the taint prevents that.";
  if (found.snapshot && placement.pods.length > 0 && !isRunByMooring(found))
    return "Nothing moves until the node returns. Its pods are evicted after five minutes, but stay Terminating and keep their volumes.";
  return unaided(found, placement);
}

/** What happens if nobody acts. */
function unaided(found: Found, placement: Placement): string {
  const { snapshot } = found;
  if (!snapshot && isMachineOff(placement))
    return "Its pods are failed over as far as --max-failovers-per-minute and --actions allow, unless they tolerate the out-of-service taint.";
  const isOurs = isRunByMooring(found) || placement.heldThrough !== undefined;
  const next = isOurs ? ownTimer(found, placement) : kubernetesTimer(found, placement);
  const providerId = (recordedMachine(placement) ?? placement.nodeView.node?.machine)?.providerId ?? "";
  if (awaitsShutdownTaint(placement))
    return `${next} A running guard or controller fails it over when its cloud taints it as shut down.`;
  const advice = (snapshot ? isOurs : !placement.provider) && failoverAdvice([providerId]);
  return advice ? `${next} ${advice}` : next;
}

function ownTimer({ snapshot }: Found, placement: Placement): string {
  const markedMs = placement.attachment?.record.waiting?.sinceMs;
  if (snapshot && markedMs !== undefined)
    return `The controller detaches it by force once its --force-detach-after has passed since ${timeOf(markedMs)}.`;
  if (timerCovers(placement) && isWanted(placement))
    return "Nothing is detached while pods are still bound to that node.";
  const endsAtMs = timerEndsAt(placement);
  if (endsAtMs) return `It is detached by force at ${timeOf(endsAtMs)}.`;
  return "Nothing will happen by itself, unless that kubelet returns or a provider tells the controller that the machine is off.";
}

function kubernetesTimer(found: Found, placement: Placement): string {
  const rule =
    "Kubernetes detaches by force six minutes after the last pod there has gone, even if the machine still writes";
  const dueMs = unwantedSince(found, placement) + STOCK_TIMER_MS;
  if (!Number.isFinite(dueMs) || placement.pods.length > 0) return `${rule}, unless that timer is disabled.`;
  if (dueMs > placement.nowMs)
    return `${rule}: in about ${spanOf(dueMs - placement.nowMs)} (${timeOf(dueMs)}), unless that timer is disabled.`;
  return `Perhaps nothing. Kubernetes' six-minute forced detach was due at about ${timeOf(dueMs)}, so it is disabled, was reset by a restart, or has lost track of the volume.`;
}

/** When the last pod left, or `Infinity`. A guard saw that, and a snapshot guesses from pods that wait elsewhere. */
function unwantedSince({ snapshot, pods, nodeName, sinceMs = 0 }: Found, { state: { waitReason } }: Placement): number {
  if (!snapshot) return waitReason?.name === AWAITING_STOCK ? waitReason.sinceMs : Number.POSITIVE_INFINITY;
  const waiters = pods.filter((pod) => isWaiting(pod) && pod.nodeName !== nodeName);
  return Math.max(sinceMs, Math.min(...waiters.flatMap((pod) => snapshot.pod(pod).scheduledMs ?? [])));
}

function lookAtBoth(placement: Placement): Step {
  const machines = `neither ${placement.nodeName} nor the machine ${placement.attachment?.nodeId}`;
  return step(`If it still waits, make sure that ${machines} has it mounted. Then run:`, run.sayUnmounted(placement));
}
