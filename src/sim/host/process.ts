import type { Resource } from "../../adapters/kube/transport.ts";
import type { Environment, Running, RunOptions } from "../../controller/process/options.ts";
import type { Cancel, Clock } from "../../util/clock.ts";
import type { Log, LogFields } from "../../util/log.ts";
import type { Dice } from "../dice.ts";
import type { Disturbances } from "../faults/disturbances.ts";
import type { DriverPlan, Role } from "../story/story.ts";
import type { World } from "../world/world.ts";
import { SimulatedCloud } from "./cloud.ts";
import { SimulatedDriver } from "./driver.ts";
import { nativeEbsDriver } from "./ec2.ts";
import type { Host } from "./host.ts";
import { Link } from "./link.ts";

export type Product = (options: RunOptions, environment: Environment) => Running;

/** A place where one copy of the product runs, and is started again whenever it ends. */
export interface Replica {
  readonly name: string;
  readonly role: Role;
  readonly drivers: readonly DriverPlan[];
  clockSkewMs: number;
  readonly ended: (downMs: number) => void;
}

/** One life of the product. To crash it is to cut it off from its clock, transport and drivers. */
export class Process implements Host {
  readonly name: string;
  readonly role: Role;
  readonly told: Partial<Record<Resource, number>> = {};
  readonly nodesShown = new Set<string>();
  readonly replica: Replica;
  readonly world: World;
  readonly disturbances: Disturbances;
  readonly dice: Dice;
  readonly link = new Link(this);
  readonly drivers: readonly SimulatedDriver[];
  alive = true;
  misledSinceMs: number | undefined;
  running: Running | undefined;
  /** What came due during a pause. */
  #held: { timers: (() => void)[]; input: (() => void)[] } | undefined;

  constructor(world: World, disturbances: Disturbances, replica: Replica, life: number) {
    this.name = replica.name;
    this.role = replica.role;
    this.replica = replica;
    this.world = world;
    this.disturbances = disturbances;
    this.dice = world.dice.fork(`${replica.name} ${life}`);
    this.drivers = replica.drivers.filter(({ native }) => !native).map((plan) => new SimulatedDriver(this, plan));
  }

  /** What the product is given in place of the real world. */
  surroundings(): Pick<Environment, "clock" | "random" | "api"> {
    const luck = this.dice.fork("product");
    return { clock: this.#clock(), random: () => luck.next(), api: this.link };
  }

  start(product: Product, options: RunOptions): void {
    const { tally, trace, witness } = this.world;
    const surroundings = this.surroundings();
    const natives = this.replica.drivers.filter(({ native }) => native);
    trace?.tell(this.name, "starts");
    this.running = product(options, {
      ...surroundings,
      drivers: [...this.drivers, ...natives.map((plan) => nativeEbsDriver(this, plan, surroundings.clock))],
      provider: this.role === "controller" && this.world.story.provider ? new SimulatedCloud(this) : undefined,
      log: this.log(),
      telemetry: {
        operation: () => {},
        repaired: ({ repair, result }) => {
          if (this.alive && result === "done") tally.count("repairs", repair);
        },
        released: ({ volume, node, ground }) => {
          if (!this.alive) return;
          tally.count("grounds", ground);
          trace?.tell(this.name, `releases ${this.#diskName(volume)} from ${node} on the ground "${ground}"`);
        },
      },
    });
    void this.running.ended.then((ending) => {
      if (!this.alive) return;
      if (ending.reason === "misconfigured") witness.misbehaved("crash", `${this.name} gave up: ${ending.message}`);
      trace?.tell(this.name, `exits (${ending.reason})`);
      this.exit(1_000);
    });
  }

  crash(downMs: number): void {
    if (!this.alive) return;
    this.world.trace?.tell(this.name, "is killed, and forgets everything");
    this.exit(downMs);
  }

  /** Freezes the process while its clock runs on. On waking, either its timers or its input come first. */
  pause(forMs: number): void {
    if (this.#held) return;
    const held = { timers: [], input: [] };
    this.#held = held;
    this.world.trace?.tell(this.name, "freezes");
    this.world.later(forMs, () => {
      this.#held = undefined;
      if (this.alive) this.world.trace?.tell(this.name, "wakes");
      const backlog = this.dice.chance(0.5) ? [...held.timers, ...held.input] : [...held.input, ...held.timers];
      for (const run of backlog) this.deliver(0, run);
    });
  }

  /** Hands something to the process after a delay, if it is still there to receive it. */
  deliver(delayMs: number, run: () => void, kind: "timers" | "input" = "input"): Cancel {
    return this.world.clock.after(delayMs, () => {
      if (this.#held) this.#held[kind].push(run);
      else if (this.alive) run();
    });
  }

  latencyMs(): number {
    return this.dice.between(1, 5);
  }

  exit(downMs: number): void {
    this.alive = false;
    this.link.dropWatches();
    this.replica.ended(downMs);
  }

  #clock(): Clock {
    const { clock } = this.world;
    const origin = clock.monotonicMs() - this.dice.between(0, 10_000);
    return {
      wallMs: () => clock.wallMs() + this.replica.clockSkewMs,
      monotonicMs: () => clock.monotonicMs() - origin,
      after: (delayMs, run) => {
        // Node.js would run this timer at once.
        if (!(delayMs < 2 ** 31)) this.world.witness.misbehaved("crash", `${this.name} set a timer of ${delayMs} ms`);
        let cancelled = false;
        const cancel = this.deliver(delayMs, () => cancelled || run(), "timers");
        return () => {
          cancelled = true;
          cancel();
        };
      },
    };
  }

  log(): Log {
    const { tally, trace } = this.world;
    const at = (level: string) => (fields: LogFields, message: string) => {
      if (!this.alive) return;
      trace?.detail(this.name, `${level}: ${message} ${JSON.stringify(fields)}`);
      if (message === "power reading")
        trace?.tell(this.name, `hears from the provider that ${fields.node} is ${fields.power}`);
      // No story has both Kubernetes' controller and ours.
      if (message.startsWith("paused: Kubernetes' own controller"))
        this.world.witness.misbehaved("L1", `${this.name} pauses for a controller that does not run`);
      if (message !== "finding") return;
      tally.count("findings", String(fields.code));
      trace?.tell(this.name, `reports ${fields.code}: ${fields.summary}`);
    };
    return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
  }

  #diskName(uniqueName: string): string {
    return this.world.volumes.disks.find((disk) => disk.uniqueName === uniqueName)?.name ?? uniqueName;
  }
}
