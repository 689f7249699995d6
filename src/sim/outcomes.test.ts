// Stories whose fault no rule's check would show: an exemption covers it, or the world is kinder than a real one.
import { expect, test } from "vitest";
import { runStory } from "./runner/run-story.ts";

async function play(story) {
  const { breach, world } = await runStory(story, { traced: true });
  expect(breach).toBeUndefined();
  return world.trace.lines.filter(({ detail }) => !detail).map(({ text }) => text);
}

test("a successor repeats an announced attach before it detaches, whatever a listing shows", async () => {
  const told = await play({
    seed: 1,
    nodes: ["node-a", "node-b"],
    drivers: [{ name: "disk.example.com", lists: true, secondAttach: "steal" }],
    volumes: [{ name: "data", driver: "disk.example.com" }],
    apps: [{ name: "db", volumes: ["data"] }],
    steps: [
      { atMs: 4000, do: "run", app: "db", node: "node-a" },
      { atMs: 10000, do: "partial-listings", driver: "disk.example.com", forMs: 58000 },
      { atMs: 10000, do: "lose-request", on: "attach" },
      { atMs: 70000, do: "crash" },
      { atMs: 80000, do: "run", app: "db", node: "node-b" },
    ],
  });
  const beforeDetach = told.slice(
    told.indexOf("is killed, and forgets everything"),
    told.indexOf("asks the driver to detach data from node-a"),
  );
  expect(beforeDetach).toContain("attach of data: OK");
  expect(told).toContain("pod db-0 is running on node-b");
});

test.each([
  ["a started pod", []],
  ["a pod that is being deleted", [{ atMs: 45500, do: "stop", app: "queue" }]],
])("%s keeps a disk whose records were lost and whose Node has gone", async (_pod, deletion) => {
  const told = await play({
    seed: 156022511,
    nodes: ["node-a", "node-b"],
    drivers: [{ name: "rbd.csi.ceph.com" }],
    volumes: [{ name: "cache", driver: "rbd.csi.ceph.com" }],
    apps: [{ name: "queue", volumes: ["cache"] }],
    steps: [
      { atMs: 4000, do: "run", app: "queue", node: "node-b" },
      { atMs: 8000, do: "drop-annotations", forMs: 39000 },
      { atMs: 14000, do: "delete-attachment", volume: "cache", strip: true },
      { atMs: 45000, do: "partition", node: "node-b" },
      ...deletion,
      { atMs: 46000, do: "delete-node", node: "node-b" },
      { atMs: 93000, do: "run", app: "queue", node: "node-a", force: true },
    ],
  });
  expect(told).toContain("pod queue-0 is scheduled to node-a");
  expect(told).not.toContain("asks the driver to detach cache from node-b");
});

test("an old attachment's unanswered attach is not given up at once because the driver is down", async () => {
  const told = await play({
    seed: 1,
    provider: "cloud",
    nodes: ["node-a", "node-b"],
    drivers: [{ name: "ebs.csi.aws.com" }],
    volumes: [{ name: "data", driver: "ebs.csi.aws.com" }],
    apps: [{ name: "db", volumes: ["data"] }],
    steps: [
      { atMs: 4000, do: "run", app: "db", node: "node-a" },
      { atMs: 700000, do: "lose-request", on: "attach" },
      { atMs: 701000, do: "detach-by-hand", volume: "data" },
      { atMs: 742000, do: "partition", node: "node-a" },
      { atMs: 742000, do: "driver-outage", driver: "ebs.csi.aws.com", forMs: 300000 },
      { atMs: 800000, do: "run", app: "db", node: "node-b", force: true },
    ],
  });
  expect(told).toContain("attach of data: connection closed");
  expect(told).not.toContain('releases data from node-a on the ground "already-free"');
});

test("a repeat that lacks its Secret is reported once, however many listings show the disk", async () => {
  const told = await play({
    seed: 1,
    nodes: ["node-a", "node-b"],
    drivers: [{ name: "disk.example.com", lists: true, needsSecret: true }],
    volumes: [{ name: "data", driver: "disk.example.com" }],
    apps: [{ name: "db", volumes: ["data"] }],
    steps: [
      { atMs: 4000, do: "run", app: "db", node: "node-a" },
      { atMs: 10000, do: "partial-listings", driver: "disk.example.com", forMs: 58000 },
      { atMs: 10000, do: "lose-request", on: "attach" },
      { atMs: 70000, do: "crash" },
      { atMs: 70000, do: "delete-secret", driver: "disk.example.com", forMs: 900000 },
    ],
  });
  expect(told.filter((text) => text.startsWith("reports stuck-attach"))).toHaveLength(1);
});

test("a new machine's agent does not speak for a disk that was attached again under the old machine's node ID", async () => {
  const told = await play({
    seed: 164035386,
    nodes: ["node-a", "node-b", "node-c", "node-d"],
    drivers: [{ name: "pd.csi.storage.gke.io", ownAttacher: true }],
    volumes: [{ name: "cache", driver: "pd.csi.storage.gke.io" }],
    apps: [{ name: "queue", volumes: ["cache"] }],
    kubeletMs: 2000,
    agents: "reporting",
    steps: [
      { atMs: 5000, do: "run", app: "queue", node: "node-c" },
      { atMs: 52000, do: "restart" },
      { atMs: 148000, do: "replace-machine", node: "node-c", oldRunsOn: true },
      { atMs: 148600, do: "delete-attachment", volume: "cache", strip: true },
      { atMs: 400000, do: "run", app: "queue", node: "node-a" },
    ],
  });
  expect(told).toContain("pod queue-0 is scheduled to node-a");
  expect(told).not.toContain('releases cache from node-c on the ground "unmounted"');
});

const LOST_ATTACH = {
  seed: 1,
  provider: "cloud",
  nodes: ["node-a", "node-b"],
  drivers: [{ name: "ebs.csi.aws.com" }],
  volumes: [{ name: "data", driver: "ebs.csi.aws.com" }],
  apps: [{ name: "db", volumes: ["data"] }],
  steps: [
    { atMs: 9000, do: "lose-reply", on: "attach" },
    { atMs: 10000, do: "run", app: "db", node: "node-a" },
    { atMs: 12000, do: "driver-outage", driver: "ebs.csi.aws.com", forMs: 1100000 },
    { atMs: 15000, do: "stop", app: "db" },
  ],
};

test("an attach that is given up through the cloud leaves its finding", async () => {
  const told = await play(LOST_ATTACH);
  expect(told).toContain("asks the cloud to detach data from node-a");
  expect(told.filter((text) => text.startsWith("reports orphaned-attachment"))).toHaveLength(1);
});

test("a detach that the cloud refuses does not begin the wait for an attach's answer again", async () => {
  const told = await play({
    ...LOST_ATTACH,
    steps: [...LOST_ATTACH.steps, { atMs: 600000, do: "deny-detach", forMs: 30000 }],
  });
  expect(told.filter((text) => text === "asks the cloud to detach data from node-a").length).toBeGreaterThan(1);
});
