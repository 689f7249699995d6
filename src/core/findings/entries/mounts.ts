// No pod wants the volume and its machine may still have it mounted, or a mount is damaged.
// Only the node's agent can see mounts. It detects the codes that have `onNode` (commands/agent/faults.ts), words
// them with that function, and stores them on the Node, from where everyone else repeats them.

import type { Placement } from "../../attachment/placement.ts";
import { isUnknownToKubelet, mayBeForgotten } from "../../evidence/forgetting.ts";
import { isKeptByOldReport, mountReportOf, troubleWith } from "../../evidence/mounts.ts";
import { EMPTY_MOUNT_REPORT, type MountCode } from "../../facts/mount-report.ts";
import { ANNOTATION } from "../../facts/records.ts";
import { findPods, sayUnmounted, UNMOUNT_LOG } from "../commands.ts";
import { AT_ONCE, BRIEFLY_MS, type Entry, type Found, OPERATION_MS, type Placed, UNMOUNT_MS } from "../entry.ts";
import { stalledUnmount } from "../lifecycle/unmounting.ts";
import { quoted, timeOf } from "../text.ts";
import { aside, type Step, step, type Words } from "../words.ts";

/** What the agent has seen. Its words are published only when they change, so none has a time in it. */
export interface SeenOnNode {
  readonly nodeName: string;
  /** The commands that would mend it, where the agent can tell. */
  readonly commands?: readonly string[];
  /** Why a volume is stuck. */
  readonly why?: "open" | "kubelet" | "forgotten" | "forgotten-raw" | "only-listed";
}

type OnNode = (seen: SeenOnNode) => { readonly summary: string; readonly remedy: string };

const NO_RESTART = "Do not restart the kubelet or use umount -l while it is mounted.";
const READ_LOGS = "Read the logs of the kubelet and of the driver's node plugin.";

