// Something that the volume needs is not there: its PV, its disk, a usable source, the node plugin or the attacher.

import { isRecorded, isWanted } from "../../attachment/holding.ts";
import { currentNodeId } from "../../evidence/machine.ts";
import { ANNOTATION } from "../../facts/records.ts";
import { isWaiting } from "../../facts/wants.ts";
import { FLEX_PLUGIN_PREFIX } from "../../volumes/sources.ts";
import * as run from "../commands.ts";
import { AT_ONCE, BRIEFLY_MS, type Entry, isRunByMooring, OPERATION_MS, type Placed, UNMOUNT_MS } from "../entry.ts";
import { EMPTY_DISK } from "../known-errors.ts";
import { missingPvs } from "../lifecycle/missing-claims.ts";
import { missingPlugins } from "../lifecycle/mounting.ts";
import { unregistered, whyUnregistered } from "../lifecycle/plugins.ts";
import { quoted } from "../text.ts";
import { aside, step } from "../words.ts";

export const MISSING = {
  "volume-gone": {
    broken: "disk",
    explains: ({ failure }) => failure?.cause === "volume-gone",
    besideKubernetes({ placement: { attachment }, pvs, snapshot }) {
      const name = attachment?.pvName;
      if (name === undefined || pvs?.some(({ key }) => key === name)) return false;
      return !snapshot || (snapshot.hasRead("persistentvolumes") && !snapshot.cluster.pv(name));
    },
    ofPod: missingPvs,
    words(found) {
      const { placement, volume, claim, pv, pvs = pv ? [pv] : [], snapshot } = found;
      const attachment = placement?.attachment;
      const name = attachment?.pvName ?? pv?.key ?? snapshot?.cluster.claim(claim)?.volumeName ?? "";
      if (pvs.some(({ key }) => key === name)) {
        return {
          summary: "A PersistentVolume is being deleted, and such a one is not attached.",
          next: "It goes once its claim and its VolumeAttachments have. With the reclaim policy Delete, the disk goes too.",
          steps: [
            step("Keep the disk:", run.retain(name)),
            step("Then make a new PersistentVolume and claim for the same disk, and point the pods at them."),
          ],
          unsafe: "Removing the PersistentVolume's finalizers, after which nothing can detach the disk.",
        };
      }
      const isIdle = attachment?.deletedMs !== undefined && !placement?.inUse && placement?.pods.length === 0;
      const nameDisk = run.attachmentCommand(found, "annotate", ` ${ANNOTATION.handle}=HANDLE`);
      const drop = "Or, only if the provider shows the disk detached with nothing pending, drop the record:";
      return {
        summary:
          "A PersistentVolume was deleted while still in use, and Kubernetes can neither attach nor detach without it.",
        evidence: [`there is no PersistentVolume ${name}`, ...(volume?.handle ? [`its disk is ${volume.handle}`] : [])],
        next: attachment ? "Every attach or detach of this volume fails, for ever." : "The pod waits for ever.",
        steps: [
          step(
            "Create the PersistentVolume again with its old name, driver and volumeHandle, and the reclaim policy Retain.",
          ),
          ...(placement?.driver && volume?.handle === "" ? [step("Or name the disk:", nameDisk)] : []),
          ...(isIdle && !placement.driver ? [step(drop, run.showDisk(found), run.dropFinalizers(found))] : []),
        ],
        unsafe: "Removing finalizers from a PersistentVolume, or from a VolumeAttachment whose disk is still attached.",
      };
    },
  },

  "disk-gone": {
    broken: "disk",
    explains: ({ wait, failure }) => wait === "no-disk" || failure?.cause === "disk-gone",
    besideKubernetes: (subject) => subject.listed === "unlisted" && isHeldUp(subject) && !isWanted(subject.placement),
    // It takes both a listing and an error to prove it: either alone may come from a wrong region or a filter.
    isSuspected: ({ listed, reading, error }) =>
      (reading ? reading.state !== "missing" : listed !== "unlisted") || error === undefined,
    hitsRunningPods: true,
    words: (found) => ({
      summary: "The provider has no such disk, at least in the region and account that were asked.",
      next: "Nothing brings the disk back, and the calls for it keep failing.",
      steps: [
        ...run.confirmAtProvider(found),
        step("Check that the driver and you use the disk's region and account:", run.showDisk(found)),
        step("If it was deleted, restore a snapshot into a new disk with a new PersistentVolume and claim."),
        ...(found.placement?.attachment?.deletedMs === undefined
          ? []
          : [step("Only if it was deleted, drop the record:", run.dropFinalizers(found))]),
      ],
      unsafe: EMPTY_DISK,
    }),
  },

  "unsupported-volume": {
    broken: "disk",
    explains: (subject) => subject.wait === "unusable-source" && isFlexVolume(subject) && isRunByMooring(subject),
    normalMs: () => BRIEFLY_MS,
    words: () => ({
      summary:
        "A pod with a FlexVolume has not started. Attachable FlexVolume drivers are unsupported: mooring never attaches them.",
      next: "If that driver needs an attach, the pod waits for ever.",
      steps: [step("Move the volume to a CSI driver, or go back to Kubernetes' own controller.")],
      unsafe: "Running both controllers at once.",
    }),
  },

  "invalid-volume": {
    broken: "disk",
    explains: (subject) =>
      (subject.wait === "unusable-source" && !isFlexVolume(subject)) || subject.failure?.cause === "invalid-volume",
    normalMs: () => AT_ONCE,
    words: ({ placement, pv }) => ({
      summary: `A volume cannot be attached: ${placement?.source?.spec.problem ?? "its source or access modes are invalid"}.`,
      next: "The pod waits for ever.",
      steps: [
        step(
          "A source cannot be edited, so make the PersistentVolume or the pod again:",
          pv && `kubectl get pv ${quoted(pv.key)} -o yaml`,
        ),
      ],
      unsafe: "Deleting the PersistentVolume or its claim while the reclaim policy is Delete.",
    }),
  },

  "driver-missing": {
    broken: "node",
    explains: ({ wait, failure }) => wait === "possible-clone" || failure?.cause === "driver-missing",
    besideKubernetes({ placement, wait, failure, snapshot }) {
      const isNeeded = wait === "unmount" || ((wait || isRecorded(placement)) && placement.pods.some(isWaiting));
      if (!isNeeded || placement.volume.kind !== "csi" || failure?.cause === "throttled") return false;
      return (
        !!placement.nodeView.node?.key &&
        snapshot?.hasRead("csinodes") !== false &&
        currentNodeId(placement) === undefined
      );
    },
    ofPod: missingPlugins,
    // A node plugin that is starting clears the error by itself.
    normalMs: ({ failure, wait }) => (failure ? BRIEFLY_MS : wait === "unmount" ? UNMOUNT_MS : OPERATION_MS),
    doctorAllowsMs: 60_000,
    words({ volume, nodeName, error, wait, placement, snapshot }) {
      const driver = volume?.driver ?? "the driver";
      const giveId = `If that machine is gone, put its ID in the node-id annotation of ${placement?.attachment?.key}.`;
      const why = snapshot && placement && whyUnregistered(driver, nodeName, snapshot.lifecycle);
      const look = step(
        "Find out why the plugin's pod is not running there:",
        run.findPods(nodeName, "-o wide"),
        "kubectl get daemonsets -A",
      );
      return {
        summary:
          wait === "possible-clone"
            ? `Node ${nodeName} may not be the machine that has the volume, and ${driver} has not given it an ID that would tell.`
            : unregistered(driver, nodeName),
        evidence: [
          ...(error === undefined ? [`no CSINode lists that driver for ${nodeName}`] : []),
          ...(why?.evidence ?? []),
        ],
        next: "Everything resumes by itself once the plugin registers.",
        steps: [
          ...(why?.steps ?? [look]),
          ...(wait === "detach" && placement?.driver ? [step(giveId)] : []),
          aside("Give its DaemonSet the priority class system-node-critical and a toleration for every taint."),
        ],
        unsafe: "Force-deleting the pods whose volumes it has to unmount.",
      };
    },
  },

  "attacher-down": {
    broken: "attachment",
    explains: isAttacherDown,
    normalMs: ({ placement }) => (placement.driver ? BRIEFLY_MS : OPERATION_MS),
    doctorAllowsMs: 60_000,
    words(found) {
      const driver = found.volume?.driver ?? "the driver";
      const isOurs = found.placement?.driver !== undefined;
      const never = "If the driver never attaches, it needs a CSIDriver with attachRequired: false.";
      return {
        summary: isOurs
          ? `The driver ${driver} does not answer on its socket.`
          : `Nothing answers the VolumeAttachments of ${driver}: its attacher is down, or lacks permissions.`,
        next: "Nothing of this driver attaches or detaches until it is back. It then catches up by itself.",
        steps: [
          run.readDriverLog(found),
          ...(!isOurs && isRunByMooring(found)
            ? [step("Or give mooring the driver's socket with --csi-address.")]
            : []),
          ...(isOurs ? [] : [step(never, `kubectl get csidriver ${quoted(driver)}`)]),
        ],
        unsafe: "Setting attached: true by hand. The kubelet would look for a disk that is not there.",
      };
    },
  },
} satisfies Record<string, Entry>;

function isFlexVolume({ placement }: Placed): boolean {
  return placement.volume.driver.startsWith(FLEX_PLUGIN_PREFIX);
}

/** Throttling comes wrapped in "not found", and makes listings unreliable. */
function isHeldUp({ wait, failure, placement }: Placed): boolean {
  return wait !== undefined && failure?.cause !== "throttled" && placement.volume.kind === "csi";
}

/** A snapshot also sees whether the driver's other VolumeAttachments are answered. */
export function isAttacherDown({ wait, failure, snapshot, placement: { driver, attachment } }: Placed): boolean {
  if (!attachment || failure || (wait !== "attach" && wait !== "detach" && wait !== "unanswered-attach")) return false;
  if (driver) return !driver.reachable;
  return snapshot ? snapshot.isAttacherSilent(attachment) : wait === "attach" && !attachment.hasFinalizer;
}
