// What the simulated world assumes:
// - A repeated call with a real answer has overtaken the lost one.
// - A driver that turns an attach away for an unready or deleted node says that it is throttled, if an earlier one is under way.
// - A false NOT_FOUND comes once in a run, and a stale listing once for each driver.
// - An API request lands within a minute or never.
// - A kubelet that restarts before its machine's reboot is on record forgets nothing.
// - A restore of etcd loses only labels and renewals.
// And with a provider:
// - A machine takes 8 s to boot. A reading of `stopped` lags by at most 2 s, though `running` may be stale for minutes.
// - A Node's providerID names its machine, so a Node passes to a new machine only where the cloud's IDs are names.
// - A fence agent tells a suspended machine from a stopped one. A wrong entry fails in place of a false "off" that
//   nothing could expose, so the product must see through every lie that is told, with no exemption.
// - The cloud shows every attach and detach that is queued.
// - Every fault of the provider ends, a denied detach included.

import type { Change, Node } from "../api/objects.ts";
import { ApiServer } from "../api/server.ts";
import { VirtualClock } from "../clock.ts";
import { Dice } from "../dice.ts";
import type { DriverPlan, Story } from "../story/story.ts";
import type { Tally } from "../tally.ts";
import { Trace } from "../trace.ts";
import { CloudController } from "./cloud-controller.ts";
import { type Disk, NAMESPACE, secretNameOf } from "./disk.ts";
import { FenceMap } from "./fence-map.ts";
import { HungMachines } from "./hung-machines.ts";
import { Kubelet } from "./kubelet.ts";
import type { Machine } from "./machine.ts";
import { narrate } from "./narrator.ts";
import { NodeLifecycle } from "./node-lifecycle.ts";
import { Provider } from "./provider.ts";
import { StockController } from "./stock.ts";
import type { Surroundings } from "./surroundings.ts";
import { Volumes } from "./volumes.ts";
import type { Witness } from "./witness.ts";
import { Workloads } from "./workloads.ts";

export const SECRET_VALUE = "open-sesame";

/** A cluster and its provider, without the product. */
export class World implements Surroundings {
  readonly story: Story;
  readonly tally: Tally;
  readonly clock = new VirtualClock();
  readonly api: ApiServer;
  readonly dice: Dice;
  readonly trace: Trace | undefined;
  readonly volumes: Volumes = new Volumes(this);
  readonly fenceMap: FenceMap = new FenceMap(this);
  readonly hung: HungMachines = new HungMachines(this);
  readonly provider: Provider;
  readonly workloads: Workloads;
  readonly lifecycle: NodeLifecycle;
  readonly cloudController: CloudController | undefined;
  readonly machines: Machine[] = [];
  witness!: Witness;
  /** Called once a fault has struck a node. */
  afterFault: (() => void) | undefined;
  /** Grows with everything that could let a waiting mount succeed. */
  changesSoFar = 0;
  readonly #kubelets = new Map<Machine, Kubelet>();
  #stepsDue = 0;

  constructor(story: Story, tally: Tally, traced: boolean) {
    this.story = story;
    this.tally = tally;
    this.api = new ApiServer(this.clock, story);
    this.dice = new Dice(story.seed);
    this.trace = traced ? new Trace(() => this.clock.monotonicMs()) : undefined;
    this.provider = new Provider(this);
    this.workloads = new Workloads(this);
    this.lifecycle = new NodeLifecycle(this);
    this.cloudController = story.cloudController && new CloudController(this);
    this.api.store.observe((change) => this.#wakeKubelets(change));
    if (this.trace) narrate(this, this.trace);
  }

  populate(witness: Witness): void {
    this.witness = witness;
    for (const driver of this.story.drivers) {
      const spec = { attachRequired: driver.skips !== "attach" };
      // A driver without a CSIDriver attaches too, so only some get one.
      if (driver.skips || driver.lists) this.api.add("csidrivers", { metadata: { name: driver.name }, spec }, "person");
      if (driver.needsSecret) this.addSecret(driver);
    }
    this.volumes.provideAll();
    this.hung.populate();
    for (const name of this.story.nodes) this.addMachine(name);
    if (this.story.guard || this.story.switchover) new StockController(this);
  }

  /** Schedules a step of the world or the end of a fault. The world is not at rest until all have run. */
  later(delayMs: number, run: () => void): void {
    this.#stepsDue++;
    this.clock.after(delayMs, () => {
      this.#stepsDue--;
      run();
    });
  }

  get kubelets(): Iterable<Kubelet> {
    return this.#kubelets.values();
  }

  get isAtRest(): boolean {
    return this.#stepsDue === 0;
  }

  /** Returns a trigger that has `run` called once within `withinMs`, however often it is pulled meanwhile. */
  debounce(name: string, withinMs: number, run: () => void): () => void {
    const dice = this.dice.fork(name);
    let due = false;
    return () => {
      if (due) return;
      due = true;
      this.later(dice.between(1, withinMs), () => {
        due = false;
        run();
      });
    };
  }

  addMachine(nodeName: string, original?: Machine): void {
    const machine = this.addBareMachine(nodeName, { isSpare: false, tagged: true });
    machine.original = original;
    const kubelet = new Kubelet(this, machine);
    this.#kubelets.set(machine, kubelet);
    kubelet.restart();
  }

  addBareMachine(nodeName: string, traits: Pick<Machine, "isSpare" | "tagged">): Machine {
    const generation = this.machines.filter((machine) => machine.nodeName === nodeName).length + 1;
    const machine: Machine = {
      id: `i-${String(this.machines.length + 1).padStart(4, "0")}`,
      nodeName,
      label: generation === 1 ? nodeName : `${nodeName}#${generation}`,
      power: "on",
      partitions: 0,
      clockSkewMs: 0,
      kubeletRun: { starts: 0, isFirstOfBoot: true },
      mounts: new Set(),
      handMounts: new Set(),
      startedAtMs: Number.NEGATIVE_INFINITY,
      hibernating: false,
      vanished: false,
      ...traits,
    };
    this.machines.push(machine);
    return machine;
  }

  addSecret(driver: DriverPlan): void {
    const metadata = { namespace: NAMESPACE, name: secretNameOf(driver) };
    this.api.add("secrets", { metadata, data: { key: btoa(SECRET_VALUE) } }, "person");
  }

  /** The kubelet of the newest machine with this name. */
  kubeletAt(nodeName: string | undefined): Kubelet | undefined {
    const machine = this.machines.findLast((candidate) => candidate.nodeName === nodeName);
    return machine && this.#kubelets.get(machine);
  }

  /** The machine that a Node describes. Clones share a `systemUUID`, so it goes by the boot. */
  machineOf(node: Node): Machine {
    return this.machines.find(({ id }) => node.status.nodeInfo?.bootID?.startsWith(`boot-${id}-`)) as Machine;
  }

  deviceAppeared(disk: Disk, machine: Machine): void {
    this.changesSoFar++;
    this.witness.attached(disk, machine);
    this.#kubelets.get(machine)?.poke();
  }

  #wakeKubelets(change: Change): void {
    if (change.resource === "leases" || change.resource === "events") return;
    this.changesSoFar++;
    if (change.resource === "nodes") this.kubeletAt(change.object.metadata.name)?.poke();
    else if (change.resource === "pods" || change.resource === "volumeattachments") {
      this.kubeletAt(change.object.spec.nodeName)?.poke();
    } else if (change.resource === "persistentvolumeclaims" && change.before) {
      for (const kubelet of this.#kubelets.values()) kubelet.poke();
    }
  }
}
