// A PersistentVolume with ReadWriteOnce and ReadOnlyMany has one writing node or many reading ones.
import { describe, expect, test } from "vitest";
import { node, pod, pv, uniqueName } from "../../../test/support/objects.ts";
import { TestProcess } from "../../../test/support/process.ts";
import { MINUTE, SECOND } from "../../sim/clock.ts";

const MODES = ["ReadWriteOnce", "ReadOnlyMany"];
const ISCSI = { iscsi: { targetPortal: "10.0.0.9", iqn: "iqn.example", lun: 0 } };
const NODES = ["node-a", "node-b", "node-c"];

function user(nodeName, name, readOnly) {
  const made = pod(nodeName, { name });
  const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "data", readOnly } }];
  return { ...made, body: { ...made.body, spec: { nodeName, volumes } } };
}
const reader = (nodeName) => user(nodeName, `reader-${nodeName}`, true);
const writer = (nodeName) => user(nodeName, `writer-${nodeName}`, undefined);
const offeredTo = (rig) =>
  NODES.filter((name) => rig.server.store.get("nodes", name).status.volumesAttached?.length > 0);
const remove = (rig, { key }) => rig.server.remove("pods", key, "test", { gracePeriodSeconds: 0 });

describe.for([
  ["iSCSI", ISCSI, "kubernetes.io/iscsi/10.0.0.9:iqn.example:0"],
  [
    "iSCSI whose PV says readOnly",
    { iscsi: { ...ISCSI.iscsi, readOnly: true } },
    "kubernetes.io/iscsi/10.0.0.9:iqn.example:0",
  ],
  ["FC", { fc: { wwids: ["w1"] } }, "kubernetes.io/fc/[w1]"],
  ["a CSI driver that does not publish", undefined, uniqueName()],
])("%s", ([, source, name]) => {
  const setInUse = (rig, nodeName, isInUse) =>
    rig.server.change("nodes", nodeName, { status: { volumesInUse: isInUse ? [name] : null } }, "kubelet");

  async function begin(objects, modes = MODES) {
    const rig = new TestProcess([pv({ source, modes }), ...NODES.map((one) => node(one)), ...objects]);
    const running = rig.start({ driver: "unpublishing" });
    await rig.clock.advance(MINUTE);
    return { rig, running, codes: () => running.findings().map(({ code }) => code) };
  }

  test.for([
    ["two writers", [writer("node-a"), writer("node-b")], 1, ["multi-attach"]],
    ["a writer and a reader", [writer("node-a"), reader("node-b")], 1, ["multi-attach"]],
    ["a reader and a writer", [reader("node-a"), writer("node-b")], 1, ["multi-attach"]],
    ["three readers", NODES.map(reader), 3, []],
  ])("%s", async ([, pods, count, expected]) => {
    const { rig, codes } = await begin(pods);
    expect(offeredTo(rig)).toHaveLength(count);
    expect(codes()).toEqual(expected);
  });

  test("ReadWriteMany beside them allows many writers", async () => {
    const { rig } = await begin(NODES.map(writer), [...MODES, "ReadWriteMany"]);
    expect(offeredTo(rig)).toEqual(NODES);
  });

  test("a writer that joins one of two readers takes nothing away, and has a finding", async () => {
    const { rig, running } = await begin([reader("node-a"), reader("node-b")]);
    rig.put(writer("node-a"), reader("node-c"));
    await rig.clock.advance(MINUTE);
    expect(offeredTo(rig)).toEqual(["node-a", "node-b"]);
    expect(running.findings()[0]).toMatchObject({ code: "multi-attach", remedy: expect.stringContaining("readOnly") });
  });

  test("a node that has written keeps readers out until it has unmounted, also after a restart", async () => {
    const { rig, running } = await begin([writer("node-a"), reader("node-a")]);
    setInUse(rig, "node-a", true);
    running.stop();
    await rig.clock.advance(MINUTE);
    remove(rig, writer("node-a"));
    rig.put(reader("node-b"));
    rig.start({ driver: "unpublishing" });
    await rig.clock.advance(MINUTE);
    expect(offeredTo(rig)).toEqual(["node-a"]);
    remove(rig, reader("node-a"));
    await rig.clock.advance(MINUTE);
    expect(offeredTo(rig)).toEqual(["node-a"]);
    setInUse(rig, "node-a", false);
    await rig.clock.advance(SECOND);
    expect(offeredTo(rig)).toEqual(["node-b"]);
  });

  test("a mount whose pods have gone keeps new nodes out, and is no trouble to those that read already", async () => {
    const { rig, codes } = await begin([reader("node-a"), reader("node-b")]);
    setInUse(rig, "node-a", true);
    remove(rig, reader("node-a"));
    await rig.clock.advance(MINUTE);
    expect(codes()).toEqual([]);
    rig.put(reader("node-c"));
    await rig.clock.advance(MINUTE);
    expect(offeredTo(rig)).toEqual(["node-a", "node-b"]);
    setInUse(rig, "node-a", false);
    await rig.clock.advance(SECOND);
    expect(offeredTo(rig)).toEqual(["node-b", "node-c"]);
  });
});

describe("a writer that took over a reader's entry, and lost its Node, while no controller ran", () => {
  async function begin() {
    const rig = new TestProcess([
      pv({ source: ISCSI, modes: MODES }),
      ...NODES.map((one) => node(one)),
      reader("node-a"),
    ]);
    const first = rig.start({ driver: "unpublishing" });
    await rig.clock.advance(MINUTE);
    first.stop();
    await rig.clock.advance(MINUTE);
    remove(rig, reader("node-a"));
    rig.put(writer("node-a"), writer("node-b"));
    rig.server.remove("nodes", "node-a", "test", {});
    const running = rig.start({ driver: "unpublishing" });
    await rig.clock.advance(30 * SECOND);
    const isOffered = () => rig.server.store.get("nodes", "node-b").status.volumesAttached?.length > 0;
    return { rig, running, isOffered };
  }
  const vouch = (rig) =>
    rig.server.change("persistentvolumes", "data", { metadata: { annotations: { "mooring/holder": null } } }, "test");

  test("keeps other nodes out, also once its pod has been collected", async () => {
    const { rig, running, isOffered } = await begin();
    expect(isOffered()).toBe(false);
    remove(rig, writer("node-a"));
    await rig.clock.advance(10 * MINUTE);
    expect(isOffered()).toBe(false);
    expect(running.findings()).toMatchObject([
      { code: "node-gone", remedy: expect.stringContaining("mooring/holder-") },
    ]);
    vouch(rig);
    await rig.clock.advance(SECOND);
    expect(isOffered()).toBe(true);
  });

  test.for([false, true])(
    "yields to an operator's word while its pod is still there (restart: %s)",
    async (restarts) => {
      const { rig, running, isOffered } = await begin();
      if (restarts) {
        running.stop();
        await rig.clock.advance(MINUTE);
        rig.start({ driver: "unpublishing" });
        await rig.clock.advance(MINUTE);
      }
      expect(isOffered()).toBe(false);
      vouch(rig);
      await rig.clock.advance(SECOND);
      expect(isOffered()).toBe(true);
    },
  );
});
