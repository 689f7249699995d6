import { type Command, InvalidArgumentError, Option } from "commander";
import type { ProviderSettings } from "../../adapters/providers.ts";
import { UsageError } from "../../util/usage-error.ts";
import * as values from "./values.ts";

export interface CloudFlags {
  readonly cloud?: "aws" | "gce" | "azure";
  readonly clusterId?: string;
  readonly fenceAgent?: string;
  readonly fenceMap?: string;
  readonly machinesNeverSuspend?: boolean;
}

function cloudName(text: string): string {
  if (text === "aws" || text === "gce" || text === "azure") return text;
  throw new InvalidArgumentError("Give aws, gce or azure.");
}

function clusterId(text: string): string {
  if (/^[\w.:@+=/-]{1,106}$/.test(text)) return text;
  throw new InvalidArgumentError("Give the cluster's name as its machines' tags or labels have it.");
}

/** Starts a group of its own in the help. */
export function addCloudFlags(command: Command): Command {
  const neverSuspend = new Option("--machines-never-suspend [bool]", 'take the agent\'s "off" to mean powered off');
  return command
    .optionsGroup("Provider:")
    .option("--cloud <aws|gce|azure>", "ask this cloud about machines and disks, with its SDK's credentials", cloudName)
    .option("--cluster-id <id>", "the cluster's name in its machines' tags or labels", clusterId)
    .option("--fence-agent <program>", "ask this ClusterLabs agent about power; it is never changed")
    .option("--fence-map <file>", "the agent's options for each node; else plug=<node name>")
    .addOption(neverSuspend.argParser(values.boolean));
}

/** Undefined when no provider is asked for. */
export function providerSettings(flags: CloudFlags): ProviderSettings | undefined {
  const { cloud, clusterId, fenceAgent, fenceMap, machinesNeverSuspend = false } = flags;
  if (cloud !== undefined && fenceAgent !== undefined) {
    throw new UsageError("--cloud and --fence-agent are two sources of power readings; give only one");
  }
  if (cloud === undefined && clusterId !== undefined) throw new UsageError("--cluster-id needs --cloud");
  if (fenceAgent !== undefined) {
    return { kind: "fence-agent", program: fenceAgent, mapFile: fenceMap, machinesNeverSuspend };
  }
  if (fenceMap !== undefined) throw new UsageError("--fence-map needs --fence-agent");
  if (machinesNeverSuspend) throw new UsageError("--machines-never-suspend is only for --fence-agent; leave it out");
  if (cloud === undefined) return undefined;
  if (clusterId === undefined) {
    throw new UsageError("--cloud needs --cluster-id, the cluster's name in its machines' tags or labels");
  }
  return { kind: cloud, clusterId };
}