export const MOUNTS = {
  "forgotten-mount": {
    broken: "node",
    explains: ({ wait, placement }) => wait === "unmount" && hasNoReport(placement) && isForgotten(placement),
    normalMs: ({ placement }) =>
      placement.nodeView.node && isUnknownToKubelet(placement, placement.nodeView.node) ? BRIEFLY_MS : OPERATION_MS,
    words: ({ nodeName, placement }) => ({
      summary: `The kubelet on ${nodeName} has restarted, and may have forgotten storage that is still mounted.`,
      next: "mooring keeps the volume there until its agent has looked on that machine, or the machine reboots.",
      steps: [
        openShell(nodeName),
        step(
          "On the node, see whether it is mounted. If so, end what holds it and unmount it:",
          placement && findMounts(placement),
        ),
        step("Once it is mounted nowhere, say so with mooring/unmounted:", placement && sayUnmounted(placement)),
      ],
      unsafe: "Saying so without having looked, or deleting the VolumeAttachment.",
    }),
  },

  "agent-down": {
    broken: "node",
    explains: ({ wait, placement }) => wait === "unmount" && isKeptByOldReport(placement),
    normalMs: () => UNMOUNT_MS,
    words({ nodeName, placement }) {
      const report = placement && mountReportOf(placement.nodeView);
      const retract = `kubectl annotate node ${quoted(nodeName)} --overwrite ${quoted(`${ANNOTATION.mounts}=${EMPTY_MOUNT_REPORT}`)}`;
      return {
        summary: `The agent on ${nodeName} reported storage as mounted, and has since gone silent.`,
        evidence: report?.atMs ? [`its last report is from ${timeOf(report.atMs)}`] : [],
        next: "mooring keeps the volume on the node until the report is retracted or the machine reboots.",
        steps: [
          step("Start the agent again:", findPods(nodeName, "-l app.kubernetes.io/component=agent")),
          step(
            "If it is gone for good, and findmnt on the node shows the volume nowhere, retract its report:",
            retract,
          ),
        ],
        unsafe: "Retracting the report unchecked. A restarted kubelet forgets volumes that are still mounted.",
      };
    },
  },

  "vol-data-missing": seenByAgent("vol-data-missing", {
    next: "Without the file the kubelet either never unmounts the volume, or says that it has and leaves it mounted.",
    unsafe: "Copying another volume's file, or restarting the kubelet while the volume is mounted.",
    onNode: ({ nodeName, commands = [] }) => ({
      summary: `The kubelet on ${nodeName} has lost the file that it needs to unmount a volume.`,
      remedy:
        commands.length > 0
          ? `Run the agent with --repair, or: ${commands.join("; ")}`
          : `Find the volume's PersistentVolume, and write its driverName and volumeHandle into the file as JSON. ${NO_RESTART}`,
    }),
  }),

  "dead-mount": seenByAgent("dead-mount", {
    hitsRunningPods: true,
    next: "The mount stays. A pod that comes to this node may reuse it, and its writes then go nowhere.",
    unsafe: "Taking an error from the path to mean that nothing is mounted, or checking a mounted filesystem.",
    onNode: ({ nodeName }) => ({
      summary: `A volume is still mounted on ${nodeName}, but the mount no longer works.`,
      remedy:
        "Stop its pods, and keep them off this node until all its mounts are unmounted, which the agent does with --repair. Then check the filesystem.",
    }),
  }),

  "mount-references": seenByAgent("mount-references", {
    next: "The kubelet refuses to unmount the volume for as long as the other mounts are there.",
    unsafe: "Unmounting everything that names the device: another pod may be using it.",
    onNode: ({ nodeName, commands = ["umount PATH"] }) => ({
      summary: `A volume that no pod on ${nodeName} wants is also mounted outside the kubelet's directories.`,
      remedy: `Find out who made that mount. If they are done with it, run: ${commands.join("; ")}`,
    }),
  }),

  "leaked-mount": seenByAgent("leaked-mount", {
    next: "The filesystem stays open until that process ends. Kubernetes' own controller detaches the disk regardless.",
    unsafe: "Detaching the disk because the host's mount table looks clean.",
    onNode: ({ nodeName }) => ({
      summary: `The kubelet on ${nodeName} has unmounted a volume, but something else on the machine still has it.`,
      remedy:
        "Restart the process that has it, before any detach. A container that mounts the host's directories needs mountPropagation: HostToContainer.",
    }),
  }),

  "orphaned-pod-dir": seenByAgent("orphaned-pod-dir", {
    next: "The kubelet tries to clean it up every two seconds, and logs an error each time.",
    unsafe: "rm -rf on the pod's directory, which wipes any volume that is still mounted in it.",
    onNode: ({ nodeName }) => ({
      summary: `The kubelet on ${nodeName} cannot remove the directory of a pod that has gone.`,
      remedy:
        "Run the agent with --repair, or unmount what is under it, remove each vol_data.json and rmdir upwards. " +
        "Files in a directory named mount were written while the volume was not mounted: save them. Never use rm -rf.",
    }),
  }),

  "stuck-unmount": {
    broken: "node",
    explains: (subject) =>
      isReported(subject, "stuck-unmount") ||
      (subject.wait === "unmount" && hasNoReport(subject.placement) && !isForgotten(subject.placement)),
    normalMs: ({ placement }) => (troubleWith(placement) ? AT_ONCE : UNMOUNT_MS),
    ofEndingPod: stalledUnmount,
    onNode: stuckOnNode,
    words(found) {
      const next =
        "The kubelet tries again about every two minutes. While the node is Ready, the volume waits for it for ever.";
      const unsafe =
        "Restarting the kubelet, editing volumesInUse, umount -l or a forced detach. Each can pull a disk that is still mounted.";
      if (found.fromAgent) return repeat(found, stuckOnNode, next, unsafe);
      const pattern = quoted(found.pv?.key ?? found.volume?.handle ?? "");
      return {
        summary: `The kubelet on ${found.nodeName} has not unmounted storage that no pod there wants any more.`,
        next,
        steps: [
          openShell(found.nodeName),
          step(
            "On the node, see why the unmount fails and what is still mounted:",
            UNMOUNT_LOG,
            `findmnt -rn -o TARGET,SOURCE | grep -F -e ${pattern} -e globalmount`,
          ),
          step(
            `End what holds it (fuser -vm PATH), then umount its subpaths, its pod mounts and its globalmount, in that order. ${NO_RESTART}`,
          ),
        ],
        unsafe,
      };
    },
  },
} satisfies Record<string, Entry & { readonly onNode?: OnNode }>;

