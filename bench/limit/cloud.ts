// What the controller asks of EC2 at the largest size: while nothing happens, and when many machines stop together.
import { sleep, until } from "../../test/lab/wait.ts";
import { Ec2Server } from "../../test/providers/ec2-server.ts";
import { MemoryWorld } from "../../test/providers/world.ts";
import * as make from "../objects.ts";
import { judge } from "../targets.ts";
import { usageOf } from "../usage.ts";
import type { Stored } from "./replay-server.ts";
import { NODE_LIMIT, ReplayedCluster } from "./replayed-cluster.ts";

const STOPPED = 100;
/** A multiple of the number of zones, so that a pod stays in its volume's. */
const MOVES_BY = 300;
const RENEWAL_MS = 10_000;
const SLICES = 100;
const OPERATION_MS = 3_000;
const WARM_UP_MS = 60_000;

function worldOf({ nodes, volumes }: ReplayedCluster) {
  const world = new MemoryWorld();
  for (let n = 0; n < nodes; n++)
    world.allMachines.push({ id: make.instance(n), zone: make.zone(n), state: "running", cluster: "harbor" });
  for (let v = 0; v < volumes; v++) {
    const attachment = {
      machineId: make.instance(v % nodes),
      device: `/dev/xvda${"abcdefghij"[Math.floor(v / nodes)]}`,
    };
    world.allDisks.push({ handle: make.handle(v), zone: make.zone(v % nodes), attachments: [attachment] });
  }
  return world;
}

/** Plays the kubelets' heartbeats, and the StatefulSets and scheduler. Gives how to stop. */
function keepAlive(cluster: ReplayedCluster, world: MemoryWorld) {
  const { server, nodes } = cluster;
  const renew = (slice: number) => {
    for (let n = slice; n < nodes; n += SLICES)
      if (world.allMachines[n].state === "running") server.put("leases", make.lease(n, new Date()));
  };
  for (let slice = 0; slice < SLICES; slice++) renew(slice);
  let next = 0;
  // By the clock, since serving EC2 holds up this process's timers.
  const beganAt = performance.now();
  const timer = setInterval(() => {
    while (next < ((performance.now() - beganAt) / RENEWAL_MS) * SLICES) renew(next++ % SLICES);
  }, RENEWAL_MS / SLICES);
  server.onDeleted = (resource, { metadata }: Stored) => {
    if (resource !== "pods") return;
    const p = Number(metadata.name.split("-").at(-1));
    const pod = make.pod(p, (p % nodes) + MOVES_BY, true);
    cluster.put("pods", { ...pod, metadata: Object.assign(pod.metadata, { uid: `again-${p}` }), status: {} });
  };
  return () => clearInterval(timer);
}

export async function benchCloudLimit(idleMinutes: number): Promise<boolean> {
  console.error(`cloud-limit: generating ${NODE_LIMIT} nodes`);
  const cluster = await new ReplayedCluster(NODE_LIMIT).start();
  const world = worldOf(cluster);
  const ec2 = await new Ec2Server(world).start();
  // A detach that is never seen under way takes a second call to confirm, and EC2's take seconds.
  ec2.attachGate = ec2.detachGate = () => sleep(OPERATION_MS);
  const stopHeartbeats = keepAlive(cluster, world);
  const flags = ["--leader-election", "--cloud=aws", "--cluster-id=harbor", "--native-attach"];
  const mooring = cluster.controller(flags, ec2.env);
  const pausesMs: number[] = [];

  async function phase(title: string, work: () => Promise<unknown>) {
    console.error(`cloud-limit: ${title}`);
    const [beganAt, cpuBefore] = [performance.now(), usageOf([mooring])?.cpuSeconds ?? Number.NaN];
    await work();
    const seconds = (performance.now() - beganAt) / 1_000;
    const share = ((usageOf([mooring])?.cpuSeconds ?? Number.NaN) - cpuBefore) / seconds;
    const calls = [/DescribeVolumes/, /DescribeInstances/, /tachVolume/].map((action) => ec2.callsTo(action).length);
    ec2.calls.length = 0;
    const pauseMs = Math.round(await mooring.longestPauseMs());
    pausesMs.push(pauseMs);
    const cells = [title, `${Math.round(seconds)} s`, ...calls, `${Math.round(share * 100)}%`, `${pauseMs} ms`];
    console.log(`| ${cells.join(" | ")} |`);
    return { cpuPercent: share * 100, volumeCallsPerSecond: calls[0] / seconds, pauseMs };
  }

  const stopped = world.allMachines.slice(0, STOPPED);
  const moving = stopped.flatMap((_, n) => make.volumesOn(n, cluster.nodes).map((v) => ({ v, to: n + MOVES_BY })));
  const haveMoved = () => {
    mooring.assertRunning();
    return moving.every(({ v, to }) => world.allDisks[v].attachments[0]?.machineId === make.instance(to));
  };
  try {
    console.log("\n| Phase | Lasted | DescribeVolumes | DescribeInstances | Attach and detach | CPU | Longest pause |");
    console.log(`|${" --- |".repeat(7)}`);
    // Until then it loads the cloud's SDK, and has no Lease to lose.
    await mooring.logged("lease acquired");
    await mooring.longestPauseMs();
    await phase("Start", async () => {
      await until("mooring is active", () => mooring.said('"active"'), { timeoutMs: 300_000, everyMs: 500 });
      await sleep(WARM_UP_MS);
    });
    const idle = await phase("Idle", () => sleep(idleMinutes * 60_000));
    await phase(`${STOPPED} machines stop, until their ${moving.length} volumes have moved`, () => {
      for (const machine of stopped) machine.state = "stopped";
      return until("the volumes have moved", haveMoved, { timeoutMs: 1_200_000, everyMs: 1_000 });
    });
    if (world.breaches.length > 0) throw new Error(`mooring ${world.breaches[0]}`);
    return judge([
      { what: "Calls over EC2's rate limits", value: ec2.overLimit, atMost: 0, unit: "" },
      { what: "Idle: DescribeVolumes calls a second", value: idle.volumeCallsPerSecond, atMost: 1.6, unit: "" },
      { what: "Idle: share of a core", value: idle.cpuPercent, atMost: 5, unit: "%" },
      { what: "Idle: longest pause", value: idle.pauseMs, atMost: 100, unit: " ms" },
      { what: "Peak memory", value: usageOf([mooring])?.peakMiB ?? Number.NaN, atMost: 500, unit: " MiB" },
      { what: "Longest pause", value: Math.max(...pausesMs), atMost: 200, unit: " ms" },
    ]);
  } catch (error) {
    console.error(mooring.tail(10));
    throw error;
  } finally {
    stopHeartbeats();
    await mooring.kill();
    ec2.stop();
    cluster.close();
  }
}
