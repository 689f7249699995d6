import { type Command, InvalidArgumentError, Option } from "commander";
import { addCloudFlags, type CloudFlags } from "../shared/cloud-flags.ts";
import { labelSelector } from "../shared/label-selector.ts";
import * as values from "../shared/values.ts";
import type { DrainOptions } from "./options.ts";
import { DRAIN_DEFAULTS } from "./request.ts";

export interface DrainFlags extends CloudFlags {
  readonly force?: boolean;
  readonly ignoreDaemonsets?: boolean;
  readonly deleteEmptydirData?: boolean;
  readonly ignoreLocalVolumes?: boolean;
  readonly disableEviction?: boolean;
  readonly gracePeriod?: number;
  readonly skipWaitForDeleteTimeout?: number;
  readonly chunkSize?: number;
  readonly dryRun?: DrainOptions["dryRun"];
  readonly selector?: string;
  readonly podSelector?: string;
  readonly timeout?: number;
  readonly maxMoves?: number;
  readonly waitFor?: DrainOptions["waitFor"];
  readonly replacementTimeout?: number;
  readonly deadline?: number;
  readonly waitOnly?: boolean;
  readonly output: "text" | "json";
  readonly kubeconfig?: string;
  readonly context?: string;
}

const NOTES = `
It exits 0 only when every evicted pod's volumes have left the nodes and no
local volume stays, so that their machines are safe to delete. Running it again
carries on.

Examples:
  mooring drain worker-3 --ignore-daemonsets
  mooring drain -l pool=old --ignore-daemonsets --dry-run
  mooring drain worker-3 --ignore-daemonsets --deadline 110s
  mooring drain worker-3 --wait-only --timeout 10m --cloud aws --cluster-id prod`;

const LEAST_INTEGER = -(2 ** 31);

function selector(text: string): string {
  labelSelector(text);
  return text;
}

function dryRun(text: string): string {
  if (/^(none|client|server)$/.test(text)) return text;
  try {
    return values.boolean(text) ? "client" : "none";
  } catch {
    throw new InvalidArgumentError("Give none, client or server.");
  }
}

export function addDrainFlags(command: Command): Command {
  const toggle = (flag: string, help: string): Option => new Option(`${flag} [bool]`, help).argParser(values.boolean);
  const { chunkSize, maxMoves, waitFor } = DRAIN_DEFAULTS;
  const anyInteger = values.integerFrom(LEAST_INTEGER);
  const timeout = (text: string): number => Math.max(0, values.duration(text));
  command
    .description("drain nodes as kubectl does, and wait until their disks have left")
    .argument("[node...]", "the nodes, unless --selector chooses them")
    .optionsGroup("As for kubectl drain:")
    .addOption(toggle("--ignore-daemonsets", "carry on, and leave DaemonSet pods running"))
    .addOption(toggle("--delete-emptydir-data", "also evict pods with an emptyDir, whose data is lost"))
    .addOption(toggle("--force", "also evict pods that no controller will replace"))
    .addOption(toggle("--disable-eviction", "delete pods, which bypasses disruption budgets"))
    .option("--grace-period <seconds>", "for each pod to stop; its own unless given", anyInteger)
    .option("--timeout <duration>", "give up on a node after this long; never unless given", timeout)
    .option("-l, --selector <labels>", "drain the nodes with these labels", selector)
    .option("--pod-selector <labels>", "evict only the pods with these labels", selector)
    .option("--skip-wait-for-delete-timeout <seconds>", "ignore pods this far past their deletion time", anyInteger)
    .option("--chunk-size <count>", `objects in a page of a list (default: ${chunkSize})`, values.integerFrom(0))
    .option("--dry-run [none|client|server]", "only print the plan; give a value after =", dryRun)
    .option("--kubeconfig <file>", "else KUBECONFIG, ~/.kube/config, then the pod's own credentials")
    .option("--context <name>", "kubeconfig context to use in place of the current one")
    // kubectl takes these everywhere, and they change nothing that a drain does.
    .addOption(new Option("-n, --namespace <name>").hideHelp())
    .addOption(new Option("-v, --v <level>").hideHelp())
    .optionsGroup("Volumes:")
    .option("--max-moves <count>", `groups of pods that move at once (default: ${maxMoves})`, values.integerFrom(1))
    .addOption(
      new Option("--wait-for <state>", "how far a move gets before the next")
        .choices(["detached", "attached", "ready"])
        .default(waitFor),
    )
    .option("--replacement-timeout <duration>", "longest wait for a replacement (default: 2m)", values.positiveDuration)
    .option("--deadline <duration>", "move as many at once as it takes to end by then", values.positiveDuration)
    .addOption(toggle("--ignore-local-volumes", "succeed though local volumes stay, as for a reboot"))
    .addOption(toggle("--wait-only", "neither cordon nor evict; only wait for the disks"))
    .addOption(
      new Option("-o, --output <format>", "json prints one event a line").choices(["text", "json"]).default("text"),
    );
  return addCloudFlags(command).addHelpText("after", NOTES);
}

/** In kubectl's syntax a flag that needs no value takes one only after `=`, so a node's name can follow it. */
export function fromKubectlSyntax(args: readonly string[], command: Command): string[] {
  const rest = [...args];
  const rewritten: string[] = [];
  for (let arg = rest.shift(); arg !== undefined; arg = rest.shift()) {
    if (arg === "--") return [...rewritten, arg, ...rest];
    const [, flag, value] = /^(--[^=]+)(?:=(.*))?$/s.exec(arg) ?? /^(-[^-])(?:=?(.+))?$/s.exec(arg) ?? [];
    const option = command.options.find(({ long, short }) => flag !== undefined && (long === flag || short === flag));
    // An unknown flag loses its value, which may be a token and would be quoted in the error.
    if (flag !== undefined && !option) return [...rewritten, flag];
    const given = value ?? (option?.optional ? "true" : option && rest.shift());
    rewritten.push(option && given !== undefined ? `${option.long}=${given}` : arg);
  }
  return rewritten;
}

export function drainOptions(nodes: readonly string[], flags: DrainFlags): DrainOptions {
  const { selector, podSelector, force, disableEviction, chunkSize, dryRun, maxMoves, waitFor, waitOnly } = flags;
  return {
    ...{ nodes, selector, podSelector, force, disableEviction, chunkSize, dryRun, maxMoves, waitFor, waitOnly },
    ignoreDaemonSets: flags.ignoreDaemonsets,
    deleteEmptyDirData: flags.deleteEmptydirData,
    ignoreLocalVolumes: flags.ignoreLocalVolumes,
    gracePeriodSeconds: flags.gracePeriod,
    skipWaitForDeleteTimeoutSeconds: flags.skipWaitForDeleteTimeout,
    timeoutMs: flags.timeout,
    replacementTimeoutMs: flags.replacementTimeout,
    deadlineMs: flags.deadline,
    kubeconfig: flags.kubeconfig,
    context: flags.context,
  };
}
