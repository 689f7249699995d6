import type { CallOptions, CallResult, Provider, ProviderDisks } from "../../controller/ports/storage.ts";
import { Code } from "../../core/attachment/calls.ts";
import type { DiskReading, MachineClues, Power, PowerReading } from "../../core/evidence/provider.ts";
import type { DetachRequest } from "../../core/volumes/driver.ts";
import { SECOND } from "../clock.ts";
import type { DriverPlan } from "../story/story.ts";
import { cloudDriverOf, isCovered } from "../world/cloud.ts";
import { nodeIdOf } from "../world/disk.ts";
import { isOffWithin, type Machine, systemUuidOf } from "../world/machine.ts";
import type { Host } from "./host.ts";
import { simulatedPowerSwitch } from "./power-switch.ts";

const POWER_LAG_MS = 2 * SECOND;
/** As with the real clouds, two IDs that disagree give a key that is covered and never has a reading. */
const DISPUTED = "disputed ";

const NO_POWER_READING: PowerReading = { power: "unknown", detail: "no answer", tagged: false };
const SAYS_OFF: PowerReading = { power: "stopped", detail: "stopped", tagged: false };
const NO_DISK_READING: DiskReading = { state: "unknown", detail: "no answer", isUnread: true };

/** One process's connection to a cloud, or to a fence agent that knows machines by their node's name. */
export class SimulatedCloud implements Provider {
  readonly name = "simulated";
  readonly driver: string | undefined;
  readonly disks: ProviderDisks | undefined;
  readonly entryOf: Provider["entryOf"];
  readonly identify: Provider["identify"];
  readonly powerSwitch: Provider["powerSwitch"];
  readonly #process: Host;
  readonly #plan: DriverPlan | undefined;

  constructor(process: Host) {
    const plan = cloudDriverOf(process.world.story);
    this.#process = process;
    this.#plan = plan;
    this.driver = plan?.name;
    const { story, fenceMap } = process.world;
    if (story.provider === "power") {
      this.entryOf = (nodeName) =>
        story.nodes.includes(nodeName) && nodeName !== story.uncovered ? nodeName : undefined;
      this.identify = async (nodeName) => {
        const target = fenceMap.targetOf(nodeName);
        return { ok: true, value: story.fenceGivesUuid && target && systemUuidOf(target) };
      };
    }
    this.powerSwitch = simulatedPowerSwitch(process, this, (key) =>
      plan ? this.#machineWith(key) : fenceMap.targetOf(key),
    );
    this.disks = plan && {
      read: (handles, options) =>
        this.#read(handles, options, (handle) => this.#readDisk(plan, handle), NO_DISK_READING),
      unattached: async (_most, options) => {
        if (!story.listsUnattached) return undefined;
        const handles = process.world.volumes.disks.flatMap((disk) => (disk.driver === plan ? disk.handle : []));
        const read = await this.#read(handles, options, (handle) => this.#readDisk(plan, handle), NO_DISK_READING);
        if ([...read.values()].includes(NO_DISK_READING)) return undefined;
        return (handle) => {
          const reading = read.get(handle);
          return reading?.state === "found" && reading.holders.length === 0;
        };
      },
      detach: async (request, { maySend }) =>
        (await maySend?.())
          ? this.#detach(plan, request)
          : { ok: false, code: Code.Aborted, message: "not sent", isUnsent: true },
    };
  }

