import type { Call } from "../../../adapters/kube/client.ts";
import { lend } from "../../../adapters/kube/lend.ts";
import { liftOwnTaint } from "../../../adapters/kube/own-taint.ts";
import { isDenied } from "../../../adapters/kube/responses.ts";
import type { Provider } from "../../../controller/ports/storage.ts";
import type { RepairReport } from "../../../controller/ports/telemetry.ts";
import { GUARD_DEFAULTS, type Running } from "../../../controller/process/options.ts";
import { run } from "../../../controller/process/run.ts";
import { isOnMachine } from "../../../core/evidence/on-node.ts";
import { saysOff } from "../../../core/evidence/power.ts";
import type { AttachmentFacts } from "../../../core/facts/objects.ts";
import { recordChanges } from "../../../core/facts/records.ts";
import { type Departure, isAwaited, type Leaver } from "../await/records.ts";
import { type Context, warn } from "../context.ts";
import type { Machine } from "../watch/machine.ts";
import type { Evictor } from "./evictor.ts";

const LISTING_PERIOD_MS = 5_000;
const MARK_RETRY_MS = 1_000;
const GROUNDS: Readonly<Record<string, string>> = {
  "machine-off": "the provider says that its machine is off, and its kubelet is silent",
  "operators-word": "it is unready, and someone has tainted it out of service",
};

function isOurControllers({ record }: AttachmentFacts): boolean {
  return record.machine !== undefined && !record.orphan;
}

function lendProvider(provider: Provider): Provider {
  const { name, driver, readsOnly, disks, entryOf, identify } = provider;
  const machineKey = provider.machineKey.bind(provider);
  return {
    name,
    driver,
    readsOnly,
    disks,
    machineKey,
    entryOf,
    identify,
    readPower: provider.readPower.bind(provider),
    close: () => undefined,
  };
}

/**
 * Clears a node whose kubelet will never answer. Pods go on the node's own ground. Volumes are left to the cluster's
 * controller and to a guard that is confined to them, so that each is taken by the same rules as in any failover.
 */
export class DeadNode {
  readonly #context: Context;
  readonly #evictor: Evictor;
  readonly #machine: Machine;
  readonly #departures: readonly Departure[];
  readonly #marking = new Set<string>();
  #guard: Running | undefined;
  #isClosed = false;

  constructor(context: Context, evictor: Evictor, machine: Machine, departures: readonly Departure[]) {
    this.#context = context;
    this.#evictor = evictor;
    this.#machine = machine;
    this.#departures = departures;
  }

  advance(leavers: readonly Leaver[]): void {
    const { provider, nodeName } = this.#context;
    // A guard lists the whole cluster and has to see the Lease stand still for itself, so it starts at the first sign.
    if (provider && saysOff(this.#machine.power) && this.#departures.some(isAwaited))
      this.#guard ??= this.#startGuard(provider);
    const { ground } = this.#machine;
    if (ground === undefined) return;
    for (const leaver of leavers.filter(({ state, isForced }) => state !== "gone" && !isForced)) {
      warn(this.#context, `force-deleting the pods of ${nodeName}: ${GROUNDS[ground]}`);
      void this.#evictor.forceDelete(leaver);
    }
    // The controller heeds no passed-on reading while the Node looks ready.
    if (ground !== "machine-off" || this.#context.view.nodes.get(nodeName)?.ready) return;
    for (const placement of this.#departures.filter(isAwaited).flatMap(({ records }) => records)) {
      const { attachment, pods } = placement;
      const isOnIt = provider !== undefined && isOnMachine(placement, this.#machine.key, provider);
      if (attachment && isOnIt && pods.length === 0 && isOurControllers(attachment)) void this.#markOff(attachment);
    }
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#guard?.stop();
    await this.#guard?.ended;
    if (this.#guard) await this.#liftTaint();
  }

  /** Kubernetes would go on forcing detaches on the taint, with nobody left to notice the machine start. */
  async #liftTaint(): Promise<void> {
    const { client, nodeName } = this.#context;
    const refusal = await liftOwnTaint(client, nodeName);
    if (refusal)
      warn(
        this.#context,
        `${nodeName} may keep mooring's taint; lift it with mooring repair --lift-taints: ${refusal}`,
      );
  }

  /** mooring's controller may have no provider of its own, so it is given each reading, with its time. */
  async #markOff({ key: name, version, record, ignored }: AttachmentFacts): Promise<void> {
    const { client, clock } = this.#context;
    const { power } = this.#machine;
    if (!power || ignored || this.#marking.has(name)) return;
    const seenOffMs = Math.floor(client.time.nowMs() - (clock.monotonicMs() - power.atMs));
    if (Math.abs(seenOffMs - (record.seenOffMs ?? 0)) < MARK_RETRY_MS) return;
    this.#marking.add(name);
    const body = { metadata: { resourceVersion: version, annotations: recordChanges({ seenOffMs }) } };
    const call: Call = { verb: "patch", resource: "volumeattachments", name, body };
    const response = await client.sendPromptly(call);
    if (isDenied(response)) warn(this.#context, client.describe(call.verb, call, response));
    clock.after(MARK_RETRY_MS, () => this.#marking.delete(name));
  }

  #startGuard(provider: Provider): Running {
    const { api, clock, random, log, nodeName } = this.#context;
    const isOurs =
      (uniqueName: string) =>
      (departure: Departure): boolean =>
        isAwaited(departure) &&
        [departure, ...departure.records].some(({ volume }) => volume.uniqueName === uniqueName);
    const permits = (uniqueName: string, node: string): boolean =>
      !this.#isClosed && node === nodeName && this.#departures.some(isOurs(uniqueName));
    const ignore = (): void => undefined;
    const repaired = ({ result, description, error }: RepairReport): void => {
      if (result === "failed") warn(this.#context, `${description} That failed: ${error}`);
    };
    const attachments = this.#departures.flatMap(({ records }) =>
      records.flatMap(({ attachment }) => attachment ?? []),
    );
    // mooring's controller would put back a VolumeAttachment that was removed behind its back.
    const repairs = attachments.some(isOurControllers) ? (["failover"] as const) : GUARD_DEFAULTS.repairs;
    const guard = run(
      { ...GUARD_DEFAULTS, repairs, listingPeriodMs: LISTING_PERIOD_MS, pass: { nodeIsOff: undefined, permits } },
      {
        ...{ clock, random, api: lend(api), provider: lendProvider(provider), drivers: [] },
        // Its findings are about the whole cluster.
        log: { ...log, warn: ignore },
        telemetry: { operation: ignore, released: ignore, repaired },
      },
    );
    void guard.ended.then((ending) => {
      if (ending.reason !== "stopped")
        warn(this.#context, `the volumes of ${nodeName} are left to the cluster's controller: ${ending.message}`);
    });
    return guard;
  }
}
