// Where the engine keeps each placement's state, by disk.

import { apply } from "../../core/attachment/apply.ts";
import type { AttachmentEvent } from "../../core/attachment/events.ts";
import type { OwnDetach } from "../../core/attachment/placement.ts";
import { type AttachmentState, INITIAL_STATE, isDetachConfirmed } from "../../core/attachment/state.ts";
import { LISTING_LAG_MS } from "../../core/evidence/listed-elsewhere.ts";
import type { PlacementFacts, PlacementId } from "../../core/facts/placement-facts.ts";

const NO_DETACHES: readonly OwnDetach[] = Object.freeze([]);

/** An orphan's placement has no facts but its identity, and a PV's own steps have no placement. */
type KnownFacts = (PlacementId & Partial<PlacementFacts>) | undefined;

/** One placement's state, and what its metrics and logs need besides. */
export class PlacementMemory {
  readonly placement: PlacementId | undefined;
  readonly migrated: boolean;
  attachBeganMs: number | undefined;
  detachBeganMs: number | undefined;
  /** How many writes have followed one another with no rest, and when the last one was made. */
  writesInARow = 0;
  lastWriteMs = 0;
  /** The kinds of withheld step that have been reported. */
  withheld: readonly string[];
  #state: AttachmentState;

  constructor(facts: KnownFacts, before?: PlacementMemory) {
    this.placement = facts && { key: facts.key, volume: facts.volume, nodeName: facts.nodeName };
    this.migrated = facts?.source?.spec.migrated === true;
    this.withheld = before?.withheld ?? [];
    this.#state = apply(before?.state ?? INITIAL_STATE, { type: "object-changed", facts });
  }

  get state(): AttachmentState {
    return this.#state;
  }

  apply(event: AttachmentEvent): void {
    this.#state = apply(this.#state, event);
  }
}

/** What is remembered of one disk's placements and PVs. */
export class DiskMemory {
  /** When the last listing that was looked at for this disk began. */
  surveyedAtMs: number | undefined;
  /** When a listing last looked for holders that no object records. */
  vettedAtMs: number | undefined;
  /** When one of its VolumeAttachments was last seen to go. */
  lastEndedMs: number | undefined;
  readonly #byKey = new Map<string, PlacementMemory>();

  get isEmpty(): boolean {
    return this.#byKey.size === 0;
  }

  /** Whether a listing that shows nothing odd could still change a decision. */
  get isInDoubt(): boolean {
    return [...this.all()].some(
      ({ state: { failure, orphan, readings, seenElsewhere, attachedAgainAs } }) =>
        seenElsewhere ||
        attachedAgainAs !== undefined ||
        failure ||
        orphan ||
        (readings && (readings.shows !== "attached" || readings.pending)),
    );
  }

  all(): Iterable<PlacementMemory> {
    return this.#byKey.values();
  }

  find(key: string): PlacementMemory | undefined {
    return this.#byKey.get(key);
  }

  open(key: string, facts: KnownFacts): PlacementMemory {
    const memory = this.#byKey.get(key) ?? new PlacementMemory(facts);
    this.#byKey.set(key, memory);
    return memory;
  }

  /** The placements that matter although no object may show them. */
  pinned(): readonly PlacementId[] {
    return [...this.all()].flatMap(({ placement, state }) =>
      placement && (state.inFlight || state.hasAbandonedAttach || state.orphan || state.owedHolder) ? [placement] : [],
    );
  }

  /** Brings each state up to date with the objects, and tells `ended` of each whose object has gone. */
  align(
    placements: readonly PlacementFacts[],
    pvKeys: readonly string[],
    nowMs: number,
    ended: (memory: PlacementMemory) => void,
  ): void {
    const factsByKey = new Map(placements.map((facts) => [facts.key, facts]));
    // A disk that the cluster no longer names is not ours, and would never be listed again.
    const isNamed =
      pvKeys.length > 0 || placements.some((one) => one.attachment || one.reported || one.wants.length > 0);
    if (!isNamed) {
      for (const memory of this.all()) memory.apply({ type: "orphan-gone" });
      this.vettedAtMs = undefined;
    }
    for (const [key, memory] of this.#byKey) {
      const facts = factsByKey.get(key);
      if (facts) memory.apply({ type: "facts-seen", facts, nowMs });
      const { attachmentUid, inFlight } = memory.state;
      const isCurrent = facts ? facts.attachment?.uid === attachmentUid : pvKeys.includes(key);
      if (isCurrent || inFlight) continue;
      if (attachmentUid !== undefined) {
        this.lastEndedMs = nowMs;
        // The object explained a holder in the last listing. If that is still there it is an orphan, so look again.
        this.vettedAtMs = undefined;
      }
      ended(memory);
      if (facts) this.#byKey.set(key, new PlacementMemory(facts, memory));
      else this.#byKey.delete(key);
    }
  }
}

/** Only the disks with something to remember have an entry. */
export class Memories {
  readonly #byDisk = new Map<string, DiskMemory>();
  /** Our recent detaches by disk, oldest first. A listing may lag behind them, so they outlast the disk's states. */
  readonly #detaches = new Map<string, readonly OwnDetach[]>();

  ownDetaches(disk: string): readonly OwnDetach[] {
    return this.#detaches.get(disk) ?? NO_DETACHES;
  }

  /** Call when a VolumeAttachment has gone. It notes the detach, if that was ours. */
  noteDetach(disk: string, state: AttachmentState, nowMs: number): void {
    const nodeId = state.confirmedOn;
    if (nodeId === undefined || (!isDetachConfirmed(state) && !state.release)) return;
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
