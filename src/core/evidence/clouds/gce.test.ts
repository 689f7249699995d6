import { expect, test } from "vitest";
import { GCE_COVERAGE, gceDisk, gcePower, instanceSide, parseResource } from "./gce.ts";

const LINK = "https://www.googleapis.com/compute/v1/";
const A = "projects/shop/zones/z-a/instances/a";
const B = "projects/shop/zones/z-b/instances/b";

test.each([
  ["gce://shop/z-a/a", "", A],
  ["gce://shop/z-a/a", A, A],
  ["", A, A],
  ["gce://example.com:shop/z-a/a", "", "projects/example.com:shop/zones/z-a/instances/a"],
  ["gce://../z-a/a", "", undefined],
  ["gce://shop/z-a/a?x=1", "", undefined],
  ["aws:///eu-west-1a/i-0123456789abcdef0", "", undefined],
  ["", "a", undefined],
])("providerID %j with node ID %j is the machine %s", (providerId, nodeId, expected) => {
  expect(GCE_COVERAGE.machineKey({ nodeName: "a", providerId, nodeId })).toBe(expected);
});

test.each([
  ["RUNNING", "running"],
  ["TERMINATED", "stopped"],
  ["STOPPED", "stopped"],
  ["SUSPENDED", "suspended"],
  ...["REPAIRING", "STAGING", "PROVISIONING", "PENDING_STOP", "STOPPING", ""].map((s) => [s, "unknown"]),
  ["SUSPENDING", "suspended"],
])("an instance that is %j is %s", (status, power) => expect(gcePower({ status }, "c").power).toBe(power));

test.each([
  [{ "goog-k8s-cluster-name": "a-example" }, true],
  [{ "k8s-io-cluster-name": "a-example" }, true],
  [{ "kubernetes-io-cluster-a-example": "owned" }, true],
  [{ "k8s-cluster-name": "a-example" }, true],
  [{ "goog-k8s-cluster-name": "other" }, false],
  [undefined, false],
])("labels %j name the cluster: %s", (labels, tagged) => expect(gcePower({ labels }, "a.example").tagged).toBe(tagged));

const disk = (where, users = [], labels = undefined) => ({
  selfLink: `${LINK}projects/shop/${where}/disks/data`,
  users: users.map((user) => LINK + user),
  labels,
});
const vm = (path, { selfLink }, boot = false) => ({ selfLink: LINK + path, disks: [{ source: selfLink, boot }, {}] });
const read = (where, disks, instances, project = "shop") =>
  gceDisk(
    parseResource(`projects/${project}/${where}/disks/data`, "disks"),
    disks,
    instances && instanceSide(instances),
  );

test("a holder is pending unless both the disk and the instance list the attachment", () => {
  const [used, free] = [disk("zones/z-a", [A]), disk("zones/z-a")];
  expect(read("zones/z-a", [used], [vm(A, used)]).holders).toEqual([{ nodeId: A, pending: false }]);
  expect(read("zones/z-a", [used], []).holders).toEqual([{ nodeId: A, pending: true }]);
  expect(read("zones/z-a", [free], [vm(A, free)]).holders).toEqual([{ nodeId: A, pending: true }]);
  expect(read("zones/z-a", [free], []).holders).toEqual([]);
  expect(read("zones/z-a", [used]).holders).toEqual([{ nodeId: A, pending: false }]);
});

test("a boot disk is unknown", () => {
  const boot = disk("zones/z-a", [A]);
  expect(read("zones/z-a", [boot], [vm(A, boot, true)]).state).toBe("unknown");
});

test("a handle finds its own disk among namesakes, and an open one only an only one", () => {
  const all = [disk("zones/z-a", [A]), disk("regions/z", [B])];
  expect(read("regions/z", all, undefined, "UNSPECIFIED").holders[0].nodeId).toBe(B);
  expect(read("zones/z-b", all).state).toBe("missing");
  expect(read("zones/z-a", all, undefined, "other").state).toBe("missing");
  expect(read("zones/UNSPECIFIED", all).state).toBe("unknown");
  expect(read("zones/UNSPECIFIED", all.slice(0, 1)).holders[0].nodeId).toBe(A);
});

test("a multi-zone volume is held wherever a labelled copy is", () => {
  const labels = { "goog-gke-multi-zone": "true" };
  const all = [disk("zones/z-a", [A], labels), disk("zones/z-b", [B], labels), disk("zones/z-c", ["stranger"])];
  expect(read("zones/multi-zone", all).holders.map(({ nodeId }) => nodeId)).toEqual([A, B]);
});
