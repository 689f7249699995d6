import type { Action } from "../../core/attachment/decide.ts";
import type { Placement } from "../../core/attachment/placement.ts";
import type { Retry } from "../../core/attachment/state.ts";
import { isRead, type Step } from "../../core/attachment/steps.ts";
import { pluginName } from "../../core/volumes/identity.ts";
import { backoffMs } from "../../util/backoff.ts";
import type { Random } from "../../util/clock.ts";
import type { Log, LogFields } from "../../util/log.ts";
import type { DiskMemory, Lane } from "../loop/memory.ts";
import type { Outcome, Refusal } from "../ports/cluster.ts";
import type { Provider } from "../ports/storage.ts";
import type { OperationReport, Telemetry } from "../ports/telemetry.ts";
import { groundSpentBy, setPvFinalizer, type WriteParts, writeStep } from "./cluster-writes.ts";
import { type CallParts, callDriver, callProvider, isCall } from "./driver-calls.ts";
import type { DriverLink } from "./driver-link.ts";
import { reportRepair } from "./repair-reporter.ts";

/** Losing a race for an object is routine, and is retried at once unless it keeps happening. */
const FREE_CONFLICTS = 8;

export interface PerformerParts extends CallParts, WriteParts {
  readonly provider: Provider | undefined;
  readonly log: Log;
  readonly telemetry: Telemetry;
  readonly random: Random;
  readonly retryStartMs: number;
  readonly retryMaxMs: number;
}

/** Runs one action, and accounts for it: log, metrics and backoff. */
export class Performer {
  readonly #parts: PerformerParts;

  constructor(parts: PerformerParts) {
    this.#parts = parts;
  }

  async perform(action: Action, memory: DiskMemory, link: DriverLink | undefined): Promise<void> {
    const { log, nowMs } = this.#parts;
    const { key, placement, step } = action;
    const lane = memory.lane(key, placement);
    const beganMs = nowMs();
    const fields = logFields(action);
    if (isRead(step)) log.debug(fields, "action");
    else log.info(fields, "action");
    lane.inFlight = step.kind;
    const outcome = await this.#run(action, memory, lane, link).catch(
      (error: unknown): Refusal => ({ ok: false, stale: false, message: `internal error: ${String(error)}` }),
    );
    lane.inFlight = undefined;
    lane.lastStep = outcome.ok ? step.kind : undefined;
    const { [step.kind]: last, ...others } = lane.retries;
    lane.retries = outcome.ok ? others : { ...others, [step.kind]: this.#nextRetry(last, outcome) };
    if (!outcome.ok) {
      const isNews = !outcome.stale && outcome.message !== last?.reason;
      log[isNews ? "warn" : "debug"]({ ...fields, error: outcome.message }, "action failed");
    }
    if (!placement) return;
    this.#account(placement, lane, step, outcome, beganMs);
    reportRepair(this.#parts, placement, step, outcome);
  }

  /** The lane's attachment has gone. */
  noteEnded({ placement, detachBeganMs, migrated }: Lane): void {
    if (!placement || detachBeganMs === undefined) return;
    const durationMs = this.#parts.nowMs() - detachBeganMs;
    const plugin = pluginName(placement.volume);
    this.#parts.telemetry.operation({ operation: "volume_detach", plugin, migrated, succeeded: true, durationMs });
  }

  async #run(
    { placement, step }: Action,
    memory: DiskMemory,
    lane: Lane,
    link: DriverLink | undefined,
  ): Promise<Outcome> {
    if (step.kind === "unprotect-pv") return setPvFinalizer(this.#parts.port, step.pv, step.driver, false);
    const disks = this.#parts.provider?.disks;
    if (step.kind === "provider-detach") {
      if (disks) return callProvider(this.#parts, disks, lane, step);
    } else if (placement && !isCall(step)) return writeStep(this.#parts, memory, placement, lane, step);
    if (placement && link && isCall(step)) return callDriver(this.#parts, link, placement, lane, step);
    throw new Error(`nothing can carry out the step ${step.kind}`);
  }

  #nextRetry(last: Retry | undefined, { stale, message, retryAfterMs = 0 }: Refusal): Retry {
    const { nowMs, retryStartMs, retryMaxMs, random } = this.#parts;
    const failures = (last?.failures ?? 0) + 1;
    const counted = stale ? failures - FREE_CONFLICTS : failures;
    const delayMs = counted > 0 ? backoffMs(counted, retryStartMs, retryMaxMs, random) : 0;
    return { failures, atMs: nowMs() + Math.max(delayMs, retryAfterMs), reason: message };
  }

  #account(placement: Placement, lane: Lane, step: Step, outcome: Outcome, beganMs: number): void {
    const { telemetry, nowMs } = this.#parts;
    const report = (operation: OperationReport["operation"], sinceMs: number): void => {
      const { migrated } = lane;
      const durationMs = nowMs() - sinceMs;
      telemetry.operation({
        operation,
        plugin: pluginName(placement.volume),
        migrated,
        succeeded: outcome.ok,
        durationMs,
      });
    };
    if (!outcome.ok) {
      if (isCall(step) && !outcome.stale) report(step.kind === "detach" ? "volume_detach" : "volume_attach", beganMs);
      return;
    }
    if (step.kind === "create" || step.kind === "attach") lane.attachBeganMs ??= beganMs;
    if (step.kind === (placement.policy.mode === "controller" ? "report" : "mark-attached")) {
      report("volume_attach", lane.attachBeganMs ?? beganMs);
      lane.attachBeganMs = undefined;
      lane.detachBeganMs = undefined;
    }
    const ground = groundSpentBy(step, placement);
    if (ground !== undefined || step.kind === "detach") lane.detachBeganMs ??= beganMs;
    if (ground === undefined || lane.released !== undefined) return;
    lane.released = ground;
    lane.machineVanished = placement.power?.power === "not-found";
    telemetry.released({ volume: placement.volume.uniqueName, node: placement.nodeName, ground });
  }
}

function logFields({ placement, step }: Action): LogFields {
  return {
    action: step.kind,
    volume: placement?.volume.uniqueName,
    node: placement?.nodeName,
    pv: "pv" in step ? step.pv.key : undefined,
    nodeId: "request" in step ? step.request.nodeId : undefined,
    ground: "ground" in step ? step.ground : undefined,
  };
}
