import { once } from "node:events";
import { chmodSync, readFileSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { DRIVER } from "../../lab/cluster.ts";
import type { Machine } from "../../lab/ground-truth.ts";
import type { UnmountStep } from "../../lab/kubelet.ts";
import type { Lab } from "../../lab/lab.ts";
import { Program } from "../../lab/processes.ts";
import type { Volume } from "../../lab/volume.ts";
import { until } from "../../lab/wait.ts";
import type { Commands, Settings } from "../inside/main.ts";
import { ENV, type Kit, newHome } from "./kit.ts";
import { Relay } from "./relay.ts";

/** The default is 10 s. */
export const STATUS_PERIOD_MS = 1000;

export interface Start {
  /** More fields for its KubeletConfiguration. */
  config?: object;
  /** How long the container runtime takes to say that it is ready. */
  runtimeDelayMs?: number;
}

/** A real kubelet in private namespaces, from which only the lab's API server can be reached. */
export class RealMachine {
  readonly name: string;
  readonly machine: Machine;
  readonly network: Relay;
  readonly #lab: Lab;
  readonly #home = newHome();
  #first: Program | undefined;

  constructor(lab: Lab, name: string) {
    this.#lab = lab;
    this.name = name;
    this.machine = lab.truth.addMachine(name);
    this.network = new Relay({ host: "127.0.0.1", port: this.#apiPort });
  }

  async boot(kit: Kit) {
    const { plane } = this.#lab;
    const settings: Settings = { ...this.machine, driver: DRIVER, apiPort: this.#apiPort };
    this.#share("settings.json", JSON.stringify(settings));
    this.#share("kubelet.kubeconfig", readFileSync(plane.writeKubeconfig({ token: plane.tokens.stock })));
    this.#share("agent.kubeconfig", readFileSync(plane.writeKubeconfig({ token: plane.tokens.agent })));
    await this.network.listen({ path: join(this.#home.path, "api.sock"), writableAll: true });
    const first = new Program("setpriv", kit.launch(this.#home.path), ENV);
    this.#first = first;
    await until(`${this.name} is up`, () => first.assertRunning() ?? first.said("the machine is up"));
    await this.startKubelet();
    await until(`${this.name} has registered its driver`, async () => {
      return (await this.#lab.api.get("csinodes", this.name))?.spec.drivers?.length;
    });
  }

  startKubelet({ config, runtimeDelayMs = 0 }: Start = {}) {
    // Unless it is given too, the report frequency follows the update frequency, and every tick would be a write.
    const pace = { nodeStatusUpdateFrequency: `${STATUS_PERIOD_MS}ms`, nodeStatusReportFrequency: "5m" };
    return this.#ask("startKubelet", { ...pace, ...config }, runtimeDelayMs);
  }

  killKubelet() {
    return this.#ask("killKubelet");
  }

  async restartKubelet(start?: Start) {
    await this.killKubelet();
    await this.startKubelet(start);
  }

  startAgent() {
    return this.#ask("startAgent");
  }

  /** Ends its programs, containers and mounts, and starts a kubelet under a new boot ID. Its files stay. */
  async reboot() {
    await this.#ask("powerCycle");
    await this.startKubelet();
  }

  /** What the script prints when it is run on the machine. */
  sh(script: string) {
    return this.#ask("sh", script);
  }

  /** By the kernel's mount table: one for the node, and one for each pod. */
  mountsOf({ disk }: Pick<Volume, "disk">) {
    return this.#ask("mountsOf", disk.handle);
  }

  jam({ disk }: Volume, step: UnmountStep) {
    return this.#ask("jam", disk.handle, step);
  }

  /** Waits until the kubelet has run into the jam. */
  stuck() {
    return until(`an unmount fails on ${this.name}`, () => this.#ask("wasRefused"), { everyMs: 100 });
  }

  unjam() {
    return this.#ask("unjam");
  }

  unmountByHand() {
    return this.#ask("unmountAll");
  }

  log(lines: number) {
    return this.#first?.tail(lines) ?? "";
  }

  async close() {
    await this.#first?.kill();
    this.network.close();
    this.#home.remove();
  }

  get #apiPort() {
    return Number(new URL(this.#lab.plane.url).port);
  }

  #share(name: string, content: string | Buffer) {
    writeFileSync(join(this.#home.path, name), content);
    chmodSync(join(this.#home.path, name), 0o644);
  }

  async #ask<Name extends keyof Commands>(name: Name, ...args: Parameters<Commands[Name]>) {
    const call = request({ socketPath: join(this.#home.path, "control.sock"), method: "POST", agent: false });
    const [response] = await once(call.end(JSON.stringify([name, ...args])), "response");
    const { result, error } = (await json(response)) as { result: Awaited<ReturnType<Commands[Name]>>; error?: string };
    if (error) throw new Error(`${name} on ${this.name}: ${error}`);
    return result;
  }
}
