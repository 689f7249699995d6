// These wait out Kubernetes' own six minutes, and so run only when named: npm test -- test/slow
import { test } from "../failover/fixture.ts";
import { expectKept, held, inForce, refusal, startBoundStock } from "../failover/holding.ts";
import { inParallel, sleep } from "../lab/wait.ts";
import { MINUTE, timed } from "./timed.ts";

test("an ordinary move goes on while 100 volumes are held", { timeout: 20 * MINUTE }, async ({ lab, aws }) => {
  const stock = await startBoundStock(lab);
  await inForce(await aws.guard());
  const [here, there, spare] = await Promise.all(["here", "there", "spare"].map((name) => aws.node(name)));
  const mover = await aws.volume();
  let pod = await lab.run(here, mover);
  const measure = async (when: string) => {
    for (const node of [there, here])
      await timed(`a move ${when}`, async () => {
        await lab.deletePod(pod);
        pod = await lab.pod(node, mover);
        const { uid = "" } = pod.metadata ?? {};
        await lab.until("it has moved", () => lab.startedAt.has(uid), { timeoutMs: 2 * MINUTE, everyMs: 50 });
      });
  };
  const cases = [];
  await inParallel([0, 1, 2, 3, 4], 5, async (at) => {
    const node = await aws.node(`lost-${at}`);
    const volumes = await Promise.all(Array.from({ length: 20 }, () => aws.volume()));
    const pod = await lab.run(node, volumes);
    cases.push(...volumes.map((volume) => ({ node, volume, pod })));
  });
  await measure("with none held");

  for (const { node, pod } of cases.filter((_, at) => at % 20 === 0)) await lab.strand(node, pod);
  const timer = sleep(6 * MINUTE);
  for (const one of cases) await held(lab, one);
  await measure("with 100 held, before the timer");
  await timer;
  for (const one of cases) await refusal(lab, stock, one);
  await sleep(MINUTE);
  await measure("with 100 held, after the timer, that no pod waits for");
  await lab.pod(
    spare,
    cases.map(({ volume }) => volume),
  );
  await sleep(MINUTE / 2);
  await measure("with 100 held, after the timer, that a pod waits for");
  for (const one of cases) await expectKept(lab, one);
});
