import { HOSTNAME_LABEL, type Placeable } from "../../snapshot/affinity.ts";
import { spanOf } from "../../snapshot/words/advice.ts";
import { Confirmation } from "./await/confirmation.ts";
import { FinalCheck } from "./await/final-check.ts";
import { findingsFor } from "./await/findings.ts";
import { Manifest } from "./await/manifest.ts";
import { describePod, describeVolume, phaseOf, whyAwaited } from "./await/progress.ts";
import { type Departure, isAwaited, isOffNode } from "./await/records.ts";
import { type Context, warn } from "./context.ts";
import type { NodeResult, RemainingVolume } from "./events.ts";
import { DeadNode } from "./evict/dead-node.ts";
import { Evictor } from "./evict/evictor.ts";
import { Pace } from "./evict/pace.ts";
import { Replacements } from "./evict/replacements.ts";
import { Roster } from "./evict/roster.ts";
import { type Group, groupsOf } from "./plan/groups.ts";
import { localClaims } from "./plan/local-volumes.ts";
import { budgetRefusals, planEvent, planWarnings } from "./plan/plan.ts";
import { Machine } from "./watch/machine.ts";

type Ending = Pick<NodeResult, "outcome" | "errors">;

export interface Limits {
  /** `Infinity` for none. */
  readonly deadlineAtMs: number;
  isAborted(): boolean;
}

const TICK_MS = 1_000;
const QUIET_MS = 30_000;
/** Time that runs out with nothing left on the node is no failure, if the last check is this quick. */
const LAST_CHECK_MS = 2_000;

/** One node's drain. Each turn looks at the node as it is, so a second run simply carries on from the first. */
export class NodeDrain {
  readonly #context: Context;
  readonly #limits: Limits;
  readonly #uid: string | undefined;
  /** As it was at the start, since the Node may go. */
  readonly #node: Placeable;
  readonly #endsAtMs: number;
  readonly #roster: Roster;
  readonly #manifest: Manifest;
  readonly #machine: Machine;
  readonly #confirmation: Confirmation;
  readonly #replacements: Replacements;
  readonly #evictor: Evictor;
  readonly #pace: Pace;
  readonly #deadNode: DeadNode;
  readonly #finalCheck: FinalCheck;
  /** Undefined until the plan is made. */
  #stuck: ReadonlySet<Departure> | undefined;
  #rehearsal: "running" | "over" | undefined;
  #movedAtMs: number;

  /** `uid` is that of the Node that was cordoned. */
  constructor(context: Context, limits: Limits, uid: string | undefined) {
    const { clock, request, view, nodeName } = context;
    this.#context = context;
    this.#limits = limits;
    this.#uid = uid;
    this.#node = view.nodes.get(nodeName) ?? { key: nodeName, labels: { [HOSTNAME_LABEL]: nodeName } };
    this.#movedAtMs = clock.monotonicMs();
    this.#endsAtMs = Math.min(limits.deadlineAtMs, this.#movedAtMs + (request.timeoutMs || Number.POSITIVE_INFINITY));
    this.#roster = new Roster(context);
    this.#manifest = new Manifest(context);
    this.#machine = new Machine(context);
    this.#confirmation = new Confirmation(context, this.#machine, this.#manifest);
    this.#replacements = new Replacements(context);
    this.#evictor = new Evictor(context);
    this.#pace = new Pace(context, this.#evictor, limits.deadlineAtMs);
    this.#deadNode = new DeadNode(context, this.#evictor, this.#machine, this.#manifest.departures);
    this.#finalCheck = new FinalCheck(context, this.#confirmation);
  }

