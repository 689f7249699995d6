import { ApiClient } from "../../adapters/kube/client.ts";
import { ClusterApi } from "../../adapters/kube/cluster-api.ts";
import { FreshStarts, type Start } from "../../adapters/kube/fresh-starts.ts";
import { ListWatch } from "../../adapters/kube/list-watch.ts";
import { type Mirrors, mirrorInto } from "../../adapters/kube/mirrors.ts";
import { failoverAdvice } from "../../core/evidence/clouds/detect.ts";
import { shutdownTaintCoverage } from "../../core/evidence/shutdown-taint.ts";
import { Cluster } from "../../core/facts/cluster.ts";
import { countVolumes, type VolumeCount } from "../../core/facts/counts.ts";
import type { Log } from "../../util/log.ts";
import { sha256 } from "../../util/sha256.ts";
import { sleep, Timers } from "../../util/timers.ts";
import { Engine } from "../loop/engine.ts";
import { FailoverGate } from "../loop/failover-gate.ts";
import type { PendingRepairs } from "../loop/pending-repairs.ts";
import { Surveyor } from "../observe/surveyor.ts";
import { DriverLink } from "../perform/driver-link.ts";
import { readTimeoutMs } from "../perform/timeouts.ts";
import type { OpenFinding } from "../ports/telemetry.ts";
import { DrainHolder } from "./drain-holder.ts";
import { LateLeaseWatch } from "./late-lease-watch.ts";
import { Leadership } from "./leadership.ts";
import { LifecycleWatch } from "./lifecycle-watch.ts";
import type { Ending, Environment, Running, RunOptions, Status } from "./options.ts";
import { OtherControllerWatch } from "./other-controller-watch.ts";
import { PauseWatch } from "./pause-watch.ts";
import { ATTACHER_RESOURCES, CONTROLLER_RESOURCES, failoverPermissions, NODE_LEASES, review } from "./permissions.ts";
import type { WatchParts } from "./watch-parts.ts";

/** Together these stay well inside a pod's default 30 s of grace. */
const DRAIN_MS = 3_000;
const EVENTS_MS = 1_000;
const RELEASE_MS = 3_000;

/** With its list of images, a Node is the largest object that we parse whole. */
const NODES_PER_PAGE = 150;

/** Starts a controller, an attacher or a guard. */
export function run(options: RunOptions, environment: Environment): Running {
  let settle: (ending: Ending) => void = () => undefined;
  const ended = new Promise<Ending>((resolve) => {
    settle = resolve;
  });
  // A restore of etcd makes us forget the cluster, but not what we have done to it.
  const gate = new FailoverGate(options.maxFailoversPerMinute);
  const starts = new FreshStarts(environment, (start) => new Process(options, environment, start, gate, settle));
  return {
    ended,
    stop: () => starts.current.stop(),
    status: () => starts.current.status(),
    findings: () => starts.current.findings(),
    pendingRepairs: () => starts.current.pendingRepairs(),
    reconsider: () => starts.current.reconsider(),
    volumeCounts: () => starts.current.volumeCounts(),
  };
}

/** Closing the connections fails whatever was using them, and those failures are no news. */
function silencedWhen(isSilent: () => boolean, log: Log): Log {
  const at =
    (level: keyof Log): Log[keyof Log] =>
    (fields, message) => {
      if (!isSilent()) log[level](fields, message);
    };
  return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
}

/** Wires the parts together, and takes them through standby, first lists, action and shutdown. */
class Process implements Omit<Running, "ended"> {
  readonly #relapse: Start["relapse"];
  readonly #options: RunOptions;
  readonly #environment: Environment;
  readonly #clock: Timers;
  readonly #cluster = new Cluster(sha256);
  readonly #client: ApiClient;
  readonly #mirrors: Mirrors;
  readonly #port: ClusterApi;
  readonly #engine: Engine;
  readonly #links: readonly DriverLink[];
  readonly #leadership: Leadership;
  readonly #otherControllers: OtherControllerWatch;
  /** The drivers whose present state the engine has been told. */
  readonly #served = new Set<DriverLink>();
  #lifecycle: LifecycleWatch | undefined;
  #pause: PauseWatch | undefined;
  #lateLeases: LateLeaseWatch | undefined;
  #drainHolder: DrainHolder | undefined;
  #surveyor: Surveyor | undefined;
  #watches: ListWatch[] = [];
  #stage: "waiting" | "syncing" | "synced" | "stopping" | "ended" = "waiting";
  /** It stays true into `stopping`, until the steps in flight have had their moment. */
  #mayStillAct = true;
  readonly #settle: (ending: Ending) => void;

