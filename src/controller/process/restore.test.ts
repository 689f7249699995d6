// etcd is restored from a snapshot under each command that watches.
import { describe, expect, test } from "vitest";
import { failure } from "../../../test/support/api.ts";
import { attachment, holder, node, pod, uniqueName } from "../../../test/support/objects.ts";
import { TestProcess } from "../../../test/support/process.ts";
import { RESTORED } from "../../adapters/kube/fresh-starts.ts";
import { runDrain } from "../../commands/drain/drain.ts";
import { requestOf } from "../../commands/drain/request.ts";
import { GuardRun } from "../../commands/repair/guard-run.ts";
import { MINUTE, SECOND } from "../../sim/clock.ts";

/** A cluster whose API server can go down with its watches. */
class Rig extends TestProcess {
  watches = new Set();

  transport() {
    const direct = super.transport();
    const watch = (target, onEvent) => {
      const opened = direct.watch(target, onEvent);
      this.watches.add(opened);
      return opened;
    };
    return { ...direct, watch };
  }

  label(times, name = "node-b") {
    for (let count = 0; count < times; count++)
      this.server.change("nodes", name, { metadata: { labels: { n: `${this.server.store.version}` } } }, "test");
  }

  breakWatches() {
    for (const watch of this.watches) watch.cancel();
  }

  async restore(snapshot, way) {
    if (way !== "the API server is left running") {
      this.intercept = () => failure(0);
      this.breakWatches();
      await this.clock.advance(10 * SECOND);
    }
    this.server.store.restore(snapshot);
    if (way.includes("overtakes")) this.label(500);
    if (way.includes("compacted")) this.server.store.compact();
    this.intercept = () => undefined;
  }
}

const WAYS = [
  "the revision falls back",
  "the revision overtakes the old one",
  "the revision overtakes the old one and is compacted",
  "the API server is left running",
];
const remove = (rig, resource, key) => rig.server.remove(resource, key, "test", { gracePeriodSeconds: 0 });
const failing = async () => ({ ok: false, code: 13, message: "busy" });

