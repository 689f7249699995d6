import { expect, test } from "vitest";
import { edit, record } from "../../../test/support/doctor/objects.ts";
import { folderWith } from "../../../test/support/http/rig.ts";
import { claim, csiNode, minutesAgo, node, pod, pv, START_MS, uniqueName } from "../../../test/support/objects.ts";
import { azurePower } from "../../core/evidence/clouds/azure.ts";
import { diagnosisOf } from "../../snapshot/checks/diagnosis.ts";
import { readDumps } from "../../snapshot/files/read-dumps.ts";
import { look } from "../../snapshot/look.ts";

const GROUP = "/subscriptions/s/resourceGroups/MC_shop/providers/Microsoft.Compute";
const instance = (n) => `${GROUP}/virtualMachineScaleSets/pool/virtualMachines/${n}`;
const disk = { driver: "disk.csi.azure.com", handle: `${GROUP}/disks/pvc-1` };
const view = (...codes) => ({ instanceView: { statuses: codes.map((code) => ({ code })) } });
const OFF = ["ProvisioningState/succeeded", "PowerState/deallocated"];

test.each([
  [view(...OFF), "stopped"],
  [view(...OFF, "HibernationState/Hibernated"), "suspended"],
  [view("ProvisioningState/updating", "PowerState/deallocated"), "unknown"],
  [view("ProvisioningState/failed/InternalError", "PowerState/running"), "running"],
  [view("ProvisioningState/failed/InternalError", "PowerState/stopped"), "stopped"],
  [view("ProvisioningState/failed/AllocationFailed", "PowerState/deallocated"), "stopped"],
  [
    {
      ...view("ProvisioningState/failed", "PowerState/deallocated"),
      additionalCapabilities: { hibernationEnabled: true },
    },
    "suspended",
  ],
  [{ ...view(...OFF), additionalCapabilities: { hibernationEnabled: true } }, "stopped"],
  [{ powerState: "VM deallocated", provisioningState: "Succeeded" }, "stopped"],
  [
    {
      powerState: "VM deallocated",
      provisioningState: "Succeeded",
      additionalCapabilities: { hibernationEnabled: true },
    },
    "suspended",
  ],
  [{ provisioningState: "Succeeded", instanceView: null }, "unknown"],
])("%j is %s", (machine, power) => {
  expect(azurePower(machine, "").power).toBe(power);
});

test.each([
  [{ "kubernetes.io-cluster-harbor": "1" }, true],
  [{ "karpenter.azure.com_cluster": "Harbor" }, true],
  [{ "sigs.k8s.io_cluster-api-provider-azure_cluster_harbor": "owned" }, true],
  [{ "kubernetes.io-cluster-harbor-2": "1", "karpenter.azure.com_cluster": "other" }, false],
])("tags %j name the cluster: %s", (tags, tagged) => expect(azurePower({ tags }, "harbor").tagged).toBe(tagged));

async function findings({
  ready = true,
  providerID = `azure://${instance(3)}`,
  holder,
  machine = view("PowerState/running"),
}) {
  const entry = [uniqueName(disk)];
  const items = [
    edit(node("node-a", { attached: entry, inUse: entry, ready }), { spec: { providerID } }),
    edit(csiNode("node-a", "node-a"), { spec: { drivers: [{ name: disk.driver, nodeID: "node-a" }] } }),
    ...[pv({ disk }), record("node-a", { disk, nodeId: "node-a" }), claim(), pod("node-a")],
  ].map(({ body }) => body);
  const held = {
    managedBy: holder ?? null,
    diskState: holder ? "Attached" : "Unattached",
    LastOwnershipUpdateTime: minutesAgo(30),
  };
  const folder = folderWith({
    "cluster.json": JSON.stringify({ apiVersion: "v1", kind: "List", items }),
    "disks.json": JSON.stringify([
      { id: disk.handle.toUpperCase(), type: "Microsoft.Compute/disks", osType: null, ...held },
    ]),
    "machines.json": JSON.stringify([{ id: instance(3), instanceId: "3", ...machine }]),
  });
  const source = {
    read: (sink) => readDumps([folder], sink),
    namespace: undefined,
    nowMs: START_MS,
    provider: undefined,
  };
  return diagnosisOf(await look(source)).report.findings;
}

test("doctor reads az's listings, which name a disk's holder otherwise than its driver does", async () => {
  const holder = instance("pool_3");
  expect(await findings({ holder })).toEqual([]);
  expect(await findings({ holder, providerID: "" })).toEqual([]);
  expect(await findings({})).toMatchObject([{ code: "phantom-attachment" }]);
  const [down] = await findings({ holder, ready: false, machine: view(...OFF) });
  expect(down).toMatchObject({ code: "node-down", summary: expect.stringContaining("off") });
});
