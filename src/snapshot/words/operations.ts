// An attach, a detach or an unmount does not happen.

import { isRecorded } from "../../core/attachment/holding.ts";
import { quoted } from "../../core/findings/shell.ts";
import { attacherLeaseName } from "../../core/volumes/names.ts";
import { describeAffinity, describeLabels } from "../affinity.ts";
import type { DatedCase } from "../checks/examine.ts";
import { slotsOf } from "../checks/placements.ts";
import { namespaceOf } from "../snapshot.ts";
import { type Advice, type Adviser, count, someOf, step } from "./advice.ts";
import * as run from "./commands.ts";

const RETRIES = "The attacher tries again for ever, up to five minutes apart.";
const RELABELLING =
  "Deleting the running pod's VolumeAttachment, or relabelling the disk ReadWriteMany. Either corrupts its filesystem.";

function driverOf({ volume }: DatedCase): string {
  return volume?.driver ?? "the driver";
}

function findAttacher({ volume }: DatedCase): string | undefined {
  return (
    volume && `kubectl get leases -A --field-selector ${quoted(`metadata.name=${attacherLeaseName(volume.driver)}`)}`
  );
}

const UNEXPLAINED_CONFLICT: Advice = {
  summary:
    "A single-node volume is held by another node. Too little was read to tell whether by a live pod, a dead node or a stuck unmount.",
  next: "That depends on the cause, and the causes have opposite remedies.",
  steps: [
    step(
      "Have someone who may read all of these run doctor on them:",
      `${run.FULL_DUMP} > dump.yaml`,
      "mooring doctor -f dump.yaml",
    ),
  ],
  unsafe: "Deleting a VolumeAttachment or force-deleting a pod before the cause is known.",
};

export const multiAttach: Adviser = (found, snapshot) => {
  const { placement, nodeName } = found;
  if (!placement || found.suspected) return UNEXPLAINED_CONFLICT;
  const others = placement.contenders.filter((contender) => isRecorded(contender) || contender.pods.length > 0);
  const elsewhere = someOf(others.map((contender) => contender.nodeName).sort()) || "another machine";
  const holders = someOf(placement.pods.map(({ key }) => key).sort());
  if (placement.pods.length > 0 && placement.pods.every((pod) => pod.deleting)) {
    return {
      summary: `${holders} is past its grace period but still running on ${nodeName}, and keeps a single-node volume from ${elsewhere}.`,
      next: "The volume moves by itself once that pod's containers have stopped. No timer applies on a Ready node.",
      steps: [
        step(
          "Find out why the kubelet cannot stop it:",
          ...placement.pods.map(({ key }) => run.inNamespace(key, "describe pod")),
        ),
      ],
      unsafe: "Force-deleting the pod. Its containers would go on writing.",
    };
  }
  if (placement.access !== undefined) {
    return {
      summary: `The volume allows one node that writes or many that read, but ${holders} has it on ${nodeName}, ${elsewhere} has or wants it too, and not all of them only read.`,
      next: "Nothing. mooring's controller gives it to no further node, and takes it from none that has it.",
      steps: [
        step("Stop the pods on all but one node. For those on this one:", ...run.deletePods(placement.pods)),
        step("To share it, set readOnly: true on the claim in every pod's volumes."),
      ],
      unsafe: RELABELLING,
    };
  }
  const [holder] = placement.pods;
  const deployment = holder && snapshot.pod(holder).deployment;
  const key = holder && deployment && `${namespaceOf(holder.key)}/${deployment}`;
  const recreate =
    key &&
    `${run.inNamespace(key, "patch deployment")} -p '{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}'`;
  const isRollout = others.some((contender) =>
    contender.pods.some((pod) => deployment && snapshot.pod(pod).deployment === deployment),
  );
  return {
    summary: `Live pods on two nodes want one single-node volume: ${holders} has it on ${nodeName}, so it cannot go to ${elsewhere}.`,
    next: "Nothing, for as long as both pods exist. A rolling update never finishes: it keeps the old pod until the new one is ready.",
    steps:
      isRollout && recreate
        ? [step("Have the Deployment stop its old pod first. It must also have only one replica.", recreate)]
        : [
            step(
              "Stop the pod that should not have the volume. If that is the one that has it now:",
              ...run.deletePods(placement.pods),
            ),
            step("To keep it from recurring, give a Deployment the Recreate strategy, or use a StatefulSet."),
          ],
    unsafe: RELABELLING,
  };
};

