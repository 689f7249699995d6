import { expect, test } from "vitest";
import { attachment, csiNode, holder, node, pod, pv, REGISTERED_AGAIN } from "../../../../test/support/objects.ts";
import { play, readings } from "../../../../test/support/scene.ts";

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const attached = attachment("node-a", { byStock: true });
const dangling = { objects: [attached, node("node-a")], afterMs: MINUTE };
const stuck = attachment("node-a", { byStock: true, deletedMinutesAgo: 5, detachError: "the driver fails" });
const seen = (shows, spanMs, others) => ({ "node-a": { readings: readings(shows, spanMs, others) } });
const leftover = { objects: [stuck], power: "stopped" };
const inUse = [attached, holder(), pod("node-a")];
const other = { driver: "other.example.com", handle: "disk" };

test.each([
  ["it attaches nothing", { objects: [node("node-a"), pod("node-a")] }, []],
  ["it never adds an entry", { objects: [attached, node("node-a"), pod("node-a")], afterMs: HOUR }, []],
  ["it deletes what both lists have lacked for a minute", dangling, ["delete node-a (unmounted)"]],
  ["but no sooner", { ...dangling, afterMs: MINUTE - 1 }, []],
  ["not what is reported", { objects: [attached, holder({ inUse: [] })], afterMs: HOUR }, []],
  ["not what is in use", { objects: [attached, holder({ attached: [] })], afterMs: HOUR }, []],
  ["not because the Node is gone", { objects: [attached], afterMs: HOUR }, []],
  [
    "not while its attacher may have an attach on the way",
    { ...dangling, objects: [attachment("node-a", { byStock: true, attached: false }), node("node-a")] },
    [],
  ],
  [
    "it collects what the deletion of a machine leaves",
    { objects: [attached], power: "terminated" },
    ["delete node-a (machine-off)"],
  ],
  [
    "it taints for a volume in use even when the pod has gone",
    { objects: [attached, holder()], power: "stopped" },
    ["taint node-a (machine-off)"],
  ],
  [
    "it releases without tainting when it may not taint",
    { objects: [attached, holder()], power: "stopped", policy: { repairs: ["release"] } },
    ["delete node-a (machine-off)"],
  ],
  [
    "it does not judge a machine by the power of a later one with its name",
    {
      objects: [
        pv({ disk: other }),
        attachment("node-a", { disk: other, nodeId: "node-a", byStock: true }),
        csiNode("node-a", "node-a", other.driver),
        node("node-a", { ready: false, metadata: REGISTERED_AGAIN }),
      ],
      power: "stopped",
    },
    [],
  ],
  [
    "it detaches through the provider when the driver will not",
    { ...leftover, states: seen("attached", 0) },
    ["provider-detach i-node-a (machine-off)"],
  ],
  ["but not without a ground", { ...leftover, states: seen("attached", 0), power: "running" }, []],
  ["nor twice at once", { ...leftover, states: seen("attached", 0, { pending: true }) }, []],
  [
    "it removes the finalizer when two readings show the disk gone",
    { ...leftover, states: seen("detached", 5_000) },
    ["finish node-a (already-free)"],
  ],
  ["not on one", { ...leftover, states: seen("detached", 0) }, []],
  ["not because the machine is off", { ...leftover, afterMs: HOUR }, []],
  ["not because the disk is not found", { ...leftover, states: seen("unlisted", HOUR) }, []],
  ["it has a phantom attached again", { objects: inUse, states: seen("detached", MINUTE) }, ["mark-unattached node-a"]],
  [
    "unless the disk is elsewhere",
    {
      objects: inUse,
      states: { "node-a": { readings: readings("detached", MINUTE, { elsewhere: ["i-b"] }), seenElsewhere: true } },
    },
    [],
  ],
  ["a dry run releases nothing", { ...dangling, policy: { repairs: [] } }, []],
  ["and taints nothing", { objects: inUse, power: "stopped", policy: { repairs: [] } }, []],
  ["it keeps to its drivers", { ...dangling, policy: { onlyDrivers: ["other"] } }, []],
  ["and to its nodes", { ...dangling, policy: { selectsNode: () => false } }, []],
])("%s", (_name, scene, steps) => {
  expect(play({ ...scene, policy: { mode: "guard", ...scene.policy } })).toEqual(steps);
});
