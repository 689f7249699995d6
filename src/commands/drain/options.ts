import type { DrainEvent } from "./events.ts";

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
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
  /** With its SDK's standard credentials and settings. */
  readonly cloud?: { readonly name: "aws" | "gce" | "azure"; readonly clusterId: string } | undefined;
  /** Stops evicting and waiting. Nothing is undone, and another call carries on. */
  readonly signal?: AbortSignal | undefined;
  /** If it throws, the drain stops and rejects with that error. */
  readonly onEvent?: ((event: DrainEvent) => void) | undefined;
}
