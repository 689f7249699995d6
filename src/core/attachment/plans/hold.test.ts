import { expect, test } from "vitest";
import {
  attachment,
  csiNode,
  holder,
  nodeLease,
  pod,
  REGISTERED_AGAIN,
  uniqueName,
} from "../../../../test/support/objects.ts";
import { play } from "../../../../test/support/scene.ts";

const attached = attachment("node-a", { byStock: true });
const labelled = (hold) => {
  const labels = { "mooring/hold": hold, "mooring/exclusive": "true" };
  return { ...attached, body: { ...attached.body, metadata: { ...attached.body.metadata, labels } } };
};
const held = labelled("true");
const silent = holder({ ready: false });
const report = { "mooring/mounts": JSON.stringify({ version: 1, mounted: [uniqueName()] }) };
const forgetful = holder({ inUse: [], annotations: report });
const CHANGE = ["hold node-a"];

test.each([
  ["a silent machine that runs is held", { objects: [attached, silent], power: "running" }, CHANGE],
  ["before its pod has gone", { objects: [attached, silent, pod("node-a")], power: "suspended" }, CHANGE],
  ["and with its Node deleted", { objects: [attached], power: "unknown" }, CHANGE],
  ["but not one that is off", { objects: [attached, silent], power: "stopped" }, []],
  ["nor one that no provider covers", { objects: [attached, silent] }, []],
  ["nor a Ready node's", { objects: [attached, holder()], power: "running", afterMs: 60_000 }, []],
  ["nor where no policy would enforce it", { objects: [attached, silent], power: "running", canHold: false }, []],
  ["a forgotten mount is held at once", { objects: [attached, forgetful] }, CHANGE],
  ["but not once its Lease has stopped", { objects: [held, forgetful, nodeLease("node-a")] }, CHANGE],
  ["an unmount is given a moment", { objects: [attached, holder({ annotations: report })], afterMs: 2_000 }, []],
  ["and no more", { objects: [attached, holder({ annotations: report })], afterMs: 3_000 }, CHANGE],
  ["a hold stays", { objects: [held, silent], power: "running", afterMs: 3_600_000 }, []],
  ["though the policy seems to be gone", { objects: [held, silent], power: "running", canHold: false }, []],
  ["it ends with the machine", { objects: [held, silent], power: "stopped" }, ["hold node-a (machine-off)"]],
  ["on a fresh reading", { objects: [held, silent], power: "stopped", powerAgeMs: 6_000 }, []],
  [
    "even outside the guard's nodes",
    { objects: [held], power: "terminated", policy: { selectsNode: () => false } },
    ["hold node-a (machine-off)"],
  ],
  ["or when the pod has it back", { objects: [held, holder(), pod("node-a")], power: "running" }, CHANGE],
  [
    "or when its Node is to be ignored",
    { objects: [held, holder({ ready: false, annotations: { "mooring/ignore": "true" } })], power: "running" },
    CHANGE,
  ],
  ["an operator's end to it stands", { objects: [labelled("off"), silent], power: "running" }, []],
])("%s", (_name, scene, steps) => {
  expect(play({ canHold: true, ...scene, policy: { mode: "guard", repairs: ["hold"], ...scene.policy } })).toEqual(
    steps,
  );
});

test.each([
  ["is not held once two readings have missed its machine", 3_000, CHANGE],
  ["is held after only one", 0, []],
])("another driver's disk %s", (_name, missingForMs, steps) => {
  const scene = { objects: [held, silent], power: "not-found", missingForMs, canHold: true };
  expect(play({ ...scene, policy: { mode: "guard", repairs: ["hold"] } })).toEqual(steps);
});

test("a disk is held when a younger Node is deleted on which a pod has started with it", () => {
  const { body, ...rest } = pod("node-a");
  const { creationTimestamp } = REGISTERED_AGAIN;
  const started = { ...rest, body: { ...body, metadata: { ...body.metadata, creationTimestamp } } };
  const objects = [attachment("node-a", { byStock: true, nodeId: "node-a" }), csiNode("node-a", "node-a"), started];
  const scene = { objects, deleted: [holder({ metadata: REGISTERED_AGAIN })], power: "running", byFenceAgent: true };
  expect(play({ ...scene, canHold: true, policy: { mode: "guard", repairs: ["hold"] } })).toEqual(CHANGE);
});
