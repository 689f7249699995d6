// Stories that only long hunts found.
import { expect, test } from "vitest";
import { runStory } from "./runner/run-story.ts";

const holdersIn = (world) => [...world.volumes.disks[0].attachedTo].map(({ label }) => label);

const DB = {
  seed: 1,
  nodes: ["node-a", "node-b"],
  volumes: [{ name: "data", driver: "disk.example.com" }],
  apps: [{ name: "db", volumes: ["data"] }],
};
const INHERITED_ID = {
  seed: 7500599,
  nodes: ["node-a", "node-c"],
  drivers: [{ name: "disk.example.com", operationMs: 2 }],
  volumes: [{ name: "data", driver: "disk.example.com" }],
  apps: [{ name: "db", volumes: ["data"] }],
  kubeletMs: 2000,
  forceDetachAfterMs: 360_000,
  steps: [
    { atMs: 36700, do: "replace-machine", node: "node-a", keepNode: true, oldRunsOn: true },
    { atMs: 37000, do: "run", app: "db", node: "node-a" },
  ],
};

const STORIES = {
  "a node with a swapped fence entry has resumed, and given no sign of it yet": {
    seed: 20111372,
    nodes: ["node-a", "node-b"],
    drivers: [{ name: "rbd.csi.ceph.com", operationMs: 12000 }],
    volumes: [{ name: "data", driver: "rbd.csi.ceph.com" }],
    apps: [{ name: "db", volumes: ["data"] }],
    kubeletMs: 10000,
    evictAfterMs: 10000,
    provider: "power",
    steps: [
      { atMs: 0, do: "swap-fence-entries", node: "node-b", to: "node-a" },
      { atMs: 1000, do: "run", app: "db", node: "node-a" },
      { atMs: 6000, do: "drain", node: "node-a", thenDelete: true },
      { atMs: 29000, do: "hibernate", node: "node-b", forMs: 69000 },
      { atMs: 59000, do: "power-off", node: "node-b", forMs: 8000 },
      { atMs: 59000, do: "land-late", on: "patch nodes" },
    ],
  },
  "an operator vouches for a terminated machine while its detach is backing off": {
    seed: 20110858,
    nodes: ["node-a", "node-b"],
    drivers: [{ name: "ebs.csi.aws.com", needsMachine: true }],
    volumes: [{ name: "logs", driver: "ebs.csi.aws.com" }],
    apps: [
      { name: "web", volumes: ["logs"] },
      { name: "queue", volumes: ["logs"] },
    ],
    evictAfterMs: 10000,
    steps: [
      { atMs: 2000, do: "mark-node-off", volume: "logs" },
      { atMs: 4000, do: "run", app: "queue", node: "node-b" },
      { atMs: 5000, do: "run", app: "web", node: "node-a" },
      { atMs: 6000, do: "terminate", node: "node-a" },
      { atMs: 20000, do: "stop", app: "queue" },
      { atMs: 47000, do: "delete-pv", volume: "logs" },
    ],
  },
  "a node with a swapped fence entry is Ready again before it renews its Lease": {
    seed: 20111372,
    nodes: ["node-a", "node-b"],
    drivers: [{ name: "rbd.csi.ceph.com", operationMs: 12000 }],
    volumes: [{ name: "data", driver: "rbd.csi.ceph.com" }],
    apps: [
      { name: "db", volumes: ["data"] },
      { name: "web", volumes: [] },
    ],
    provider: "power",
    steps: [
      { atMs: 0, do: "swap-fence-entries", node: "node-b", to: "node-a" },
      { atMs: 1000, do: "run", app: "db", node: "node-a" },
      { atMs: 6000, do: "drain", node: "node-a", thenDelete: true },
      { atMs: 30000, do: "hibernate", node: "node-b", forMs: 69000 },
      { atMs: 56000, do: "run", app: "web", node: "node-b" },
      { atMs: 64000, do: "provider-outage", forMs: 31000 },
    ],
  },
  "a machine that has just become Ready hibernates, and is then offered a volume": {
    seed: 43088,
    nodes: ["node-a", "node-b"],
    drivers: [{ name: "ebs.csi.aws.com", operationMs: 2 }],
    volumes: [{ name: "cache", driver: "ebs.csi.aws.com", multiNode: true }],
    apps: [
      { name: "db", volumes: ["cache"] },
      { name: "queue", volumes: ["cache"] },
    ],
    provider: "power",
    steps: [
      { atMs: 2000, do: "run", app: "db", node: "node-b" },
      { atMs: 2400, do: "run", app: "db", node: "node-a" },
      { atMs: 3000, do: "crash" },
      { atMs: 3000, do: "hibernate", node: "node-b" },
      { atMs: 9000, do: "run", app: "queue", node: "node-b" },
    ],
  },
  "Ceph lists a volume as free after its machine was replaced": {
    seed: 20100540,
    nodes: ["node-b"],
    drivers: [{ name: "rbd.csi.ceph.com", lists: true }],
    volumes: [{ name: "logs", driver: "rbd.csi.ceph.com" }],
    apps: [{ name: "web", volumes: ["logs"] }],
    steps: [
      { atMs: 6000, do: "run", app: "web", node: "node-b" },
      { atMs: 23000, do: "replace-machine", node: "node-b" },
    ],
  },
  "an attacher confirms an old object for a new machine while the controller restarts": {
    seed: 20080000,
    nodes: ["node-a", "node-b"],
    drivers: [{ name: "rbd.csi.ceph.com", ownAttacher: true, operationMs: 12000 }],
    volumes: [
      { name: "data", driver: "rbd.csi.ceph.com" },
      { name: "cache", driver: "rbd.csi.ceph.com" },
    ],
    apps: [
      { name: "db", volumes: ["data"] },
      { name: "queue", volumes: ["cache"] },
    ],
    steps: [
      { atMs: 8000, do: "crash-after", on: "patch volumeattachments", of: "attacher", forMs: 18000 },
      { atMs: 8000, do: "run", app: "db", node: "node-b" },
      { atMs: 9000, do: "run", app: "queue", node: "node-a" },
      { atMs: 15000, do: "replace-machine", node: "node-b", oldRunsOn: true },
      { atMs: 41000, do: "run", app: "db", node: "node-a" },
      { atMs: 45000, do: "crash" },
    ],
  },
  "an ephemeral volume goes with its pod while no process runs, so its attach cannot be repeated": {
    seed: 20090592,
    nodes: ["node-a", "node-b"],
    drivers: [{ name: "pd.csi.storage.gke.io" }],
    volumes: [{ name: "data", driver: "pd.csi.storage.gke.io", form: "ephemeral" }],
    apps: [{ name: "web", volumes: ["data"] }],
    steps: [
      { atMs: 4000, do: "crash-after", on: "create volumeattachments", forMs: 24000 },
      { atMs: 4000, do: "run", app: "web", node: "node-a" },
      { atMs: 13000, do: "run", app: "web", node: "node-b" },
    ],
  },
  "a live node that a cloud covers is tainted, and cannot unmount": {
    seed: 20070083,
    nodes: ["node-d"],
    drivers: [{ name: "pd.csi.storage.gke.io" }],
    volumes: [{ name: "logs", driver: "pd.csi.storage.gke.io" }],
    apps: [{ name: "queue", volumes: ["logs"] }],
    provider: "cloud",
    steps: [
      { atMs: 16000, do: "jam-unmounts", node: "node-d" },
      { atMs: 18000, do: "run", app: "queue", node: "node-d" },
      { atMs: 114000, do: "taint-out-of-service", node: "node-d" },
    ],
  },
  "a live node is tainted and then deleted": {
    seed: 20070108,
    nodes: ["node-b"],
    drivers: [],
    volumes: [{ name: "logs", driver: "fc" }],
    apps: [{ name: "batch", volumes: ["logs"] }],
    steps: [
      { atMs: 5000, do: "run", app: "batch", node: "node-b" },
      { atMs: 85000, do: "taint-out-of-service", node: "node-b" },
      { atMs: 93000, do: "delete-node", node: "node-b" },
    ],
  },
  "a pod whose disk went missing starts again on a new machine": {
    seed: 20070170,
    nodes: ["node-b"],
    drivers: [{ name: "rbd.csi.ceph.com", lists: true }],
    volumes: [{ name: "cache", driver: "rbd.csi.ceph.com" }],
    apps: [{ name: "queue", volumes: ["cache"] }],
    steps: [
      { atMs: 59000, do: "run", app: "queue", node: "node-b" },
      { atMs: 163000, do: "terminate", node: "node-b" },
      { atMs: 206000, do: "clone-machine", node: "node-b" },
    ],
  },
  "a driver's false OK leaves a holder, for whose sake another attach is given up": {
    seed: 20070958,
    nodes: ["node-b", "node-d"],
    drivers: [{ name: "disk.example.com", lists: true, operationMs: 5000 }],
    volumes: [
      { name: "data", driver: "disk.example.com" },
      { name: "index", driver: "disk.example.com", sameDiskAs: "data" },
    ],
    apps: [
      { name: "db", volumes: ["data"] },
      { name: "web", volumes: ["index"] },
    ],
    provider: "power",
    freeOrphans: true,
    steps: [
      { atMs: 4000, do: "crash-after", on: "any", skip: 7, times: 3, forMs: 6000 },
      { atMs: 4000, do: "run", app: "db", node: "node-b" },
      { atMs: 6000, do: "run", app: "web", node: "node-d" },
      { atMs: 7000, do: "stop", app: "db" },
      { atMs: 23000, do: "crash-after", on: "delete volumeattachments" },
      { atMs: 27000, do: "false-ok", on: "detach" },
      { atMs: 63000, do: "stop", app: "web" },
    ],
  },
  "an operator vouches for a machine whose name, at the cloud too, has passed to one that runs": {
    seed: 20050018,
    nodes: ["node-c"],
    drivers: [{ name: "pd.csi.storage.gke.io", namesNodes: true }, { name: "ebs.csi.aws.com" }],
    volumes: [{ name: "cache", driver: "ebs.csi.aws.com" }],
    apps: [{ name: "db", volumes: ["cache"] }],
    provider: "cloud",
    steps: [
      { atMs: 8000, do: "run", app: "db", node: "node-c" },
      { atMs: 37000, do: "replace-machine", node: "node-c" },
      { atMs: 50000, do: "partition", node: "node-c" },
      { atMs: 62000, do: "mark-node-off", volume: "data" },
    ],
  },
  "under the timer, an attach that was given up lands and steals the disk": {
    seed: 800,
    nodes: ["node-c", "node-d"],
    drivers: [{ name: "disk.example.com", secondAttach: "steal" }],
    volumes: [{ name: "data", driver: "disk.example.com" }],
    apps: [{ name: "db", volumes: ["data"] }],
    forceDetachAfterMs: 360000,
    steps: [
      { atMs: 8000, do: "land-late", on: "attach", forMs: 900000 },
      { atMs: 8000, do: "run", app: "db", node: "node-d" },
      { atMs: 28000, do: "run", app: "db", node: "node-c" },
    ],
  },
  "an unanswered attach cannot be repeated for want of its Secret": {
    seed: 1466,
    nodes: ["node-b", "node-c"],
    drivers: [{ name: "disk.example.com", ownAttacher: true, needsSecret: true }],
    volumes: [{ name: "logs", driver: "disk.example.com" }],
    apps: [{ name: "web", volumes: ["logs"] }],
    steps: [
      { atMs: 3000, do: "crash-before", on: "attach", of: "attacher", forMs: 28000 },
      { atMs: 12000, do: "run", app: "web", node: "node-b" },
      { atMs: 21000, do: "delete-secret", driver: "disk.example.com" },
      { atMs: 60000, do: "run", app: "web", node: "node-c" },
    ],
  },
  "an operator vouches for a node whose fence entry leads elsewhere": {
    seed: 400,
    nodes: ["node-a", "node-b"],
    drivers: [{ name: "ebs.csi.aws.com" }],
    volumes: [{ name: "data", driver: "ebs.csi.aws.com" }],
    apps: [
      { name: "db", volumes: ["data"] },
      { name: "web", volumes: ["data"] },
    ],
    provider: "power",
    steps: [
      { atMs: 0, do: "misdirect-fence-entry", node: "node-a", to: "node-b" },
      { atMs: 3000, do: "run", app: "db", node: "node-b" },
      { atMs: 49000, do: "run", app: "web", node: "node-a" },
      { atMs: 88000, do: "power-off", node: "node-b" },
      { atMs: 89000, do: "partition", node: "node-a" },
      { atMs: 140000, do: "mark-node-off", volume: "data" },
    ],
  },
  "a shared volume loses its PersistentVolume, and then its machine": {
    seed: 20040586,
    nodes: ["node-b"],
    drivers: [{ name: "rbd.csi.ceph.com", namesNodes: true }],
    volumes: [{ name: "data", driver: "rbd.csi.ceph.com", multiNode: true }],
    apps: [{ name: "batch", volumes: ["data"] }],
    steps: [
      { atMs: 5000, do: "run", app: "batch", node: "node-b" },
      { atMs: 56000, do: "delete-pv", volume: "data", strip: true },
      { atMs: 60000, do: "replace-machine", node: "node-b" },
    ],
  },
  "an attacher reaches the new machine of a name while no controller is there to move the record": {
    seed: 20010243,
    nodes: ["node-b"],
    drivers: [{ name: "pd.csi.storage.gke.io", ownAttacher: true, namesNodes: true, operationMs: 5000 }],
    volumes: [
      { name: "data", driver: "pd.csi.storage.gke.io" },
      { name: "logs", driver: "pd.csi.storage.gke.io" },
    ],
    apps: [{ name: "web", volumes: ["logs", "data"] }],
    replicas: 2,
    steps: [
      { atMs: 3000, do: "run", app: "web", node: "node-b" },
      { atMs: 3300, do: "crash" },
      { atMs: 7000, do: "replace-machine", node: "node-b" },
    ],
  },
  "a person's own mount outlasts the pod": {
    seed: 20010433,
    nodes: ["node-a", "node-c"],
    drivers: [{ name: "disk.example.com" }],
    volumes: [{ name: "logs", driver: "disk.example.com" }],
    apps: [{ name: "web", volumes: ["logs"] }],
    steps: [
      { atMs: 6000, do: "attach-by-hand", volume: "logs", node: "node-c", mounted: true },
      { atMs: 7000, do: "run", app: "web", node: "node-c" },
      { atMs: 17000, do: "run", app: "web", node: "node-a" },
    ],
    agents: "repairing",
  },
  "a stuck attach of a disk that had gone missing is cancelled, and the cancellation repeated": {
    seed: 9102498,
    nodes: ["node-b"],
    drivers: [{ name: "ebs.csi.aws.com", native: true }],
    volumes: [
      { name: "logs", driver: "ebs.csi.aws.com" },
      { name: "cache", driver: "ebs.csi.aws.com" },
    ],
    apps: [
      { name: "web", volumes: ["logs"] },
      { name: "queue", volumes: ["cache"] },
    ],
    provider: "cloud",
    steps: [
      { atMs: 3000, do: "run", app: "web", node: "node-b" },
      { atMs: 15000, do: "fail-but-apply", on: "attach", forMs: 329000 },
      { atMs: 18000, do: "run", app: "queue", node: "node-b" },
      { atMs: 37000, do: "detach-by-hand", volume: "logs" },
    ],
  },
  "a VolumeAttachment is deleted by hand just after its Node, which a lagging watch still shows": {
    seed: 7400003,
    nodes: ["node-a"],
    drivers: [{ name: "rbd.csi.ceph.com" }],
    volumes: [{ name: "cache", driver: "rbd.csi.ceph.com" }],
    apps: [{ name: "queue", volumes: ["cache"] }],
    steps: [
      { atMs: 2000, do: "run", app: "queue", node: "node-a" },
      { atMs: 4000, do: "lag-watch", resource: "nodes" },
      { atMs: 9000, do: "delete-node", node: "node-a" },
      { atMs: 9600, do: "delete-attachment", volume: "cache" },
    ],
  },
  "a restarted attacher repeats an attach while its last detach error still stands": {
    seed: 7701031,
    nodes: ["node-a", "node-b", "node-c"],
    drivers: [
      { name: "rbd.csi.ceph.com", ownAttacher: true, secondAttach: "allow", operationMs: 12000 },
      { name: "disk.example.com", lists: true, operationMs: 12000, ownAttacher: true },
    ],
    volumes: [
      { name: "data", driver: "disk.example.com", form: "ephemeral" },
      { name: "logs", driver: "disk.example.com", multiNode: true },
      { name: "cache", driver: "rbd.csi.ceph.com", form: "ephemeral" },
    ],
    apps: [
      { name: "db", volumes: ["data"] },
      { name: "web", volumes: ["logs"] },
      { name: "queue", volumes: ["cache"] },
      { name: "batch", volumes: ["cache"] },
    ],
    maxCallsInFlight: 2,
    guard: "acting",
    steps: [
      { atMs: 1000, do: "run", app: "queue", node: "node-c" },
      { atMs: 5000, do: "run", app: "queue", node: "node-b" },
      { atMs: 5000, do: "run", app: "db", node: "node-b" },
      { atMs: 5300, do: "run", app: "web", node: "node-b" },
      { atMs: 5400, do: "fail-but-apply", on: "attach", of: "attacher", forMs: 500 },
      { atMs: 6000, do: "run", app: "batch", node: "node-b" },
      { atMs: 35000, do: "run", app: "web", node: "node-a" },
      { atMs: 48000, do: "run", app: "db", node: "node-b" },
      { atMs: 73000, do: "restart" },
      { atMs: 75000, do: "false-not-found", on: "detach", of: "attacher" },
      { atMs: 75000, do: "crash-before", on: "any", of: "attacher", skip: 4 },
    ],
  },
  "a machine dies before its driver has registered": {
    seed: 7901920,
    nodes: ["node-a", "node-b", "node-c"],
    drivers: [{ name: "ebs.csi.aws.com" }],
    volumes: [{ name: "logs", driver: "ebs.csi.aws.com" }],
    apps: [{ name: "web", volumes: ["logs"] }],
    kubeletMs: 10000,
    forceDetachAfterMs: 360_000,
    steps: [
      { atMs: 9000, do: "run", app: "web", node: "node-b" },
      { atMs: 58000, do: "replace-machine", node: "node-b" },
      { atMs: 60000, do: "terminate", node: "node-b" },
    ],
  },
  "an attachment that needs no call is recorded for a machine that was replaced unseen": {
    seed: 20002940,
    nodes: ["node-a"],
    drivers: [{ name: "disk.example.com", skips: "publish" }],
    volumes: [{ name: "logs", driver: "disk.example.com" }],
    apps: [{ name: "db", volumes: ["logs"] }],
    steps: [
      { atMs: 7000, do: "silence-watch", resource: "nodes" },
      { atMs: 8000, do: "run", app: "db", node: "node-a" },
      { atMs: 8000, do: "replace-machine", node: "node-a" },
      { atMs: 35000, do: "crash" },
    ],
  },
  "a process freezes while it waits for the first reply, by which it sets its clock": {
    seed: 20003152,
    nodes: ["node-a", "node-b"],
    drivers: [{ name: "pd.csi.storage.gke.io" }],
    volumes: [{ name: "index", driver: "pd.csi.storage.gke.io" }],
    apps: [{ name: "queue", volumes: ["index"] }],
    forceDetachAfterMs: 360_000,
    steps: [
      { atMs: 2000, do: "run", app: "queue", node: "node-b" },
      { atMs: 5000, do: "pause-after", on: "list pods", forMs: 290000 },
      { atMs: 47000, do: "crash" },
      { atMs: 47000, do: "partition", node: "node-b" },
      { atMs: 48000, do: "run", app: "queue", node: "node-a", force: true },
    ],
  },
  "a process that starts after a Node has passed to a new machine attaches under the old one's ID": {
    ...INHERITED_ID,
    seed: 7500609,
    steps: [{ atMs: 36000, do: "crash", forMs: 900 }, ...INHERITED_ID.steps],
  },
};

