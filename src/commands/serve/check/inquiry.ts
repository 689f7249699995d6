// Asks Kubernetes and the provider everything that a failover would need, and puts the answers to the rules.

import type { ApiClient } from "../../../adapters/kube/client.ts";
import type { Provider } from "../../../controller/ports/storage.ts";
import type { RunOptions } from "../../../controller/process/options.ts";
import { permissionsFor, review } from "../../../controller/process/permissions.ts";
import { type Access, type Forecast, forecastsFor, heldDisks, type Survey } from "../../../core/attachment/forecast.ts";
import { isDryRun } from "../../../core/attachment/repairs.ts";
import { isFound } from "../../../core/evidence/provider.ts";
import { shutdownTaintCoverage } from "../../../core/evidence/shutdown-taint.ts";
import type { Cluster } from "../../../core/facts/cluster.ts";
import { type Gap, gapInReading } from "../../../core/findings/gaps.ts";
import { gapsInService, readCluster, refusalOfTaint, troubleWithHolds } from "./kubernetes.ts";
import { powerOffWarnings } from "./power-off.ts";
import { MOST_REHEARSED, type Readings, readAll, refusalsOf, sampleOf } from "./provider.ts";
import { type CheckReport, nodeReports, verdictOf, type Warning } from "./report.ts";
import { agentWarnings, merged, tagWarnings, UNTRIED_TAINT, warning } from "./warnings.ts";

interface Inquiry {
  readonly client: ApiClient;
  readonly provider: Provider | undefined;
  readonly options: RunOptions;
  readonly attachesNatively: boolean;
}

export async function inquire(inquiry: Inquiry): Promise<CheckReport> {
  const { client, provider, options } = inquiry;
  const cluster = await readCluster(client, options, provider?.entryOf !== undefined);
  const coverage = provider ?? shutdownTaintCoverage(cluster);
  const surveyOf = ({ powers, disks }: Readings, access: Access): Survey => ({
    ...access,
    ...{ policy: options, coverage, nowMs: client.time.nowMs() },
    power: powers.get.bind(powers),
    disk: disks.get.bind(disks),
  });
  const forecast = (survey: Survey): readonly Forecast[] =>
    heldDisks(cluster).flatMap((disk) => forecastsFor(cluster, disk, survey));
  const unasked = forecast(surveyOf({ powers: new Map(), disks: new Map() }, { gaps: [], refusedSteps: [] }));
  const subjects = unasked.filter(({ verdict }) => verdict !== "excluded");
  const machineKeys =
    subjects.length > 0 ? subjects.flatMap(({ machineKey }) => machineKey ?? []) : someMachines(cluster, provider);
  const handles = subjects.flatMap(({ isInCloud, volume }) => (isInCloud ? volume.handle : []));
  const readings = await readAll(provider, machineKeys, handles);

  const permissions = await review(client, permissionsFor(options, coverage));
  const mayPatchNodes = !permissions.refusedSteps.includes("taint");
  const taint = mayPatchNodes ? await rehearseTaint(inquiry, cluster, subjects) : [];
  const cloud = await rehearseInCloud(inquiry, subjects, readings);
  const gaps = [...permissions.gaps, ...(await gapsInService(client, options)), ...cloud.gaps];
  const refusedSteps = [...permissions.refusedSteps, ...(taint.length > 0 ? (["taint"] as const) : [])];
  const survey = surveyOf(readings, { gaps, refusedSteps });
  const nodes = nodeReports(forecast(survey), readings.powers);

  // A cluster with no volumes gets its gaps as warnings, since they would hit its first volume.
  const idleGaps = [...gaps, ...[...readings.powers.values()].flatMap((reading) => gapInReading(reading) ?? [])];
  const warnings = merged([
    ...(subjects.length > 0 ? [] : idleGaps.map(({ code, text }) => warning(code, text))),
    ...permissions.advice.map((text) => warning("permission", text)),
    ...(coverage?.missesRestarts ? [UNTRIED_TAINT] : []),
    ...taint,
    ...cloud.warnings,
    ...tagWarnings(provider, subjects, readings),
    ...(provider && options.powerOffAfterMs !== undefined
      ? await powerOffWarnings(client, cluster, provider, survey, subjects)
      : []),
    ...(await holdWarnings(inquiry)),
    ...agentWarnings(cluster, subjects),
  ]);
  const { mode } = options;
  const source = provider?.name ?? (coverage ? "shutdown-taint" : null);
  return { formatVersion: 1, verdict: verdictOf(nodes), mode, provider: source, nodes, warnings };
}

/** For a cluster with no volumes yet, whose provider can still be tried. */
function someMachines(cluster: Cluster, provider: Provider | undefined): readonly string[] {
  const keys = cluster
    .nodes()
    .flatMap(
      ({ key, machine }) => provider?.machineKey({ nodeName: key, providerId: machine.providerId, nodeId: "" }) ?? [],
    );
  return keys.slice(0, MOST_REHEARSED);
}

async function rehearseTaint(
  { client, options }: Inquiry,
  cluster: Cluster,
  subjects: readonly Forecast[],
): Promise<readonly Warning[]> {
  if (!options.repairs.includes("failover")) return [];
  const nodes = sampleOf(subjects.filter(({ machineKey }) => machineKey !== undefined))
    .flatMap(({ nodeName }) => cluster.nodeView(nodeName).node ?? [])
    .filter(({ outOfService }) => !outOfService);
  const [refusal] = (await Promise.all(nodes.map((node) => refusalOfTaint(client, node)))).filter(Boolean);
  if (refusal === undefined) return [];
  const text =
    "a dry run of the out-of-service taint failed, as it does under AKS Deployment Safeguards and GKE Autopilot. " +
    `A failover then waits for the Node to turn unready, and takes a minute or two longer: ${refusal}`;
  return [warning("taint-refused", text)];
}

async function rehearseInCloud(
  { provider, options, attachesNatively }: Inquiry,
  subjects: readonly Forecast[],
  { powers, disks }: Readings,
): Promise<{ readonly gaps: readonly Gap[]; readonly warnings: readonly Warning[] }> {
  const sample = sampleOf(
    subjects.filter(
      ({ machineKey = "", volume }) => isFound(powers.get(machineKey)) && disks.get(volume.handle)?.state === "found",
    ),
  );
  if (attachesNatively) {
    const refusals = [
      ...(await refusalsOf(provider, "detach", sample)),
      ...(await refusalsOf(provider, "attach", sample)),
    ];
    const gaps = refusals.map(
      ({ isDenied, message }): Gap => ({ code: isDenied ? "permission" : "no-answer", text: message }),
    );
    return { gaps: [...new Map(gaps.map((gap) => [gap.text, gap])).values()], warnings: [] };
  }
  // A dry run is how an operator tries the credentials that the guard is going to act with.
  const mayDetach = isDryRun(options) || options.repairs.includes("finish");
  const refusals = mayDetach ? await refusalsOf(provider, "detach", sample) : [];
  const warnings = refusals.map(({ nodeName, message }) =>
    warning(
      "cloud-detach",
      `a detach that the CSI driver fails could not be finished through the cloud: ${message}`,
      nodeName,
    ),
  );
  return { gaps: [], warnings };
}

async function holdWarnings({ client, options }: Inquiry): Promise<readonly Warning[]> {
  if (options.mode !== "guard" || isDryRun(options)) return [];
  const trouble = options.repairs.includes("hold") ? await troubleWithHolds(client) : "add hold to --actions";
  return trouble ? [warning("no-hold", `Kubernetes may take a disk from a machine that still runs: ${trouble}`)] : [];
}
