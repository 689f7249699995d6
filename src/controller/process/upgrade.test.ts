// Each sample is what a real API server held when the controller of commit 89d4e0a was killed in mid-move, less
// managedFields. Never regenerate one with a later version.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { START_MS } from "../../../test/support/objects.ts";
import { TestProcess } from "../../../test/support/process.ts";
import { RESOURCES } from "../../adapters/kube/transport.ts";

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const TIMER = { forceDetachAfterMs: 6 * MINUTE };
const MOVED = ["detach i-node-a", "attach i-node-b"];
const OUT_OF_SERVICE = { key: "node.kubernetes.io/out-of-service", value: "nodeshutdown", effect: "NoExecute" };

async function takeOver(sample, wiring = {}, downMs = 1_000) {
  const file = new URL(`../../../test/samples/stored-by-89d4e0a/${sample}.json`, import.meta.url);
  const { killedAt, diskIsOn, objects } = JSON.parse(readFileSync(file, "utf8"));
  const rig = new TestProcess([], diskIsOn);
  const { store } = rig.server;
  await rig.clock.advance(Date.parse(killedAt) + downMs - START_MS);
  for (const resource of Object.keys(objects)) {
    for (const basic of store.all(resource)) store.remove(resource, basic, "test");
    for (const object of objects[resource]) store.put(resource, { ...RESOURCES[resource], ...object }, "test");
  }
  const running = rig.start(wiring);
  return {
    rig,
    findings: () => running.findings().map(({ code }) => code),
    reportedOn: () =>
      store.all("nodes").flatMap(({ metadata, status }) => (status.volumesAttached?.length ? metadata.name : [])),
    attachments: () => store.all("volumeattachments"),
  };
}

test.each([
  ["attaching", ["attach i-node-a"], "node-a"],
  ["detaching", MOVED, "node-b"],
  ["forced-by-taint", MOVED, "node-b"],
  ["forced-by-mark", MOVED, "node-b"],
])("a move that was killed while %s is finished", async (sample, calls, node) => {
  const { rig, findings, reportedOn, attachments } = await takeOver(sample);
  await rig.clock.advance(MINUTE);
  expect([rig.calls, reportedOn(), findings()]).toEqual([calls, [node], []]);
  expect(attachments()).toMatchObject([{ spec: { nodeName: node }, status: { attached: true } }]);
});

test.each(["timer-running", "forced-by-timer"])("by default, %s waits for an operator's word", async (sample) => {
  const { rig, findings, reportedOn, attachments } = await takeOver(sample, {}, HOUR);
  await rig.clock.advance(HOUR);
  expect([rig.calls, findings()]).toEqual([[], ["node-down"]]);
  expect(attachments()[0].metadata.annotations).not.toHaveProperty(["mooring/waiting-since"]);

  rig.server.change("nodes", "node-a", { spec: { taints: [OUT_OF_SERVICE] } }, "test");
  await rig.clock.advance(MINUTE);
  expect([rig.calls, reportedOn(), findings()]).toEqual([MOVED, ["node-b"], []]);
});

test.each(["timer-running", "forced-by-timer"])(
  "with the timer asked for, %s keeps its time served",
  async (sample) => {
    const { rig, reportedOn } = await takeOver(sample, TIMER, 4 * MINUTE);
    await rig.clock.advance(1.5 * MINUTE);
    expect(rig.calls).toEqual([]);
    await rig.clock.advance(MINUTE);
    expect([rig.calls, reportedOn()]).toEqual([MOVED, ["node-b"]]);
  },
);

test("the holder of an iSCSI volume still keeps other nodes out", async () => {
  const { rig, findings, reportedOn } = await takeOver("iscsi-holder", TIMER);
  await rig.clock.advance(HOUR);
  expect([reportedOn(), findings()]).toEqual([[], ["node-gone"]]);
  rig.server.change("persistentvolumes", "data", { metadata: { annotations: { "mooring/holder": null } } }, "test");
  await rig.clock.advance(MINUTE);
  expect([reportedOn(), findings()]).toEqual([["node-b"], []]);
});
