import * as grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import type { DriverProfile } from "../../src/sim/world/profiles.ts";
import type { Audit } from "./audit.ts";
import { DriverFaults } from "./driver-faults.ts";
import type { Call, Disk, DriverRequest, GroundTruth, Machine } from "./ground-truth.ts";
import { projectFile } from "./programs.ts";
import { sleep } from "./wait.ts";

export const csi = loadSync(projectFile("test/lab/csi.proto"), { defaults: true }) as Record<
  string,
  grpc.ServiceDefinition
>;

export interface DriverOptions {
  controllerService?: boolean;
  publishes?: boolean;
  readOnly?: boolean;
  singleNodeMultiWriter?: boolean;
  lists?: boolean;
  /** The real driver whose refusals and listings it gives. */
  profile?: DriverProfile;
}

interface Pending extends Call {
  readonly disk: Disk;
  readonly done: Promise<unknown>;
}

const refusal = (code: number, details: string) => ({ code, details });

/** A CSI controller on a Unix socket. It moves the ground truth's disks, and records each call that breaks a rule. */
export class Driver {
  readonly name: string;
  readonly socket: string;
  readonly publishes: boolean;
  readonly faults = new DriverFaults();
  /** How long each publish and unpublish takes. */
  delayMs: (method: Call["method"]) => number = () => 0;
  /** A machine then does one of them at a time, as on Azure and Compute Engine. */
  queuesByMachine = false;
  /** Moves a real disk, just before the ground truth follows. */
  hardware: ((disk: Disk, call: Call) => Promise<void>) | undefined;
  /** With a profile: machines that it cannot find, and whether it refuses every call unseen. */
  readonly unknownMachines = new Set<Machine>();
  turnsCallsAway = false;
  ready = true;
  probes = 0;
  /** Whole listings served, and the page size last asked for. */
  listings = 0;
  maxEntries = 0;
  listingsFail = false;
  listingsFailed = 0;

  readonly #options: DriverOptions;
  readonly #truth: GroundTruth;
  readonly #audit: Audit | undefined;
  readonly #pending = new Set<Pending>();
  readonly #queues = new Map<Machine, Promise<unknown>>();
  #server: grpc.Server | undefined;

  constructor(name: string, socket: string, options: DriverOptions, truth: GroundTruth, audit: Audit | undefined) {
    this.name = name;
    this.socket = socket;
    this.publishes = options.publishes !== false && options.controllerService !== false;
    this.#options = options;
    this.#truth = truth;
    this.#audit = audit;
  }

  get idle() {
    return this.#pending.size === 0;
  }

  async start() {
    const { controllerService = true, readOnly, singleNodeMultiWriter, lists } = this.#options;
    const capabilities = (...types: (number | false | undefined)[]) => ({
      capabilities: types.filter(Boolean).map((type) => ({ kind: { type } })),
    });
    const server = new grpc.Server();
    const serve = (service: string, methods: Record<string, (request: never) => unknown>) => {
      const handlers = Object.entries(methods).map(([name, method]) => [
        name,
        async (call: { request: never }, answer: grpc.sendUnaryData<unknown>) => {
          try {
            answer(null, await method(call.request));
          } catch (error) {
            answer(error as grpc.ServerErrorResponse);
          }
        },
      ]);
      server.addService(csi[`csi.v1.${service}`] ?? {}, Object.fromEntries(handlers));
    };
    serve("Identity", {
      GetPluginInfo: () => ({ name: this.name, vendorVersion: "1.0.0" }),
      GetPluginCapabilities: () => capabilities(controllerService && 1),
      Probe: () => {
        this.probes++;
        return { ready: { value: this.ready } };
      },
    });
    if (controllerService) {
      serve("Controller", {
        ControllerGetCapabilities: () =>
          capabilities(this.publishes && 2, readOnly && 8, singleNodeMultiWriter && 13, lists && 3, lists && 10),
        ControllerPublishVolume: (request) => this.#receive("publish", request),
        ControllerUnpublishVolume: (request) => this.#receive("unpublish", request),
        ListVolumes: (request) => this.#list(request),
      });
    }
    await new Promise((resolve, reject) => {
      const credentials = grpc.ServerCredentials.createInsecure();
      server.bindAsync(`unix://${this.socket}`, credentials, (error) => (error ? reject(error) : resolve(undefined)));
    });
    this.#server = server;
  }

  /** Drops every connection. Calls under way still land, as they would at a provider. */
  stop() {
    this.#server?.forceShutdown();
    this.#server = undefined;
  }

  /** Holds a call that was made to the cloud itself to the same rules. */
  async witness(method: Call["method"], volumeId: string, nodeId: string) {
    const disk = this.#truth.disks.get(`kubernetes.io/csi/${this.name}^${volumeId}`);
    const machine = this.#truth.machineWithId(nodeId);
    if (!disk || !machine) return this.#truth.breach(`unknown disk or machine: ${method} of ${volumeId} on ${nodeId}`);
    const call = { method, machine, request: { volumeId, nodeId, secrets: {} } };
    disk.calls.push(call);
    try {
      this.#checkSafety(disk, call);
    } catch {
      // The cloud gives its own refusal.
    }
    await this.#audit?.call(disk, call);
  }

