// An attachment that only the provider knows. It is freed by giving it the VolumeAttachment that it lacks and deleting
// that: the object is a successor's record, keeps pods from mounting the disk, and is one that Kubernetes can clear.
import type { Ground } from "../../evidence/ground.ts";
import { orphanGround } from "../../evidence/grounds.ts";
import { currentNodeId } from "../../evidence/machine.ts";
import { isSameNodeId, isSeenTwice, READINGS_APART_MS } from "../../evidence/readings.ts";
import { podsKeptWaiting, wasOffered } from "../holding.ts";
import type { Placement } from "../placement.ts";
import type { OrphanSighting } from "../state.ts";
import { NOTHING, type Plan, together } from "../steps.ts";
import { rereadNode, undoRecord } from "./recording.ts";

/** Longer than any attach or detach, and than a provider's reads lag behind one. */
const ORPHAN_AGE_MS = 120_000;
const WHILE_PODS_WAIT_MS = 5_000;

export function orphanAgedAt(orphan: OrphanSighting): number {
  return (orphan.sinceMs ?? orphan.firstEndedMs) + ORPHAN_AGE_MS;
}

export function isOurMachine({ power }: Placement, orphan: OrphanSighting): boolean {
  return orphan.isKnown || power?.tagged === true;
}

function groundToFree(placement: Placement, orphan: OrphanSighting): Ground | undefined {
  // Aged at the last sighting, not merely by now: it must have been seen at that age.
  const isEstablished = isSeenTwice(orphan) && !orphan.pending && orphan.lastBeganMs >= orphanAgedAt(orphan);
  if (!isEstablished || !isOurMachine(placement, orphan) || placement.pods.length > 0) return undefined;
  if (orphan.fromCloud && placement.provider?.coverage.readsOnly) return undefined;
  if (placement.nodeView.node && !isSameNodeId(orphan.nodeId, currentNodeId(placement) ?? orphan.nodeId))
    return undefined;
  // An external attacher answers a new object with an attach, which must not go to a second machine.
  return !placement.driver && placement.contenders.some(wasOffered) ? undefined : orphanGround(placement);
}

export function planOrphan(placement: Placement, orphan: OrphanSighting): Plan {
  const ground = groundToFree(placement, orphan);
  const source =
    placement.source ??
    placement.contenders.find(({ volume }) => volume.uniqueName === placement.volume.uniqueName)?.source;
  if (ground === undefined || source === undefined) return awaitSighting(placement, orphan);
  const { machine, kubelet } = placement.nodeView.node ?? {};
  const record = { ...undoRecord(placement), machine, trackedBy: kubelet?.id, offered: true, orphan: true };
  return (
    (placement.nodeView.node && rereadNode(placement)) ?? {
      step: { kind: "create", source, record, nodeId: orphan.nodeId, protect: undefined, ground },
    }
  );
}

function awaitSighting(placement: Placement, orphan: OrphanSighting): Plan {
  const ripensAtMs = Math.max(orphanAgedAt(orphan), orphan.firstEndedMs + READINGS_APART_MS);
  const lacksOnlyAge =
    isOurMachine(placement, orphan) && orphanGround(placement) !== undefined && orphan.lastBeganMs < ripensAtMs;
  const ripening = lacksOnlyAge ? { listAtMs: ripensAtMs, wakeAtMs: ripensAtMs } : NOTHING;
  return together(placement.nowMs, ripening, {
    listAtMs: podsKeptWaiting(placement).length > 0 ? nextSightingAt(orphan) : undefined,
  });
}

/** For an orphan that keeps another node waiting. */
export function nextSightingAt(orphan: OrphanSighting): number | undefined {
  if (!isSeenTwice(orphan)) return orphan.firstEndedMs + READINGS_APART_MS;
  // While it is new, it is most likely a listing that lags behind a move.
  if (orphan.lastBeganMs - orphan.firstEndedMs < ORPHAN_AGE_MS) return orphan.lastBeganMs + WHILE_PODS_WAIT_MS;
  return undefined;
}
