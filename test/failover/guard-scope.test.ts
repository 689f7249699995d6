import { expect } from "vitest";
import { Mooring } from "../lab/mooring.ts";
import { isWrite } from "../lab/proxy.ts";
import { expectUntouched, startStock, tainted, taintOf, test } from "./fixture.ts";

test("--dry-run writes nothing, and --node-selector, --drivers and --actions each narrow a guard", async ({
  lab,
  aws,
}) => {
  await startStock(lab);
  const pools = { chosen: "db", mixed: "db", "other-pool": "web", "no-failover": "batch" };
  const cases = await Promise.all(
    Object.entries(pools).map(([name, pool]) => aws.busyNode(name, { labels: { pool } })),
  );
  const [chosen, mixed, otherPool, noFailover] = cases;
  const [otherDrivers, unwanted] = [await lab.volume(), await aws.volume()];
  await lab.run(mixed.node, otherDrivers);
  const deletedByHand = await lab.run(noFailover.node, unwanted);
  const spare = await aws.node("spare");

  const proxy = await lab.proxy();
  const [dryRun, , releaser] = await Promise.all([
    aws.guard({ via: proxy, http: true, args: ["--dry-run"] }),
    aws.guard({ args: ["--node-selector=pool=db", `--drivers=${aws.driver.name}`] }),
    aws.guard({ args: ["--node-selector=pool=batch", "--actions=release"] }),
  ]);
  await Promise.all(cases.map(({ node }) => aws.stop(node)));
  await lab.deletePod(deletedByHand, { force: true });

  await tainted(lab, chosen.node);
  await lab.released(chosen.volume, chosen.node);
  await lab.until("the volume with no pod is detached", () => unwanted.holders.length === 0);
  await releaser.logged("would act", { action: "taint", node: noFailover.node.name });
  for (const { node } of [mixed, otherPool]) await dryRun.logged("would act", { action: "taint", node: node.name });
  await lab.barrier(spare);
  for (const each of [mixed, otherPool, noFailover]) await expectUntouched(lab, each);

  // With no taint to keep them off, its pods can go only once the scheduler shuns the node.
  await mixed.node.setReady("Unknown");
  await lab.until("the chosen driver's volume is detached", () => mixed.volume.holders.length === 0);
  expect([await taintOf(lab, mixed.node), otherDrivers.calls]).toEqual([undefined, ["publish mixed"]]);

  expect(await dryRun.metric("mooring_repairs_total", { result: "withheld" })).toBeGreaterThan(0);
  expect(proxy.requests({ when: isWrite })).toEqual([]);
  expect(aws.server.callsTo(/Detach/)).toEqual([]);
});

test("repair --cloud fails a stopped machine over, and leaves a partitioned one alone", async ({ lab, aws }) => {
  await startStock(lab);
  const spare = await aws.node("spare");
  const [stopped, partitioned] = await Promise.all(["stopped", "partitioned"].map((name) => aws.busyNode(name)));
  await Promise.all([aws.stop(stopped.node), partitioned.node.stop()]);
  const replacement = await lab.pod(spare, stopped.volume);

  const kubeconfig = `--kubeconfig=${lab.plane.writeKubeconfig({ token: lab.plane.tokens.guard })}`;
  const repair = lab.own(new Mooring(["repair", kubeconfig, ...aws.flags, "--yes"], aws.server.env));
  expect((await repair.exited).code, repair.tail()).toBe(0);
  expect(repair.lines.join("\n")).toMatch(/Taint node stopped.*machine-off.*Repaired/s);
  await lab.running(replacement);
  expect(await taintOf(lab, stopped.node)).toBeUndefined();
  await expectUntouched(lab, partitioned);
});

test("repair --node-is-off is refused while the cloud says that the machine runs", async ({ lab, aws }) => {
  await aws.controller();
  const busy = await aws.busyNode("a");
  await busy.node.stop();
  await busy.node.setReady("Unknown");
  const renewTime = new Date(Date.now() - 600_000).toISOString().replace("Z", "000Z");
  await lab.api.patch("leases", "kube-node-lease/a", { spec: { renewTime } });

  const kubeconfig = `--kubeconfig=${lab.plane.writeKubeconfig({ token: lab.plane.tokens.guard })}`;
  const repair = lab.own(new Mooring(["repair", kubeconfig, "--node-is-off=a", ...aws.flags, "--yes"], aws.server.env));
  expect((await repair.exited).code, repair.tail()).toBe(2);
  expect(repair.lines.join("\n")).toMatch(/refusing --node-is-off: .* running.*stop the machine/);
  await expectUntouched(lab, busy);
});
