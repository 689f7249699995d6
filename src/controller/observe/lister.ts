import type { DiskReading } from "../../core/evidence/provider.ts";
import type { Listing } from "../../core/evidence/readings.ts";
import type { VolumeId } from "../../core/volumes/identity.ts";
import type { Clock } from "../../util/clock.ts";
import { chunks } from "../../util/collections.ts";
import { Nap, sleep } from "../../util/timers.ts";
import type { ProviderDisks } from "../ports/storage.ts";

/** A driver or a cloud, as something that can say where disks are. */
export interface ListingSource {
  readonly fromCloud: boolean;
  /** How soon one listing may follow another. */
  readonly gapMs: number;
  readonly sweepPace?: ProviderDisks["sweepPace"];
  readonly unattached?: (most: number) => Promise<((handle: string) => boolean) | undefined>;
  state(): "able" | "unreachable" | "unable";
  list(volumes: readonly VolumeId[]): Promise<(volume: VolumeId) => DiskReading>;
}

export interface ListerParts {
  readonly source: ListingSource;
  readonly clock: Clock;
  readonly nowMs: () => number;
  readonly periodMs: number;
  readonly mayCall: () => boolean;
  /** Every volume of the driver that the cluster names, in shares that each fit in a turn of the event loop. */
  readonly everything: () => Iterable<readonly VolumeId[]>;
  /** Whether being attached somewhere, or nowhere, is all that there is to check of the disk, and agrees with its records. */
  readonly isAsRecorded: (disk: string, isAttached: boolean) => boolean;
  readonly listed: (listing: Listing, volumes: readonly VolumeId[], asked: ReadonlySet<string>) => void;
}

const WHILE_UNABLE_MS = 2_000;
/** Only reading a disk shows that it is on another machine than its records say. */
const SWEEPS_PER_WHOLE = 20;
const FIRST_RETRY_MS = 1_000;
/** So that taking in a sweep of a large cluster cannot starve the Lease. */
const DISKS_PER_TURN = 1_000;

/** A disk's spellings stay together. */
function inShares(volumes: readonly VolumeId[], disks: number): (readonly VolumeId[])[] {
  const shareOf = new Map<string, VolumeId[]>();
  const shares: VolumeId[][] = [];
  for (const volume of volumes) {
    if (!shareOf.has(volume.disk)) {
      if (shareOf.size % disks === 0) shares.push([]);
      shareOf.set(volume.disk, shares.at(-1) ?? []);
    }
    shareOf.get(volume.disk)?.push(volume);
  }
  return shares;
}

/** Reads one driver's disks: all of them regularly, and those that a decision waits for sooner, in shared calls. */
export class Lister {
  readonly #parts: ListerParts;
  readonly #nap: Nap;
  readonly #asked = new Map<string, { readonly atMs: number; readonly volumes: readonly VolumeId[] }>();
  readonly #reading = new Set<string>();
  readonly #unreadable = new Map<string, { readonly forMs: number; readonly untilMs: number }>();
  #wakesAtMs = 0;
  #isSweeping = false;
  #hasSwept = false;
  #sweeps = 0;
  #canNarrow = true;

  constructor(parts: ListerParts) {
    this.#parts = parts;
    this.#nap = new Nap(parts.clock);
  }