type AgentEntry = Entry & { readonly onNode: OnNode };

/** The entry for a code that only the agent can detect. */
function seenByAgent(
  code: MountCode,
  given: Pick<AgentEntry, "hitsRunningPods" | "onNode"> & Pick<Words, "next" | "unsafe">,
): AgentEntry {
  const { hitsRunningPods, onNode, next, unsafe } = given;
  return {
    broken: "node",
    hitsRunningPods,
    explains: (subject) => isReported(subject, code),
    // The agent has already let a normal unmount pass.
    normalMs: () => AT_ONCE,
    onNode,
    words: (found) => repeat(found, onNode, next, unsafe),
  };
}

/** The agent's own words, as it stored them. */
function repeat({ nodeName, fromAgent }: Found, onNode: OnNode, next: string, unsafe: string): Words {
  const { summary, remedy } = fromAgent ?? onNode({ nodeName });
  return { summary, evidence: fromAgent?.evidence, next, steps: [openShell(nodeName), step(remedy)], unsafe };
}

function stuckOnNode({ nodeName, why, commands = [] }: SeenOnNode): ReturnType<OnNode> {
  if (why === "open") {
    const summary = `A process on ${nodeName} keeps a volume mounted that no pod there wants.`;
    return { summary, remedy: `End that process, or have it close the file. ${NO_RESTART}` };
  }
  if (why === "only-listed") {
    const summary = `The kubelet on ${nodeName} lists a volume as in use that is mounted nowhere.`;
    const restart =
      "Restarting the kubelet frees this volume, but is safe only while no other volume on the node is stuck.";
    return { summary, remedy: `${READ_LOGS} ${restart}` };
  }
  if (why === "forgotten" || why === "forgotten-raw") {
    const summary = `The kubelet on ${nodeName} has forgotten a volume that is still mounted, as it does when it restarts.`;
    const how =
      why === "forgotten"
        ? "Run the agent with --repair, or once no container uses it:"
        : "Once no container uses it, free its loop device (losetup -l, then losetup -d), and run:";
    return { summary, remedy: `${how} ${commands.join("; ")}` };
  }
  const summary = `No pod on ${nodeName} wants the volume, but its kubelet has not unmounted it.`;
  return { summary, remedy: `${READ_LOGS} ${NO_RESTART}` };
}

function isReported({ wait, placement }: Placed, code: MountCode): boolean {
  return wait === "unmount" && troubleWith(placement)?.code === code && !isKeptByOldReport(placement);
}

function hasNoReport(placement: Placement): boolean {
  return !troubleWith(placement) && !isKeptByOldReport(placement);
}

function isForgotten(placement: Placement): boolean {
  const { node } = placement.nodeView;
  return node !== undefined && !placement.inUse && mayBeForgotten(placement, node);
}

function openShell(nodeName: string): Step {
  const debug = `kubectl debug node/${quoted(nodeName)} -it --profile=sysadmin --image=busybox -- nsenter -t 1 -m -- sh`;
  return aside("Open a shell on the node:", debug);
}

/** A staging directory is named by a hash of the handle, so the command computes that. */
function findMounts({ volume, source }: Placement): string {
  const digest = `"$(printf %s ${quoted(volume.handle)} | sha256sum | cut -c1-64)"`;
  const patterns = [
    volume.kind === "csi" ? digest : quoted(`/${volume.driver}/`),
    ...(source?.pv ? [quoted(`/${source.pv.key}`)] : []),
  ];
  return `grep -F ${patterns.map((pattern) => `-e ${pattern}`).join(" ")} /proc/1/mounts`;
}
