import { isVouchedFor } from "../../core/evidence/operators-word.ts";
import { HOSTNAME_LABEL, type Placeable } from "../../core/facts/affinity.ts";
import { spanOf } from "../../core/findings/text.ts";
import type { NodeResult, RemainingVolume } from "./api.ts";
import { type DrainContext, warn } from "./context.ts";
import { DeadNode } from "./evict/dead-node.ts";
import { evictNext } from "./evict/pace.ts";
import { evict } from "./evict/requests.ts";
import { localClaims } from "./plan/destinations.ts";
import { type Group, groupsOf } from "./plan/groups.ts";
import { budgetWarnings, planEvent, planWarnings } from "./plan/plan.ts";
import { NodePods } from "./plan/pods.ts";
import { isAwaited, isOffNode, type TrackedVolume } from "./state.ts";
import { DetachCheck, FinalCheck } from "./wait/checks.ts";
import { findingsFor } from "./wait/findings.ts";
import { describePod, describeVolume, phaseOf, whyAwaited } from "./wait/progress.ts";
import { followReplacements } from "./wait/replacements.ts";
import { NodeVolumes } from "./wait/volumes.ts";
import { Machine } from "./watch/machine.ts";

type Ending = Pick<NodeResult, "outcome" | "errors">;

const TICK_MS = 1_000;
const QUIET_MS = 30_000;
/** If the node is empty when the time runs out, the final check gets this much longer. */
const LAST_CHECK_MS = 2_000;

/** One node's drain. Each turn looks at the node as it is, so a second run simply carries on from the first. */
export class NodeDrain {
  readonly #context: DrainContext;
  readonly #uid: string | undefined;
  /** As it was at the start, since the Node may go. */
  readonly #node: Placeable;
  readonly #endsAtMs: number;
  readonly #nodePods: NodePods;
  readonly #nodeVolumes: NodeVolumes;
  readonly #machine: Machine;
  readonly #detachCheck: DetachCheck;
  readonly #deadNode: DeadNode;
  readonly #finalCheck: FinalCheck;
  /** The volumes that were stuck before the drain began. Undefined until the plan is made. */
  #stuck: ReadonlySet<TrackedVolume> | undefined;
  #dryRun: "running" | "over" | undefined;
  #movedAtMs: number;

  /** `uid` is that of the Node that was cordoned. */
  constructor(context: DrainContext, uid: string | undefined) {
    const { clock, request, cache, nodeName } = context;
    this.#context = context;
    this.#uid = uid;
    this.#node = cache.nodes.get(nodeName) ?? { key: nodeName, labels: { [HOSTNAME_LABEL]: nodeName } };
    this.#movedAtMs = clock.monotonicMs();
    this.#endsAtMs = Math.min(context.deadlineAtMs, this.#movedAtMs + (request.timeoutMs || Number.POSITIVE_INFINITY));
    this.#nodePods = new NodePods(context);
    this.#nodeVolumes = new NodeVolumes(context);
    this.#machine = new Machine(context);
    this.#detachCheck = new DetachCheck(context, this.#machine, this.#nodeVolumes);
    this.#deadNode = new DeadNode(context, this.#machine, this.#nodeVolumes.volumes);
    this.#finalCheck = new FinalCheck(context, this.#detachCheck);
  }

