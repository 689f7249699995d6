import { EbsAttacher } from "../../adapters/aws/attacher.ts";
import type { EbsTarget, Ec2Port, VolumeLookup } from "../../adapters/aws/port.ts";
import { Deadline } from "../../adapters/cloud/deadline.ts";
import { type Attacher, nativeDriver, type VolumeTask, WITHDRAWN } from "../../adapters/cloud/native.ts";
import { DONE, failure, type Outcome } from "../../adapters/cloud/outcome.ts";
import type { CallResult, StorageDriver } from "../../controller/ports/storage.ts";
import { Code } from "../../core/attachment/calls.ts";
import type { Clock } from "../../util/clock.ts";
import { SECOND } from "../clock.ts";
import type { DriverPlan, Trap } from "../story/story.ts";
import type { Disk } from "../world/disk.ts";
import type { Machine } from "../world/machine.ts";
import type { DriverCall } from "../world/witness.ts";
import type { Host } from "./host.ts";

const POLL_MS = 500;
const MAX_LAG_MS = 3 * SECOND;
const UNREACHABLE = failure(Code.Unavailable, "cannot reach EC2");

const refusal = (reason: string, words: string): Outcome<never> =>
  failure(reason.endsWith(".NotFound") ? Code.NotFound : Code.FailedPrecondition, `${reason}: ${words}`, reason);

/** EC2 as native attach sees it: changes are judged on what is true, and reads may be seconds old. */
class SimulatedEc2 implements Ec2Port {
  readonly #process: Host;
  readonly #plan: DriverPlan;
  /** The attaches that EC2 has accepted, and of whose end the engine has not heard. */
  readonly accepted = new Set<string>();
  /** The missions that were begun in order to attach. */
  readonly attaching = new WeakSet<VolumeTask>();
  readonly #lastReads = new Map<string, { readonly atMs: number; readonly lookup: VolumeLookup }>();

  constructor(process: Host, plan: DriverPlan) {
    this.#process = process;
    this.#plan = plan;
  }

