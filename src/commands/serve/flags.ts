import { type Command, Option } from "commander";
import type { ObjectName } from "../../adapters/kube/transport.ts";
import { ATTACHER_DEFAULTS, CONTROLLER_DEFAULTS, type RunOptions } from "../../controller/process/options.ts";
import { addCloudFlags, type CloudFlags } from "../shared/cloud-flags.ts";
import * as values from "../shared/values.ts";

/** What the long-running commands take. Durations are in milliseconds. */
export interface SharedFlags {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly kubeApiQps?: number;
  readonly kubeApiBurst: number;
  readonly timeout: number;
  readonly workerThreads?: number;
  readonly retryIntervalStart: number;
  readonly retryIntervalMax: number;
  readonly reconcileSync: number;
  readonly maxEntries: number;
  readonly defaultFstype?: string;
  readonly listingNamesExtraNodes?: readonly string[];
  readonly leaderElection?: boolean;
  readonly leaderElectionNamespace?: string;
  readonly leaderElectionLeaseDuration: number;
  readonly leaderElectionRenewDeadline: number;
  readonly leaderElectionRetryPeriod: number;
  readonly httpEndpoint?: values.ListenAddress | false;
  readonly v: number;
  readonly version?: boolean;
}

export interface FailoverFlags extends CloudFlags {
  readonly pauseConfigmap?: ObjectName;
  readonly freeOrphans?: boolean;
  readonly maxFailoversPerMinute: number;
}

export interface ControllerFlags extends SharedFlags, FailoverFlags {
  readonly csiAddress?: readonly string[];
  readonly nativeAttach?: boolean;
  readonly forceDetachAfter: number;
  readonly neverForceDetach?: readonly string[];
}

export interface AttacherFlags extends SharedFlags {
  readonly csiAddress: string;
  readonly leaderElectionLabels?: Readonly<Record<string, string>>;
  readonly metricsAddress?: values.ListenAddress | false;
  readonly metricsPath: string;
}

export const DEFAULT_METRICS_PATH = "/metrics";
export const DEFAULT_BURST = 10;

export function showDuration(ms: number): string {
  if (ms === Number.POSITIVE_INFINITY) return "never";
  if (ms % 60_000 === 0) return `${ms / 60_000}m`;
  return ms % 1_000 === 0 ? `${ms / 1_000}s` : `${ms}ms`;
}

function durationFlag(name: string, help: string, defaultMs: number, parse = values.positiveDuration): Option {
  return new Option(`--${name} <duration>`, help).argParser(parse).default(defaultMs, showDuration(defaultMs));
}

function countFlag(name: string, help: string, least: number, byDefault: number): Option {
  return new Option(`--${name} <n>`, help).argParser(values.integerFrom(least)).default(byDefault);
}

export function switchFlag(name: string, help: string): Option {
  return new Option(`--${name} [bool]`, help).argParser(values.boolean);
}

export function addSharedFlags(command: Command, defaults: RunOptions, electionRetryMs: number): Command {
  // Go checks the Lease's timings only when it elects, so here too they are checked later, and together.
  const leaseFlag = (name: string, help: string, defaultMs: number): Option =>
    durationFlag(`leader-election-${name}`, help, defaultMs, values.duration);
  if (defaults.mode !== "guard") {
    command
      .addOption(countFlag("worker-threads", "calls in flight to each driver", 1, defaults.maxCallsInFlight))
      .option("--default-fstype <type>", "file system of volumes that name none");
  }
  return command
    .addOption(durationFlag("timeout", "limit on one driver call or one whole listing", defaults.callTimeoutMs))
    .addOption(durationFlag("retry-interval-start", "first wait after a failure; it doubles", defaults.retryStartMs))
    .addOption(durationFlag("retry-interval-max", "longest wait after a failure", defaults.retryMaxMs))
    .addOption(durationFlag("reconcile-sync", "how often to list a driver's attachments", defaults.listingPeriodMs))
    .addOption(countFlag("max-entries", "volumes in a page of a listing; 0 for no limit", 0, 0))
    .option(
      "--listing-names-extra-nodes <driver>",
      "publish although it lists other holders; repeatable",
      values.driverNames,
    )
    .optionsGroup("Cluster:")
    .option("--kubeconfig <file>", "else KUBECONFIG, ~/.kube/config, then the pod's own credentials")
    .option("--context <name>", "kubeconfig context to use in place of the current one")
    .option("--kube-api-qps <n>", "requests a second; no limit unless given", values.decimal)
    .addOption(countFlag("kube-api-burst", "requests allowed at once under that limit", 0, DEFAULT_BURST))
    .optionsGroup("Leader election:")
    .addOption(switchFlag("leader-election", "act only while holding a Lease"))
    .option("--leader-election-namespace <name>", "where the Lease is; the pod's unless given", values.namespace)
    .addOption(leaseFlag("lease-duration", "how long a standby waits for a silent leader", 15_000))
    .addOption(leaseFlag("renew-deadline", "how long a leader tries to renew before it exits", 10_000))
    .addOption(leaseFlag("retry-period", "wait between tries to take or renew the Lease", electionRetryMs))
    .optionsGroup("Diagnostics:")
    .option("--http-endpoint <address>", "serve metrics and health checks, as on :8080", values.listenAddress)
    .addOption(countFlag("v", "log verbosity; 4 and up adds debug lines", 0, 0))
    .addOption(switchFlag("version", "print the version").hideHelp());
}