export const stuckAttach: Adviser = (found) => {
  const { placement, error, nodeName } = found;
  const unsafe = "Taking a timeout for a failure and attaching elsewhere. The first attach may still complete.";
  if (placement && !placement.attachment) {
    return {
      summary:
        "Pods want volumes that nothing else holds, but the attach/detach controller has not begun to attach them.",
      next: "A working controller does so within seconds. This one is down or behind, or believes that another node has the volume.",
      steps: [
        step("See what the pod was told:", ...found.pods.map(({ key }) => run.inNamespace(key, "describe pod"))),
        step(
          "See whether the controller manager still renews its Lease. If not, that is for your provider to mend.",
          "kubectl -n kube-system get lease kube-controller-manager -o yaml",
        ),
      ],
      unsafe: "Writing a VolumeAttachment or the Node's status by hand.",
    };
  }
  const look = step("See whether the provider is still working on it:", run.showDisk(found));
  return {
    summary:
      error === undefined
        ? `An attach to ${nodeName} has had neither a result nor an error.`
        : `Attaching fails in ${driverOf(found)}.`,
    next: error === undefined ? "Kubernetes waits for the driver for ever." : RETRIES,
    steps: [
      step(
        `${error === undefined ? "Read" : "Fix what the error reports. For more, read"} the log of the driver's controller, the holder of this Lease:`,
        findAttacher(found),
      ),
      look,
      ...(found.pods.length > 0
        ? [step("If only this node is at fault, try another. Uncordon it afterwards.", ...run.moveAway(found))]
        : []),
    ],
    unsafe,
  };
};

export const stuckDetach: Adviser = (found) => {
  const { placement, error, nodeName, reading } = found;
  const attachment = placement?.attachment;
  const unsafe = "A forced detach from a running machine, or removing finalizers while the disk may be attached.";
  if (attachment && !attachment.hasFinalizer) {
    return {
      summary: `A VolumeAttachment is kept by finalizers that are not its attacher's: ${attachment.finalizers.join(", ")}.`,
      next: "It stays, and blocks the volume, until their owners remove them.",
      steps: [step("Check the controllers that own those finalizers.", run.attachmentCommand(found, "describe"))],
      unsafe,
    };
  }
  if (attachment?.record.released && error === undefined && placement?.inUse && placement.pods.length > 0) {
    return {
      summary: `A forced detach had begun when pods returned to ${nodeName}, and they may still have the volume mounted.`,
      next: "The controller neither finishes the detach nor attaches again until those pods have gone or the node has rebooted.",
      steps: [step("Move the pods, or reboot the node. Uncordon it afterwards.", ...run.moveAway(found))],
      unsafe,
    };
  }
  const hasLeft = reading?.state === "found" && placement?.history.readings?.shows === "detached";
  const finish = run.cloudOf(found)
    ? step("Once the disk has left, finish the record, with your cluster's name for CLUSTER:", run.repair(found, true))
    : step(
        "Only once the provider shows it detached with nothing pending, drop the record:",
        run.attachmentCommand(found, "patch", ` --type=merge -p '{"metadata":{"finalizers":null}}'`),
      );
  return {
    summary: hasLeft
      ? `Storage has left ${nodeName}, but its detach is never recorded as finished.`
      : `A detach from ${nodeName} ${error === undefined ? "has had neither a result nor an error" : "keeps failing"}.`,
    next: error === undefined ? "Kubernetes waits for the driver for ever." : RETRIES,
    steps: hasLeft
      ? [finish]
      : [
          step("See where the disk is. If it is stuck detaching, free the device on the machine.", run.showDisk(found)),
          step("Read the log of the driver's controller, the holder of this Lease:", findAttacher(found)),
          finish,
        ],
    unsafe,
  };
};

