import { expect, test } from "vitest";
import { attachment, csiNode, holder, pv, uniqueName } from "../../../test/support/objects.ts";
import { play } from "../../../test/support/scene.ts";

const DAY = 86_400_000;
const TIMER = { forceDetachAfterMs: 360_000 };

test.each([
  ["unready", [holder({ ready: false })]],
  ["deleted", []],
])("by default no wait releases the volume of a node that is %s", (_state, nodes) => {
  expect(play({ objects: [attachment("node-a"), ...nodes], afterMs: DAY })).toEqual([]);
});

function afterTheTimer(driver, handle) {
  const disk = { driver, handle };
  const names = [uniqueName(disk)];
  const objects = [
    pv({ disk }),
    attachment("node-a", { disk }),
    csiNode("node-a", "i-node-a", driver),
    holder({ ready: false, attached: names, inUse: names }),
  ];
  return play({ objects, policy: TIMER, afterMs: DAY });
}

test.each([
  ["csi.trident.netapp.io", "pvc-1"],
  ["linstor.csi.linbit.com", "pvc-1"],
  ["driver.longhorn.io", "pvc-1"],
  ["csi.vsphere.vmware.com", "file:5d2c"],
  ["rbd.csi.ceph.com", "0001"],
  ["rook-ceph.rbd.csi.ceph.com", "0001"],
  ["rook-ceph.cephfs.csi.ceph.com", "0001"],
  ["iscsi.csi.k8s.io", "lun-1"],
])("the timer skips %s, whose detach of %s leaves the old writer connected", (driver, handle) => {
  expect(afterTheTimer(driver, handle)).toEqual([]);
});

test.each([
  ["csi.vsphere.vmware.com", "5d2c"],
  ["csi.hetzner.cloud", "file:1"],
  ["cinder.csi.openstack.org", "5d2c"],
])("the timer that was asked for takes a disk of %s", (driver, handle) => {
  expect(afterTheTimer(driver, handle)).toEqual(["withdraw node-a (timer)", "delete node-a (timer)"]);
});