export function pauseFlag(): Option {
  const help = "do nothing while this ConfigMap exists";
  return new Option("--pause-configmap <namespace/name>", help).argParser(values.objectName);
}

export function addFailoverFlags(command: Command): Command {
  const pace = "failovers a minute, not counting terminated machines";
  return addCloudFlags(command.addOption(pauseFlag()))
    .addOption(switchFlag("free-orphans", "free an orphan that its live kubelet does not list"))
    .addOption(countFlag("max-failovers-per-minute", pace, 1, CONTROLLER_DEFAULTS.maxFailoversPerMinute));
}

export function addControllerFlags(command: Command): Command {
  const help = "take a silent node's volumes after this long, though it may still write";
  addFailoverFlags(command)
    .optionsGroup("Volumes:")
    .option("--csi-address <socket>", "serve this driver without its external-attacher; repeatable", values.repeated)
    .addOption(
      new Option("--native-attach [bool]", "serve the driver of --cloud through the cloud's own API").argParser(
        values.boolean,
      ),
    )
    .addOption(durationFlag("force-detach-after", help, CONTROLLER_DEFAULTS.forceDetachAfterMs, values.durationOrNever))
    .option("--never-force-detach <driver>", "never do so for this driver; repeatable", values.driverNames);
  return addSharedFlags(command, CONTROLLER_DEFAULTS, 2_000);
}

/** external-attacher's flags that mean nothing here, with those of klog that its older releases took. */
const IGNORED_SWITCHES = [
  "automaxprocs",
  "log-json-split-stream",
  "log-text-split-stream",
  "add_dir_header",
  "alsologtostderr",
  "legacy_stderr_threshold_behavior",
  "logtostderr",
  "one_output",
  "skip_headers",
  "skip_log_headers",
];
const IGNORED_VALUES: Readonly<Record<string, (text: string) => unknown>> = {
  resync: values.duration,
  "feature-gates": values.featureGates,
  "max-grpc-log-length": values.decimal,
  "logging-format": String,
  "log-flush-frequency": values.duration,
  "log-json-info-buffer-size": String,
  "log-text-info-buffer-size": String,
  vmodule: String,
  alsologtostderrthreshold: String,
  log_backtrace_at: String,
  log_dir: String,
  log_file: String,
  log_file_max_size: String,
  stderrthreshold: String,
};

export function addAttacherFlags(command: Command): Command {
  command.optionsGroup("Volumes:").option("--csi-address <socket>", "the driver's socket", "/run/csi/socket");
  addSharedFlags(command, ATTACHER_DEFAULTS, 5_000)
    .option("--metrics-address <address>", "older name of --http-endpoint", values.listenAddress)
    .option("--metrics-path <path>", "where metrics are served", values.metricsPath, DEFAULT_METRICS_PATH)
    .optionsGroup("Leader election:")
    .option("--leader-election-labels <key:value,...>", "labels for the Lease while it is held", values.labels);
  for (const name of IGNORED_SWITCHES) command.addOption(switchFlag(name, "").hideHelp());
  for (const [name, parse] of Object.entries(IGNORED_VALUES)) {
    command.addOption(new Option(`--${name} <value>`).argParser(parse).hideHelp());
  }
  return command.optionsGroup("Diagnostics:");
}
