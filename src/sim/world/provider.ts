import { Code } from "../../core/attachment/calls.ts";
import type { Dice } from "../dice.ts";
import type { DriverPlan } from "../story/story.ts";
import { type Disk, nodeIdOf } from "./disk.ts";
import type { Machine } from "./machine.ts";
import { PROFILES, type Refusal } from "./profiles.ts";
import type { WithVolumes } from "./volumes.ts";

const REFUSAL_MS = 100;

export type { Refusal };

export interface Operation {
  readonly kind: "attach" | "detach";
  readonly driver: DriverPlan;
  readonly disk: Disk;
  readonly machine: Machine;
  /** Set by a fault: it takes this long. */
  readonly slowMs?: number | undefined;
  /** Set by a fault: when its turn comes it does nothing, and ends in this way. */
  readonly sham?: Refusal | "ok" | undefined;
  readonly done: (refusal: Refusal | undefined) => void;
}

/**
 * Where disks really are. Each machine works through its operations in order, whether or not anyone still waits for
 * them. A request for what is already so is answered at once, even with its opposite in the queue.
 */
export class Provider {
  readonly #world: WithVolumes;
  readonly #dice: Dice;
  readonly #queues = new Map<Machine, Operation[]>();

  readonly #overtaken = new Set<Operation>();
  readonly #devices = new Map<string, string>();
  readonly #attachedAtMs = new Map<string, number>();

  constructor(world: WithVolumes) {
    this.#world = world;
    this.#dice = world.dice.fork("provider");
  }

  /** A name stands for the newest machine to bear it. */
  machineWithId(driver: DriverPlan, nodeId: string): Machine | undefined {
    return this.#world.machines.findLast((machine) => nodeIdOf(driver, machine) === nodeId);
  }

  isPending(disk: Disk, machine: Machine, kind?: Operation["kind"]): boolean {
    const queue = this.#queues.get(machine) ?? [];
    return queue.some(
      (other) =>
        other.disk === disk &&
        !other.sham &&
        !this.#overtaken.has(other) &&
        (kind === undefined || other.kind === kind),
    );
  }

  holds(disk: Disk, machine: Machine): boolean {
    return disk.attachedTo.has(machine) || (machine.power !== "terminated" && this.isPending(disk, machine, "attach"));
  }

  hasHad(disk: Disk, machine: Machine): boolean {
    return this.#attachedAtMs.has(`${disk.name} ${machine.id}`);
  }

  /** Since its last attach there. */
  attachedForMs(disk: Disk, machine: Machine): number {
    return this.#world.clock.monotonicMs() - (this.#attachedAtMs.get(`${disk.name} ${machine.id}`) ?? 0);
  }

  /** Puts a disk on a machine at once. */
  plug(disk: Disk, machine: Machine): void {
    disk.attachedTo.add(machine);
    this.#attachedAtMs.set(`${disk.name} ${machine.id}`, this.#world.clock.monotonicMs());
  }

  deviceOf(disk: Disk, machine: Machine): string {
    return this.#devices.get(`${disk.name} ${machine.id}`) ?? `/dev/by-hand-${disk.name}`;
  }

  nameDevice(disk: Disk, machine: Machine, device: string): void {
    this.#devices.set(`${disk.name} ${machine.id}`, device);
  }

