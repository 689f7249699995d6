import { isInUseError } from "../calls.ts";
import { isDue } from "../rules/history.ts";
import { isRecorded } from "../rules/holding.ts";
import { needsVetting } from "../rules/other-holders.ts";
import { isMachineOff, isPowerFresh, nextPowerReadingAt, silentFromMs } from "../rules/power.ts";
import { nextListingAt } from "../rules/readings.ts";
import { relayedReadingEndsAt } from "../rules/relayed-reading.ts";
import type { Pair } from "../rules/situation.ts";
import { NOTHING, type Plan, together } from "../steps.ts";
import { planAsAttacher } from "./attacher.ts";
import { planAsController } from "./controller.ts";
import { failOver } from "./failover.ts";
import { planAsGuard } from "./guard.ts";
import { needsFreshLease, readLease } from "./lease-reads.ts";
import { planOrphan } from "./orphans.ts";
import { isWithheld } from "./repairs.ts";
import { markKubelet } from "./tracking.ts";

const LOOK_FOR_HOLDER_MS = 10_000;

/** The next step for one pair, and the evidence that it waits for. */
export function planFor(pair: Pair): Plan {
  if (pair.handsOff || !isSelected(pair)) return NOTHING;
  if (pair.policy.mode === "attacher") return afterVetting(pair, planAsAttacher(pair));
  const lapse = { wakeAtMs: relayedReadingEndsAt(pair) };
  const [steps, lease] = [planSteps(pair), readLease(pair)];
  // A step that keeps failing may be one that only the Lease's silence can end.
  const isBackingOff = steps.step !== undefined && !isDue(pair.history, steps.step.kind, pair.nowMs);
  const parts = [
    isBackingOff && mayBeTaken(pair, lease) ? { ...steps, step: undefined } : steps,
    lapse,
    lease,
    markKubelet(pair),
    evidenceWanted(pair),
  ];
  const plan = afterVetting(
    pair,
    parts.reduce((first, second) => together(pair.nowMs, first, second)),
  );
  const { step } = plan;
  if (needsFreshLease(pair, step) && mayBeTaken(pair, plan)) return { ...plan, step: { kind: "read-lease" } };
  const restsOnPower =
    step !== undefined &&
    "ground" in step &&
    step.ground === "machine-off" &&
    isMachineOff(pair) &&
    !pair.history.detached;
  // A stopped machine can be started at any moment, so every step on that ground has a reading of its own.
  return restsOnPower && !isPowerFresh(pair) && mayBeTaken(pair, plan)
    ? { ...plan, step: undefined, powerAtMs: pair.nowMs }
    : plan;
}

/** Holds a step that leads to a publish back until a listing has had its say. */
function afterVetting(pair: Pair, plan: Plan): Plan {
  const { step } = plan;
  const asksAttacher = step?.kind === "create" && !pair.driver && !step.record.offered;
  const publishes = step?.kind === "attach" || step?.kind === "settle-attach" || asksAttacher;
  return publishes && mayBeTaken(pair, plan) && needsVetting(pair)
    ? { ...plan, step: undefined, listAtMs: Math.max(pair.nowMs, (pair.surveyedAtMs ?? 0) + 1) }
    : plan;
}

/** A step that is backing off or withheld needs no fresh reading, and would otherwise ask for one without end. */
function mayBeTaken(pair: Pair, { step }: Plan): boolean {
  return step !== undefined && isDue(pair.history, step.kind, pair.nowMs) && !isWithheld(pair, step);
}

function planSteps(pair: Pair): Plan {
  const failover = failOver(pair);
  if (failover && (!failover.step || mayBeTaken(pair, failover))) return failover;
  // A failover that is not allowed, or keeps failing, must not hide the repairs that can be made.
  const rest = planAttachment(pair);
  return !failover || mayBeTaken(pair, rest) ? rest : together(pair.nowMs, failover, rest);
}

function planAttachment(pair: Pair): Plan {
  const plan = pair.policy.mode === "guard" ? planAsGuard(pair) : planAsController(pair);
  const { stray } = pair.history;
  return stray && !plan.step && !isRecorded(pair) ? planOrphan(pair, stray) : plan;
}

function evidenceWanted(pair: Pair): Plan {
  const { attachment, power, surveyedAtMs = 0 } = pair;
  const powerAtMs = nextPowerReadingAt(pair);
  // A Ready Node's volumes are woken when its Lease falls overdue. The others have only this.
  const wakeAtMs = powerAtMs === undefined ? undefined : silentFromMs(pair);
  if (powerAtMs !== undefined && power?.power === "not-found" && attachment) {
    return { powerAtMs, wakeAtMs, listAtMs: nextListingAt(pair) };
  }
  const error = attachment?.attached || attachment?.deletedMs !== undefined ? undefined : attachment?.attachError;
  const seeksHolder =
    error !== undefined &&
    isInUseError(error) &&
    !pair.rivals.some((rival) => rival.history.stray || isRecorded(rival));
  return { powerAtMs, wakeAtMs, listAtMs: seeksHolder ? surveyedAtMs + LOOK_FOR_HOLDER_MS : undefined };
}

/** A guard can be narrowed to some drivers and nodes. The labels of a Node that we never saw are unknown. */
function isSelected({ policy, volume, site }: Pair): boolean {
  if (policy.onlyDrivers && !policy.onlyDrivers.includes(volume.driver)) return false;
  return policy.selectsNode === undefined || (site.node ?? site.finalState)?.selected === true;
}
