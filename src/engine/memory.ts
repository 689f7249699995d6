import type { PairFacts, PairId } from "../core/cluster/pair-facts.ts";
import { type History, NO_HISTORY } from "../core/rules/history.ts";
import { LISTING_LAG_MS } from "../core/rules/other-holders.ts";
import { stageOf } from "../core/rules/readings.ts";
import type { OwnDetach } from "../core/rules/situation.ts";

const NO_DETACHES: readonly OwnDetach[] = Object.freeze([]);

type Writable<Shape> = { -readonly [Field in keyof Shape]: Shape[Field] };

/** A history as the engine keeps it. */
export interface Lane extends Writable<History> {
  readonly pair: PairId | undefined;
  readonly migrated: boolean;
  /** The VolumeAttachment that the history is about. */
  attachmentUid: string | undefined;
  /** The node ID under which that was seen confirmed. */
  confirmedOn: string | undefined;
  attachBeganMs: number | undefined;
  detachBeganMs: number | undefined;
  /** The withheld steps that have been reported. */
  withheld: readonly string[];
}

/** The histories of one disk's pairs and PVs. */
export class DiskMemory {
  /** When the last listing that was looked at for this disk began. */
  surveyedAtMs: number | undefined;
  vettedAtMs: number | undefined;
  /** When one of its VolumeAttachments was last seen to go. */
  lastEndedMs: number | undefined;
  readonly #lanes = new Map<string, Lane>();

  get isEmpty(): boolean {
    return this.#lanes.size === 0;
  }

  /** Whether a listing that shows nothing odd could still change a decision. */
  get isInDoubt(): boolean {
    return [...this.#lanes.values()].some(
      ({ failure, stray, readings, seenElsewhere }) =>
        seenElsewhere || failure || stray || (readings && (readings.shows !== "attached" || readings.pending)),
    );
  }

  lanes(): Iterable<Lane> {
    return this.#lanes.values();
  }

  find(key: string): Lane | undefined {
    return this.#lanes.get(key);
  }

  lane(key: string, pair: (PairId & Partial<PairFacts>) | undefined): Lane {
    const lane = this.#lanes.get(key) ?? newLane(pair);
    this.#lanes.set(key, lane);
    return lane;
  }

  /** The pairs that matter although no object may show them. */
  pinned(): readonly PairId[] {
    return [...this.#lanes.values()].flatMap(({ pair, inFlight, abandoned, stray }) =>
      pair && (inFlight || abandoned || stray) ? [pair] : [],
    );
  }

  /** Forgets what was known of objects that have gone or moved on, and tells `ended` of each that has gone. */
  align(pairs: readonly PairFacts[], pvKeys: readonly string[], nowMs: number, ended: (lane: Lane) => void): void {
    const byKey = new Map(pairs.map((pair) => [pair.key, pair]));
    // A disk that the cluster no longer names is not ours, and would never be listed again.
    if (pvKeys.length === 0 && !pairs.some((pair) => pair.attachment || pair.reported || pair.wants.length > 0)) {
      for (const lane of this.#lanes.values()) if (lane.stray) lane.stray = undefined;
      this.vettedAtMs = undefined;
    }
    for (const [key, lane] of this.#lanes) {
      const pair = byKey.get(key);
      if (pair && lane.readings && lane.readings.stage !== stageOf(pair)) lane.readings = undefined;
      if (pair?.attachment || pair?.reported) lane.stray = undefined;
      const isCurrent = pair ? pair.attachment?.uid === lane.attachmentUid : pvKeys.includes(key);
      if (isCurrent && pair?.attachment?.attached) lane.confirmedOn = pair.attachment.nodeId;
      if (isCurrent || lane.inFlight) continue;
      if (lane.attachmentUid !== undefined) {
        this.lastEndedMs = nowMs;
        // The object accounted for a holder in the last listing, which may be there still.
        this.vettedAtMs = undefined;
      }
      ended(lane);
      const { podsToRestart, abandoned, withheld } = lane;
      if (pair) this.#lanes.set(key, { ...newLane(pair), podsToRestart, abandoned, withheld });
      else this.#lanes.delete(key);
    }
  }
}

function newLane(pair: (PairId & Partial<PairFacts>) | undefined): Lane {
  return {
    ...NO_HISTORY,
    pair: pair && { key: pair.key, volume: pair.volume, nodeName: pair.nodeName },
    migrated: pair?.source?.spec.migrated === true,
    attachmentUid: pair?.attachment?.uid,
    confirmedOn: pair?.attachment?.attached ? pair.attachment.nodeId : undefined,
    attachBeganMs: undefined,
    detachBeganMs: undefined,
    withheld: [],
  };
}

/** Only the disks with something to remember have an entry. */
export class Memories {
  readonly #byDisk = new Map<string, DiskMemory>();
  /** By disk, the one that was detached longest ago first. These outlast the disk's histories. */
  readonly #detaches = new Map<string, readonly OwnDetach[]>();

  ownDetaches(disk: string): readonly OwnDetach[] {
    return this.#detaches.get(disk) ?? NO_DETACHES;
  }

  /** The lane's attachment has gone. */
  noteEnded(disk: string, { confirmedOn: nodeId, detached, released }: Lane, nowMs: number): void {
    if (nodeId === undefined || (!detached && released === undefined)) return;
    const isRecent = ({ atMs }: OwnDetach): boolean => nowMs - atMs < LISTING_LAG_MS;
    for (const [other, detaches] of this.#detaches) {
      if (detaches.some(isRecent)) break;
      this.#detaches.delete(other);
    }
    const earlier = this.ownDetaches(disk).filter(isRecent);
    this.#detaches.delete(disk);
    this.#detaches.set(disk, [...earlier, { nodeId, atMs: nowMs }]);
  }

  all(): Iterable<DiskMemory> {
    return this.#byDisk.values();
  }

  find(disk: string): DiskMemory | undefined {
    return this.#byDisk.get(disk);
  }

  open(disk: string): DiskMemory {
    const memory = this.#byDisk.get(disk) ?? new DiskMemory();
    this.#byDisk.set(disk, memory);
    return memory;
  }

  dropIfEmpty(disk: string): void {
    if (this.#byDisk.get(disk)?.isEmpty) this.#byDisk.delete(disk);
  }
}