  machineKey({ nodeName, providerId, nodeId }: MachineClues): string | undefined {
    const registeredId = providerId.replace("sim:///", "");

    const key = this.#plan ? nodeId || registeredId : nodeName;
    const machine = this.#machineWith(key);
    if (!machine || !isCovered(this.#process.world.story, machine)) return undefined;
    return this.#plan && registeredId && registeredId !== key ? `${DISPUTED}${key}` : key;
  }

  readPower(keys: readonly string[], options: CallOptions): Promise<ReadonlyMap<string, PowerReading>> {
    return this.#read(keys, options, (key) => this.#readKey(key), NO_POWER_READING);
  }

  close(): void {}

  #readKey(key: string): PowerReading {
    if (key.startsWith(DISPUTED)) return NO_POWER_READING;
    const reading = this.entryOf ? this.#readEntry(key) : this.#readMachine(this.#machineWith(key));
    const { role, world } = this.#process;
    if (!this.#plan && role === "controller" && reading.power !== "unknown")
      world.fenceMap.lastAnswers.set(key, reading.power);
    return reading;
  }

  #machineWith(key: string): Machine | undefined {
    const { provider, fenceMap } = this.#process.world;
    if (this.#plan) return provider.machineWithId(this.#plan, key);
    return fenceMap.ownerOf(key);
  }

  /** A cloud's slow answer tells of the moment it was asked. A fence agent logs in first and reads last. */
  #read<Reading>(
    keys: readonly string[],
    { timeoutMs }: CallOptions,
    readOne: (key: string) => Reading,
    unknown: Reading,
  ): Promise<ReadonlyMap<string, Reading>> {
    const process = this.#process;
    const { disturbances, dice, world } = process;
    const isDown = disturbances.isActive("provider-outage");
    const takesMs =
      isDown || disturbances.isActive("slow-readings") ? dice.spread(SECOND, timeoutMs) : dice.between(20, 200);
    const readAtMs = this.#plan ? 0 : takesMs;
    return new Promise((resolve) => {
      world.clock.after(readAtMs, () => {
        if (!process.alive) return;
        const readings = new Map(keys.map((key) => [key, isDown ? unknown : readOne(key)]));
        world.trace?.detail(process.name, `reads ${JSON.stringify([...readings])}`);
        process.deliver(takesMs - readAtMs, () => resolve(readings));
      });
    });
  }

  #readEntry(nodeName: string): PowerReading {
    const { world, role } = this.#process;
    const { fenceMap } = world;
    const owner = fenceMap.ownerOf(nodeName);
    const reading = fenceMap.lying.has(nodeName) ? SAYS_OFF : this.#readMachine(fenceMap.targetOf(nodeName));
    if (!owner || reading.power === "unknown") return reading;
    const isFalse = !fenceMap.isHonest(nodeName) && owner.power !== "off" && owner.power !== "terminated";
    if (reading.power === "stopped" && isFalse && !fenceMap.tellsLie(owner, role === "controller"))
      return NO_POWER_READING;
    // A successor may renew the Lease before its Node shows that it is another machine.
    const successor = world.kubeletAt(nodeName)?.machine;
    const isSucceeded = successor !== owner && successor?.power === "on";
    if (reading.power === "running") fenceMap.saidOn.add(owner);
    else if (isFalse || isSucceeded || reading.power === "suspended") fenceMap.saidOffFalsely.add(nodeName);
    return reading;
  }

  #readMachine(machine: Machine | undefined): PowerReading {
    const power = machine ? this.#powerOf(machine) : "not-found";
    if (power === "not-found")
      return this.#plan ? { power, detail: "no such machine", tagged: false } : NO_POWER_READING;
    const told = !this.#plan && power === "terminated" ? "stopped" : power;
    return { power: told, detail: told, tagged: this.#plan !== undefined && machine?.tagged === true };
  }

  #powerOf(machine: Machine): Power {
    const { disturbances, world } = this.#process;
    if (machine.vanished) return "not-found";
    if (machine.power === "terminated") return "terminated";
    if (machine.power === "on") return machine.hibernating ? "suspended" : "running";
    if (!disturbances.isActive("stale-power")) return machine.power === "off" ? "stopped" : "unknown";
    return isOffWithin(machine, world.clock.monotonicMs(), POWER_LAG_MS) ? "stopped" : "running";
  }

  #readDisk(plan: DriverPlan, handle: string): DiskReading {
    const { world, disturbances } = this.#process;
    const { provider, clock } = world;
    const disk = world.volumes.disks.find((candidate) => candidate.driver === plan && candidate.handle === handle);
    if (!disk || disturbances.isActive(`partial-listings ${plan.name}`)) return { state: "missing" };
    if (disturbances.takeStaleListing(plan.name)) return { state: "found", holders: [] };
    const holders = world.machines
      .filter((machine) => provider.holds(disk, machine))
      .map((machine) => ({
        nodeId: nodeIdOf(plan, machine),
        pending: provider.isPending(disk, machine),
        // As with GCE, a cloud that knows machines by name gives no attach time.
        sinceMs:
          plan.namesNodes || !disk.attachedTo.has(machine)
            ? undefined
            : clock.wallMs() - provider.attachedForMs(disk, machine),
      }));
    return { state: "found", holders };
  }

  #detach(driver: DriverPlan, { handle, nodeId }: DetachRequest): Promise<CallResult<undefined>> {
    const caller = this.#process;
    const { world, disturbances, name } = caller;
    const disk = world.volumes.disks.find((candidate) => candidate.driver === driver && candidate.handle === handle);
    const machine = world.provider.machineWithId(driver, nodeId);
    return new Promise((resolve) => {
      if (!caller.alive) return;
      if (!disk || !machine) {
        world.witness.misbehaved(
          "S5",
          `${name} asked the cloud to part "${handle}" and "${nodeId}", which do not both exist`,
        );
        return;
      }
      world.trace?.tell(name, `asks the cloud to detach ${disk.name} from ${machine.label}`);
      world.witness.callSent({ kind: "detach", caller, disk, machine, nodeId, deceived: false, toCloud: true });
      let result: CallResult<undefined> = { ok: true, value: undefined };
      if (disturbances.isActive("provider-outage"))
        result = { ok: false, code: Code.Unavailable, message: "no answer" };
      else if (disturbances.isActive("deny-detach"))
        result = { ok: false, code: Code.PermissionDenied, message: "not authorized" };
      else world.provider.submit({ kind: "detach", driver, disk, machine, done: () => {} });
      caller.deliver(caller.dice.between(20, 200), () => resolve(result));
    });
  }
}
