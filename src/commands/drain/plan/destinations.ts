// Where a node's volumes can go, and which cannot go anywhere.

import { describeAffinity, namesOnly, nodesThatFit, type Placeable } from "../../../core/facts/affinity.ts";
import type { DetailedNode } from "../../../snapshot/details.ts";
import type { DrainContext } from "../context.ts";
import type { Eviction, TrackedVolume } from "../state.ts";
import type { ClusterCache } from "../watch/cache.ts";
import type { DrainPv } from "../watch/objects.ts";

/** Where volumes could go, by what limits a volume: its zone, its driver and the driver's attach limit. */
export class Destinations {
  readonly #cache: ClusterCache;
  readonly #open: readonly DetailedNode[];
  /** Attachments promised to earlier pods, by node and driver. */
  readonly #promised = new Map<string, number>();

  /** `leaving` are the nodes of this drain, which may not be cordoned. */
  constructor(cache: ClusterCache, leaving: readonly string[]) {
    const left = new Set(leaving);
    this.#cache = cache;
    this.#open = cache.nodes.all().filter(({ key, ready, cordoned }) => ready && !cordoned && !left.has(key));
  }

  /** Keeps room for volumes that have to be on one node, or says why there is none. */
  reserve(volumes: readonly TrackedVolume[]): string | undefined {
    let nodes = this.#open;
    if (nodes.length === 0) return "no other node is ready and schedulable";
    for (const { pv } of volumes) {
      nodes = nodesThatFit(pv?.affinity ?? "", nodes);
      if (pv && nodes.length === 0) return `no other node has ${describeAffinity(pv.affinity)}, which ${pv.key} needs`;
    }
    const drivers = volumes.flatMap(({ volume }) => (volume.kind === "csi" ? volume.driver : []));
    for (const driver of new Set(drivers)) {
      const needed = drivers.filter((other) => other === driver).length;
      nodes = nodes.filter(({ key }) => this.#cache.csiNodes.get(key)?.nodeIds.has(driver));
      if (nodes.length === 0) return `no other node that suits it runs ${driver}`;
      nodes = nodes.filter(({ key }) => this.#roomOn(key, driver) >= needed);
      if (nodes.length === 0) return `every other node that suits it is at its attach limit for ${driver}`;
    }
    for (const key of drivers.map((driver) => `${nodes[0]?.key} ${driver}`)) {
      this.#promised.set(key, (this.#promised.get(key) ?? 0) + 1);
    }
    return undefined;
  }

  #roomOn(nodeName: string, driver: string): number {
    const { used, limit } = this.#cache.cluster.slots(nodeName, driver);
    return limit - used - (this.#promised.get(`${nodeName} ${driver}`) ?? 0);
  }
}

/** The claims whose only copy is on the machine, and is lost with it. Ephemeral ones go with their pods anyway. */
export function localClaims(
  { cache, allNodes }: DrainContext,
  node: Placeable,
  evictions: readonly Eviction[],
): readonly string[] {
  const others = cache.nodes.all().filter(({ key }) => !allNodes.includes(key));
  const ephemeral = new Set(
    evictions.flatMap(({ pod }) => pod.storage?.claims.filter((use) => use.ephemeral) ?? []).map(({ key }) => key),
  );
  const isLocal = ({ isHostPath, spec, affinity }: DrainPv): boolean => {
    // A driver for a machine's own disks, such as TopoLVM, attaches nothing and names the node as its topology.
    const isHostDriver = spec?.id.kind === "csi" && !cache.cluster.attachRequired(spec.id.driver);
    if (!isHostPath && !(isHostDriver && namesOnly(affinity, node))) return false;
    return nodesThatFit(affinity, [node]).length > 0 && nodesThatFit(affinity, others).length === 0;
  };
  return cache.pvs
    .all()
    .filter((pv) => pv.phase === "Bound" && pv.affinity !== "" && !ephemeral.has(pv.claimKey) && isLocal(pv))
    .map(({ claimKey }) => claimKey)
    .sort();
}
