import { expect, test } from "vitest";
import {
  attachment,
  DRIVER,
  holder,
  node,
  REGISTERED_AGAIN,
  sha256,
  withBasics,
} from "../../../test/support/objects.ts";
import { mirrorInto } from "../../adapters/kube/mirrors.ts";
import { Cluster } from "../facts/cluster.ts";
import { gather } from "../facts/gather.ts";
import { isAddressedToPresentNode } from "./machine.ts";

test.each([
  ["is the successor's if it was still attaching when the old Node went", false, true],
  ["may be the old machine's if only its entry had been withdrawn", true, false],
])("a disk under a node's name %s", (_name, wasAttached, isSuccessors) => {
  const cluster = new Cluster(sha256);
  const ignore = () => {};
  const mirrors = mirrorInto(cluster, { nowMs: () => 0, changed: ignore, heard: ignore, nodeChanged: ignore });
  let version = 0;
  const send = (type, { resource, body }) =>
    mirrors[resource].watched(type, { ...body, metadata: { ...body.metadata, resourceVersion: `${++version}` } });
  const byName = (attached) => attachment("node-a", { byStock: true, nodeId: "node-a", attached });
  for (const object of withBasics([byName(wasAttached), node("node-a")])) send("ADDED", object);
  send("DELETED", node("node-a"));
  send("ADDED", holder({ machine: "second", metadata: REGISTERED_AGAIN }));
  const metadata = { name: "node-a", ownerReferences: [{ kind: "Node", uid: REGISTERED_AGAIN.uid }] };
  send("ADDED", { resource: "csinodes", body: { metadata, spec: { drivers: [{ name: DRIVER, nodeID: "node-a" }] } } });
  send("MODIFIED", byName(true));
  const placements = [...cluster.takeTouched()].flatMap((disk) => gather(cluster, disk).placements);
  expect(placements.filter((one) => one.attachment).map(isAddressedToPresentNode)).toEqual([isSuccessors]);
});
