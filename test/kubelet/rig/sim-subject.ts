import type { V1Node } from "@kubernetes/client-node";
import { SECOND } from "../../../src/sim/clock.ts";
import { strikeNode } from "../../../src/sim/faults/nodes.ts";
import type { Story } from "../../../src/sim/story/story.ts";
import { Tally } from "../../../src/sim/tally.ts";
import { attachmentName } from "../../../src/sim/world/disk.ts";
import type { Witness } from "../../../src/sim/world/witness.ts";
import { World } from "../../../src/sim/world/world.ts";
import { MANAGED_ANNOTATION, type UnmountStep } from "../../lab/kubelet.ts";
import { type Report, reportIn, type Subject } from "./subject.ts";

const NODE = "node-a";
const DRIVER = "disk.sim.example";
const TEST = "person";
const CAST: Omit<Story, "seed"> = {
  nodes: [NODE],
  drivers: [{ name: DRIVER }],
  volumes: [{ name: "data", driver: DRIVER }],
  apps: [{ name: "app", volumes: ["data"] }],
  steps: [],
};

/** The simulator's world without the product, struck by the faults that stories use. */
export async function simSubject(seed: number): Promise<Subject> {
  const world = new World({ ...CAST, seed }, new Tally(), false);
  const { api, clock, workloads } = world;
  world.populate({ attached() {} } as unknown as Witness);
  const [disk] = world.volumes.disks;
  const [kubelet] = world.kubelets;
  const { machine } = kubelet;
  const reportOf = (node: unknown) => (node ? reportIn(node as V1Node, disk.uniqueName) : undefined);
  const settle = () => clock.advance(5 * SECOND);
  const setEntry = (present: boolean) => {
    const volumesAttached = present ? [{ name: disk.uniqueName, devicePath: "" }] : null;
    api.change("nodes", NODE, { status: { volumesAttached } }, TEST);
  };

  await settle();
  const name = attachmentName(disk, NODE);
  const spec = { attacher: DRIVER, nodeName: NODE, source: { persistentVolumeName: "pv-data" } };
  api.add("volumeattachments", { metadata: { name }, spec }, TEST);
  api.change("volumeattachments", name, { status: { attached: true } }, TEST);
  disk.attachedTo.add(machine);
  setEntry(true);
  workloads.perform({ do: "run", app: "app", node: NODE });
  await settle();

  const reports: Report[] = [];
  api.store.observe(({ resource, after }) => resource === "nodes" && after && reports.push(reportOf(after)));
  let stuckAt: UnmountStep | undefined;
  return {
    reports,
    report: async () => reportOf(api.store.get("nodes", NODE)),
    isMounted: async () => machine.mounts.has(disk),
    settle,
    async until(what, check) {
      await settle();
      if (!(await check())) throw new Error(`Gave up waiting until ${what}`);
    },
    deletePod(step) {
      stuckAt = step;
      kubelet.jams = 1;
      workloads.perform({ do: "stop", app: "app", force: true });
      return settle();
    },
    deleteNode: () => strikeNode(world, { do: "delete-node", node: NODE }),
    setEntry,
    annotate: (value) =>
      api.change("nodes", NODE, { metadata: { annotations: { [MANAGED_ANNOTATION]: value } } }, TEST),
    unjam() {
      kubelet.jams = 0;
      kubelet.poke();
    },
    // Its unmount is one step, so each restart is told where that had got to.
    restart: () => (stuckAt === "unstage" ? kubelet.restartBeforeUnstaging() : kubelet.restart()),
    reboot: () => strikeNode(world, { do: "power-off", node: NODE, forMs: SECOND }),
  };
}
