import type {
  CallOptions,
  CallResult,
  DriverIdentity,
  ListedVolume,
  StorageDriver,
} from "../../controller/ports/storage.ts";
import { Code } from "../../core/attachment/calls.ts";
import type { AttachRequest, DetachRequest, StringMap } from "../../core/volumes/driver.ts";
import { SECOND } from "../clock.ts";
import type { DriverPlan, Trap } from "../story/story.ts";
import { nodeIdOf } from "../world/disk.ts";
import { isReady } from "../world/machine.ts";
import { type DriverProfile, PROFILES, type Refusal } from "../world/profiles.ts";
import type { DriverCall } from "../world/witness.ts";
import { SECRET_VALUE } from "../world/world.ts";
import type { Host } from "./host.ts";

const UNREACHABLE: Refusal = { code: Code.Unavailable, message: "connection closed" };
const TIMED_OUT: Refusal = { code: Code.DeadlineExceeded, message: "context deadline exceeded" };
const WRAPPED_TIMEOUT: Refusal = {
  code: Code.Internal,
  message: "waiting for the provider: context deadline exceeded",
};
const THROTTLED: Refusal = { code: Code.Internal, message: "RequestLimitExceeded: slow down" };
const RESTART_MS = 500;
const NOT_FOUND: Refusal = { code: Code.NotFound, message: "the instance was not found" };
// Longer in bytes than a VolumeAttachment may record, though not in characters.
const FAILED: Refusal = { code: Code.Internal, message: `the provider reported a fault ${"…".repeat(400)}` };

type Answer<Value> = (result: CallResult<Value>) => void;

const failure = (refusal: Refusal): CallResult<never> => ({ ok: false, ...refusal });

/** One process's connection to a CSI driver, where faults strike calls and their answers. */
export class SimulatedDriver implements StorageDriver {
  readonly address: string;
  readonly plan: DriverPlan;
  readonly #process: Host;
  readonly #profile: DriverProfile | undefined;
  readonly #waiting = new Set<Answer<never>>();
  #closed = false;

  constructor(process: Host, plan: DriverPlan) {
    this.address = `/run/csi/${plan.name}.sock`;
    this.plan = plan;
    this.#process = process;
    this.#profile = plan.profile && PROFILES[plan.profile];
  }

  identify(options: CallOptions): Promise<CallResult<DriverIdentity>> {
    const { name, skips, lists = false } = this.plan;
    const abilities = { publishes: !skips, publishesReadOnly: false, singleNodeMultiWriter: false };
    return this.#call(options, (reply) => reply({ ok: true, value: { name, listsAttachments: lists, ...abilities } }));
  }

  attach(request: AttachRequest, options: CallOptions): Promise<CallResult<StringMap>> {
    return this.#operate("attach", request, options, { devicePath: "/dev/sdf" });
  }

  detach(request: DetachRequest, options: CallOptions): Promise<CallResult<undefined>> {
    return this.#operate("detach", request, options, undefined);
  }

