// A real etcd is restored from a real snapshot under running programs.
import { expect } from "vitest";
import { test } from "../lab/fixture.ts";

const NOTICED = "etcd was restored from a snapshot; forgetting everything and listing again";
const SLOW = { timeout: 400_000 };

/** Changes that the snapshot lacks. */
async function moveOn(lab, node) {
  for (let count = 0; count < 100; count++)
    await lab.api.patch("nodes", node.name, { metadata: { labels: { lost: String(count) } } });
  await lab.barrier(node);
}

test.for([
  ["falls back", 0],
  ["has overtaken the old one", 1_000],
])("a controller and a guard list again when the revision %s", SLOW, async ([, revisionsAhead], { lab, a, skip }) => {
  if (!lab.plane.etcdctl) skip("no etcdctl beside etcd");
  const programs = [await lab.controller(), await lab.guard({ args: ["--dry-run"] })];
  const volume = await lab.volume();
  await lab.run(a, volume);
  const snapshot = lab.plane.saveSnapshot();
  await moveOn(lab, a);

  await lab.plane.killApiServer();
  await lab.plane.restoreSnapshot(snapshot, revisionsAhead);
  await lab.plane.startApiServer();
  await lab.barrier(a);
  for (const program of programs) await program.logged(NOTICED);
  expect(volume.calls).toEqual(["publish node-a"]);
});

test("under an API server that was left running it waits, and says to restart that", SLOW, async ({ lab, a, skip }) => {
  if (!lab.plane.etcdctl) skip("no etcdctl beside etcd");
  const mooring = await lab.controller({ http: true });
  const volume = await lab.volume();
  await lab.run(a, volume);
  const snapshot = lab.plane.saveSnapshot();
  await moveOn(lab, a);

  await lab.plane.restoreSnapshot(snapshot);
  try {
    await lab.until("it has found the new lists stale too", () => mooring.logs(NOTICED).length > 1, {
      timeoutMs: 120_000,
    });
    expect(await mooring.http("/readyz")).toMatchObject({ status: 503, body: expect.stringContaining("restart") });
  } finally {
    await lab.plane.killApiServer();
    await lab.plane.startApiServer();
  }
  await lab.barrier(a);
  expect(volume.calls).toEqual(["publish node-a"]);
});
