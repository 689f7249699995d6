// What a drain remembers of each pod that has to go and each volume that has to leave.

import type { PlacementFacts } from "../../core/facts/placement-facts.ts";
import { needsItsVolumes } from "../../core/facts/wants.ts";
import type { VolumeId } from "../../core/volumes/identity.ts";
import type { DetailedPv } from "../../snapshot/details.ts";
import type { PodOutcome, VolumePhase } from "./api.ts";
import type { Pod } from "./watch/objects.ts";

/** One pod that has to leave the node. */
export interface Eviction {
  /** As last seen. */
  pod: Pod;
  /** `asking` has a request in flight. `leaving` has had it accepted. `skipped` is no longer waited for. */
  state: "waiting" | "asking" | "leaving" | "skipped" | "gone";
  readonly volumes: Set<TrackedVolume>;
  /** Why nothing is expected to replace it. */
  readonly whyNoReplacement: string | undefined;
  /** It was terminating before the drain asked it to. */
  wasTerminating: boolean;
  /** A request to evict or delete it has taken effect, or may have. */
  isRequested: boolean;
  isForced: boolean;
  retry?: Retry | undefined;
  /** Why it can never be evicted, which ends the drain. */
  failure?: string | undefined;
  /** The UIDs of the pods that were ready when its eviction began, and so cannot be its replacement. */
  olderPods?: ReadonlySet<string> | undefined;
  replacement?: Pod | undefined;
  beganAtMs?: number | undefined;
  detachedAtMs?: number | undefined;
  unschedulableAtMs?: number | undefined;
  attachedAtMs?: number | undefined;
  readyAtMs?: number | undefined;
  /** Set once the drain has stopped waiting for this pod, its volumes and its replacement. */
  ending?: { readonly outcome: PodOutcome; readonly reason: string } | undefined;
}

/** Why the last request to evict a pod failed, and when to ask again. */
interface Retry {
  readonly message: string;
  readonly retryAtMs: number;
  /** The disruption budget that refused. If it changes to allow an eviction, the retry comes at once. */
  readonly budget?: { readonly key: string; readonly version: string } | undefined;
}

/** One volume that is on the node, or that one of its pods uses. */
export interface TrackedVolume {
  readonly volume: VolumeId;
  pv: DetailedPv | undefined;
  readonly users: Set<Eviction>;
  isSingleNode: boolean;
  /** It is deleted with its pod. */
  isEphemeral: boolean;
  /** What ties it to the node now, under any spelling. */
  records: readonly PlacementFacts[];
  wasHeld: boolean;
  /** The pods that use it and are not evicted. */
  keptBy: readonly Pod[];
  /** Since when Kubernetes has had no record of it on the node, and no pod there that needs it. */
  clearSinceMs: number | undefined;
  /** The provider's last reading, and when it was asked. No `doubt` means that the disk is off the machine. */
  reading?: { readonly atMs: number; readonly doubt: string | undefined } | undefined;
  hasLeft: boolean;
  /** As last reported. */
  phase?: VolumePhase | undefined;
}

export function isAwaited({ hasLeft, keptBy }: TrackedVolume): boolean {
  return !hasLeft && keptBy.length === 0;
}

export function isOffNode({ state }: Eviction): boolean {
  return state === "gone" || state === "skipped";
}

/** Its eviction is being asked for, or has been. */
export function isUnderWay({ isRequested, state }: Eviction): boolean {
  return isRequested || state === "asking";
}

/** While a pod needs a volume, a controller may attach it at any moment. */
export function needsVolumes(eviction: Eviction): boolean {
  return !isOffNode(eviction) && eviction.pod.storage !== undefined && needsItsVolumes(eviction.pod.storage);
}