  list(options: CallOptions): Promise<CallResult<readonly ListedVolume[]>> {
    const { world, disturbances, name } = this.#process;
    const { plan } = this;
    return this.#call(options, (reply) => {
      if (!plan.lists) return reply(failure({ code: Code.Unimplemented, message: "ListVolumes" }));
      const stale = disturbances.takeStaleListing(plan.name);
      const disks = disturbances.isActive(`partial-listings ${plan.name}`) ? [] : world.volumes.disks;
      const value = disks
        .filter((disk) => disk.driver === plan)
        .map(({ listedHandle, attachedTo, singleNode }) => ({
          handle: listedHandle,
          nodeIds: stale
            ? []
            : [...attachedTo]
                .slice(0, this.#profile?.listsFirstNodeOnly && !singleNode ? 1 : undefined)
                .map((machine) => nodeIdOf(plan, machine)),
        }));
      world.trace?.detail(name, `lists ${plan.name}: ${JSON.stringify(value)}`);
      return reply({ ok: true, value });
    });
  }

  close(): void {
    this.#closed = true;
    for (const answer of this.#waiting) answer(failure({ code: Code.Canceled, message: "cancelled" }));
  }

  /** The driver dies. What it had asked of the provider goes on. */
  breakCalls(): void {
    for (const answer of this.#waiting) this.#process.deliver(1, () => answer(failure(UNREACHABLE)));
  }

  #call<Value>(
    options: CallOptions,
    serve: (reply: Answer<Value>) => void,
    heard?: Answer<Value>,
  ): Promise<CallResult<Value>> {
    const process = this.#process;
    if (this.#closed) return Promise.resolve(failure(UNREACHABLE));
    return new Promise((resolve) => {
      if (!process.alive) return;
      const answer: Answer<Value> = (result) => {
        if (!this.#waiting.delete(answer)) return;
        cancelTimeout();
        heard?.(result);
        resolve(result);
      };
      const cancelTimeout = process.deliver(options.timeoutMs, () => answer(failure(TIMED_OUT)), "timers");
      const reply: Answer<Value> = (result) => process.deliver(process.latencyMs(), () => answer(result));
      this.#waiting.add(answer);
      if (process.disturbances.isActive(`driver-outage ${this.plan.name}`)) reply(failure(UNREACHABLE));
      else serve(reply);
    });
  }

  #operate<Value>(
    kind: DriverCall["kind"],
    { handle, nodeId }: DetachRequest,
    options: CallOptions,
    value: Value,
  ): Promise<CallResult<Value>> {
    const caller = this.#process;
    const { world, disturbances, name } = caller;
    const disk = world.volumes.disks.find((candidate) => candidate.driver === this.plan && candidate.handle === handle);
    const machine = world.provider.machineWithId(this.plan, nodeId);
    if (!disk || !machine || (this.plan.needsSecret && options.secrets?.key !== SECRET_VALUE)) {
      const flaw = disk && machine ? "without its secret" : "which do not both exist";
      if (caller.alive) world.witness.misbehaved("S5", `${name} asked to ${kind} "${handle}" and "${nodeId}", ${flaw}`);
      return new Promise(() => {});
    }

    const trap = this.#closed ? undefined : disturbances.spring(caller, kind);
    // Some drivers turn a call away in the very words that they have for a machine that is gone.
    const isTurnedAway = kind === "detach" && disturbances.isActive(`turn-calls-away ${this.plan.name}`);
    const passesForMissing =
      isTurnedAway &&
      this.#profile !== undefined &&
      this.#profile.turnedAway.message === this.#profile.machineMissing?.message;
    const deceived = trap?.do === "false-ok" || trap?.do === "false-not-found" || passesForMissing;
    const call = { kind, caller, disk, machine, nodeId, deceived };
    if (caller.alive && !this.#closed) {
      world.trace?.tell(
        name,
        `asks the driver to ${kind} ${disk.name} ${kind === "attach" ? "to" : "from"} ${machine.label}`,
      );
      world.witness.callSent(call);
    }
    const result = this.#call<Value>(
      options,
      (reply) => this.#submit(call, trap, (refusal) => reply(refusal ? failure(refusal) : { ok: true, value })),
      (heard) => {
        world.trace?.tell("driver", `${kind} of ${disk.name}: ${heard.ok ? "OK" : heard.message.replace(/ …+/, "")}`);
        world.witness.callAnswered(call, heard);
      },
    );
    disturbances.afterSending(caller, trap);
    return result;
  }

  /** What a fault has the driver say before it asks the provider. */
  #ownRefusal({ kind, disk, machine }: DriverCall): Refusal | undefined {
    const { disturbances, world } = this.#process;
    const { name } = this.plan;
    if (disturbances.isActive(`crash-on-volume ${disk.name}`)) {
      world.tally.count("faults", "driver-crashed");
      disturbances.impose(`driver-outage ${name}`, RESTART_MS);
      this.breakCalls();
      return UNREACHABLE;
    }
    if (disturbances.isActive(`turn-calls-away ${name}`)) {
      const node = world.api.store.get("nodes", machine.nodeName);
      const isUnderWay = kind === "attach" && !(node && isReady(node)) && world.provider.isPending(disk, machine, kind);
      return isUnderWay ? THROTTLED : (this.#profile?.turnedAway ?? THROTTLED);
    }
    if (!disturbances.isActive(`forget-machine ${name} ${machine.nodeName}`) || world.provider.holds(disk, machine))
      return undefined;
    const missing = this.#profile ? this.#profile.machineMissing : NOT_FOUND;
    return kind === "attach" ? missing : missing && NOT_FOUND;
  }

  #submit(call: DriverCall, trap: Trap | undefined, reply: (refusal?: Refusal) => void): void {
    const { kind, disk, machine } = call;
    const effect = trap?.do;
    const refusal = this.#ownRefusal(call);
    if (refusal) {
      reply(refusal);
      return;
    }
    if (effect === "lose-request") return;
    if (effect === "throttle" || effect === "false-not-found") {
      reply(effect === "throttle" ? THROTTLED : NOT_FOUND);
      return;
    }
    if (effect === "fail-but-apply") reply(WRAPPED_TIMEOUT);
    this.#process.world.provider.submit({
      kind,
      driver: this.plan,
      disk,
      machine,
      slowMs: effect === "land-late" || effect === "fail-but-apply" ? (trap?.forMs ?? 45 * SECOND) : undefined,
      sham: effect === "false-ok" ? "ok" : effect === "fail" ? FAILED : undefined,
      done: effect === "lose-reply" || effect === "fail-but-apply" ? () => {} : reply,
    });
  }
}
