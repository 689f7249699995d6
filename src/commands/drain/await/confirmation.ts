import type { DiskReading } from "../../../core/evidence/provider.ts";
import { isSameNodeId } from "../../../core/evidence/readings.ts";
import type { VolumeId } from "../../../core/volumes/identity.ts";
import { type Cloud, UNREAD } from "../../../snapshot/clouds.ts";
import type { Context } from "../context.ts";
import { type Machine, PROVIDER_TIMEOUT_MS } from "../watch/machine.ts";
import type { Manifest } from "./manifest.ts";
import type { Departure } from "./records.ts";

const RETRY_MS = 1_000;
const MS_PER_VOLUME = 2;

/** Says when a volume has left: when Kubernetes has no record of it on the node, and a cloud that has it agrees. */
export class Confirmation {
  readonly #context: Context;
  readonly #machine: Machine;
  readonly #manifest: Manifest;
  readonly #readings = new Map<string, DiskReading>();
  readonly #asking = new Set<Departure>();

  constructor(context: Context, machine: Machine, manifest: Manifest) {
    this.#context = context;
    this.#machine = machine;
    this.#manifest = manifest;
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
    const due: Departure[] = [];
    for (const departure of this.#manifest.departures) {
      const { clearSinceMs, reading, volume } = departure;
      if (clearSinceMs === undefined || (reading && reading.atMs < clearSinceMs)) departure.reading = undefined;
      const isConfirmed = !this.#covers(volume) || (departure.reading !== undefined && !departure.reading.doubt);
      departure.hasLeft = clearSinceMs !== undefined && isConfirmed;
      const isResting = this.#asking.has(departure) || (departure.reading && nowMs - departure.reading.atMs < RETRY_MS);
      if (clearSinceMs !== undefined && !isConfirmed && !isResting) due.push(departure);
    }
    if (due.length > 0) void this.#ask(due);
  }

  /** Adds any disk of the cluster's that only the cloud knows to be on the machine. Gives why it could not tell. */
  async sweep(): Promise<string | undefined> {
    const { provider, view } = this.#context;
    const volumes = view.cluster.volumesOf(provider?.driver ?? "").filter((volume) => this.#covers(volume));
    const readings = await this.#read(volumes);
    for (const volume of volumes) {
      if (!this.#isOnMachine(readings.get(volume.handle))) continue;
      Object.assign(this.#manifest.entryFor(volume), { reading: undefined, wasHeld: true });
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
    return kind === "csi" && handle !== "" && driver === provider?.driver && this.#machine.key !== undefined;
  }

  async #ask(departures: readonly Departure[]): Promise<void> {
    const { clock, bell } = this.#context;
    const atMs = clock.monotonicMs();
    for (const departure of departures) this.#asking.add(departure);
    const readings = await this.#read(departures.map(({ volume }) => volume));
    for (const departure of departures) {
      departure.reading = { atMs, doubt: this.#doubtIn(readings.get(departure.volume.handle) ?? UNREAD) };
      this.#asking.delete(departure);
    }
    bell.ring();
  }

  async #read(volumes: readonly VolumeId[]): Promise<ReadonlyMap<string, DiskReading>> {
    const handles = volumes.map(({ handle }) => handle);
    const timeoutMs = PROVIDER_TIMEOUT_MS + handles.length * MS_PER_VOLUME;
    const readings = handles.length > 0 ? await this.#context.provider?.disks?.read(handles, { timeoutMs }) : undefined;
    for (const [handle, reading] of readings ?? []) this.#readings.set(handle, reading);
    return readings ?? new Map();
  }

  #isOnMachine(reading: DiskReading | undefined): boolean {
    return reading?.state === "found" && reading.holders.some(({ nodeId }) => isSameNodeId(nodeId, this.#machine.key));
  }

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
