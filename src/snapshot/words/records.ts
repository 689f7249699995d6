// Kubernetes' records disagree with each other or with the provider.

import { isMachineOff } from "../../core/evidence/power.ts";
import { ANNOTATION } from "../../core/facts/records.ts";
import { quoted } from "../../core/findings/shell.ts";
import type { DatedCase } from "../checks/examine.ts";
import type { Step } from "../checks/report.ts";
import { type Adviser, someOf, step } from "./advice.ts";
import * as run from "./commands.ts";

const STRIPPING = "Removing the finalizer, which leaves the disk attached with no record of it.";

function settle(found: DatedCase): readonly Step[] {
  return found.suspected ? [run.settleAtProvider(found)] : [];
}

export const danglingAttachment: Adviser = (found, { runsMooring }) => {
  const node = quoted(found.nodeName);
  const byHand = [
    step("Keep pods off the node, so that none mounts the disk as it leaves:", `kubectl cordon ${node}`),
    step(
      "Have it detached, then open the node again:",
      run.attachmentCommand(found, "delete"),
      `kubectl uncordon ${node}`,
    ),
  ];
  const isListed = found.placement?.reported === true;
  return {
    summary: `Storage is still attached to ${found.nodeName}, though no pod there wants it and nothing has it mounted.`,
    next:
      isListed || runsMooring
        ? "The controller should have detached it within seconds, so it is down, behind, or failing to update the Node."
        : "Nothing. Kubernetes' controller has lost track of it, and looks again only when it restarts.",
    steps:
      isListed && found.placement?.attachment ? byHand : [step("Have it detached the usual way:", run.repair(found))],
    unsafe: STRIPPING,
  };
};

export const orphanedAttachment: Adviser = (found, snapshot) => {
  const { placement, pv, nodeName, error } = found;
  const orphan = placement?.history.orphan;
  const shared = {
    next: "Nothing. Kubernetes detaches only what it has a record of, and attaching elsewhere keeps failing.",
    unsafe: "Detaching whenever an attach is refused. The other machine may have the disk mounted.",
  };
  if (placement && !found.suspected) {
    const holder = snapshot.objects.nodes.has(nodeName)
      ? `${nodeName} (${run.machineOf(found)})`
      : run.machineOf(found);
    const detach = run.detachDisk(found);
    return {
      ...shared,
      summary: `The provider has storage attached to ${holder} that Kubernetes has no record of.`,
      evidence:
        orphan?.isKnown === false ? ["no Node of this cluster is that machine, so it may be someone else's"] : [],
      steps: isMachineOff(placement)
        ? [step("That machine is off, so detach the disk at the provider:", detach)]
        : [
            step("On that machine, make sure that the disk is not mounted:", "lsblk -o NAME,SERIAL,MOUNTPOINT"),
            step("Only then, detach it at the provider, without force:", detach),
          ],
    };
  }
  const detach = step("If a machine has it, make sure that it is not mounted there, then detach it without force.");
  if (error === undefined && pv) {
    const close = step("Close this finding:", `kubectl annotate pv ${quoted(pv.key)} ${ANNOTATION.abandoned}-`);
    return {
      ...shared,
      summary: `An attach to ${nodeName} was undone without ever getting an answer, so the disk may be there with no record.`,
      steps: [...settle(found), detach, close],
    };
  }
  return {
    ...shared,
    summary: "The provider refuses to attach a disk that is in use, yet Kubernetes knows of no node that has it.",
    steps: [...settle(found), detach],
  };
};

export const phantomAttachment: Adviser = (found) => ({
  summary: found.suspected
    ? `Kubernetes has storage attached to ${found.nodeName}, but its kubelet finds no such device.`
    : `Kubernetes has storage attached to ${found.nodeName}, but the provider says that it is not there.`,
  next: "If the driver lists its attachments, its attacher attaches it again within a minute or so. Otherwise nothing.",
  steps: [
    ...settle(found),
    run.cloudOf(found)
      ? step("Have it attached again, with your cluster's name for CLUSTER:", run.repair(found, true))
      : step(
          "If the disk is not there, drop the false record. It is attached afresh within about a minute.",
          run.attachmentCommand(found, "delete"),
        ),
    step(
      "Restart the pods, since a mount from before the loss stays dead:",
      ...run.deletePods(found.placement?.pods ?? []),
    ),
  ],
  unsafe: "Attaching it by hand under another device name, or recreating the claim, which can delete the disk.",
});

export const staleNodeStatus: Adviser = (found) => {
  const { placement, nodeName, volume } = found;
  const path = `/status/volumesAttached/${[...(placement?.nodeView.node?.attached.keys() ?? [])].indexOf(volume?.uniqueName ?? "")}`;
  const patch = [
    { op: "test", path: `${path}/name`, value: volume?.uniqueName },
    { op: "remove", path },
  ];
  const remove = `kubectl patch node ${quoted(nodeName)} --subresource=status --type=json -p ${quoted(JSON.stringify(patch))}`;
  const isWanted = (placement?.pods.length ?? 0) > 0;
  return {
    summary: `${nodeName} lists storage as attached that has no VolumeAttachment, so its kubelet cannot mount it.`,
    next: isWanted
      ? "Kubernetes checks wanted volumes each minute and should attach it again, unless that check is disabled."
      : "Nothing. The entry stays, and can keep the volume from other nodes.",
    steps: [
      step("See whether the provider still has the disk on that machine:", run.showDisk(found)),
      isWanted
        ? step(
            "Move the pods, so that the volume is attached afresh. Uncordon the node afterwards.",
            ...run.moveAway(found),
          )
        : step("Remove that one entry. If the list has shifted the command is refused: run doctor again.", remove),
    ],
    unsafe: "Emptying the whole list, or widening the node's permissions because the kubelet's error looks like RBAC.",
  };
};

