// The words for a kubelet that contradicts an operator, and for one that cannot speak for a mount.
import { findMountsCommand, foundUnmountedCommand } from "../../core/findings/explain-kubelets.ts";
import { quoted } from "../../core/findings/shell.ts";
import { OUT_OF_SERVICE_TAINT } from "../../core/volumes/names.ts";
import { type Adviser, step } from "./advice.ts";
import { stopMachine } from "./commands.ts";
import { openShell } from "./mounts.ts";

export const nodeAlive: Adviser = (found, { runsMooring }) => ({
  summary: `Someone has called ${found.nodeName} out of service, but its kubelet is alive, so its machine may be writing.`,
  next: runsMooring
    ? "The volume stays until the kubelet unmounts it or falls silent."
    : "Kubernetes' own controller obeys the taint, and detaches the volume even if it is mounted.",
  steps: [
    step(
      "If that was a mistake, lift the taint:",
      `kubectl taint node ${quoted(found.nodeName)} ${OUT_OF_SERVICE_TAINT}-`,
    ),
    step("Otherwise stop the machine. Its volumes then move within seconds.", stopMachine(found)),
  ],
  unsafe: "Stopping only the kubelet, which silences the node and leaves its containers writing.",
});

export const forgottenMount: Adviser = ({ nodeName, placement }) => ({
  summary: `The kubelet on ${nodeName} has restarted, and may have forgotten storage that is still mounted.`,
  next: "mooring keeps the volume there until its agent has looked on that machine, or the machine reboots.",
  steps: [
    openShell(nodeName),
    step(
      "There, see whether it is mounted. If so, end what holds it and unmount it:",
      placement && findMountsCommand(placement),
    ),
    step(
      "Once it is mounted nowhere, say so:",
      placement?.nodeView.node && foundUnmountedCommand(placement, placement.nodeView.node),
    ),
  ],
  unsafe: "Saying so without having looked, or deleting the VolumeAttachment. Either can pull a disk that is mounted.",
});
