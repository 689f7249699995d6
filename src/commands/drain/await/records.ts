// What a drain remembers of each pod that has to go and each volume that has to leave.
import type { PlacementFacts } from "../../../core/facts/placement-facts.ts";
import type { VolumeId } from "../../../core/volumes/identity.ts";
import type { DetailedPv } from "../../../snapshot/collector.ts";
import type { PodOutcome, VolumePhase } from "../events.ts";
import type { Pod } from "../watch/pod.ts";

export interface Leaver {
  /** As last seen. */
  pod: Pod;
  /** `asking` has a request in flight. `leaving` has had it accepted. `skipped` is no longer waited for. */
  state: "waiting" | "asking" | "leaving" | "skipped" | "gone";
  readonly volumes: Set<Departure>;
  /** Why nothing is expected to replace it. */
  readonly unreplaced: string | undefined;
  /** It was on its way out before we came to it. */
  wasLeaving: boolean;
  /** A request of ours has taken effect, or may have. */
  isTouched: boolean;
  isForced: boolean;
  setback?: Setback | undefined;
  /** The pods that were there already when it began to leave, and so do not replace it. */
  contemporaries?: ReadonlySet<string> | undefined;
  replacement?: Pod | undefined;
  beganAtMs?: number | undefined;
  detachedAtMs?: number | undefined;
  unschedulableAtMs?: number | undefined;
  attachedAtMs?: number | undefined;
  readyAtMs?: number | undefined;
  /** Set once nothing more is waited for on its account. */
  ending?: { readonly outcome: PodOutcome; readonly reason: string } | undefined;
}

export interface Setback {
  readonly message: string;
  readonly retryAtMs: number;
  /** A later version of it that allows something is worth a try at once. */
  readonly budget?: { readonly key: string; readonly version: string } | undefined;
}

export interface Departure {
  readonly volume: VolumeId;
  pv: DetailedPv | undefined;
  readonly users: Set<Leaver>;
  isSingleNode: boolean;
  /** It dies with its pod. */
  isEphemeral: boolean;
  /** What ties it to the node now, under any spelling. */
  records: readonly PlacementFacts[];
  wasHeld: boolean;
  /** The pods that use it and are not evicted. */
  keptBy: readonly Pod[];
  /** Since when Kubernetes has had no record of it on the node, and no pod there that needs it. */
  clearSinceMs: number | undefined;
  /** The provider's last word, and when it was asked. No `doubt` means that the disk is off the machine. */
  reading?: { readonly atMs: number; readonly doubt: string | undefined } | undefined;
  hasLeft: boolean;
  /** As last reported. */
  phase?: VolumePhase | undefined;
}

export function isAwaited({ hasLeft, keptBy }: Departure): boolean {
  return !hasLeft && keptBy.length === 0;
}

export function isOffNode({ state }: Leaver): boolean {
  return state === "gone" || state === "skipped";
}
