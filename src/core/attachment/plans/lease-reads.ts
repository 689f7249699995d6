// When a decision needs a kubelet's Lease from the API server.
import { droppedOnComebackUntil, registeredByMs } from "../../evidence/forgetting.ts";
import { holdersNode, isSaidToBeOff, isVouchedOff } from "../../evidence/grounds.ts";
import { hasOwnHeartbeat, isLeaseFresh, nextLeaseReadAt } from "../../evidence/heartbeat.ts";
import { isRecorded, isWanted } from "../holding.ts";
import type { Pair } from "../placement.ts";
import { NOTHING, type Plan, type Step } from "../steps.ts";

const SOONEST_POLL_MS = 500;

function readAt({ nowMs }: Pair, atMs: number | undefined): Plan {
  if (atMs === undefined) return NOTHING;
  return atMs <= nowMs ? { step: { kind: "read-lease" } } : { wakeAtMs: atMs };
}

export function readLease(pair: Pair): Plan {
  const { site } = pair;
  if (!isRecorded(pair) || isVouchedOff(pair)) return NOTHING;
  const node = holdersNode(pair);
  const fromMs = node?.ready && !pair.inUse && !isWanted(pair) ? droppedOnComebackUntil(pair, node) : undefined;
  if (fromMs !== undefined) {
    const lastMs = site.leaseRead?.atMs ?? 0;
    if (lastMs >= fromMs && !site.lease) return { wakeAtMs: registeredByMs(pair) };
    return readAt(pair, lastMs < fromMs ? fromMs : lastMs + Math.max(SOONEST_POLL_MS, (lastMs - fromMs) / 10));
  }
  // Silence takes two readings to show. Those of an unready Node are made ahead, so that a taint then works at once.
  const matters = isSaidToBeOff(pair) || site.node?.outOfService === true || node?.ready === false;
  return matters ? readAt(pair, nextLeaseReadAt(pair)) : NOTHING;
}

/** A kubelet can come back at any moment, so each step on an operator's word has a reading of its own. */
export function needsFreshLease(pair: Pair, step: Step | undefined): boolean {
  if (!step || !("ground" in step) || step.ground !== "operators-word" || pair.history.detached) return false;
  return !isVouchedOff(pair) && (hasOwnHeartbeat(pair) || pair.inUse) && !isLeaseFresh(pair);
}
