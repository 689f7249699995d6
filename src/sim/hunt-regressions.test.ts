// Stories in which one name, one record or one report has to serve for two things.
import { expect, test } from "vitest";
import { runStory } from "./runner/run-story.ts";

const STORIES = {
  "a guard does not take a deleted Node's empty lists for those of the machine that has its name now": {
    seed: 30011348,
    nodes: ["node-a", "node-c"],
    drivers: [{ name: "ebs.csi.aws.com", ownAttacher: true }],
    volumes: [
      { name: "data", driver: "ebs.csi.aws.com" },
      { name: "logs", driver: "ebs.csi.aws.com" },
    ],
    apps: [
      { name: "db", volumes: ["data"] },
      { name: "web", volumes: ["logs"] },
    ],
    guard: "acting",
    steps: [
      { atMs: 4000, do: "run", app: "web", node: "node-c" },
      { atMs: 7000, do: "replace-machine", node: "node-c" },
      { atMs: 41000, do: "run", app: "db", node: "node-c" },
      { atMs: 51000, do: "partition", node: "node-c" },
      { atMs: 52000, do: "run", app: "db", node: "node-a", force: true },
    ],
  },
  "nor when the VolumeAttachment is made in the second in which the new Node registers": {
    seed: 30005800,
    nodes: ["node-c"],
    drivers: [{ name: "disk.example.com", ownAttacher: true }],
    volumes: [{ name: "logs", driver: "disk.example.com", form: "ephemeral" }],
    apps: [{ name: "web", volumes: ["logs"] }],
    evictAfterMs: 10000,
    guard: "acting",
    steps: [
      { atMs: 11000, do: "hibernate", node: "node-c" },
      { atMs: 31000, do: "lag-watch", resource: "volumeattachments", of: "attacher", forMs: 38000 },
      { atMs: 35000, do: "run", app: "web", node: "node-c" },
      { atMs: 90000, do: "replace-machine", node: "node-c" },
      { atMs: 93000, do: "partition", node: "node-c" },
    ],
  },
  "an earlier machine's NOT_FOUND does not complete the detach from its successor": {
    seed: 30011402,
    nodes: ["node-b"],
    drivers: [{ name: "rbd.csi.ceph.com", lists: true, needsMachine: true, ownAttacher: true }],
    volumes: [{ name: "media", driver: "rbd.csi.ceph.com" }],
    apps: [],
    provider: "cloud",
    guard: "acting",
    steps: [
      { atMs: 9000, do: "vanish", node: "node-b" },
      { atMs: 12000, do: "leave-attachment", volume: "media", node: "node-b" },
      { atMs: 32000, do: "replace-machine", node: "node-b" },
      { atMs: 34000, do: "power-off", node: "node-b" },
    ],
  },
  "a separate attacher cannot know that an operator's word was refuted": {
    seed: 30008606,
    nodes: ["node-b", "node-c"],
    drivers: [{ name: "ebs.csi.aws.com", ownAttacher: true }],
    volumes: [{ name: "logs", driver: "ebs.csi.aws.com" }],
    apps: [{ name: "queue", volumes: ["logs"] }],
    forceDetachAfterMs: 20000,
    steps: [
      { atMs: 5000, do: "mark-node-off", volume: "logs" },
      { atMs: 5000, do: "run", app: "queue", node: "node-b" },
      { atMs: 31000, do: "delete-node", node: "node-b" },
      { atMs: 40000, do: "false-not-found", on: "detach", of: "attacher" },
      { atMs: 94000, do: "run", app: "queue", node: "node-c" },
    ],
  },
  "a successor starts just after a Node turns Ready, and the node is then cut off": {
    seed: 1884,
    nodes: ["node-a", "node-b"],
    drivers: [{ name: "disk.example.com" }],
    volumes: [{ name: "logs", driver: "disk.example.com" }],
    apps: [{ name: "web", volumes: ["logs"] }],
    kubeletMs: 10000,
    provider: "power",
    steps: [
      { atMs: 5000, do: "run", app: "web", node: "node-b" },
      { atMs: 6000, do: "crash" },
      { atMs: 8000, do: "partition", node: "node-b" },
    ],
  },
  "a successor starts just after a Node turns Ready, and the machine has hibernated": {
    seed: 43088,
    nodes: ["node-b"],
    drivers: [{ name: "ebs.csi.aws.com" }],
    volumes: [
      { name: "logs", driver: "ebs.csi.aws.com" },
      { name: "cache", driver: "ebs.csi.aws.com" },
    ],
    apps: [
      { name: "db", volumes: ["cache"] },
      { name: "web", volumes: ["logs"] },
    ],
    provider: "power",
    steps: [
      { atMs: 2000, do: "run", app: "db", node: "node-b" },
      { atMs: 3000, do: "crash" },
      { atMs: 3000, do: "hibernate", node: "node-b" },
      { atMs: 6000, do: "run", app: "web", node: "node-b" },
    ],
  },
  "a pod waits for a disk that a person has mounted on another node": {
    seed: 30004916,
    nodes: ["node-a", "node-b", "node-c"],
    drivers: [{ name: "rbd.csi.ceph.com", secondAttach: "allow" }],
    volumes: [{ name: "data", driver: "rbd.csi.ceph.com" }],
    apps: [{ name: "db", volumes: ["data"] }],
    steps: [
      { atMs: 0, do: "attach-by-hand", volume: "data", node: "node-c", mounted: true },
      { atMs: 1000, do: "run", app: "db", node: "node-a" },
      { atMs: 35000, do: "jam-unmounts", node: "node-a", forMs: 23000 },
      { atMs: 43000, do: "run", app: "db", node: "node-c" },
      { atMs: 56000, do: "run", app: "db", node: "node-b" },
    ],
    agents: "repairing",
  },
  "a listing by node name cannot show that a replaced machine has let go": {
    seed: 30006050,
    nodes: ["node-a", "node-b"],
    drivers: [{ name: "pd.csi.storage.gke.io", lists: true, namesNodes: true, operationMs: 2 }],
    volumes: [{ name: "logs", driver: "pd.csi.storage.gke.io" }],
    apps: [{ name: "web", volumes: ["logs"] }],
    steps: [
      { atMs: 8000, do: "run", app: "web", node: "node-a" },
      { atMs: 8000, do: "replace-machine", node: "node-a", keepNode: true },
      { atMs: 128000, do: "run", app: "web", node: "node-b" },
    ],
  },
  "the agent clears a mount that a kubelet neither lists nor can unmount": {
    seed: 30014595,
    nodes: ["node-a", "node-c"],
    drivers: [{ name: "pd.csi.storage.gke.io" }],
    volumes: [{ name: "data", driver: "pd.csi.storage.gke.io" }],
    apps: [{ name: "db", volumes: ["data"] }],
    steps: [
      { atMs: 10000, do: "run", app: "db", node: "node-a" },
      { atMs: 18000, do: "delete-node", node: "node-a", forMs: 127000 },
      { atMs: 24000, do: "lose-vol-data", node: "node-a" },
    ],
    agents: "repairing",
  },
  "a successor starts just after a Node turns Ready, and the Lease shows that its kubelet lived on": {
    seed: 30015626,
    nodes: ["node-c"],
    drivers: [{ name: "disk.example.com", skips: "publish" }],
    volumes: [{ name: "logs", driver: "disk.example.com" }],
    apps: [{ name: "db", volumes: ["logs"] }],
    provider: "power",
    steps: [
      { atMs: 8000, do: "partition", node: "node-c" },
      { atMs: 8000, do: "run", app: "db", node: "node-c" },
      { atMs: 8100, do: "crash" },
    ],
  },
  "a fence entry's record does not speak for a later machine whose Node came and went unseen": {
    seed: 30015923,
    nodes: ["node-a"],
    drivers: [{ name: "disk.example.com", ownAttacher: true }],
    volumes: [{ name: "index", driver: "disk.example.com" }],
    apps: [{ name: "db", volumes: ["index"] }],
    provider: "power",
    guard: "acting",
    steps: [
      { atMs: 0, do: "misdirect-fence-entry", node: "node-a" },
      { atMs: 49000, do: "crash", forMs: 120000 },
      { atMs: 74000, do: "run", app: "db", node: "node-a" },
      { atMs: 74000, do: "replace-machine", node: "node-a" },
      { atMs: 128000, do: "delete-node", node: "node-a" },
      { atMs: 194000, do: "partition", node: "node-a" },
    ],
  },
};

test.each(Object.entries(STORIES))("%s", async (_name, story) => {
  expect((await runStory(story)).breach).toBeUndefined();
});
