// Each in-tree source, with the handle and request that Kubernetes' own translation gives it.

const AZURE_URI = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/disks/";
const ZONE = "topology.kubernetes.io/zone";
const OLD_ZONE = "failure-domain.beta.kubernetes.io/zone";

const ext4 = { mount: { fsType: "ext4" }, accessMode: { mode: 1 } };

/** For sources that translate alike in a PV and in a pod. `at` keeps the two disks apart. */
function bothForms(driver, describe) {
  return ["bound", "inline"].map((form) => ({ driver, form, ...describe(form) }));
}

function gce(name, location, more = {}, source = {}) {
  return {
    driver: "pd.csi.storage.gke.io",
    source: { gcePersistentDisk: { pdName: name, fsType: "ext4", ...source } },
    handle: `projects/UNSPECIFIED/${location}/disks/${name}`,
    request: { volumeContext: { partition: "" }, volumeCapability: ext4 },
    shared: false,
    ...more,
  };
}

const MIGRATED = [
  ...bothForms("ebs.csi.aws.com", (at) => ({
    source: { awsElasticBlockStore: { volumeID: `vol-${at}`, fsType: "ext4" } },
    handle: `vol-${at}`,
    request: { volumeContext: { partition: "0" }, volumeCapability: ext4, readonly: false },
  })),
  ...bothForms("ebs.csi.aws.com", (at) => ({
    source: { awsElasticBlockStore: { volumeID: `aws://us-east-1a/vol-url${at}`, partition: 2, readOnly: true } },
    handle: `vol-url${at}`,
    request: { volumeContext: { partition: "2" }, readonly: true },
  })),
  gce("bare", "zones/UNSPECIFIED"),
  gce("inline", "zones/UNSPECIFIED", { form: "inline" }),
  gce("zonal", "zones/us-central1-a", { metadata: { labels: { [ZONE]: "us-central1-a" } } }),
  gce("relabelled", "zones/us-central1-b", {
    metadata: { labels: { [ZONE]: "us-central1-a", [OLD_ZONE]: "us-central1-b" } },
  }),
  gce("regional", "regions/us-central1", { metadata: { labels: { [ZONE]: "us-central1-a__us-central1-b" } } }),
  gce("many", "zones/UNSPECIFIED", { accessModes: ["ReadWriteMany"] }),
  gce(
    "read",
    "zones/UNSPECIFIED",
    { form: "inline", shared: true, request: { readonly: true, volumeCapability: { accessMode: { mode: 3 } } } },
    { readOnly: true },
  ),
  ...bothForms("disk.csi.azure.com", (at) => ({
    source: {
      azureDisk: { diskName: at, diskURI: AZURE_URI + at, kind: "Managed", cachingMode: "None", fsType: "ext4" },
    },
    handle: AZURE_URI + at,
    request: { volumeContext: { kind: "Managed", cachingmode: "None", fstype: "ext4" }, volumeCapability: ext4 },
  })),
  ...bothForms("cinder.csi.openstack.org", (at) => ({
    source: { cinder: { volumeID: `cinder-${at}`, fsType: "ext4", readOnly: true } },
    handle: `cinder-${at}`,
    request: { volumeCapability: ext4, readonly: true },
  })),
  ...bothForms("csi.vsphere.vmware.com", (at) => ({
    source: { vsphereVolume: { volumePath: `[store] vols/${at}.vmdk`, fsType: "ext4" } },
    handle: `[store] vols/${at}.vmdk`,
    request: { volumeCapability: ext4 },
  })),
  // Only as a PV: inline, a storage policy crashes kube-controller-manager 1.34.
  {
    driver: "csi.vsphere.vmware.com",
    source: { vsphereVolume: { volumePath: "[store] gold.vmdk", storagePolicyName: "gold" } },
    handle: "[store] gold.vmdk",
    request: { volumeContext: { storagepolicyname: "gold" } },
  },
  ...bothForms("pxd.portworx.com", (at) => ({
    source: { portworxVolume: { volumeID: `px-${at}`, fsType: "ext4" } },
    handle: `px-${at}`,
    request: { volumeCapability: ext4 },
  })),
  {
    driver: "pxd.portworx.com",
    source: { portworxVolume: { volumeID: "px-secret", readOnly: true } },
    metadata: {
      annotations: { "openstorage.io/auth-secret-name": "px", "openstorage.io/auth-secret-namespace": "default" },
    },
    handle: "px-secret",
    request: { secrets: { token: "px-token" }, readonly: false },
  },
  ...bothForms("file.csi.azure.com", (at) => ({
    name: `share-${at}`,
    shared: at === "inline",
    source: { azureFile: { secretName: "azure-storage-account-acct-secret", shareName: "files" } },
    handle: `#acct#files#share-${at}#default`,
    request: { volumeContext: { sharename: "files" } },
  })),
];

const iscsi = (lun) => ({
  source: { iscsi: { targetPortal: "127.0.0.1:3260", iqn: "iqn.2001-04.com.example:disk", lun } },
  uniqueName: `kubernetes.io/iscsi/127.0.0.1:3260:iqn.2001-04.com.example:disk:${lun}`,
});

/** Volumes that are reported to a node with no VolumeAttachment and no call. */
export const DIRECT = [
  iscsi(0),
  { ...iscsi(1), form: "inline", shared: true },
  {
    source: { fc: { targetWWNs: ["500a0982991b8dc5", "500a0982891b8dc5"], lun: 2 } },
    uniqueName: "kubernetes.io/fc/[500a0982991b8dc5 500a0982891b8dc5]:2",
  },
  {
    source: { fc: { wwids: ["3600a", "3600b"] } },
    uniqueName: "kubernetes.io/fc/[3600a 3600b]",
    form: "inline",
    shared: true,
  },
].map((volume) => ({ ...volume, handshake: "listed" }));

/** Kubernetes reports these in the same way until 1.30. */
export const RBD = {
  source: { rbd: { monitors: ["127.0.0.1:6789"], pool: "kube", image: "db" } },
  uniqueName: "kubernetes.io/rbd/kube:db",
  handshake: "listed",
};

/** Creates every migrated volume, with its driver. */
export async function createMigrated(lab) {
  await lab.api.create("secrets", { metadata: { name: "px" }, stringData: { token: "px-token" } });
  const volumes = [];
  for (const { driver: name, request, ...options } of MIGRATED) {
    const driver = lab.drivers.find((other) => other.name === name) ?? (await lab.driver(name, { readOnly: true }));
    volumes.push({ volume: await lab.volume({ ...options, driver }), request });
  }
  return volumes;
}
