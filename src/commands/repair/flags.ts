import { type Command, InvalidArgumentError, Option } from "commander";
import { addCloudFlags, type CloudFlags } from "../shared/cloud-flags.ts";
import * as values from "../shared/values.ts";

export interface RepairFlags extends CloudFlags {
  readonly dryRun?: boolean;
  readonly yes?: boolean;
  readonly volume?: string;
  readonly node?: string;
  readonly nodeIsOff?: string;
  readonly liftTaints?: boolean;
  readonly removeReports?: boolean;
  readonly freeOrphans?: boolean;
  /** In milliseconds. */
  readonly wait: number;
  readonly kubeconfig?: string;
  readonly context?: string;
}

const NOTES = `
It shows each repair with its ground, asks, checks the ground again just before
each step, and waits for the result. It works beside either controller.

Examples:
  mooring repair --dry-run
  mooring repair --cloud aws --cluster-id harbor --volume pv-orders
  mooring repair --node-is-off worker-3
  mooring repair --lift-taints --yes`;

/** Kubernetes' own controller can take a minute to notice that a VolumeAttachment has gone. */
const DEFAULT_WAIT_MS = 180_000;

function volumeName(text: string): string {
  if (text.trim() !== "") return text.trim();
  throw new InvalidArgumentError("Give a PersistentVolume's name or a disk's ID.");
}

export function addRepairFlags(command: Command): Command {
  const nodeIsOff = new Option("--node-is-off <name>", "vouch that this node's machine is off, and free its volumes");
  const liftTaints = new Option("--lift-taints", "only remove mooring's out-of-service taints");
  const removeReports = new Option("--remove-reports", "only remove the reports of agents that are gone for good");
  const wait = new Option("--wait <duration>", "how long to wait for the result");
  command
    .description("make the safe repairs once, after showing them")
    .option("--dry-run", "only show them")
    .option("-y, --yes", "do not ask")
    .option("--volume <name>", "only this PersistentVolume or disk ID", volumeName)
    .option("--node <name>", "only attachments to this node", values.nodeName)
    .addOption(nodeIsOff.argParser(values.nodeName).conflicts("node"))
    .addOption(liftTaints.conflicts(["nodeIsOff", "volume", "freeOrphans"]))
    .addOption(removeReports.conflicts(["nodeIsOff", "volume", "freeOrphans"]))
    .addOption(wait.argParser(values.positiveDuration).default(DEFAULT_WAIT_MS, "3m"))
    .option("--kubeconfig <file>", "else KUBECONFIG, ~/.kube/config, then the pod's own credentials")
    .option("--context <name>", "kubeconfig context to use in place of the current one");
  return addCloudFlags(command)
    .option("--free-orphans", "free an orphan that a live kubelet does not list as in use")
    .addHelpText("after", NOTES);
}
