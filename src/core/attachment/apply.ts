// The state machine of one placement: what each event does and does not prove.

import { mayRemountUnlisted } from "../evidence/forgetting.ts";
import type { Ground } from "../evidence/ground.ts";
import { isSameRegistration, relationOf } from "../evidence/machine.ts";
import { type Listing, stageOf, withReading, withSighting } from "../evidence/readings.ts";
import type { AttachmentFacts, AttachmentRecord, Holder } from "../facts/objects.ts";
import type { PlacementFacts } from "../facts/placement-facts.ts";
import { type CallError, Code, isPassing, isRealAnswer } from "./calls.ts";
import type { AttachmentEvent, StepDone, StepFailed } from "./events.ts";
import { attachMayBePending, wasOffered } from "./holding.ts";
import { endsLostAttach, withRecordedError } from "./lost-attach.ts";
import type { Placement, Policy } from "./placement.ts";
import { isAttachOverdue } from "./pursuit.ts";
import { afterDriverRestart } from "./retries.ts";
import {
  type AttachmentState,
  type Failure,
  INITIAL_STATE,
  isDetachConfirmed,
  lastCallMs,
  type Phase,
} from "./state.ts";
import { isCall, isRead, type Step } from "./steps.ts";

type Changes = Partial<AttachmentState> | undefined;

const SETTLED: Phase = { name: "settled" };
const UNMOUNTED: AttachmentRecord = {};
const NOT_CALLED: Phase = { name: "not-called" };

export function apply(state: AttachmentState, event: AttachmentEvent): AttachmentState {
  const changes = changesFor(state, event);
  return changes ? { ...state, ...changes } : state;
}

/** Whether the objects show something that they may stop showing, so that a placement needs a state before any step. */
export function isWorthRemembering(facts: PlacementFacts, { mode }: Policy): boolean {
  const { attachment, heldThrough, nodeView } = facts;
  // An attach error may be the only sign of an unanswered call, and the attacher's next overwrites it.
  if (attachment?.attachError) return true;
  // An operator says that a deleted holder is off by removing its record.
  if (heldThrough && !nodeView.node) return true;
  // Once it is attached, nothing shows that no kubelet was ever told of it.
  return mode === "controller" && attachment !== undefined && !wasOffered(facts);
}

function changesFor(state: AttachmentState, event: AttachmentEvent): Changes {
  switch (event.type) {
    case "step-began":
      return { inFlight: event.step.kind, ...onBegin(state, event.step, event.nowMs) };
    case "step-done":
      return onDone(state, event);
    case "step-failed":
      return onFailure(state, event);
    case "facts-seen":
      return onFacts(state, event.facts, event.nowMs);
    case "object-changed": {
      const { podsToRestart, hasAbandonedAttach, mountedRecord } = state;
      const lasting = { podsToRestart, hasAbandonedAttach, mountedRecord };
      const attachment = event.facts?.attachment;
      const confirmedOn = attachment?.attached ? attachment.nodeId : undefined;
      return { ...INITIAL_STATE, attachmentUid: attachment?.uid, confirmedOn, ...lasting };
    }
    case "listed":
      return onListing(state, event.facts, event.listing);
    case "orphan-seen":
      return { orphan: withSighting(state.orphan, event.holder, event.isKnown, event.listing) };
    case "orphan-gone":
      return state.orphan && { orphan: undefined };
    case "alias-deleted":
      return { status: "outdated-by-alias" };
    case "driver-reconnected":
      return { retries: afterDriverRestart(state) };
    case "waiting":
      if (state.waitReason?.name === event.reason) return undefined;
      return { waitReason: event.reason === undefined ? undefined : { name: event.reason, sinceMs: event.nowMs } };
  }
}

function onBegin({ phase }: AttachmentState, step: Step, nowMs: number): Changes {
  const { kind } = step;
  if (kind === "set-holder" && !step.pv.holder && !step.isFirstRecord) return { owedHolder: step.holder };
  // The write may land even if its reply says otherwise.
  if (kind === "report") return { isNeverReported: false };
  if (phase.name !== "unknown" && phase.name !== "attaching") return undefined;
  if (kind === "attach") return { phase: { name: phase.name } };
  if (kind === "settle-attach") return { phase: { ...phase, pursuedSinceMs: phase.pursuedSinceMs ?? nowMs } };
  return undefined;
}

