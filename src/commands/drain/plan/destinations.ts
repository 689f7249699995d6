import { describeAffinity, nodesThatFit } from "../../../snapshot/affinity.ts";
import type { DetailedNode } from "../../../snapshot/collector.ts";
import type { Departure } from "../await/records.ts";
import type { View } from "../watch/cluster-view.ts";

/** Where volumes could go, by what limits a volume: its zone, its driver and the driver's attach limit. */
export class Destinations {
  readonly #view: View;
  readonly #open: readonly DetailedNode[];
  /** Attachments promised to earlier pods, by node and driver. */
  readonly #promised = new Map<string, number>();

  /** `leaving` are the nodes of this drain, which may not be cordoned. */
  constructor(view: View, leaving: readonly string[]) {
    const left = new Set(leaving);
    this.#view = view;
    this.#open = view.nodes.all().filter(({ key, ready, cordoned }) => ready && !cordoned && !left.has(key));
  }

  /** Keeps room for volumes that have to be on one node, or says why there is none. */
  reserve(volumes: readonly Departure[]): string | undefined {
    let nodes = this.#open;
    if (nodes.length === 0) return "no other node is ready and schedulable";
    for (const { pv } of volumes) {
      nodes = nodesThatFit(pv?.affinity ?? "", nodes);
      if (pv && nodes.length === 0) return `no other node has ${describeAffinity(pv.affinity)}, which ${pv.key} needs`;
    }
    const drivers = volumes.flatMap(({ volume }) => (volume.kind === "csi" ? volume.driver : []));
    for (const driver of new Set(drivers)) {
      const needed = drivers.filter((other) => other === driver).length;
      nodes = nodes.filter(({ key }) => this.#view.csiNodes.get(key)?.nodeIds.has(driver));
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
    const { cluster, csiNodes } = this.#view;
    const limit = csiNodes.get(nodeName)?.limits.get(driver) ?? Number.POSITIVE_INFINITY;
    const used = cluster.attachments.onNode(nodeName).filter(({ facts }) => facts.driver === driver).length;
    return limit - used - (this.#promised.get(`${nodeName} ${driver}`) ?? 0);
  }
}