describe.for(WAYS)("when %s", (way) => {
  test("a controller serves a new pod within 30 s", async () => {
    const rig = new Rig([node("node-a")]);
    const running = rig.start();
    const snapshot = rig.server.store.snapshot();
    rig.label(50, "node-a");
    await rig.clock.advance(MINUTE);
    await rig.restore(snapshot, way);
    rig.put(pod("node-a"));
    await rig.clock.advance(30 * SECOND);
    expect(rig.server.store.get("nodes", "node-a").status.volumesAttached).toHaveLength(1);
    expect(rig.warnings.filter((line) => line === RESTORED)).toHaveLength(1);
    expect(running.status()).toMatchObject({ phase: "active", notReady: [] });
    running.stop();
    await rig.clock.advance(MINUTE);
    expect(await running.ended).toEqual({ reason: "stopped" });
  });

  test.for(["controller", "attacher"])("the %s gives up a detach that the restore has undone", async (mode) => {
    const rig = new Rig([attachment("node-a"), holder(), pod("node-a")], ["i-node-a"]);
    rig.detach = failing;
    rig.start({ mode, retryMaxMs: 6 * SECOND });
    await rig.clock.advance(SECOND);
    const snapshot = rig.server.store.snapshot();
    remove(rig, "pods", "default/db-on-node-a");
    rig.server.change("nodes", "node-a", { status: { volumesInUse: null } }, "kubelet");
    if (mode === "attacher") remove(rig, "volumeattachments", attachment("node-a").key);
    await rig.clock.advance(MINUTE);
    expect(rig.calls).toContain("detach i-node-a");
    await rig.restore(snapshot, way);
    rig.calls.length = 0;
    await rig.clock.advance(5 * MINUTE);
    expect(rig.calls).toEqual([]);
    expect(rig.server.store.get("nodes", "node-a").status.volumesInUse).toEqual([uniqueName()]);
  });

  test("a repair no longer proposes to release a volume whose pod is back", async () => {
    const rig = new Rig([attachment("node-a", { byStock: true }), node("node-a"), pod("node-a")], ["i-node-a"]);
    const snapshot = rig.server.store.snapshot();
    remove(rig, "pods", "default/db-on-node-a");
    rig.label(3, "node-a");
    const options = { freeOrphans: false, nodeIsOff: undefined, concerns: () => true, report: () => {} };
    const pass = new GuardRun(options, {
      clock: rig.clock,
      random: () => 0.5,
      api: rig.transport(),
      drivers: [],
      log: rig.log,
    });
    const look = async () => {
      const pendingRepairs = pass.look(() => {});
      await rig.clock.advance(3 * MINUTE);
      return (await pendingRepairs).proposals;
    };
    expect(await look()).toHaveLength(1);
    await rig.restore(snapshot, way);
    await rig.clock.advance(30 * SECOND);
    expect(await look()).toEqual([]);
  });

  test("a drain cordons again, and waits for the volume that is back", async () => {
    const rig = new Rig([attachment("node-a"), holder()], ["i-node-a"]);
    const snapshot = rig.server.store.snapshot();
    const events = [];
    const world = { clock: rig.clock, random: () => 0.5, api: rig.transport(), onEvent: (event) => events.push(event) };
    const result = runDrain(requestOf({ nodes: ["node-a"], waitFor: "detached" }), world);
    rig.label(50, "node-a");
    await rig.clock.advance(MINUTE);
    await rig.restore(snapshot, way);
    await rig.clock.advance(30 * SECOND);
    expect(rig.server.store.get("nodes", "node-a").spec.unschedulable).toBe(true);
    expect(events.map(({ type }) => type)).not.toContain("finished");
    rig.server.change("nodes", "node-a", { status: { volumesAttached: null, volumesInUse: null } }, "test");
    rig.server.store.remove("volumeattachments", rig.server.store.all("volumeattachments")[0], "test");
    await rig.clock.advance(MINUTE);
    expect((await result).nodes).toMatchObject([{ outcome: "drained" }]);
  });
});

test("a last change that was the deletion of an object newer than the snapshot does not hide the restore", async () => {
  for (const [mode, way] of [
    ["controller", WAYS[3]],
    ["attacher", WAYS[1]],
  ]) {
    const rig = new Rig([node("node-a")]);
    rig.start({ mode });
    await rig.clock.advance(SECOND);
    const snapshot = rig.server.store.snapshot();
    rig.label(50, "node-a");
    rig.put(attachment("node-a", { unclaimed: true, attached: false }));
    remove(rig, "volumeattachments", attachment("node-a").key);
    await rig.clock.advance(MINUTE);
    await rig.restore(snapshot, way);
    await rig.clock.advance(30 * SECOND);
    expect.soft(rig.warnings, mode).toContain(RESTORED);
  }
});

test("an idle hour costs one small read every 20 s", async () => {
  const rig = new Rig([attachment("node-a"), holder(), pod("node-a")], ["i-node-a"]);
  rig.start();
  await rig.clock.advance(MINUTE);
  rig.requests.length = 0;
  await rig.clock.advance(60 * MINUTE);
  expect(new Set(rig.requests.map(({ verb }) => verb))).toEqual(new Set(["get"]));
  expect(rig.requests.length).toBeLessThanOrEqual(181);
});

test("broken watches and changes made meanwhile are no restore, and need no new list", async () => {
  const rig = new Rig([node("node-a"), pod("node-a")]);
  rig.start();
  await rig.clock.advance(MINUTE);
  rig.requests.length = 0;
  rig.breakWatches();
  rig.label(3, "node-a");
  remove(rig, "pods", "default/db-on-node-a");
  await rig.clock.advance(MINUTE);
  expect(rig.calls).toEqual(["attach i-node-a", "detach i-node-a"]);
  expect(rig.warnings).toEqual([]);
  expect(rig.requests.filter(({ query }) => Number(query?.limit) > 1)).toEqual([]);
});
