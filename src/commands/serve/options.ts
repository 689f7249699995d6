// Checks the flags of `controller`, `attacher` and `guard` against each other, and turns them into `RunOptions`.

import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { hostname } from "node:os";
import { SERVICE_ACCOUNT_FOLDER } from "../../adapters/kube/http/kubeconfig.ts";
import type { ElectionOptions } from "../../adapters/kube/lease.ts";
import type { DrainHoldOptions } from "../../controller/process/drain-holder.ts";
import {
  ATTACHER_DEFAULTS,
  CONTROLLER_DEFAULTS,
  GUARD_DEFAULTS,
  type RunOptions,
} from "../../controller/process/options.ts";
import { DEFAULT_HOLD_LIMIT_MS } from "../../core/drains/hold.ts";
import { SHORTEST_POWER_OFF_AFTER_MS } from "../../core/power-off/rule.ts";
import { UsageError } from "../../util/usage-error.ts";
import { DEFAULT_BURST } from "../shared/flags.ts";
import { isNamespace, showDuration } from "../shared/values.ts";
import type { ServeFlags } from "./flags.ts";

const DEFAULTS = { controller: CONTROLLER_DEFAULTS, attacher: ATTACHER_DEFAULTS, guard: GUARD_DEFAULTS };
/** client-go's margin, so that timings which suit external-attacher suit mooring and the reverse. */
const RETRY_JITTER = 1.2;

export function runOptions(mode: RunOptions["mode"], flags: ServeFlags, env: NodeJS.ProcessEnv): RunOptions {
  const defaults = DEFAULTS[mode];
  const { retryStartMs, retryMaxMs, kubeApiQps: perSecond = 0 } = flags;
  if (flags.nativeAttach && flags.cloudName !== "aws" && flags.cloudName !== "gce") {
    throw new UsageError("--native-attach needs --cloud aws or gce");
  }
  if (flags.httpEndpoint && flags.metricsAddress) {
    throw new UsageError("--http-endpoint and --metrics-address are two names for one thing; give only the first");
  }
  // external-attacher accepts this, so its stand-in has to.
  if (retryStartMs > retryMaxMs && mode !== "attacher") {
    throw new UsageError(
      `--retry-interval-start (${showDuration(retryStartMs)}) is over --retry-interval-max (${showDuration(retryMaxMs)}); raise that too`,
    );
  }
  return {
    ...defaults,
    callTimeoutMs: flags.callTimeoutMs,
    maxCallsInFlight: flags.workerThreads ?? defaults.maxCallsInFlight,
    defaultFsType: flags.defaultFsType ?? defaults.defaultFsType,
    retryStartMs: Math.min(retryStartMs, retryMaxMs),
    retryMaxMs,
    listingPeriodMs: flags.listingPeriodMs,
    driversListingExtraNodes: flags.listingNamesExtraNodes,
    forceDetachAfterMs: flags.forceDetachAfterMs ?? defaults.forceDetachAfterMs,
    neverForceDetachDrivers: flags.neverForceDetach ?? defaults.neverForceDetachDrivers,
    freeOrphans: flags.freeOrphans ?? defaults.freeOrphans,
    maxFailoversPerMinute: flags.maxFailoversPerMinute ?? defaults.maxFailoversPerMinute,
    powerOffAfterMs: powerOffAfterMs(flags),
    surveys: flags.httpEndpoint && mode !== "attacher" ? true : undefined,
    followsLifecycle: mode === "guard" ? true : undefined,
    pauseConfigMap: flags.pauseConfigMap,
    holdDrains: flags.holdDrains ? drainHoldOptions(flags) : undefined,
    repairs: flags.dryRun ? [] : (flags.actions ?? defaults.repairs),
    onlyDrivers: flags.onlyDrivers,
    selectsNode: flags.selectsNode,
    rateLimit: perSecond > 0 ? { perSecond, burst: flags.kubeApiBurst || DEFAULT_BURST } : undefined,
    election: flags.leaderElection ? electionOptions(flags, env) : undefined,
  };
}

function drainHoldOptions({ dryRun, holdDrainsTemplate, holdDrainsLimitMs }: ServeFlags): DrainHoldOptions {
  if (dryRun) throw new UsageError("--hold-drains makes pods, which --dry-run forbids; give only one");
  return {
    template: holdDrainsTemplate ?? { namespace: "mooring", name: "mooring-drain-hold" },
    limitMs: holdDrainsLimitMs ?? DEFAULT_HOLD_LIMIT_MS,
  };
}

function powerOffAfterMs(flags: ServeFlags): number | undefined {
  const { powerOffAfterMs: afterMs, cloudName, fenceAgent, machinesNeverSuspend, actions } = flags;
  const refuse = (need: string): never => {
    throw new UsageError(`--power-off-after ${need}`);
  };
  if (afterMs === undefined) return undefined;
  if (afterMs < SHORTEST_POWER_OFF_AFTER_MS)
    refuse(`must be ${showDuration(SHORTEST_POWER_OFF_AFTER_MS)} or more, or a mere reboot would pass for a hang`);
  if (!cloudName && !fenceAgent) refuse("needs --cloud or --fence-agent");
  if (fenceAgent && !machinesNeverSuspend) refuse("needs --machines-never-suspend, or no volume would move afterwards");
  if (actions && !actions.includes("failover")) refuse("needs failover among --actions");
  return afterMs;
}

function electionOptions(flags: ServeFlags, env: NodeJS.ProcessEnv): ElectionOptions {
  const { leaseDurationMs, renewDeadlineMs, retryPeriodMs, leaseLabels: labels = {} } = flags;
  const lease = `--leader-election-lease-duration (${showDuration(leaseDurationMs)})`;
  const renew = `--leader-election-renew-deadline (${showDuration(renewDeadlineMs)})`;
  const retry = `--leader-election-retry-period (${showDuration(retryPeriodMs)})`;
  if (retryPeriodMs < 1) throw new UsageError(`${retry} must be 1ms or more`);
  if (leaseDurationMs < 1_000) throw new UsageError(`${lease} must be 1s or more, as a Lease counts whole seconds`);
  if (leaseDurationMs <= renewDeadlineMs) throw new UsageError(`${lease} must be longer than ${renew}`);
  if (renewDeadlineMs <= RETRY_JITTER * retryPeriodMs) {
    throw new UsageError(`${renew} must be more than ${RETRY_JITTER} times ${retry}`);
  }
  return {
    namespace: flags.leaseNamespace || ownNamespace(env),
    // Two replicas on one host's network share its name.
    identity: `${hostname()}_${randomUUID()}`,
    leaseDurationMs,
    renewDeadlineMs,
    retryPeriodMs,
    labels,
  };
}

/** Where external-attacher looks, in its order: the two exclude each other only through the same Lease. */
export function ownNamespace(env: NodeJS.ProcessEnv, serviceAccountFolder: string = SERVICE_ACCOUNT_FOLDER): string {
  if (env.POD_NAMESPACE) {
    if (isNamespace(env.POD_NAMESPACE)) return env.POD_NAMESPACE;
    throw new UsageError(
      `POD_NAMESPACE (${env.POD_NAMESPACE}) is no namespace's name; pass --leader-election-namespace`,
    );
  }
  try {
    return readFileSync(`${serviceAccountFolder}/namespace`, "utf8").trim() || "default";
  } catch {
    return "default";
  }
}
