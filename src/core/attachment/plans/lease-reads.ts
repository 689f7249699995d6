// When a decision needs a kubelet's Lease from the API server.

import { droppedOnComebackUntil, registeredByMs } from "../../evidence/forgetting.ts";
import { hasOwnHeartbeat, hasRenewedLease, isLeaseFresh, nextLeaseReadAt } from "../../evidence/heartbeat.ts";
import { holdRestsOnLease } from "../../evidence/hold.ts";
import { holdersNode } from "../../evidence/machine.ts";
import { hasOperatorsWord, isSaidToBeOff, isVouchedOff } from "../../evidence/operators-word.ts";
import { awaitsSignOfLife } from "../../evidence/unmounted.ts";
import { isRecorded, isWanted } from "../holding.ts";
import type { Placement } from "../placement.ts";
import { isDetachConfirmed, isDue } from "../state.ts";
import { NOTHING, type Plan, type Step, takesDisk } from "../steps.ts";

const SOONEST_POLL_MS = 500;

function readAt({ nowMs }: Placement, atMs: number | undefined): Plan {
  if (atMs === undefined) return NOTHING;
  return atMs <= nowMs ? { step: { kind: "read-lease" } } : { wakeAtMs: atMs };
}

export function readLease(placement: Placement): Plan {
  const { nodeView } = placement;
  if (!isRecorded(placement) || isVouchedOff(placement)) return NOTHING;
  const node = holdersNode(placement);
  const fromMs =
    node?.ready && !placement.inUse && !isWanted(placement) ? droppedOnComebackUntil(placement, node) : undefined;
  if (fromMs !== undefined) {
    const lastMs = nodeView.leaseRead?.askedMs ?? 0;
    if (lastMs >= fromMs && !nodeView.lease) return { wakeAtMs: registeredByMs(placement) };
    return readAt(placement, lastMs < fromMs ? fromMs : lastMs + Math.max(SOONEST_POLL_MS, (lastMs - fromMs) / 10));
  }
  const isUnidentified = node !== undefined && awaitsSignOfLife(placement, node);
  const isHeard = node?.ready === true && hasRenewedLease(nodeView, node);
  // The CSINodes' watch may be behind.
  if (isUnidentified && isHeard && !placement.inUse && isDue(placement.state, "read-csinode", placement.nowMs))
    return { step: { kind: "read-csinode" } };
  // Silence takes two readings to show. Those of an unready Node are made ahead, so that a taint then works at once.
  const matters = isSaidToBeOff(placement) || nodeView.node?.outOfService === true || node?.ready === false;
  const isAwaited = holdRestsOnLease(placement) || (isUnidentified && !isHeard);
  return matters || isAwaited ? readAt(placement, nextLeaseReadAt(placement)) : NOTHING;
}

/** Whether the step only records a detach that the driver has confirmed, and so needs no fresh evidence. */
export function onlyTidiesUp({ state }: Placement, step: Step): boolean {
  return isDetachConfirmed(state) && !takesDisk(step) && step.kind !== "taint" && step.kind !== "delete-pod";
}

/** A kubelet can come back at any moment, so each step on an operator's word has a reading of its own. */
export function needsFreshLease(placement: Placement, step: Step | undefined): boolean {
  if (!step || !("ground" in step) || onlyTidiesUp(placement, step)) return false;
  // Whatever the ground of a detach, the word lets the driver's NOT_FOUND end it.
  if (step.ground !== "operators-word" && !(step.kind === "finish" && hasOperatorsWord(placement))) return false;
  return !isVouchedOff(placement) && (hasOwnHeartbeat(placement) || placement.inUse) && !isLeaseFresh(placement);
}
