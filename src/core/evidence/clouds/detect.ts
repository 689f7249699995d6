import type { Coverage } from "../provider.ts";
import { AWS_COVERAGE } from "./aws.ts";
import { AZURE_COVERAGE } from "./azure.ts";
import { GCE_COVERAGE } from "./gce.ts";
import type { CloudName } from "./names.ts";
import { CLOUDS } from "./names.ts";

const COVERAGES: Record<CloudName, Coverage> = { aws: AWS_COVERAGE, gce: GCE_COVERAGE, azure: AZURE_COVERAGE };

/** How to turn failover on, if any of these providerIDs names a machine whose power a supported cloud can tell. */
export function failoverAdvice(providerIds: Iterable<string>): string | undefined {
  for (const providerId of providerIds) {
    const clues = { nodeName: "", providerId, nodeId: "" };
    const cloud = CLOUDS.find((name) => COVERAGES[name].machineKey(clues) !== undefined);
    if (cloud) {
      return (
        `To have the volumes of a machine that is off move by themselves, start mooring with --cloud ${cloud} ` +
        "--cluster-id and the cluster's name (cloud.name and cloud.clusterId in the chart)."
      );
    }
  }
  return undefined;
}
