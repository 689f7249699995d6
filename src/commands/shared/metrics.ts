import { Counter, Gauge, Histogram, Registry } from "prom-client";
import type { CsiCallReport } from "../../adapters/csi/driver.ts";
import type { OpenFinding, OperationReport, RepairReport, Telemetry } from "../../controller/ports/telemetry.ts";
import type { Running, RunOptions, Status } from "../../controller/process/options.ts";
import { codeName } from "../../core/attachment/calls.ts";
import { GROUNDS, type Ground } from "../../core/evidence/ground.ts";
import { GAPS } from "../../core/findings/gaps.ts";
import { groupBy } from "../../util/collections.ts";
import { VERSION } from "../../util/version.ts";

/** The buckets of kube-controller-manager's and external-attacher's histograms, so that dashboards carry over. */
const BUCKETS = [0.1, 0.25, 0.5, 1, 2.5, 5, 10, 15, 25, 50, 120, 300, 600];
const PHASES: readonly Status["phase"][] = ["starting", "standby", "syncing", "active", "paused", "ended"];
const MOST_NAMED_FINDINGS = 100;
const FORCED_REASONS: Partial<Record<Ground, string>> = { timer: "timeout", "operators-word": "out-of-service" };

/** external-attacher has the `migrated` label for these drivers only. */
const DRIVERS_LABELLED_MIGRATED: ReadonlySet<string> = new Set([
  "ebs.csi.aws.com",
  "pd.csi.storage.gke.io",
  "disk.csi.azure.com",
  "file.csi.azure.com",
  "cinder.csi.openstack.org",
  "csi.vsphere.vmware.com",
  "pxd.portworx.com",
]);

type Mode = RunOptions["mode"] | "agent";

export type Observed = Pick<Running, "status" | "findings" | "volumeCounts">;

