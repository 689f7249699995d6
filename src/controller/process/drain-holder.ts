import { DrainSurvey } from "../../adapters/kube/drain-survey.ts";
import { HoldPods, type NamedHoldPod } from "../../adapters/kube/hold-pods.ts";
import type { ObjectName } from "../../adapters/kube/transport.ts";
import {
  type DrainView,
  type DrainWait,
  drainWaitOf,
  patienceMs,
  planHolds,
  whyLetGo,
} from "../../core/drains/hold.ts";
import { heldOn } from "../../core/evidence/on-node.ts";
import type { PlacementFacts } from "../../core/facts/placement-facts.ts";
import { aboutNode } from "../../core/findings/notices.ts";
import { sleep } from "../../util/timers.ts";
import type { WatchParts } from "./watch-parts.ts";

export interface DrainHoldOptions {
  readonly template: ObjectName;
  /** How long a drain waits for a detach. */
  readonly limitMs: number;
}

/** Losing this only makes a wait start over. */
interface NodeState {
  readonly survey: DrainSurvey;
  surveyedAtMs: number;
  wait: DrainWait;
  waitingSinceMs: number;
  wasDraining?: boolean;
  /** No pod is made, and none removed, before these times. */
  createAtMs: number;
  removeAtMs: number;
}

const TICK_MS = 200;
const VISITS_AT_ONCE = 100;
const SWEEP_MS = 30_000;
const SURVEY_MS = 5_000;
const RETRY_MS = 5_000;
/** The wait before a new hold pod, after a kubelet has rejected one or we have stopped holding a drain. */
const REST_MS = 60_000;

/** Keeps a hold pod on each node whose disks a drain would have to wait for, and removes it once they have left. */
export class DrainHolder {
  readonly #options: DrainHoldOptions;
  readonly #parts: WatchParts;
  readonly #pods: HoldPods;
  readonly #states = new Map<string, NodeState>();
  readonly #due = new Set<string>();
  readonly #visiting = new Set<string>();
  /** The nodes with an evicted hold pod. They are visited at every tick. */
  readonly #draining = new Set<string>();
  /** The nodes where something is about to change with no change of the Node. They are visited once a second. */
  readonly #unsettled = new Set<string>();
  /** What has been logged in this sweep, so that a lasting fault is logged once a sweep and not for every node. */
  readonly #problems = new Set<string>();
  #renewAtMs = 0;

  constructor(options: DrainHoldOptions, parts: WatchParts) {
    this.#options = options;
    this.#parts = parts;
    this.#pods = new HoldPods(parts, options.template, (nodeName) => this.changedOn(nodeName));
  }

