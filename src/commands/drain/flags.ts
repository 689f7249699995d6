import { Argument } from "commander";
import { CLUSTER_FLAGS, PROVIDER_FLAGS } from "../shared/flags.ts";
import { choiceFlag, flag, inGroup, switchFlag, type Usage, type ValuesOf } from "../shared/usage.ts";
import * as values from "../shared/values.ts";
import { DRAIN_DEFAULTS } from "./request.ts";

export type DrainFlags = ValuesOf<typeof DRAIN.flags>;

const { chunkSize, maxMoves, waitFor } = DRAIN_DEFAULTS;
const anyInteger = values.integerFrom(-(2 ** 31));
const timeout = (text: string): number => Math.max(0, values.duration(text));

function selector(text: string): string {
  values.labelSelector(text);
  return text;
}

function dryRun(text: string): "none" | "client" | "server" {
  if (text === "none" || text === "client" || text === "server") return text;
  try {
    return values.boolean(text) ? "client" : "none";
  } catch {
    return values.expected("none, client or server");
  }
}

// The keys of both tables are the names of the library's `DrainOptions`.

const KUBECTL_FLAGS = inGroup("As for kubectl drain:", {
  ignoreDaemonSets: switchFlag("--ignore-daemonsets [bool]", "carry on, and leave DaemonSet pods running"),
  deleteEmptyDirData: switchFlag(
    "--delete-emptydir-data [bool]",
    "also evict pods with an emptyDir, whose data is lost",
  ),
  force: switchFlag("--force [bool]", "also evict pods that no controller will replace"),
  disableEviction: switchFlag("--disable-eviction [bool]", "delete pods, which bypasses disruption budgets"),
  gracePeriodSeconds: flag("--grace-period <seconds>", "for each pod to stop; its own unless given", anyInteger),
  timeoutMs: flag("--timeout <duration>", "give up on a node after this long; never unless given", timeout),
  selector: flag("-l, --selector <labels>", "drain the nodes with these labels", selector),
  podSelector: flag("--pod-selector <labels>", "evict only the pods with these labels", selector),
  skipWaitForDeleteTimeoutSeconds: flag(
    "--skip-wait-for-delete-timeout <seconds>",
    "ignore pods this far past their deletion time",
    anyInteger,
  ),
  chunkSize: flag("--chunk-size <count>", `objects in a page of a list (default: ${chunkSize})`, values.integerFrom(0)),
  dryRun: flag("--dry-run [none|client|server]", "only print the plan; give a value after =", dryRun),
  ...CLUSTER_FLAGS,
  // kubectl takes these everywhere, and they change nothing that a drain does.
  namespace: flag("-n, --namespace <name>", "", String),
  verbosity: flag("-v, --v <level>", "", String),
});

const VOLUME_FLAGS = inGroup("Volumes:", {
  maxMoves: flag(
    "--max-moves <count>",
    `groups of pods that move at once (default: ${maxMoves})`,
    values.integerFrom(1),
  ),
  waitFor: choiceFlag(
    "--wait-for <state>",
    "how far a move gets before the next",
    ["detached", "attached", "ready"],
    waitFor,
  ),
  replacementTimeoutMs: flag(
    "--replacement-timeout <duration>",
    "longest wait for a replacement (default: 2m)",
    values.positiveDuration,
  ),
  deadlineMs: flag("--deadline <duration>", "move as many at once as it takes to end by then", values.positiveDuration),
  ignoreLocalVolumes: switchFlag("--ignore-local-volumes [bool]", "succeed though local volumes stay, as for a reboot"),
  waitOnly: switchFlag("--wait-only [bool]", "neither cordon nor evict; only wait for the disks"),
  ignoreNotFound: switchFlag("--ignore-not-found [bool]", "with --wait-only, succeed for a node that is gone"),
  output: choiceFlag("-o, --output <format>", "json prints one event a line", ["text", "json"]),
});

export const DRAIN = {
  name: "drain",
  description: "drain nodes as kubectl does, and wait until their disks have left",
  dialect: "kubectl",
  arguments: [new Argument("[node...]", "the nodes, unless --selector chooses them")],
  flags: { ...KUBECTL_FLAGS, ...VOLUME_FLAGS, ...PROVIDER_FLAGS },
  notes: `
It exits 0 only when every evicted pod's volumes have left the nodes and no
local volume stays, so that their machines are safe to delete. Running it again
carries on.

Examples:
  mooring drain worker-3 --ignore-daemonsets
  mooring drain -l pool=old --ignore-daemonsets --dry-run
  mooring drain worker-3 --ignore-daemonsets --deadline 110s
  mooring drain worker-3 --wait-only --timeout 10m --cloud aws --cluster-id prod`,
} satisfies Usage;
