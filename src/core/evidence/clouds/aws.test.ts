import { expect, test } from "vitest";
import { AWS_COVERAGE, ebsDisk, ebsVolumeId, ec2Power, isInstanceId } from "./aws.ts";

const A = "i-0123456789abcdef0";
const B = "i-0fedcba9876543210";
const key = (providerId, nodeId = "") => AWS_COVERAGE.machineKey({ nodeName: "n", providerId, nodeId });

test.each([
  [`aws:///eu-west-1a/${A}`, "", A],
  [`aws:////${A}`, A, A],
  [`aws:///${A}`, "", A],
  [A, "", A],
  ["", A, A],
  ["k3s://node-1", A, A],
  ["k3s://node-1", "", undefined],
  ["gce://shop/europe-west1-b/node-1", "", undefined],
  ["aws:///eu-west-1a/0a1b2c-3d4e/fargate-ip-10-0-0-1.eu-west-1.compute.internal", "", undefined],
  [`aws:///euw1-az2/sagemaker/cluster/hyperpod-abc123-${A}`, A, undefined],
  ["aws:///eu-west-1a/i-*", "", undefined],
  ["", "", undefined],
])("providerID %j with node ID %j is the machine %s", (providerId, nodeId, expected) => {
  expect(key(providerId, nodeId)).toBe(expected);
});

test("IDs that name two instances are covered, but name no instance to read", () => {
  expect(key(A, B)).toBeDefined();
  expect(isInstanceId(key(A, B))).toBe(false);
});

test.each([
  ["vol-0123456789abcdef0", "vol-0123456789abcdef0"],
  ["aws://eu-west-1a/vol-01234567", "vol-01234567"],
  ["local-ebs://dev/xvdbz", undefined],
  ["vol-*", undefined],
  ["", undefined],
])("handle %j is the volume %s", (handle, expected) => expect(ebsVolumeId(handle)).toBe(expected));

test.each([
  ["running", {}, "running"],
  ["running", { HibernationOptions: { Configured: true } }, "running"],
  ["stopped", { HibernationOptions: { Configured: false } }, "stopped"],
  ["stopped", { StateReason: { Code: "Client.UserInitiatedHibernate" } }, "suspended"],
  ["stopped", { HibernationOptions: { Configured: true } }, "suspended"],
  ["stopped", { StateReason: { Code: "Server.SpotInstanceShutdown" } }, "suspended"],
  ["stopped", { InstanceLifecycle: "spot" }, "suspended"],
  ["stopped", { InstanceLifecycle: "spot", StateReason: { Code: "Client.InstanceInitiatedShutdown" } }, "suspended"],
  ["stopped", { InstanceLifecycle: "spot", StateReason: { Code: "Client.UserInitiatedShutdown" } }, "stopped"],
  ["stopped", { StateReason: { Code: "Client.InstanceInitiatedShutdown" } }, "stopped"],
  ["stopped", { StateReason: { Code: "Server.ScheduledStop" } }, "stopped"],
  ["terminated", { InstanceLifecycle: "spot", StateReason: { Code: "Server.SpotInstanceTermination" } }, "terminated"],
  ["terminated", { HibernationOptions: { Configured: true } }, "terminated"],
  ["stopping", { StateReason: { Code: "Client.UserInitiatedHibernate" } }, "suspended"],
  ...["pending", "stopping", "shutting-down", "constructor", undefined].map((state) => [state, {}, "unknown"]),
])("an instance that is %s with %j is %s", (Name, rest, power) => {
  expect(ec2Power({ State: { Name, Code: 80 }, ...rest }, "c").power).toBe(power);
});

test.each([
  ["kubernetes.io/cluster/harbor", "owned", true],
  ["kubernetes.io/cluster/harbor", "shared", true],
  ["kubernetes.io/cluster/harbor", "1", true],
  ["eks:eks-cluster-name", "harbor", true],
  ["KubernetesCluster", "harbor", true],
  ["eks:cluster-name", "harbor", true],
  ["kubernetes.io/cluster/harbor-2", "owned", false],
  ["eks:cluster-name", "other", false],
  ["ebs.csi.aws.com/cluster", "true", false],
])("tag %s=%s names the cluster: %s", (Key, Value, tagged) => {
  expect(ec2Power({ Tags: [{ Key, Value }] }, "harbor").tagged).toBe(tagged);
});

const on = (InstanceId, State, rest = {}) => ({ InstanceId, State, Device: "/dev/xvdaa", ...rest });
const read = (Attachments, root = "/dev/xvda", rest = {}) =>
  ebsDisk({ State: "in-use", Attachments, ...rest }, () => root);

test("every attachment but a detached one holds, and all but an attached one are pending", () => {
  for (const state of ["attaching", "detaching", "busy", "new-state"]) {
    expect(read([on(A, state), on(B, "attached")]).holders).toEqual([
      { nodeId: A, pending: true },
      { nodeId: B, pending: false },
    ]);
  }
  expect(read([on(A, "detached")])).toEqual({ state: "found", holders: [] });
});

test("the attach time is read from the CLI's text and the SDK's Date", () => {
  for (const AttachTime of ["1970-01-01T00:00:05+00:00", new Date(5_000)]) {
    expect(read([on(A, "attached", { AttachTime })]).holders[0].sinceMs).toBe(5_000);
  }
});

test.each([
  ["/dev/xvda", "/dev/xvda", "unknown"],
  ["/dev/sda", "/dev/sda1", "unknown"],
  ["xvda", "/dev/xvda", "unknown"],
  ["/dev/sdf", "/dev/sdf", "unknown"],
  ["/dev/xvda", "", "unknown"],
  ["/dev/sda2", "/dev/sda1", "found"],
  ["/dev/xvdaa", "", "found"],
])("a volume at %s, where the root is %j, is %s", (Device, root, state) => {
  expect(read([on(A, "attached", { Device })], root).state).toBe(state);
});

test("managed volumes and records that contradict themselves are unknown", () => {
  expect(read([on(A, "attached")], "", { Operator: { Managed: true } }).state).toBe("unknown");
  expect(read([{ State: "attached", AssociatedResource: "arn:aws:ecs:task" }]).state).toBe("unknown");
  expect(read([]).state).toBe("unknown");
  expect(ebsDisk(null, () => "").state).toBe("unknown");
});
