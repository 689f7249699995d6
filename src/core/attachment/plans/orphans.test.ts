import { expect, test } from "vitest";
import { attachment, holder, node, pod, pv, START_MS, uniqueName } from "../../../../test/support/objects.ts";
import { play, readings } from "../../../../test/support/scene.ts";

const MINUTE = 60_000;
const SIGHTING = { nodeId: "i-node-a", isKnown: true, fromCloud: true, lastBeganMs: START_MS };
const orphan = (seenForMs, others = {}, nodeName = "node-a") => ({
  [nodeName]: { orphan: { ...SIGHTING, firstEndedMs: START_MS - seenForMs, ...others } },
});
const live = { power: "running", silentMs: 0 };
const freeing = { ...live, policy: { freeOrphans: true } };
const FREED = ["create node-a (machine-off)"];
const nodeless = { objects: [], states: orphan(2 * MINUTE, { isKnown: false }, "orphan-i-node-a") };
const recorded = attachment("node-a", {
  attached: false,
  annotations: { "mooring/orphan": "true", "mooring/offered": "true" },
});

test.each([
  ["an orphan on a machine that is off is first given a record", {}, FREED],
  ["which is then deleted", { objects: [node("node-a"), recorded], states: {} }, ["delete node-a (machine-off)"]],
  ["unless the machine has started since", { objects: [node("node-a"), recorded], states: {}, ...live }, []],
  ["it must be two minutes old", { states: orphan(2 * MINUTE - 1) }, []],
  [
    "by the provider's attach time, where there is one",
    { states: orphan(5_000, { sinceMs: START_MS - 9 * MINUTE }) },
    FREED,
  ],
  ["it must be seen twice", { states: orphan(0, { sinceMs: START_MS - 9 * MINUTE }) }, []],
  ["it must be seen at that age", { states: orphan(5_000), afterMs: 9 * MINUTE }, []],
  ["nothing may be pending", { states: orphan(2 * MINUTE, { pending: true }) }, []],
  ["a hibernated machine keeps it", { power: "suspended" }, []],
  ["so does one that is not found", { power: "not-found" }, []],
  ["a live machine keeps it, since a person may have mounted it", live, []],
  ["unless a kubelet's word is declared enough", freeing, ["create node-a (unmounted)"]],
  ["and the kubelet does not list it", { ...freeing, objects: [holder({ attached: [] })] }, []],
  ["and is ready", { ...freeing, objects: [node("node-a", { ready: false })] }, []],
  ["and renews its Lease", { ...freeing, silentMs: MINUTE }, []],
  ["another cluster's machine keeps it", nodeless, []],
  [
    "a machine with no Node is ours by its tag",
    { ...nodeless, tagged: true },
    ["create orphan-i-node-a (machine-off)"],
  ],
  [
    "an ignored PV's stays",
    { objects: [node("node-a"), pv({ metadata: { annotations: { "mooring/ignore": "true" } } })] },
    [],
  ],
  ["no other node gets the disk meanwhile", { ...live, objects: [node("node-a"), pod("node-b")] }, []],
  ["a pod on that machine simply gets it", { ...live, objects: [node("node-a"), pod("node-a")] }, ["create node-a"]],
  [
    "another attacher is given no record that it would attach while a second machine has the disk",
    {
      external: true,
      objects: [node("node-a"), attachment("node-b"), node("node-b", { attached: [uniqueName()] }), pod("node-b")],
    },
    [],
  ],
  ["a guard frees it too", { policy: { mode: "guard" } }, FREED],
  ["if it is allowed to", { policy: { mode: "guard", repairs: ["failover", "release", "finish", "phantoms"] } }, []],
])("%s", (_name, scene, steps) => {
  expect(play({ objects: [node("node-a")], states: orphan(2 * MINUTE), power: "stopped", ...scene })).toEqual(steps);
});

const leaving = attachment("node-a", {
  attached: false,
  deletedMinutesAgo: 1,
  annotations: { "mooring/orphan": "true", "mooring/offered": "true", "mooring/released": "unmounted " },
});
const stillThere = { readings: readings("attached", 0) };
const falseOk = { phase: { name: "detach-confirmed" }, lastCall: { kind: "detach", endedMs: START_MS - 11_000 } };

test.each([
  [
    "after a driver's false OK",
    { objects: [node("node-a"), leaving], states: { "node-a": { ...stillThere, ...falseOk } } },
  ],
  [
    "beside another attacher, for a pod on that node",
    {
      external: true,
      objects: [
        node("node-a", { taint: "mooring" }),
        leaving,
        pod("node-a", { state: "starting", tolerations: [{ operator: "Exists" }] }),
      ],
      states: { "node-a": stillThere },
    },
  ],
])("a detach %s rests on a fresh reading of the power", (_name, scene) => {
  const detaches = (powerAgeMs) =>
    play({ ...scene, power: "stopped", powerAgeMs }).filter((step) => /detach/.test(step));
  expect([detaches(0), detaches(8_000)]).toEqual([["provider-detach i-node-a (machine-off)"], []]);
});