test.each(Object.entries(STORIES))("%s", async (_name, story) => {
  expect((await runStory(story)).breach).toBeUndefined();
});

test("a Node that has passed to a new machine gets its disk there, and not under the ID in the old CSINode", async () => {
  const { breach, world } = await runStory(INHERITED_ID);
  expect(breach).toBeUndefined();
  expect(holdersIn(world)).toEqual(["node-a#2"]);
});

test("a reading of the Node that waited out a freeze does not force a detach", async () => {
  const { breach, world } = await runStory({
    ...DB,
    drivers: [{ name: "disk.example.com" }],
    steps: [
      { atMs: 1_000, do: "run", app: "db", node: "node-a" },
      { atMs: 10_000, do: "partition", node: "node-a" },
      { atMs: 11_000, do: "run", app: "db", node: "node-b", force: true },
      { atMs: 79_000, do: "pause-after", on: "patch nodes/status", forMs: 40_000 },
      { atMs: 80_000, do: "taint-out-of-service", node: "node-a", forMs: 20_000 },
      { atMs: 95_000, do: "lag-watch", resource: "nodes", forMs: 120_000 },
    ],
  });
  expect(breach).toBeUndefined();
  expect(holdersIn(world)).toEqual(["node-a"]);
});

test.each([{}, { ownAttacher: true }])(
  "an attach that takes 25 minutes does not steal the disk back: %j",
  async (how) => {
    const { breach, world } = await runStory({
      ...DB,
      drivers: [{ name: "disk.example.com", secondAttach: "steal", ...how }],
      steps: [
        { atMs: 900, do: "land-late", on: "attach", of: how.ownAttacher ? "attacher" : "controller", forMs: 1_500_000 },
        { atMs: 1_000, do: "run", app: "db", node: "node-a" },
        { atMs: 5_000, do: "run", app: "db", node: "node-b" },
      ],
    });
    expect(breach).toBeUndefined();
    expect(holdersIn(world)).toEqual(["node-b"]);
  },
);
