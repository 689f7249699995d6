// Confirms that each volume has left, and at the end that the node is empty.

import { coversDriver, type DiskReading } from "../../../core/evidence/provider.ts";
import { isSameNodeId } from "../../../core/evidence/readings.ts";
import type { VolumeId } from "../../../core/volumes/identity.ts";
import { type Cloud, UNREAD } from "../../../snapshot/clouds.ts";
import { type DrainContext, warn } from "../context.ts";
import type { TrackedVolume } from "../state.ts";
import { type Machine, PROVIDER_TIMEOUT_MS } from "../watch/machine.ts";
import type { NodeVolumes } from "./volumes.ts";

const RETRY_MS = 1_000;
const TIMEOUT_PER_VOLUME_MS = 2;

/** Says when a volume has left: when Kubernetes has no record of it on the node, and a cloud that has it agrees. */
export class DetachCheck {
  readonly #context: DrainContext;
  readonly #machine: Machine;
  readonly #nodeVolumes: NodeVolumes;
  readonly #readings = new Map<string, DiskReading>();
  readonly #asking = new Set<TrackedVolume>();

  constructor(context: DrainContext, machine: Machine, nodeVolumes: NodeVolumes) {
    this.#context = context;
    this.#machine = machine;
    this.#nodeVolumes = nodeVolumes;
  }

  /** What has been read so far, for a diagnosis. */
  get clouds(): readonly Cloud[] {
    const { provider } = this.#context;
    if (!provider) return [];
    const power: Cloud["power"] = (key) => (key === this.#machine.key ? this.#machine.power : undefined);
    return [
      { coverage: provider, mayBeFiltered: false, power, disk: ({ handle }) => this.#readings.get(handle) ?? UNREAD },
    ];
  }

  update(): void {
    const nowMs = this.#context.clock.monotonicMs();
    const due: TrackedVolume[] = [];
    for (const tracked of this.#nodeVolumes.volumes) {
      const { clearSinceMs, reading, volume } = tracked;
      if (clearSinceMs === undefined || (reading && reading.atMs < clearSinceMs)) tracked.reading = undefined;
      const isConfirmed = !this.#covers(volume) || (tracked.reading !== undefined && !tracked.reading.doubt);
      tracked.hasLeft = clearSinceMs !== undefined && isConfirmed;
      const isResting = this.#asking.has(tracked) || (tracked.reading && nowMs - tracked.reading.atMs < RETRY_MS);
      if (clearSinceMs !== undefined && !isConfirmed && !isResting) due.push(tracked);
    }
    if (due.length > 0) void this.#ask(due);
  }

  /** Tracks each of the cluster's disks that the cloud shows on the machine. Gives the reason if the cloud cannot tell. */
  async sweep(): Promise<string | undefined> {
    const { provider, cache } = this.#context;
    const volumes = cache.cluster.volumesOf(provider?.driver ?? "").filter((volume) => this.#covers(volume));
    const readings = await this.#read(volumes);
    for (const volume of volumes) {
      if (!this.#isOnMachine(readings.get(volume.handle))) continue;
      Object.assign(this.#nodeVolumes.entryFor(volume), { reading: undefined, wasHeld: true });
    }
    const all = [...readings.values()];
    const unread = all.find((reading) => reading.state === "unknown" && reading.isUnread);
    const missing = all.every(({ state }) => state !== "found")
      ? all.find(({ state }) => state === "missing")
      : undefined;
    if (unread?.state === "unknown") return `${provider?.name} cannot say: ${unread.detail}`;
    return missing && this.#doubtIn(missing);
  }

  #covers({ kind, driver, handle }: VolumeId): boolean {
    const { provider } = this.#context;
    return kind === "csi" && handle !== "" && coversDriver(provider, driver) && this.#machine.key !== undefined;
  }

  async #ask(volumes: readonly TrackedVolume[]): Promise<void> {
    const { clock, wakeup } = this.#context;
    const atMs = clock.monotonicMs();
    for (const tracked of volumes) this.#asking.add(tracked);
    const readings = await this.#read(volumes.map(({ volume }) => volume));
    for (const tracked of volumes) {
      tracked.reading = { atMs, doubt: this.#doubtIn(readings.get(tracked.volume.handle) ?? UNREAD) };
      this.#asking.delete(tracked);
    }
    wakeup.wake();
  }

  async #read(volumes: readonly VolumeId[]): Promise<ReadonlyMap<string, DiskReading>> {
    const handles = volumes.map(({ handle }) => handle);
    const timeoutMs = PROVIDER_TIMEOUT_MS + handles.length * TIMEOUT_PER_VOLUME_MS;
    const readings = handles.length > 0 ? await this.#context.provider?.disks?.read(handles, { timeoutMs }) : undefined;
    for (const [handle, reading] of readings ?? []) this.#readings.set(handle, reading);
    return readings ?? new Map();
  }

  #isOnMachine(reading: DiskReading | undefined): boolean {
    return reading?.state === "found" && reading.holders.some(({ nodeId }) => isSameNodeId(nodeId, this.#machine.key));
  }

  /** Why this reading does not show that the disk has left. */
  #doubtIn(reading: DiskReading): string | undefined {
    const name = this.#context.provider?.name;
    const { key, power } = this.#machine;
    if (reading.state === "unknown") return `${name} cannot say where it is: ${reading.detail}`;
    if (this.#isOnMachine(reading))
      return `Kubernetes has no record of it on the node, but ${name} still has it on ${key}`;
    // Finding the machine shows that the region and the account are right, and so that the disk was deleted.
    const isFound = power !== undefined && power.power !== "not-found" && power.power !== "unknown";
    if (reading.state === "found" || isFound) return undefined;
    return `${name} knows neither the disk nor the machine; check the region and the account`;
  }
}

/** Before a node counts as drained, the API server and the cloud are asked afresh while it stays empty. */
export class FinalCheck {
  /** Why the last check could not tell. */
  problem: string | undefined;
  readonly #context: DrainContext;
  readonly #detachCheck: DetachCheck;
  #state: "due" | "running" | "outdated" | "passed" = "due";
  #retryAtMs = 0;

  constructor(context: DrainContext, detachCheck: DetachCheck) {
    this.#context = context;
    this.#detachCheck = detachCheck;
  }

  /** Call at each turn. A check puts what it finds in the cache, and passes if the node is still empty after that. */
  hasPassed(isEmpty: boolean): boolean {
    if (!isEmpty) this.#state = this.#state === "running" || this.#state === "outdated" ? "outdated" : "due";
    else if (this.#state === "due" && this.#context.clock.monotonicMs() >= this.#retryAtMs) void this.#check();
    return this.#state === "passed";
  }

  async #check(): Promise<void> {
    const { cache, nodeName, clock, wakeup } = this.#context;
    this.#state = "running";
    const unswept = await this.#detachCheck.sweep();
    const read = await cache.readAfresh(nodeName);
    this.problem = unswept ?? (read.ok ? undefined : read.message);
    if (this.problem) {
      warn(this.#context, `cannot confirm yet that ${nodeName} is empty: ${this.problem}`);
      this.#retryAtMs = clock.monotonicMs() + RETRY_MS;
    }
    this.#state = this.#state === "running" && !this.problem ? "passed" : "due";
    wakeup.wake();
  }
}
