import type {
  CallOptions,
  CallResult,
  Provider,
  ProviderDisks,
  StorageDriver,
} from "../../src/controller/ports/storage.ts";
import { CONTROLLER_DEFAULTS, type Running, type RunOptions } from "../../src/controller/process/options.ts";
import { run } from "../../src/controller/process/run.ts";
import type { DiskReading, Power } from "../../src/core/evidence/provider.ts";
import type { AttachRequest, DetachRequest, StringMap } from "../../src/core/volumes/driver.ts";
import { sleep } from "../../src/util/timers.ts";
import { TestApi } from "./api.ts";
import { DISK, DRIVER, type TestObject, withBasics } from "./objects.ts";

export interface Wiring extends Partial<RunOptions> {
  readonly driver?: "plain" | "listing" | "unpublishing" | "native" | "none";
  readonly cloud?: boolean;
}

const OK = { ok: true, value: undefined } as const;

/** A whole process between the in-memory API server and one disk whose driver, like some real ones, steals. */
export class TestProcess extends TestApi {
  /** The machines that have the disk. */
  readonly holders = new Set<string>();
  /** Machines that are not named here run. */
  readonly power = new Map<string, Power>();
  /** Machines whose readings take until the timeout. */
  readonly hanging = new Set<string>();
  readonly calls: string[] = [];
  powerReadings = 0;
  areDisksReadable = true;
  sweepPace: ProviderDisks["sweepPace"];
  attachedSinceMs: number | undefined;
  unattached: ProviderDisks["unattached"];
  /** What the cloud says of the disks besides the one. */
  otherDisk = (_handle: string): DiskReading => ({ state: "unknown", detail: "denied" });
  /** When each reading of disks began, and how many it asked for. */
  readonly diskReads: { readonly atMs: number; readonly count: number }[] = [];
  powerSwitch: Provider["powerSwitch"];
  isDriverUp = true;
  /** The machines that the driver's listing names. */
  listed = (): readonly string[] => [...this.holders];
  /** What becomes of an attach. */
  attach: (request: AttachRequest, options: CallOptions) => Promise<CallResult<StringMap>> = async ({ nodeId }) => {
    this.holders.clear();
    this.holders.add(nodeId);
    return { ok: true, value: {} };
  };
  /** Stands for the reads with which a cloud's detach begins. */
  beforeCloudDetach = async (): Promise<void> => undefined;
  /** What becomes of a detach through the driver. */
  detach: (request: DetachRequest, options: CallOptions) => Promise<CallResult<undefined>> = async ({ nodeId }) => {
    this.holders.delete(nodeId);
    return OK;
  };

  constructor(objects: readonly TestObject[], holders: readonly string[] = []) {
    super();
    this.put(...withBasics(objects));
    for (const nodeId of holders) this.holders.add(nodeId);
  }

  start({ driver = "plain", cloud, ...options }: Wiring = {}): Running {
    const ignore = (): void => undefined;
    return run(
      { ...CONTROLLER_DEFAULTS, ...options },
      {
        clock: this.clock,
        random: () => 0.5,
        api: this.transport(),
        drivers: driver === "none" ? [] : [this.#driver(driver)],
        provider: cloud ? this.#cloud() : undefined,
        log: this.log,
        telemetry: { operation: ignore, released: ignore },
      },
    );
  }

  #driver(kind: Wiring["driver"]): StorageDriver {
    const [listsAttachments, isProvider] = [kind === "listing", kind === "native"];
    const publishes = kind !== "unpublishing";
    const abilities = { publishes, publishesReadOnly: false, singleNodeMultiWriter: false, listsAttachments };
    return {
      address: "/csi/socket",
      identify: async () =>
        this.isDriverUp
          ? { ok: true, value: { name: DRIVER, ...abilities, isProvider } }
          : { ok: false, code: 14, message: "nothing listens" },
      attach: async (request, options) => {
        this.calls.push(`attach ${request.nodeId}`);
        await sleep(this.clock, 10);
        return this.attach(request, options);
      },
      detach: async (request, options) => {
        this.calls.push(`detach ${request.nodeId}`);
        await sleep(this.clock, 10);
        return this.detach(request, options);
      },
      list: async () =>
        this.areDisksReadable
          ? { ok: true, value: [{ handle: DISK.handle, nodeIds: this.listed() }] }
          : { ok: false, code: 7, message: "denied" },
      close: () => undefined,
    };
  }

  #cloud(): Provider {
    return {
      name: "cloud",
      driver: DRIVER,
      machineKey: ({ nodeId, providerId }) => nodeId || /^(?:cloud:\/\/|aws:.*\/)(.+)/.exec(providerId)?.[1],
      readPower: async (keys, { timeoutMs }) => {
        this.powerReadings += 1;
        await sleep(this.clock, keys.some((key) => this.hanging.has(key)) ? timeoutMs : 10);
        return new Map(keys.map((key) => [key, { power: this.power.get(key) ?? "running", detail: "", tagged: true }]));
      },
      powerSwitch: this.powerSwitch,
      disks: {
        sweepPace: this.sweepPace,
        unattached: this.unattached,
        read: async (handles) => {
          this.diskReads.push({ atMs: this.clock.monotonicMs(), count: handles.length });
          await sleep(this.clock, 10);
          const found: DiskReading = {
            state: "found",
            holders: [...this.holders].map((nodeId) => ({ nodeId, sinceMs: this.attachedSinceMs })),
          };
          const unknown: DiskReading = { state: "unknown", detail: "denied" };
          return new Map(
            handles.map((name) => [
              name,
              name !== DISK.handle ? this.otherDisk(name) : this.areDisksReadable ? found : unknown,
            ]),
          );
        },
        detach: async ({ nodeId }, { maySend }) => {
          await this.beforeCloudDetach();
          if ((await maySend?.()) === false) return { ok: false, code: 10, message: "not sent", isUnsent: true };
          this.calls.push(`provider-detach ${nodeId}`);
          this.holders.delete(nodeId);
          return OK;
        },
      },
      close: () => undefined,
    };
  }
}