function onDone(state: AttachmentState, event: StepDone): Changes {
  const { step, placement } = event;
  const { [step.kind]: _ended, ...retries } = state.retries;
  const ended = { inFlight: undefined, lastStep: step.kind, retries };
  if (!placement) return ended;
  const effects = isCall(step) || step.kind === "provider-detach" ? afterCall : afterWrite;
  const ground = state.release ? undefined : groundSpentBy(step, placement);
  return {
    ...ended,
    ...("attachment" in step && { hasWriteBarrier: true }),
    ...effects(state, event, placement),
    ...(ground && {
      release: { ground, machineVanished: placement.power?.power === "not-found" },
      mountedRecord: UNMOUNTED,
    }),
  };
}

function onFailure(state: AttachmentState, event: StepFailed): Changes {
  const { step, placement, error } = event;
  const ended = { inFlight: undefined, lastStep: undefined, retries: { ...state.retries, [step.kind]: event.retry } };
  if (placement && error?.code !== undefined) return { ...ended, ...afterCall(state, event, placement) };
  if (error) {
    // An attach that has had its time is given up when the detach is decided, even if that cannot be sent.
    const givenUp = step.kind === "detach" && step.abandonsAttach && placement && isAttachOverdue(placement);
    const abandoned = givenUp && { phase: SETTLED, readings: undefined, ...abandonment(step, placement) };
    return { ...ended, failure: nextFailure(state, step, error, event.nowMs), ...abandoned };
  }
  // The deletion may still be on its way, so it is now a delayed write like a previous leader's.
  if (step.kind === "delete") return { ...ended, hasWriteBarrier: false };
  // It can no longer land, and if it has, the same Node, just read, shows the entry.
  if (
    step.kind === "report" &&
    event.isStale &&
    placement?.heldThrough &&
    placement.nodeView.node?.uid === step.node.uid
  )
    return { ...ended, isNeverReported: placement.state.isNeverReported };
  // By the next try the confirmation may be old, or of a machine that the object no longer stands for.
  if (step.kind === "mark-attached" && state.phase.name === "attach-confirmed") return { ...ended, phase: SETTLED };
  return ended;
}

/** The ground on which a step, once done, has given the attachment up. */
export function groundSpentBy(step: Step, placement: Placement): Ground | undefined {
  const onlyPrepares = ["taint", "delete-pod", "create", "record", "hold"].includes(step.kind);
  if (onlyPrepares || (step.kind === "withdraw" && placement.attachment)) return undefined;
  return "ground" in step ? step.ground : undefined;
}

/** A driver or provider was called. Whatever it said, the readings taken so far are void. */
function afterCall(state: AttachmentState, event: StepDone | StepFailed, placement: Placement): Changes {
  const { step, nowMs } = event;
  const error = event.type === "step-failed" ? event.error : undefined;
  const wasFalseOk = isDetachConfirmed(state) && state.readings?.shows === "attached";
  const lastCall = { kind: step.kind, endedMs: nowMs, followsFalseOk: state.lastCall?.followsFalseOk || wasFalseOk };
  const called = { lastCall, isDetachUnsent: false, readings: undefined };
  // A provider's OK means no more than "accepted", so only readings tell whether it worked.
  if (step.kind === "provider-detach")
    return { ...called, ...(!error && { phase: SETTLED }), ...abandonment(step, placement) };
  const failure = error && nextFailure(state, step, error, nowMs);
  if (step.kind === "detach") {
    const unchanged = state.phase.name === "never-found" ? state.phase : SETTLED;
    const phase: Phase = failure ? unchanged : { name: "detach-confirmed" };
    return { ...called, failure, phase, ...abandonment(step, placement) };
  }
  const attempted = { ...called, failure, release: step.kind === "attach" ? undefined : state.release };
  if (event.type === "step-done") {
    const machine = placement.attachment?.record.machine;
    return {
      ...attempted,
      seenElsewhere: false,
      attachedAgainAs: state.readings?.stage === "attached" ? state.readings.shows : undefined,
      phase: { name: "attach-confirmed", context: event.context ?? {}, machine },
    };
  }
  return { ...attempted, ...(failure && afterFailedAttach(state, placement, failure, nowMs)) };
}

