// The ground `timer`: the node has been unready or deleted for --force-detach-after. It proves nothing, so it is opt-in.

import type { Placement } from "../attachment/placement.ts";
import type { NodeFacts, Waiting } from "../facts/objects.ts";
import { detachCutsOff } from "../volumes/cut-off.ts";
import { finalStateOf, holdersNode, isOriginalNode, isOtherHardware, recordedMachine } from "./machine.ts";

const GONE_REASON = "node-gone";
export function hasTimerRun(placement: Placement): boolean {
  return (timerEndsAt(placement) ?? Number.POSITIVE_INFINITY) <= placement.nowMs;
}

export function timerEndsAt(placement: Placement): number | undefined {
  const mark = timerMark(placement);
  return mark && mark.sinceMs + placement.policy.forceDetachAfterMs;
}

/** The mark that an unwanted attachment should carry while its timer runs. */
export function timerMark(placement: Placement): Waiting | undefined {
  if (!timerCovers(placement)) return undefined;
  const node = timedNode(placement);
  const waitReason = node ? unreadyReason(node) : GONE_REASON;
  if (waitReason === undefined) return undefined;
  // An entry with no object has nowhere to keep a mark, so its timer starts again with the process.
  const remembered = placement.state.waitReason && {
    sinceMs: placement.state.waitReason.sinceMs,
    waitReason: placement.state.waitReason.name,
  };
  const marked = placement.attachment ? placement.attachment.record.waiting : remembered;
  if (marked?.waitReason === waitReason && (node || !hasComeAndGone(placement, marked.sinceMs))) return marked;
  const finalState = node ? undefined : finalStateOf(placement);
  const ranOn = marked !== undefined && finalState !== undefined && unreadyReason(finalState) === marked.waitReason;
  return { sinceMs: ranOn ? marked.sinceMs : placement.nowMs, waitReason };
}

/** With no machine on record, a new node ID may be all that has changed, so the Node still has to be unready. */
function timedNode(placement: Placement): NodeFacts | undefined {
  const { node } = placement.nodeView;
  return node && !recordedMachine(placement) && isOriginalNode(placement, node) ? node : holdersNode(placement);
}

/** The machine may have had a Node again while nothing could be written. */
function hasComeAndGone(placement: Placement, sinceMs: number): boolean {
  const { finalState } = placement.nodeView;
  if (!finalState || isOtherHardware(recordedMachine(placement), finalState.machine)) return false;
  return finalState.createdMs > sinceMs;
}

export function timerCovers({ volume, driver, policy, machineKey, attachment }: Placement): boolean {
  if (machineKey !== undefined || policy.mode !== "controller") return false;
  if (!detachCutsOff(volume) || driver?.abilities.publishes === false) return false;
  // Marked attached with no call made: deleting the object would cut nobody off.
  if (attachment?.attached && !attachment.hasFinalizer && attachment.nodeId === undefined) return false;
  return Number.isFinite(policy.forceDetachAfterMs) && !policy.neverForceDetachDrivers.includes(volume.driver);
}

function unreadyReason(node: NodeFacts): string | undefined {
  return node.ready ? undefined : `${node.uid}/${node.readyChangedAt}`;
}
