import { expect, test } from "vitest";
import { runStory } from "./runner/run-story.ts";

const GCE = "pd.csi.storage.gke.io";
const EBS = "ebs.csi.aws.com";
const DB = {
  nodes: ["node-a", "node-b"],
  volumes: [{ name: "data", driver: EBS }],
  apps: [{ name: "db", volumes: ["data"] }],
};
const runOn = (node, atMs) => ({ atMs, do: "run", app: "db", node });
const STORIES = {
  "an attach to the old machine is answered after the object has passed to the new one": {
    seed: 95520,
    nodes: ["node-b"],
    drivers: [{ name: GCE, ownAttacher: true, namesNodes: true, operationMs: 5000 }],
    volumes: [{ name: "media", driver: GCE }],
    apps: [{ name: "queue", volumes: ["media"] }],
    steps: [
      { atMs: 7000, do: "false-ok", on: "attach", of: "attacher" },
      { atMs: 7000, do: "run", app: "queue", node: "node-b" },
      { atMs: 10000, do: "replace-machine", node: "node-b" },
    ],
  },
  "an attach to the old ID is confirmed before the new machine has a CSINode": {
    seed: 28305,
    nodes: ["node-a", "node-b", "node-c", "node-d"],
    drivers: [
      { name: "disk.example.com" },
      { name: "rbd.csi.ceph.com", ownAttacher: true, needsSecret: true, operationMs: 2 },
    ],
    volumes: [
      { name: "logs", driver: "rbd.csi.ceph.com" },
      { name: "archive", driver: "disk.example.com" },
    ],
    apps: [{ name: "web", volumes: ["logs"] }],
    replicas: 1,
    kubeletMs: 2000,
    provider: "cloud",
    steps: [
      { atMs: 1000, do: "run", app: "web", node: "node-a" },
      { atMs: 1400, do: "replace-machine", node: "node-a", oldRunsOn: true },
    ],
  },
  "an attacher reads the CSINode that a deleted Node has left behind": {
    seed: 28305,
    nodes: ["node-a", "node-b", "node-c", "node-d"],
    drivers: [{ name: "disk.example.com" }, { name: "rbd.csi.ceph.com", ownAttacher: true, operationMs: 2 }],
    volumes: [{ name: "logs", driver: "rbd.csi.ceph.com" }],
    apps: [{ name: "web", volumes: ["logs"] }],
    kubeletMs: 2000,
    provider: "cloud",
    steps: [
      { atMs: 1000, do: "run", app: "web", node: "node-a" },
      { atMs: 1000, do: "replace-machine", node: "node-a", oldRunsOn: true },
    ],
  },
  "the machine that took a terminated one's name falls silent, under a guard": {
    ...DB,
    seed: 21082,
    drivers: [{ name: "disk.example.com", ownAttacher: true }],
    volumes: [{ name: "data", driver: "disk.example.com" }],
    provider: "cloud",
    guard: "acting",
    steps: [
      runOn("node-a", 9200),
      { atMs: 44000, do: "replace-machine", node: "node-a" },
      { atMs: 59000, do: "partition", node: "node-a" },
    ],
  },
  "the cloud shows a detach's OK to be false, and then cannot be reached": {
    seed: 18651,
    nodes: ["node-a", "node-d"],
    drivers: [{ name: EBS, secondAttach: "allow", operationMs: 12000 }],
    volumes: [{ name: "logs", driver: EBS, form: "inline" }],
    apps: [{ name: "web", volumes: ["logs"] }],
    provider: "cloud",
    steps: [
      { atMs: 5000, do: "run", app: "web", node: "node-d" },
      { atMs: 6000, do: "false-ok", on: "detach" },
      { atMs: 7000, do: "taint-out-of-service", node: "node-d" },
      { atMs: 46000, do: "provider-outage", forMs: 40000 },
    ],
  },
  "only an entry is left of a disk that has gone from a partitioned machine": {
    seed: 13353,
    nodes: ["node-a", "node-c"],
    drivers: [{ name: EBS, ownAttacher: true }],
    volumes: [{ name: "logs", driver: EBS }],
    apps: [{ name: "web", volumes: ["logs"] }],
    kubeletMs: 10000,
    provider: "cloud",
    steps: [
      { atMs: 10000, do: "run", app: "web", node: "node-a" },
      { atMs: 38000, do: "run", app: "web", node: "node-a" },
      { atMs: 49000, do: "partition", node: "node-a" },
      { atMs: 144000, do: "run", app: "web", node: "node-c" },
      { atMs: 148000, do: "delete-attachment", volume: "logs", strip: true },
    ],
  },
  "an attacher's lost confirmation is of the machine that has been replaced": {
    seed: 8319,
    nodes: ["node-a"],
    drivers: [{ name: GCE, ownAttacher: true, namesNodes: true }],
    volumes: [{ name: "index", driver: GCE, multiNode: true }],
    apps: [{ name: "batch", volumes: ["index"] }],
    steps: [
      { atMs: 2000, do: "lose-reply", on: "patch volumeattachments/status", of: "attacher" },
      { atMs: 3000, do: "run", app: "batch", node: "node-a" },
      { atMs: 8000, do: "replace-machine", node: "node-a" },
    ],
  },
  "two machines that share a volume go off together, beyond the limit": {
    seed: 8051,
    nodes: ["node-a", "node-b", "node-c", "node-d"],
    drivers: [{ name: "rbd.csi.ceph.com" }],
    volumes: [{ name: "data", driver: "rbd.csi.ceph.com", multiNode: true }],
    apps: [
      { name: "queue", volumes: ["data"] },
      { name: "batch", volumes: ["data"] },
    ],
    provider: "cloud",
    maxFailoversPerMinute: 1,
    steps: [
      { atMs: 5000, do: "run", app: "queue", node: "node-d" },
      { atMs: 25000, do: "power-off", node: "node-b" },
      { atMs: 25000, do: "power-off", node: "node-c" },
      { atMs: 25000, do: "power-off", node: "node-d" },
      { atMs: 44000, do: "run", app: "batch", node: "node-c" },
      { atMs: 67000, do: "run", app: "queue", node: "node-b" },
    ],
  },
  "a dead process's removal of the finalizer lands while its successor repeats the attach": {
    seed: 9409,
    nodes: ["node-a", "node-b", "node-c"],
    drivers: [{ name: "disk.example.com", attachLimit: 1, operationMs: 12000 }],
    volumes: [
      { name: "data", driver: "disk.example.com" },
      { name: "logs", driver: "disk.example.com" },
      { name: "cache", driver: "disk.example.com" },
      { name: "media", driver: "disk.example.com" },
    ],
    apps: [
      { name: "db", volumes: ["data"] },
      { name: "web", volumes: ["logs", "media"] },
      { name: "queue", volumes: ["cache"] },
    ],
    replicas: 1,
    steps: [
      { atMs: 3000, do: "run", app: "queue", node: "node-c" },
      { atMs: 6000, do: "run", app: "db", node: "node-b" },
      { atMs: 6200, do: "run", app: "web", node: "node-b" },
      { atMs: 6184, do: "run", app: "web", node: "node-c" },
      { atMs: 6300, do: "run", app: "web", node: "node-a" },
      { atMs: 25000, do: "land-late", on: "patch volumeattachments", forMs: 24000 },
      { atMs: 25000, do: "run", app: "web", node: "node-b" },
      { atMs: 26000, do: "crash" },
    ],
  },
  "a pod comes to an orphan's machine, which has started again": {
    seed: 12140,
    nodes: ["node-a", "node-b", "node-c"],
    drivers: [{ name: GCE, operationMs: 5000 }],
    volumes: [
      { name: "data", driver: GCE, form: "ephemeral" },
      { name: "logs", driver: GCE },
    ],
    apps: [
      { name: "db", volumes: ["data"] },
      { name: "web", volumes: ["logs"] },
    ],
    maxCallsInFlight: 2,
    provider: "cloud",
    steps: [
      { atMs: 0, do: "attach-by-hand", volume: "logs", node: "node-c" },
      { atMs: 62000, do: "run", app: "db", node: "node-b" },
      { atMs: 100200, do: "run", app: "web", node: "node-a" },
      { atMs: 112000, do: "power-off", node: "node-c", forMs: 5000 },
      { atMs: 118000, do: "run", app: "db", node: "node-c" },
      { atMs: 156000, do: "run", app: "web", node: "node-c" },
    ],
  },
  "a new machine takes over a Node that is tainted at that moment": {
    ...DB,
    seed: 63197,
    drivers: [{ name: EBS }],
    steps: [
      runOn("node-a", 6000),
      { atMs: 10000, do: "replace-machine", node: "node-a", keepNode: true },
      { atMs: 10000, do: "taint-out-of-service", node: "node-a", forMs: 4000 },
    ],
  },
  "a dead process's deletion lands after its successor has offered the volume again": {
    ...DB,
    seed: 52264,
    drivers: [{ name: EBS, ownAttacher: true }],
    steps: [
      runOn("node-a", 9000),
      { atMs: 33000, do: "land-late", on: "delete volumeattachments" },
      runOn("node-b", 33000),
      runOn("node-a", 36000),
      { atMs: 38000, do: "crash" },
    ],
  },
  "a dead process's report lands after its successor has detached the volume": {
    ...DB,
    seed: 50826,
    drivers: [{ name: EBS }],
    steps: [
      { atMs: 97000, do: "partition", node: "node-a" },
      { atMs: 97000, do: "land-late", on: "patch nodes/status" },
      runOn("node-a", 97000),
      { atMs: 100000, do: "crash" },
      runOn("node-b", 101000),
    ],
  },
  "an attacher's retry reaches the machine that has taken the name": {
    ...DB,
    seed: 56418,
    drivers: [{ name: EBS, ownAttacher: true, namesNodes: true }],
    steps: [
      { atMs: 3000, do: "lose-reply", on: "attach", of: "attacher" },
      runOn("node-a", 3000),
      { atMs: 10000, do: "replace-machine", node: "node-a" },
    ],
  },
  "a fence agent's node is replaced, and then deleted": {
    ...DB,
    seed: 55181,
    drivers: [{ name: EBS }],
    provider: "power",
    steps: [
      runOn("node-a", 33000),
      { atMs: 68000, do: "replace-machine", node: "node-a" },
      { atMs: 82000, do: "delete-node", node: "node-a" },
    ],
  },
  "an attacher's CSINode watch lags behind a machine's replacement": {
    seed: 205054,
    nodes: ["node-b"],
    drivers: [{ name: "disk.example.com", ownAttacher: true }],
    volumes: [{ name: "logs", driver: "disk.example.com" }],
    apps: [{ name: "web", volumes: ["logs"] }],
    steps: [
      { atMs: 50000, do: "lag-watch", resource: "csinodes", of: "attacher" },
      { atMs: 51000, do: "replace-machine", node: "node-b", oldRunsOn: true },
      { atMs: 52000, do: "run", app: "web", node: "node-b" },
    ],
  },
  "a GCE machine is made again under its name, and the attacher attaches to it first": {
    seed: 201387,
    nodes: ["node-a"],
    drivers: [{ name: GCE, ownAttacher: true, namesNodes: true }],
    volumes: [{ name: "logs", driver: GCE }],
    apps: [{ name: "web", volumes: ["logs"] }],
    provider: "cloud",
    steps: [
      { atMs: 4000, do: "run", app: "web", node: "node-a" },
      { atMs: 30000, do: "replace-machine", node: "node-a" },
    ],
  },
  "a forced detach loses its ground while it waits for a free call, and the pod returns": {
    seed: 201219,
    nodes: ["node-a", "node-b"],
    drivers: [{ name: GCE, operationMs: 12000 }],
    volumes: [
      { name: "data", driver: GCE },
      { name: "logs", driver: GCE },
    ],
    apps: [
      { name: "db", volumes: ["data"] },
      { name: "web", volumes: ["logs"] },
    ],
    maxCallsInFlight: 1,
    steps: [
      { atMs: 6000, do: "jam-unmounts", node: "node-a" },
      { atMs: 6000, do: "run", app: "web", node: "node-a" },
      { atMs: 7000, do: "run", app: "db", node: "node-b" },
      { atMs: 56000, do: "run", app: "web", node: "node-b" },
      { atMs: 66000, do: "finish", app: "db" },
      { atMs: 66400, do: "taint-out-of-service", node: "node-a", forMs: 6000 },
      { atMs: 146000, do: "taint-out-of-service", node: "node-b" },
    ],
  },
};

test.each(Object.entries(STORIES))("%s", async (_name, story) => {
  expect((await runStory(story)).breach).toBeUndefined();
  expect((await runStory({ forceDetachAfterMs: 360_000, ...story })).breach, "with the timer").toBeUndefined();
});