  callOf(kind: DriverCall["kind"], volumeId: string, nodeId: string): DriverCall {
    const machine = this.#process.world.provider.machineWithId(this.#plan, nodeId) as Machine;
    return { kind, caller: this.#process, disk: this.#disk(volumeId), machine, nodeId, deceived: false };
  }

  attach(target: EbsTarget, task: VolumeTask): Promise<Outcome<unknown>> {
    return this.#change("attach", target, task, (call, trap) => this.#attach(call, target.device, trap));
  }

  detach(target: EbsTarget, task: VolumeTask): Promise<Outcome<unknown>> {
    return this.#change("detach", target, task, (call, trap) => this.#detach(call, trap));
  }

  volume(volumeId: string): Promise<VolumeLookup> {
    return this.#reply(this.#read(volumeId));
  }

  async poll(volumeId: string, deadline: Deadline): Promise<VolumeLookup | undefined> {
    await deadline.sleep(POLL_MS);
    return deadline.isOver ? undefined : this.volume(volumeId);
  }

  devices(instanceId: string): Promise<Outcome<ReadonlyMap<string, string>>> {
    return this.#reply({ ok: true, value: this.#devicesOn(instanceId) });
  }

  #disk(volumeId: string): Disk {
    return this.#process.world.volumes.disks.find(
      ({ driver, handle }) => driver === this.#plan && handle === volumeId,
    ) as Disk;
  }

  #devicesOn(instanceId: string): ReadonlyMap<string, string> {
    const { provider, volumes } = this.#process.world;
    const machine = provider.machineWithId(this.#plan, instanceId) as Machine;
    const held = volumes.disks.filter((disk) => disk.driver === this.#plan && provider.holds(disk, machine));
    return new Map(held.map((disk) => [provider.deviceOf(disk, machine), disk.handle]));
  }

  #read(volumeId: string): VolumeLookup {
    const { world, dice } = this.#process;
    const { provider, machines, clock } = world;
    const last = this.#lastReads.get(volumeId);
    if (last && clock.monotonicMs() - last.atMs < MAX_LAG_MS && dice.chance(0.3)) return last.lookup;
    const disk = this.#disk(volumeId);
    const attachments = machines
      .filter((machine) => provider.holds(disk, machine))
      .map((machine) => {
        const settled = provider.isPending(disk, machine, "detach") ? "detaching" : "attached";
        const state = disk.attachedTo.has(machine) ? settled : "attaching";
        return { instanceId: machine.id, device: provider.deviceOf(disk, machine), state, sinceMs: undefined };
      });
    const reading = { state: "found", holders: attachments.map(({ instanceId }) => ({ nodeId: instanceId })) } as const;
    const lookup: VolumeLookup = { ok: true, value: { reading, attachments, allowsSeveral: !disk.singleNode } };
    this.#lastReads.set(volumeId, { atMs: clock.monotonicMs(), lookup });
    return lookup;
  }

  #reply<Value>(outcome: Outcome<Value>, afterMs = 0): Promise<Outcome<Value>> {
    const process = this.#process;
    const told = process.disturbances.isActive("provider-outage") ? UNREACHABLE : outcome;
    return new Promise((resolve) => process.deliver(afterMs + process.dice.between(20, 200), () => resolve(told)));
  }

  async #change(
    kind: DriverCall["kind"],
    { volumeId, instanceId }: EbsTarget,
    task: VolumeTask,
    serve: (call: DriverCall, trap: Trap | undefined) => Outcome<unknown>,
  ): Promise<Outcome<unknown>> {
    const process = this.#process;
    const { world, disturbances, name } = process;
    if (!(await task.maySend())) return WITHDRAWN;
    const trap = disturbances.spring(process, kind);
    if (!process.alive || disturbances.isActive("provider-outage")) return this.#reply(UNREACHABLE);
    const call = this.callOf(kind, volumeId, instanceId);
    world.trace?.tell(
      name,
      `asks EC2 to ${kind} ${call.disk.name} ${kind === "attach" ? "to" : "from"} ${call.machine.label}`,
    );
    // Cancelling an attach that has not landed takes nothing from anyone.
    const isUnlanded = !call.disk.attachedTo.has(call.machine) && world.provider.holds(call.disk, call.machine);
    // Reads lag, so nobody can know that their own attach has just landed, or that an earlier cancellation has worked.
    const isOwnAttach = this.attaching.has(task) && this.accepted.has(`${volumeId} ${instanceId}`);
    if (kind === "attach" || !(isUnlanded || isOwnAttach)) world.witness.callSent(call);
    disturbances.afterSending(process, trap);
    if (/^(lose-request|fail|throttle|false-not-found)$/.test(trap?.do ?? ""))
      return this.#reply(UNREACHABLE, 5 * SECOND);
    const outcome = serve(call, trap);
    if (!outcome.ok) world.trace?.tell("provider", `refuses: ${outcome.message}`);
    return /^(lose-reply|fail-but-apply)$/.test(trap?.do ?? "")
      ? this.#reply(UNREACHABLE, 5 * SECOND)
      : this.#reply(outcome);
  }

  #attach(call: DriverCall, device: string, trap: Trap | undefined): Outcome<unknown> {
    const { provider, machines } = this.#process.world;
    const { disk, machine } = call;
    const devices = this.#devicesOn(machine.id);
    if (machine.power === "terminated") return refusal("InvalidInstanceID.NotFound", `${machine.id} does not exist`);
    if (machines.some((other) => provider.holds(disk, other) && (disk.singleNode || other === machine))) {
      return refusal("VolumeInUse", `${disk.handle} is already attached to an instance`);
    }
    if (devices.has(device)) return refusal("InvalidParameterValue", `${device} is already in use`);
    if (devices.size >= (this.#plan.attachLimit ?? Number.POSITIVE_INFINITY))
      return refusal("AttachmentLimitExceeded", "no free slot");
    provider.nameDevice(disk, machine, device);
    this.accepted.add(`${disk.handle} ${call.nodeId}`);
    return this.#submit(call, trap);
  }

  #detach(call: DriverCall, trap: Trap | undefined): Outcome<unknown> {
    const { provider, machines } = this.#process.world;
    const { disk, machine } = call;
    if (machine.vanished) return refusal("InvalidInstanceID.NotFound", `${machine.id} does not exist`);
    if (!machines.some((any) => provider.holds(disk, any)))
      return refusal("IncorrectState", "it is in the 'available' state");
    if (!provider.holds(disk, machine)) return refusal("InvalidAttachment.NotFound", `it is not on ${machine.id}`);
    if (provider.isPending(disk, machine, "detach")) return refusal("IncorrectState", "it is in the 'detaching' state");
    if (disk.attachedTo.has(machine)) return this.#submit(call, trap);
    provider.cancelAttach(disk, machine);
    return DONE;
  }

  #submit({ kind, disk, machine }: DriverCall, trap: Trap | undefined): Outcome<unknown> {
    const slowMs = trap?.do === "land-late" || trap?.do === "fail-but-apply" ? (trap.forMs ?? 45 * SECOND) : undefined;
    const sham = trap?.do === "false-ok" ? "ok" : undefined;
    this.#process.world.provider.submit({ kind, driver: this.#plan, disk, machine, slowMs, sham, done: () => {} });
    return DONE;
  }
}

/** The product's own native attach, before a simulated EC2. */
export function nativeEbsDriver(process: Host, plan: DriverPlan, clock: Clock): StorageDriver {
  const ec2 = new SimulatedEc2(process, plan);
  const ebs = new EbsAttacher(ec2, clock);
  const heard = async <Value>(call: DriverCall, answer: Promise<CallResult<Value>>): Promise<CallResult<Value>> => {
    const result = await answer;
    process.world.trace?.tell(process.name, `${call.kind} of ${call.disk.name}: ${result.ok ? "OK" : result.message}`);
    if (result.ok) ec2.accepted.delete(`${call.disk.handle} ${call.nodeId}`);
    process.world.witness.callAnswered(call, result);
    return result;
  };
  const attacher: Attacher = {
    // The stories' shared volumes do not say how they are used, and EBS shares only block devices.
    attach: (request, task) => {
      ec2.attaching.add(task);
      return heard(
        ec2.callOf("attach", request.handle, request.nodeId),
        ebs.attach({ ...request, access: { type: "block" } }, task),
      );
    },
    detach: (request, task) => heard(ec2.callOf("detach", request.handle, request.nodeId), ebs.detach(request, task)),
  };
  return nativeDriver(
    { name: plan.name, address: "simulated EC2", publishesReadOnly: false },
    attacher,
    new Deadline(clock),
  );
}
