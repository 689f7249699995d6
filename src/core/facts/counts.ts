import { parseUniqueName, pluginName, type VolumeId } from "../volumes/identity.ts";
import type { Cluster } from "./cluster.ts";
import type { PodFacts } from "./objects.ts";

/** How many volumes of one plugin one node wants and holds. */
export interface VolumeCount {
  readonly plugin: string;
  readonly node: string;
  readonly wanted: number;
  readonly attached: number;
}

export function countVolumes(cluster: Cluster): readonly VolumeCount[] {
  const counts: VolumeCount[] = [];
  for (const node of cluster.nodes()) {
    if (!node.managed) continue;
    const wanted = cluster.podsByNode.get(node.key).flatMap((pod) => attachableVolumes(cluster, pod));
    const attached = [...node.attached.keys()].flatMap((name) => parseUniqueName(name) ?? []);
    for (const plugin of new Set([...wanted, ...attached].map(pluginName))) {
      const count = (volumes: readonly VolumeId[]): number =>
        new Set(volumes.filter((volume) => pluginName(volume) === plugin).map(({ uniqueName }) => uniqueName)).size;
      counts.push({ plugin, node: node.key, wanted: count(wanted), attached: count(attached) });
    }
  }
  return counts;
}

function attachableVolumes(cluster: Cluster, pod: PodFacts): readonly VolumeId[] {
  const specs = [...pod.inline, ...pod.claims.flatMap((use) => cluster.boundPv(pod, use)?.spec ?? [])];
  return specs.map(({ id }) => id).filter((id) => id.kind !== "unusable" && cluster.attachRequired(id.driver));
}