function afterFailedAttach({ phase }: AttachmentState, placement: Placement, own: Failure, nowMs: number): Changes {
  const answered = attachMayBePending(placement) ? endsLostAttach(placement, own, nowMs) : own.answered;
  const failure = { ...own, answered };
  const pursuedSinceMs = "pursuedSinceMs" in phase ? phase.pursuedSinceMs : undefined;
  if (!answered) return { failure, phase: { name: "attaching", pursuedSinceMs } };
  const isNeverFound = own.code === Code.NotFound && (phase.name === "not-called" || phase.name === "never-found");
  return { failure, phase: isNeverFound ? { name: "never-found" } : SETTLED };
}

function nextFailure({ failure }: AttachmentState, step: Step, { code, message }: CallError, nowMs: number): Failure {
  const call = step.kind === "detach" ? "detach" : "attach";
  const previous = failure?.call === call ? failure : undefined;
  const streak = previous !== undefined && previous.code === code ? previous.streak + 1 : 1;
  const answered = code === undefined || isRealAnswer({ code, message }, previous);
  const isRefusal = code !== undefined && !isPassing({ code, message });
  const refusedSinceMs = isRefusal ? (previous?.refusedSinceMs ?? nowMs) : undefined;
  return { call, code, message, streak, answered, refusedSinceMs };
}

function abandonment({ abandonsAttach }: { readonly abandonsAttach: boolean }, { source }: Placement): Changes {
  return abandonsAttach && !source?.pv ? { hasAbandonedAttach: true } : undefined;
}

/** A request to the API server has succeeded. */
function afterWrite(state: AttachmentState, { step, attachmentUid, nowMs }: StepDone, placement: Placement): Changes {
  const { phase } = state;
  switch (step.kind) {
    case "create": {
      const { offered } = step.record;
      const born = step.nodeId === undefined ? phase : offered ? SETTLED : NOT_CALLED;
      return { attachmentUid, hasWriteBarrier: true, isNeverReported: !offered, phase: born };
    }
    case "set-holder":
      return step.isFirstRecord ? { isNeverReported: true } : undefined;
    case "claim": {
      // A node ID with no finalizer shows that a call was made, and the finalizer removed by hand.
      const isUntouched = !step.attachment.hasFinalizer && step.attachment.nodeId === undefined;
      if (!isUntouched && !isDetachConfirmed(state)) return { failure: undefined };
      if (!wasOffered(placement)) return { failure: undefined, phase: NOT_CALLED };
      return { failure: undefined, phase: isDetachConfirmed(state) ? SETTLED : phase };
    }
    case "read-node-pods":
      return { podsReadMs: nowMs };
    case "read-pod":
      return { podRead: `${step.pod.uid} ${step.kubelet}` };
    case "record": {
      // One with no ground of ours is another controller's, whose detach may be on its way.
      const recordsRelease = step.ground && step.changes.released && !step.attachment.record.released;
      return recordsRelease ? { isDetachUnsent: placement.driver !== undefined } : undefined;
    }
    case "mark-attached":
      return { phase: SETTLED, failure: undefined };
    case "mark-unattached":
      return {
        phase: phase.name === "attaching" || phase.name === "detach-confirmed" ? phase : SETTLED,
        status: step.forRebind ? "cleared-for-rebind" : "trusted",
        podsToRestart: step.podsToRestart ?? state.podsToRestart,
      };
    case "rebind":
      return {
        phase: phase.name === "attach-confirmed" ? SETTLED : phase,
        status: state.status === "cleared-for-rebind" ? "trusted" : state.status,
        readings: undefined,
      };
    case "report":
      return { release: undefined, hasAbandonedAttach: false };
    case "delete":
      return abandonment(step, placement);
    default:
      return undefined;
  }
}

/** Pods that start again on a new machine mount afresh. */
function stillStranded({ podsToRestart }: AttachmentState, facts: PlacementFacts): readonly string[] {
  return podsToRestart.length > 0 && relationOf(facts) === "replaced" ? [] : podsToRestart;
}

function stillOwed(
  { owedHolder }: AttachmentState,
  { source, nodeView: { node }, reported }: PlacementFacts,
): Holder | undefined {
  if (!owedHolder || !source?.pv || source.pv.holder) return undefined;
  return node && isSameRegistration(owedHolder.machine, node.machine) && !reported ? undefined : owedHolder;
}

