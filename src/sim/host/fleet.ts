import {
  ATTACHER_DEFAULTS,
  CONTROLLER_DEFAULTS,
  GUARD_DEFAULTS,
  type RunOptions,
} from "../../controller/process/options.ts";
import { SECOND } from "../clock.ts";
import type { Disturbances } from "../faults/disturbances.ts";
import type { DriverPlan, Role, Story } from "../story/story.ts";
import { PAUSE_CONFIG_MAP } from "../world/hung-machines.ts";
import type { World } from "../world/world.ts";
import { Process, type Product, type Replica } from "./process.ts";

/** Keeps the controller, and an attacher for each driver that has its own, running. */
export class Fleet {
  readonly #world: World;
  readonly #disturbances: Disturbances;
  readonly #product: Product;
  readonly #processes = new Map<string, Process>();
  #lives = 0;
  #guests = 0;

  constructor(world: World, disturbances: Disturbances, product: Product) {
    this.#world = world;
    this.#disturbances = disturbances;
    this.#product = product;
  }

  start(): void {
    const world = this.#world;
    const { drivers, guard, switchover } = world.story;
    const served = drivers.filter((driver) => !driver.ownAttacher && driver.skips !== "attach");
    const deploy = (): void =>
      this.#deploy("mooring", "controller", guard ? drivers.filter(({ lists }) => lists) : served);
    if (switchover) {
      world.later(switchover.atMs, () => this.#retireAttachers());
      world.later(switchover.atMs + switchover.downMs, deploy);
    } else deploy();
    drivers.forEach((driver, index) => {
      if (driver.ownAttacher || (switchover && served.includes(driver)))
        this.#deploy(`attacher${index + 1}`, "attacher", [driver]);
    });
  }

  #retireAttachers(): void {
    this.#world.trace?.tell("person", "turns Kubernetes' own controller off");
    for (const process of this.living()) if (this.#isRetired(process.replica)) process.crash(0);
  }

  #isRetired({ role, drivers }: Replica): boolean {
    const { story, clock } = this.#world;
    const hasSwitched = story.switchover !== undefined && clock.monotonicMs() >= story.switchover.atMs;
    return hasSwitched && role === "attacher" && !drivers.some(({ ownAttacher }) => ownAttacher);
  }

  /** A process that is not one of the replicas, so that faults can strike it too. */
  host(replica: Replica): Process {
    const process = new Process(this.#world, this.#disturbances, replica, ++this.#guests);
    this.#processes.set(replica.name, process);
    return process;
  }

  living(role?: Role): Process[] {
    return [...this.#processes.values()].filter((process) => process.alive && (role ?? process.role) === process.role);
  }

  /** The latest process of that name, alive or not. */
  named(name: string): Process | undefined {
    return this.#processes.get(name);
  }

  /** The process that is doing the work, or else any of that role. */
  leader(role: Role): Process | undefined {
    const living = this.living(role);
    return living.find((process) => process.running?.status().phase === "active") ?? living[0];
  }

  #deploy(name: string, role: Role, drivers: readonly DriverPlan[]): void {
    const { replicas = 1 } = this.#world.story;
    for (let index = 0; index < replicas; index++) {
      const replica: Replica = {
        name: replicas === 1 ? name : `${name}-${"abc"[index]}`,
        role,
        drivers,
        clockSkewMs: 0,
        ended: (downMs) => this.#world.later(downMs, () => this.#launch(replica)),
      };
      this.#launch(replica);
    }
  }

  #launch(replica: Replica): void {
    if (this.#isRetired(replica)) return;
    const process = new Process(this.#world, this.#disturbances, replica, ++this.#lives);
    this.#processes.set(replica.name, process);
    process.start(this.#product, optionsFor(this.#world.story, replica.role, `${replica.name}-${this.#lives}`));
  }
}

function optionsFor(story: Story, role: Role, identity: string): RunOptions {
  const defaults = role === "attacher" ? ATTACHER_DEFAULTS : story.guard ? GUARD_DEFAULTS : CONTROLLER_DEFAULTS;
  const timing = { leaseDurationMs: 15 * SECOND, renewDeadlineMs: 10 * SECOND, retryPeriodMs: 5 * SECOND };
  const perSecond = story.requestsPerSecond;
  return {
    ...defaults,
    callTimeoutMs: story.defaultTimeout ? defaults.callTimeoutMs : 15 * SECOND,
    freeOrphans: story.freeOrphans ?? false,
    maxFailoversPerMinute: story.maxFailoversPerMinute ?? defaults.maxFailoversPerMinute,
    repairs: story.guard === "dry-run" ? [] : defaults.repairs,
    forceDetachAfterMs: story.forceDetachAfterMs ?? defaults.forceDetachAfterMs,
    ...(role === "controller" &&
      story.powerOff && { powerOffAfterMs: story.powerOff.afterMs, pauseConfigMap: PAUSE_CONFIG_MAP }),
    maxCallsInFlight: story.maxCallsInFlight ?? defaults.maxCallsInFlight,
    rateLimit: perSecond ? { perSecond, burst: 2 * perSecond } : undefined,
    election: story.replicas ? { namespace: "kube-system", identity, labels: {}, ...timing } : undefined,
  };
}
