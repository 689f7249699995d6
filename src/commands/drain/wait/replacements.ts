// Follows each pod from its eviction to its replacement, and says when nothing more is to be waited for.

import { gather } from "../../../core/facts/gather.ts";
import { hasFinished } from "../../../core/facts/wants.ts";
import { namespaceOf, spanOf } from "../../../core/findings/text.ts";
import { mayBeSameDisk } from "../../../core/volumes/identity.ts";
import { type DrainContext, warn } from "../context.ts";
import { Destinations } from "../plan/destinations.ts";
import { type Eviction, isAwaited, isOffNode, isUnderWay, type TrackedVolume } from "../state.ts";
import type { Pod } from "../watch/objects.ts";

/** A replacement can be unschedulable for a moment, while the old attachment still counts against an attach limit. */
const UNSCHEDULABLE_MS = 10_000;

/** The volumes that the pod's replacement will want. */
export function lastingVolumes({ volumes }: Eviction): readonly TrackedVolume[] {
  return [...volumes].filter(({ isEphemeral, wasHeld }) => wasHeld && !isEphemeral);
}

/** Why the pod is not expected back with its volumes, as far as the pod and its volumes show. */
export function whyNotReturning(eviction: Eviction): string | undefined {
  const kept = [...eviction.volumes].find(({ isSingleNode, keptBy }) => isSingleNode && keptBy.length > 0);
  return eviction.whyNoReplacement ?? (kept && `${kept.keptBy[0]?.key} stays, and keeps its volume on the node`);
}

function takesOver(pod: Pod, from: Pod): boolean {
  if (pod.key === from.key) return true;
  if (from.owner?.kind === "StatefulSet") return false;
  const sharesClaim = pod.storage?.claims.some(({ key }) => from.storage?.claims.some((use) => use.key === key));
  return sharesClaim === true || (from.owner !== undefined && pod.owner?.uid === from.owner.uid);
}

/** `isHurried` ends every wait for a replacement. */
export function followReplacements(context: DrainContext, evictions: readonly Eviction[], isHurried: boolean): void {
  const nowMs = context.clock.monotonicMs();
  for (const eviction of evictions) {
    if (eviction.ending?.outcome === "returned") continue;
    if (eviction.volumes.size > 0 && eviction.readyAtMs === undefined) follow(context, eviction, evictions, nowMs);
    if (eviction.ending || !isOffNode(eviction) || [...eviction.volumes].some(isAwaited)) continue;
    eviction.detachedAtMs ??= nowMs;
    eviction.ending = endingOf(context, eviction, nowMs, isHurried);
    if (eviction.ending?.outcome === "not-reattached")
      warn(context, `${eviction.pod.key} is not back: ${eviction.ending.reason}`);
  }
}

function follow(context: DrainContext, eviction: Eviction, evictions: readonly Eviction[], nowMs: number): void {
  const { cache, nodeName } = context;
  const neighbours = cache.namespaces.get(namespaceOf(eviction.pod.key))?.pods.all() ?? [];
  if (eviction.beganAtMs === undefined && !isUnderWay(eviction)) return;
  // The watch may already show the replacement, but it cannot be ready yet.
  eviction.olderPods ??= new Set(neighbours.filter(({ ready }) => ready).map(({ uid }) => uid));
  const isTaken = ({ uid }: Pod): boolean =>
    eviction.olderPods?.has(uid) === true ||
    evictions.some((other) => other.pod.uid === uid || (other !== eviction && other.replacement?.uid === uid));
  const live = neighbours.filter(
    (pod) => pod.deletedMs === undefined && !hasFinished(pod) && pod.nodeName !== nodeName,
  );
  const replacement =
    live.find(({ uid }) => uid === eviction.replacement?.uid) ??
    live.find((pod) => takesOver(pod, eviction.pod) && !isTaken(pod));
  eviction.replacement = replacement;
  eviction.unschedulableAtMs =
    replacement?.storage?.unschedulable === undefined ? undefined : (eviction.unschedulableAtMs ?? nowMs);
  if (!replacement?.nodeName) return;

  const lasting = lastingVolumes(eviction);
  const hasThem =
    lasting.length > 0 && lasting.every((tracked) => isAttachedTo(context, tracked, replacement.nodeName));
  if (hasThem || replacement.ready) eviction.attachedAtMs ??= nowMs;
  if (replacement.ready) eviction.readyAtMs = nowMs;
}

function isAttachedTo(context: DrainContext, { volume }: TrackedVolume, nodeName: string): boolean {
  return gather(context.cache.cluster, volume.disk).placements.some(
    (placement) => placement.nodeName === nodeName && placement.reported && mayBeSameDisk(placement.volume, volume),
  );
}

function endingOf(context: DrainContext, eviction: Eviction, nowMs: number, isHurried: boolean): Eviction["ending"] {
  const { request, cache, allNodes } = context;
  const { replacement, unschedulableAtMs = nowMs, detachedAtMs = nowMs } = eviction;
  const lasting = lastingVolumes(eviction);
  if (eviction.volumes.size === 0) return { outcome: "evicted", reason: "" };
  if (eviction.readyAtMs !== undefined) return { outcome: "ready", reason: "" };
  if (eviction.attachedAtMs !== undefined && request.waitFor !== "ready") return { outcome: "attached", reason: "" };
  if (request.waitFor === "detached" || request.deadlineMs > 0 || request.waitOnly)
    return { outcome: "detached", reason: "" };
  // Such a pod may well be replaced, as when an earlier drain evicted it, but nothing says that it will be.
  if (eviction.wasTerminating && !replacement) return { outcome: "detached", reason: "it was terminating already" };
  const predicted =
    whyNotReturning(eviction) ??
    (replacement?.nodeName ? undefined : new Destinations(cache, allNodes).reserve(lasting));
  if (predicted) return { outcome: "not-returning", reason: predicted };
  if (lasting.length === 0 && request.waitFor === "attached") {
    const isEphemeral = [...eviction.volumes].some((tracked) => tracked.isEphemeral);
    return isEphemeral
      ? { outcome: "not-returning", reason: "its volumes are ephemeral" }
      : { outcome: "detached", reason: "" };
  }
  if (nowMs - unschedulableAtMs >= UNSCHEDULABLE_MS) {
    return {
      outcome: "not-reattached",
      reason: `no node takes its replacement: ${replacement?.storage?.unschedulable}`,
    };
  }
  if (nowMs - detachedAtMs < request.replacementTimeoutMs && !isHurried) return undefined;
  const state = replacement ? `its replacement is not ${request.waitFor}` : "it has no replacement";
  return { outcome: "not-reattached", reason: `${state} after ${spanOf(nowMs - detachedAtMs)}` };
}