/** This runs before every decision, so it gives undefined when nothing has changed. */
function onFacts(state: AttachmentState, facts: PlacementFacts, nowMs: number): Changes {
  const { attachment, reported } = facts;
  const name = stageOf(facts);
  const stage = state.stage?.name === name ? state.stage : { name, sinceMs: state.stage ? nowMs : 0 };
  const readings = state.readings?.stage === name ? state.readings : undefined;
  const orphan = attachment || reported ? undefined : state.orphan;
  const isConfirmed = attachment?.attached && attachment.uid === state.attachmentUid;
  const confirmedOn = isConfirmed ? attachment.nodeId : state.confirmedOn;
  const recordedDoubt = withRecordedError(state.recordedDoubt, attachment, nowMs);
  const mountedRecord = attachment && !state.release ? recordIfMayBeMounted(facts, attachment) : state.mountedRecord;
  const isUnoffered = attachment !== undefined && attachment.uid === state.attachmentUid && !wasOffered(facts);
  const isNeverReported = !reported && (state.isNeverReported || isUnoffered);
  const wasHolder = !facts.nodeView.node && (state.wasHolder || facts.heldThrough !== undefined);
  // The reply to a rebind can be lost, and the next machine must not inherit what it was for.
  const status = state.status === "cleared-for-rebind" && relationOf(facts) === "same" ? "trusted" : state.status;
  const { node } = facts.nodeView;
  const remountableIn = node && mayRemountUnlisted(facts, node) ? node.bootId : state.remountableIn;
  const podsToRestart = stillStranded(state, facts);
  const owedHolder = stillOwed(state, facts);
  const isSame =
    owedHolder === state.owedHolder &&
    podsToRestart === state.podsToRestart &&
    remountableIn === state.remountableIn &&
    status === state.status &&
    wasHolder === state.wasHolder &&
    isNeverReported === state.isNeverReported &&
    stage === state.stage &&
    readings === state.readings &&
    orphan === state.orphan &&
    confirmedOn === state.confirmedOn &&
    recordedDoubt === state.recordedDoubt &&
    mountedRecord === state.mountedRecord;
  return isSame
    ? undefined
    : {
        stage,
        readings,
        orphan,
        confirmedOn,
        recordedDoubt,
        mountedRecord,
        isNeverReported,
        wasHolder,
        status,
        remountableIn,
        podsToRestart,
        owedHolder,
      };
}

/** An object whose finalizer is removed by hand can go between two looks, so this does not wait for its deletion. */
function recordIfMayBeMounted(facts: PlacementFacts, { attached, record }: AttachmentFacts): AttachmentRecord {
  return (attached || record.offered) && !record.released && relationOf(facts) !== "replaced" ? record : UNMOUNTED;
}

function onListing(state: AttachmentState, facts: PlacementFacts, listing: Listing): Changes {
  const { inFlight, failure, stage } = state;
  // A listing that overlaps a step of ours, or an external attacher's, may show the disk as it was before that step.
  const isEarlier = stage !== undefined && (stage.name !== stageOf(facts) || listing.beganMs < stage.sinceMs);
  const overlaps = (inFlight && !isRead({ kind: inFlight })) || listing.beganMs < lastCallMs(state) || isEarlier;
  if (overlaps || state.attachmentUid !== facts.attachment?.uid) return undefined;
  const readings = withReading(state.readings, facts, listing);
  // A repeat that the status announces must still be made, so what keeps it from being made still counts.
  const isRepeatOpen = ["unknown", "attaching"].includes(state.phase.name) && facts.attachment?.attachError;
  const isSound = readings?.shows === "attached" && facts.attachment?.attached && !isRepeatOpen;
  const lookedFor: Phase =
    readings?.shows === "attached" ? SETTLED : { name: "never-found", lookedForMs: listing.beganMs };
  return {
    readings,
    phase: state.phase.name === "never-found" ? lookedFor : state.phase,
    attachedAgainAs: readings?.shows === "attached" ? undefined : state.attachedAgainAs,
    seenElsewhere: readings ? readings.elsewhere.length > 0 : state.seenElsewhere,
    failure: isSound && failure?.call === "attach" && failure.answered ? undefined : failure,
  };
}
