import fc from "fast-check";
import { expect, test } from "vitest";
import {
  attachment,
  claim,
  csiNode,
  holder,
  nodeLease,
  pod,
  pv,
  START_MS,
  sha256,
} from "../../../test/support/objects.ts";
import { CONTROLLER_DEFAULTS } from "../../controller/process/options.ts";
import { decide } from "../../core/attachment/decide.ts";
import { INITIAL_STATE } from "../../core/attachment/state.ts";
import { Cluster } from "../../core/facts/cluster.ts";
import { gather } from "../../core/facts/gather.ts";
import { needsItsVolumes } from "../../core/facts/wants.ts";
import { mirrorInto } from "./mirrors.ts";
import { identify, parseAttachment, parseCsiDriver, parseCsiNode, parseNode, parsePod } from "./parse.ts";

const parse = (parser, body) => parser(body, identify(body));

const SAMPLES = [
  pod("node-a", { tolerations: [{ operator: "Exists" }] }),
  claim(),
  pv({ metadata: { annotations: { "mooring/holder": "{}", "mooring/abandoned-attach": "node-b" } } }),
  pv({ name: "fc", source: { fc: { targetWWNs: ["5a"], lun: 1 } } }),
  pv({ name: "pd", source: { gcePersistentDisk: { pdName: "data", partition: 1 } } }),
  holder({ taint: "mooring" }),
  csiNode("node-a"),
  nodeLease("node-a"),
  attachment("node-a", { attachError: "no", annotations: { "mooring/waiting-since": "2026-01-01T00:00:00Z x" } }),
];

/** Follows the choices down into the value, and puts `odd` where they end. */
function damaged(value, [choice, ...rest], odd) {
  const keys = typeof value === "object" && value !== null ? Object.keys(value) : [];
  if (choice === undefined || keys.length === 0) return odd;
  const key = keys[choice % keys.length];
  return Object.assign(Array.isArray(value) ? [...value] : { ...value }, { [key]: damaged(value[key], rest, odd) });
}

test("no odd field in any object makes parsing, deciding or explaining throw", () => {
  const ignore = () => undefined;
  const situation = { nowMs: START_MS, policy: CONTROLLER_DEFAULTS, drivers: new Map(), awaitsDriver: false };
  const check = (victim, path, odd) => {
    const cluster = new Cluster(sha256);
    const mirrors = mirrorInto(cluster, { nowMs: () => START_MS, changed: ignore, heard: ignore, nodeChanged: ignore });
    for (const sample of SAMPLES) {
      mirrors[sample.resource].watched("ADDED", sample === victim ? damaged(sample.body, path, odd) : sample.body);
    }
    const decisions = cluster
      .takeTouched()
      .map((disk) => decide(gather(cluster, disk), () => INITIAL_STATE, situation));
    for (const pending of decisions.flatMap(({ pendingFindings }) => pendingFindings))
      expect(pending.finding().summary).not.toBe("");
    expect(decisions).not.toEqual([]);
  };
  const path = fc.array(fc.nat(), { minLength: 1, maxLength: 6 });
  const odd = fc.jsonValue({ maxDepth: 2 });
  fc.assert(fc.property(fc.constantFrom(...SAMPLES), path, odd, check), { seed: 1, numRuns: 1_500 });
});

const states = (...names) => names.map((name) => ({ state: { [name]: {} } }));

test.each([
  [false, { phase: "Running", containerStatuses: states("terminated") }, true],
  [false, { phase: "Failed", containerStatuses: states("running") }, false],
  [true, { phase: "Pending" }, false],
  [true, { phase: "Running", containerStatuses: states("waiting", "terminated") }, false],
  [true, { phase: "Running", containerStatuses: states("terminated", "running") }, true],
  [true, { phase: "Pending", initContainerStatuses: states("running") }, true],
  [true, { phase: "Running", ephemeralContainerStatuses: states("running") }, true],
  [true, { phase: "Running", containerStatuses: [{ state: {} }] }, true],
])("a pod that is deleting (%s) with the status %j needs its volumes: %s", (deleting, status, expected) => {
  expect(needsItsVolumes(parse(parsePod, { ...pod("node-a", { deleting }).body, status }))).toBe(expected);
});

test("a generic ephemeral volume's claim is named after its pod", () => {
  const body = { metadata: { namespace: "shop", name: "db" }, spec: { volumes: [{ name: "scratch", ephemeral: {} }] } };
  expect(parse(parsePod, body).claims).toEqual([{ key: "shop/db-scratch", ephemeral: true, readOnly: false }]);
});

test.each([
  [{ operator: "Exists" }, true],
  [{ operator: "Exists", key: "node.kubernetes.io/out-of-service", effect: "NoExecute" }, true],
  [{ operator: "Exists", effect: "NoSchedule" }, false],
  [{ operator: "Exists", key: "node.kubernetes.io/unreachable" }, false],
  [{ operator: "Exists", tolerationSeconds: 0 }, false],
  [{ key: "node.kubernetes.io/out-of-service", value: "nodeshutdown" }, false],
])("%j tolerates our taint for ever: %s", (toleration, expected) => {
  expect(parse(parsePod, pod("node-a", { tolerations: [toleration] }).body).toleratesOutOfService).toBe(expected);
});

test("a Node is managed with any value of the annotation, and ready only when it says True", () => {
  const annotations = { "volumes.kubernetes.io/controller-managed-attach-detach": "false" };
  expect(parse(parseNode, { metadata: { annotations } })).toMatchObject({ managed: true, ready: false });
  expect(parse(parseNode, { metadata: {} }).managed).toBe(false);
});

test("an empty node ID, which to a driver means every node, is no ID", () => {
  expect(parse(parseCsiNode, csiNode("node-a", "").body).nodeIds.size).toBe(0);
  expect(parse(parseAttachment, attachment("node-a", { nodeId: "" }).body).nodeId).toBeUndefined();
});

test("a VolumeAttachment with both sources has neither", () => {
  const source = { persistentVolumeName: "data", inlineVolumeSpec: { csi: { driver: "d", volumeHandle: "h" } } };
  expect(parse(parseAttachment, { spec: { source } })).toMatchObject({ pvName: undefined, inline: undefined });
});

test("only an explicit false stops a driver from attaching", () => {
  const required = (spec) => parse(parseCsiDriver, { spec }).attachRequired;
  expect([required({}), required({ attachRequired: true }), required({ attachRequired: false })]).toEqual([
    true,
    true,
    false,
  ]);
});
