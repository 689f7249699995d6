// A pod that stays Terminating because a volume does not unmount. A volume that needs no attach, such as NFS, is in no
// Node's volumesInUse, so only the pod shows this.

import { UNMOUNT_LOG } from "../commands.ts";
import { REMOVING_POD_FOLDER } from "../known-errors.ts";
import { quoted } from "../text.ts";
import { step } from "../words.ts";
import { attaches, volumesOf } from "./mounting.ts";
import { type EndingPod, type LifecycleView, lastEvent, MINUTE_MS, type Stall } from "./view.ts";

const SHARES = ["nfs", "csi", "cephfs", "glusterfs"];

export function stalledUnmount(pod: EndingPod, view: LifecycleView): Stall | undefined {
  const { key, uid, nodeName, ending } = pod;
  const { node } = view.cluster.nodeView(nodeName);
  // The runtime cannot take the sandbox down, which has to come first.
  if (!node?.ready || lastEvent(view.eventsOf(pod, "Pod"), "FailedKillPod")) return undefined;
  const volumes = volumesOf(ending, view);
  // A disk that is still in use has a placement, which says more.
  if (volumes.some(({ pv }) => node.listedInUse.has(pv?.spec?.id.uniqueName ?? ""))) return undefined;
  const volume = volumes.find((one) => (one.pv ? !attaches(one, view) : SHARES.includes(one.kind)));
  if (!volume) return undefined;
  const cause = {
    summary: `A pod on ${nodeName} stays Terminating though its containers have ended, probably because a volume does not unmount.`,
    evidence: [`${key} has the volume ${volume.name}, which needs no attach`],
    next: "The pod stays until the unmount succeeds. A StatefulSet does not replace it until then.",
    steps: [
      step(
        "To be sure, on that node, see why the unmount fails and what is still mounted:",
        UNMOUNT_LOG,
        `findmnt -rn -o TARGET,SOURCE | grep -F ${quoted(uid)}`,
      ),
      step("Bring its server back. If that is gone for good, umount -f the pod's subpaths and then its mounts."),
    ],
    unsafe: REMOVING_POD_FOLDER,
  };
  // Only a StatefulSet waits for the pod to go. The pod is also named if there is no claim to identify the volume by.
  const pods = ending.ownerKind === "StatefulSet" || volume.claim === "" ? [pod] : [];
  return { cause, claim: volume.claim, pods, sinceMs: ending.sinceMs, normalMs: 5 * MINUTE_MS, suspected: true };
}
