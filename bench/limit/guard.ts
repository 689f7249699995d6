// The guard at the largest size that Kubernetes supports, with a pod on every node that cannot mount its volume.
import { until } from "../../test/lab/wait.ts";
import * as make from "../objects.ts";
import { judge } from "../targets.ts";
import { usageOf } from "../usage.ts";
import { NODE_LIMIT, ReplayedCluster } from "./replayed-cluster.ts";
import { sendEvents } from "./size.ts";

const ROUNDS = 12;
const EVENTS_PER_POD = 4;

/** Its Events are about as long as a kubelet's for an NFS server that is down. */
function addStuckPod(cluster: ReplayedCluster, n: number) {
  const name = `stuck-${n}`;
  const { metadata, spec } = make.pod(cluster.pods + n, n, false);
  const stuck = { ...metadata, name };
  const volumes = [{ name: "share", nfs: { server: "files", path: "/" } }];
  cluster.put("pods", { metadata: stuck, spec: { ...spec, volumes }, status: { phase: "Pending" } });
  for (let e = 0; e < EVENTS_PER_POD; e++) {
    const event = {
      metadata: { name: `${name}.${e}`, namespace: stuck.namespace },
      involvedObject: { kind: "Pod", name, namespace: stuck.namespace, uid: stuck.uid },
      reason: "FailedMount",
      message: `MountVolume.SetUp failed for volume "share" : ${"mount failed: exit status 32 ".repeat(10)}timed out`,
      lastTimestamp: new Date().toISOString(),
    };
    cluster.server.put("events", event);
  }
}

export async function benchGuardLimit(): Promise<boolean> {
  const nodes = NODE_LIMIT;
  console.error(`guard-limit: generating ${nodes} nodes`);
  const cluster = await new ReplayedCluster(nodes).start();
  for (let n = 0; n < nodes; n++) addStuckPod(cluster, n);
  const startedAt = performance.now();
  // The replayed server has no admission policy to hold disks with.
  const mooring = cluster.guard(["--actions=release"]);
  const found = (amount: number, code: string) => {
    const areAllFound = () => {
      mooring.assertRunning();
      return mooring.logs("finding", { code }).length >= amount;
    };
    return until(`it has ${amount} ${code} findings`, areAllFound, { timeoutMs: 180_000, everyMs: 1_000 });
  };
  try {
    await found(nodes, "stuck-mount");
    const seconds = (performance.now() - startedAt) / 1_000;
    for (let round = 0; round < ROUNDS; round++) sendEvents(cluster, round);
    // A last pod, whose finding shows that the guard has caught up.
    const last = make.pod(cluster.pods + nodes, 0, true);
    cluster.put("pods", { ...last, status: { phase: "Pending" } });
    await found(1, "claim-missing");
    const surplus = mooring.logs("finding").length - nodes - 1;
    if (surplus > 0) throw new Error(`${surplus} findings are given twice or unexpected`);
    const { peakMiB = Number.NaN, cpuSeconds = Number.NaN } = usageOf([mooring]) ?? {};
    const pauseMs = await mooring.longestPauseMs();
    console.log(`\n${nodes} stuck mounts found in ${seconds.toFixed(1)} s; ${cpuSeconds.toFixed(1)} s of CPU in all`);
    return judge([
      { what: "Peak memory", value: peakMiB, atMost: 500, unit: " MiB" },
      { what: "Longest pause", value: pauseMs, atMost: 200, unit: " ms" },
    ]);
  } catch (error) {
    console.error(mooring.tail(10));
    throw error;
  } finally {
    await mooring.terminate();
    cluster.close();
  }
}
