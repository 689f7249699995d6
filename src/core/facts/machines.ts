import { nodeIdIn } from "../evidence/machine.ts";
import { type Coverage, coversDriver } from "../evidence/provider.ts";
import type { Cluster } from "./cluster.ts";

/** The cluster's own machines, by the lower-cased ID that one driver gives them: their Node's name, if they have one. */
export function machinesOf(
  cluster: Cluster,
  driver: string,
  coverage: Coverage | undefined,
): ReadonlyMap<string, string | undefined> {
  const machines = new Map<string, string | undefined>();
  for (const { facts } of cluster.attachments.all()) {
    if (facts.driver === driver && facts.nodeId !== undefined) machines.set(facts.nodeId.toLowerCase(), undefined);
  }
  for (const { key: nodeName, machine } of cluster.nodes()) {
    const byProvider =
      coverage && coversDriver(coverage, driver)
        ? coverage.machineKey({ nodeName, providerId: machine.providerId, nodeId: "" })
        : undefined;
    for (const id of [byProvider, nodeIdIn(cluster.nodeView(nodeName), driver)]) {
      if (id !== undefined) machines.set(id.toLowerCase(), nodeName);
    }
  }
  return machines;
}
