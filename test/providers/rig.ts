import { onTestFinished, vi } from "vitest";
import { openAws } from "../../src/adapters/aws/provider.ts";
import { openAzure } from "../../src/adapters/azure/provider.ts";
import { systemClock } from "../../src/adapters/clock.ts";
import { openGce } from "../../src/adapters/gce/provider.ts";
import type { Provider, ProviderDisks } from "../../src/controller/ports/storage.ts";
import type { Clock } from "../../src/util/clock.ts";
import { PATIENCE_MS } from "../lab/wait.ts";
import { AZURE_SECRETS, AzureServer, azureIds } from "./azure-server.ts";
import type { CloudServer } from "./cloud-server.ts";
import { AWS_SECRETS, Ec2Server, ec2Ids } from "./ec2-server.ts";
import { GCE_SECRETS, GceServer, gceIds } from "./gce-server.ts";
import { type CloudAttachment, type CloudDisk, type CloudMachine, MemoryWorld } from "./world.ts";

export const CLUSTER = "harbor";
export const PATIENT = { timeoutMs: PATIENCE_MS };
/** For calls that are meant to run out of time. */
export const BRIEF = { timeoutMs: 300 };

/** For this test, the SDKs see these settings and none of the user's. */
export function useEnv(env: Record<string, string | undefined>) {
  const ambient = Object.keys(process.env).filter((name) =>
    /^(AWS|GOOGLE|GCLOUD|GCE|CLOUDSDK|AZURE|IDENTITY|MSI|IMDS)_|_PROXY$/i.test(name),
  );
  for (const name of ambient) vi.stubEnv(name, undefined);
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

export function surroundings(logged: string[] = [], clock = systemClock) {
  const write = (fields: object, message: string) => void logged.push(`${message} ${JSON.stringify(fields)}`);
  return { clock, random: Math.random, log: { debug: write, info: write, warn: write, error: write } };
}

export interface Cloud<Server extends CloudServer = CloudServer> {
  readonly name: string;
  readonly zones: readonly [string, string];
  readonly secrets: readonly string[];
  readonly permissions: { readonly power: string; readonly disk: string; readonly detach: string };
  machineId(n: number, zone: string): string;
  handle(n: number, zone: string): string;
  server(world: MemoryWorld): Server;
  open(logged: string[], clock?: Clock): Provider | Promise<Provider>;
}

export const AWS: Cloud<Ec2Server> = {
  name: "aws",
  zones: ["eu-west-1a", "eu-west-1b"],
  secrets: Object.values(AWS_SECRETS),
  permissions: { power: "ec2:DescribeInstances", disk: "ec2:DescribeVolumes", detach: "ec2:DetachVolume" },
  machineId: ec2Ids.instance,
  handle: ec2Ids.volume,
  server: (world) => new Ec2Server(world),
  open: (logged, clock) => openAws(CLUSTER, surroundings(logged, clock)),
};

export const GCE: Cloud<GceServer> = {
  name: "gce",
  zones: ["europe-west1-b", "europe-west1-c"],
  secrets: Object.values(GCE_SECRETS),
  permissions: { power: "compute.instances.get", disk: "compute.disks.get", detach: "compute.instances.detachDisk" },
  machineId: (n, zone) => gceIds.instance(`node-${n}`, zone),
  handle: (n, zone) => gceIds.disk(`pvc-${n}`, zone),
  server: (world) => new GceServer(world),
  open: (logged) => openGce(CLUSTER, surroundings(logged)),
};

export const AZURE: Cloud<AzureServer> = {
  name: "azure",
  zones: ["nodes", "data"],
  secrets: Object.values(AZURE_SECRETS),
  permissions: {
    power: "Microsoft.Compute/virtualMachineScaleSets/virtualMachines/read",
    disk: "Microsoft.Compute/disks/read",
    detach: "",
  },
  machineId: azureIds.instance,
  handle: (n, group) => azureIds.disk(`pvc-${n}`, group),
  server: (world) => new AzureServer(world),
  open: (logged) => openAzure(CLUSTER, surroundings(logged)),
};

/** A provider on its real SDK, before a local cloud. The test fails on any breach, and on a secret in the log. */
export async function startCloud<Server extends CloudServer>(cloud: Cloud<Server>, env = {}, clock?: Clock) {
  const world = new MemoryWorld();
  const server = await cloud.server(world).start();
  const logged: string[] = [];
  onTestFinished(() => {
    server.stop();
    const leaks = logged.filter((line) => cloud.secrets.some((secret) => line.includes(secret)));
    const wrongs = [...world.breaches, ...leaks, ...(server.overLimit > 0 ? ["went over the rate limit"] : [])];
    if (wrongs.length > 0) throw new Error(wrongs.join("\n"));
  });
  useEnv({ ...server.env, ...env });
  const provider = await cloud.open(logged, clock);
  onTestFinished(() => provider.close());
  const disks = provider.disks as ProviderDisks;

  return {
    ...{ world, server, provider, disks, logged },
    machine(more: Partial<CloudMachine> = {}) {
      const { zone = cloud.zones[0] } = more;
      const id = cloud.machineId(world.allMachines.length, zone);
      const machine: CloudMachine = { id, zone, state: "running", ...more };
      world.allMachines.push(machine);
      return machine;
    },
    disk(on?: CloudMachine, how: Partial<CloudAttachment> = {}, more: Partial<CloudDisk> = {}) {
      const zone = more.zone ?? on?.zone ?? cloud.zones[0];
      const attachments = on ? [{ machineId: on.id, ...how }] : [];
      const disk: CloudDisk = { handle: cloud.handle(world.allDisks.length, zone), zone, attachments, ...more };
      world.allDisks.push(disk);
      return disk;
    },
    power: async ({ id }: { id: string }, options = PATIENT) => (await provider.readPower([id], options)).get(id),
    read: async ({ handle }: { handle: string }, options = PATIENT) =>
      (await disks.read([handle], options)).get(handle),
    detach: ({ handle }: { handle: string }, { id }: { id: string }, options = PATIENT) =>
      disks.detach({ handle, nodeId: id }, options),
    /** Holds every detach back until the function that it gives is called. */
    holdDetaches() {
      let release = () => {};
      const gate = new Promise<void>((resolve) => {
        release = resolve;
      });
      server.detachGate = () => gate;
      return release;
    },
  };
}