  async #receive(method: Call["method"], request: DriverRequest) {
    const disk = this.#truth.disks.get(`kubernetes.io/csi/${this.name}^${request.volumeId}`);
    const machine = this.#truth.machineWithId(request.nodeId);
    const subject = `${method} of ${request.volumeId}`;
    if (request.nodeId === "") this.#refuse(`empty node ID: ${subject}`);
    if (!this.publishes) this.#refuse(`unsupported call: ${subject} to a driver that does not publish`);
    if (!disk || !machine) this.#refuse(`unknown disk or machine: ${subject} on ${request.nodeId} by ${this.name}`);

    const call = { method, machine, request };
    disk.calls.push(call);
    const pending = { ...call, disk, done: this.#carryOut(disk, call) };
    this.#pending.add(pending);
    return pending.done.finally(() => this.#pending.delete(pending));
  }

  async #carryOut(disk: Disk, call: Call) {
    const { method, machine } = call;
    this.#checkSafety(disk, call);
    const fault = this.faults.take(disk, call);
    // A repeat is answered only after the calls before it. An unpublish alone does not wait for a publish.
    const earlier = [...this.#pending].filter(
      (other) => other.disk === disk && other.machine === machine && (method === "publish" || other.method === method),
    );
    await this.#audit?.call(disk, call);
    const refused = this.#profileRefusal(call);
    if (refused) throw refusal(refused.code, refused.message);
    if (fault?.hang) return new Promise(() => this.#forget(call));
    if (fault?.ignored) return {};
    if (fault?.error && !fault.lands) throw fault.error;
    await Promise.allSettled([fault?.gate, ...earlier.map(({ done }) => done)]);
    const delayMs = this.delayMs(method);
    if (this.queuesByMachine) {
      const turn = Promise.resolve(this.#queues.get(machine)).then(() => sleep(delayMs));
      this.#queues.set(machine, turn);
      await turn;
    } else if (delayMs > 0) await sleep(delayMs);
    if (this.hardware) await this.hardware(disk, call);

    this.#checkSafety(disk, call);
    if (method === "publish") disk.attach(machine);
    else disk.detach(machine);
    if (fault?.error) throw fault.error;
    return { publishContext: { device: `/dev/${disk.handle}` } };
  }

  #profileRefusal({ method, machine }: Call) {
    const { profile } = this.#options;
    if (this.turnsCallsAway) return profile?.turnedAway;
    const missing = this.unknownMachines.has(machine) ? profile?.machineMissing : undefined;
    return method === "publish" || missing?.code === grpc.status.NOT_FOUND ? missing : undefined;
  }

  #forget({ request }: Call) {
    for (const pending of this.#pending) if (pending.request === request) this.#pending.delete(pending);
  }

  #checkSafety(disk: Disk, { method, machine }: Call) {
    if (method === "unpublish") {
      if (disk.mountedOn.has(machine) && disk.attachedTo.has(machine) && !disk.releasableFrom.has(machine)) {
        this.#truth.breach(`pulled while mounted: ${disk.handle} from ${machine.name}`);
      }
      return;
    }
    const arriving = [...this.#pending].filter((other) => other.disk === disk && other.method === "publish");
    const holder = [...disk.attachedTo, ...arriving.map((other) => other.machine)].find((other) => other !== machine);
    if (holder && !disk.shared) {
      const real = this.#options.profile?.heldElsewhere;
      if (disk.leakedTo.has(holder) && typeof real === "object") throw refusal(real.code, real.message);
      if (disk.leakedTo.has(holder) && real === undefined) {
        throw refusal(grpc.status.INTERNAL, `VolumeInUse: ${disk.handle} is already attached to an instance`);
      }
      this.#refuse(`second machine: ${disk.handle} offered to ${machine.nodeId} while ${holder.nodeId} holds it`);
    }
  }

  #refuse(breach: string): never {
    this.#truth.breach(breach);
    throw refusal(grpc.status.FAILED_PRECONDITION, breach);
  }

  #list({ maxEntries, startingToken }: { maxEntries: number; startingToken: string }) {
    if (!this.#options.lists) this.#refuse("unsupported call: ListVolumes to a driver that does not list");
    if (this.listingsFail) {
      this.listingsFailed++;
      throw refusal(grpc.status.INTERNAL, "the provider's inventory is down");
    }
    const disks = [...this.#truth.disks.values()].filter((disk) => disk.driver === this.name);
    const start = Number(startingToken);
    const end = maxEntries > 0 ? start + maxEntries : disks.length;
    const named = this.#options.profile?.listsFirstNodeOnly ? 1 : undefined;
    this.maxEntries = maxEntries;
    if (end >= disks.length) this.listings++;
    return {
      entries: disks.slice(start, end).map((disk) => ({
        volume: { volumeId: disk.handle },
        status: { publishedNodeIds: [...disk.attachedTo].slice(0, named).map(({ nodeId }) => nodeId) },
      })),
      nextToken: end < disks.length ? String(end) : "",
    };
  }
}
