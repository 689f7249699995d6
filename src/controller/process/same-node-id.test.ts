// An object under deletion whose node ID is the node's name, and so now addresses the machine that replaced its own.

import { expect, test } from "vitest";
import { failure } from "../../../test/support/api.ts";
import {
  attachment,
  claim,
  csiNode,
  DRIVER,
  holder,
  node,
  pod,
  pv,
  uniqueName,
} from "../../../test/support/objects.ts";
import { TestProcess } from "../../../test/support/process.ts";

const MARKED_OFF = { "mooring/offered": "true", "mooring/node-is-off": "true" };
const leaving = (options = {}) =>
  attachment("node-a", { nodeId: "node-a", deletedMinutesAgo: 1, annotations: MARKED_OFF, ...options });
const NAMED = csiNode("node-a", "node-a");
const STARTING = pod("node-a", { state: "starting" });

async function settled(objects, holders = ["node-a"]) {
  const rig = new TestProcess([leaving(), NAMED, node("node-a", { machine: "second" }), STARTING, ...objects], holders);
  rig.start();
  await rig.clock.advance(300_000);
  return rig;
}

test("it passes to the new machine with no detach", async () => {
  const rig = await settled([]);
  expect(new Set(rig.calls)).toEqual(new Set(["attach node-a"]));
  expect(rig.server.store.get("nodes", "node-a").status.volumesAttached).toHaveLength(1);
});

test("not if that machine is down while a Ready node waits", async () => {
  const rig = await settled([
    node("node-a", { machine: "second", ready: false }),
    pod("node-b", { state: "starting" }),
  ]);
  expect([...rig.holders]).toEqual(["i-node-b"]);
});

test("not once its detach may have begun", async () => {
  const rig = await settled([leaving({ annotations: { ...MARKED_OFF, "mooring/released": "operators-word boot-1" } })]);
  expect(rig.calls[0]).toBe("detach node-a");
});

test("not if another node has the disk", async () => {
  const other = node("node-b", { attached: [uniqueName()], inUse: [uniqueName()] });
  const rig = await settled([other, pod("node-b"), attachment("node-b")], ["i-node-b"]);
  expect(rig.server.store.get("volumeattachments", leaving().key)).toBeUndefined();
});

test("not if the disk is leaving under another name too", async () => {
  const disk = { driver: DRIVER, handle: "aws://us-east-1a/vol-1" };
  const alias = leaving({ disk, pvName: "two" });
  const rig = await settled([pv({ name: "two", disk }), claim("two"), alias]);
  expect(rig.calls[0]).toBe("detach node-a");
  expect(rig.server.store.get("volumeattachments", alias.key)).toBeUndefined();
});

test("the old machine's attach does not pass for the new one's when a reply is lost", async () => {
  const rig = new TestProcess([leaving({ annotations: {} }), NAMED, holder(), pod("node-a")], ["node-a"]);
  const writes = (call, resource, text) =>
    call.verb === "patch" && call.resource === resource && JSON.stringify(call.body).includes(text);
  rig.intercept = (call) => (writes(call, "volumeattachments", "finalizers") ? failure(429) : undefined);
  rig.start({ forceDetachAfterMs: 60_000 });
  await rig.clock.advance(3_000);
  rig.holders.clear();
  rig.put(holder({ machine: "second" }), STARTING);
  await rig.clock.advance(1_000);
  const holdersAtReport = new Set();
  let isLost = false;
  rig.intercept = (call) => {
    if (writes(call, "nodes", "vol-1")) holdersAtReport.add(rig.holders.size);
    if (isLost || !writes(call, "volumeattachments", "uuid-second")) return undefined;
    isLost = true;
    rig.server.change(
      call.resource,
      call.name,
      { metadata: { annotations: call.body.metadata.annotations } },
      "mooring",
    );
    return failure(504);
  };
  await rig.clock.advance(300_000);
  expect([isLost, ...holdersAtReport]).toEqual([true, 1]);
});
