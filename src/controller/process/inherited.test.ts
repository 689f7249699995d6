// What Kubernetes' own controller leaves: an attachment that records no machine, whose entry it has copied into a later
// Node of the same name. The machine that has the disk is cut off, and may still write.

import { describe, expect, test } from "vitest";
import { attachment, csiNode, holder, node, pod, REGISTERED_AGAIN, uniqueName } from "../../../test/support/objects.ts";
import { TestProcess } from "../../../test/support/process.ts";

const younger = (options = {}) => holder({ metadata: REGISTERED_AGAIN, machine: "second", inUse: [], ...options });
const OTHER_ID = csiNode("node-a", "i-second");
const remove = (rig, { resource, key }) =>
  rig.server.store.get(resource, key) && rig.server.store.remove(resource, rig.server.store.get(resource, key), "test");

const DRIVERS = {
  "another node ID": (rig) => rig.put(OTHER_ID),
  "no node ID": (rig) => rig.put(csiNode("node-a", "id", "another.example.com")),
  "no CSINode": (rig) => remove(rig, OTHER_ID),
};
const PODS = {
  "no pod": [],
  "a pod that waits": [pod("node-a", { state: "starting" })],
  "a pod that the old machine started": [pod("node-a")],
};
const NEXT = {
  "nothing changes": [],
  "its driver registers": [(rig) => rig.put(OTHER_ID)],
  "it is deleted": [(rig) => remove(rig, younger())],
  "it is tainted and deleted": [
    (rig) => rig.put(younger({ ready: false, taint: "nodeshutdown" })),
    (rig) => remove(rig, younger()),
  ],
};

describe.each(Object.entries(DRIVERS))("a younger Node with %s", (_ids, giveIds) => {
  describe.each(Object.entries(PODS))("and %s", (_pods, pods) => {
    test.each(Object.entries(NEXT))("frees nothing when %s", async (_next, changes) => {
      const rig = new TestProcess([attachment("node-a", { byStock: true }), younger(), ...pods], ["i-node-a"]);
      giveIds(rig);
      const running = rig.start();
      for (const change of changes) {
        await rig.clock.advance(30_000);
        change(rig);
      }
      await rig.clock.advance(30_000);
      remove(rig, pod("node-a"));
      rig.put(pod("node-b", { state: "starting" }));
      await rig.clock.advance(120_000);
      expect(rig.calls).toEqual([]);
      expect(running.findings()).not.toEqual([]);
    });
  });
});

describe("a started pod that is older than its Node, whose volume was attached under another ID and never reported", () => {
  test("keeps the disk, since it may have it mounted", async () => {
    const again = node("node-a", { metadata: REGISTERED_AGAIN, inUse: [uniqueName()] });
    const rig = new TestProcess([again, pod("node-a")], ["i-node-a"]);
    const { attach } = rig;
    rig.attach = (request, options) => {
      rig.put(csiNode("node-a", "i-new-format"));
      return attach(request, options);
    };
    rig.start();
    await rig.clock.advance(60_000);
    expect(rig.calls).toEqual(["attach i-node-a"]);
  });

  test("gets no entry, since its status may be an earlier machine's", async () => {
    const again = holder({ attached: [], metadata: { creationTimestamp: REGISTERED_AGAIN.creationTimestamp } });
    const rig = new TestProcess([attachment("node-a", { nodeId: "i-old" }), again, pod("node-a")], ["i-old"]);
    const running = rig.start();
    await rig.clock.advance(120_000);
    expect(rig.server.store.get("nodes", "node-a").status.volumesAttached).toEqual([]);
    expect(running.findings()).toMatchObject([{ code: "node-replaced" }]);
  });
});
