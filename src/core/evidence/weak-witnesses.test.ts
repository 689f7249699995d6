import { describe, expect, test } from "vitest";
import {
  attachment,
  csiNode,
  holder,
  node,
  nodeLease,
  pod,
  pv,
  REGISTERED_AGAIN,
  uniqueName,
} from "../../../test/support/objects.ts";
import { play, readings } from "../../../test/support/scene.ts";
import { GUARD_DEFAULTS } from "../../controller/process/options.ts";

test("a driver's listing does not free a disk whose old writer stays connected", () => {
  const disk = { driver: "csi.trident.netapp.io", handle: "vol-1" };
  const names = [uniqueName(disk)];
  const objects = [
    pv({ disk }),
    csiNode("node-a", "i-node-a", disk.driver),
    attachment("node-a", { disk }),
    holder({ ready: false, attached: names, inUse: names }),
  ];
  const states = { "node-a": { readings: readings("detached", 3_600_000, { fromCloud: false }) } };
  expect(play({ objects, states })).toEqual([]);
});

test("a new node ID does not take a volume that the kubelet lists with no pod to wait for it", () => {
  const objects = [attachment("node-a"), csiNode("node-a", "i-renamed"), holder({ attached: [] })];
  expect(play({ objects })).toEqual([]);
});

test("hibernation refutes the taint on a node whose ID has changed", () => {
  const vague = attachment("node-a", { annotations: { "mooring/system-uuid": "" } });
  const objects = [vague, csiNode("node-a", "i-renamed"), holder({ taint: "nodeshutdown" }), nodeLease("node-a")];
  expect(play({ objects, power: "suspended" })).not.toContain("delete node-a (operators-word)");
});

test("a guard does not take another machine's first boot for a reboot", () => {
  const booted = ({ body, ...rest }, bootID) => ({
    ...rest,
    body: { ...body, status: { ...body.status, nodeInfo: { ...body.status.nodeInfo, bootID } } },
  });
  const second = booted(node("node-a", { machine: "other", metadata: REGISTERED_AGAIN }), "second");
  const scene = { objects: [attachment("node-a", { byStock: true }), second], deleted: [booted(holder(), "first")] };
  expect(play({ ...scene, policy: GUARD_DEFAULTS, afterMs: 3_600_000 })).toEqual([]);
});

describe("the deleted Node of a machine that took the name", () => {
  const deleted = [node("node-a", { machine: "other", metadata: REGISTERED_AGAIN })];
  const given = [attachment("node-a"), csiNode("node-a", "i-other")];

  test("does not keep the old machine's volume by its Lease", () => {
    const objects = [...given, nodeLease("node-a")];
    expect(play({ objects, deleted, power: "terminated", silentMs: 1_000 })).toEqual(["delete node-a (machine-off)"]);
  });

  test("does not lose its pods to the old machine's power", () => {
    expect(play({ objects: [...given, pod("node-a")], deleted, power: "terminated" })).toEqual([]);
  });
});
