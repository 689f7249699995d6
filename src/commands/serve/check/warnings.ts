import type { Provider } from "../../../controller/ports/storage.ts";
import type { Forecast } from "../../../core/attachment/forecast.ts";
import { isFound } from "../../../core/evidence/provider.ts";
import type { Cluster } from "../../../core/facts/cluster.ts";
import { groupBy } from "../../../util/collections.ts";
import type { Readings } from "./provider.ts";
import type { Warning } from "./report.ts";

export function warning(code: string, text: string, ...nodes: readonly string[]): Warning {
  return { code, text, nodes };
}

export const UNTRIED_TAINT: Warning = warning(
  "shutdown-taint",
  "failover rests on the cloud controller manager tainting a machine that is off, which cannot be tried beforehand; " +
    "make sure that it runs, and would outlive any one node",
);

/** One for each text, with the nodes of all. */
export function merged(warnings: readonly Warning[]): readonly Warning[] {
  return [...groupBy(warnings, ({ text }) => text)].map(([text, alike]) => ({
    code: alike[0].code,
    text,
    nodes: [...new Set(alike.flatMap(({ nodes }) => nodes))].sort(),
  }));
}

export function tagWarnings(
  provider: Provider | undefined,
  subjects: readonly Forecast[],
  { powers }: Readings,
): readonly Warning[] {
  if (provider?.driver === undefined) return [];
  const text =
    "the machine has no tag or label with this --cluster-id, so an orphan on it is not freed once its Node has gone; " +
    "check the ID";
  const nodeNames = new Map(subjects.map(({ machineKey, nodeName }) => [machineKey, [nodeName]]));
  return [...powers]
    .filter(([, reading]) => isFound(reading) && !reading.tagged)
    .map(([key]) => warning("cluster-id", text, ...(nodeNames.get(key) ?? [])));
}

export function agentWarnings(cluster: Cluster, subjects: readonly Forecast[]): readonly Warning[] {
  const text =
    "no agent has reported since the machine booted, so a mount that its kubelet forgets is not seen; " +
    "run the agent (agent.enabled in the chart), except on GKE Autopilot, which admits no such pod";
  return subjects
    .filter(({ nodeName }) => !cluster.nodeView(nodeName).node?.mounts)
    .map(({ nodeName }) => warning("no-agent", text, nodeName));
}
