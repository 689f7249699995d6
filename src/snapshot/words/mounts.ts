// The words for what only a node's agent can see. It says what and why; these add what happens next and what to avoid.

import { mountReportOf } from "../../core/evidence/mounts.ts";
import type { MountCode } from "../../core/facts/mount-report.ts";
import { retractCommand } from "../../core/findings/explain-mounts.ts";
import { quoted } from "../../core/findings/shell.ts";
import { type Adviser, step, timeOf } from "./advice.ts";

const OUTLOOKS: Readonly<Record<MountCode, readonly [next: string, unsafe: string]>> = {
  "vol-data-missing": [
    "Without the file the kubelet either never unmounts the volume, or says that it has and leaves it mounted.",
    "Copying another volume's file, or restarting the kubelet while the volume is mounted.",
  ],
  "dead-mount": [
    "The mount stays. A pod that comes to this node may reuse it, and its writes then go nowhere.",
    "Taking an error from the path to mean that nothing is mounted, or checking the filesystem while it is.",
  ],
  "mount-references": [
    "The kubelet refuses to unmount the volume for as long as the other mounts are there.",
    "Unmounting everything that names the device: another pod may be using it.",
  ],
  "leaked-mount": [
    "The filesystem stays open until that process ends. Kubernetes' own controller detaches the disk regardless.",
    "Detaching the disk because the host's mount table looks clean.",
  ],
  "orphaned-pod-dir": [
    "The kubelet tries to clean it up every two seconds, and logs an error each time.",
    "rm -rf on the pod's directory, which wipes any volume that is still mounted in it.",
  ],
  "stuck-unmount": [
    "The volume stays on the node until it is unmounted.",
    "Restarting the kubelet, editing volumesInUse, umount -l or a forced detach. Each can pull a disk that is still mounted.",
  ],
};

export function openShell(nodeName: string): ReturnType<typeof step> {
  return step(
    "Open a shell on the node:",
    `kubectl debug node/${quoted(nodeName)} -it --profile=sysadmin --image=busybox -- nsenter -t 1 -m -- sh`,
  );
}

export const fromAgent: Adviser = (found, snapshot) => {
  const { trouble, nodeName } = found;
  if (!trouble) return stuckUnmount(found, snapshot);
  const [next, unsafe] = OUTLOOKS[trouble.code];
  const { summary, evidence, remedy } = trouble;
  return { summary, evidence, next, unsafe, steps: [openShell(nodeName), step(remedy)] };
};

const stuckUnmount: Adviser = (found) => {
  const pattern = quoted(found.pv?.key ?? found.volume?.handle ?? "");
  return {
    summary: `The kubelet on ${found.nodeName} has not unmounted storage that no pod there wants any more.`,
    next: "The kubelet tries again about every two minutes. While the node is Ready, Kubernetes waits for it for ever.",
    steps: [
      openShell(found.nodeName),
      step(
        "There, see why the unmount fails and what is still mounted:",
        "journalctl -u kubelet --since -10min | grep -i unmount",
        `findmnt -rn -o TARGET,SOURCE | grep -F -e ${pattern} -e globalmount`,
      ),
      step(
        "End what holds it (fuser -vm PATH), then umount its subpaths, its pod mounts and its globalmount, in that order.",
      ),
    ],
    unsafe: OUTLOOKS["stuck-unmount"][1],
  };
};

export const agentDown: Adviser = ({ nodeName, placement }) => {
  const report = placement && mountReportOf(placement.nodeView);
  return {
    summary: `The agent on ${nodeName} reported storage as mounted, and has since gone silent.`,
    evidence: report?.atMs ? [`its last report is from ${timeOf(report.atMs)}`] : [],
    next: "mooring keeps the volume on the node until the report is retracted or the machine reboots.",
    steps: [
      step(
        "Start the agent again, which settles it. See why it does not run:",
        `kubectl get pods -A -l app.kubernetes.io/component=agent --field-selector ${quoted(`spec.nodeName=${nodeName}`)}`,
      ),
      step("If it is gone for good, and findmnt on the node shows the volume nowhere:", retractCommand(nodeName)),
    ],
    unsafe: "Retracting the report unchecked. A restarted kubelet forgets volumes that are still mounted.",
  };
};