/** Counts what happens. Gauges are made anew at each scrape, so an idle process does nothing for them. */
export class Metrics implements Telemetry {
  readonly contentType: string = Registry.PROMETHEUS_CONTENT_TYPE;
  readonly #mode: Mode;
  readonly #operations = histogram("storage_operation_duration_seconds", "Time taken to attach or detach a volume", [
    "volume_plugin",
    "operation_name",
    "status",
    "migrated",
  ]);
  readonly #forcedDetaches = counter(
    "attach_detach_controller_attachdetach_controller_forced_detaches",
    "Volumes released without their node's word that they were unmounted",
    ["reason"],
  );
  readonly #csiCalls = histogram("csi_sidecar_operations_seconds", "Time taken by calls to a CSI driver", [
    "driver_name",
    "method_name",
    "grpc_status_code",
    "migrated",
  ]);
  readonly #releases = counter("mooring_releases_total", "Attachments given up, by the ground that made it safe", [
    "ground",
  ]);
  readonly #repairs = counter("mooring_repairs_total", "Steps of repairs that were done, failed or were withheld", [
    "repair",
    "action",
    "result",
  ]);

  constructor(mode: Mode) {
    this.#mode = mode;
    // A counter that first appears at 1 shows no increase.
    for (const ground of mode === "agent" ? [] : GROUNDS) this.#releases.inc({ ground }, 0);
    for (const reason of Object.values(FORCED_REASONS)) this.#forcedDetaches.inc({ reason }, 0);
  }

  operation({ operation, plugin, migrated, succeeded, durationMs }: OperationReport): void {
    const status = succeeded ? "success" : "fail-unknown";
    const labels = { volume_plugin: plugin, operation_name: operation, status, migrated: String(migrated) };
    this.#operations.observe(labels, durationMs / 1000);
  }

  released({ ground }: { readonly ground: Ground }): void {
    this.#releases.inc({ ground });
    const reason = FORCED_REASONS[ground];
    if (reason) this.#forcedDetaches.inc({ reason });
  }

  repaired({ repair, action, result }: Pick<RepairReport, "action" | "result"> & { readonly repair: string }): void {
    this.#repairs.inc({ repair, action, result });
  }

  csiCall({ driver = "unknown-driver", method, code, migrated, durationMs }: CsiCallReport): void {
    const labels = { driver_name: driver, method_name: method, grpc_status_code: codeName(code) };
    const migration = DRIVERS_LABELLED_MIGRATED.has(driver) && { migrated: String(migrated) };
    this.#csiCalls.observe({ ...labels, ...migration }, durationMs / 1000);
  }

  async scrape(running: Observed): Promise<string> {
    const mode = this.#mode;
    const all = [
      this.#releases,
      this.#repairs,
      ...findingGauges(running.findings()),
      ...statusGauges(running.status()),
      // This name is external-attacher's, which runs beside a guard.
      ...(mode === "guard" || mode === "agent" ? [] : [this.#csiCalls]),
      ...processMetrics(mode),
      // These are kube-controller-manager's, which runs beside the other modes.
      ...(mode === "controller" ? [this.#operations, this.#forcedDetaches, ...volumeGauges(running)] : []),
    ];
    const registry = new Registry();
    for (const metric of all) registry.registerMetric(metric);
    return registry.metrics();
  }
}

function histogram(name: string, help: string, labelNames: readonly string[]): Histogram {
  return new Histogram({ name, help, labelNames, buckets: BUCKETS, registers: [] });
}

function counter(name: string, help: string, labelNames: readonly string[] = []): Counter {
  return new Counter({ name, help, labelNames, registers: [] });
}

function gauge(name: string, help: string, ...labelNames: readonly string[]): Gauge {
  return new Gauge({ name, help, labelNames, registers: [] });
}

/** A gauge with no labels. While its value is unknown it has no sample, since a 0 would raise a false alarm. */
function single(name: string, help: string, value: number | boolean | undefined): Gauge {
  const metric = gauge(name, help);
  if (value === undefined) metric.remove({});
  else metric.set(Number(value));
  return metric;
}

function findingGauges(findings: readonly OpenFinding[]): readonly Gauge[] {
  const open = gauge("mooring_findings", "Open findings", "code", "severity");
  for (const { code, severity } of findings) open.inc({ code, severity });

  const oldest = gauge("mooring_finding_oldest_age_seconds", "Age of the oldest open finding", "code");
  for (const [code, alike] of groupBy(findings, (one) => one.code))
    oldest.set({ code }, alike.reduce((most, { ageMs }) => Math.max(most, ageMs), 0) / 1000);

  const help = `Age of each open finding, for at most ${MOST_NAMED_FINDINGS}: the critical first, then the oldest`;
  const named = gauge("mooring_finding_age_seconds", help, "code", "severity", "namespace", "claim", "node");
  const ranked = findings.toSorted(
    (one, other) => one.severity.localeCompare(other.severity) || other.ageMs - one.ageMs,
  );
  // Of two with the same labels, the older is set last.
  for (const { code, severity, claim: key, pods, node, ageMs } of ranked.slice(0, MOST_NAMED_FINDINGS).toReversed()) {
    const [namespace = "", claim = ""] = key ? key.split("/") : (pods[0]?.split("/", 1) ?? []);
    named.set({ code, severity, namespace, claim, node }, ageMs / 1000);
  }
  return [open, oldest, named];
}

function statusGauges({ phase: current, holds, coverage }: Status): readonly Gauge[] {
  const byGap = (name: string, help: string, counts: ReadonlyMap<string, number> | undefined): Gauge => {
    const metric = gauge(name, help, "reason");
    if (counts) for (const reason of Object.keys(GAPS)) metric.set({ reason }, counts.get(reason) ?? 0);
    return metric;
  };
  const { isProviderUp, uncoveredNodes: nodes, uncoveredVolumes: volumes } = coverage ?? {};
  const phases = gauge("mooring_phase", "1 for the phase that this replica is in", "phase");
  for (const phase of PHASES) phases.set({ phase }, Number(phase === current));
  return [
    single("mooring_holds", "Disks held against Kubernetes' own controller", holds?.held),
    single(
      "mooring_hold_policy_in_force",
      "1 if the admission policies refused the guard's last probes",
      holds?.isInForce,
    ),
    single("mooring_provider_up", "1 if the provider found a machine when last asked", isProviderUp),
    byGap("mooring_uncovered_nodes", "Nodes with a volume that is not known to move if the machine died now", nodes),
    byGap("mooring_uncovered_volumes", "Volumes that are not known to move if their machine died now", volumes),
    phases,
  ];
}

function volumeGauges(running: Observed): readonly Gauge[] {
  const totalHelp = "Attachments that are wanted (desired_state_of_world) or held (actual_state_of_world)";
  const total = gauge("attachdetach_controller_total_volumes", totalHelp, "plugin_name", "state");
  const inUseHelp = "Attachable volumes that the pods of a node want";
  const inUse = gauge("storage_count_attachable_volumes_in_use", inUseHelp, "node", "volume_plugin");
  for (const { plugin, node, wanted, attached } of running.volumeCounts()) {
    total.inc({ plugin_name: plugin, state: "desired_state_of_world" }, wanted);
    total.inc({ plugin_name: plugin, state: "actual_state_of_world" }, attached);
    if (wanted > 0) inUse.inc({ node, volume_plugin: plugin }, wanted);
  }
  return [total, inUse];
}

/** Not prom-client's default set, which samples the event loop a hundred times a second. */
function processMetrics(mode: Mode): readonly (Gauge | Counter)[] {
  const build = gauge("mooring_build_info", "Always 1", "version", "mode");
  build.set({ version: VERSION, mode }, 1);
  const cpu = counter("process_cpu_seconds_total", "User and system CPU time");
  const { user, system } = process.cpuUsage();
  cpu.inc((user + system) / 1e6);
  const { rss, heapUsed } = process.memoryUsage();
  return [
    build,
    single("process_resident_memory_bytes", "Resident memory", rss),
    single("nodejs_heap_size_used_bytes", "JavaScript heap in use", heapUsed),
    single("process_start_time_seconds", "Start of the process, since 1970", performance.timeOrigin / 1000),
    cpu,
  ];
}
