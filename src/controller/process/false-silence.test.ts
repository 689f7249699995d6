// A machine still has the volume mounted, and something makes it look silent or off.

import { expect, test } from "vitest";
import { failure } from "../../../test/support/api.ts";
import { attachment, csiNode, holder, node, nodeLease, pod, pv, uniqueName } from "../../../test/support/objects.ts";
import { TestProcess } from "../../../test/support/process.ts";

const SECOND = 1_000;
const TAINTED = { taint: "nodeshutdown" };
const WAITING = pod("node-b", { state: "starting" });

async function renewFor(rig, seconds) {
  for (let left = seconds; left > 0; left -= 10) {
    rig.put(nodeLease("node-a", new Date(rig.clock.wallMs()).toISOString()));
    await rig.clock.advance(10 * SECOND);
  }
}

/** As a live kubelet posts it, such as with a broken runtime. */
function notReady(options) {
  const { body, ...rest } = holder(options);
  return { ...rest, body: { ...body, status: { ...body.status, conditions: [{ type: "Ready", status: "False" }] } } };
}

test.for([true, false])("an outage of the API server is no silence (cloud: %s)", async (cloud) => {
  for (const seconds of [1, 8, 20, 35, 60, 120]) {
    const rig = new TestProcess([holder(TAINTED), attachment("node-a"), WAITING], ["i-node-a"]);
    rig.put(nodeLease("node-a"));
    rig.start({ cloud });
    await renewFor(rig, 60);
    rig.intercept = () => failure(503);
    await rig.clock.advance(seconds * SECOND);
    rig.intercept = () => undefined;
    await rig.clock.advance(9 * SECOND);
    await renewFor(rig, 60);
    expect(rig.calls, `${seconds} s`).toEqual([]);
  }
});

test("a taint that its kubelet has refuted works after two missed renewals", async () => {
  const rig = new TestProcess([holder(TAINTED), attachment("node-a"), nodeLease("node-a")], ["i-node-a"]);
  rig.start();
  await renewFor(rig, 60);
  await rig.clock.advance(11 * SECOND);
  expect(rig.calls).toEqual([]);
  await rig.clock.advance(4 * SECOND);
  expect(rig.calls).toEqual(["detach i-node-a"]);
});

test("an old silence does not make the taint of a deleted Node count", async () => {
  const rig = new TestProcess([notReady(), attachment("node-a"), pod("node-a"), nodeLease("node-a")], ["i-node-a"]);
  rig.start();
  await rig.clock.advance(40 * SECOND);
  await renewFor(rig, 600);
  rig.put(notReady(TAINTED));
  await renewFor(rig, 20);
  rig.remove(holder(), nodeLease("node-a"), pod("node-a"));
  await rig.clock.advance(60 * SECOND);
  expect(rig.calls).toEqual([]);
});

test("a renewing kubelet refutes its taint after a change of node ID, with no machine on record", async () => {
  const given = [attachment("node-a", { byStock: true }), csiNode("node-a", "i-new-format")];
  const rig = new TestProcess([notReady(TAINTED), ...given, nodeLease("node-a"), WAITING], ["i-node-a"]);
  rig.start();
  await renewFor(rig, 60);
  expect(rig.calls).toEqual([]);
});

test.for([
  ["i-node-a", true],
  ["i-successor", false],
])("another driver's volume goes by the providerID only if the cloud's driver agrees: %s", async ([id, isFreed]) => {
  const disk = { driver: "rbd.csi.ceph.com", handle: "image" };
  const { body, ...rest } = csiNode("node-a", id);
  const drivers = [...body.spec.drivers, { name: disk.driver, nodeID: "node-a" }];
  const given = attachment("node-a", { disk, nodeId: "node-a" });
  const listed = node("node-a", { attached: [uniqueName(disk)], inUse: [uniqueName(disk)] });
  const ids = { ...rest, body: { ...body, spec: { drivers } } };
  const rig = new TestProcess([pv({ disk }), given, listed, ids, pod("node-a"), nodeLease("node-a")]);
  rig.power.set("i-node-a", "stopped");
  rig.start({ cloud: true, driver: "none" });
  await rig.clock.advance(60 * SECOND);
  expect("deletionTimestamp" in rig.server.store.get("volumeattachments", given.key).metadata).toBe(isFreed);
});

test("failed reads of the Lease do not delay the failover of a machine that is off", async () => {
  const rig = new TestProcess([holder(), attachment("node-a"), nodeLease("node-a"), WAITING], ["i-node-a"]);
  rig.start({ cloud: true });
  await renewFor(rig, 30);
  rig.power.set("i-node-a", "stopped");
  rig.intercept = ({ verb, resource }) => (verb === "get" && resource === "leases" ? failure(503) : undefined);
  await rig.clock.advance(5 * SECOND);
  rig.intercept = () => undefined;
  await rig.clock.advance(8 * SECOND);
  expect([...rig.holders]).toEqual(["i-node-b"]);
});

test.for([
  ["stopped", true],
  ["running", false],
])(
  "with no providerID, another driver's volume goes by the machine that the cloud's driver names: %s",
  async ([power, isFreed]) => {
    const disk = { driver: "rbd.csi.ceph.com", handle: "image" };
    const given = attachment("node-a", { disk, nodeId: "node-a", byStock: true });
    const { body, ...rest } = node("node-a", { ready: false, attached: [uniqueName(disk)], inUse: [uniqueName(disk)] });
    const rig = new TestProcess([pv({ disk }), given, { ...rest, body: { ...body, spec: {} } }, nodeLease("node-a")]);
    rig.power.set("i-node-a", power);
    rig.start({ cloud: true, driver: "none" });
    await rig.clock.advance(60 * SECOND);
    expect("deletionTimestamp" in rig.server.store.get("volumeattachments", given.key).metadata).toBe(isFreed);
  },
);
