// These formats are stored in users' clusters. A failure here means that an upgrade would lose them.
import { expect, test } from "vitest";
import {
  abandonedChanges,
  holderChanges,
  isIgnored,
  isOwnTaint,
  readAbandoned,
  readHolder,
  readRecord,
  recordChanges,
} from "./records.ts";

const machine = { nodeUid: "3f1c", providerId: "aws:///eu-west-1a/i-0abc", systemUuid: "ec2a" };

test("a VolumeAttachment's record", () => {
  const stored = {
    "mooring/volume-handle": "vol-1",
    "mooring/publish-secret": "storage/keys",
    "mooring/claim": "shop/orders",
    "mooring/node-uid": "3f1c",
    "mooring/provider-id": "aws:///eu-west-1a/i-0abc",
    "mooring/system-uuid": "ec2a",
    "mooring/offered": "true",
    "mooring/released": "machine-off 7b9e",
    "mooring/orphan": "true",
    "mooring/written": "true",
    "mooring/machine-assumed": "true",
    "mooring/waiting-since": "2026-01-02T03:04:05.678Z node-gone",
    "mooring/node-is-off": "true",
  };
  const record = {
    handle: "vol-1",
    secret: "storage/keys",
    claim: "shop/orders",
    machine,
    offered: true,
    released: { ground: "machine-off", bootId: "7b9e" },
    orphan: true,
    written: true,
    assumed: true,
    waiting: { sinceMs: Date.UTC(2026, 0, 2, 3, 4, 5, 678), waitReason: "node-gone" },
    nodeIsOff: true,
  };
  expect(recordChanges(record)).toEqual(stored);
  expect(readRecord(stored)).toEqual(record);
});

test("a change touches only the fields that it has", () => {
  expect(recordChanges({ waiting: undefined, nodeIsOff: false })).toEqual({
    "mooring/waiting-since": null,
    "mooring/node-is-off": null,
  });
});

test.each(["yesterday node-gone", "2026-01-02T03:04:05Z", ""])("the mark %j starts no timer", (value) => {
  expect(readRecord({ "mooring/waiting-since": value }).waiting).toBeUndefined();
});

test.each(["false", "no", ""])("%j is neither an operator's word nor a request to ignore", (value) => {
  expect(readRecord({ "mooring/node-is-off": value }).nodeIsOff).toBe(false);
  expect(isIgnored({ "mooring/ignore": value })).toBe(false);
});

test("a PV's holder", () => {
  const stored = {
    "mooring/holder": '{"node":"node-a","nodeUID":"3f1c","providerID":"aws:///eu-west-1a/i-0abc","systemUUID":"ec2a"}',
  };
  expect(holderChanges({ nodeName: "node-a", machine })).toEqual(stored);
  expect(readHolder(stored)).toEqual({ nodeName: "node-a", machine });
  expect(holderChanges(undefined)).toEqual({ "mooring/holder": null });
});

test.each(["{", "null", "[]", "node-a"])("the unreadable holder %j still holds", (value) => {
  expect(readHolder({ "mooring/holder": value })).toBeDefined();
});

test("a PV's abandoned attaches", () => {
  expect(abandonedChanges(["node-a", "node-b"])).toEqual({ "mooring/abandoned-attach": "node-a,node-b" });
  expect(abandonedChanges([])).toEqual({ "mooring/abandoned-attach": null });
  expect(readAbandoned({ "mooring/abandoned-attach": "node-a, node-b," })).toEqual(["node-a", "node-b"]);
});

test("our taint", () => {
  expect(isOwnTaint({ key: "node.kubernetes.io/out-of-service", value: "mooring" })).toBe(true);
  expect(isOwnTaint({ key: "node.kubernetes.io/out-of-service", value: "nodeshutdown" })).toBe(false);
  expect(isOwnTaint({ key: "dedicated", value: "mooring" })).toBe(false);
});
