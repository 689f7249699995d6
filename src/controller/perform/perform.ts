// Runs one action, and accounts for it: state, backoff, log and metrics.

import { accountOf } from "../../core/attachment/account.ts";
import { groundSpentBy } from "../../core/attachment/apply.ts";
import type { Action } from "../../core/attachment/decide.ts";
import type { Placement } from "../../core/attachment/placement.ts";
import { repairOf } from "../../core/attachment/plans/repairs.ts";
import { longestBackoffMs } from "../../core/attachment/retries.ts";
import type { Retry } from "../../core/attachment/state.ts";
import { isCall, isRead, type Step } from "../../core/attachment/steps.ts";
import { attachedNotices } from "../../core/findings/notices.ts";
import { pluginName } from "../../core/volumes/identity.ts";
import type { LogFields } from "../../util/log.ts";
import { backoffMs } from "../../util/timers.ts";
import type { DiskMemory, PlacementMemory } from "../loop/memory.ts";
import type { Refusal } from "../ports/cluster.ts";
import type { OperationReport } from "../ports/telemetry.ts";
import { setPvFinalizer, writeStep } from "./cluster-writes.ts";
import { type CallParts, callDriver, callProvider } from "./driver-calls.ts";
import type { DriverLink } from "./driver-link.ts";
import type { Parts } from "./parts.ts";
import { reportRelease, reportRepair } from "./repair-reporter.ts";
import type { StepResult } from "./step-result.ts";

/** Losing a race for an object is routine, and is retried at once unless it keeps happening. */
const FREE_CONFLICTS = 8;
/** An attachment's whole life takes far fewer writes. So many, with no rest between, mean that someone undoes them. */
const MOST_WRITES_IN_A_ROW = 32;
const REST_MS = 30_000;
const UNDONE: StepResult = {
  ok: false,
  stale: false,
  dropped: true,
  message: "something keeps undoing this write; the object's managedFields or the audit log show what",
};

export async function perform(
  parts: CallParts,
  action: Action,
  disk: DiskMemory,
  link: DriverLink | undefined,
): Promise<void> {
  const { log, nowMs } = parts;
  const { key, placement, step } = action;
  const memory = disk.open(key, placement);
  const beganMs = nowMs();
  const fields = logFields(action);
  log[isRead(step) ? "debug" : "info"](fields, "action");
  memory.apply({ type: "step-began", step, nowMs: beganMs });
  const outcome = await carryOut(parts, action, link).catch(
    (error: unknown): StepResult => ({ ok: false, stale: false, message: `internal error: ${String(error)}` }),
  );
  const result = isUndone(memory, step, outcome, beganMs) ? UNDONE : outcome;
  const before = memory.state;
  const ended = { step, placement, nowMs: nowMs() };
  if (result.ok) {
    memory.apply({ type: "step-done", ...ended, attachmentUid: result.attachmentUid, context: result.context });
    if (placement) followUp(parts, placement, step, disk);
  } else {
    const last = before.retries[step.kind];
    memory.apply({
      type: "step-failed",
      ...ended,
      retry: nextRetry(parts, last, result, longestBackoffMs(step.kind, result.error)),
      isStale: result.stale,
      error: result.error,
    });
    const isNews = !result.stale && result.message !== last?.reason;
    log[isNews ? "warn" : "debug"]({ ...fields, error: result.message }, "action failed");
  }
  if (!placement) return;
  timeOperations(parts, placement, memory, step, result, beganMs);
  const ground = before.release ? undefined : memory.state.release?.ground;
  if (ground) reportRelease(parts, placement, step, ground);
  reportRepair(parts, placement, step, result);
}

/** The placement's VolumeAttachment has gone, which ends its detach. */
export function reportEnded(parts: Parts, memory: PlacementMemory): void {
  if (memory.detachBeganMs !== undefined) reportOperation(parts, memory, "volume_detach", memory.detachBeganMs, true);
}

async function carryOut(
  parts: CallParts,
  { placement, step }: Action,
  link: DriverLink | undefined,
): Promise<StepResult> {
  const { port, provider } = parts;
  if (step.kind === "unprotect-pv") return setPvFinalizer(port, step.pv, step.driver, false);
  if (step.kind === "provider-detach") {
    if (placement && provider?.disks) return callProvider(parts, provider.disks, placement, step);
  } else if (isCall(step)) {
    if (placement && link) return callDriver(parts, link, placement, step);
  } else if (placement) return writeStep(parts, placement, step);
  throw new Error(`nothing can carry out the step ${step.kind}`);
}

