// The agent that stays on a node: it looks, publishes, and repairs if it may.

import { ApiClient } from "../../adapters/kube/client.ts";
import { EventPoster } from "../../adapters/kube/events.ts";
import { FreshStarts, type Start } from "../../adapters/kube/fresh-starts.ts";
import type { ApiTransport, ObjectName } from "../../adapters/kube/transport.ts";
import { type Host, HostError } from "../../adapters/linux/host.ts";
import type { OpenFinding } from "../../controller/ports/telemetry.ts";
import type { NodeFacts } from "../../core/facts/objects.ts";
import type { Notice } from "../../core/findings/notices.ts";
import type { Clock, Random } from "../../util/clock.ts";
import type { Log } from "../../util/log.ts";
import { Nap, sleep, Timers } from "../../util/timers.ts";
import type { RateLimit } from "../../util/token-bucket.ts";
import { type DesiredState, DesiredStateReader, UnreadError } from "./desired-state.ts";
import { IdleDisks } from "./idle-disks.ts";
import { type AgedFault, findingOf, type Inspection, Inspector, type NodeFinding } from "./inspector.ts";
import { publish } from "./publisher.ts";
import { type FixReport, Repairer } from "./repairer.ts";

export interface AgentOptions {
  readonly nodeName: string;
  readonly repair: boolean;
  /** Nothing is repaired while this ConfigMap exists. */
  readonly pauseConfigMap?: ObjectName | undefined;
  readonly rateLimit?: RateLimit | undefined;
}

export interface AgentWorld {
  readonly host: Host;
  readonly api: ApiTransport;
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Log;
  readonly repaired?: ((report: FixReport) => void) | undefined;
}

const POLL_MS = 1_000;
const SOONEST_MS = 100;
const UNSETTLED_MS = 10_000;
const CALM_MS = 30_000;
/** Longer than any request or unmount may take. */
const STALLED_MS = 300_000;

export class Agent {
  readonly #starts: FreshStarts<AgentLoop>;
  #run: (loop: AgentLoop) => void = () => undefined;

  constructor(options: AgentOptions, world: AgentWorld) {
    this.#starts = new FreshStarts(world, (start) => {
      const loop = new AgentLoop(options, world, start);
      this.#run(loop);
      return loop;
    });
  }

  /** A new one takes over after a restore of etcd. */
  get loop(): AgentLoop {
    return this.#starts.current;
  }

  /** Ends, with the reason, only if the API server denies it access from the start. */
  run(): Promise<string> {
    return new Promise((resolve, reject) => {
      this.#run = (loop): void => void loop.run().then(resolve, reject);
      this.#run(this.#starts.current);
    });
  }

  /** The report stays on the Node, so that no mounted disk looks free while the agent is upgraded. */
  stop(): void {
    this.#starts.current.abandon();
  }
}

class AgentLoop {
  /** Why it cannot do all of its job now, one line each. */
  problems: readonly string[] = ["starting"];
  readonly #start: Start;
  readonly #options: AgentOptions;
  readonly #world: AgentWorld;
  readonly #clock: Timers;
  readonly #client: ApiClient;
  readonly #reader: DesiredStateReader;
  readonly #inspector: Inspector;
  readonly #repairer: Repairer;
  readonly #idle: IdleDisks;
  readonly #events: EventPoster;
  readonly #nap: Nap;
  #open = new Map<string, NodeFinding & OpenFinding>();
  #changedAtMs = 0;
  #turnedAtMs: number | undefined;
  #isDue = true;
  #isStopped = false;

