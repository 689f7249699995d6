import { type Command, InvalidArgumentError } from "commander";
import { GUARD_DEFAULTS, type RunOptions } from "../../controller/process/options.ts";
import { REPAIRS, type Repair } from "../../core/attachment/repairs.ts";
import type { Selector } from "../../core/facts/labels.ts";
import { labelSelector } from "../shared/label-selector.ts";
import * as values from "../shared/values.ts";
import { addFailoverFlags, addSharedFlags, type FailoverFlags, type SharedFlags, switchFlag } from "./flags.ts";

export interface ScopeFlags {
  readonly nodeSelector?: Selector;
  readonly drivers?: readonly string[];
  readonly actions?: readonly Repair[];
}

export interface GuardFlags extends SharedFlags, FailoverFlags, ScopeFlags {
  readonly csiAddress?: readonly string[];
  readonly dryRun?: boolean;
}

export const GUARD_NOTES = `
Kubernetes' own controller stays on. Without a provider the guard still reports,
and makes the repairs that need no evidence from one.

Examples:
  mooring guard --dry-run
  mooring guard --cloud aws --cluster-id harbor --leader-election
  mooring guard --cloud gce --cluster-id harbor --node-selector pool=db --actions failover,release
  mooring guard --fence-agent fence_redfish --fence-map bmc.yaml --machines-never-suspend`;

function listIn(text: string): string[] {
  return text.split(",").map((item) => item.trim());
}

function drivers(text: string, earlier: readonly string[] = []): string[] {
  // An in-tree plugin, such as kubernetes.io/iscsi, goes by its own name.
  if (listIn(text).every((name) => /^(kubernetes\.io\/)?[\w.-]{1,63}$/.test(name)))
    return [...earlier, ...listIn(text)];
  throw new InvalidArgumentError("Give drivers' names with commas between, such as ebs.csi.aws.com.");
}

function actions(text: string, earlier: readonly Repair[] = []): Repair[] {
  const chosen = listIn(text).map((name) => REPAIRS.find((repair) => repair === name));
  if (chosen.every((repair) => repair !== undefined)) return [...earlier, ...chosen];
  throw new InvalidArgumentError(`Give some of ${REPAIRS.join(",")}; for none, use --dry-run.`);
}

/** A second selector narrows the first. Replacing it would act on nodes that were meant to be left out. */
function nodeSelector(text: string, earlier: Selector = () => true): Selector {
  const selects = labelSelector(text);
  return (labels) => earlier(labels) && selects(labels);
}

export function addScopeFlags(command: Command): Command {
  return command
    .option("--node-selector <selector>", "act only on the nodes with these labels", nodeSelector)
    .option("--drivers <name,...>", "act only on these drivers' volumes", drivers)
    .option("--actions <name,...>", `make only these repairs: ${REPAIRS.join(", ")}`, actions);
}

export function scopeOf(flags: ScopeFlags): Pick<RunOptions, "repairs" | "onlyDrivers" | "selectsNode"> {
  return { repairs: flags.actions ?? REPAIRS, onlyDrivers: flags.drivers, selectsNode: flags.nodeSelector };
}

export function addGuardFlags(command: Command): Command {
  command.optionsGroup("Scope:").addOption(switchFlag("dry-run", "only report what it would do"));
  addFailoverFlags(addScopeFlags(command))
    .optionsGroup("Volumes:")
    .option("--csi-address <socket>", "sweep this driver's list of attachments; repeatable", values.repeated);
  return addSharedFlags(command, GUARD_DEFAULTS, 2_000);
}
