// A restore of etcd, or a VolumeAttachment that was deleted by hand, can leave a mount that no object records.
import { describe, expect, test } from "vitest";
import { MINUTE, SECOND } from "../sim/clock.ts";
import { csiNode, node, pod, pv, uniqueName } from "../testing/objects.ts";
import { TestProcess } from "../testing/process.ts";

const TRIDENT = { driver: "csi.trident.netapp.io", handle: "vol-1" };
const ISCSI = { iscsi: { targetPortal: "10.0.0.9", iqn: "iqn.example", lun: 0 } };

describe.for([
  ["iSCSI", pv({ source: ISCSI }), "kubernetes.io/iscsi/10.0.0.9:iqn.example:0"],
  ["Trident", pv({ disk: TRIDENT }), uniqueName(TRIDENT)],
] as const)("%s", ([, volume, name]) => {
  const report = (mounted) => ({ "mooring/mounts": JSON.stringify({ version: 1, mounted }) });

  async function begin(options, others = []) {
    const ids = ["node-a", "node-b"].map((one) => csiNode(one, one, TRIDENT.driver));
    const waiting = pod("node-b", { state: "starting" });
    const rig = new TestProcess([volume, ...ids, node("node-a", options), waiting, ...others]);
    const running = rig.start({ driver: "none" });
    await rig.clock.advance(10 * MINUTE);
    const isGiven = () =>
      rig.server.store.get("nodes", "node-b").status.volumesAttached?.length > 0 ||
      rig.requests.some(({ verb, body }) => verb === "create" && body?.spec?.nodeName === "node-b");
    return { rig, running, isGiven };
  }

  test.for([
    ["kubelet", { inUse: [name] }, "stuck-unmount", { status: { volumesInUse: null } }],
    ["agent", { annotations: report([name]) }, "agent-down", { metadata: { annotations: report([]) } }],
  ] as const)("no other node gets it while a live node's %s reports a mount", async ([, options, code, unmounted]) => {
    const { rig, running, isGiven } = await begin(options);
    expect(isGiven()).toBe(false);
    expect(running.findings()).toMatchObject([{ code, node: "node-a", pods: ["default/db-on-node-b"] }]);
    rig.server.change("nodes", "node-a", unmounted, "kubelet");
    await rig.clock.advance(SECOND);
    expect(isGiven()).toBe(true);
  });

  test("a pod that runs with it comes before one that waits", async () => {
    const younger = pod("node-a");
    younger.body.metadata.creationTimestamp = "2025-12-31T23:59:00Z";
    expect((await begin({ inUse: [name] }, [younger])).isGiven()).toBe(false);
  });

  test.for([
    ["unready", { ready: false }],
    ["tainted", { taint: "nodeshutdown" }],
  ] as const)("the list that a failover leaves on a node that is %s holds nothing back", async ([, options]) => {
    expect((await begin({ inUse: [name], ...options })).isGiven()).toBe(true);
  });
});
