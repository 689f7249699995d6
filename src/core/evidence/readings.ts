// What a provider's or a driver's listings say of one attachment.

import type { Placement } from "../attachment/placement.ts";
import type { OrphanSighting, Readings } from "../attachment/state.ts";
import type { PlacementFacts } from "../facts/placement-facts.ts";
import { EKS_AUTO_DRIVER, type VolumeId } from "../volumes/identity.ts";
import { isSingleNode } from "../volumes/spec.ts";
import { isInstanceId } from "./clouds/aws.ts";
import { currentNodeId, hasSameUuid, recordedMachine, relationOf } from "./machine.ts";
import { coversDriver, type DiskHolder, type DiskReading } from "./provider.ts";

export interface Listing {
  readonly beganMs: number;
  readonly endedMs: number;
  /** A driver's listing may name extra nodes, and shows nothing that is under way. */
  readonly fromCloud: boolean;
  /** For a listing that names holders otherwise than their driver does. Undefined for a machine that it cannot tell. */
  readonly holderIdOf?: ((placement: PlacementFacts) => string | undefined) | undefined;
  read(volume: VolumeId): DiskReading;
}

/** Far enough apart that one stale read is not counted twice. */
export const READINGS_APART_MS = 3_000;

export function isSameNodeId(one: string, other: string | undefined): boolean {
  return one === other || one.toLowerCase() === other?.toLowerCase();
}

/** Whether the provider itself can be asked about the placement's disk. */
export function cloudCovers({ provider, volume }: Placement): boolean {
  return volume.kind === "csi" && volume.handle !== "" && coversDriver(provider?.coverage, volume.driver);
}

/** Whether the readings would have shown an attach or a detach under way. */
export function showsPending({ state, provider }: Placement): boolean {
  return state.readings?.fromCloud === true && !provider?.coverage.readsOnly;
}

/** Adds one listing to a placement's run of readings. One that says nothing of the disk changes nothing. */
export function withReading(
  before: Readings | undefined,
  placement: PlacementFacts,
  listing: Listing,
): Readings | undefined {
  const savedId = placement.attachment ? placement.attachment.nodeId : currentNodeId(placement);
  if (savedId === undefined) return undefined;
  // AWS does not say what that driver's node IDs are, and one that EC2 never names would make every disk look detached.
  if (placement.volume.driver === EKS_AUTO_DRIVER && !isInstanceId(savedId)) return undefined;
  const reading = listing.read(placement.volume);
  if (reading.state === "unknown") return before;
  // What is taken for a clone may be the same machine, and a disk that is there has not left.
  const mayBeSame = relationOf(placement) === "readdressed" || hasSameUuid(placement) || !recordedMachine(placement);
  const alias = mayBeSame ? currentNodeId(placement) : undefined;
  const holders = reading.state === "found" ? reading.holders : [];
  const ownId = listing.holderIdOf ? listing.holderIdOf(placement) : savedId;
  if (ownId === undefined && holders.length > 0) return undefined;
  const here = holders.find(({ nodeId }) => isSameNodeId(nodeId, ownId) || isSameNodeId(nodeId, alias));
  // Some drivers name only the first node of a shared volume.
  const mayBePartial =
    holders.length > 0 && !listing.fromCloud && !(placement.source && isSingleNode(placement.source.spec));
  const shows = here ? "attached" : mayBePartial ? "unnamed" : reading.state === "found" ? "detached" : "unlisted";
  const stage = stageOf(placement);
  return {
    shows,
    stage,
    fromCloud: listing.fromCloud,
    pending: here?.pending === true,
    firstEndedMs: before?.shows === shows && before.stage === stage ? before.firstEndedMs : listing.endedMs,
    lastBeganMs: listing.beganMs,
    elsewhere: here ? [] : holders.map(({ nodeId }) => nodeId),
  };
}

/** We do not see an external attacher's calls, so any change of stage voids the readings as a call would. */
export function stageOf({ attachment }: PlacementFacts): Readings["stage"] {
  if (attachment?.deletedMs === undefined) return attachment?.attached ? "attached" : "attaching";
  // Our attacher writes a new barrier before it repeats an unanswered attach, which is over by the first detach error.
  const signs = [attachment.record.writeBarrier, attachment.detachError && "refused"].filter(Boolean);
  return signs.length === 0 ? "deleting" : `deleting ${signs.join(" ")}`;
}

export function withSighting(
  before: OrphanSighting | undefined,
  holder: DiskHolder,
  isKnown: boolean,
  listing: Listing,
): OrphanSighting {
  const hasLanded = before?.pending === true && !holder.pending;
  const isSame = before?.nodeId === holder.nodeId && before.sinceMs === holder.sinceMs && !hasLanded;
  const { beganMs, endedMs, fromCloud } = listing;
  return { ...holder, isKnown, fromCloud, firstEndedMs: isSame ? before.firstEndedMs : endedMs, lastBeganMs: beganMs };
}

export function readingsAgree(
  readings: Readings | undefined,
  shows: Readings["shows"],
  spanMs = READINGS_APART_MS,
): boolean {
  return readings?.shows === shows && readings.lastBeganMs - readings.firstEndedMs >= spanMs;
}

export function isSeenTwice(orphan: OrphanSighting | undefined): boolean {
  return orphan !== undefined && orphan.lastBeganMs - orphan.firstEndedMs >= READINGS_APART_MS;
}

/** When one more listing could turn a run of readings into evidence. */
export function confirmingListingAt(readings: Readings | undefined, spanMs = READINGS_APART_MS): number | undefined {
  if (readings === undefined || readings.shows === "attached") return undefined;
  return readingsAgree(readings, readings.shows, spanMs) ? undefined : readings.firstEndedMs + spanMs;
}

/** A first reading since our last call, and then the one that would confirm it. */
export function nextListingAt(
  { state: { readings, lastCall }, surveyedAtMs, nowMs }: Placement,
  spanMs?: number,
): number | undefined {
  if (readings) return confirmingListingAt(readings, spanMs);
  const isUnread = surveyedAtMs === undefined || surveyedAtMs < (lastCall?.endedMs ?? 0);
  return isUnread ? nowMs : surveyedAtMs + READINGS_APART_MS;
}