  /** It never ends, and no fault here stops the rest of the process. */
  async run(): Promise<void> {
    void this.#pods.watch.run().then((denial) => this.#warn(denial));
    await Promise.all([this.#pods.watch.synced, this.#pods.readTemplate()]);
    void this.#keepSweeping();
    for (let tick = 0; ; tick += 1) {
      await sleep(this.#parts.clock, TICK_MS);
      if (!this.#parts.isActive()) continue;
      if (tick % (1_000 / TICK_MS) === 0) for (const nodeName of this.#unsettled) this.#due.add(nodeName);
      for (const nodeName of this.#draining) void this.#visit(nodeName);
      for (const nodeName of this.#due) if (this.#visiting.size < VISITS_AT_ONCE) void this.#visit(nodeName);
    }
  }

  changedOn(nodeName: string): void {
    this.#due.add(nodeName);
    if (this.#pods.on(nodeName).some(({ state }) => state === "evicted")) this.#draining.add(nodeName);
    else this.#draining.delete(nodeName);
  }

  async #keepSweeping(): Promise<void> {
    const { cluster, clock } = this.#parts;
    for (;;) {
      this.#problems.clear();
      this.#warn(await this.#pods.readTemplate());
      const nodeNames = [...cluster.nodes().map(({ key }) => key), ...this.#pods.nodeNames(), ...this.#states.keys()];
      for (const nodeName of nodeNames) this.#due.add(nodeName);
      await sleep(clock, SWEEP_MS);
    }
  }

  async #visit(nodeName: string): Promise<void> {
    if (this.#visiting.has(nodeName)) return;
    this.#due.delete(nodeName);
    this.#unsettled.delete(nodeName);
    const disks = this.#disksOn(nodeName);
    if (disks.length === 0 && this.#pods.on(nodeName).length === 0) {
      this.#states.delete(nodeName);
      return;
    }
    const state = this.#states.get(nodeName) ?? this.#newState(nodeName);
    this.#states.set(nodeName, state);
    this.#visiting.add(nodeName);
    await this.#survey(nodeName, state, disks);
    await this.#act(nodeName, state);
    this.#visiting.delete(nodeName);
  }

  #newState(nodeName: string): NodeState {
    const survey = new DrainSurvey(this.#parts.client, nodeName, (problem) => this.#warn(problem));
    const never = Number.NEGATIVE_INFINITY;
    return { survey, surveyedAtMs: never, wait: "nothing", waitingSinceMs: 0, createAtMs: never, removeAtMs: never };
  }

  async #survey(nodeName: string, state: NodeState, disks: readonly PlacementFacts[]): Promise<void> {
    const nowMs = this.#parts.clock.monotonicMs();
    const pods = [...new Set(disks.flatMap((disk) => disk.pods))];
    if (!this.#draining.has(nodeName)) return state.survey.readOwners(pods);
    if (nowMs - state.surveyedAtMs < Math.min(SURVEY_MS, this.#options.limitMs / 4)) return;
    state.surveyedAtMs = nowMs;
    await state.survey.readAll(pods);
  }

  async #act(nodeName: string, state: NodeState): Promise<void> {
    const nowMs = this.#parts.clock.monotonicMs();
    const view = this.#viewOf(nodeName, state);
    const wait = drainWaitOf(view);
    const pods = this.#pods.on(nodeName);
    const isDraining = this.#draining.has(nodeName);
    if (state.wasDraining && !isDraining && wait !== "nothing")
      this.#letGo(nodeName, state, whyLetGo(view, "cutShort"));
    // A drain gets the whole limit, however long the disks had waited before it began.
    if (wait !== state.wait || isDraining !== state.wasDraining) state.waitingSinceMs = nowMs;
    state.wait = wait;
    state.wasDraining = isDraining;
    const isOverdue = nowMs - state.waitingSinceMs >= patienceMs(wait, this.#options.limitMs);
    const { create, remove } = planHolds(view, pods, isOverdue);

    if (create || (pods.length > 0 && wait === "detach")) this.#unsettled.add(nodeName);
    if (isDraining && !isOverdue) this.#renew();
    if (create && nowMs >= state.createAtMs) await this.#create(nodeName, state);
    if (!(await this.#remove(remove, state)) || !isDraining || !isOverdue) return;
    state.wasDraining = false;
    if (wait !== "nothing" && wait !== "pods") this.#letGo(nodeName, state, whyLetGo(view, wait));
  }

  /** Gives true if there were pods to remove and all are gone. */
  async #remove(pods: readonly NamedHoldPod[], state: NodeState): Promise<boolean> {
    const nowMs = this.#parts.clock.monotonicMs();
    if (pods.length === 0 || nowMs < state.removeAtMs) return false;
    if (pods.some((pod) => pod.state === "ended")) state.createAtMs = nowMs + REST_MS;
    const problem = (await Promise.all(pods.map((pod) => this.#pods.remove(pod)))).find(Boolean);
    this.#warn(problem);
    if (problem) state.removeAtMs = nowMs + RETRY_MS;
    return problem === undefined;
  }

  async #create(nodeName: string, state: NodeState): Promise<void> {
    state.createAtMs = this.#parts.clock.monotonicMs() + RETRY_MS;
    await state.survey.readNode("background");
    const { labels } = state.survey;
    if (labels && this.#pods.canRunOn(labels)) this.#warn(await this.#pods.create(nodeName));
    else state.createAtMs += SWEEP_MS;
  }

  #renew(): void {
    const nowMs = this.#parts.clock.monotonicMs();
    if (nowMs < this.#renewAtMs) return;
    this.#renewAtMs = nowMs + Math.min(10_000, this.#options.limitMs / 4);
    void this.#pods.renew().then((problem) => this.#warn(problem));
  }

  #disksOn(nodeName: string): readonly PlacementFacts[] {
    const { cluster, policy } = this.#parts;
    const { onlyDrivers } = policy;
    const { node } = cluster.nodeView(nodeName);
    if (!node?.selected || node.ignored) return [];
    return heldOn(cluster, nodeName, node.ready).filter(({ volume }) => onlyDrivers?.includes(volume.driver) ?? true);
  }

  #viewOf(nodeName: string, { survey }: NodeState): DrainView {
    const { cluster, client } = this.#parts;
    return {
      disks: this.#disksOn(nodeName).map(({ volume, source, pods }) => ({
        name: source?.pv?.claimKey || volume.uniqueName,
        users: pods.map((pod) => survey.userOf(pod)),
      })),
      isReady: cluster.nodeView(nodeName).node?.ready === true,
      isClosed: survey.isClosed,
      nowMs: client.time.nowMs(),
    };
  }

  /** Reports that a drain is no longer held. If the node is not cordoned, someone merely deleted our pod. */
  #letGo(nodeName: string, state: NodeState, message: string): void {
    const { cluster, clock, log, tell } = this.#parts;
    if (!state.survey.isClosed) return;
    state.createAtMs = clock.monotonicMs() + REST_MS;
    const about = aboutNode(nodeName, cluster.nodeView(nodeName).node);
    log.warn({ node: nodeName }, message);
    tell({ about, type: "Warning", reason: "DrainNotHeld", message, topic: "drain" });
  }

  #warn(problem: string | undefined): void {
    if (problem === undefined || this.#problems.has(problem)) return;
    this.#problems.add(problem);
    this.#parts.log.warn({ problem }, "drains may not be held");
  }
}
