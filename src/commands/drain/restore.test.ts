import { expect, test } from "vitest";
import { RESTORED } from "../../adapters/kube/fresh-starts.ts";
import { runStory } from "../../sim/runner/run-story.ts";

const DRIVER = "disk.example.com";

test("a drain that is under way when etcd is restored says so, and begins again at the cordon", async () => {
  const story = {
    seed: 1,
    nodes: ["node-a", "node-b"],
    drivers: [{ name: DRIVER }],
    volumes: [{ name: "data", driver: DRIVER }],
    apps: [{ name: "db", volumes: ["data"] }],
    steps: [
      { atMs: 1_000, do: "run", app: "db", node: "node-a" },
      // With no controller the disk cannot leave, so the drain outlasts the restore.
      { atMs: 29_000, do: "crash", forMs: 120_000 },
      { atMs: 30_000, do: "drain", node: "node-a", waitFor: "detached" },
      { atMs: 70_000, do: "restore-etcd", forMs: 10_000 },
    ],
  };
  const { breach, world } = await runStory(story, { traced: true });
  expect(breach).toBeUndefined();
  const said = world.trace.lines
    .filter(({ actor, text }) => actor === "drain" && /^({|exits)/.test(text))
    .map(({ text }) => text);
  const after = said.slice(said.findIndex((text) => text.includes(RESTORED)));
  expect(after.slice(0, 2)).toEqual([expect.stringContaining(RESTORED), expect.stringContaining('"type":"cordoned"')]);
  expect(after.at(-1)).toBe("exits 0: node-a is drained");
});