export const unreportedAttachment: Adviser = (found) => ({
  summary: `Storage is attached to ${found.nodeName} but missing from its volumesAttached, so its kubelet will not mount it.`,
  next: "The controller rewrites that list at its next attach or detach on the node, which may restore the entry.",
  steps: [
    step("Move the pods, so that the volume is attached afresh. Uncordon the node afterwards.", ...run.moveAway(found)),
  ],
  unsafe: "Detaching at the provider. The disk is where it should be, and may be mounted.",
});

export const volumeGone: Adviser = (found, snapshot) => {
  const { placement, volume, claim } = found;
  const attachment = placement?.attachment;
  const pvName = attachment?.pvName ?? snapshot.cluster.claim(claim)?.volumeName ?? found.pv?.key ?? "";
  if (snapshot.cluster.pv(pvName)) {
    return {
      summary: "A PersistentVolume is being deleted, and the attacher refuses to attach such a one.",
      next: "It goes once its claim and its VolumeAttachments have. With the reclaim policy Delete, the disk goes too.",
      steps: [
        step(
          "Keep the disk:",
          `kubectl patch pv ${quoted(pvName)} -p '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'`,
        ),
        step("Then make a new PersistentVolume and claim for the same disk, and point the pods at them."),
      ],
      unsafe: "Removing the PersistentVolume's finalizers, after which nothing can detach the disk.",
    };
  }
  const isIdle = attachment?.deletedMs !== undefined && !placement?.inUse && placement?.pods.length === 0;
  const drop = run.attachmentCommand(found, "patch", ` --type=merge -p '{"metadata":{"finalizers":null}}'`);
  return {
    summary:
      "A PersistentVolume was deleted while still in use, and Kubernetes can neither attach nor detach without it.",
    evidence: [`there is no PersistentVolume ${pvName}`, ...(volume?.handle ? [`its disk is ${volume.handle}`] : [])],
    next: attachment ? "Every attach or detach of this volume fails, for ever." : "The pod waits for ever.",
    steps: [
      step(
        "Create the PersistentVolume again with its old name, driver and volumeHandle, and the reclaim policy Retain.",
      ),
      ...(isIdle
        ? [
            step(
              "Or, only if the provider shows the disk detached with nothing pending, drop the record:",
              run.showDisk(found),
              drop,
            ),
          ]
        : []),
    ],
    unsafe:
      "Removing finalizers from PersistentVolumes, which causes this, or from a VolumeAttachment whose disk is still attached.",
  };
};

export const diskGone: Adviser = (found) => ({
  summary: "The provider has no such disk, at least in the region and account that were asked.",
  next: "Nothing brings the disk back, and the calls for it keep failing.",
  steps: [
    ...settle(found),
    step("Check that the driver and you use the disk's region and account:", run.showDisk(found)),
    step("If it was deleted, restore a snapshot into a new disk and give that a new PersistentVolume and claim."),
  ],
  unsafe: "Putting an empty disk in its place. The application would start as if it never had any data.",
});

export const migrationMismatch: Adviser = (found) => ({
  summary: `The kubelet on ${found.nodeName} and the controller disagree on whether an in-tree volume goes through CSI.`,
  evidence: found.placement?.aliases.map(({ volume }) => `the same disk is also there as ${volume.uniqueName}`),
  next: "Kubernetes takes the two names for two disks, and may detach the one in use because the other looks idle.",
  steps: [
    step(
      "Drain the node, and wait until neither name is in its status:",
      `kubectl drain ${quoted(found.nodeName)} --ignore-daemonsets`,
    ),
    step("Bring its kubelet's CSI migration settings into line with the control plane's, or replace the node."),
  ],
  unsafe: "Detaching the name that looks unused. It is the live disk.",
});

export const duplicateHandle: Adviser = (found, { cluster, objects }) => {
  const pvs = cluster.pvsByDisk
    .get(found.volume?.disk ?? "")
    .map(({ key }) => key)
    .sort();
  const deleting = pvs.filter((name) => objects.pvs.get(name)?.reclaimPolicy === "Delete");
  const retain = (name: string): string =>
    `kubectl patch pv ${quoted(name)} -p '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'`;
  return {
    summary: `Several PersistentVolumes name one disk: ${someOf(pvs)}.`,
    next: found.placement
      ? "Detaching either name would pull the disk from under the other."
      : "The kubelet mounts the disk once and waits for ever for the other, often without an event.",
    steps: [
      ...(deleting.length > 0
        ? [step("First keep a deletion from destroying the disk:", ...deleting.map(retain))]
        : []),
      step("Use one claim, mounted twice with subPath if need be, or distinct handles where the driver allows that."),
    ],
    unsafe: "Deleting the spare while its reclaim policy is Delete, which destroys the disk of both.",
  };
};

export const invalidVolume: Adviser = ({ placement, pv }) => ({
  summary: `A volume's source cannot be attached: ${placement?.source?.spec.problem}.`,
  next: "Nothing. The pod waits for ever.",
  steps: [
    step(
      "A source cannot be edited, so make the PersistentVolume or the pod again with a valid one.",
      pv && `kubectl get pv ${quoted(pv.key)} -o yaml`,
    ),
  ],
  unsafe: "Deleting the PersistentVolume or its claim while the reclaim policy is Delete.",
});

export const unsupportedVolume: Adviser = () => ({
  summary: "A pod with a FlexVolume has not started, and mooring's controller never attaches FlexVolumes.",
  next: "If that driver needs an attach, the pod waits for ever.",
  steps: [step("Move the volume to a CSI driver, or go back to Kubernetes' own controller.")],
  unsafe: "Running both controllers at once.",
});
