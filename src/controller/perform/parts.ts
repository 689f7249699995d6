import type { Policy } from "../../core/attachment/placement.ts";
import type { Cluster } from "../../core/facts/cluster.ts";
import type { Sha256 } from "../../core/volumes/names.ts";
import type { Clock, Random } from "../../util/clock.ts";
import type { Log } from "../../util/log.ts";
import type { ClusterPort } from "../ports/cluster.ts";
import type { Provider } from "../ports/storage.ts";
import type { Telemetry } from "../ports/telemetry.ts";

/** What a process gives to the engine, and the engine to everything that carries out its decisions. */
export interface Parts {
  readonly cluster: Cluster;
  readonly policy: Policy;
  readonly port: ClusterPort;
  readonly provider: Provider | undefined;
  readonly clock: Clock;
  /** The API server's time. */
  readonly nowMs: () => number;
  readonly random: Random;
  readonly sha256: Sha256;
  readonly log: Log;
  readonly telemetry: Telemetry;
  readonly callTimeoutMs: number | undefined;
  readonly retryStartMs: number;
  readonly retryMaxMs: number;
  /** Ask just before each call, since the Lease can run out at any moment. */
  readonly mayAct: () => boolean;
  /** Undefined if a restore of etcd has been ruled out lately, or else what to wait for. */
  readonly whenSure: (withinMs?: number) => Promise<void> | undefined;
}