  async run(): Promise<NodeResult> {
    const { wakeup, nodeName, clock } = this.#context;
    if (Number.isFinite(this.#endsAtMs)) clock.after(this.#endsAtMs - clock.monotonicMs(), wakeup.wake);
    const ending = await wakeup.until(TICK_MS, () => this.#turn());
    const { volumes } = this.#nodeVolumes;
    const hasFailed = !["drained", "refused"].includes(ending.outcome) && this.#dryRun !== "over";
    const result: NodeResult = {
      node: nodeName,
      ...ending,
      pods: this.#nodePods.evictions.map(describePod),
      remaining: hasFailed ? this.#remaining() : [],
      staying: volumes.filter(({ keptBy }) => keptBy.length > 0).map(describeVolume),
      localClaims: this.#localClaims(),
    };
    this.#machine.close();
    await this.#deadNode.close();
    return result;
  }

  #turn(): Ending | undefined {
    const { clock, cache, request } = this.#context;
    const lateMs = clock.monotonicMs() - this.#endsAtMs;
    const isComplete = this.#observe(lateMs >= 0);
    const failure = cache.failure ?? this.#nodePods.evictions.find((one) => one.failure)?.failure ?? this.#whyUndone();
    if (this.#context.signal?.aborted) return { outcome: "aborted", errors: ["the drain was interrupted"] };
    if (failure) return { outcome: "failed", errors: [failure] };
    const refusal = isComplete && !this.#stuck ? this.#plan() : undefined;
    if (refusal) return refusal;
    const isEmpty = isComplete && this.#isEmpty();
    if (request.dryRun !== "none") return isComplete ? this.#dryRunTurn() : lateMs >= 0 ? this.#timeOut() : undefined;
    if (this.#finalCheck.hasPassed(isEmpty)) return this.#verdict();
    if (lateMs >= (isEmpty ? LAST_CHECK_MS : 0)) return this.#timeOut();
    if (isComplete && !request.waitOnly) {
      this.#deadNode.advance(this.#nodePods.evictions);
      evictNext(this.#context, this.#groups(), this.#nodeVolumes.volumes);
    }
    if (isComplete) this.#reportIfStalled();
    return undefined;
  }

  /** Brings the pods and volumes up to date, and gives whether everything has been read. */
  #observe(isHurried: boolean): boolean {
    const { cache, emit, clock } = this.#context;
    if (!this.#nodePods.update()) return false;
    this.#machine.update();
    this.#nodeVolumes.update(this.#nodePods, this.#machine.ground !== undefined);
    this.#detachCheck.update();
    followReplacements(this.#context, this.#nodePods.evictions, isHurried);
    for (const tracked of this.#nodeVolumes.volumes) {
      const phase = phaseOf(tracked);
      if (phase === tracked.phase) continue;
      tracked.phase = phase;
      this.#movedAtMs = clock.monotonicMs();
      if (this.#stuck) emit({ type: "volume", ...describeVolume(tracked) });
    }
    return cache.isSynced;
  }

  /** Why the drain cannot go on, if the Node was replaced or uncordoned. */
  #whyUndone(): string | undefined {
    const { cache, nodeName, request } = this.#context;
    const node = cache.nodes.get(nodeName);
    if (!node || this.#uid === undefined) return undefined;
    if (node.uid !== this.#uid)
      return `another Node has taken the name ${nodeName}; run the drain again if it is meant too`;
    const isCordoned = node.cordoned || request.waitOnly || request.dryRun !== "none";
    return isCordoned ? undefined : `${nodeName} was uncordoned during the drain; run it again to go on`;
  }

  #groups(): readonly Group[] {
    return groupsOf(this.#nodePods.evictions, this.#stuck ?? new Set());
  }

  /** Refuses the drain, or reports its plan and warnings. */
  #plan(): Ending | undefined {
    const context = this.#context;
    const { cache, nodeName, provider } = context;
    const { evictions, refusals } = this.#nodePods;
    const { volumes } = this.#nodeVolumes;
    if (refusals.length > 0) return { outcome: "refused", errors: refusals };
    if (!this.#machine.ground) for (const warning of budgetWarnings(context, evictions)) warn(context, warning);
    const stuck = findingsFor(context, volumes.filter(isAwaited), [], "lasting");
    this.#stuck = new Set(stuck.keys());
    const groups = this.#groups();
    for (const warning of planWarnings(context, groups, stuck)) warn(context, warning);
    for (const objection of this.#whyUnsafeToDelete()) warn(context, `the drain will end in an error: ${objection}`);
    if (provider && provider.driver === undefined && this.#machine.key === undefined)
      warn(context, `${provider.name} does not cover ${nodeName}, so only Kubernetes' records are checked`);
    const node = cache.nodes.get(nodeName);
    if (node?.ready === false && !this.#machine.ground) {
      const why = isVouchedFor(node)
        ? "is tainted out of service, but nothing is forced until its kubelet's Lease has been silent for 12 s"
        : "is not ready. Its machine may still be writing, so nothing is forced until a provider says that it is off, or you taint it out of service";
      warn(context, `${nodeName} ${why}`);
    }
    context.emit(planEvent(groups, volumes));
    return undefined;
  }

  /** A server-side dry run asks the API server whether each eviction would be allowed now. */
  #dryRunTurn(): Ending | undefined {
    const { request, emit, wakeup } = this.#context;
    const evictions = this.#groups().flatMap((group) =>
      group.evictions.filter(({ state }) => state === "waiting" && !request.waitOnly),
    );
    if (request.dryRun === "client") {
      for (const { pod } of evictions) emit({ type: "evicting", pod: pod.key });
      this.#dryRun = "over";
    } else if (this.#dryRun === undefined) {
      this.#dryRun = "running";
      void Promise.all(evictions.map((eviction) => evict(this.#context, eviction))).then(() => {
        this.#dryRun = "over";
        wakeup.wake();
      });
    }
    if (this.#dryRun === "running") return undefined;
    const unanswered = this.#nodePods.evictions.flatMap(({ pod, isRequested, retry }) =>
      isRequested && retry ? `the eviction of ${pod.key} got no answer: ${retry.message}` : [],
    );
    const errors = [...unanswered, ...this.#whyUnsafeToDelete()];
    return { outcome: errors.length > 0 ? "failed" : "planned", errors };
  }

  #localClaims(): readonly string[] {
    return localClaims(this.#context, this.#node, this.#nodePods.evictions);
  }

  /** Why the machine cannot be called safe to delete, even once every pod and disk has left it. */
  #whyUnsafeToDelete(): readonly string[] {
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
    const arePodsGone =
      waitOnly || this.#nodePods.evictions.every((eviction) => eviction.ending && isOffNode(eviction));
    return arePodsGone && !this.#nodeVolumes.volumes.some(isAwaited);
  }

  #verdict(): Ending {
    const { evictions, refusals } = this.#nodePods;
    const returned = evictions.filter(
      ({ ending, replacement }) =>
        ending?.outcome === "returned" &&
        this.#nodeVolumes.volumes.some(({ keptBy }) => keptBy.some(({ uid }) => uid === replacement?.uid)),
    );
    const errors = [
      ...refusals,
      ...this.#whyUnsafeToDelete(),
      ...returned.map(
        ({ pod, ending }) =>
          `the volumes of ${pod.key} have not left: ${ending?.reason}; keep it off the node, and drain again`,
      ),
    ];
    return { outcome: errors.length > 0 ? "failed" : "drained", errors };
  }

  #timeOut(): Ending {
    const { request, cache } = this.#context;
    const isDeadline = this.#endsAtMs === this.#context.deadlineAtMs;
    const limit = isDeadline
      ? `the deadline of ${spanOf(request.deadlineMs)} has passed`
      : `global timeout reached: ${spanOf(request.timeoutMs)}`;
    return { outcome: "timed-out", errors: [limit, cache.problem ?? this.#finalCheck.problem ?? []].flat() };
  }

  #remaining(): readonly RemainingVolume[] {
    const context = this.#context;
    const awaited = this.#nodeVolumes.volumes.filter(isAwaited);
    const findings = findingsFor(context, awaited, this.#detachCheck.clouds, "all");
    return awaited.map((tracked) => ({
      ...describeVolume(tracked),
      reason: whyAwaited(tracked, context.request.waitOnly),
      finding: findings.get(tracked) ?? null,
    }));
  }

  #reportIfStalled(): void {
    const { clock, emit } = this.#context;
    if (clock.monotonicMs() - this.#movedAtMs < QUIET_MS) return;
    this.#movedAtMs = clock.monotonicMs();
    const pods = this.#nodePods.evictions.filter(({ ending }) => !ending).map(({ pod }) => pod.key);
    emit({ type: "waiting", pods, remaining: this.#remaining() });
  }
}
