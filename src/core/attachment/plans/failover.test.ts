import { expect, test } from "vitest";
import {
  attachment,
  csiNode,
  holder,
  node,
  pod,
  pv,
  REGISTERED_AGAIN,
  START_MS,
  uniqueName,
} from "../../../../test/support/objects.ts";
import { play } from "../../../../test/support/scene.ts";

const attached = attachment("node-a");
const running = [attached, holder(), pod("node-a")];
const tainted = holder({ taint: "mooring" });
const replacement = [node("node-a", { machine: "new", metadata: REGISTERED_AGAIN }), csiNode("node-a", "i-new")];
const TAINT = ["taint node-a (machine-off)"];
const DELETE_POD = ["delete-pod node-a (machine-off)"];
const tolerating = (toleration) => [attached, tainted, pod("node-a", { tolerations: [toleration] })];
const sharing = (other) => [attached, pod("node-a"), holder({ attached: [uniqueName(), other] })];
const ignored = { driver: "ebs.csi.aws.com", handle: "vol-2" };
const GUARD = { mode: "guard", onlyDrivers: ["ebs.csi.aws.com"] };
const unready = [attached, holder({ ready: false }), pod("node-a")];
const TAINT_REFUSED = { "node-a": { retries: { taint: { failures: 1, atMs: START_MS + 30_000, reason: "denied" } } } };

test.each([
  ["the taint comes first, without waiting for NotReady", { objects: running }, TAINT],
  ["then the pod is deleted", { objects: [attached, tainted, pod("node-a")] }, DELETE_POD],
  [
    "then the volume is released",
    { objects: [attached, tainted] },
    ["withdraw node-a (machine-off)", "delete node-a (machine-off)"],
  ],
  [
    "an operator's taint serves as well",
    { objects: [attached, holder({ taint: "theirs" }), pod("node-a")] },
    DELETE_POD,
  ],
  ["a refused taint leaves the pod while the Node says Ready", { objects: running, states: TAINT_REFUSED }, []],
  ["but not once the scheduler shuns the node", { objects: unready, states: TAINT_REFUSED }, DELETE_POD],
  ["which still takes a machine that is off", { objects: unready, states: TAINT_REFUSED, power: "running" }, []],
  ["and a fresh reading", { objects: unready, states: TAINT_REFUSED, powerAgeMs: 9_000 }, []],
  ["a deleted Node needs none", { objects: [attached, pod("node-a")] }, DELETE_POD],
  ["a late Lease on a running machine changes nothing", { objects: running, power: "running" }, []],
  ["nor on a hibernated one", { objects: running, power: "suspended" }, []],
  ["a renewed Lease outweighs the provider", { objects: running, silentMs: 1_000 }, []],
  ["the taint needs a fresh reading", { objects: running, powerAgeMs: 9_000 }, []],
  ["so does the deletion", { objects: [attached, tainted, pod("node-a")], powerAgeMs: 9_000 }, []],
  [
    "a machine started in the middle keeps its pod",
    { objects: [attached, tainted, pod("node-a")], power: "running" },
    [],
  ],
  ["a pod that tolerates the taint stays", { objects: tolerating({ operator: "Exists" }) }, []],
  [
    "but not one that does for a while",
    { objects: tolerating({ operator: "Exists", tolerationSeconds: 9 }) },
    DELETE_POD,
  ],
  ["a storm is slowed", { objects: running, failoverOpensInMs: 30_000 }, []],
  ["but never stopped", { objects: running, failoverOpensInMs: 30_000, afterMs: 30_000 }, TAINT],
  ["a terminated machine does not wait", { objects: running, failoverOpensInMs: 30_000, power: "terminated" }, TAINT],
  [
    "an ignored Node is left alone",
    { objects: [attached, holder({ annotations: { "mooring/ignore": "true" } }), pod("node-a")] },
    [],
  ],
  [
    "the machine that took the name keeps its pods and gets no taint",
    { objects: [attached, ...replacement, pod("node-a")] },
    ["delete node-a (machine-off)"],
  ],
  [
    "the old machine is not judged by its successor's Lease",
    { objects: [attached, ...replacement], silentMs: 0 },
    ["delete node-a (machine-off)"],
  ],
  ["a guard taints a node that has only its drivers' volumes", { objects: running, policy: GUARD }, TAINT],
  ["but not one that has another's", { objects: sharing("kubernetes.io/csi/other^disk"), policy: GUARD }, []],
  [
    "nor one that has a volume to be left alone",
    {
      objects: [
        ...sharing(uniqueName(ignored)),
        pv({ name: "ignored", disk: ignored, metadata: { annotations: { "mooring/ignore": "true" } } }),
        attachment("node-a", { disk: ignored, pvName: "ignored" }),
      ],
      policy: GUARD,
    },
    [],
  ],
  [
    "a detach that the driver has confirmed is finished although the machine runs again",
    {
      objects: [attachment("node-a", { deletedMinutesAgo: 0 }), holder({ attached: [] }), pod("node-a")],
      states: {
        "node-a": {
          phase: { name: "detach-confirmed" },
          release: { ground: "machine-off" },
          readings: { shows: "detached", fromCloud: true, firstEndedMs: 0, lastBeganMs: 0, elsewhere: [] },
        },
      },
      power: "running",
    },
    ["finish node-a (machine-off)"],
  ],
])("%s", (_name, scene, steps) => {
  expect(play({ power: "stopped", ...scene })).toEqual(steps);
});
