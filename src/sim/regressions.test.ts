import { expect, test } from "vitest";
import { runStory } from "./runner/run-story.ts";
import type { Story } from "./story/story.ts";

// Each of these once broke a rule. `npm run sim` prints a breach in this form.

const EBS = "ebs.csi.aws.com";
const ONE_DISK = {
  seed: 1,
  nodes: ["node-a", "node-b"],
  volumes: [{ name: "data", driver: EBS }],
  apps: [{ name: "db", volumes: ["data"] }],
};
const ON_A = { atMs: 3000, do: "run", app: "db", node: "node-a" } as const;

const STORIES: Record<string, Story> = {
  "one NOT_FOUND, and listings that leave the disk out": {
    ...ONE_DISK,
    drivers: [{ name: EBS, lists: true }],
    steps: [
      ON_A,
      { atMs: 3000, do: "false-not-found", on: "detach" },
      { atMs: 25000, do: "partial-listings", driver: EBS, forMs: 480000 },
      { atMs: 26000, do: "stop", app: "db" },
    ],
  },
  "a holder that only the listing shows": {
    ...ONE_DISK,
    drivers: [{ name: EBS, lists: true }],
    steps: [
      ON_A,
      { atMs: 20000, do: "false-ok", on: "attach" },
      { atMs: 20000, do: "false-ok", on: "detach" },
      { atMs: 41000, do: "run", app: "db", node: "node-b" },
    ],
  },
  "a separate attacher gets NOT_FOUND for a deleted machine": {
    ...ONE_DISK,
    drivers: [{ name: EBS, ownAttacher: true, needsMachine: true }],
    steps: [ON_A, { atMs: 31000, do: "replace-machine", node: "node-a" }, { atMs: 81000, do: "stop", app: "db" }],
  },
  "a shared volume on a machine replaced under its name, with no timer": {
    ...ONE_DISK,
    drivers: [{ name: EBS, namesNodes: true }],
    volumes: [{ name: "data", driver: EBS, multiNode: true }],
    steps: [ON_A, { atMs: 10000, do: "replace-machine", node: "node-a" }],
  },
  "a separate attacher moves on to a machine replaced in mid-attach": {
    ...ONE_DISK,
    drivers: [{ name: EBS, ownAttacher: true }],
    steps: [ON_A, { atMs: 3300, do: "replace-machine", node: "node-a" }],
  },
  "the timer, with a separate attacher whose driver publishes nothing": {
    ...ONE_DISK,
    drivers: [{ name: EBS, skips: "publish", ownAttacher: true }],
    steps: [ON_A, { atMs: 49000, do: "delete-node", node: "node-a" }],
  },
  "a restart while a slow detach is pending, with the pod back on the same node": {
    ...ONE_DISK,
    drivers: [{ name: EBS }],
    steps: [
      ON_A,
      { atMs: 9000, do: "land-late", on: "detach" },
      { atMs: 20000, do: "stop", app: "db" },
      { atMs: 25000, do: "run", app: "db", node: "node-a" },
      { atMs: 30000, do: "crash" },
    ],
  },
  "a new machine takes over a Node before its CSINode changes": {
    ...ONE_DISK,
    drivers: [{ name: EBS }],
    volumes: [{ name: "data", driver: EBS, multiNode: true }],
    kubeletMs: 10000,
    steps: [
      { ...ON_A, atMs: 20000 },
      { atMs: 90000, do: "replace-machine", node: "node-a", keepNode: true, oldRunsOn: true },
    ],
  },
  "a taint is lifted while a slow detach is pending, and the pod comes back": {
    ...ONE_DISK,
    nodes: ["node-a"],
    drivers: [{ name: EBS }],
    kubeletMs: 10000,
    steps: [
      { ...ON_A, atMs: 20000 },
      { atMs: 80000, do: "land-late", on: "detach", forMs: 120000 },
      { atMs: 80000, do: "jam-unmounts", node: "node-a", forMs: 50000 },
      { atMs: 90000, do: "taint-out-of-service", node: "node-a", forMs: 60000 },
    ],
  },
  "the Node watch lags while a new machine takes over the Node": {
    ...ONE_DISK,
    drivers: [{ name: EBS }],
    steps: [
      { atMs: 1000, do: "lag-watch", resource: "nodes" },
      { atMs: 2000, do: "replace-machine", node: "node-a", keepNode: true },
      ON_A,
    ],
  },
  "a successor repeats an attach shortly before the ten minutes are up": {
    ...ONE_DISK,
    drivers: [{ name: EBS }],
    steps: [
      ON_A,
      { atMs: 3000, do: "crash-before", on: "detach", forMs: 570000 },
      { atMs: 3200, do: "stop", app: "db" },
      { atMs: 10000, do: "detach-by-hand", volume: "data" },
      { atMs: 560000, do: "land-late", on: "attach", forMs: 90000 },
    ],
  },
  "an attachment deleted by hand meets NOT_FOUND at a separate attacher": {
    ...ONE_DISK,
    drivers: [{ name: EBS, ownAttacher: true, needsMachine: true }],
    steps: [
      ON_A,
      { atMs: 11000, do: "delete-attachment", volume: "data" },
      { atMs: 11000, do: "replace-machine", node: "node-a" },
    ],
  },
  "a separate attacher finds a phantom while the controller tidies the same annotation": {
    seed: 3575,
    nodes: ["node-a", "node-b", "node-c"],
    drivers: [{ name: "disk.example.com", ownAttacher: true, lists: true }],
    volumes: [{ name: "cache", driver: "disk.example.com" }],
    apps: [{ name: "queue", volumes: ["cache"] }],
    requestsPerSecond: 5,
    kubeletMs: 10000,
    steps: [
      { atMs: 5000, do: "run", app: "queue", node: "node-c" },
      { atMs: 11000, do: "run", app: "queue", node: "node-c" },
      { atMs: 88000, do: "detach-by-hand", volume: "cache" },
    ],
  },
};

test.each(Object.entries(STORIES))("%s", async (_name, story) => {
  expect((await runStory(story)).breach).toBeUndefined();
  expect((await runStory({ forceDetachAfterMs: 360_000, ...story })).breach, "with the timer").toBeUndefined();
});
