// A large cluster on the real API server. It is filled once, and each contender starts on it in turn.
import { type Api, keyOf } from "../test/lab/api.ts";
import { Cluster } from "../test/lab/cluster.ts";
import type { ControlPlane } from "../test/lab/control-plane.ts";
import { inParallel, sleep } from "../test/lab/wait.ts";
import { MOORING, TUNED_STOCK } from "./contenders.ts";
import * as make from "./objects.ts";
import type { Measure, Results } from "./results.ts";
import { count, mountedAt } from "./scenario.ts";
import type { Target } from "./targets.ts";
import { usageOf } from "./usage.ts";

const NODES = 500;
const PODS = NODES * make.PODS_PER_NODE;
const VOLUMES = NODES * make.VOLUMES_PER_NODE;
const CLIENTS = 32;
const SETTLE_MS = 10_000;
const IDLE_MS = 30_000;

const RESTART: Measure = { title: `${NODES} nodes, ${PODS} pods, ${VOLUMES} volumes: start to first mount`, unit: "s" };
const MEMORY: Measure = { title: "The same: peak memory", unit: "MiB" };
const IDLE: Measure = { title: "The same: idle share of a core", unit: "%" };

/** Without what the API server assigns. */
function fresh<Made extends { metadata: object }>(object: Made) {
  return { ...object, metadata: { ...object.metadata, uid: undefined, resourceVersion: undefined } };
}

async function fill(api: Api) {
  await inParallel(count(make.NAMESPACES), CLIENTS, (n) =>
    api.create("namespaces", { metadata: { name: make.namespace(n) } }),
  );
  await inParallel(count(NODES), CLIENTS, async (n) => {
    const { metadata } = await api.create("nodes", fresh(make.node(n, make.volumesOn(n, NODES))));
    await api.create("csinodes", fresh(make.csiNode(n, metadata?.uid)));
  });
  await inParallel(count(VOLUMES), CLIENTS, async (v) => {
    const [claim, pv, attachment] = [make.claim(v), make.pv(v, v % NODES), make.attachment(v, v % NODES)];
    pv.spec.claimRef.uid = (await api.create("persistentvolumeclaims", fresh(claim))).metadata?.uid ?? "";
    await api.patchStatus("persistentvolumeclaims", keyOf({ metadata: fresh(claim).metadata }), claim.status);
    await api.create("persistentvolumes", fresh(pv));
    await api.create("volumeattachments", fresh(attachment));
    await api.patchStatus("volumeattachments", attachment.metadata.name, attachment.status);
  });
  await inParallel(count(PODS), CLIENTS, async (p) => {
    const pod = make.pod(p, p % NODES, p < VOLUMES);
    await api.patchStatus("pods", keyOf(await api.create("pods", fresh(pod))), pod.status);
  });
}

export async function runLarge(plane: ControlPlane, runs: number, results: Results): Promise<Target[]> {
  console.error("large: filling the cluster, which takes minutes");
  await fill(plane.api);
  const cluster = new Cluster(plane, { audit: false });
  try {
    await cluster.driver(make.DRIVER);
    const node = await cluster.node("node-a");
    for (const contender of count(runs).flatMap(() => [MOORING, TUNED_STOCK])) {
      console.error(`large: ${contender.name}`);
      const pod = await cluster.pod(node, await cluster.volume());
      await sleep(SETTLE_MS);
      const startedAt = performance.now();
      const { programs, stop } = contender.start(cluster);
      try {
        results.add(RESTART, contender, ((await mountedAt(cluster, pod, 300_000)) - startedAt) / 1_000);
        await sleep(SETTLE_MS);
        const before = usageOf(programs);
        await sleep(IDLE_MS);
        const after = usageOf(programs);
        if (!before || !after) continue;
        results.add(MEMORY, contender, after.peakMiB);
        results.add(IDLE, contender, ((after.cpuSeconds - before.cpuSeconds) * 100_000) / IDLE_MS);
      } finally {
        await stop?.();
        await Promise.all(programs.map((program) => program.kill()));
      }
      const [breach] = cluster.truth.breaches;
      if (breach) throw new Error(`${contender.name} broke a rule: ${breach}`);
    }
  } finally {
    await cluster.close();
  }
  return [
    results.ratio("Large cluster: restart", RESTART, TUNED_STOCK, 1),
    results.ratio("Large cluster: peak memory", MEMORY, TUNED_STOCK, 0.5),
    results.ratio("Large cluster: idle CPU", IDLE, TUNED_STOCK, 0.1),
  ];
}
