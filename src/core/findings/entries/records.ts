// Kubernetes' records disagree with each other or with the provider.

import { isOrphan, isRecorded, isWanted } from "../../attachment/holding.ts";
import type { Placement } from "../../attachment/placement.ts";
import { isMachineOff } from "../../evidence/power.ts";
import { ANNOTATION } from "../../facts/records.ts";
import { isWaiting } from "../../facts/wants.ts";
import * as run from "../commands.ts";
import { BRIEFLY_MS, type Entry, type Found, ifOwnStep, isRunByMooring, type Subject, UNMOUNT_MS } from "../entry.ts";
import { seenNode } from "../evidence.ts";
import { holderInError, type NamedHolder } from "../holder.ts";
import { namespaceOf, quoted, someOf } from "../text.ts";
import { podStep, type Step, step, type Words } from "../words.ts";

const IN_TREE_PLUGINS: Readonly<Record<string, string>> = {
  "ebs.csi.aws.com": "kubernetes.io/aws-ebs",
  "pd.csi.storage.gke.io": "kubernetes.io/gce-pd",
  "disk.csi.azure.com": "kubernetes.io/azure-disk",
  "cinder.csi.openstack.org": "kubernetes.io/cinder",
  "csi.vsphere.vmware.com": "kubernetes.io/vsphere-volume",
};

const LIST_MOUNTS = "lsblk -o NAME,SERIAL,MOUNTPOINT";
const FOREIGN_MACHINE = "no Node of this cluster is that machine, so it may be someone else's";

