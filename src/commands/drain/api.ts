// The library's types for a drain, and what `drain -o json` prints. Fields and values are only ever added.

import type { CloudName } from "../../core/evidence/clouds/names.ts";
import type { ReportedFinding } from "../../snapshot/checks/report.ts";

export type VolumePhase =
  /** Its pods have not had their turn. */
  | "waiting"
  | "evicting"
  | "unmounting"
  | "detaching"
  | "detached"
  | "attaching"
  | "attached"
  | "ready"
  /** A pod that is not evicted uses it, so it is not waited for. */
  | "staying";

export interface DrainVolume {
  /** As Node status spells it. */
  readonly volume: string;
  /** As `namespace/name`. Empty when it has none. */
  readonly claim: string;
  /** The node's pods that use it, as `namespace/name`. None for an attachment that no pod explains. */
  readonly pods: readonly string[];
  readonly phase: VolumePhase;
}

export interface RemainingVolume extends DrainVolume {
  /** What it waits for, in one sentence. */
  readonly reason: string;
  /** What `doctor` makes of it. Null while nothing is wrong with the volume itself. */
  readonly finding: ReportedFinding | null;
}

export type PodOutcome =
  /** It had no volume to wait for. */
  | "evicted"
  /** Its volumes have left, and no replacement was to be waited for. */
  | "detached"
  | "attached"
  | "ready"
  /** Its volumes have left, and it was predicted not to come back. */
  | "not-returning"
  /** Its volumes have left, and the wait for its replacement ran out. */
  | "not-reattached"
  /** Its replacement landed on the same node. */
  | "returned"
  /** It, or a volume of its, is still on the node. */
  | "pending";

export interface DrainedPod {
  readonly pod: string;
  readonly volumes: readonly string[];
  readonly outcome: PodOutcome;
  /** Why, where the outcome does not say. Else empty. */
  readonly reason: string;
  /** The pod itself has yet to go. */
  readonly onNode: boolean;
  /** The node of its replacement. Empty while it has none. */
  readonly movedTo: string;
  /** These three count from its eviction, and are null for what was not seen. `readyMs` is its downtime. */
  readonly detachedMs: number | null;
  readonly attachedMs: number | null;
  readonly readyMs: number | null;
}

export interface NodeResult {
  readonly node: string;
  /** Only `drained` means that the machine is safe to delete. `planned` is a dry run's success. */
  readonly outcome: "drained" | "planned" | "refused" | "failed" | "timed-out" | "aborted";
  /** Why it was not drained, one line each. */
  readonly errors: readonly string[];
  readonly pods: readonly DrainedPod[];
  readonly remaining: readonly RemainingVolume[];
  readonly staying: readonly DrainVolume[];
  /** Claims whose only copy is on the machine, as `namespace/name`. Deleting the machine loses their data. */
  readonly localClaims: readonly string[];
}

export interface DrainResult {
  readonly nodes: readonly NodeResult[];
}

/** Pods that are evicted together. */
export interface PlannedGroup {
  readonly pods: readonly string[];
  readonly volumes: readonly string[];
}

export type NodeEvent =
  | { readonly type: "cordoned"; readonly already: boolean }
  | { readonly type: "warning"; readonly message: string }
  | {
      readonly type: "plan";
      /** Pods with no volume to wait for, which all go at once. */
      readonly atOnce: readonly string[];
      /** In the order of their turns. */
      readonly groups: readonly PlannedGroup[];
      /** Pods that detaches depend on. */
      readonly last: readonly string[];
      readonly volumes: readonly DrainVolume[];
    }
  | { readonly type: "evicting"; readonly pod: string }
  | {
      readonly type: "blocked";
      readonly pod: string;
      /** The disruption budget, as `namespace/name`. Empty when something else is in the way. */
      readonly budget: string;
      readonly message: string;
      readonly retryMs: number;
    }
  | { readonly type: "gone"; readonly pod: string; readonly how: "evicted" | "deleted" | "force-deleted" }
  /** It has been terminating for longer than the drain was told to wait. */
  | { readonly type: "skipped"; readonly pod: string }
  | ({ readonly type: "volume" } & DrainVolume)
  /** Nothing has moved for a while. */
  | { readonly type: "waiting"; readonly pods: readonly string[]; readonly remaining: readonly RemainingVolume[] }
  | ({ readonly type: "finished" } & Omit<NodeResult, "node">);

export type DrainEvent = { readonly time: string; readonly node: string } & NodeEvent;

/** The drain did not succeed, so no machine but those whose outcome is `drained` is safe to delete. */
export class DrainError extends Error {
  override readonly name: string = "DrainError";
  /** It has no nodes if the drain could not begin. */
  readonly result: DrainResult;

  constructor(message: string, result: DrainResult = { nodes: [] }) {
    super(message);
    this.result = result;
  }
}

/** Each has the meaning and the default of the flag of `mooring drain` with the like name. */
export interface DrainOptions {
  /** Give these or `selector`. */
  readonly nodes?: readonly string[] | undefined;
  readonly selector?: string | undefined;
  readonly podSelector?: string | undefined;
  readonly force?: boolean | undefined;
  readonly ignoreDaemonSets?: boolean | undefined;
  readonly deleteEmptyDirData?: boolean | undefined;
  readonly ignoreLocalVolumes?: boolean | undefined;
  readonly disableEviction?: boolean | undefined;
  readonly gracePeriodSeconds?: number | undefined;
  readonly skipWaitForDeleteTimeoutSeconds?: number | undefined;
  readonly chunkSize?: number | undefined;
  readonly dryRun?: "none" | "client" | "server" | undefined;
  readonly timeoutMs?: number | undefined;
  readonly maxMoves?: number | undefined;
  readonly waitFor?: "detached" | "attached" | "ready" | undefined;
  readonly replacementTimeoutMs?: number | undefined;
  readonly deadlineMs?: number | undefined;
  readonly waitOnly?: boolean | undefined;
  readonly ignoreNotFound?: boolean | undefined;
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
  /** With its SDK's standard credentials and settings. */
  readonly cloud?: { readonly name: CloudName; readonly clusterId: string } | undefined;
  /** Stops evicting and waiting. Nothing is undone, and another call carries on. */
  readonly signal?: AbortSignal | undefined;
  /** If it throws, the drain stops and rejects with that error. */
  readonly onEvent?: ((event: DrainEvent) => void) | undefined;
}