  constructor(options: AgentOptions, world: AgentWorld, start: Start) {
    const { host, random, log } = world;
    this.#start = start;
    const clock = new Timers(world.clock);
    this.#options = options;
    this.#world = world;
    this.#clock = clock;
    this.#nap = new Nap(clock);
    this.#client = new ApiClient({
      transport: start.api,
      restored: (evidence) => this.#isStopped || start.restored(evidence),
      clock,
      random,
      rateLimit: options.rateLimit,
      mayWrite: () => !this.#isStopped,
    });
    this.#reader = new DesiredStateReader({ client: this.#client, clock, random, log }, options.nodeName, () =>
      this.#wake(),
    );
    this.#inspector = new Inspector(host, clock, options.nodeName);
    this.#repairer = new Repairer({ ...options, host, clock, reader: this.#reader, inspector: this.#inspector });
    this.#idle = new IdleDisks(host);
    this.#events = new EventPoster(this.#client, clock, log);
  }

  get isStalled(): boolean {
    return this.#clock.monotonicMs() - (this.#turnedAtMs ?? Number.POSITIVE_INFINITY) > STALLED_MS;
  }

  findings(): readonly OpenFinding[] {
    return [...this.#open.values()];
  }

  async run(): Promise<string> {
    const { relapse } = this.#start;
    if (relapse) {
      this.problems = [relapse.problem];
      await sleep(this.#clock, relapse.restMs);
    }
    const { synced, denied } = this.#reader.watch();
    return Promise.race([denied, synced.then(() => this.#loop())]);
  }

  abandon(): void {
    this.#isStopped = true;
    this.#clock.cancelAll();
  }

  #wake(): void {
    this.#isDue = true;
    this.#changedAtMs = this.#clock.monotonicMs();
    this.#nap.interrupt();
  }

  async #loop(): Promise<never> {
    for (;;) {
      this.#isDue = false;
      this.#turnedAtMs = this.#clock.monotonicMs();
      const problems: string[] = [];
      const isCalm = await this.#turn(problems).catch((error) => noteProblem(error, problems));
      for (const problem of problems) if (!this.problems.includes(problem)) this.#world.log.warn({}, problem);
      this.problems = [...new Set(problems)];
      await this.#rest(isCalm === true && problems.length === 0);
    }
  }

  /** Waits for a change. While something is wrong it also looks again after half the time since the last change. */
  async #rest(isCalm: boolean): Promise<void> {
    const beganMs = this.#clock.monotonicMs();
    const dueAtMs = beganMs + (isCalm ? CALM_MS : Math.min(UNSETTLED_MS, (beganMs - this.#changedAtMs) / 2));
    await sleep(this.#clock, SOONEST_MS);
    while (!this.#isDue && this.#clock.monotonicMs() < dueAtMs) {
      await this.#nap.take(Math.min(POLL_MS, dueAtMs - this.#clock.monotonicMs()));
      if (this.#world.host.haveMountsChanged()) this.#wake();
    }
  }

  /** Gives whether all is well. */
  async #turn(problems: string[]): Promise<boolean> {
    const desired: DesiredState | undefined = await this.#reader
      .watched(this.#inspector.questions)
      .catch((error) => noteProblem(error, problems));
    const { node } = this.#reader;
    const inspection = this.#inspector.inspect(node, desired);
    const lasting = inspection.faults.filter(({ ageMs, quietMs }) => ageMs >= quietMs);
    this.#updateFindings(lasting, node);
    const problem = node && (await this.#publish(node, inspection));
    if (problem) problems.push(problem);
    for (const fault of this.#options.repair && node && desired ? lasting : []) await this.#repair(fault, node);
    // A probe holds a mount open, which would make an unmount in progress fail as busy.
    if (lasting.length === inspection.faults.length) void this.#inspector.probe();
    return inspection.faults.length === 0;
  }

  #publish(node: NodeFacts, { state, mounted, traces, isComplete }: Inspection): Promise<string | undefined> {
    const nowMs = this.#client.time.nowMs();
    const troubles = [...this.#open.values()].map(({ code, volume, summary, evidence, remedy, ageMs }) => ({
      code,
      volume,
      summary,
      evidence,
      remedy,
      sinceMs: nowMs - ageMs,
    }));
    const idle = this.#idle.serials(state, node, this.#clock.monotonicMs());
    // After a restart the ID names one run of the kubelet only once the controller has marked the Node again.
    const kubelet = isComplete && (node.kubelet.isMarked || node.kubelet.restarts === 0) ? node.kubelet.id : undefined;
    const facts = { bootId: state.bootId, kubelet, mounted, traces, idle, troubles };
    return publish(this.#client, this.#reader.nodes, node, facts);
  }

  #updateFindings(lasting: readonly AgedFault[], node: NodeFacts | undefined): void {
    const { log } = this.#world;
    const before = this.#open;
    this.#open = new Map(
      lasting.map((one) => [`${one.key} ${one.code}`, { ...findingOf(one, this.#options.nodeName), ageMs: one.ageMs }]),
    );
    for (const [key, { code, volume }] of before)
      if (!this.#open.has(key)) log.info({ code, volume }, "finding closed");
    for (const [key, { ageMs, ...finding }] of this.#open) {
      if (before.has(key)) continue;
      log.warn({ ...finding }, "finding");
      const { code, summary, evidence, remedy } = finding;
      const message = `${code}: ${summary} (${evidence[0]}) ${remedy}`;
      this.#postEvent({ type: "Warning", reason: "VolumeStuck", message }, node);
    }
  }

  async #repair(fault: AgedFault, node: NodeFacts | undefined): Promise<void> {
    const report = await this.#repairer.repair(fault);
    if (!report) return;
    const { log, repaired } = this.#world;
    repaired?.(report);
    if (report.error !== undefined) return log.warn({ ...report }, "repair failed");
    log.info({ ...report }, "repaired");
    const message = `${report.code}: ${report.description}`;
    this.#postEvent({ type: "Normal", reason: "MooringRepair", message, volumes: [report.volume] }, node);
    this.#wake();
  }

  #postEvent(notice: Pick<Notice, "type" | "reason" | "message" | "volumes">, node: NodeFacts | undefined): void {
    if (node) this.#events.post({ ...notice, about: { kind: "Node", key: node.key, uid: node.uid }, topic: "" });
  }
}

function noteProblem(error: unknown, problems: string[]): undefined {
  if (!(error instanceof UnreadError || error instanceof HostError)) throw error;
  problems.push(error.message);
  return undefined;
}
