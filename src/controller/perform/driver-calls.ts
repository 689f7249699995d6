// Makes the calls to a driver, and keeps in the placement's history what each outcome does and does not prove.

import { type CallError, Code, describeError, isRealAnswer } from "../../core/attachment/calls.ts";
import { wasOffered } from "../../core/attachment/holding.ts";
import type { Placement } from "../../core/attachment/placement.ts";
import type { Failure } from "../../core/attachment/state.ts";
import type { Step } from "../../core/attachment/steps.ts";
import type { Lane } from "../loop/memory.ts";
import { type ClusterPort, DONE, type Outcome, type Refusal } from "../ports/cluster.ts";
import type { ProviderDisks } from "../ports/storage.ts";
import type { DriverLink } from "./driver-link.ts";

export type CallStep = Extract<Step, { kind: "attach" | "settle-attach" | "detach" }>;

export function isCall(step: Step): step is CallStep {
  return step.kind === "attach" || step.kind === "settle-attach" || step.kind === "detach";
}

export interface CallParts {
  readonly port: ClusterPort;
  readonly nowMs: () => number;
  readonly callTimeoutMs: number;
  readonly mayAct: () => boolean;
  /** Whether deciding now would give this call again. */
  readonly isStillDecided: (placement: Placement, step: CallStep) => boolean;
}

export async function callDriver(
  parts: CallParts,
  link: DriverLink,
  placement: Placement,
  lane: Lane,
  step: CallStep,
): Promise<Outcome> {
  const call = step.kind === "detach" ? "detach" : "attach";
  if (step.kind !== "detach")
    lane.pursuedSinceMs = step.kind === "attach" ? undefined : (lane.pursuedSinceMs ?? parts.nowMs());
  const secrets = step.secret === undefined ? undefined : await parts.port.readSecret(step.secret);
  if (secrets && !secrets.ok) return failWithoutCall(lane, call, secrets);
  // Reading the Secret took time, in which the Lease or the ground may have lapsed.
  if (!parts.mayAct() || (secrets && !parts.isStillDecided(placement, step))) {
    return { ok: false, stale: true, message: "the facts changed before the call" };
  }
  let hasDetached = false;
  const options = {
    timeoutMs: parts.callTimeoutMs,
    secrets: secrets?.value,
    migrated: placement.source?.spec.migrated,
    intent: placement.attachment?.uid,
    isSettling: step.kind === "settle-attach",
    wasOffered: wasOffered(placement),
    maySend(): boolean {
      // A detach that has begun cannot be taken back.
      const may = parts.mayAct() && (hasDetached || parts.isStillDecided(placement, step));
      hasDetached ||= may && step.kind === "detach";
      return may;
    },
  };
  const result =
    step.kind === "detach"
      ? await link.port.detach(step.request, options)
      : await link.port.attach(step.request, options);
  if (!result.ok && result.isUnsent) return { ok: false, stale: true, message: result.message };
  noteCall(lane, step, parts.nowMs());
  const failure = result.ok ? undefined : nextFailure(lane.failure, call, result);
  lane.failure = failure;
  if (step.kind === "detach") {
    lane.attach = { state: "answered" };
    lane.detached = result.ok;
    lane.abandoned ||= step.abandonsAttach && !placement.source?.pv;
  } else {
    lane.detached = false;
    lane.seenElsewhere &&= !result.ok;
    if (step.kind === "attach") lane.released = undefined;
    lane.attach = result.ok
      ? { state: "succeeded", context: result.value ?? {}, machine: placement.attachment?.record.machine }
      : { state: failure?.answered ? "answered" : "unanswered" };
  }
  if (failure === undefined) return DONE;
  if (failure.code === Code.Unavailable) link.doubt();
  // CSI forbids retrying this one. It is tried again only if the driver restarts.
  const retryAfterMs = failure.code === Code.Unimplemented ? Number.POSITIVE_INFINITY : undefined;
  return { ok: false, stale: false, message: describeError(failure), retryAfterMs };
}

/** Only readings tell whether this worked, since a provider's OK means no more than "accepted". */
export async function callProvider(
  parts: CallParts,
  disks: ProviderDisks,
  lane: Lane,
  step: Step & { kind: "provider-detach" },
): Promise<Outcome> {
  const result = await disks.detach(step.request, { timeoutMs: parts.callTimeoutMs, intent: lane.attachmentUid });
  noteCall(lane, step, parts.nowMs());
  if (!result.ok) return { ok: false, stale: false, message: result.message };
  lane.detached = false;
  lane.attach = { state: "answered" };
  return DONE;
}

function noteCall(lane: Lane, step: Step, nowMs: number): void {
  lane.wasContradicted ||= lane.detached && lane.readings?.shows === "attached";
  lane.lastCall = step.kind;
  lane.isDetachUnsent = false;
  lane.lastCallMs = nowMs;
  lane.readings = undefined;
}

export function failWithoutCall(lane: Lane, call: Failure["call"], refusal: Refusal): Refusal {
  lane.failure = nextFailure(lane.failure, call, { message: refusal.message });
  return refusal;
}

function nextFailure(last: Failure | undefined, call: Failure["call"], { code, message }: CallError): Failure {
  const previous = last?.call === call ? last : undefined;
  const streak = previous !== undefined && previous.code === code ? previous.streak + 1 : 1;
  return { call, code, message, streak, answered: code === undefined || isRealAnswer({ code, message }, previous) };
}
