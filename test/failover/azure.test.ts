import { expect } from "vitest";
import { runStatefulSet, WORKLOAD_CONTROLLERS } from "../lab/stateful-set.ts";
import { expectUntouched, OUT_OF_SERVICE, startStock, tainted, test, untainted } from "./fixture.ts";

const ITS_TAINTS = [
  { key: "node.cloudprovider.kubernetes.io/shutdown", effect: "NoSchedule" },
  { key: OUT_OF_SERVICE, effect: "NoExecute" },
];

/** Azure's cloud controller takes this taint off any Node that says Ready, whoever set it. */
function liftAsAzureDoes(lab) {
  const isIts = ({ key, effect }) => key === OUT_OF_SERVICE && effect === "NoExecute";
  lab.nodes.onChange((node) => {
    if (!node?.spec.taints?.some(isIts) || node.status.conditions[0].status !== "True") return;
    const { name, resourceVersion } = node.metadata;
    const taints = node.spec.taints.filter((taint) => !isIts(taint));
    lab.api.patch("nodes", name, { metadata: { resourceVersion }, spec: { taints } }).catch(() => {});
  });
}

test("the guard fails a scale set's instance over beside Azure's controller, and only reports an orphan", async ({
  lab,
  azure,
}) => {
  liftAsAzureDoes(lab);
  lab.scheduler();
  await startStock(lab, WORKLOAD_CONTROLLERS);
  const [a, b] = await Promise.all(["a", "b"].map((name) => azure.node(name)));
  const [lost, healthy, orphan] = await Promise.all([
    runStatefulSet(lab, azure, a, [b]),
    azure.busyNode("c"),
    azure.volume(),
  ]);
  azure.leak(orphan, a, { ageMs: 600_000 });
  const guard = await azure.guard({ args: ["--reconcile-sync=1s"] });

  await azure.stop(a);
  await lost.moved();
  await tainted(lab, a);
  expect(guard.logs("action", { action: "taint" })).toHaveLength(1);
  expect((await guard.finding("orphaned-attachment", orphan)).node).toBe("a");
  await azure.boot(a);
  await untainted(lab, a);
  await expectUntouched(lab, healthy);
  expect([orphan.holders, guard.logs("finding", { volume: healthy.volume.disk.uniqueName })]).toEqual([["a"], []]);
});

test("the controller keeps a hibernated machine's disk under Azure's taint and under a person's", async ({
  lab,
  azure,
}) => {
  const mooring = await azure.controller();
  const { node, volume, pod } = await azure.busyNode("a");
  await azure.hibernate(node);
  await node.setReady("Unknown");
  await lab.api.patch("nodes", node.name, { spec: { taints: ITS_TAINTS } });
  await lab.deletePod(pod, { force: true });
  await mooring.logged("power reading", { power: "suspended" });
  const other = await lab.node("b");
  await lab.barrier(other);
  expect(volume.calls).toEqual(["publish a"]);

  await lab.taintOutOfService(node);
  await lab.barrier(other);
  expect(volume.calls).toEqual(["publish a"]);
  await azure.stop(node);
  await lab.released(volume, node);
});

test("with no provider Azure's taint is no word either, and a person's is", async ({ lab, azure }) => {
  await lab.controller({ drivers: [azure.driver] });
  const { node, volume, pod } = await azure.busyNode("a");
  await azure.hibernate(node);
  await node.setReady("Unknown");
  await lab.api.patch("nodes", node.name, { spec: { taints: ITS_TAINTS } });
  await lab.deletePod(pod, { force: true });
  await lab.barrier(await azure.node("b"), azure.driver);
  expect(volume.calls).toEqual(["publish a"]);

  await azure.stop(node);
  lab.declareGround(volume, node);
  await lab.taintOutOfService(node);
  await lab.released(volume, node);
});
