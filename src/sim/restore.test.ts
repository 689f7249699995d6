import { expect, test } from "vitest";
import { RESTORED } from "../adapters/kube/fresh-starts.ts";
import { runStory } from "./runner/run-story.ts";

const DRIVER = "disk.example.com";
const BACK_AT_MS = 41_000;

test.for([undefined, "overtaken", "compacted"])(
  "the controller, the attacher and every agent notice a restore of etcd within 30 s (revision: %s)",
  async (revision) => {
    const story = {
      seed: 1,
      nodes: ["node-a", "node-b"],
      drivers: [{ name: DRIVER, ownAttacher: true }],
      volumes: [{ name: "data", driver: DRIVER }],
      apps: [{ name: "db", volumes: ["data"] }],
      agents: "reporting",
      steps: [
        { atMs: 1_000, do: "run", app: "db", node: "node-a" },
        { atMs: 30_000, do: "restore-etcd", forMs: 10_000, revision },
        { atMs: BACK_AT_MS + 10_000, do: "run", app: "db", node: "node-b" },
      ],
    };
    const { breach, world } = await runStory(story, { traced: true });
    expect(breach).toBeUndefined();
    const noticed = world.trace.lines.filter(({ text, atMs }) => text.includes(RESTORED) && atMs < BACK_AT_MS + 30_000);
    expect(noticed.map(({ actor }) => /^[a-z]+/.exec(actor)[0]).sort()).toEqual([
      "agent",
      "agent",
      "attacher",
      "mooring",
    ]);
  },
);
