import { expect, test } from "vitest";
import { MINUTE, SECOND } from "./clock.ts";
import { runStory } from "./runner/run-story.ts";

const EBS = "ebs.csi.aws.com";
const GCE = "pd.csi.storage.gke.io";
const silence = (how) => ({ atMs: 30 * SECOND, do: how, node: "node-a" });
const move = { atMs: 2 * MINUTE, do: "run", app: "db", node: "node-b", force: true };
const later = (what, more = {}) => ({ atMs: 12 * MINUTE, do: what, node: "node-a", ...more });
const forgotten = (forMs?: number) => [
  { atMs: 30 * SECOND, do: "jam-unmounts", node: "node-a", forMs },
  { atMs: 40 * SECOND, do: "run", app: "db", node: "node-b", force: true },
  { atMs: 90 * SECOND, do: "restart-kubelet", node: "node-a" },
];
const deleteNode = { atMs: 3 * MINUTE, do: "delete-node", node: "node-a" };
const noProvider = { provider: undefined };

test.each([
  ["a partitioned machine keeps its disk", [silence("partition"), move], {}, "node-a"],
  ["so does a hibernated one", [silence("hibernate"), move], {}, "node-a"],
  ["and one whose Node is deleted", [silence("partition"), move, deleteNode], {}, "node-a"],
  [
    "even while the guard is down",
    [silence("partition"), move, { atMs: 150 * SECOND, do: "crash", forMs: 10 * MINUTE }, deleteNode],
    {},
    "node-a",
  ],
  ["until the machine goes off", [silence("partition"), move, deleteNode, later("power-off")], {}, "node-b"],
  ["or an operator taints its node", [silence("partition"), move, later("taint-out-of-service")], {}, "node-b"],
  ["with no provider Kubernetes takes it", [silence("partition"), move], noProvider, "node-b"],
  ["as it does beside a dry run", [silence("partition"), move], { guard: "dry-run" }, "node-b"],
  ["a forgotten mount keeps its disk", forgotten(), { agents: "reporting" }, "node-a"],
  ["with no provider too", forgotten(), { agents: "reporting", ...noProvider }, "node-a"],
  [
    "but not once that node is silent",
    [...forgotten(), later("power-off")],
    { agents: "reporting", ...noProvider },
    "node-b",
  ],
  [
    "a machine that takes over a held one's name and ID is given the disk",
    [
      silence("hang"),
      { atMs: 2 * MINUTE, do: "replace-machine", node: "node-a" },
      { ...move, atMs: 121 * SECOND, node: "node-a" },
    ],
    { drivers: [{ name: GCE, ownAttacher: true, namesNodes: true }], volumes: [{ name: "data", driver: GCE }] },
    "node-a",
  ],
])("%s", async (_name, steps, more, holder) => {
  const { breach, world } = await runStory({
    seed: 1,
    nodes: ["node-a", "node-b"],
    drivers: [{ name: EBS, ownAttacher: true, secondAttach: "steal" }],
    volumes: [{ name: "data", driver: EBS }],
    apps: [{ name: "db", volumes: ["data"] }],
    guard: "acting",
    provider: "cloud",
    ...more,
    steps: [{ atMs: SECOND, do: "run", app: "db", node: "node-a" }, ...steps],
  });
  await world.clock.advance(10 * MINUTE);
  expect(breach).toBeUndefined();
  expect([...world.volumes.disks[0].attachedTo].map(({ nodeName }) => nodeName)).toEqual([holder]);
});
