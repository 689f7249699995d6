import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { hostname } from "node:os";
import { SERVICE_ACCOUNT_FOLDER } from "../../adapters/kube/http/service-account.ts";
import type { ProviderSettings } from "../../adapters/providers.ts";
import {
  ATTACHER_DEFAULTS,
  CONTROLLER_DEFAULTS,
  type ElectionOptions,
  GUARD_DEFAULTS,
  type RunOptions,
} from "../../controller/process/options.ts";
import { UsageError } from "../../util/usage-error.ts";
import { providerSettings } from "../shared/cloud-flags.ts";
import { isNamespace, type ListenAddress } from "../shared/values.ts";
import {
  type AttacherFlags,
  type ControllerFlags,
  DEFAULT_BURST,
  DEFAULT_METRICS_PATH,
  showDuration,
} from "./flags.ts";
import { type GuardFlags, scopeOf } from "./guard-flags.ts";

/** A command line of `controller`, `attacher` or `guard`, checked and with its defaults filled in. */
export interface Settings {
  readonly run: RunOptions;
  readonly csiAddresses: readonly string[];
  readonly provider?: ProviderSettings | undefined;
  readonly nativeAttach?: boolean | undefined;
  readonly maxEntries: number;
  readonly kubeconfig: string | undefined;
  readonly context: string | undefined;
  readonly http: { readonly address: ListenAddress; readonly metricsPath: string } | undefined;
  readonly debug: boolean;
}

type Flags = ControllerFlags | AttacherFlags | GuardFlags;

const DEBUG_VERBOSITY = 4;
/** client-go's margin, so that timings which suit external-attacher suit mooring and the reverse. */
const RETRY_JITTER = 1.2;

export function controllerSettings(flags: ControllerFlags, env: NodeJS.ProcessEnv): Settings {
  const own = { forceDetachAfterMs: flags.forceDetachAfter, neverForceDetachDrivers: flags.neverForceDetach ?? [] };
  const { nativeAttach, cloud } = flags;
  if (nativeAttach && cloud !== "aws" && cloud !== "gce")
    throw new UsageError("--native-attach needs --cloud aws or gce");
  return { ...clusterWideSettings(flags, { ...CONTROLLER_DEFAULTS, ...own }, env), nativeAttach };
}

export function guardSettings(flags: GuardFlags, env: NodeJS.ProcessEnv): Settings {
  return clusterWideSettings(
    flags,
    { ...GUARD_DEFAULTS, ...scopeOf(flags), ...(flags.dryRun && { repairs: [] }) },
    env,
  );
}

function clusterWideSettings(flags: ControllerFlags | GuardFlags, base: RunOptions, env: NodeJS.ProcessEnv): Settings {
  const { retryIntervalStart: start, retryIntervalMax: max } = flags;
  if (start > max) {
    throw new UsageError(
      `--retry-interval-start (${showDuration(start)}) is over --retry-interval-max (${showDuration(max)}); raise that too`,
    );
  }
  const { freeOrphans = false, maxFailoversPerMinute, pauseConfigmap: pauseConfigMap } = flags;
  return {
    ...sharedSettings(flags, { ...base, freeOrphans, maxFailoversPerMinute, pauseConfigMap }, election(flags, {}, env)),
    provider: providerSettings(flags),
    csiAddresses: flags.csiAddress ?? [],
    http: flags.httpEndpoint ? { address: flags.httpEndpoint, metricsPath: DEFAULT_METRICS_PATH } : undefined,
  };
}

export function attacherSettings(flags: AttacherFlags, env: NodeJS.ProcessEnv): Settings {
  if (flags.httpEndpoint && flags.metricsAddress) {
    throw new UsageError("--http-endpoint and --metrics-address are two names for one thing; give only the first");
  }
  const address = flags.httpEndpoint || flags.metricsAddress;
  return {
    ...sharedSettings(flags, ATTACHER_DEFAULTS, election(flags, flags.leaderElectionLabels ?? {}, env)),
    csiAddresses: [flags.csiAddress],
    http: address ? { address, metricsPath: flags.metricsPath } : undefined,
  };
}

function sharedSettings(
  flags: Flags,
  base: RunOptions,
  election: ElectionOptions | undefined,
): Omit<Settings, "csiAddresses" | "http"> {
  const { kubeApiQps: perSecond = 0 } = flags;
  return {
    run: {
      ...base,
      defaultFsType: flags.defaultFstype ?? base.defaultFsType,
      callTimeoutMs: flags.timeout,
      maxCallsInFlight: flags.workerThreads ?? base.maxCallsInFlight,
      retryStartMs: Math.min(flags.retryIntervalStart, flags.retryIntervalMax),
      retryMaxMs: flags.retryIntervalMax,
      listingPeriodMs: flags.reconcileSync,
      driversListingExtraNodes: flags.listingNamesExtraNodes,
      rateLimit: perSecond > 0 ? { perSecond, burst: flags.kubeApiBurst || DEFAULT_BURST } : undefined,
      election,
    },
    maxEntries: flags.maxEntries,
    kubeconfig: flags.kubeconfig,
    context: flags.context,
    debug: flags.v >= DEBUG_VERBOSITY,
  };
}

function election(
  flags: Flags,
  labels: Readonly<Record<string, string>>,
  env: NodeJS.ProcessEnv,
): ElectionOptions | undefined {
  if (!flags.leaderElection) return undefined;
  const leaseDurationMs = flags.leaderElectionLeaseDuration;
  const renewDeadlineMs = flags.leaderElectionRenewDeadline;
  const retryPeriodMs = flags.leaderElectionRetryPeriod;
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
    namespace: flags.leaderElectionNamespace || ownNamespace(env),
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
