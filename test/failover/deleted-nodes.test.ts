import { status } from "@grpc/grpc-js";
import { expect } from "vitest";
import { runStatefulSet } from "../lab/stateful-set.ts";
import { test } from "./fixture.ts";

test("volumes leave deleted Nodes and instances that Compute Engine no longer has", async ({ lab, gce }) => {
  lab.scheduler();
  // With no pod collector, the pods of a deleted Node are left to mooring.
  lab.controllerManager(["statefulset-controller"]);
  const spare = await gce.node("spare");
  const mooring = await gce.controller();
  const sets = await Promise.all(
    ["stopped", "gone", "gone-with-node"].map(async (name) => runStatefulSet(lab, gce, await gce.node(name), [spare])),
  );
  const [stopped, gone, goneWithNode] = sets;

  await gce.stop(stopped.node);
  for (const { node, volume } of [gone, goneWithNode]) {
    await gce.terminate(node);
    gce.driver.faults.fail("unpublish", volume, status.NOT_FOUND, "no such instance", { on: node });
  }
  for (const { node } of [stopped, goneWithNode]) await lab.deleteNode(node);

  for (const { node, volume, moved } of sets) {
    await moved();
    await lab.released(volume, node);
    expect(volume.holders).toEqual(["spare"]);
    expect(await mooring.grounds(volume)).toContain("machine-off");
  }
});