  /** Asks for a reading that begins no earlier than this, in place of whatever the disk asked for before. */
  askFor(disk: string, volumes: readonly VolumeId[], atMs: number): void {
    if (!Number.isFinite(atMs) || this.#parts.source.state() === "unable") {
      this.#asked.delete(disk);
      this.#unreadable.delete(disk);
      return;
    }
    // The answer that is on its way leads to a new decision, which can ask again.
    if (this.#reading.has(disk)) return;
    const dueMs = Math.max(atMs, this.#unreadable.get(disk)?.untilMs ?? 0);
    this.#asked.set(disk, { atMs: dueMs, volumes });
    if (dueMs < this.#wakesAtMs) this.#nap.interrupt();
  }

  get awaitsFirstSweep(): boolean {
    return this.#parts.source.fromCloud && !this.#hasSwept;
  }

  isAskedFor(disk: string): boolean {
    return this.#asked.has(disk) || this.#reading.has(disk);
  }

  async run(): Promise<never> {
    const { nowMs, periodMs, mayCall, source } = this.#parts;
    for (let sweepAtMs = 0, restsUntilMs = 0; ; ) {
      let firstAskedMs = Number.POSITIVE_INFINITY;
      for (const { atMs } of this.#asked.values()) firstAskedMs = Math.min(firstAskedMs, atMs);
      const dueMs = Math.max(restsUntilMs, Math.min(sweepAtMs, firstAskedMs));
      if (dueMs > nowMs()) {
        this.#wakesAtMs = dueMs > restsUntilMs ? dueMs : 0;
        await this.#nap.take(dueMs - nowMs());
        continue;
      }
      if (source.state() !== "able" || !mayCall()) {
        restsUntilMs = nowMs() + (source.state() === "unable" ? periodMs : WHILE_UNABLE_MS);
        continue;
      }
      if (!source.fromCloud) {
        // A driver lists everything or nothing.
        sweepAtMs = nowMs() + periodMs;
        await this.#list([...this.#parts.everything()].flat(), this.#takeDue());
      } else if (sweepAtMs <= nowMs()) {
        // A sweep of a large cluster is slow, and the readings that decisions wait for do not queue behind it.
        sweepAtMs = nowMs() + periodMs;
        void this.#sweep();
        continue;
      } else {
        // Each disk by itself, so that one in a zone that hangs holds up no other. The provider merges the calls.
        for (const [disk, volumes] of this.#takeDue()) void this.#list(volumes, new Map([[disk, volumes]]));
      }
      restsUntilMs = nowMs() + Math.min(source.gapMs, periodMs);
    }
  }

  /** In parts where it can: that holds less in memory, and leaves the rate limit's burst to others. */
  async #sweep(): Promise<void> {
    const { clock, source, mayCall } = this.#parts;
    const { disks = Number.POSITIVE_INFINITY, everyMs = 0 } = source.sweepPace ?? {};
    if (this.#isSweeping) return;
    this.#isSweeping = true;
    const parts: Promise<void>[] = [];
    for (const part of inShares(await this.#worthReading(source.sweepPace?.disks ?? 0), disks)) {
      if (parts.length > 0) await sleep(clock, everyMs);
      if (parts.length === 0 || mayCall()) parts.push(this.#list(part, new Map()));
    }
    await Promise.all(parts);
    this.#hasSwept = true;
    this.#isSweeping = false;
  }

  /** The rate limit is shared with the driver, so most sweeps of a large cluster read only the disks that look wrong. */
  async #worthReading(fewDisks: number): Promise<readonly VolumeId[]> {
    const { clock, source, everything, isAsRecorded } = this.#parts;
    const all: VolumeId[] = [];
    for (const share of everything()) {
      if (all.length > 0) await sleep(clock, 0);
      all.push(...share);
    }
    const isWhole = this.#sweeps++ % SWEEPS_PER_WHOLE === 0;
    if (isWhole) this.#canNarrow = true;
    if (isWhole || !this.#canNarrow || all.length <= fewDisks) return all;
    const isUnattached = await source.unattached?.(all.length);
    this.#canNarrow = isUnattached !== undefined;
    if (!isUnattached) return all;
    const odd = new Set<string>();
    for (const [at, share] of chunks(all, DISKS_PER_TURN).entries()) {
      if (at > 0) await sleep(clock, 0);
      for (const { disk, handle } of share) if (!isAsRecorded(disk, !isUnattached(handle))) odd.add(disk);
    }
    return all.filter(({ disk }) => odd.has(disk));
  }

  #takeDue(): ReadonlyMap<string, readonly VolumeId[]> {
    const nowMs = this.#parts.nowMs();
    const due = [...this.#asked].filter(([, { atMs }]) => atMs <= nowMs);
    for (const [disk] of due) this.#asked.delete(disk);
    return new Map(due.map(([disk, { volumes }]) => [disk, volumes]));
  }

  async #list(volumes: readonly VolumeId[], asked: ReadonlyMap<string, readonly VolumeId[]>): Promise<void> {
    const { clock, nowMs, source, listed, periodMs } = this.#parts;
    if (volumes.length === 0) return;
    const beganMs = nowMs();
    for (const disk of asked.keys()) this.#reading.add(disk);
    const read = await source.list(volumes);
    for (const [disk, spellings] of asked) {
      this.#reading.delete(disk);
      const forMs = Math.min(periodMs, 2 * (this.#unreadable.get(disk)?.forMs ?? FIRST_RETRY_MS / 2));
      if (spellings.some((volume) => read(volume).state !== "unknown")) this.#unreadable.delete(disk);
      else this.#unreadable.set(disk, { forMs, untilMs: nowMs() + forMs });
    }
    const listing = { beganMs, endedMs: nowMs(), fromCloud: source.fromCloud, read };
    for (const [at, share] of inShares(volumes, DISKS_PER_TURN).entries()) {
      if (at > 0) await sleep(clock, 0);
      listed(listing, share, new Set(asked.keys()));
    }
  }
}
