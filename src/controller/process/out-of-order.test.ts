// News that one watch brings late, or before another's, and calls that cross.

import { describe, expect, test } from "vitest";
import { failure } from "../../../test/support/api.ts";
import { attachment, csiNode, DRIVER, holder, node, nodeLease, pod, pv } from "../../../test/support/objects.ts";
import { TestProcess } from "../../../test/support/process.ts";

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

test("a deleted Node's lists do not count if another machine's node ID for it is heard of afterwards", async () => {
  const objects = [attachment("node-a", { byStock: true }), holder({ inUse: [] }), nodeLease("node-a")];
  const rig = new TestProcess(objects, ["i-node-a"]);
  rig.intercept = ({ verb, resource }) =>
    verb === "patch" && resource === "volumeattachments" ? failure(429) : undefined;
  rig.start({ cloud: true });
  await rig.clock.advance(2_000);
  rig.put(nodeLease("node-a", new Date(rig.clock.wallMs()).toISOString()));
  await rig.clock.advance(1_000);
  rig.remove(holder());
  await rig.clock.advance(100);
  const late = csiNode("node-a", "i-second");
  const ownerReferences = [{ kind: "Node", name: "node-a", uid: holder().body.metadata.uid }];
  rig.put({ ...late, body: { ...late.body, metadata: { ...late.body.metadata, ownerReferences } } });
  await rig.clock.advance(100);
  rig.intercept = () => undefined;
  await rig.clock.advance(180_000);
  expect(rig.calls).toEqual([]);
});
