// Describes each pod and volume for a drain's events and result.

import type { DrainedPod, DrainVolume, VolumePhase } from "../api.ts";
import { type Eviction, isOffNode, needsVolumes, type TrackedVolume } from "../state.ts";

export function phaseOf({ keptBy, hasLeft, users, records }: TrackedVolume): VolumePhase {
  const evictions = [...users];
  if (keptBy.length > 0) return "staying";
  if (hasLeft) {
    if (!evictions.some(({ replacement }) => replacement?.nodeName)) return "detached";
    if (evictions.every(({ readyAtMs }) => readyAtMs !== undefined)) return "ready";
    return evictions.some(({ attachedAtMs }) => attachedAtMs !== undefined) ? "attached" : "attaching";
  }
  if (evictions.some(needsVolumes))
    return evictions.some(({ beganAtMs }) => beganAtMs !== undefined) ? "evicting" : "waiting";
  return records.some(({ inUse, attachment }) => inUse && attachment?.deletedMs === undefined)
    ? "unmounting"
    : "detaching";
}

export function describeVolume(tracked: TrackedVolume): DrainVolume {
  const { volume, pv, users, keptBy } = tracked;
  const pods = keptBy.length > 0 ? keptBy : [...users].map(({ pod }) => pod);
  return {
    volume: volume.uniqueName,
    claim: pv?.claimKey ?? "",
    pods: pods.map(({ key }) => key),
    phase: phaseOf(tracked),
  };
}

function whyStillThere({ pod, state, retry }: Eviction, isWaitOnly: boolean): string {
  if (pod.deletedMs !== undefined) return `${pod.key} is terminating, and has yet to stop`;
  if (isWaitOnly) return `${pod.key} has not been evicted`;
  if (retry) return `${pod.key} is not evicted yet: ${retry.message}`;
  return state === "waiting" ? `${pod.key} has not had its turn` : `${pod.key} is being evicted`;
}

export function whyAwaited(tracked: TrackedVolume, isWaitOnly: boolean): string {
  const { users, records, reading } = tracked;
  const user =
    [...users].find(needsVolumes) ??
    [...users].find(
      ({ state, pod }) => state === "skipped" && records.some(({ pods }) => pods.some(({ uid }) => uid === pod.uid)),
    );
  if (user) return whyStillThere(user, isWaitOnly);
  if (records.length === 0) return reading?.doubt ?? "the provider has yet to confirm that it has left";
  if (phaseOf(tracked) === "unmounting") return "the kubelet still lists it as in use";
  const error = records.find(({ attachment }) => attachment?.detachError)?.attachment?.detachError?.message;
  if (error) return `its detach fails: ${error}`;
  const isAsked = records.some(({ attachment }) => attachment?.deletedMs !== undefined);
  return isAsked
    ? "its detach has been asked for, and has not finished"
    : "the attach/detach controller has not released it";
}

export function describePod(eviction: Eviction): DrainedPod {
  const { pod, volumes, ending, beganAtMs, replacement } = eviction;
  const since = (atMs: number | undefined): number | null =>
    atMs === undefined || beganAtMs === undefined ? null : Math.max(0, Math.round(atMs - beganAtMs));
  // A replacement may get further while other pods move.
  const later =
    eviction.readyAtMs !== undefined
      ? "ready"
      : eviction.attachedAtMs !== undefined && ending?.outcome !== "not-reattached"
        ? "attached"
        : undefined;
  const isGone = volumes.size === 0 && isOffNode(eviction);
  const outcome =
    ending && ending.outcome !== "returned" && later
      ? later
      : (ending?.outcome ?? (isGone ? "evicted" : eviction.detachedAtMs === undefined ? "pending" : "detached"));
  return {
    pod: pod.key,
    volumes: [...volumes].map(({ volume }) => volume.uniqueName),
    outcome,
    reason: outcome === ending?.outcome ? ending.reason : "",
    onNode: !isOffNode(eviction),
    movedTo: replacement?.nodeName ?? "",
    detachedMs: volumes.size > 0 ? since(eviction.detachedAtMs) : null,
    attachedMs: since(eviction.attachedAtMs),
    readyMs: since(eviction.readyAtMs),
  };
}
