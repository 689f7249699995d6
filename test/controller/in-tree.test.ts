import { expect } from "vitest";
import { test } from "../lab/fixture.ts";
import { createMigrated, DIRECT, RBD } from "../volume-sources.ts";

test("every migrated source, as a PV and inline, attaches and detaches through its CSI driver", async ({ lab, a }) => {
  const cases = await createMigrated(lab);
  await lab.controller();
  const pod = await lab.run(
    a,
    cases.map(({ volume }) => volume),
  );
  for (const { volume, request } of cases) {
    expect.soft(volume.disk.calls[0].request, volume.disk.handle).toMatchObject(request);
    const { source } = (await lab.attachment(volume, a)).spec;
    const isInline = !volume.podVolume.persistentVolumeClaim;
    expect.soft(Object.keys(source)).toEqual([isInline ? "inlineVolumeSpec" : "persistentVolumeName"]);
  }
  await lab.deletePod(pod);
  for (const { volume } of cases) await lab.released(volume, a);
});

test("a disk is one disk whether an in-tree PV or a CSI PV names it", async ({ lab, a, b }) => {
  const driver = await lab.driver("ebs.csi.aws.com");
  await lab.controller();
  const source = { awsElasticBlockStore: { volumeID: "aws://us-east-1a/vol-1" } };
  const inTree = await lab.volume({ driver, handle: "vol-1", source });
  const first = await lab.run(a, inTree);
  const second = await lab.pod(b, await lab.volume({ driver, handle: "vol-1" }));
  await lab.event(second, "FailedAttachVolume");
  await lab.deletePod(first);
  await lab.running(second);
  expect(inTree.calls).toEqual(["publish node-a", "unpublish node-a", "publish node-b"]);
});

test("a ReadWriteMany GCE PV is still given to one node only", async ({ lab, a, b }) => {
  const volume = await lab.volume({
    driver: await lab.driver("pd.csi.storage.gke.io"),
    source: { gcePersistentDisk: { pdName: "data" } },
    handle: "projects/UNSPECIFIED/zones/UNSPECIFIED/disks/data",
    accessModes: ["ReadWriteMany"],
    shared: false,
  });
  await lab.controller();
  await lab.run(a, volume);
  await lab.event(await lab.pod(b, volume), "FailedAttachVolume");
  expect(volume.calls).toEqual(["publish node-a"]);
});

test("a source that cannot be translated is a finding, and the pod's other volumes proceed", async ({ lab, a }) => {
  const mooring = await lab.controller();
  const broken = await lab.volume({ source: { awsElasticBlockStore: { volumeID: "aws://us-east-1a/snap-1" } } });
  const sound = await lab.volume();
  await lab.pod(a, [broken, sound]);
  await lab.attached(sound, a);
  expect((await mooring.logged("finding", { code: "invalid-volume" })).summary).toContain("snap-1");
});

test("iSCSI, FC and RBD volumes are reported and withdrawn with no VolumeAttachment", async ({ lab, a }) => {
  await lab.controller();
  const volumes = await Promise.all([...DIRECT, RBD].map((options) => lab.volume(options)));
  const pod = await lab.run(a, volumes);
  expect(await lab.api.list("volumeattachments")).toEqual([]);
  await lab.deletePod(pod);
  for (const volume of volumes) await lab.released(volume, a);
});

test("an iSCSI PV is exclusive, and an inline one is not", async ({ lab, a, b }) => {
  await lab.controller();
  const [exclusive, inline] = [await lab.volume(DIRECT[0]), await lab.volume(DIRECT[1])];
  const first = await lab.run(a, [exclusive, inline]);
  const second = await lab.pod(b, exclusive);
  await lab.run(b, inline);
  await lab.event(second, "FailedAttachVolume");
  expect(await lab.isReported(exclusive, b)).toBe(false);
  await lab.deletePod(first);
  await lab.running(second);
});

test("an iSCSI volume of a deleted Node waits through a restart until a person vouches", async ({ lab, a, b }) => {
  const first = await lab.controller();
  const volume = await lab.volume(DIRECT[0]);
  await lab.strand(a, await lab.run(a, volume));
  await first.kill();
  await lab.api.delete("nodes", a.name);
  const pod = await lab.pod(b, volume);
  await lab.controller({ args: ["--force-detach-after=1s"] });
  await lab.barrier(b);
  expect(await lab.isReported(volume, b)).toBe(false);

  lab.declareGround(volume, a);
  await lab.api.patch("persistentvolumes", volume.name, { metadata: { annotations: { "mooring/holder": null } } });
  await lab.running(pod);
});

test("a pod that waits for a FlexVolume is told that attaching one is unsupported", async ({ lab, a }) => {
  const mooring = await lab.controller();
  const pod = await lab.pod(a, await lab.volume({ source: { flexVolume: { driver: "example.com/disk" } } }));
  expect((await mooring.logged("finding", { code: "unsupported-volume" })).summary).toMatch(/FlexVolume.*unsupported/);
  expect((await lab.event(pod, "VolumeStuck")).message).toContain("FlexVolume");
});

test("an inline vSphere volume carries its storage policy", async ({ lab, a }) => {
  const driver = await lab.driver("csi.vsphere.vmware.com");
  const source = { vsphereVolume: { volumePath: "data.vmdk", storagePolicyName: "gold" } };
  const volume = await lab.volume({ driver, source, handle: "data.vmdk", form: "inline" });
  await lab.controller();
  await lab.run(a, volume);
  expect(volume.disk.calls[0].request.volumeContext).toEqual({ storagepolicyname: "gold" });
});