  constructor(
    options: RunOptions,
    environment: Environment,
    start: Start,
    gate: FailoverGate,
    settle: (ending: Ending) => void,
  ) {
    const { random, telemetry } = environment;
    const log = silencedWhen(() => !this.#mayStillAct, environment.log);
    const clock = new Timers(environment.clock);
    const cluster = this.#cluster;
    const mayAct = (): boolean => this.#mayStillAct && this.#leadership.isSound;
    const client = new ApiClient({
      transport: start.api,
      clock,
      random,
      rateLimit: options.rateLimit,
      mayWrite: mayAct,
      restored: (evidence) => (this.#isShuttingDown ? this.#end({ reason: "stopped" }) : start.restored(evidence)),
    });
    this.#options = options;
    this.#environment = { ...environment, log };
    this.#clock = clock;
    this.#client = client;
    this.#settle = settle;
    this.#relapse = start.relapse;
    this.#otherControllers = new OtherControllerWatch(clock, log, () => this.#advance());
    this.#mirrors = mirrorInto(cluster, {
      selectsNode: options.selectsNode,
      keepsTopology: options.powerOffAfterMs !== undefined || options.followsLifecycle,
      keepsLifecycle: options.followsLifecycle,
      nowMs: () => client.time.nowMs(),
      changed: () => this.#engine.wake(),
      heard: (nodeName) => {
        this.#engine.heard(nodeName);
        this.#lateLeases?.heard(nodeName);
      },
      nodeChanged: (before, after) => {
        this.#drainHolder?.changedOn(after.key);
        if (options.mode === "controller" && !port.entries.explains(after))
          this.#otherControllers.inspect(before, after);
      },
    });
    const port = new ClusterApi({ client, cluster, mirrors: this.#mirrors, clock, log });
    this.#port = port;
    this.#links = environment.drivers.map(
      (driver) => new DriverLink(driver, clock, log, readTimeoutMs(options.callTimeoutMs)),
    );
    this.#engine = new Engine({
      ...options,
      ...{ cluster, port, clock, log, random, telemetry, sha256, mayAct, gate },
      policy: options,
      provider: environment.provider,
      whenSure: (withinMs) => client.restores.whenSure(withinMs),
      driverCount: this.#links.length,
      nowMs: () => client.time.nowMs(),
    });
    this.#leadership = new Leadership(options, {
      client,
      clock,
      log,
      gained: () => this.#advance(),
      ended: (end) => this.#end(end),
    });
    this.#leadership.start();
    for (const link of this.#links)
      void link.watch(() => this.#driverChanged(link)).then((message) => this.#fail(message));
    this.#advance();
  }

  stop(): void {
    if (this.#isShuttingDown) return;
    this.#stage = "stopping";
    this.#advance();
    void this.#windDown();
  }

  /** Stops dead, and leaves the connections and the Leases to whoever comes next. */
  abandon(): void {
    this.#stage = "ended";
    this.#mayStillAct = false;
    this.#engine.setActive(false);
    this.#clock.cancelAll();
  }

  status(): Status {
    const leaseHealthy = this.#leadership.isSound;
    if (this.#isShuttingDown) return { phase: "ended", notReady: ["shutting down"], leaseHealthy };
    const notReady = [
      ...[this.#otherControllers, ...this.#links, ...this.#watches].flatMap(({ problem }) => problem ?? []),
      ...this.#leadership.problems(),
      ...(this.#stage === "syncing" && this.#relapse ? [this.#relapse.problem] : []),
      ...(this.#stage === "syncing" ? ["the first lists are not complete"] : []),
    ];
    if (this.#stage === "syncing") return { phase: "syncing", notReady, leaseHealthy };
    if (this.#stage === "synced")
      return {
        phase: this.#isPaused ? "paused" : "active",
        notReady,
        leaseHealthy,
        holds: this.#engine.holdStatus(),
        coverage: this.#surveyor?.status,
      };
    return { phase: notReady.length === 0 ? "standby" : "starting", notReady, leaseHealthy };
  }

  findings(): readonly OpenFinding[] {
    return [...this.#engine.findings(), ...(this.#lifecycle?.findings() ?? [])];
  }

  pendingRepairs(): PendingRepairs {
    const pendingRepairs = this.#engine.pendingRepairs();
    return this.#stage === "synced" ? pendingRepairs : { ...pendingRepairs, isBusy: true };
  }

  reconsider(): void {
    this.#engine.reconsider();
  }

  volumeCounts(): readonly VolumeCount[] {
    return this.#stage === "synced" ? countVolumes(this.#cluster) : [];
  }

  #driverChanged(link: DriverLink): void {
    const { name } = link;
    if (name === undefined) return;
    const other = this.#links.find((candidate) => candidate !== link && candidate.name === name);
    if (other) {
      this.#fail(
        `${other.port.address} and ${link.port.address} both serve ${name}; give --csi-address once for each driver`,
      );
      return;
    }
    this.#leadership.contendForDriver(name);
    this.#served.delete(link);
    this.#advance();
  }

  /** Does whatever has become possible. */
  #advance(): void {
    // Lists begin only after the election, so that they show everything that the last leader did.
    if (this.#stage === "waiting" && this.#leadership.leads) void this.#sync();
    for (const link of this.#stage === "synced" ? this.#links : []) {
      if (link.name === undefined || this.#served.has(link) || !this.#leadership.mayServe(link.name)) continue;
      this.#served.add(link);
      this.#engine.serve(link.name, link);
    }
    this.#engine.setActive(this.#isActive);
  }

  get #isActive(): boolean {
    return this.#stage === "synced" && !this.#isPaused;
  }

  get #isShuttingDown(): boolean {
    return this.#stage === "stopping" || this.#stage === "ended";
  }

  get #isPaused(): boolean {
    return this.#otherControllers.problem !== undefined || this.#pause?.isPaused === true;
  }

  async #sync(): Promise<void> {
    const { log, random, provider } = this.#environment;
    const { mode, pauseConfigMap, followsLifecycle, holdDrains, surveys, pass } = this.#options;
    const parts: WatchParts = {
      client: this.#client,
      clock: this.#clock,
      random,
      log,
      cluster: this.#cluster,
      mirrors: this.#mirrors,
      policy: this.#options,
      isActive: () => this.#isActive,
      tell: (notice) => this.#port.tell(notice),
    };
    this.#stage = "syncing";
    if (this.#relapse) await sleep(this.#clock, this.#relapse.restMs);
    this.#watches = (mode === "attacher" ? ATTACHER_RESOURCES : CONTROLLER_RESOURCES).map((resource) => {
      const query = resource === "pods" && !followsLifecycle ? { fieldSelector: "spec.nodeName!=" } : undefined;
      const pageSize = resource === "nodes" ? NODES_PER_PAGE : undefined;
      return new ListWatch({ ...parts, pageSize }, { resource, query }, this.#mirrors[resource]);
    });
    if (provider) this.#watches.push(new ListWatch(parts, NODE_LEASES, this.#mirrors.leases));
    this.#pause = pauseConfigMap && new PauseWatch(parts, pauseConfigMap, () => this.#advance());
    if (this.#pause) this.#watches.push(this.#pause.watch);
    for (const watch of this.#watches) void watch.run().then((message) => this.#fail(message));
    await Promise.all(this.#watches.map((watch) => watch.synced));
    await this.#client.restores.whenSure();
    if (this.#stage !== "syncing") return;
    if (mode === "controller") void this.#otherControllers.watchEvents(parts);
    this.#stage = "synced";
    log.info({ mode }, "active");
    if (!provider && !pass) this.#failOverUnaided(parts);
    this.#drainHolder = holdDrains && new DrainHolder(holdDrains, parts);
    void this.#drainHolder?.run();
    this.#advance();
    if (surveys) this.#survey(parts);
    if (followsLifecycle)
      this.#lifecycle = new LifecycleWatch({ ...parts, ofAttachments: () => this.#engine.findings() });
    void this.#lifecycle?.run();
  }

  #survey(parts: WatchParts): void {
    const options = this.#options;
    const { provider } = this.#environment;
    this.#surveyor = new Surveyor({
      ...parts,
      provider,
      nowMs: () => this.#client.time.nowMs(),
      periodMs: options.listingPeriodMs,
      timeoutMs: readTimeoutMs(options.callTimeoutMs),
      access: () =>
        review(this.#client, failoverPermissions(options, provider ?? shutdownTaintCoverage(this.#cluster))),
      isPaused: () => this.#isPaused,
    });
    void this.#surveyor.run();
  }

  /** With no provider, some clouds' shutdown taints stand in for one, and for other clouds the log names the flags. */
  #failOverUnaided(parts: WatchParts): void {
    this.#lateLeases = new LateLeaseWatch({
      ...parts,
      synced: (watch) => {
        this.#watches.push(watch);
        this.#engine.useShutdownTaints();
      },
      failed: (message) => this.#fail(message),
    });
    const advice = failoverAdvice([...this.#cluster.nodes()].map(({ machine }) => machine.providerId));
    if (advice) parts.log.warn({}, `failover is off. ${advice}`);
  }

  async #windDown(): Promise<void> {
    await Promise.race([this.#engine.drained(), sleep(this.#clock, DRAIN_MS)]);
    await Promise.race([this.#port.told(), sleep(this.#clock, EVENTS_MS)]);
    this.#mayStillAct = false;
    for (const driver of this.#environment.drivers) driver.close();
    // A successor must not begin while a write of ours can still land, so then the Leases are left to run out.
    if (!this.#client.hasUnsettledWrites)
      await Promise.race([this.#leadership.release(), sleep(this.#clock, RELEASE_MS)]);
    this.#end({ reason: "stopped" });
  }

  #fail(message: string): void {
    this.#end({ reason: "misconfigured", message });
  }

  #end(ending: Ending): void {
    if (this.#stage === "ended") return;
    const wasStopping = this.#stage === "stopping";
    this.abandon();
    this.#environment.api.close();
    this.#environment.provider?.close();
    for (const driver of this.#environment.drivers) driver.close();
    this.#settle(wasStopping ? { reason: "stopped" } : ending);
  }
}
