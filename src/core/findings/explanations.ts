// The words of each finding. They also reach pods' events, so they name no pod.

import { isRecorded, isWanted } from "../attachment/holding.ts";
import type { Placement } from "../attachment/placement.ts";
import { mayGiveUpAttach } from "../attachment/plans/detach-calls.ts";
import { currentNodeId } from "../evidence/machine.ts";
import type { PvFacts } from "../facts/objects.ts";
import { ANNOTATION } from "../facts/records.ts";
import { FLEX_PLUGIN_PREFIX } from "../volumes/sources.ts";
import {
  AT_ONCE,
  BRIEFLY_MS,
  type Cause,
  cause,
  DISK_GONE_REMEDY,
  type Explanation,
  OPERATION_MS,
  UNMOUNT_MS,
} from "./cause.ts";
import { wrongListingRemedy } from "./explain-listings.ts";
import type { FindingCode } from "./finding.ts";
import { quoted } from "./shell.ts";

export function orphan(placement: Placement, nodeId: string): Cause {
  return cause(placement, "orphaned-attachment", OPERATION_MS, () => [
    `The disk is attached to ${nodeId}, and Kubernetes did not put it there or has lost its record.`,
    "It is freed unaided only from a machine of this cluster that is off, on the word of its agent, or with --free-orphans. " +
      "Otherwise make sure that it is not mounted there, and detach it at the provider." +
      wrongListingRemedy(placement),
  ]);
}

export function phantom(placement: Placement): Cause {
  return cause(placement, "phantom-attachment", BRIEFLY_MS, () => [
    `Kubernetes has the volume attached to ${placement.nodeName}, but the disk is not there.`,
    "It is attached again once no other machine has it. Restart the pods that had it mounted.",
  ]);
}

export function missingDisk(placement: Placement): Cause {
  return cause(placement, "disk-gone", OPERATION_MS, () => ["The provider has no such disk.", DISK_GONE_REMEDY]);
}

export function otherNodeId(placement: Placement): Cause {
  return cause(placement, "node-replaced", OPERATION_MS, () => [
    `The volume was attached to node ID ${placement.attachment?.nodeId}, but ${placement.nodeName} now has the ID ${currentNodeId(placement)}.`,
    `If its pods cannot mount it, cordon ${placement.nodeName} and delete them. It is then detached under the old ID.`,
  ]);
}

export function contested(placement: Placement): Cause {
  const isHandover = placement.pods.every((pod) => pod.deleting);
  return cause(placement, "multi-attach", isHandover ? UNMOUNT_MS : BRIEFLY_MS, () => {
    const others = placement.contenders
      .filter((contender) => isRecorded(contender) || contender.pods.length > 0)
      .map((contender) => contender.nodeName);
    if (placement.access !== undefined) {
      return [
        `The volume allows one node that writes or many that read, but is in use on ${placement.nodeName} and also wanted or held on ` +
          `${others.join(", ") || "another machine"}, and not all of them only read.`,
        "Set readOnly: true on the claim in every pod's volumes, or stop the pods on all but one node. " +
          "A node on which a pod has written counts as a writer until all its pods have let the volume go.",
      ];
    }
    return [
      `A single-node volume is in use on ${placement.nodeName} and also wanted or held on ${others.join(", ") || "another machine"}.`,
      "Stop the pods on all but one node. For a Deployment, use the Recreate strategy or a StatefulSet.",
    ];
  });
}

export function sharedWithAlias(placement: Placement): Cause {
  return cause(placement, "duplicate-handle", OPERATION_MS, () => [
    `${placement.nodeName} also has this disk as ${placement.aliases.map((alias) => alias.volume.uniqueName).join(", ")}, which a detach would pull.`,
    "Both are detached once neither is in use. Give each disk one PersistentVolume.",
  ]);
}

export function legacyName(placement: Placement): Cause {
  return cause(placement, "migration-mismatch", OPERATION_MS, () => [
    `${placement.nodeName} has the disk under an in-tree plugin's name, which mooring cannot detach.`,
    "Drain the node and detach the disk at the provider. Then remove the entry from the Node's volumesAttached.",
  ]);
}

export function unusable(placement: Placement): Cause {
  if (placement.volume.driver.startsWith(FLEX_PLUGIN_PREFIX)) {
    return cause(placement, "unsupported-volume", BRIEFLY_MS, () => [
      "A pod with a FlexVolume has not started. Attachable FlexVolume drivers are unsupported: mooring never attaches them.",
      "If this driver attaches, move the volume to a CSI driver or go back to Kubernetes' own controller.",
    ]);
  }
  return cause(placement, "invalid-volume", AT_ONCE, () => [
    `The volume cannot be attached: ${placement.source?.spec.problem}.`,
    "Correct the PersistentVolume or the pod's volume.",
  ]);
}