export const RECORDS = {
  "orphaned-attachment": {
    broken: "attachment",
    explains: ({ wait, failure }) => wait === "orphan" || failure?.cause === "orphaned-attachment",
    isSuspected: ({ orphan, placement }) => !orphan && !placement.attachment?.record.orphan,
    doctorAllowsMs: 120_000,
    words(found) {
      const { placement, pv, nodeName, error, orphan } = found;
      const next =
        placement?.policy.mode === "controller"
          ? "It is freed unaided only from a machine of this cluster that is off, on the word of its agent, or with --free-orphans."
          : "Kubernetes detaches only what it has a record of, and attaching elsewhere keeps failing.";
      const unsafe = "Detaching whenever an attach is refused. The other machine may have the disk mounted.";
      if (placement && !found.suspected) {
        const machine = run.machineOf(found) ?? nodeName;
        const look = step("On that machine, make sure that the disk is not mounted:", LIST_MOUNTS);
        const detach = step("Detach it at the provider, without force:", run.detachDisk(found));
        return {
          summary: `The provider has storage attached to ${seenNode(placement) ? `${nodeName} (${machine})` : machine} that Kubernetes has no record of.`,
          evidence: orphan?.isKnown === false ? [FOREIGN_MACHINE] : [],
          next,
          steps: [...(isMachineOff(placement) ? [] : [look]), detach, ...ifListingIsWrong(placement)],
          unsafe,
        };
      }
      const holder = holderInError(found);
      if (holder) return { ...heldBy(holder, found), next, unsafe };
      const detach = step(
        "If a machine has the disk, make sure that it is not mounted there, then detach it without force.",
      );
      const close = pv
        ? step("Close this finding:", `kubectl annotate pv ${quoted(pv.key)} ${ANNOTATION.abandoned}-`)
        : step("Restart mooring to close this finding.");
      const last = error === undefined ? [close] : ifListingIsWrong(placement?.contenders.find(isOrphan));
      return {
        summary:
          error === undefined
            ? `An attach to ${nodeName} was undone without ever getting an answer, so the disk may be there with no record.`
            : "The disk is in use elsewhere, yet Kubernetes knows of no node that has it.",
        next,
        steps: [...run.confirmAtProvider(found), detach, ...last],
        unsafe,
      };
    },
  },

  "phantom-attachment": {
    broken: "attachment",
    explains: ({ wait }) => wait === "phantom",
    besideKubernetes: ({ wait, placement, listed, snapshot }) =>
      !wait &&
      listed !== "attached" &&
      !!snapshot?.missingDevice(placement) &&
      placement.reported &&
      placement.volume.kind === "csi",
    isSuspected: ({ listed }) => listed !== "detached",
    normalMs: () => BRIEFLY_MS,
    doctorAllowsMs: 60_000,
    hitsRunningPods: true,
    words(found) {
      const { nodeName, placement, suspected, pods } = found;
      const restart = podStep(
        "Restart the pods that had it mounted, and check the filesystem:",
        ...run.deletePods(placement?.pods ?? pods),
      );
      const unsafe = "Attaching it by hand under another device name, or recreating the claim.";
      if (!placement && !suspected) {
        return {
          summary: `The disk was missing from ${nodeName} while pods had it mounted.`,
          evidence: ["two readings of the disk showed it not attached"],
          next: "Their mounts stay dead even once it is back.",
          steps: [restart],
          unsafe,
        };
      }
      const attach = run.cloudOf(found)
        ? step("Have it attached again, with your cluster's name for CLUSTER:", run.repair(found, true))
        : step(
            "If the disk is not there, drop the false record, and it is attached afresh:",
            run.attachmentCommand(found, "delete"),
          );
      const isOurs = placement !== undefined && placement.policy.mode !== "guard";
      return {
        summary: `Kubernetes has storage attached to ${nodeName}, but ${suspected ? "its kubelet finds no such device" : "the provider says that it is not there"}.`,
        next: isOurs
          ? "It is attached again once no other machine has it."
          : "If the driver lists its attachments, its attacher attaches it again within a minute or so. Otherwise nothing.",
        steps: isOurs ? [restart] : [...run.confirmAtProvider(found), attach, restart],
        unsafe,
      };
    },
  },

  "migration-mismatch": {
    broken: "node",
    explains: ({ wait }) => wait === "in-tree-name",
    besideKubernetes({ placement: { source, volume, reported, pods }, nodeName, snapshot }) {
      const plugin = snapshot && source?.spec.migrated && reported && IN_TREE_PLUGINS[volume.driver];
      if (!plugin || !pods.some(isWaiting)) return false;
      const migrated = snapshot.migratedPlugins(nodeName);
      return migrated.length > 0 && !migrated.includes(plugin);
    },
    words: (found) => ({
      summary: `The kubelet on ${found.nodeName} and the controller disagree on whether an in-tree volume goes through CSI.`,
      evidence: aliasesOf(found),
      next: isRunByMooring(found)
        ? "mooring cannot detach an in-tree name, so the disk stays."
        : "Kubernetes takes the two names for two disks, and may detach the one in use because the other looks idle.",
      steps: [
        step("Drain the node:", `kubectl drain ${quoted(found.nodeName)} --ignore-daemonsets`),
        isRunByMooring(found)
          ? step("Detach the disk at the provider, then remove the entry from the Node's volumesAttached.")
          : step(
              "Once neither name is in its status, correct its kubelet's CSI migration settings, or replace the node.",
            ),
      ],
      unsafe: "Detaching the name that looks unused. It is the live disk.",
    }),
  },

  "duplicate-handle": {
    broken: "disk",
    explains: ({ wait }) => wait === "alias",
    words(found) {
      const { snapshot, volume, placement } = found;
      const pvs = found.pvs ?? snapshot?.cluster.pvsByDisk.get(volume?.disk ?? "") ?? [];
      const names = (some: typeof pvs): string[] => some.map(({ key }) => key).sort();
      const atRisk = names(pvs.filter((pv) => snapshot?.reclaimPolicy(pv) !== "Retain"));
      return {
        summary: `Several volumes name one disk: ${someOf(names(pvs)) || volume?.handle}.`,
        evidence: aliasesOf(found),
        next: placement
          ? "Detaching either name would pull the disk from under the other, so both stay while one is in use."
          : "The kubelet mounts the disk once and waits for ever for the other, often without an event.",
        steps: [
          ...(atRisk.length > 0 ? [step("Set the reclaim policy of each to Retain:", ...atRisk.map(run.retain))] : []),
          step("Use one claim, mounted twice with subPath if need be, or distinct handles if the driver allows."),
        ],
        unsafe: "Deleting the spare while its reclaim policy is Delete, which destroys the disk of both.",
      };
    },
  },

  "multi-attach": {
    broken: "pod",
    explains: ({ wait, failure }) => wait === "other-node" || failure?.cause === "multi-attach",
    isSuspected: ({ placement, failure }) => !failure && !seenNode(placement),
    normalMs: ({ placement, failure }) =>
      !failure && placement.pods.every((pod) => pod.deleting) ? UNMOUNT_MS : BRIEFLY_MS,
    words(found) {
      if (found.placement && !found.suspected) return contested(found, found.placement);
      const text = "Have someone who may read all of these run doctor on them:";
      return {
        summary:
          "A single-node volume is held by another node. Too little was read to tell whether by a live pod, a dead node or a stuck unmount.",
        next: "That depends on the cause, and the causes have opposite remedies.",
        steps: [step(text, `${run.FULL_DUMP} > dump.yaml`, "mooring doctor -f dump.yaml")],
        unsafe: "Deleting a VolumeAttachment or force-deleting a pod before the cause is known.",
      };
    },
  },

  "stale-node-status": {
    broken: "node",
    explains: ({ wait }) => wait === "no-record",
    words(found) {
      const { placement, nodeName, volume } = found;
      const entries = [...(placement?.nodeView.node?.attached.keys() ?? [])];
      const path = `/status/volumesAttached/${entries.indexOf(volume?.uniqueName ?? "")}`;
      const patch = JSON.stringify([
        { op: "test", path: `${path}/name`, value: volume?.uniqueName },
        { op: "remove", path },
      ]);
      const remove = `kubectl patch node ${quoted(nodeName)} --subresource=status --type=json -p ${quoted(patch)}`;
      const hasPods = (placement?.pods.length ?? 0) > 0;
      return {
        summary: `${nodeName} lists storage as attached that has no VolumeAttachment, so its kubelet cannot mount it.`,
        next: hasPods
          ? "Kubernetes checks wanted volumes each minute and should attach it again, unless that check is disabled."
          : "The entry stays, and can keep the volume from other nodes.",
        steps: [
          step("See whether the provider still has the disk on that machine:", run.showDisk(found)),
          hasPods
            ? run.movePods(found, "To have it attached afresh,")
            : step("Remove that one entry. If the list has shifted, the command is refused:", remove),
        ],
        unsafe: "Emptying the whole list, or widening the node's permissions.",
        ...ifOwnStep(found),
      };
    },
  },

  "unreported-attachment": {
    broken: "node",
    explains: ({ wait }) => wait === "report",
    words: (found) => ({
      summary: `Storage is attached to ${found.nodeName} but missing from its volumesAttached, so its kubelet will not mount it.`,
      next: "The controller rewrites that list at its next attach or detach on the node, which may restore the entry.",
      steps: [run.movePods(found, "To have it attached afresh,")],
      unsafe: "Detaching at the provider. The disk is where it should be, and may be mounted.",
      ...ifOwnStep(found),
    }),
  },

  "dangling-attachment": {
    broken: "attachment",
    explains: ({ wait, placement }) => wait === "release" || (wait === "left-alone" && isLeftBehind(placement)),
    doctorAllowsMs: 60_000,
    words(found) {
      const { placement, nodeName, wait } = found;
      if (wait === "left-alone") return leftAlone(found);
      const node = quoted(nodeName);
      const byHand = [
        step("Keep pods off the node, so that none mounts the disk as it leaves:", `kubectl cordon ${node}`),
        step(
          "Have it detached, then open the node again:",
          run.attachmentCommand(found, "delete"),
          `kubectl uncordon ${node}`,
        ),
      ];
      return {
        summary: `Storage is still attached to ${nodeName}, though no pod there wants it and nothing has it mounted.`,
        next:
          placement?.reported || isRunByMooring(found)
            ? "The controller should have detached it within seconds, so it is down, behind, or failing to update the Node."
            : "Kubernetes' controller has lost track of it, and looks again only when it restarts.",
        steps: placement?.reported && placement.attachment ? byHand : [step("Have it detached:", run.repair(found))],
        unsafe: "Removing the finalizer, which leaves the disk attached with no record of it.",
        ...ifOwnStep(found),
      };
    },
  },
} satisfies Record<string, Entry>;

