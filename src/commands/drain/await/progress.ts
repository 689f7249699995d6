// A drain's records, as its events and results tell them.
import type { DrainedPod, DrainVolume, VolumePhase } from "../events.ts";
import { needsIt } from "./manifest.ts";
import { type Departure, isOffNode, type Leaver } from "./records.ts";

export function phaseOf({ keptBy, hasLeft, users, records }: Departure): VolumePhase {
  const leavers = [...users];
  if (keptBy.length > 0) return "staying";
  if (hasLeft) {
    if (!leavers.some(({ replacement }) => replacement?.nodeName)) return "detached";
    if (leavers.every(({ readyAtMs }) => readyAtMs !== undefined)) return "ready";
    return leavers.some(({ attachedAtMs }) => attachedAtMs !== undefined) ? "attached" : "attaching";
  }
  if (leavers.some(needsIt)) return leavers.some(({ beganAtMs }) => beganAtMs !== undefined) ? "evicting" : "waiting";
  return records.some(({ inUse, attachment }) => inUse && attachment?.deletedMs === undefined)
    ? "unmounting"
    : "detaching";
}

export function describeVolume(departure: Departure): DrainVolume {
  const { volume, pv, users, keptBy } = departure;
  const pods = keptBy.length > 0 ? keptBy : [...users].map(({ pod }) => pod);
  return {
    volume: volume.uniqueName,
    claim: pv?.claimKey ?? "",
    pods: pods.map(({ key }) => key),
    phase: phaseOf(departure),
  };
}

export function whyStillThere({ pod, state, setback }: Leaver, isWaitOnly: boolean): string {
  if (pod.deletedMs !== undefined) return `${pod.key} is terminating, and has yet to stop`;
  if (isWaitOnly) return `${pod.key} has not been evicted`;
  if (setback) return `${pod.key} is not evicted yet: ${setback.message}`;
  return state === "waiting" ? `${pod.key} has not had its turn` : `${pod.key} is being evicted`;
}

export function whyAwaited(departure: Departure, isWaitOnly: boolean): string {
  const { users, records, reading } = departure;
  const user =
    [...users].find(needsIt) ??
    [...users].find(
      ({ state, pod }) => state === "skipped" && records.some(({ pods }) => pods.some(({ uid }) => uid === pod.uid)),
    );
  if (user) return whyStillThere(user, isWaitOnly);
  if (records.length === 0) return reading?.doubt ?? "the provider has yet to confirm that it has left";
  if (phaseOf(departure) === "unmounting") return "the kubelet still lists it as in use";
  const error = records.find(({ attachment }) => attachment?.detachError)?.attachment?.detachError?.message;
  if (error) return `its detach fails: ${error}`;
  const isAsked = records.some(({ attachment }) => attachment?.deletedMs !== undefined);
  return isAsked
    ? "its detach has been asked for, and has not finished"
    : "the attach/detach controller has not released it";
}

export function describePod(leaver: Leaver): DrainedPod {
  const { pod, volumes, ending, beganAtMs, replacement } = leaver;
  const since = (atMs: number | undefined): number | null =>
    atMs === undefined || beganAtMs === undefined ? null : Math.max(0, Math.round(atMs - beganAtMs));
  // A replacement may get further while other pods move.
  const later =
    leaver.readyAtMs !== undefined
      ? "ready"
      : leaver.attachedAtMs !== undefined && ending?.outcome !== "not-reattached"
        ? "attached"
        : undefined;
  const isGone = volumes.size === 0 && isOffNode(leaver);
  const outcome =
    ending && ending.outcome !== "returned" && later
      ? later
      : (ending?.outcome ?? (isGone ? "evicted" : leaver.detachedAtMs === undefined ? "pending" : "detached"));
  return {
    pod: pod.key,
    volumes: [...volumes].map(({ volume }) => volume.uniqueName),
    outcome,
    reason: outcome === ending?.outcome ? ending.reason : "",
    onNode: !isOffNode(leaver),
    movedTo: replacement?.nodeName ?? "",
    detachedMs: volumes.size > 0 ? since(leaver.detachedAtMs) : null,
    attachedMs: since(leaver.attachedAtMs),
    readyMs: since(leaver.readyAtMs),
  };
}