export const attachLimit: Adviser = (found, snapshot) => {
  const { nodeName, volume } = found;
  const unsafe = "Raising the advertised count. The machine's real limit stays where it is.";
  if (nodeName === "") {
    return {
      summary: "Every node that could run the pod already has as many volumes as its driver allows.",
      next: "The pod stays Pending until a slot is free.",
      steps: [
        step("Free the slots of attachments that nothing uses:", "mooring repair"),
        step("If there are none, add a node."),
      ],
      unsafe,
    };
  }
  const { used, limit } = slotsOf(snapshot, nodeName, volume?.driver ?? "");
  const advertised = Number.isFinite(limit) ? `its CSINode allows ${limit}` : "no CSINode gives a limit";
  return {
    summary: `${nodeName} cannot take another disk.`,
    evidence: found.placement
      ? [`${nodeName} has ${count(used, "VolumeAttachment")} of this driver, and ${advertised}`]
      : [],
    next: "The attach is tried again, and succeeds only when another disk leaves. The pod is not moved.",
    steps: [
      step("Free the slots of attachments that nothing uses:", `mooring repair --node ${quoted(nodeName)}`),
      step("If there are none, move the pod. Uncordon the node afterwards.", ...run.moveAway(found)),
      ...(used <= limit
        ? [step("Lower the driver's advertised limit: network interfaces and other disks can use up slots.")]
        : []),
    ],
    unsafe,
  };
};

export const throttled: Adviser = (found) => ({
  summary: `The provider is throttling the calls of ${driverOf(found)}.`,
  next: "The attacher backs off, up to five minutes between tries, and succeeds once the limit lets it.",
  steps: [step("Wait, and pause drains and rollouts meanwhile. If it lasts, find what else uses the account's quota.")],
  unsafe: "Restarting controllers or pods, which adds calls.",
});

export const driverMissing: Adviser = (found) => ({
  summary: `The node plugin of ${driverOf(found)} is not registered on ${found.nodeName}, so nothing there can attach, mount or unmount.`,
  evidence: found.error === undefined ? [`no CSINode lists that driver for ${found.nodeName}`] : [],
  next: "Everything resumes by itself once the plugin registers.",
  steps: [
    step(
      "Find the plugin's pod on that node, and why it is missing or failing:",
      run.podsOnNode(found),
      "kubectl get daemonsets -A",
    ),
    step("Give its DaemonSet the priority class system-node-critical and a toleration for every taint."),
  ],
  unsafe: "Force-deleting the pods whose volumes it has to unmount.",
});

export const attacherDown: Adviser = (found) => ({
  summary: `Nothing answers the VolumeAttachments of ${driverOf(found)}: its attacher is down, or lacks permissions.`,
  next: "Nothing of this driver attaches or detaches until the attacher is back. It then catches up by itself.",
  steps: [
    step("Find the holder of its Lease, and read that pod's log:", findAttacher(found)),
    step(
      "If the driver never attaches, it needs a CSIDriver with attachRequired: false.",
      `kubectl get csidriver ${quoted(driverOf(found))}`,
    ),
  ],
  unsafe: "Setting attached: true by hand. The kubelet would look for a disk that is not there.",
});

export const zoneMismatch: Adviser = (found, { objects }) => {
  const affinity = objects.pvs.get(found.pv?.key ?? "")?.affinity ?? "";
  const node = objects.nodes.get(found.nodeName);
  const place = affinity === "" ? "" : ` (${describeAffinity(affinity)})`;
  const isScheduled = found.nodeName !== "";
  return {
    summary: isScheduled
      ? `${found.nodeName} is not where the disk is${place}.`
      : `No schedulable node is where the pod's storage is${place}.`,
    evidence: node && affinity !== "" ? [`${node.key} has ${describeLabels(affinity, node)}`] : [],
    next: isScheduled
      ? "The attach fails for ever. The pod is not moved."
      : "The pod stays Pending until such a node appears.",
    steps: [
      step(
        "Add or uncordon a node in the disk's zone, or restore a snapshot in another.",
        "kubectl get nodes -L topology.kubernetes.io/zone",
      ),
      ...(isScheduled
        ? [step("Pin the workload to that zone, and have the pod scheduled again:", ...run.deletePods(found.pods))]
        : []),
    ],
    unsafe: "Changing zone labels, or deleting the claim, which can delete the disk.",
  };
};
