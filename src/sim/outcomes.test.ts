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

test("a started pod keeps a disk whose records were lost and whose Node has gone", async () => {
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
      { atMs: 46000, do: "delete-node", node: "node-b" },
      { atMs: 93000, do: "run", app: "queue", node: "node-a", force: true },
    ],
  });
  expect(told).toContain("pod queue-0 is scheduled to node-a");
  expect(told).not.toContain("asks the driver to detach cache from node-b");
});
