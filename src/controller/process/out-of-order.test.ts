// News that one watch brings late, or before another's, and calls that cross.

import { describe, expect, test } from "vitest";
import { failure } from "../../../test/support/api.ts";
import {
  attachment,
  csiNode,
  DRIVER,
  holder,
  node,
  nodeLease,
  pod,
  pv,
  REGISTERED_AGAIN,
} from "../../../test/support/objects.ts";
import { TestProcess } from "../../../test/support/process.ts";

const WAITING = pod("node-b", { state: "starting" });
const refusing =
  (refused) =>
  ({ verb, resource }) =>
    verb === "patch" && resource === refused ? failure(429) : undefined;

describe("a node ID that changed shortly before another machine took the Node over is the old machine's", () => {
  async function takenOver(holders) {
    const rig = new TestProcess([node("node-a"), csiNode("node-a", "old-format")], holders);
    rig.start({ driver: "listing", freeOrphans: true });
    await rig.clock.advance(10_000);
    rig.put(csiNode("node-a", "i-first"));
    await rig.clock.advance(60_000);
    rig.put(node("node-a", { machine: "second" }));
    await rig.clock.advance(2_000);
    return rig;
  }

  test("so the new kubelet frees no orphan there", async () => {
    const rig = await takenOver(["i-first"]);
    await rig.clock.advance(300_000);
    expect(rig.calls).toEqual([]);
  });

  test("so an attach waits for the new machine's", async () => {
    const rig = await takenOver([]);
    rig.put(pod("node-a", { state: "starting" }));
    await rig.clock.advance(20_000);
    expect(rig.calls).toEqual([]);
  });
});

test("two unanswered attaches with no Secret keep their records for ten minutes, and then go by the listing", async () => {
  const controllerPublishSecretRef = { namespace: "gone", name: "key" };
  const source = { csi: { driver: DRIVER, volumeHandle: "vol-1", controllerPublishSecretRef } };
  const records = ["node-a", "node-b"].map((name) => attachment(name, { attached: false, deletedMinutesAgo: 1 }));
  const rig = new TestProcess([pv({ source }), node("node-a"), ...records], []);
  rig.start({ driver: "listing" });
  await rig.clock.advance(300_000);
  expect(rig.server.store.all("volumeattachments")).toHaveLength(2);
  await rig.clock.advance(1_200_000);
  expect(rig.server.store.all("volumeattachments")).toEqual([]);
});

test("an attach that landed unanswered makes way for an orphan whose own node wants the disk", async () => {
  const rig = new TestProcess([node("node-a"), pod("node-a", { state: "starting" })], []);
  const { attach } = rig;
  rig.attach = async ({ nodeId }) => {
    rig.holders.add(nodeId);
    return { ok: false, code: 4, message: "timeout" };
  };
  rig.start({ driver: "listing" });
  await rig.clock.advance(20_000);
  rig.holders.add("i-node-b");
  rig.put(pod("node-b", { state: "starting" }));
  await rig.clock.advance(60_000);
  rig.attach = attach;
  await rig.clock.advance(1_800_000);
  expect([...rig.holders]).toEqual(["i-node-b"]);
});

test("the timer takes no disk from a pod that a silent watch hides", async () => {
  const rig = new TestProcess([attachment("node-a"), holder({ ready: false })], ["i-node-a"]);
  const hidden = pod("node-a", { state: "starting" }).body;
  const metadata = { ...hidden.metadata, uid: "hidden", resourceVersion: "999999" };
  rig.start({ forceDetachAfterMs: 60_000 });
  await rig.clock.advance(30_000);
  rig.intercept = ({ resource, query }) =>
    resource === "pods" && query?.fieldSelector === "spec.nodeName=node-a"
      ? { status: 200, body: { items: [{ ...hidden, metadata }] } }
      : undefined;
  await rig.clock.advance(50_000);
  expect(rig.calls).toEqual([]);
});

