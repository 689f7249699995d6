import { needsVetting } from "../../evidence/listed-elsewhere.ts";
import { isMachineOff, isPowerFresh, nextPowerReadingAt, silentFromMs } from "../../evidence/power.ts";
import { nextListingAt } from "../../evidence/readings.ts";
import { relayedReadingEndsAt } from "../../evidence/relayed-reading.ts";
import { timerMark } from "../../evidence/timer.ts";
import { hasHoldLabels } from "../../facts/hold.ts";
import { mayBeInUseError } from "../calls.ts";
import { isRecorded } from "../holding.ts";
import { doubtEndsAt } from "../lost-attach.ts";
import type { Placement } from "../placement.ts";
import { isDue } from "../state.ts";
import { NOTHING, type Plan, type Step, together } from "../steps.ts";
import { planAsAttacher } from "./attacher.ts";
import { planAsController } from "./controller.ts";
import { failOver } from "./failover.ts";
import { planAsGuard } from "./guard.ts";
import { planHold } from "./hold.ts";
import { needsFreshLease, onlyTidiesUp, readLease } from "./lease-reads.ts";
import { planOrphan } from "./orphans.ts";
import { isWithheld } from "./repairs.ts";
import { markKubelet } from "./tracking.ts";

const LOOK_FOR_HOLDER_MS = 10_000;
/** Long enough for the steps of one release to share a reading. */
const PODS_READ_VALID_MS = 10_000;

/** The next step for one placement, and the evidence that it waits for. */
export function planFor(placement: Placement): Plan {
  if (placement.handsOff) return planHold(placement);
  const isOurs = isSelected(placement);
  // A hold is seen to its end, even if the guard has been narrowed since or no longer knows the Node's labels.
  if (!isOurs && !(placement.attachment && hasHoldLabels(placement.attachment.labels))) return NOTHING;
  if (placement.policy.mode === "attacher") return afterVetting(placement, planAsAttacher(placement));
  const lapse = { wakeAtMs: relayedReadingEndsAt(placement) };
  const [steps, lease, hold] = [isOurs ? planSteps(placement) : NOTHING, readLease(placement), planHold(placement)];
  // A step that keeps failing may be one that only the Lease's silence can end.
  const waitsFor = (kind: Step["kind"]): boolean => !isDue(placement.state, kind, placement.nowMs);
  const isBackingOff =
    steps.step !== undefined &&
    (waitsFor(steps.step.kind) || (waitsFor("read-node-pods") && needsFreshPods(placement, steps.step)));
  const mark = markKubelet(placement);
  const parts = [
    mayBeTaken(placement, hold) ? hold : NOTHING,
    isBackingOff && (mayBeTaken(placement, lease) || mayBeTaken(placement, mark))
      ? { ...steps, step: undefined }
      : steps,
    lapse,
    { wakeAtMs: doubtEndsAt(placement) },
    // Reads of the Lease that keep failing must not let a kubelet's restart go unseen.
    ...(mayBeTaken(placement, mark) ? [mark, lease] : [lease, mark]),
    evidenceWanted(placement),
    hold,
  ];
  const plan = afterVetting(
    placement,
    parts.reduce((first, second) => together(placement.nowMs, first, second)),
  );
  const { step } = plan;
  if (needsFreshLease(placement, step) && mayBeTaken(placement, plan)) return { ...plan, step: { kind: "read-lease" } };
  if (needsFreshPods(placement, step) && mayBeTaken(placement, plan))
    return { ...plan, step: { kind: "read-node-pods" } };
  const restsOnPower =
    step !== undefined &&
    "ground" in step &&
    step.ground === "machine-off" &&
    isMachineOff(placement) &&
    !onlyTidiesUp(placement, step);
  // A stopped machine can be started at any moment, so every step on that ground has a reading of its own.
  return restsOnPower && !isPowerFresh(placement) && mayBeTaken(placement, plan)
    ? { ...plan, step: undefined, powerAtMs: placement.nowMs }
    : plan;
}

/** The timer runs only while no pod wants the volume, and a watch that has fallen silent may be hiding one. */
function needsFreshPods(placement: Placement, step: Step | undefined): boolean {
  if (!step || placement.nowMs - (placement.state.podsReadMs ?? Number.NEGATIVE_INFINITY) <= PODS_READ_VALID_MS)
    return false;
  const waitReason = step.kind === "record" ? step.changes.waiting?.waitReason : undefined;
  const startsTimer = waitReason !== undefined && waitReason === timerMark(placement)?.waitReason;
  return startsTimer || ("ground" in step && step.ground === "timer" && !onlyTidiesUp(placement, step));
}

/** Holds an attach back until a listing has looked for the disk on other machines. */
function afterVetting(placement: Placement, plan: Plan): Plan {
  const { step } = plan;
  const asksAttacher = step?.kind === "create" && !placement.driver && !placement.reported && !step.record.orphan;
  const publishes = step?.kind === "attach" || step?.kind === "settle-attach" || asksAttacher;
  return publishes && mayBeTaken(placement, plan) && needsVetting(placement)
    ? { ...plan, step: undefined, listAtMs: Math.max(placement.nowMs, (placement.surveyedAtMs ?? 0) + 1) }
    : plan;
}

/** A step that is backing off or withheld needs no fresh reading, and would otherwise ask for one without end. */
function mayBeTaken(placement: Placement, { step }: Plan): boolean {
  return step !== undefined && isDue(placement.state, step.kind, placement.nowMs) && !isWithheld(placement, step);
}

function planSteps(placement: Placement): Plan {
  const failover = failOver(placement);
  if (failover && (!failover.step || mayBeTaken(placement, failover))) return failover;
  // A failover that is not allowed, or keeps failing, must not hide the repairs that can be made.
  const rest = planAttachment(placement);
  return !failover || mayBeTaken(placement, rest) ? rest : together(placement.nowMs, failover, rest);
}

function planAttachment(placement: Placement): Plan {
  const plan = placement.policy.mode === "guard" ? planAsGuard(placement) : planAsController(placement);
  const { orphan } = placement.state;
  return orphan && !plan.step && !isRecorded(placement) ? planOrphan(placement, orphan) : plan;
}

function evidenceWanted(placement: Placement): Plan {
  const { attachment, power, surveyedAtMs = 0 } = placement;
  const powerAtMs = nextPowerReadingAt(placement);
  // A Ready Node's volumes are woken when its Lease falls overdue. The others have only this.
  const wakeAtMs = powerAtMs === undefined ? undefined : silentFromMs(placement);
  if (powerAtMs !== undefined && power?.power === "not-found" && attachment) {
    return { powerAtMs, wakeAtMs, listAtMs: nextListingAt(placement) };
  }
  const error = attachment?.attached || attachment?.deletedMs !== undefined ? undefined : attachment?.attachError;
  const seeksHolder = error !== undefined && mayBeInUseError(error) && !placement.contenders.some(isKnownHolder);
  return { powerAtMs, wakeAtMs, listAtMs: seeksHolder ? surveyedAtMs + LOOK_FOR_HOLDER_MS : undefined };
}

function isKnownHolder(contender: Placement): boolean {
  return contender.state.orphan !== undefined || isRecorded(contender);
}

/** A guard can be narrowed to some drivers and nodes. The labels of a Node that we never saw are unknown. */
export function isSelected({ policy, volume, nodeView }: Placement): boolean {
  if (policy.onlyDrivers && !policy.onlyDrivers.includes(volume.driver)) return false;
  return policy.selectsNode === undefined || (nodeView.node ?? nodeView.finalState)?.selected === true;
}
