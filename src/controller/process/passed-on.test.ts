// Kubernetes' own controller gives a disk to whichever machine has the node's name, if that name is the node ID.

import { expect, test } from "vitest";
import { attachment, csiNode, holder, pod, pv, REGISTERED_AGAIN, uniqueName } from "../../../test/support/objects.ts";
import { TestProcess } from "../../../test/support/process.ts";

const disk = { driver: "disk.example.com", handle: "vol-1" };
const [FIRST, SECOND] = ["i-0aaaaaaaaaaaaaaaa", "i-0bbbbbbbbbbbbbbbb"];

function nodeOf(instance, metadata) {
  const node = holder({ attached: [uniqueName(disk)], inUse: [uniqueName(disk)], machine: instance, metadata });
  node.body.spec.providerID = `aws:///eu-west-1a/${instance}`;
  return node;
}

/** The first machine is terminated. The second runs, but renews no Lease. No hold records either. */
async function afterReplacement() {
  const given = attachment("node-a", { disk, byStock: true, nodeId: "node-a" });
  const named = csiNode("node-a", "node-a", disk.driver);
  const rig = new TestProcess([pv({ disk }), given, nodeOf(FIRST), named, pod("node-a")]);
  rig.power.set(FIRST, "terminated");
  const running = rig.start({ mode: "guard", driver: "none", cloud: true, repairs: ["failover", "release"] });
  await rig.clock.advance(1_000);
  rig.remove(nodeOf(FIRST));
  rig.put(nodeOf(SECOND, REGISTERED_AGAIN));
  await rig.clock.advance(1_000);
  return { rig, running };
}

test("a guard leaves the disk with a silent successor whose plugin has since deregistered", async () => {
  const { rig } = await afterReplacement();
  rig.put(csiNode("node-a", "id", "another.example.com"));
  rig.remove(pod("node-a"));
  await rig.clock.advance(120_000);
  const [kept] = rig.server.store.all("volumeattachments");
  expect(kept.metadata).not.toHaveProperty("deletionTimestamp");
});

test("a guard's finding says to stop the successor", async () => {
  const { rig, running } = await afterReplacement();
  rig.server.change("nodes", "node-a", { status: { conditions: [{ type: "Ready", status: "Unknown" }] } }, "kubelet");
  await rig.clock.advance(120_000);
  const told = JSON.stringify(running.findings());
  expect(told).toContain(`stop-instances --instance-ids ${SECOND}`);
  expect(told).not.toContain(FIRST);
});
