// These wait out Kubernetes' own six minutes, and so run only when named: npm test -- test/slow
import { expect } from "vitest";
import { test } from "../failover/fixture.ts";
import {
  attachRefusal,
  endByCommand,
  expectKept,
  held,
  holdOf,
  inForce,
  refusal,
  startBoundStock,
} from "../failover/holding.ts";
import { sleep } from "../lab/wait.ts";
import { MINUTE, timed } from "./timed.ts";

test("a machine that may run keeps its disk for 11 minutes", { timeout: 20 * MINUTE }, async ({ lab, aws }) => {
  const stock = await startBoundStock(lab);
  let guard = await inForce(await aws.guard());
  const spare = await aws.node("spare");
  const names = [
    "running",
    "hibernated",
    "unknown",
    "deleted",
    "vouched",
    "healed",
    "deleted-unseen",
    "tainted-unseen",
  ];
  const bare = { node: await lab.node("uncovered"), volume: await lab.volume() };
  const uncovered = { ...bare, pod: await lab.run(bare.node, bare.volume) };
  const cases = await Promise.all(names.map((name) => aws.busyNode(name)));
  const [running, hibernated, unknown, deleted, vouched, healed, deletedUnseen, taintedUnseen] = cases;
  const next = new Map();

  await aws.hibernate(hibernated.node);
  aws.setState(unknown.node, "stopping");
  for (const one of [...cases, uncovered]) {
    await lab.strand(one.node, one.pod);
    next.set(one, await lab.pod(spare, one.volume));
  }
  const elevenMinutes = sleep(11 * MINUTE);
  await lab.deleteNode(deleted.node);
  for (const one of cases) await held(lab, one, one === deleted ? /^true$/ : undefined);
  expect(await holdOf(lab, uncovered)).toBeUndefined();
  lab.declareGround(uncovered.volume, uncovered.node);

  // The timer runs out while the guard is down.
  await sleep(5 * MINUTE);
  await guard.kill();
  await lab.deleteNode(deletedUnseen.node);
  await sleep(MINUTE);
  await lab.running(next.get(uncovered));
  for (const one of cases) await refusal(lab, stock, one);
  for (const one of cases) await expectKept(lab, one);
  const moves = (one, why: string, cause: () => Promise<unknown>) =>
    timed(`${one.node.name} moves after ${why}`, async () => {
      await cause();
      await lab.running(next.get(one));
      expect(one.volume.holders).toEqual(["spare"]);
    });
  for (const { node, volume } of [taintedUnseen, vouched, deletedUnseen]) lab.declareGround(volume, node);
  await moves(taintedUnseen, "a taint, with the guard down", () => lab.taintOutOfService(taintedUnseen.node));

  guard = await inForce(await aws.guard());
  await elevenMinutes;
  for (const one of cases) if (one !== taintedUnseen) await expectKept(lab, one);
  for (const one of [running, hibernated, unknown, deleted])
    await moves(one, "its machine stops", () => aws.stop(one.node));
  await moves(vouched, "a taint", () => lab.taintOutOfService(vouched.node));
  await moves(healed, "the partition ends", async () => {
    await healed.node.setReady("True");
    healed.node.start();
  });
  const said = await attachRefusal(lab, next.get(deletedUnseen));
  await moves(deletedUnseen, "the command", () => endByCommand(lab, said));
});
