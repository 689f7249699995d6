// An attachment that only the provider knows. It is freed by giving it the VolumeAttachment that it lacks and deleting
// that: the object is a successor's record, keeps pods from mounting the disk, and is one that Kubernetes can clear.
import type { Ground } from "../../evidence/ground.ts";
import { orphanGround } from "../../evidence/grounds.ts";
import { currentNodeId } from "../../evidence/machine.ts";
import { isSameNodeId, isSeenTwice, READINGS_APART_MS } from "../../evidence/readings.ts";
import { podsKeptWaiting, wasOffered } from "../holding.ts";
import type { Pair } from "../placement.ts";
import type { Stray } from "../state.ts";
import { NOTHING, type Plan, together } from "../steps.ts";
import { rereadNode, undoRecord } from "./recording.ts";

/** Longer than any attach or detach, and than a provider's reads lag behind one. */
const ORPHAN_AGE_MS = 120_000;
const WHILE_PODS_WAIT_MS = 5_000;

export function orphanAgedAt(stray: Stray): number {
  return (stray.sinceMs ?? stray.firstEndedMs) + ORPHAN_AGE_MS;
}

export function isOurMachine({ power }: Pair, stray: Stray): boolean {
  return stray.isKnown || power?.tagged === true;
}

function groundToFree(pair: Pair, stray: Stray): Ground | undefined {
  // Aged at the last sighting, not merely by now: it must have been seen at that age.
  const isEstablished = isSeenTwice(stray) && !stray.pending && stray.lastBeganMs >= orphanAgedAt(stray);
  if (!isEstablished || !isOurMachine(pair, stray) || pair.pods.length > 0) return undefined;
  if (stray.fromCloud && pair.provider?.coverage.readsOnly) return undefined;
  if (pair.site.node && !isSameNodeId(stray.nodeId, currentNodeId(pair) ?? stray.nodeId)) return undefined;
  // An external attacher answers a new object with an attach, which must not go to a second machine.
  return !pair.driver && pair.rivals.some(wasOffered) ? undefined : orphanGround(pair);
}

export function planOrphan(pair: Pair, stray: Stray): Plan {
  const ground = groundToFree(pair, stray);
  const source = pair.source ?? pair.rivals.find(({ volume }) => volume.uniqueName === pair.volume.uniqueName)?.source;
  if (ground === undefined || source === undefined) return awaitSighting(pair, stray);
  const { machine, kubelet } = pair.site.node ?? {};
  const record = { ...undoRecord(pair), machine, trackedBy: kubelet?.id, offered: true, orphan: true };
  return (
    (pair.site.node && rereadNode(pair)) ?? {
      step: { kind: "create", source, record, nodeId: stray.nodeId, protect: undefined, ground },
    }
  );
}

function awaitSighting(pair: Pair, stray: Stray): Plan {
  const ripensAtMs = Math.max(orphanAgedAt(stray), stray.firstEndedMs + READINGS_APART_MS);
  const lacksOnlyAge = isOurMachine(pair, stray) && orphanGround(pair) !== undefined && stray.lastBeganMs < ripensAtMs;
  const ripening = lacksOnlyAge ? { listAtMs: ripensAtMs, wakeAtMs: ripensAtMs } : NOTHING;
  return together(pair.nowMs, ripening, {
    listAtMs: podsKeptWaiting(pair).length > 0 ? nextSightingAt(stray) : undefined,
  });
}

/** For an orphan that keeps another node waiting. */
export function nextSightingAt(stray: Stray): number | undefined {
  if (!isSeenTwice(stray)) return stray.firstEndedMs + READINGS_APART_MS;
  // While it is new, it is most likely a listing that lags behind a move.
  if (stray.lastBeganMs - stray.firstEndedMs < ORPHAN_AGE_MS) return stray.lastBeganMs + WHILE_PODS_WAIT_MS;
  return undefined;
}
