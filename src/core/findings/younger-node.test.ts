import { expect, test } from "vitest";
import { attachment, csiNode, holder, node, pod, REGISTERED_AGAIN } from "../../../test/support/objects.ts";
import { TestProcess } from "../../../test/support/process.ts";
import { GUARD_DEFAULTS } from "../../controller/process/options.ts";

async function guardsFindings(ready, prepare) {
  const younger = holder({ metadata: REGISTERED_AGAIN, ready });
  const rig = new TestProcess([attachment("node-a", { byStock: true }), younger, pod("node-a", { deleting: !ready })]);
  prepare(rig);
  const running = rig.start({ ...GUARD_DEFAULTS, driver: "none" });
  await rig.clock.advance(300_000);
  return running.findings();
}

test("beside Kubernetes' controller, which reads no annotation, a possible clone is freed by repair", async () => {
  const findings = await guardsFindings(false, (rig) => rig.put(csiNode("node-a", "id", "another.example.com")));
  expect(findings).toMatchObject([
    { code: "node-down", remedy: expect.stringContaining("repair --node-is-off node-a") },
  ]);
});

test("a Ready Node whose CSINode is unknown, as in a dump without them, is no possible clone", async () => {
  expect(await guardsFindings(true, ({ server }) => server.remove("csinodes", "node-a", "test"))).toEqual([]);
});

test("a mount that is assumed under another node ID is released by a look at both machines", async () => {
  const annotations = { "mooring/offered": "true", "mooring/tracked-by": "before-entry" };
  const rig = new TestProcess([attachment("node-a", { nodeId: "i-old", annotations }), node("node-a"), pod("node-b")]);
  const running = rig.start();
  await rig.clock.advance(300_000);
  const { remedy } = running.findings().find(({ code }) => code === "node-replaced");
  expect(remedy).toContain("the machine i-old");
  expect(remedy).toContain("--overwrite mooring/unmounted=");
});

test.each([
  ["stuck-unmount", {}, holder({ attached: [] })],
  ["stuck-detach", { deletedMinutesAgo: 5, detachError: "the disk is busy" }, node("node-a")],
])("a new node ID does not hide a %s", async (code, options, itsNode) => {
  const annotations = { "mooring/offered": "true", "mooring/tracked-by": "before-entry" };
  const rig = new TestProcess([
    attachment("node-a", { nodeId: "i-old", annotations, ...options }),
    itsNode,
    pod("node-b"),
  ]);
  const running = rig.start({ driver: "none" });
  await rig.clock.advance(900_000);
  expect(running.findings().map((finding) => finding.code)).toContain(code);
});

test("deleting the VolumeAttachment by hand does not spare the look at the old node ID's machine", async () => {
  const annotations = { "mooring/offered": "true", "mooring/tracked-by": "before-entry" };
  const deleted = attachment("node-a", { nodeId: "i-old", annotations, deletedMinutesAgo: 1 });
  const rig = new TestProcess([deleted, node("node-a"), pod("node-b")], ["i-old"]);
  const running = rig.start();
  await rig.clock.advance(300_000);
  expect(running.findings()).toMatchObject([
    { code: "node-replaced", remedy: expect.stringContaining("the machine i-old") },
  ]);
});