test("a list of pods that keeps failing holds up the timer, and not the out-of-service taint", async () => {
  const rig = new TestProcess(
    [attachment("node-a"), holder({ ready: false }), nodeLease("node-a"), WAITING],
    ["i-node-a"],
  );
  const running = rig.start({ forceDetachAfterMs: 60_000 });
  await rig.clock.advance(30_000);
  rig.intercept = ({ resource, query }) =>
    resource === "pods" && query?.fieldSelector === "spec.nodeName=node-a" ? failure(500) : undefined;
  await rig.clock.advance(300_000);
  expect(rig.calls).toEqual([]);
  expect(running.findings()).toMatchObject([{ code: "node-down" }]);
  rig.put(holder({ ready: false, taint: "nodeshutdown" }));
  await rig.clock.advance(30_000);
  expect(rig.calls).toContain("detach i-node-a");
});

test("a timer that cannot start for that reason does not keep the kubelet's Lease from being read", async () => {
  const rig = new TestProcess(
    [attachment("node-a"), holder({ ready: false }), nodeLease("node-a"), WAITING],
    ["i-node-a"],
  );
  rig.intercept = ({ resource, query }) =>
    resource === "pods" && query?.fieldSelector === "spec.nodeName=node-a" ? failure(500) : undefined;
  rig.start({ forceDetachAfterMs: 3_600_000 });
  await rig.clock.advance(120_000);
  rig.put(holder({ ready: false, taint: "nodeshutdown" }));
  await rig.clock.advance(30_000);
  expect(rig.calls).toContain("detach i-node-a");
});

describe("the lists of a Node that another machine had taken over do not count", () => {
  const takenOver = () => [
    attachment("node-a", { byStock: true }),
    holder({ machine: "second", inUse: [] }),
    nodeLease("node-a"),
  ];
  const renew = (rig) => rig.put(nodeLease("node-a", new Date(rig.clock.wallMs()).toISOString()));

  function itsCsiNode(nodeId) {
    const { body, ...rest } = csiNode("node-a", nodeId);
    const ownerReferences = [{ kind: "Node", name: "node-a", uid: holder().body.metadata.uid }];
    return { ...rest, body: { ...body, metadata: { ...body.metadata, ownerReferences } } };
  }

  function hideNewNodeId(rig) {
    const { body } = itsCsiNode("i-second");
    rig.intercept = ({ verb, resource, name }) =>
      [verb, resource, name].join() === "get,csinodes,node-a"
        ? { status: 200, body: { ...body, metadata: { ...body.metadata, resourceVersion: "999999" } } }
        : undefined;
  }

  test("if that machine's node ID is heard of afterwards", async () => {
    const rig = new TestProcess(takenOver(), ["i-node-a"]);
    rig.intercept = refusing("volumeattachments");
    rig.start({ cloud: true });
    await rig.clock.advance(2_000);
    renew(rig);
    await rig.clock.advance(1_000);
    rig.remove(holder());
    await rig.clock.advance(100);
    rig.put(itsCsiNode("i-second"));
    await rig.clock.advance(100);
    rig.intercept = () => undefined;
    await rig.clock.advance(180_000);
    expect(rig.calls).toEqual([]);
  });

  test("if the first machine's node ID comes back afterwards", async () => {
    const rig = new TestProcess([...takenOver(), itsCsiNode("i-second")], ["i-node-a"]);
    rig.start({ cloud: true });
    await rig.clock.advance(2_000);
    renew(rig);
    await rig.clock.advance(2_000);
    rig.remove(holder());
    await rig.clock.advance(30_000);
    rig.put(itsCsiNode("i-node-a"));
    await rig.clock.advance(60_000);
    expect(rig.calls).toEqual([]);
  });

  test.for([false, true])("if only the API server has that machine's node ID (Node kept: %s)", async (isKept) => {
    const starting = pod("node-a", { state: "starting" });
    const rig = new TestProcess([...takenOver(), starting], ["i-node-a"]);
    rig.start({ cloud: true });
    await rig.clock.advance(2_000);
    hideNewNodeId(rig);
    renew(rig);
    await rig.clock.advance(1_000);
    rig.remove(...(isKept ? [] : [holder()]), starting);
    await rig.clock.advance(60_000);
    expect(rig.calls.filter((call) => call.startsWith("detach"))).toEqual([]);
  });

  test("if that machine's node ID came after its first renewal, and before its list emptied", async () => {
    const starting = pod("node-a", { state: "starting" });
    const rig = new TestProcess([...takenOver(), holder({ machine: "second" }), starting], ["i-node-a"]);
    rig.start({ cloud: true });
    for (let renewals = 0; renewals < 3; renewals++) {
      await rig.clock.advance(10_000);
      renew(rig);
    }
    hideNewNodeId(rig);
    rig.remove(starting);
    rig.server.change("nodes", "node-a", { status: { volumesInUse: [] } }, "kubelet");
    await rig.clock.advance(5_000);
    expect(rig.calls).toEqual([]);
  });

  test("while its CSINode cannot be read, which the finding says", async () => {
    const rig = new TestProcess(takenOver(), ["i-node-a"]);
    const running = rig.start();
    await rig.clock.advance(1_000);
    rig.intercept = ({ verb, resource }) => (verb === "get" && resource === "csinodes" ? failure(403) : undefined);
    for (let renewals = 0; renewals < 12; renewals++) {
      await rig.clock.advance(10_000);
      renew(rig);
    }
    expect(running.findings()).toMatchObject([{ code: "node-alive", summary: expect.stringContaining("CSINode") }]);
  });

  test("if only a later machine has renewed the Lease", async () => {
    const rig = new TestProcess(takenOver(), ["i-node-a"]);
    rig.start({ cloud: true });
    await rig.clock.advance(2_000);
    rig.remove(holder(), csiNode("node-a"), nodeLease("node-a"));
    await rig.clock.advance(60_000);
    rig.put(node("node-a", { metadata: REGISTERED_AGAIN, machine: "third" }), csiNode("node-a", "i-third"));
    for (let renewals = 0; renewals < 6; renewals++) {
      renew(rig);
      await rig.clock.advance(10_000);
    }
    expect(rig.calls).toEqual([]);
  });
});