  async run(): Promise<NodeResult> {
    const { bell, nodeName, clock } = this.#context;
    if (Number.isFinite(this.#endsAtMs)) clock.after(this.#endsAtMs - clock.monotonicMs(), bell.ring);
    const ending = await bell.until(TICK_MS, () => this.#turn());
    const { departures } = this.#manifest;
    const hasFailed = !["drained", "refused"].includes(ending.outcome) && this.#rehearsal !== "over";
    const result: NodeResult = {
      node: nodeName,
      ...ending,
      pods: this.#roster.leavers.map(describePod),
      remaining: hasFailed ? this.#remaining() : [],
      staying: departures.filter(({ keptBy }) => keptBy.length > 0).map(describeVolume),
      localClaims: this.#localClaims(),
    };
    this.#machine.close();
    await this.#deadNode.close();
    return result;
  }

  #turn(): Ending | undefined {
    const { clock, view, request } = this.#context;
    const lateMs = clock.monotonicMs() - this.#endsAtMs;
    const isWhole = this.#observe(lateMs >= 0);
    const failure = view.failure ?? this.#evictor.failure ?? this.#upset();
    if (this.#limits.isAborted()) return { outcome: "aborted", errors: ["the drain was interrupted"] };
    if (failure) return { outcome: "failed", errors: [failure] };
    const refusal = isWhole && !this.#stuck ? this.#plan() : undefined;
    if (refusal) return refusal;
    const isEmpty = isWhole && this.#isEmpty();
    if (request.dryRun !== "none") return isWhole ? this.#rehearse() : lateMs >= 0 ? this.#timeOut() : undefined;
    if (this.#finalCheck.holds(isEmpty)) return this.#verdict();
    if (lateMs >= (isEmpty ? LAST_CHECK_MS : 0)) return this.#timeOut();
    if (isWhole && !request.waitOnly) {
      this.#deadNode.advance(this.#roster.leavers);
      this.#pace.advance(this.#groups(), this.#manifest.departures);
    }
    if (isWhole) this.#tellIfQuiet();
    return undefined;
  }

  /** Gives whether the records are complete. */
  #observe(isHurried: boolean): boolean {
    const { view, emit, clock } = this.#context;
    if (!this.#roster.update()) return false;
    this.#machine.update();
    this.#manifest.update(this.#roster, this.#machine.ground !== undefined);
    this.#confirmation.update();
    this.#replacements.update(this.#roster.leavers, isHurried);
    for (const departure of this.#manifest.departures) {
      const phase = phaseOf(departure);
      if (phase === departure.phase) continue;
      departure.phase = phase;
      this.#movedAtMs = clock.monotonicMs();
      if (this.#stuck) emit({ type: "volume", ...describeVolume(departure) });
    }
    return view.isSynced;
  }

  /** Someone has undone what the drain rests on. */
  #upset(): string | undefined {
    const { view, nodeName, request } = this.#context;
    const node = view.nodes.get(nodeName);
    if (!node || this.#uid === undefined) return undefined;
    if (node.uid !== this.#uid)
      return `another Node has taken the name ${nodeName}; run the drain again if it is meant too`;
    const isCordoned = node.cordoned || request.waitOnly || request.dryRun !== "none";
    return isCordoned ? undefined : `${nodeName} was uncordoned during the drain; run it again to go on`;
  }

  #groups(): readonly Group[] {
    return groupsOf(this.#roster.leavers, this.#stuck ?? new Set());
  }

  #plan(): Ending | undefined {
    const context = this.#context;
    const { view, nodeName, provider } = context;
    const { leavers, refusals } = this.#roster;
    const { departures } = this.#manifest;
    const errors = refusals.length > 0 || this.#machine.ground ? refusals : budgetRefusals(context, leavers);
    if (errors.length > 0) return { outcome: "refused", errors };
    const stuck = findingsFor(context, departures.filter(isAwaited), [], "lasting");
    this.#stuck = new Set(stuck.keys());
    const groups = this.#groups();
    for (const warning of planWarnings(context, groups, stuck)) warn(context, warning);
    for (const objection of this.#objections()) warn(context, `the drain will end in an error: ${objection}`);
    if (provider && provider.driver === undefined && this.#machine.key === undefined)
      warn(context, `${provider.name} does not cover ${nodeName}, so only Kubernetes' records are checked`);
    if (view.nodes.get(nodeName)?.ready === false && !this.#machine.ground) {
      warn(
        context,
        `${nodeName} is not ready. Its machine may still be writing, so nothing is forced until a provider says that it is off, or you taint it out of service`,
      );
    }
    context.emit(planEvent(groups, departures));
    return undefined;
  }

  /** The API server says of each eviction whether it would be let through now. */
  #rehearse(): Ending | undefined {
    const { request, emit, bell } = this.#context;
    const leavers = this.#groups().flatMap((group) =>
      group.leavers.filter(({ state }) => state === "waiting" && !request.waitOnly),
    );
    if (request.dryRun === "client") {
      for (const { pod } of leavers) emit({ type: "evicting", pod: pod.key });
      this.#rehearsal = "over";
    } else if (this.#rehearsal === undefined) {
      this.#rehearsal = "running";
      void Promise.all(leavers.map((leaver) => this.#evictor.evict(leaver))).then(() => {
        this.#rehearsal = "over";
        bell.ring();
      });
    }
    if (this.#rehearsal === "running") return undefined;
    const unanswered = this.#roster.leavers.flatMap(({ pod, isTouched, setback }) =>
      isTouched && setback ? `the eviction of ${pod.key} got no answer: ${setback.message}` : [],
    );
    const errors = [...unanswered, ...this.#objections()];
    return { outcome: errors.length > 0 ? "failed" : "planned", errors };
  }

  #localClaims(): readonly string[] {
    return localClaims(this.#context, this.#node, this.#roster.leavers);
  }

  /** Why the machine cannot be called safe to delete, even once every pod and disk has left it. */
  #objections(): readonly string[] {
    const { request, provider, nodeName } = this.#context;
    const objections: string[] = [];
    const claims = request.ignoreLocalVolumes ? [] : this.#localClaims();
    if (claims.length > 0) {
      objections.push(
        `the only copy of ${claims.join(", ")} stays on the machine; move the data, or pass --ignore-local-volumes if the machine is coming back or the data may go`,
      );
    }
    if (provider?.driver !== undefined && this.#machine.key === undefined) {
      objections.push(
        `${provider.name} does not cover ${nodeName}, so it cannot confirm that the disks have left; check --cloud, or leave it out to go by Kubernetes' records`,
      );
    }
    return objections;
  }

  #isEmpty(): boolean {
    const { waitOnly } = this.#context.request;
    const arePodsGone = waitOnly || this.#roster.leavers.every((leaver) => leaver.ending && isOffNode(leaver));
    return arePodsGone && !this.#manifest.departures.some(isAwaited);
  }

  #verdict(): Ending {
    const { leavers, refusals } = this.#roster;
    const returned = leavers.filter(
      ({ ending, replacement }) =>
        ending?.outcome === "returned" &&
        this.#manifest.departures.some(({ keptBy }) => keptBy.some(({ uid }) => uid === replacement?.uid)),
    );
    const errors = [
      ...refusals,
      ...this.#objections(),
      ...returned.map(
        ({ pod, ending }) =>
          `the volumes of ${pod.key} have not left: ${ending?.reason}; keep it off the node, and drain again`,
      ),
    ];
    return { outcome: errors.length > 0 ? "failed" : "drained", errors };
  }

  #timeOut(): Ending {
    const { request, view } = this.#context;
    const isDeadline = this.#endsAtMs === this.#limits.deadlineAtMs;
    const limit = isDeadline
      ? `the deadline of ${spanOf(request.deadlineMs)} has passed`
      : `global timeout reached: ${spanOf(request.timeoutMs)}`;
    return { outcome: "timed-out", errors: [limit, view.problem ?? this.#finalCheck.problem ?? []].flat() };
  }

  #remaining(): readonly RemainingVolume[] {
    const context = this.#context;
    const awaited = this.#manifest.departures.filter(isAwaited);
    const findings = findingsFor(context, awaited, this.#confirmation.clouds, "young");
    return awaited.map((departure) => ({
      ...describeVolume(departure),
      reason: whyAwaited(departure, context.request.waitOnly),
      finding: findings.get(departure) ?? null,
    }));
  }

  #tellIfQuiet(): void {
    const { clock, emit } = this.#context;
    if (clock.monotonicMs() - this.#movedAtMs < QUIET_MS) return;
    this.#movedAtMs = clock.monotonicMs();
    const pods = this.#roster.leavers.filter(({ ending }) => !ending).map(({ pod }) => pod.key);
    emit({ type: "waiting", pods, remaining: this.#remaining() });
  }
}
