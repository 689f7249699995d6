import type { PvFacts } from "../facts/objects.ts";
import type { VolumeFacts } from "../facts/placement-facts.ts";
import { type Concern, concernsOf } from "../findings/concerns.ts";
import { type Notice, noticesOf } from "../findings/notices.ts";
import { attacherFinalizer } from "../volumes/names.ts";
import { isRecorded } from "./holding.ts";
import type { Pair, Situation } from "./placement.ts";
import { planFor } from "./plans/plan.ts";
import { isWithheld } from "./plans/repairs.ts";
import { type Histories, relatePairs } from "./relate.ts";
import { type History, isDue } from "./state.ts";
import type { Step } from "./steps.ts";

export interface Action {
  /** Whose history the outcome belongs to: a pair's key, or a PV's. */
  readonly key: string;
  readonly pair: Pair | undefined;
  readonly step: Step;
}

export interface PowerRequest {
  readonly machineKey: string;
  readonly nodeName: string;
  readonly atMs: number;
}

export interface Decision {
  readonly pairs: readonly Pair[];
  /** All may run at once. */
  readonly actions: readonly Action[];
  /** What a guard would do if it were allowed. */
  readonly withheld: readonly Action[];
  /** The spell that each pair is in, by its key. */
  readonly spells: ReadonlyMap<string, string>;
  readonly powerRequests: readonly PowerRequest[];
  readonly concerns: readonly Concern[];
  readonly notices: readonly Notice[];
  /** `Infinity` when only a change of facts can change the decision. */
  readonly wakeAtMs: number;
  /** When a reading of the disk would help, or `Infinity`. */
  readonly listAtMs: number;
}

/** Everything that should happen to one disk now. The same at start-up as at any other moment. */
export function decide(volume: VolumeFacts, histories: Histories, situation: Situation): Decision {
  const { nowMs, policy, surveyedAtMs = 0 } = situation;
  const pairs = relatePairs(volume, histories, situation);
  const actions: Action[] = [];
  const withheld: Action[] = [];
  const spells = new Map<string, string>();
  const powerRequests: PowerRequest[] = [];
  const busy = new Set(pairs.filter((pair) => pair.history.inFlight !== undefined));
  let wakeAtMs = Number.POSITIVE_INFINITY;
  let listAtMs = Number.POSITIVE_INFINITY;
  const wakeAt = (atMs: number | undefined): void => {
    if (atMs !== undefined && atMs > nowMs) wakeAtMs = Math.min(wakeAtMs, atMs);
  };
  const wakeForRetries = (history: History): void => {
    for (const retry of Object.values(history.retries)) wakeAt(retry.atMs);
  };

  for (const pair of pairs.toSorted(byPrecedence)) {
    const plan = planFor(pair);
    const { key, machineKey, nodeName } = pair;
    wakeAt(plan.wakeAtMs);
    wakeForRetries(pair.history);
    if (plan.listAtMs !== undefined && plan.listAtMs > surveyedAtMs) listAtMs = Math.min(listAtMs, plan.listAtMs);
    if (machineKey && plan.powerAtMs !== undefined) powerRequests.push({ machineKey, nodeName, atMs: plan.powerAtMs });
    if (plan.spell !== undefined) spells.set(key, plan.spell);
    if (plan.step && isWithheld(pair, plan.step)) {
      withheld.push({ key, pair, step: plan.step });
      continue;
    }
    if (!plan.step || [pair, ...pair.rivals, ...pair.twins].some((other) => busy.has(other))) continue;
    const mayRun = isDue(pair.history, plan.step.kind, nowMs);
    // The node that won a free volume keeps its place while it backs off.
    if (mayRun || !isRecorded(pair)) busy.add(pair);
    if (mayRun) actions.push({ key, pair, step: plan.step });
  }

  for (const { pv, hasAttachments } of busy.size === 0 ? volume.pvs : []) {
    const step = hasAttachments ? undefined : releasePv(pv, situation);
    if (!step) continue;
    const history = histories(pvKey(pv));
    wakeForRetries(history);
    if (!history.inFlight && isDue(history, step.kind, nowMs)) actions.push({ key: pvKey(pv), pair: undefined, step });
  }

  const notices = policy.mode === "controller" ? pairs.flatMap(noticesOf) : [];
  return {
    pairs,
    actions,
    withheld,
    spells,
    powerRequests,
    concerns: concernsOf(pairs, volume),
    notices,
    wakeAtMs,
    listAtMs,
  };
}

export function pvKey(pv: PvFacts): string {
  return `persistentvolume/${pv.key}`;
}

/** Holders act first. Among the nodes that want a free volume, a ready one wins, and then the oldest live pod. */
function byPrecedence(one: Pair, other: Pair): number {
  const tier = (pair: Pair): number => {
    if (isRecorded(pair)) return 0;
    return 1 + (pair.site.node?.ready ? 0 : 2) + (pair.pods.every((pod) => pod.deleting) ? 1 : 0);
  };
  const firstWantedMs = (pair: Pair): number =>
    Math.min(Number.MAX_SAFE_INTEGER, ...pair.pods.map((pod) => pod.createdMs));
  return tier(one) - tier(other) || firstWantedMs(one) - firstWantedMs(other) || (one.key < other.key ? -1 : 1);
}

/** An in-tree PV that is not marked as migrated may go back to a plugin that knows nothing of our finalizer. */
function releasePv(pv: PvFacts, { drivers }: Situation): Step | undefined {
  const { spec } = pv;
  if (!spec || pv.ignored || !drivers.has(spec.id.driver)) return undefined;
  if (!pv.finalizers.includes(attacherFinalizer(spec.id.driver))) return undefined;
  const isDone = pv.deleting || (spec.migrated && pv.migratedTo !== spec.id.driver);
  return isDone ? { kind: "unprotect-pv", pv, driver: spec.id.driver } : undefined;
}
