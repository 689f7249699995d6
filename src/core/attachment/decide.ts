import type { PvFacts } from "../facts/objects.ts";
import type { VolumeFacts } from "../facts/placement-facts.ts";
import { type Notice, noticesOf } from "../findings/notices.ts";
import { type PendingFinding, pendingFindings } from "../findings/pending.ts";
import { attacherFinalizer } from "../volumes/names.ts";
import { isRecorded } from "./holding.ts";
import type { Placement, Situation } from "./placement.ts";
import { planFor } from "./plans/plan.ts";
import { isWithheld } from "./plans/repairs.ts";
import { relatePlacements, type States } from "./relate.ts";
import { type AttachmentState, isDue } from "./state.ts";
import type { Step } from "./steps.ts";

export interface Action {
  /** Whose state the outcome changes: a placement's key, or a PV's. */
  readonly key: string;
  readonly placement: Placement | undefined;
  readonly step: Step;
}

export interface PowerRequest {
  readonly machineKey: string;
  readonly nodeName: string;
  readonly atMs: number;
}

export interface Decision {
  readonly placements: readonly Placement[];
  /** All may run at once. */
  readonly actions: readonly Action[];
  /** What a guard would do if it were allowed. */
  readonly withheld: readonly Action[];
  /** What each placement waits for, by its key. */
  readonly waitReasons: ReadonlyMap<string, string>;
  readonly powerRequests: readonly PowerRequest[];
  readonly pendingFindings: readonly PendingFinding[];
  readonly notices: readonly Notice[];
  /** `Infinity` when only a change of facts can change the decision. */
  readonly wakeAtMs: number;
  /** When a reading of the disk would help, or `Infinity`. */
  readonly listAtMs: number;
}

/** Everything that should happen to one disk now. The same at start-up as at any other moment. */
export function decide(volume: VolumeFacts, states: States, situation: Situation): Decision {
  const { nowMs, policy, surveyedAtMs = 0 } = situation;
  const placements = relatePlacements(volume, states, situation);
  const actions: Action[] = [];
  const withheld: Action[] = [];
  const waitReasons = new Map<string, string>();
  const nextSteps = new Map<string, Step>();
  const powerRequests: PowerRequest[] = [];
  const busy = new Set(placements.filter((placement) => placement.state.inFlight !== undefined));
  let wakeAtMs = Number.POSITIVE_INFINITY;
  let listAtMs = Number.POSITIVE_INFINITY;
  const wakeAt = (atMs: number | undefined): void => {
    if (atMs !== undefined && atMs > nowMs) wakeAtMs = Math.min(wakeAtMs, atMs);
  };
  const wakeForRetries = (state: AttachmentState): void => {
    for (const retry of Object.values(state.retries)) wakeAt(retry.atMs);
  };

  for (const placement of placements.toSorted(byPrecedence)) {
    const plan = planFor(placement);
    const { key, machineKey, nodeName } = placement;
    wakeAt(plan.wakeAtMs);
    wakeForRetries(placement.state);
    if (plan.listAtMs !== undefined && plan.listAtMs > surveyedAtMs) listAtMs = Math.min(listAtMs, plan.listAtMs);
    if (machineKey && plan.powerAtMs !== undefined) powerRequests.push({ machineKey, nodeName, atMs: plan.powerAtMs });
    if (plan.waitReason !== undefined) waitReasons.set(key, plan.waitReason);
    if (plan.step) nextSteps.set(key, plan.step);
    if (plan.step && isWithheld(placement, plan.step)) {
      withheld.push({ key, placement, step: plan.step });
      continue;
    }
    if (!plan.step || busy.has(placement) || placement.aliases.some((alias) => busy.has(alias))) continue;
    if (placement.contenders.overlaps(busy)) continue;
    const mayRun = isDue(placement.state, plan.step.kind, nowMs);
    // The node that won a free volume keeps its place while it backs off.
    if (mayRun || !isRecorded(placement)) busy.add(placement);
    if (mayRun) actions.push({ key, placement, step: plan.step });
  }

  for (const { pv, hasAttachments } of busy.size === 0 ? volume.pvs : []) {
    const step = hasAttachments ? undefined : releasePv(pv, situation);
    if (!step || placements.some((placement) => awaitsAttachmentOf(pv, placement))) continue;
    const state = states(pvKey(pv));
    wakeForRetries(state);
    if (!state.inFlight && isDue(state, step.kind, nowMs)) actions.push({ key: pvKey(pv), placement: undefined, step });
  }

  const notices = policy.mode === "controller" ? placements.flatMap(noticesOf) : [];
  return {
    placements,
    actions,
    withheld,
    waitReasons,
    powerRequests,
    pendingFindings: pendingFindings(placements, volume, nextSteps, situation.policy),
    notices,
    wakeAtMs,
    listAtMs,
  };
}

export function pvKey(pv: PvFacts): string {
  return `persistentvolume/${pv.key}`;
}

/** Holders act first. Among the nodes that want a free volume, a ready one wins, and then the oldest live pod. */
function byPrecedence(one: Placement, other: Placement): number {
  const tier = (placement: Placement): number => {
    if (isRecorded(placement)) return 0;
    return 1 + (placement.nodeView.node?.ready ? 0 : 2) + (placement.pods.every((pod) => pod.deleting) ? 1 : 0);
  };
  const firstWantedMs = (placement: Placement): number =>
    Math.min(Number.MAX_SAFE_INTEGER, ...placement.pods.map((pod) => pod.createdMs));
  return tier(one) - tier(other) || firstWantedMs(one) - firstWantedMs(other) || (one.key < other.key ? -1 : 1);
}

/** While a VolumeAttachment is being replaced, the entry stands in for it, and the next one needs the PV. */
function awaitsAttachmentOf(pv: PvFacts, { reported, attachment, source, handsOff }: Placement): boolean {
  return reported && !attachment && !handsOff && source?.pv === pv;
}

/** An in-tree PV that is not marked as migrated may go back to a plugin that knows nothing of our finalizer. */
function releasePv(pv: PvFacts, { drivers }: Situation): Step | undefined {
  const { spec } = pv;
  if (!spec || pv.ignored || !drivers.has(spec.id.driver)) return undefined;
  if (!pv.finalizers.includes(attacherFinalizer(spec.id.driver))) return undefined;
  const isDone = pv.deleting || (spec.migrated && pv.migratedTo !== spec.id.driver);
  return isDone ? { kind: "unprotect-pv", pv, driver: spec.id.driver } : undefined;
}
