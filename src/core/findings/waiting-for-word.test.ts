import { expect, test } from "vitest";
import { attachment, holder, pod } from "../../../test/support/objects.ts";
import { TestProcess } from "../../../test/support/process.ts";

const MINUTE = 60_000;
const EC2 = "aws:///eu-west-1a/i-0123456789abcdef0";
const waiting = pod("node-b", { state: "starting" });

function on(providerID, node, taints = undefined) {
  const recorded = attachment("node-a", { annotations: { "mooring/provider-id": providerID } });
  return [recorded, ...(node ? [{ ...node, body: { ...node.body, spec: { providerID, taints } } }] : [])];
}

async function watch(objects, wiring = {}, power = "running") {
  const rig = new TestProcess([...objects, waiting], ["i-node-a"]);
  const logged = [];
  rig.log.warn = (_fields, message) => logged.push(message);
  rig.power.set("i-node-a", power);
  const running = rig.start(wiring);
  await rig.clock.advance(2 * MINUTE);
  return { remedy: running.findings()[0].remedy, logged: logged.join("\n") };
}

test.each([
  ["unready", [holder({ ready: false })], /run: kubectl taint node node-a \S+ --overwrite$/],
  [
    "unready with its pod",
    [holder({ ready: false }), pod("node-a")],
    /run: kubectl taint node node-a \S+ --overwrite$/,
  ],
  ["deleted", [], /run: kubectl annotate volumeattachment csi-\w+ mooring\/node-is-off=true --overwrite$/],
])(
  "for a node that is %s, nothing will happen by itself, and the command comes last",
  async (_how, objects, command) => {
    const { remedy, logged } = await watch([attachment("node-a"), ...objects]);
    expect(remedy).toMatch(/^Nothing will happen by itself/);
    expect(remedy).toMatch(command);
    expect(remedy + logged).not.toContain("--cloud");
  },
);

test("a timer that runs is not denied", async () => {
  const { remedy } = await watch([attachment("node-a"), holder({ ready: false })], { forceDetachAfterMs: 6 * MINUTE });
  expect(remedy).toMatch(/^It is detached by force at 2026-01-01T00:06/);
});

test.each([
  ["aws", EC2],
  ["gce", "gce://harbor/europe-west1-b/node-a"],
  [
    "azure",
    "azure:///subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/g/providers/Microsoft.Compute/virtualMachines/a",
  ],
])("start-up and the finding give the flags for failover on %s", async (cloud, providerId) => {
  const { remedy, logged } = await watch(on(providerId, holder({ ready: false })));
  for (const text of [remedy, logged]) expect(text).toContain(`--cloud ${cloud} --cluster-id`);
});

test("a deleted Node's record still shows its cloud", async () => {
  expect((await watch(on(EC2))).remedy).toContain("--cloud aws");
});

test("with a provider, the flags are not offered", async () => {
  const { remedy, logged } = await watch(on(EC2, holder({ ready: false })), { cloud: true });
  expect(remedy + logged).not.toContain("--cloud");
});

test.each([
  ["hibernated", "suspended", [holder({ ready: false, taint: "nodeshutdown" })]],
  ["running", "running", []],
])("no word is asked for where a machine that is %s would refute it", async (sign, power, nodes) => {
  const { remedy } = await watch([attachment("node-a"), ...nodes], { cloud: true }, power);
  expect(remedy).toMatch(new RegExp(`last seen ${sign}.*Stop it at the provider`));
  expect(remedy).not.toContain("kubectl");
});

test("Azure's own taint is named for what it is", async () => {
  const taints = [
    { key: "node.cloudprovider.kubernetes.io/shutdown", effect: "NoSchedule" },
    { key: "node.kubernetes.io/out-of-service", effect: "NoExecute" },
  ];
  const { remedy } = await watch(on("azure:///x", holder({ ready: false }), taints));
  expect(remedy).toMatch(/Azure also taints hibernated machines.*kubectl taint/);
});