test.each([
  ["its pod and its Node go", []],
  ["another machine takes its name", [node("node-a", { metadata: REGISTERED_AGAIN, machine: "second" })]],
])("an iSCSI writer keeps other nodes out if %s before its PV can name it", async (_what, later) => {
  const name = "kubernetes.io/iscsi/10.0.0.1:3260:iqn.x:0";
  const writer = node("node-a", { attached: [name], inUse: [name] });
  const source = { iscsi: { targetPortal: "10.0.0.1:3260", iqn: "iqn.x", lun: 0 } };
  const rig = new TestProcess([pv({ source }), writer, pod("node-a"), WAITING]);
  rig.intercept = refusing("persistentvolumes");
  const running = rig.start();
  await rig.clock.advance(2_000);
  rig.remove(pod("node-a"));
  await rig.clock.advance(100);
  rig.remove(writer);
  rig.put(...later);
  await rig.clock.advance(120_000);
  expect(running.findings().map(({ code }) => code)).toContain(later.length > 0 ? "stuck-attach" : "node-gone");
  rig.intercept = () => undefined;
  await rig.clock.advance(600_000);
  expect(rig.server.store.get("nodes", "node-b").status.volumesAttached).toEqual([]);
  expect(running.findings()).toMatchObject([{ code: later.length > 0 ? "node-replaced" : "node-gone" }]);
});

test.each([
  ["deletes an object that no attacher took up", { unclaimed: true }, false],
  ["keeps one that an attacher has", { attachError: "rpc error: code = InvalidArgument desc = no" }, true],
])("after a Node that listed the volume is deleted, a guard %s", async (_what, options, isKept) => {
  const record = attachment("node-a", { byStock: true, attached: false, ...options });
  const listing = holder({ attached: [] });
  const rig = new TestProcess([record, listing]);
  rig.start({ mode: "guard", repairs: ["release"] });
  await rig.clock.advance(5_000);
  rig.remove(listing);
  await rig.clock.advance(900_000);
  const left = rig.server.store.get("volumeattachments", record.key);
  expect(left !== undefined && !left.metadata.deletionTimestamp).toBe(isKept);
});
