import { openAws } from "../src/adapters/aws/provider.ts";
import { systemClock } from "../src/adapters/clock.ts";
import { openGce } from "../src/adapters/gce/provider.ts";
import { sleep } from "../test/lab/wait.ts";
import { Ec2Server, ec2Ids } from "../test/providers/ec2-server.ts";
import { GceServer, gceIds } from "../test/providers/gce-server.ts";
import { MemoryWorld } from "../test/providers/world.ts";

const ATTACHES = 500;
const MACHINES = 50;
const MAX_NOTICE_MS = 1_000;
const WRITER = { access: { type: "block" }, mode: "SINGLE_NODE_WRITER", readOnly: false, attributes: {} } as const;

const CLOUDS = [
  { name: "EC2", Server: Ec2Server, open: openAws, machine: ec2Ids.instance, disk: ec2Ids.volume },
  {
    name: "Compute Engine",
    Server: GceServer,
    open: openGce,
    machine: (n: number) => gceIds.instance(`node-${n}`),
    disk: (n: number) => gceIds.disk(`pvc-${n}`),
  },
];

async function burst({ name, Server, open, machine, disk }: (typeof CLOUDS)[number]) {
  const world = new MemoryWorld();
  const zone = "europe-west1-b";
  for (let n = 0; n < MACHINES; n++) world.allMachines.push({ id: machine(n), zone, state: "running" });
  for (let n = 0; n < ATTACHES; n++) world.allDisks.push({ handle: disk(n), zone, attachments: [] });
  const server = await new Server(world).start();
  let started = 0;
  server.attachGate = () => sleep(1_000 + ((started++ * 379) % 3_000));
  for (const variable of Object.keys(process.env)) {
    if (/^(AWS|GOOGLE|GCLOUD|GCE|CLOUDSDK)_|_PROXY$/i.test(variable)) delete process.env[variable];
  }
  Object.assign(process.env, { AWS_EC2_METADATA_DISABLED: "true", METADATA_SERVER_DETECTION: "none" }, server.env);
  const quiet = () => {};
  const log = { debug: quiet, info: quiet, warn: quiet, error: quiet };
  const provider = await open("harbor", { clock: systemClock, random: Math.random, log });

  const beganAt = performance.now();
  const noticedMs = await Promise.all(
    world.allDisks.map(async ({ handle }, n) => {
      const result = await provider.native?.attach(
        { ...WRITER, handle, nodeId: machine(n % MACHINES) },
        { timeoutMs: 15_000, intent: handle },
      );
      if (!result?.ok) throw new Error(`${name}: ${result?.message}`);
      return performance.now() - (server.landedAt.get(handle) ?? Number.NaN);
    }),
  ).finally(() => {
    provider.close();
    server.stop();
  });
  const slowestMs = Math.max(...noticedMs);
  const cells = [
    name,
    `${Math.round((performance.now() - beganAt) / 1_000)} s`,
    server.calls.length,
    server.overLimit,
    `${Math.round(slowestMs)} ms`,
  ];
  return {
    row: `| ${cells.join(" | ")} |`,
    met: server.overLimit + world.breaches.length === 0 && slowestMs <= MAX_NOTICE_MS,
  };
}

/** Asks each cloud's native driver for every attach at once. Gives whether the targets were met. */
export async function benchNative(): Promise<boolean> {
  const results = [];
  for (const cloud of CLOUDS) {
    console.error(`native: ${ATTACHES} attaches on ${cloud.name}`);
    results.push(await burst(cloud));
  }
  const header =
    "| Cloud | Took | Calls | Throttled | Longest from landing to being noticed |\n| --- | --- | --- | --- | --- |";
  console.log(`\n${[header, ...results.map(({ row }) => row)].join("\n")}`);
  return results.every(({ met }) => met);
}