/**
 * Counts writes, to notice one that keeps being undone. It is then treated as failed so that it backs off, which is
 * safe because the rules assume that a failed write may have landed.
 */
function isUndone(memory: PlacementMemory, step: Step, { ok }: StepResult, beganMs: number): boolean {
  const callsOut = isCall(step) || step.kind === "provider-detach";
  // Each failed call is followed by a write of its error, and the call's own backoff already paces those.
  if (callsOut && !ok) memory.writesInARow = 0;
  if (callsOut || isRead(step) || !ok) return false;
  const dueMs = Math.max(memory.lastWriteMs, memory.state.retries[step.kind]?.atMs ?? 0);
  memory.writesInARow = beganMs - dueMs > REST_MS ? 1 : memory.writesInARow + 1;
  memory.lastWriteMs = beganMs;
  return memory.writesInARow > MOST_WRITES_IN_A_ROW;
}

/** What a finished step means for others than its own placement. */
function followUp(parts: Parts, placement: Placement, { kind }: Step, disk: DiskMemory): void {
  if (kind === "report" && placement.attachment?.deletedMs === undefined)
    for (const notice of attachedNotices(placement)) parts.port.tell(notice);
  if (kind === "delete" && !placement.driver)
    for (const alias of placement.aliases) disk.open(alias.key, alias).apply({ type: "alias-deleted" });
}

function nextRetry(parts: Parts, last: Retry | undefined, refusal: Refusal, longestMs: number): Retry {
  const { stale, dropped, message, retryAfterMs = 0 } = refusal;
  const { nowMs, retryStartMs, retryMaxMs, random } = parts;
  const failures = (last?.failures ?? 0) + 1;
  const counted = stale ? failures - FREE_CONFLICTS : failures;
  const delayMs = counted > 0 ? backoffMs(counted, retryStartMs, Math.min(retryMaxMs, longestMs), random) : 0;
  return {
    failures,
    atMs: nowMs() + Math.max(delayMs, retryAfterMs),
    reason: message,
    wasDropped: dropped,
    wasCutShort: last?.wasCutShort,
  };
}

/** An attach or a detach takes several steps, and its metric spans them all. */
function timeOperations(
  parts: Parts,
  placement: Placement,
  memory: PlacementMemory,
  step: Step,
  result: StepResult,
  beganMs: number,
): void {
  if (!result.ok) {
    const operation = step.kind === "detach" ? "volume_detach" : "volume_attach";
    if (isCall(step) && !result.stale) reportOperation(parts, memory, operation, beganMs, false);
    return;
  }
  if (step.kind === "create" || step.kind === "attach") memory.attachBeganMs ??= beganMs;
  if (step.kind === (placement.policy.mode === "controller" ? "report" : "mark-attached")) {
    reportOperation(parts, memory, "volume_attach", memory.attachBeganMs ?? beganMs, true);
    memory.attachBeganMs = undefined;
    memory.detachBeganMs = undefined;
  }
  if (step.kind === "detach" || groundSpentBy(step, placement)) memory.detachBeganMs ??= beganMs;
}

function reportOperation(
  parts: Parts,
  { placement, migrated }: PlacementMemory,
  operation: OperationReport["operation"],
  sinceMs: number,
  succeeded: boolean,
): void {
  const { telemetry, nowMs } = parts;
  if (!placement) return;
  telemetry.operation({
    operation,
    plugin: pluginName(placement.volume),
    migrated,
    succeeded,
    durationMs: nowMs() - sinceMs,
  });
}

function logFields({ placement, step }: Action): LogFields {
  const needsAccount = placement && (("ground" in step && step.ground) || repairOf(placement, step));
  return {
    action: step.kind,
    volume: placement?.volume.uniqueName,
    node: placement?.nodeName,
    pv: "pv" in step ? step.pv.key : undefined,
    nodeId: "request" in step ? step.request.nodeId : undefined,
    ...(needsAccount && accountOf(placement, step)),
  };
}