  /** As EC2 does when it is asked to detach what is still attaching. */
  cancelAttach(disk: Disk, machine: Machine): void {
    for (const queued of this.#queues.get(machine) ?? []) if (queued.disk === disk) this.#overtaken.add(queued);
    this.#world.trace?.tell("provider", `the attach of ${disk.name} to ${machine.label} is cancelled`);
  }

  isFull(driver: DriverPlan, machine: Machine): boolean {
    const attached = this.#world.volumes.disks.filter((disk) => disk.driver === driver && disk.attachedTo.has(machine));
    return attached.length >= (driver.attachLimit ?? Number.POSITIVE_INFINITY);
  }

  submit(operation: Operation): void {
    const { kind, driver, disk, machine } = operation;
    if (driver.abortsWhenBusy && this.#world.machines.some((any) => this.isPending(disk, any))) {
      operation.done({ code: Code.Aborted, message: `an operation on ${disk.handle} is already under way` });
    } else if (disk.attachedTo.has(machine) === (kind === "attach") || machine.power === "terminated") {
      // A repeat that gets its answer has overtaken the lost calls, as the rules assume.
      const queue = this.#queues.get(machine) ?? [];
      for (const lost of queue) if (lost.disk === disk && lost.kind === kind) this.#overtaken.add(lost);
      operation.done(this.#apply(operation));
    } else {
      const queue = this.#queues.get(machine) ?? [];
      this.#queues.set(machine, queue);
      if (queue.push(operation) === 1) this.#work(queue);
    }
  }

  /** Takes a disk off a machine with no regard for what is mounted. */
  pull(disk: Disk, machine: Machine): void {
    disk.attachedTo.delete(machine);
    machine.mounts.delete(disk);
    machine.handMounts.delete(disk);
  }

  #work(queue: Operation[]): void {
    const operation = queue[0];
    if (!operation) return;
    const finish = (): void => {
      queue.shift();
      const sham = this.#overtaken.delete(operation) ? (operation.sham ?? "ok") : operation.sham;
      this.#work(queue);
      operation.done(sham === "ok" ? undefined : (sham ?? this.#apply(operation)));
    };
    const isRefused = operation.kind === "attach" && this.#refusal(operation) !== undefined;
    // A repeat that waited behind the request that did its work has nothing left to do.
    const isNeedless =
      !operation.sham && operation.disk.attachedTo.has(operation.machine) === (operation.kind === "attach");
    const usualMs = isRefused || isNeedless ? REFUSAL_MS : (operation.driver.operationMs ?? 1_000);
    if (operation.slowMs) this.#world.later(operation.slowMs, finish);
    else this.#world.clock.after(this.#dice.between(usualMs / 2, usualMs), finish);
  }

  #apply(operation: Operation): Refusal | undefined {
    const { kind, driver, disk, machine } = operation;
    if (machine.power === "terminated") {
      const missing = { code: Code.NotFound, message: `instance ${nodeIdOf(driver, machine)} was not found` };
      if (kind === "attach") return (driver.profile && PROFILES[driver.profile].machineMissing) ?? missing;
      return driver.needsMachine ? missing : undefined;
    }
    if (disk.attachedTo.has(machine) === (kind === "attach")) return undefined;
    if (kind === "attach") return this.#refusal(operation) ?? this.#attach(operation);
    this.#world.witness.detaching(disk, machine);
    this.pull(disk, machine);
    this.#world.trace?.tell("provider", `${disk.name} is now detached from ${machine.label}`);
    return undefined;
  }

  #refusal({ driver, disk, machine }: Operation): Refusal | undefined {
    const [holder] = disk.singleNode ? disk.attachedTo : [];
    if (holder && !driver.secondAttach) {
      const real = driver.profile && PROFILES[driver.profile].heldElsewhere;
      if (typeof real === "object") return real;
      return { code: Code.FailedPrecondition, message: `VolumeInUse: ${disk.handle} is attached to ${holder.id}` };
    }
    if (this.isFull(driver, machine)) {
      return { code: Code.ResourceExhausted, message: `AttachmentLimitExceeded: ${machine.id} has no free slot` };
    }
    return undefined;
  }

  #attach({ driver, disk, machine }: Operation): undefined {
    if (disk.singleNode && driver.secondAttach === "steal")
      for (const holder of disk.attachedTo) this.pull(disk, holder);
    this.plug(disk, machine);
    this.#world.trace?.tell("provider", `${disk.name} is now attached to ${machine.label}`);
    this.#world.deviceAppeared(disk, machine);
    return undefined;
  }
}
