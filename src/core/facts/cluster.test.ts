import { expect, test } from "vitest";
import {
  attachment,
  claim,
  DRIVER,
  holder,
  node,
  pod,
  pv,
  REGISTERED_AGAIN,
  sha256,
  uniqueName,
} from "../../../test/support/objects.ts";
import { identify, parseAttachment, parseClaim, parseNode, parsePod, parsePv } from "../../adapters/kube/parse.ts";
import { Cluster } from "./cluster.ts";
import { gather } from "./gather.ts";

const OTHER = { driver: DRIVER, handle: "vol-2" };
const SETTERS = {
  pods: ["setPod", parsePod],
  nodes: ["setNode", parseNode],
  persistentvolumes: ["setPv", parsePv],
  persistentvolumeclaims: ["setClaim", parseClaim],
  volumeattachments: ["setAttachment", parseAttachment],
};

const factsOf = ({ resource, body }) => SETTERS[resource][1](body, identify(body));

function change(cluster, ...objects) {
  for (const object of objects) cluster[SETTERS[object.resource][0]](object.key, factsOf(object));
  return cluster.takeTouched();
}

function clusterOf(...objects) {
  const cluster = new Cluster(sha256);
  change(cluster, ...objects);
  return cluster;
}

const holdersOf = (cluster, disk) =>
  gather(cluster, uniqueName(disk)).placements.flatMap((placement) =>
    placement.attachment ? [placement.nodeName] : [],
  );

test("a change touches only its own disks", () => {
  const cluster = clusterOf(pv(), claim(), pv({ name: "other", disk: OTHER }), claim("other"), holder());
  expect(change(cluster, pod("node-a", { claimName: "other" }))).toEqual([uniqueName(OTHER)]);
  expect(change(cluster, holder())).toEqual([]);
  expect(change(cluster, holder({ inUse: [] }))).toEqual([uniqueName()]);
});

test("a claim that binds after its pod appeared wakes the disk", () => {
  const cluster = clusterOf(pv(), pod("node-a"));
  expect(gather(cluster, uniqueName()).placements).toEqual([]);
  expect(change(cluster, claim())).toEqual([uniqueName()]);
  expect(gather(cluster, uniqueName()).placements[0].wants).toHaveLength(1);
});

test("an attachment is not taken for the disk of a PV that was made again under its PV's name", () => {
  const cluster = clusterOf(pv({ disk: OTHER }), attachment("node-a", { byStock: true }));
  expect(holdersOf(cluster, OTHER)).toEqual([]);
});

test.each([
  ["its record", [attachment("node-a")]],
  ["its Node's lists", [attachment("node-a", { byStock: true }), holder()]],
  [
    "a new PV that is wanted",
    [attachment("node-a", { byStock: true }), pv({ name: "new" }), claim("new"), pod("node-b", { claimName: "new" })],
  ],
])("an attachment whose PV is gone is recognised by %s", (_name, objects) => {
  expect(holdersOf(clusterOf(...objects))).toEqual(["node-a"]);
});

test("an earlier Node's final state does not stand in for one that was missed", () => {
  const cluster = clusterOf(attachment("node-a"), node("node-a"));
  cluster.setNode("node-a", undefined);
  cluster.setFinalState(factsOf(node("node-a")));
  expect(cluster.nodeView("node-a").finalState).toBeDefined();
  change(cluster, holder({ metadata: REGISTERED_AGAIN }));
  cluster.setNode("node-a", undefined);
  expect(cluster.nodeView("node-a").finalState).toBeUndefined();
});
