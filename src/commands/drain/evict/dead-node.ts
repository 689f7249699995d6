import type { Call } from "../../../adapters/kube/client.ts";
import { lend } from "../../../adapters/kube/lend.ts";
import { liftOwnTaint } from "../../../adapters/kube/own-taint.ts";
import { isDenied } from "../../../adapters/kube/responses.ts";
import type { Provider } from "../../../controller/ports/storage.ts";
import type { RepairReport } from "../../../controller/ports/telemetry.ts";
import { GUARD_DEFAULTS, type Running } from "../../../controller/process/options.ts";
import { run } from "../../../controller/process/run.ts";
import { isOnMachine } from "../../../core/evidence/on-node.ts";
import { saysOff, taintLiftsAt } from "../../../core/evidence/power.ts";
import type { AttachmentFacts } from "../../../core/facts/objects.ts";
import { recordChanges } from "../../../core/facts/records.ts";
import { type DrainContext, warn } from "../context.ts";
import { type Eviction, isAwaited, type TrackedVolume } from "../state.ts";
import type { Machine } from "../watch/machine.ts";
import { forceDelete } from "./requests.ts";

const LISTING_PERIOD_MS = 5_000;
const MARK_RETRY_MS = 1_000;
const GROUNDS: Readonly<Record<string, string>> = {
  "machine-off": "the provider says that its machine is off, and its kubelet is silent",
  "operators-word": "it is unready, and someone has tainted it out of service",
};

/** Whether mooring's controller, and not Kubernetes' own, made this VolumeAttachment. */
function isManagedByMooring({ record }: AttachmentFacts): boolean {
  return record.machine !== undefined && !record.orphan;
}

/** A guard closes its provider when it ends, and the drain still needs this one. */
function lendProvider(provider: Provider): Provider {
  const { name, driver, readsOnly, disks, entryOf, identify } = provider;
  const bound = { machineKey: provider.machineKey.bind(provider), readPower: provider.readPower.bind(provider) };
  return { name, driver, readsOnly, disks, entryOf, identify, ...bound, close: () => undefined };
}

/**
 * Clears a node whose kubelet will never answer. Pods are force-deleted once the machine is known to be off. Volumes
 * are left to the cluster's controller and to a guard that acts only on them, so the rules of any failover apply.
 */
export class DeadNode {
  readonly #context: DrainContext;
  readonly #machine: Machine;
  readonly #volumes: readonly TrackedVolume[];
  readonly #marking = new Set<string>();
  #guard: Running | undefined;
  #lifting: Promise<void> | undefined;
  #isClosed = false;

  constructor(context: DrainContext, machine: Machine, volumes: readonly TrackedVolume[]) {
    this.#context = context;
    this.#machine = machine;
    this.#volumes = volumes;
  }

  advance(evictions: readonly Eviction[]): void {
    const { provider, nodeName } = this.#context;
    // A guard needs time to list the cluster and watch the Lease, so it starts at the first "off" reading.
    if (provider && saysOff(this.#machine.power) && this.#volumes.some(isAwaited))
      this.#guard ??= this.#startGuard(provider);
    const { ground } = this.#machine;
    if (this.#hasOutlivedTaint()) this.#lifting ??= this.#liftTaint();
    if (ground === undefined) return;
    for (const eviction of evictions.filter(({ state, isForced }) => state !== "gone" && !isForced)) {
      warn(this.#context, `force-deleting the pods of ${nodeName}: ${GROUNDS[ground]}`);
      void forceDelete(this.#context, eviction);
    }
    // The controller ignores the readings that `#markOff` records while the Node still looks ready.
    if (ground !== "machine-off" || this.#context.cache.nodes.get(nodeName)?.ready) return;
    for (const placement of this.#volumes.filter(isAwaited).flatMap(({ records }) => records)) {
      const { attachment, pods } = placement;
      const isOnIt = provider !== undefined && isOnMachine(placement, this.#machine.key, provider);
      if (attachment && isOnIt && pods.length === 0 && isManagedByMooring(attachment)) void this.#markOff(attachment);
    }
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#guard?.stop();
    await this.#guard?.ended;
    await this.#lifting;
    if (this.#guard || this.#hasInheritedTaint()) await this.#liftTaint();
  }

  /** Whether a killed drain or repair left our taint on a node that is back. Kubernetes would pull mounted disks. */
  #hasOutlivedTaint(): boolean {
    const { cache, client, nodeName } = this.#context;
    const nowMs = client.time.nowMs();
    return !saysOff(this.#machine.power) && taintLiftsAt(cache.cluster.nodeView(nodeName), false, nowMs) <= nowMs;
  }

  /** Whether an earlier run's taint has done its job: the provider covers the machine, and every volume has left. */
  #hasInheritedTaint(): boolean {
    const { cache, nodeName, request } = this.#context;
    const isDone = this.#machine.key !== undefined && this.#volumes.every(({ hasLeft }) => hasLeft);
    return isDone && !request.waitOnly && request.dryRun === "none" && cache.nodes.get(nodeName)?.ownTaint === true;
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

  /** mooring's controller may have no provider of its own, so each reading's time goes on the VolumeAttachment. */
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
    const isNamed = (tracked: TrackedVolume, uniqueName: string): boolean =>
      [tracked, ...tracked.records].some(({ volume }) => volume.uniqueName === uniqueName);
    const permits = (uniqueName: string, node: string): boolean =>
      !this.#isClosed && node === nodeName && this.#volumes.some((one) => isAwaited(one) && isNamed(one, uniqueName));
    const ignore = (): void => undefined;
    const repaired = ({ result, description, error }: RepairReport): void => {
      if (result === "failed") warn(this.#context, `${description} That failed: ${error}`);
    };
    const attachments = this.#volumes.flatMap(({ records }) => records.flatMap(({ attachment }) => attachment ?? []));
    // mooring's controller would put back a VolumeAttachment that was removed behind its back.
    const repairs = attachments.some(isManagedByMooring) ? (["failover"] as const) : GUARD_DEFAULTS.repairs;
    const guard = run(
      { ...GUARD_DEFAULTS, repairs, listingPeriodMs: LISTING_PERIOD_MS, pass: { nodeIsOff: undefined, permits } },
      {
        ...{ clock, random, api: lend(api), provider: lendProvider(provider), drivers: [] },
        // The guard would warn of findings all over the cluster.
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
