import { expect, test } from "vitest";
import { attachableSpec } from "./sources.ts";
import { attachRequest, isSingleNode } from "./spec.ts";

const [RWO, RWOP, ROX, RWX] = ["ReadWriteOnce", "ReadWriteOncePod", "ReadOnlyMany", "ReadWriteMany"];
const PV = { inline: false, name: "data", namespace: "shop", labels: {}, annotations: {}, accessModes: [RWO] };
const INLINE = { inline: true, accessModes: [] };
const read = (source, owner = {}) => attachableSpec(source, { ...PV, ...owner });
const zone = (label) => ({ labels: { "topology.kubernetes.io/zone": label } });
const ebs = (volumeID, others) => ({ awsElasticBlockStore: { volumeID, ...others } });
const pd = (others) => ({ gcePersistentDisk: { pdName: "data", ...others } });
const PD = "pd.csi.storage.gke.io^projects/UNSPECIFIED";

test.each([
  [ebs("vol-1"), {}, "ebs.csi.aws.com^vol-1", { partition: "0" }],
  [ebs("aws://eu-west-1a/vol-1", { partition: 2 }), {}, "ebs.csi.aws.com^vol-1", { partition: "2" }],
  [ebs("aws:///vol-1/"), INLINE, "ebs.csi.aws.com^vol-1", { partition: "0" }],
  [pd(), zone("us-central1-a"), `${PD}/zones/us-central1-a/disks/data`, { partition: "" }],
  [pd(), zone("us-central1-a__us-central1-b"), `${PD}/regions/us-central1/disks/data`, { partition: "" }],
  [pd({ partition: 1 }), INLINE, `${PD}/zones/UNSPECIFIED/disks/data`, { partition: "1" }],
  [
    pd(),
    { labels: { "topology.kubernetes.io/zone": "new-zone-a", "failure-domain.beta.kubernetes.io/zone": "old-zone-a" } },
    `${PD}/zones/old-zone-a/disks/data`,
    { partition: "" },
  ],
  [{ azureDisk: { diskURI: "/disks/D" } }, {}, "disk.csi.azure.com^/disks/D", { kind: "Managed" }],
  [
    { azureDisk: { diskURI: "/disks/D", kind: "Managed", cachingMode: "None", fsType: "xfs" } },
    {},
    "disk.csi.azure.com^/disks/D",
    { kind: "Managed", cachingmode: "None", fstype: "xfs" },
  ],
  [
    { azureFile: { secretName: "azure-storage-account-acme-secret", shareName: "files" } },
    { annotations: { "kubernetes.io/azure-file-resource-group": "group" } },
    "file.csi.azure.com^group#acme#files#data#shop",
    { sharename: "files" },
  ],
  [{ cinder: { volumeID: "c-1" } }, {}, "cinder.csi.openstack.org^c-1", {}],
  [{ vsphereVolume: { volumePath: "[ds] a.vmdk" } }, {}, "csi.vsphere.vmware.com^[ds] a.vmdk", {}],
  [
    { vsphereVolume: { volumePath: "a.vmdk", storagePolicyName: "gold" } },
    {},
    "csi.vsphere.vmware.com^a.vmdk",
    { storagepolicyname: "gold" },
  ],
  [{ portworxVolume: { volumeID: "px-1" } }, {}, "pxd.portworx.com^px-1", {}],
])("%j migrates", (source, owner, name, attributes) => {
  const spec = read(source, owner);
  expect([spec.id.uniqueName, spec.attributes, spec.migrated]).toEqual([`kubernetes.io/csi/${name}`, attributes, true]);
});

test.each([
  [ebs("aws://eu-west-1a/snap-1"), {}],
  [ebs(""), {}],
  [pd(), zone("us-central1-a__europe-west1-b")],
  [pd(), zone("a__b")],
  [{ azureDisk: { diskURI: "https://blob", kind: "Shared" } }, {}],
  [{ csi: { driver: "driver" } }, {}],
  [{ fc: {} }, {}],
])("%j is unusable, with a reason", (source, owner) => {
  expect(read(source, owner)).toMatchObject({ id: { kind: "unusable" }, problem: expect.stringMatching(/\w/) });
});

