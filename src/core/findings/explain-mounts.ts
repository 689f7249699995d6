// The words for a volume that no pod wants and its machine still has mounted.

import type { Placement } from "../attachment/placement.ts";
import { mayBeForgotten } from "../evidence/forgetting.ts";
import { isKeptByOldReport, troubleWith } from "../evidence/mounts.ts";
import { EMPTY_MOUNT_REPORT } from "../facts/mount-report.ts";
import { ANNOTATION } from "../facts/records.ts";
import { AT_ONCE, type Cause, cause, UNMOUNT_MS } from "./cause.ts";
import { forgottenMount } from "./explain-kubelets.ts";
import { quoted } from "./shell.ts";

export function retractCommand(nodeName: string): string {
  return `kubectl annotate node ${quoted(nodeName)} --overwrite ${quoted(`${ANNOTATION.mounts}=${EMPTY_MOUNT_REPORT}`)}`;
}

export function stillMounted(placement: Placement): Cause {
  if (isKeptByOldReport(placement)) {
    return cause(placement, "agent-down", UNMOUNT_MS, () => [
      `The agent on ${placement.nodeName} reported the volume mounted, and has since gone silent.`,
      `Start the agent again. If it is gone for good, make sure that the volume is not mounted there, then run: ${retractCommand(placement.nodeName)}`,
    ]);
  }
  const trouble = troubleWith(placement);
  // The agent has already let a normal unmount pass.
  if (trouble) return { code: trouble.code, quietMs: AT_ONCE, explain: () => trouble };
  const { node } = placement.nodeView;
  if (node && !placement.inUse && mayBeForgotten(placement, node)) return forgottenMount(placement, node);
  return cause(placement, "stuck-unmount", UNMOUNT_MS, () => [
    `No pod on ${placement.nodeName} wants the volume, but its kubelet has not unmounted it.`,
    "Find what holds the mount in that kubelet's log and end it. Do not detach by force, which pulls a mounted disk, " +
      "or restart the kubelet, which then forgets the mount.",
  ]);
}
