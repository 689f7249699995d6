import type { ElectionOptions } from "../../adapters/kube/lease.ts";
import type { ApiTransport, ObjectName } from "../../adapters/kube/transport.ts";
import type { Policy } from "../../core/attachment/placement.ts";
import { REPAIRS } from "../../core/attachment/repairs.ts";
import type { VolumeCount } from "../../core/facts/counts.ts";
import type { Clock, Random } from "../../util/clock.ts";
import type { Log } from "../../util/log.ts";
import type { PendingRepairs } from "../loop/pending-repairs.ts";
import type { CoverageStatus } from "../observe/surveyor.ts";
import { SHORT_CALL_MS } from "../perform/timeouts.ts";
import type { Provider, StorageDriver } from "../ports/storage.ts";
import type { HoldStatus, OpenFinding, Telemetry } from "../ports/telemetry.ts";
import type { DrainHoldOptions } from "./drain-holder.ts";

export interface RunOptions extends Policy {
  /** Undefined leaves it to the kind of call. */
  readonly callTimeoutMs: number | undefined;
  /** For each driver. */
  readonly maxCallsInFlight: number;
  readonly retryStartMs: number;
  readonly retryMaxMs: number;
  /** How often the provider, or a driver that lists its attachments, is swept. */
  readonly listingPeriodMs: number;
  /** Terminated machines do not count. */
  readonly maxFailoversPerMinute: number;
  readonly rateLimit: { readonly perSecond: number; readonly burst: number } | undefined;
  readonly election: ElectionOptions | undefined;
  /** Keeps asking whether each node's volumes would move, for `Status.coverage`. */
  readonly surveys?: boolean | undefined;
  /** Nothing is done while this ConfigMap exists. */
  readonly pauseConfigMap?: ObjectName | undefined;
  /** It also gives findings about the steps before and after an attach. Its transport must keep what those read. */
  readonly followsLifecycle?: boolean | undefined;
  readonly holdDrains?: DrainHoldOptions | undefined;
}

export const CONTROLLER_DEFAULTS: RunOptions = {
  mode: "controller",
  forceDetachAfterMs: Number.POSITIVE_INFINITY,
  neverForceDetachDrivers: [],
  defaultFsType: "",
  callTimeoutMs: undefined,
  maxCallsInFlight: 100,
  retryStartMs: 500,
  retryMaxMs: 30_000,
  listingPeriodMs: 30_000,
  freeOrphans: false,
  maxFailoversPerMinute: 20,
  repairs: REPAIRS,
  danglingAfterMs: 60_000,
  onlyDrivers: undefined,
  selectsNode: undefined,
  rateLimit: undefined,
  election: undefined,
};

/** The same as external-attacher's, except that there is no rate limit. */
export const ATTACHER_DEFAULTS: RunOptions = {
  ...CONTROLLER_DEFAULTS,
  mode: "attacher",
  callTimeoutMs: SHORT_CALL_MS,
  maxCallsInFlight: 10,
  retryStartMs: 1_000,
  retryMaxMs: 300_000,
  listingPeriodMs: 60_000,
};

export const GUARD_DEFAULTS: RunOptions = { ...CONTROLLER_DEFAULTS, mode: "guard" };

/** Everything that is not pure. The command line passes the real things and the simulator its own. */
export interface Environment {
  readonly clock: Clock;
  readonly random: Random;
  readonly api: ApiTransport;
  readonly drivers: readonly StorageDriver[];
  readonly provider?: Provider | undefined;
  readonly log: Log;
  readonly telemetry: Telemetry;
}

export type Ending =
  | { readonly reason: "stopped" }
  /** The message is one line that names the cause and the next step. */
  | { readonly reason: "lease-lost" | "misconfigured"; readonly message: string };

export interface Status {
  /** Only `active` acts. `paused` is by a person's wish, or because another controller was seen at work. */
  readonly phase: "starting" | "standby" | "syncing" | "active" | "paused" | "ended";
  /** Why it cannot do all of its job now, one line each. Empty when ready, which a healthy standby is. */
  readonly notReady: readonly string[];
  /** False when it believes that it leads but its Lease is past renewal. */
  readonly leaseHealthy: boolean;
  /** Only from the leader among guards that hold disks, once it has checked. */
  readonly holds?: HoldStatus | undefined;
  /** Only from a leader that surveys, once it has. */
  readonly coverage?: CoverageStatus | undefined;
}

export interface Running {
  /** Settles once, after the transport and drivers are closed and every timer is cancelled. Never rejects. */
  readonly ended: Promise<Ending>;
  /** Starts nothing new, gives what is in flight a moment, hands back its Leases and ends. */
  stop(): void;
  status(): Status;
  findings(): readonly OpenFinding[];
  /** Empty but for a guard that runs for one pass. */
  pendingRepairs(): PendingRepairs;
  /** Decides everything again, after a change in what is permitted. */
  reconsider(): void;
  volumeCounts(): readonly VolumeCount[];
}
