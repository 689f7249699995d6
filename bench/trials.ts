import { collectionPath } from "../test/lab/api.ts";
import { Cluster } from "../test/lab/cluster.ts";
import type { ControlPlane } from "../test/lab/control-plane.ts";
import { until } from "../test/lab/wait.ts";
import type { Contender } from "./contenders.ts";
import type { Results } from "./results.ts";
import type { Scenario } from "./scenario.ts";
import type { Target } from "./targets.ts";

/** Kubernetes' programs list from the API server's cache, which shows the last trial's objects for a while. */
async function empty(plane: ControlPlane) {
  await plane.wipe();
  for (const resource of ["pods", "volumeattachments", "persistentvolumes", "nodes"] as const) {
    const cached = () => plane.api.send<{ items: unknown[] }>("GET", `${collectionPath(resource)}?resourceVersion=0`);
    await until(`the cache has no ${resource}`, async () => (await cached()).items.length === 0, { everyMs: 200 });
  }
}

async function trial(plane: ControlPlane, scenario: Scenario, contender: Contender, results: Results) {
  await empty(plane);
  const cluster = new Cluster(plane, { audit: false });
  await cluster.driver();
  if (scenario.drivers === 2) await cluster.driver("other.lab.example");
  const { programs, stop } = contender.start(cluster);
  try {
    await scenario.run({ cluster, programs, record: (measure, value) => results.add(measure, contender, value) });
    const [breach] = cluster.truth.breaches;
    if (breach) throw new Error(`${contender.name} broke a rule: ${breach}`);
  } catch (error) {
    for (const program of programs) console.error(program.tail(10));
    throw error;
  } finally {
    await stop?.();
    await Promise.all(programs.map((program) => program.kill()));
    await cluster.close();
  }
}

export async function runTrials(
  plane: ControlPlane,
  scenario: Scenario,
  runs: number,
  results: Results,
): Promise<Target[]> {
  // Contenders take turns, so that a change in the machine's load falls on all of them.
  for (let run = 1; run <= runs; run++) {
    for (const contender of scenario.contenders) {
      console.error(`${scenario.name}, run ${run} of ${runs}: ${contender.name}`);
      await trial(plane, scenario, contender, results);
    }
  }
  return scenario.targets(results);
}