export function isLeftBehind(placement: Placement): boolean {
  return isRecorded(placement) && !isWanted(placement);
}

export function leftAlone({ nodeName }: Subject): Words {
  return {
    summary: `mooring leaves the volume on ${nodeName} alone: its PV, VolumeAttachment or Node is annotated ${ANNOTATION.ignore}, or that kubelet attaches for itself.`,
    next: "mooring neither attaches nor detaches it.",
    steps: [step("Remove the annotation, or attach and detach this volume by hand.")],
    unsafe: "Removing the annotation without asking whoever set it.",
  };
}

function heldBy({ machine, nodeName }: NamedHolder, found: Found): Pick<Words, "summary" | "evidence" | "steps"> {
  const { node, csiNode } = found.snapshot?.cluster.nodeView(nodeName ?? "") ?? {};
  const isForeign = found.snapshot?.lifecycle.knows("nodes") && !node;
  const id = csiNode?.nodeIds.get(found.volume?.driver ?? "") ?? machine;
  const name = nodeName ?? machine;
  return {
    summary: `The provider says that ${node ? `the ${node.ready ? "Ready" : "unready"} node ` : ""}${name} has the disk, yet Kubernetes has no record of it there.`,
    evidence: isForeign ? [FOREIGN_MACHINE] : [],
    steps: [
      step(`On ${name}, make sure that the disk is there and is not mounted:`, LIST_MOUNTS),
      step(`Then detach it from ${name} at the provider, without force:`, run.detachDisk(found, id)),
      ...ifListingIsWrong(found.placement?.contenders.find(isOrphan)),
    ],
  };
}

