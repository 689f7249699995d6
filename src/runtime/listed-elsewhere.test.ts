// The rig's driver takes a disk from whoever has it, as some real ones do.
import { describe, expect, test } from "vitest";
import { MINUTE, SECOND } from "../sim/clock.ts";
import { attachment, DRIVER, holder, node, pod, pv } from "../testing/objects.ts";
import { TestProcess } from "../testing/process.ts";

const FOREIGN = "i-other-cluster";
const asked = (nodeName) => attachment(nodeName, { attached: false, unclaimed: true, byStock: true });

describe.for([
  ["a controller", { driver: "listing" }, pod("node-b", { state: "starting" })],
  ["a controller with a cloud", { cloud: true }, pod("node-b", { state: "starting" })],
  ["an attacher", { driver: "listing", mode: "attacher" }, asked("node-b")],
])("%s", ([, wiring, wish]) => {
  const beforeMove = () =>
    wiring.mode ? [attachment("node-a", { deletedMinutesAgo: 0 })] : [attachment("node-a"), holder({ inUse: [] })];

  test.for([FOREIGN, "i-node-a"])("leaves the disk on %s from its very start, until it is free", async (machine) => {
    const rig = new TestProcess([node("node-a"), wish], [machine]);
    const running = rig.start(wiring);
    await rig.clock.advance(10 * MINUTE);
    expect(rig.calls).toEqual([]);
    expect(new Set(running.findings().map(({ code }) => code))).toEqual(new Set(["orphaned-attachment"]));
    rig.holders.clear();
    await rig.clock.advance(31 * SECOND);
    expect(rig.calls).toEqual(["attach i-node-b"]);
  });

  test("looks again before an attach that is no move", async () => {
    const rig = new TestProcess([]);
    rig.start(wiring);
    await rig.clock.advance(10 * SECOND);
    rig.holders.add(FOREIGN);
    rig.put(wish);
    await rig.clock.advance(MINUTE);
    expect(rig.calls).toEqual([]);
  });

  test("attaches a disk that is listed on the node that wants it", async () => {
    const rig = new TestProcess([wish], ["i-node-b"]);
    rig.start(wiring);
    await rig.clock.advance(5 * SECOND);
    expect(rig.calls).toEqual(["attach i-node-b"]);
  });

  test("attaches a volume that is for many nodes at once", async () => {
    const rig = new TestProcess([pv({ modes: ["ReadWriteMany"] }), wish], [FOREIGN]);
    rig.start(wiring);
    await rig.clock.advance(200);
    expect(rig.calls).toEqual(["attach i-node-b"]);
  });

  test("attaches when the listing fails", async () => {
    const rig = new TestProcess([wish]);
    rig.areDisksReadable = false;
    rig.start(wiring);
    await rig.clock.advance(5 * SECOND);
    expect(rig.calls).toEqual(["attach i-node-b"]);
  });

  if (wiring.cloud) return;

  test.for([0, 10 * SECOND])("is not slowed by a listing that lags behind its detach, %i ms later", async (gapMs) => {
    const rig = new TestProcess(beforeMove(), ["i-node-a"]);
    rig.detach = async () => ({ ok: true, value: undefined });
    rig.start({ ...wiring, listingPeriodMs: 2 * SECOND });
    await rig.clock.advance(200 + gapMs);
    rig.put(wish);
    await rig.clock.advance(100);
    expect(rig.calls).toEqual(["detach i-node-a", "attach i-node-b"]);
  });

  test("does not repeat a predecessor's attach to a disk that another machine has", async () => {
    const rig = new TestProcess([attachment("node-b", { attached: false, deletedMinutesAgo: 0 })], [FOREIGN]);
    rig.start(wiring);
    await rig.clock.advance(MINUTE);
    expect(rig.calls).toEqual(["detach i-node-b"]);
  });

  test("goes on as soon as the finding's command is run, for that machine alone", async () => {
    const rig = new TestProcess([wish], [FOREIGN]);
    const running = rig.start(wiring);
    await rig.clock.advance(5 * MINUTE);
    const [, name, key, value] = /kubectl annotate --overwrite pv (\S+) (\S+)=([\w,-]+)/.exec(
      running.findings()[0].remedy,
    );
    const annotate = (text) =>
      rig.server.change("persistentvolumes", name, { metadata: { annotations: { [key]: text } } }, "person");
    annotate("i-some-other");
    await rig.clock.advance(MINUTE);
    expect(rig.calls).toEqual([]);
    annotate(value);
    await rig.clock.advance(SECOND);
    expect(rig.calls).toEqual(["attach i-node-b"]);
    expect(running.findings()).toEqual([]);
  });

  test("can be told that a driver's listings name extra nodes", async () => {
    const rig = new TestProcess([wish], [FOREIGN]);
    rig.start({ ...wiring, driversListingExtraNodes: [DRIVER] });
    await rig.clock.advance(200);
    expect(rig.calls).toEqual(["attach i-node-b"]);
  });
});

test("a move does not take the disk back from a machine that has been seen to have it", async () => {
  const rig = new TestProcess([attachment("node-a"), holder({ inUse: [] }), pod("node-a")], ["i-node-a", FOREIGN]);
  rig.start({ driver: "listing" });
  await rig.clock.advance(5 * SECOND);
  rig.server.remove("pods", "default/db-on-node-a", "test", { gracePeriodSeconds: 0 });
  rig.put(pod("node-b"));
  await rig.clock.advance(MINUTE);
  expect(rig.calls).toEqual(["detach i-node-a"]);
});

test("an attacher that is asked for two nodes serves the one that has the disk", async () => {
  for (const has of ["i-node-a", "i-node-b"]) {
    const rig = new TestProcess([asked("node-a"), asked("node-b")], [has]);
    rig.start({ driver: "listing", mode: "attacher" });
    await rig.clock.advance(MINUTE);
    expect(rig.calls).toEqual([`attach ${has}`]);
  }
});

test("a controller with a cloud does not ask a separate attacher for a disk that is elsewhere", async () => {
  const rig = new TestProcess([pod("node-b")], [FOREIGN]);
  rig.start({ driver: "none", cloud: true });
  await rig.clock.advance(MINUTE);
  expect(rig.server.store.all("volumeattachments")).toEqual([]);
});

test("a holder that was forgotten with its PV is looked for again when the disk gets a new one", async () => {
  const rig = new TestProcess([], [FOREIGN]);
  rig.start({ driver: "listing" });
  await rig.clock.advance(5 * SECOND);
  rig.server.store.remove("persistentvolumes", rig.server.store.get("persistentvolumes", "data"), "test");
  await rig.clock.advance(SECOND);
  rig.put(pv(), pod("node-b"));
  await rig.clock.advance(MINUTE);
  expect(rig.calls).toEqual([]);
});
