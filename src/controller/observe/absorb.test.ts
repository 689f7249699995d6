import { expect, test } from "vitest";
import { attachment, DISK, DRIVER, node, sha256 } from "../../../test/support/objects.ts";
import { identify, parseAttachment, parseNode } from "../../adapters/kube/parse.ts";
import { Cluster } from "../../core/facts/cluster.ts";
import { csiVolume } from "../../core/volumes/identity.ts";
import { Memories } from "../loop/memory.ts";
import { absorbListing } from "./absorb.ts";

const volume = csiVolume(DRIVER, DISK.handle);

function attachedToNodeA() {
  const cluster = new Cluster(sha256);
  const memories = new Memories();
  for (const { key, body } of [node("node-a"), node("node-b")]) cluster.setNode(key, parseNode(body, identify(body)));
  const { key, body } = attachment("node-a");
  cluster.setAttachment(key, parseAttachment(body, identify(body)));
  cluster.takeTouched();
  const lookedUp = [];
  const machineKey = ({ nodeName }) => lookedUp.push(nodeName) && `i-${nodeName}`;
  const absorb = (beganMs, nodeIds, asked = [volume.disk]) => {
    const read = () =>
      nodeIds ? { state: "found", holders: nodeIds.map((nodeId) => ({ nodeId })) } : { state: "unknown" };
    const listing = { beganMs, endedMs: beganMs + 100, fromCloud: true, read };
    const parts = { cluster, memories, coverage: { driver: DRIVER, machineKey } };
    return absorbListing(parts, listing, [volume], new Set(asked));
  };
  const memory = (nodeName) => memories.find(volume.disk)?.find(`${nodeName} ${volume.uniqueName}`);
  return { absorb, memory, state: (nodeName) => memory(nodeName).state, lookedUp };
}

test("a sweep that shows nothing odd wakes no disk", () => {
  expect(attachedToNodeA().absorb(0, ["i-node-a"], [])).toEqual([]);
});

test("a run of readings starts again when one disagrees, but not when one says nothing", () => {
  const { absorb, state } = attachedToNodeA();
  for (const [index, holders] of [[], ["i-node-a"], [], undefined, []].entries()) absorb(index * 1_000, holders);
  expect(state("node-a").readings).toMatchObject({ shows: "detached", firstEndedMs: 2_100, lastBeganMs: 4_000 });
});

test("a listing that began before our last call, or before a later listing, is no evidence", () => {
  const { absorb, memory, state } = attachedToNodeA();
  absorb(5_000, ["i-node-a"]);
  absorb(1_000, []);
  expect(state("node-a").readings.shows).toBe("attached");
  memory("node-a").apply({ type: "step-done", step: { kind: "attach" }, placement: {}, nowMs: 9_000 });
  absorb(8_000, []);
  expect(state("node-a").readings).toBeUndefined();
});

test("a holder that no object accounts for is an orphan until a listing lacks it", () => {
  const { absorb, state } = attachedToNodeA();
  absorb(0, ["i-node-a", "i-node-b"]);
  absorb(1_000, undefined);
  expect([state("node-a").orphan, state("node-b").orphan]).toMatchObject([undefined, { isKnown: true }]);
  absorb(2_000, ["i-node-a"]);
  expect(state("node-b").orphan).toBeUndefined();
});

test("reading one disk whose holder is on record does not go through the whole cluster", () => {
  const { absorb, lookedUp } = attachedToNodeA();
  absorb(0, ["i-node-a"]);
  expect(lookedUp).toEqual([]);
});
