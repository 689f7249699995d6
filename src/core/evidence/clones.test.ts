import { expect, test } from "vitest";
import { attachment, csiNode, DRIVER, holder, node, pod, REGISTERED_AGAIN } from "../../../test/support/objects.ts";
import { play } from "../../../test/support/scene.ts";
import { GUARD_DEFAULTS } from "../../controller/process/options.ts";
import { withReading } from "./readings.ts";

/** node-a's volume was given to an earlier Node with the same systemUUID. The present one has booted afresh. */
const secondNode = (ready = true, taint = "") => {
  const { body, ...rest } = node("node-a", { metadata: REGISTERED_AGAIN, ready, taint });
  const status = { ...(body.status as object), nodeInfo: { systemUUID: "uuid-node-a", bootID: "second" } };
  return { ...rest, body: { ...body, status } };
};
const NEW_ID = csiNode("node-a", "i-clone");
const NO_ID_YET = csiNode("node-a", "i-node-a", "another.example.com");
const STARTING = pod("node-a", { state: "starting" });

test.for([
  ["another node ID", NEW_ID],
  ["no node ID yet", NO_ID_YET],
] as const)("a new Node with the old systemUUID and %s does not speak for the old machine", ([, id]) => {
  const given = [attachment("node-a"), id];
  expect(play({ objects: [...given, secondNode()] }), "its empty list").toEqual([]);
  expect(play({ objects: [...given, secondNode(), STARTING] }), "its pods").toEqual([]);
  const byPower = { power: "stopped", byFenceAgent: true } as const;
  expect(play({ objects: [...given, secondNode(false)], ...byPower }), "its power").toEqual([]);
  const annotations = { "mooring/offered": "true", "mooring/released": "operators-word first" };
  const halfReleased = attachment("node-a", { annotations, deletedMinutesAgo: 1 });
  expect(play({ objects: [halfReleased, id, secondNode()] }), "its boot").toEqual([]);
});

test("with the old node ID it is the old machine", () => {
  expect(play({ objects: [attachment("node-a"), secondNode(), STARTING] })).toEqual(["mark-unattached node-a"]);
});

test("an operator's word frees the old machine's volume", () => {
  const marked = attachment("node-a", { annotations: { "mooring/node-is-off": "true" } });
  expect(play({ objects: [marked, NEW_ID, secondNode()] })).toEqual(["delete node-a (operators-word)"]);
});

test("a disk that is listed under the new node ID has not left, as it may be the old machine after all", () => {
  const machine = { nodeUid: "first", providerId: "", systemUuid: "same" };
  const placement = {
    volume: { driver: DRIVER },
    attachment: { nodeId: "old", attached: true, record: { machine } },
    pods: [],
    nodeView: {
      node: { uid: "second", machine: { ...machine, nodeUid: "second" } },
      csiNode: { nodeIds: new Map([[DRIVER, "new"]]) },
    },
  };
  const listing = { beganMs: 0, endedMs: 1, read: () => ({ state: "found", holders: [{ nodeId: "new" }] }) };
  expect(withReading(undefined, placement, listing).shows).toBe("attached");
});

test("a taint on what may be a clone says nothing of the old machine", () => {
  const scene = { objects: [attachment("node-a"), NO_ID_YET, secondNode(false, "nodeshutdown")] };
  expect(play(scene)).toEqual([]);
});

test("a guard does not believe the list of what may be a clone", () => {
  const { body, ...rest } = holder();
  const status = { ...(body.status as object), nodeInfo: { systemUUID: "uuid-node-a", bootID: "first" } };
  const objects = [attachment("node-a", { byStock: true }), NO_ID_YET, secondNode()];
  const deleted = [{ ...rest, body: { ...body, status } }];
  expect(play({ objects, deleted, policy: GUARD_DEFAULTS, afterMs: 3_600_000 })).toEqual([]);
});

test("a taint on a Node that has passed to another machine says nothing of the old one", () => {
  const passedOn = holder({ machine: "second", taint: "nodeshutdown" });
  expect(play({ objects: [attachment("node-a"), NEW_ID, passedOn] })).toEqual(["withdraw node-a"]);
});

test.for([
  ["another node ID", NEW_ID, false],
  ["no node ID yet", NO_ID_YET, false],
  ["the saved node ID", csiNode("node-a"), true],
] as const)("with no record, a younger Node with a copy of the entry and %s", ([, id, isBelieved]) => {
  const lastStep = (options) => {
    const younger = holder({ metadata: REGISTERED_AGAIN, ...options });
    return play({ objects: [attachment("node-a", { byStock: true }), id, younger] }).at(-1);
  };
  const releases = [
    lastStep({ ready: false, taint: "nodeshutdown" }) === "delete node-a (operators-word)",
    lastStep({ inUse: [] }) === "delete node-a (unmounted)",
  ];
  // Even on the same machine, its kubelet started before the entry was copied.
  expect(releases).toEqual([isBelieved, false]);
});

test("with no record, a pod that started on a younger Node keeps its disk when the driver changes its IDs", () => {
  const running = pod("node-a");
  const { creationTimestamp } = REGISTERED_AGAIN;
  const objects = [
    attachment("node-a", { byStock: true }),
    NEW_ID,
    holder({ metadata: REGISTERED_AGAIN }),
    { ...running, body: { ...running.body, metadata: { ...running.body.metadata, creationTimestamp } } },
  ];
  expect(play({ objects })).toEqual([]);
});

test("with no record, a fence agent's word on a younger Node's machine frees nothing once that Node is deleted", () => {
  const deleted = [holder({ metadata: REGISTERED_AGAIN, ready: false })];
  const scene = { objects: [attachment("node-a", { byStock: true }), NEW_ID], deleted, afterMs: 60_000 };
  expect(play({ ...scene, power: "stopped", byFenceAgent: true })).toEqual([]);
});
