import { expect, test } from "vitest";
import { edit } from "../../../test/support/doctor/objects.ts";
import { attachment, DISK, holder, minutesAgo, node, START_MS, uniqueName } from "../../../test/support/objects.ts";
import { play } from "../../../test/support/scene.ts";

function saying(report) {
  const whole = { version: 1, bootID: "boot-1", at: minutesAgo(0), ...report };
  return { annotations: { "mooring/mounts": JSON.stringify(whole) } };
}

const booted = (object) => edit(object, { status: { nodeInfo: { bootID: "boot-1" } } });
const MOUNTED = { mounted: [uniqueName()] };
const WITHDRAWN = "withdraw node-a (unmounted)";

test.each([
  ["stays while its agent reports it mounted", MOUNTED, []],
  ["stays however old that report is", { ...MOUNTED, at: minutesAgo(600), until: minutesAgo(590) }, []],
  ["goes once the report is retracted", { mounted: [] }, [WITHDRAWN, "delete node-a (unmounted)"]],
  ["goes once the machine has rebooted", { ...MOUNTED, bootID: "boot-0" }, [WITHDRAWN, "delete node-a (unmounted)"]],
])("a volume that the kubelet does not list %s", (_name, report, steps) => {
  expect(play({ objects: [attachment("node-a"), booted(holder({ inUse: [], ...saying(report) }))] })).toEqual(steps);
});

const IDLE = { idle: [DISK.handle] };
const orphan = {
  nodeId: "i-node-a",
  isKnown: true,
  fromCloud: true,
  lastBeganMs: START_MS,
  firstEndedMs: START_MS - 120_000,
};

test.each([
  ["is freed when its agent finds the disk idle", IDLE, {}, ["create node-a (unmounted)"]],
  ["stays if the report only fails to mention it", {}, {}, []],
  ["stays if the idle disk is another", { idle: ["another"] }, {}, []],
  ["stays if the report is over a minute old", { ...IDLE, at: minutesAgo(1.1) }, {}, []],
  ["stays if the report is dated ahead", { ...IDLE, at: minutesAgo(-1.1) }, {}, []],
  ["stays if the report is from an earlier boot", { ...IDLE, bootID: "boot-0" }, {}, []],
  ["stays if the kubelet lists it", IDLE, { inUse: [uniqueName()] }, []],
  ["stays if the Node is unready", IDLE, { ready: false }, []],
])("an orphan on a running machine %s", (_name, report, options, steps) => {
  const objects = [booted(node("node-a", { ...options, ...saying(report) }))];
  expect(play({ objects, states: { "node-a": { orphan } }, power: "running", silentMs: 0 })).toEqual(steps);
});