test.each([
  [pd(), { accessModes: [RWX] }, [RWO], false],
  [pd(), { accessModes: [ROX, RWO] }, [RWO], false],
  [pd(), { accessModes: [ROX] }, [ROX], false],
  [pd({ readOnly: true }), INLINE, [ROX], true],
  [ebs("vol-1", { readOnly: true }), INLINE, [RWO], true],
  [{ portworxVolume: { volumeID: "px-1", readOnly: true } }, INLINE, [ROX], false],
  [{ vsphereVolume: { volumePath: "a.vmdk", readOnly: true } }, {}, [RWO], false],
])("%j in %j has the modes %j", (source, owner, accessModes, readOnly) => {
  expect(read(source, owner)).toMatchObject({ accessModes, readOnly });
});

test("a Portworx PV has a secret only with both annotations", () => {
  const secretOf = (annotations) => read({ portworxVolume: { volumeID: "px-1" } }, { annotations }).secret;
  const name = { "openstorage.io/auth-secret-name": "token" };
  expect(secretOf(name)).toBeUndefined();
  expect(secretOf({ ...name, "openstorage.io/auth-secret-namespace": "px" })).toBe("px/token");
});

test.each([
  [{ rbd: { monitors: ["10.0.0.1"], pool: "kube", image: "db" } }, "kubernetes.io/rbd/kube:db"],
  [{ rbd: { monitors: ["10.0.0.1"], image: "db" } }, "kubernetes.io/rbd/rbd:db"],
  [{ iscsi: { targetPortal: "10.0.0.1:3260", iqn: "iqn.a", lun: 2 } }, "kubernetes.io/iscsi/10.0.0.1:3260:iqn.a:2"],
  [{ fc: { targetWWNs: ["5b", "5a"], lun: 0 } }, "kubernetes.io/fc/[5b 5a]:0"],
  [{ fc: { wwids: ["36", "37"] } }, "kubernetes.io/fc/[36 37]"],
])("%j is listed with no VolumeAttachment", (source, uniqueName) => {
  expect(read(source).id).toMatchObject({ kind: "direct", uniqueName });
});

test("NFS and inline CSI volumes never attach", () => {
  expect(read({ nfs: { server: "nas" } })).toBeUndefined();
  expect(read({ csi: { driver: "driver", volumeHandle: "disk" } }, INLINE)).toBeUndefined();
});

const csi = (others) => ({ csi: { driver: "driver", volumeHandle: "disk", ...others } });

test.each([
  [[RWOP, RWO], true, undefined, undefined],
  [[RWOP], true, "SINGLE_NODE_WRITER", "SINGLE_NODE_SINGLE_WRITER"],
  [[RWO], true, "SINGLE_NODE_WRITER", "SINGLE_NODE_MULTI_WRITER"],
  [[RWO, RWX], false, "MULTI_NODE_MULTI_WRITER", "MULTI_NODE_MULTI_WRITER"],
  [[ROX, RWO], false, undefined, undefined],
  [[ROX], false, "MULTI_NODE_READER_ONLY", "MULTI_NODE_READER_ONLY"],
  [[], false, undefined, undefined],
])("the modes %j", (accessModes, singleNode, plain, withMultiWriter) => {
  const spec = read(csi(), { accessModes });
  const modeWith = (singleNodeMultiWriter) => attachRequest(spec, "id", { singleNodeMultiWriter }, "")?.mode;
  expect([isSingleNode(spec), modeWith(false), modeWith(true)]).toEqual([singleNode, plain, withMultiWriter]);
});

test("a request is filled from the PV", () => {
  const request = (source, publishesReadOnly) => attachRequest(read(source), "id", { publishesReadOnly }, "ext4");
  const mounted = { ...csi({ readOnly: true, volumeAttributes: { pool: "a" } }), mountOptions: ["noatime"] };
  expect(request(mounted, true)).toMatchObject({
    access: { type: "mount", fsType: "ext4", mountFlags: ["noatime"] },
    readOnly: true,
    attributes: { pool: "a" },
  });
  expect(request(mounted, false).readOnly).toBe(false);
  expect(request(csi({ fsType: "xfs" })).access.fsType).toBe("xfs");
  expect(request({ ...csi(), volumeMode: "Block" }).access).toEqual({ type: "block" });
});
