// The first process of a machine's namespaces. When it ends, so does every process and mount in them.
import { type ChildProcess, spawn, spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import type { UnmountStep } from "../../lab/kubelet.ts";
import { Relay } from "../rig/relay.ts";
import { furnish, HOME, KIT, mount, NODE_IP } from "./confinement.ts";
import { NodePlugin } from "./node-plugin.ts";
import { RUNTIME_SOCKET, Runtime } from "./runtime.ts";

export interface Settings {
  name: string;
  nodeId: string;
  systemUUID: string;
  providerID: string;
  driver: string;
  apiPort: number;
}

const CONFIG = {
  apiVersion: "kubelet.config.k8s.io/v1beta1",
  kind: "KubeletConfiguration",
  containerRuntimeEndpoint: `unix://${RUNTIME_SOCKET}`,
  volumePluginDir: "/var/lib/volume-plugins",
  featureGates: { KubeletInUserNamespace: true },
  cgroupsPerQOS: false,
  enforceNodeAllocatable: [],
  failSwapOn: false,
  oomScoreAdj: 0,
  localStorageCapacityIsolation: false,
  evictionHard: {},
  makeIPTablesUtilChains: false,
  enableServer: false,
  healthzPort: 0,
  resolvConf: "",
};

const runtime = new Runtime();
const plugin = new NodePlugin();
const running = new Map<string, ChildProcess>();
let settings: Settings;

function start(name: string, file: string, args: string[]) {
  if (running.has(name)) throw new Error(`the ${name} is running already`);
  const child = spawn(file, [...args, `--kubeconfig=${HOME}/${name}.kubeconfig`], { stdio: "inherit" });
  running.set(name, child);
  child.on("exit", () => running.delete(name));
}

async function kill(name: string) {
  const child = running.get(name);
  if (child?.kill("SIGKILL")) await once(child, "exit");
}

function overlay(path: string, content: string) {
  const file = `/run/${randomUUID()}`;
  writeFileSync(file, `${content}\n`);
  mount("--bind", file, path);
}

const newBootId = () => overlay("/proc/sys/kernel/random/boot_id", randomUUID());

const commands = {
  startKubelet(config: object, runtimeDelayMs: number) {
    runtime.statusDelayMs = runtimeDelayMs;
    writeFileSync("/run/kubelet.json", JSON.stringify({ ...CONFIG, providerID: settings.providerID, ...config }));
    const flags = ["--config=/run/kubelet.json", `--hostname-override=${settings.name}`, `--node-ip=${NODE_IP}`];
    start("kubelet", `${KIT}/kubelet`, flags);
  },
  killKubelet: () => kill("kubelet"),
  startAgent: () =>
    start("agent", process.execPath, [`${KIT}/dist/mooring.js`, "agent", `--node-name=${settings.name}`]),
  async powerCycle() {
    await Promise.all([...running.keys()].map(kill));
    runtime.stopAll();
    plugin.unmountAll();
    newBootId();
  },
  sh: (script: string) => spawnSync("sh", ["-c", script], { encoding: "utf8" }).stdout,
  mountsOf: (handle: string) => plugin.mountsOf(handle),
  jam: (handle: string, step: UnmountStep) => plugin.jam(handle, step),
  wasRefused: () => plugin.wasRefused,
  unjam: () => plugin.unjam(),
  unmountAll: () => plugin.unmountAll(),
};
export type Commands = typeof commands;

async function boot(kit: string, home: string) {
  furnish(kit, home);
  settings = JSON.parse(readFileSync(`${HOME}/settings.json`, "utf8"));
  newBootId();
  // The kubelet falls back on it for systemUUID, since only the host's root may read the firmware's.
  if (existsSync("/etc/machine-id")) overlay("/etc/machine-id", settings.systemUUID);
  await Promise.all([
    runtime.listen(),
    plugin.listen(settings.driver, settings.nodeId),
    new Relay({ path: `${HOME}/api.sock` }).listen({ host: "127.0.0.1", port: settings.apiPort }),
  ]);
  const control = createServer(async (request, response) => {
    try {
      const [command, ...args] = (await json(request)) as [string, ...unknown[]];
      response.end(JSON.stringify({ result: await commands[command](...args) }));
    } catch (error) {
      response.end(JSON.stringify({ error: String(error) }));
    }
  });
  control.listen(`${HOME}/control.sock`, () => console.log("the machine is up"));
}

const [kit, home, trial] = process.argv.slice(2);
(trial ? Promise.resolve().then(() => furnish(kit, home)) : boot(kit, home)).catch((error) => {
  console.error(error.message);
  process.exit(1);
});