function aliasesOf({ placement }: Subject): readonly string[] | undefined {
  return placement?.aliases.map(({ volume }) => `the same disk is also there as ${volume.uniqueName}`);
}

/** A driver's listing, unlike a cloud's, may name a machine that does not have the disk. */
function ifListingIsWrong(placement: Placement | undefined): readonly Step[] {
  const orphan = placement?.state.orphan;
  if (!placement || !orphan || orphan.fromCloud) return [];
  const always = step(
    `If this driver always lists extra nodes, pass --listing-names-extra-nodes ${quoted(placement.volume.driver)}.`,
  );
  const pv = [placement, ...placement.contenders].find(({ source }) => source?.pv)?.source?.pv;
  if (!pv) return [always];
  const annotation = `${ANNOTATION.notAttachedTo}=${quoted([...pv.notAttachedTo, orphan.nodeId].join(","))}`;
  const annotate = `kubectl annotate --overwrite pv ${quoted(pv.key)} ${annotation}`;
  return [always, step(`If the provider shows that ${orphan.nodeId} does not have it, say so:`, annotate)];
}

function contested({ nodeName, snapshot, failure }: Found, { pods, contenders, access }: Placement): Words {
  const others = contenders.filter((other) => isRecorded(other) || other.pods.length > 0);
  const elsewhere = someOf(others.map((other) => other.nodeName).sort()) || "another machine";
  const unsafe =
    "Deleting the running pod's VolumeAttachment, or relabelling the disk ReadWriteMany. Either corrupts its filesystem.";
  if (failure) {
    return {
      summary: `A single-node volume cannot be attached to ${nodeName} while ${elsewhere} may hold it.`,
      next: "It is attached once the other node has let go.",
      steps: [step("Stop the pods there if they should not have it.")],
      unsafe,
    };
  }
  if (pods.length > 0 && pods.every((pod) => pod.deleting)) {
    return {
      summary: `A pod is past its grace period but still running on ${nodeName}, and keeps a single-node volume from ${elsewhere}.`,
      next: "The volume moves by itself once that pod's containers have stopped. No timer applies on a Ready node.",
      steps: [podStep("Find out why the kubelet cannot stop it:", ...run.describePods(pods))],
      unsafe: "Force-deleting the pod. Its containers would go on writing.",
    };
  }
  const stop = podStep(
    "Stop the pods on all but one node. To free it from this one, delete its pods:",
    ...run.deletePods(pods),
  );
  if (access !== undefined) {
    return {
      summary: `The volume allows one node that writes or many that read, but ${nodeName} has it, ${elsewhere} has or wants it too, and not all of them only read.`,
      next: "mooring's controller gives it to no further node, and takes it from none. A node that has written counts as a writer until all its pods have let go.",
      steps: [stop, step("To share it, set readOnly: true on the claim in every pod's volumes.")],
      unsafe,
    };
  }
  const [holder] = pods;
  const deployment = holder && snapshot?.pod(holder).deployment;
  const isRollout =
    deployment && others.some((other) => other.pods.some((pod) => snapshot?.pod(pod).deployment === deployment));
  const patch = holder && run.inNamespace(`${namespaceOf(holder.key)}/${deployment}`, "patch deployment");
  const recreate = `${patch} -p '{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}'`;
  return {
    summary: `Live pods on two nodes want one single-node volume: ${nodeName} has it, so it cannot go to ${elsewhere}.`,
    next: "Nothing moves while both pods exist. A rolling update never finishes: it keeps the old pod until the new one is ready.",
    steps: isRollout
      ? [podStep("Have the Deployment stop its old pod first. It must also have only one replica.", recreate)]
      : [stop, step("Give a Deployment the Recreate strategy, or use a StatefulSet.")],
    unsafe,
  };
}
