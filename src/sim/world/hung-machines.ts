// What a story with `--power-off-after` adds to the world: its nodes' labels, and the machines that mooring has stopped.

import type { NodeTrait } from "../story/story.ts";
import type { Machine } from "./machine.ts";
import type { Surroundings } from "./surroundings.ts";
import type { Caller } from "./witness.ts";

export const PAUSE_CONFIG_MAP = { namespace: "kube-system", name: "mooring-pause" };

export class HungMachines {
  /** A stop has reached the provider, and the machine has not been started since. With its Node's UID at that time. */
  readonly stopped = new Map<Machine, string | undefined>();
  /** How many stops were asked for. */
  requests = 0;
  /** When the first was, which is the one that a story's mishap strikes. */
  firstRequestAtMs: number | undefined;
  /** `machine` is the one that the request would reach, whichever was meant. */
  onRequest: (caller: Caller, machine: Machine | undefined) => void = () => {};
  readonly #world: Surroundings;

  constructor(world: Surroundings) {
    this.#world = world;
  }

  has(nodeName: string, trait: NodeTrait): boolean {
    return this.#world.story.powerOff?.traits?.[nodeName] === trait;
  }

  /** A person labels each Node as it registers. */
  populate(): void {
    const { api, story } = this.#world;
    if (!story.powerOff) return;
    api.store.observe(({ resource, before, object }) => {
      if (resource !== "nodes" || before) return;
      const { name } = object.metadata;
      const labels = {
        "kubernetes.io/hostname": name,
        "mooring/may-power-off": String(!this.has(name, "unlabelled")),
        ...(this.has(name, "control-plane") && { "node-role.kubernetes.io/control-plane": "" }),
      };
      this.#world.later(1, () => api.change("nodes", name, { metadata: { labels } }, "person"));
    });
    for (const name of story.nodes.filter((node) => this.has(node, "local-pv"))) {
      const matchExpressions = [{ key: "kubernetes.io/hostname", operator: "In", values: [name] }];
      const spec = {
        local: { path: "/data" },
        nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions }] } },
      };
      api.add("persistentvolumes", { metadata: { name: `local-${name}` }, spec }, "person");
    }
  }
}