export function leftAlone(placement: Placement): Cause {
  const code = isRecorded(placement) && !isWanted(placement) ? "dangling-attachment" : "stuck-attach";
  return cause(placement, code, OPERATION_MS, () => [
    `mooring leaves the volume on ${placement.nodeName} alone: its PV, VolumeAttachment or Node is annotated ${ANNOTATION.ignore}, ` +
      "or that kubelet attaches for itself.",
    "Remove the annotation, or attach and detach this volume by hand.",
  ]);
}

export function deletedInUse(placement: Placement): Cause {
  if (placement.attachment?.record.released) {
    return cause(placement, "stuck-detach", OPERATION_MS, () => [
      `A forced detach had begun when pods returned to ${placement.nodeName}, and they may still have the volume mounted.`,
      `Cordon ${placement.nodeName} and delete those pods, or reboot it. The detach then finishes.`,
    ]);
  }
  return cause(placement, "stuck-detach", OPERATION_MS, () => [
    `The VolumeAttachment was deleted while pods on ${placement.nodeName} use the volume, and could not be replaced yet.`,
    "The disk stays until those pods have gone. Clear the attach error or the other finalizers on the object, if it has any.",
  ]);
}

export function foreignFinalizer(placement: Placement): Cause {
  return cause(placement, "stuck-detach", OPERATION_MS, () => [
    `The VolumeAttachment is kept by finalizers that are not an attacher's: ${placement.attachment?.finalizers.join(", ")}.`,
    "Check the controller that owns those finalizers.",
  ]);
}

export function noAttacher(placement: Placement): Cause {
  const { driver } = placement.volume;
  return cause(placement, "attacher-down", placement.driver ? BRIEFLY_MS : OPERATION_MS, () =>
    placement.driver
      ? [`The driver ${driver} does not answer on its socket.`, "Check the driver's controller container."]
      : [
          `No attacher has acted on the VolumeAttachment for ${driver}.`,
          "Check that driver's controller and its attacher's Lease, or give mooring its socket with --csi-address. " +
            "A driver that does not attach needs a CSIDriver with attachRequired: false.",
        ],
  );
}

export function unansweredAttach(placement: Placement): Cause {
  return cause(placement, "stuck-attach", OPERATION_MS, () => [
    `An attach to ${placement.nodeName} is no longer wanted, but has had no final answer and may still land.`,
    mayGiveUpAttach(placement)
      ? "It is undone as soon as the driver answers, or after ten minutes. Check the operation at the provider."
      : `It is undone as soon as the driver answers. If it never will, cancel the attach at the provider, see that the disk is off that machine, then run: ${giveUpCommand(placement)}`,
  ]);
}

function giveUpCommand({ attachment }: Placement): string {
  const object = `volumeattachment ${quoted(attachment?.key ?? "")}`;
  return attachment?.deletedMs === undefined
    ? `kubectl delete ${object} --wait=false`
    : `kubectl patch ${object} --type=merge -p '{"metadata":{"finalizers":null}}'`;
}

/** A step that normally takes a moment. Its evidence has the reason. */
export function slowStep(placement: Placement, code: FindingCode): Cause {
  const summaries: Partial<Record<FindingCode, string>> = {
    "stuck-attach": `The volume is wanted on ${placement.nodeName} but is not attached yet.`,
    "stuck-detach": `The detach from ${placement.nodeName} has not finished.`,
    "stale-node-status": `${placement.nodeName} lists the volume as attached, but it has no VolumeAttachment.`,
    "unreported-attachment": `The volume is attached, but ${placement.nodeName} has not been told.`,
  };
  return cause(placement, code, OPERATION_MS, () => [
    summaries[code] ?? `No pod on ${placement.nodeName} wants the volume, but it has not been released.`,
    "mooring keeps trying. Clear what the evidence shows to be failing, or else check the driver's controller.",
  ]);
}

export function lostDisk(nodeName: string): Cause {
  const explain = (): Explanation => ({
    summary: `The disk was missing from ${nodeName} while pods had it mounted. Their mounts are dead even once it is back.`,
    evidence: ["two readings of the disk showed it not attached"],
    remedy: "Restart those pods, and check the filesystem.",
  });
  return { code: "phantom-attachment", quietMs: AT_ONCE, explain };
}

export function abandonedAttach(nodeName: string, pv: PvFacts | undefined): Cause {
  const close = pv
    ? `run: kubectl annotate pv ${quoted(pv.key)} ${ANNOTATION.abandoned}-`
    : "restart mooring to close this finding.";
  const explain = (): Explanation => ({
    summary: `An attach to ${nodeName} was undone without ever getting an answer, so the disk may be there with no record.`,
    evidence: ["suspected: only the provider can tell"],
    remedy: `Look the disk up at the provider and detach it if that machine has it. Then ${close}`,
  });
  return { code: "orphaned-attachment", quietMs: AT_ONCE, explain };
}
