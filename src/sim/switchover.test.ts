// Stories in which `controller` takes over from Kubernetes' own.
import { expect, test } from "vitest";
import { runStory } from "./runner/run-story.ts";

const STORIES = {
  "the last lists of a Node that had passed to another machine say nothing of the first": {
    seed: 60753,
    nodes: ["node-a", "node-c"],
    drivers: [{ name: "ebs.csi.aws.com" }],
    volumes: [{ name: "logs", driver: "ebs.csi.aws.com" }],
    apps: [{ name: "db", volumes: ["logs"] }],
    steps: [
      { atMs: 8000, do: "run", app: "db", node: "node-a" },
      { atMs: 30000, do: "replace-machine", node: "node-a", keepNode: true, oldRunsOn: true },
      { atMs: 33000, do: "run", app: "db", node: "node-c" },
      { atMs: 34000, do: "replace-machine", node: "node-a" },
    ],
    switchover: { atMs: 30718, downMs: 1630 },
  },
  "a pod that ran through its Node's second registration does not show that the kubelet lists its mount": {
    seed: 143565,
    nodes: ["node-a", "node-c"],
    drivers: [{ name: "ebs.csi.aws.com" }],
    volumes: [{ name: "data", driver: "ebs.csi.aws.com" }],
    apps: [{ name: "db", volumes: ["data"] }],
    steps: [
      { atMs: 8000, do: "run", app: "db", node: "node-c" },
      { atMs: 13000, do: "delete-node", node: "node-c", forMs: 2000 },
      { atMs: 19000, do: "jam-unmounts", node: "node-c" },
      { atMs: 305000, do: "run", app: "db", node: "node-a" },
    ],
    switchover: { atMs: 295234, downMs: 5782 },
  },
  "nor does it where the node ID is the name": {
    seed: 312630,
    nodes: ["node-a", "node-b"],
    drivers: [{ name: "rbd.csi.ceph.com" }, { name: "pd.csi.storage.gke.io", namesNodes: true }],
    volumes: [
      { name: "data", driver: "pd.csi.storage.gke.io" },
      { name: "logs", driver: "rbd.csi.ceph.com" },
    ],
    apps: [
      { name: "db", volumes: ["data"] },
      { name: "web", volumes: ["logs"] },
    ],
    steps: [
      { atMs: 4000, do: "run", app: "db", node: "node-a" },
      { atMs: 5000, do: "run", app: "web", node: "node-a" },
      { atMs: 19000, do: "jam-unmounts", node: "node-a" },
      { atMs: 19000, do: "delete-node", node: "node-a", forMs: 3000 },
      { atMs: 58000, do: "run", app: "db", node: "node-b" },
    ],
    switchover: { atMs: 23175, downMs: 3088 },
  },
  "a machine that has just taken a Node over is not recorded as the one that has the disk": {
    seed: 305124,
    nodes: ["node-a", "node-b"],
    drivers: [{ name: "disk.example.com" }],
    volumes: [{ name: "logs", driver: "disk.example.com" }],
    apps: [{ name: "web", volumes: ["logs"] }],
    kubeletMs: 10000,
    steps: [
      { atMs: 3000, do: "run", app: "web", node: "node-a" },
      { atMs: 7000, do: "replace-machine", node: "node-b", keepNode: true, oldRunsOn: true },
      { atMs: 97000, do: "run", app: "web", node: "node-a" },
    ],
    switchover: { atMs: 7482, downMs: 1077 },
  },
  "an unanswered attach is given up beside a second one that Kubernetes began": {
    seed: 641797,
    nodes: ["node-a", "node-b", "node-c"],
    drivers: [{ name: "rbd.csi.ceph.com", operationMs: 12000 }],
    volumes: [{ name: "cache", driver: "rbd.csi.ceph.com" }],
    apps: [
      { name: "db", volumes: [] },
      { name: "queue", volumes: ["cache"] },
    ],
    kubeletMs: 10000,
    steps: [
      { atMs: 5000, do: "run", app: "db", node: "node-c" },
      { atMs: 9000, do: "run", app: "queue", node: "node-b" },
      { atMs: 34000, do: "run", app: "queue", node: "node-a" },
      { atMs: 52000, do: "driver-outage", driver: "rbd.csi.ceph.com", forMs: 14000 },
      { atMs: 52000, do: "run", app: "queue", node: "node-b", force: true },
    ],
    switchover: { atMs: 53389, downMs: 11305 },
  },
  "a Node that registers just after the switch is not given its predecessor's volume": {
    seed: 121006402,
    nodes: ["node-a", "node-b", "node-c", "node-d"],
    drivers: [{ name: "disk.example.com", skips: "publish" }],
    volumes: [{ name: "data", driver: "disk.example.com" }],
    apps: [{ name: "db", volumes: ["data"] }],
    kubeletMs: 10000,
    steps: [
      { atMs: 1000, do: "run", app: "db", node: "node-a" },
      { atMs: 6000, do: "replace-machine", node: "node-d", oldRunsOn: true },
    ],
    switchover: { atMs: 6669, downMs: 1516 },
  },
  "a mount that passed to a younger pod before the switch is beyond help": {
    seed: 126087516,
    nodes: ["node-a", "node-b"],
    drivers: [],
    volumes: [{ name: "data", driver: "iscsi" }],
    apps: [{ name: "db", volumes: ["data"], overlaps: true }],
    steps: [
      { atMs: 4000, do: "run", app: "db", node: "node-b" },
      { atMs: 5000, do: "run", app: "db", node: "node-b" },
      { atMs: 21000, do: "delete-node", node: "node-b", forMs: 10000 },
      { atMs: 64000, do: "run", app: "db", node: "node-b" },
      { atMs: 112000, do: "run", app: "db", node: "node-b" },
      { atMs: 135000, do: "run", app: "db", node: "node-a" },
    ],
    switchover: { atMs: 77138, downMs: 42647 },
  },
  "a frozen attacher's late answer to a detach undoes no later attach": {
    seed: 128005465,
    nodes: ["node-a", "node-c"],
    drivers: [{ name: "ebs.csi.aws.com", ownAttacher: true }],
    volumes: [
      { name: "data", driver: "ebs.csi.aws.com" },
      { name: "index", driver: "ebs.csi.aws.com" },
    ],
    apps: [{ name: "db", volumes: ["data", "index"] }],
    replicas: 2,
    steps: [
      { atMs: 4000, do: "run", app: "db", node: "node-a" },
      { atMs: 7000, do: "pause-after", on: "any", of: "attacher", skip: 5, forMs: 119000 },
      { atMs: 47000, do: "run", app: "db", node: "node-c" },
      { atMs: 73000, do: "run", app: "db", node: "node-a" },
    ],
    switchover: { atMs: 12489, downMs: 5156 },
  },
  "nothing shows an iSCSI mount that a kubelet does not list, once its pod has gone before the switch": {
    seed: 164001532,
    nodes: ["node-a", "node-b"],
    drivers: [],
    volumes: [
      { name: "data", driver: "iscsi" },
      { name: "index", driver: "fc" },
    ],
    apps: [
      { name: "db", volumes: ["data"] },
      { name: "web", volumes: ["index"] },
    ],
    kubeletMs: 10000,
    steps: [
      { atMs: 9000, do: "run", app: "web", node: "node-a" },
      { atMs: 11000, do: "run", app: "db", node: "node-a" },
      { atMs: 29000, do: "delete-node", node: "node-a" },
      { atMs: 44000, do: "power-off", node: "node-a", forMs: 9000 },
      { atMs: 72000, do: "run", app: "db", node: "node-b", force: true },
    ],
    switchover: { atMs: 65577, downMs: 7547 },
  },
};

test.each(Object.entries(STORIES))("%s", async (_name, story) => {
  expect((await runStory(story)).breach).toBeUndefined();
});
