import { type Command, InvalidArgumentError, Option } from "commander";
import { addCloudFlags, type CloudFlags } from "../shared/cloud-flags.ts";
import * as values from "../shared/values.ts";

/** Where `doctor` and `explain` look. */
export interface LookFlags extends CloudFlags {
  readonly filename?: readonly string[];
  readonly namespace?: string;
  readonly now?: number;
  readonly kubeconfig?: string;
  readonly context?: string;
}

export interface DoctorFlags extends LookFlags {
  readonly output: "text" | "json" | "html";
  readonly watch?: boolean;
}

const DOCTOR_NOTES = `
It only reads. It exits 0 when nothing is stuck, 1 with findings, and 2 when it
could not tell.

Examples:
  mooring doctor
  mooring doctor -n shop --watch
  mooring doctor --cloud aws --cluster-id prod
  mooring doctor -f dump.yaml -f volumes.json -o html > report.html`;

const EXPLAIN_NOTES = `
Examples:
  mooring explain pod/orders-0 -n shop
  mooring explain node/worker-2 -f dump.yaml
  mooring explain vol-0123456789abcdef0`;

/** `Date.parse` alone would take a time with no zone for a local one, and roll 31 February over. */
function instant(text: string): number {
  const day = /^(\d{4}-\d\d-\d\d)T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)$/i.exec(text)?.[1];
  const ms = text === "now" ? Date.now() : day ? Date.parse(text) : Number.NaN;
  if (!Number.isNaN(ms) && (!day || new Date(day).toISOString().startsWith(day))) return ms;
  throw new InvalidArgumentError("Give a time with its zone, such as 2026-03-01T14:05:00Z, or now.");
}

function addLookFlags(command: Command, namespaceHelp: string): Command {
  const file = new Option("-f, --filename <path>", "read this file, folder or - instead of a cluster; repeatable")
    .argParser(values.repeated)
    .conflicts(["kubeconfig", "context"]);
  command
    .optionsGroup("Input:")
    .addOption(file)
    .option("-n, --namespace <name>", namespaceHelp, values.namespace)
    .addOption(new Option("-A, --all-namespaces").conflicts("namespace").hideHelp())
    .option("--now <time>", "measure ages against this time; else the cluster's, or a dump's newest", instant)
    .option("--kubeconfig <file>", "else KUBECONFIG, ~/.kube/config, then the pod's own credentials")
    .option("--context <name>", "kubeconfig context to use in place of the current one");
  return addCloudFlags(command).optionsGroup("Options:");
}

export function addDoctorFlags(command: Command): Command {
  const output = new Option("-o, --output <format>", "what to print").choices(["text", "json", "html"]).default("text");
  return addLookFlags(command, "only this namespace's volumes; all unless given")
    .description("say which volumes are stuck, why, and what is safe to do")
    .addOption(output)
    .addOption(new Option("-w, --watch", "keep the view current until interrupted").conflicts(["filename", "now"]))
    .addHelpText("after", DOCTOR_NOTES);
}

export function addExplainFlags(command: Command): Command {
  return addLookFlags(command, "the namespace of the pod or claim; any unless given")
    .description("show the chain from pod to disk to node for one object")
    .argument("<object>", "pod/NAME, pvc/NAME, pv/NAME, node/NAME, volumeattachment/NAME or a disk's ID")
    .argument("[name]", "the name, if the object is only a kind")
    .addHelpText("after", EXPLAIN_NOTES);
}
