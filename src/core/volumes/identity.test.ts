import { expect, test } from "vitest";
import { sha256 } from "../../../test/support/objects.ts";
import { csiVolume, mayBeSameDisk, parseUniqueName } from "./identity.ts";
import { attacherFinalizer, attacherLeaseName, attachmentName } from "./names.ts";

const ebs = csiVolume("ebs.csi.aws.com", "vol-0123456789abcdef0");
const gce = csiVolume("pd.csi.storage.gke.io", "projects/UNSPECIFIED/zones/us-central1-a/disks/data");

test.each([
  [ebs, "node-a", "csi-5639e0461d255f4ca14d303e96002525b457a3ee77041a9b710ec0e6807ce104"],
  [ebs, "node-b", "csi-f774e5fdf587b55798e81434e301bd25815149af8c6538e5bd59e5dacd7b8c37"],
  [gce, "node-a", "csi-6ea36a2690dccf41bbaad77cc6b313cdff3d28ce0d7316dcc9242b44ab4ad6e5"],
])("a VolumeAttachment has the name under which a kubelet looks for it (%#)", (volume, nodeName, name) => {
  expect(attachmentName(sha256, volume, nodeName)).toBe(name);
});

test("the other names are Kubernetes' own", () => {
  expect(ebs.uniqueName).toBe("kubernetes.io/csi/ebs.csi.aws.com^vol-0123456789abcdef0");
  expect(attacherFinalizer("ebs.csi.aws.com")).toBe("external-attacher/ebs-csi-aws-com");
  expect(attacherFinalizer("my_driver.")).toBe("external-attacher/my-driver-X");
  expect(attacherLeaseName("ebs.csi.aws.com")).toBe("external-attacher-leader-ebs-csi-aws-com");
});

test("a handle may contain the separator", () => {
  expect(parseUniqueName("kubernetes.io/csi/driver^pool^disk")).toMatchObject({
    driver: "driver",
    handle: "pool^disk",
  });
});

test.each([
  "",
  "kubernetes.io/csi/driver",
  "kubernetes.io/csi/driver^",
  "kubernetes.io/csi/^disk",
  "kubernetes.io/nfs/x",
])("%j names no disk", (name) => expect(parseUniqueName(name)).toBeUndefined());

const EBS = "csi/ebs.csi.aws.com^";
const PD = "csi/pd.csi.storage.gke.io^projects/";

test.each([
  [`${EBS}vol-1`, `${EBS}aws://eu-west-1a/vol-1`, true],
  [`${EBS}vol-1`, "aws-ebs/aws://eu-west-1a/vol-1", true],
  [`${EBS}vol-1`, `${EBS}vol-2`, false],
  [`${EBS}vol-1`, "csi/other^vol-1", false],
  [`${PD}p/zones/a/disks/d`, `${PD}UNSPECIFIED/zones/a/disks/d`, true],
  [`${PD}p/regions/r/disks/d`, `${PD}UNSPECIFIED/zones/UNSPECIFIED/disks/d`, true],
  [`${PD}p/zones/a/disks/d`, `${PD}p/zones/multi-zone/disks/d`, true],
  [`${PD}p/zones/a/disks/d`, "gce-pd/d", true],
  [`${PD}p/zones/a/disks/d`, `${PD}p/zones/b/disks/d`, false],
  [`${PD}p/zones/a/disks/d`, `${PD}q/zones/a/disks/d`, false],
  [`${PD}p/zones/a/disks/d`, `${PD}p/regions/a/disks/d`, false],
  ["csi/disk.csi.azure.com^/subscriptions/S/disks/D", "csi/disk.csi.azure.com^/subscriptions/s/disks/d", true],
  ["iscsi/10.0.0.1:3260:iqn.a:0", "iscsi/10.0.0.1:iqn.a:0", true],
  ["iscsi/10.0.0.1:3260:iqn.a:0", "iscsi/10.0.0.1:3260:iqn.a:1", false],
  ["fc/[5A 5b]:1", "fc/[5b 5a]:1", true],
  ["fc/[5a 5b]:1", "fc/[5a 5b]:2", false],
])("%s and %s may be one disk: %s", (oneName, otherName, expected) => {
  const [one, other] = [oneName, otherName].map((name) => parseUniqueName(`kubernetes.io/${name}`));
  expect([mayBeSameDisk(one, other), mayBeSameDisk(other, one)]).toEqual([expected, expected]);
});
