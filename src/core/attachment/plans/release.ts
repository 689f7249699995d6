// Plans for a CSI volume that is to leave its machine, up to the deletion of its VolumeAttachment.

import type { Ground } from "../../evidence/ground.ts";
import { freeSpanMs, timerEndsAt, timerMark } from "../../evidence/grounds.ts";
import { currentNodeId, idPassesToReplacement, relationOf } from "../../evidence/machine.ts";
import { cloudCovers, nextListingAt } from "../../evidence/readings.ts";
import type { AttachmentFacts } from "../../facts/objects.ts";
import { attachMayBePending, mayHold, wasOffered } from "../holding.ts";
import type { Pair } from "../placement.ts";
import { releaseGround, twinInTheWay } from "../releasing.ts";
import { NOTHING, type Plan } from "../steps.ts";
import { mayGiveUpAttach, noteAbandoned, PURSUE_ATTACH_MS } from "./detach-calls.ts";
import {
  fenceNode,
  markOffered,
  markReleased,
  markWaiting,
  rebind,
  rereadCsiNode,
  rereadNode,
  withdraw,
} from "./recording.ts";

const SAME_ID_SPELL = "same-node-id";
const PLUGIN_REGISTERS_MS = 15_000;
const PURSUIT_SPELL = "attach-unanswered";

export function awaitGround(pair: Pair, attachment: AttachmentFacts): Plan {
  return markWaiting(attachment, timerMark(pair)) ?? { ...awaitReading(pair), wakeAtMs: timerEndsAt(pair) };
}

export function awaitReading(pair: Pair): Plan {
  const { readings, failure } = pair.history;
  const isUnderWay = failure?.call === "detach" || pair.attachment?.deletedMs !== undefined;
  return readings || isUnderWay ? { listAtMs: nextListingAt(pair, freeSpanMs(pair)) } : NOTHING;
}

/** An entry that the handshake cannot protect: it speaks of another machine, or of a disk that is not confirmed. */
export function withdrawFalseEntry(pair: Pair, attachment: AttachmentFacts): Plan | undefined {
  if (!pair.reported) return undefined;
  if (!attachment.attached) return attachment.deletedMs ? markOffered(attachment) : withdraw(pair);
  return relationOf(pair) === "replaced" ? withdraw(pair) : undefined;
}

/** From an unwanted attachment to the deletion of its object. */
export function release(pair: Pair, attachment: AttachmentFacts): Plan {
  const falseEntry = withdrawFalseEntry(pair, attachment);
  if (falseEntry) return falseEntry;
  const ground = releaseGround(pair);
  if (ground === undefined) return shareWithNewMachine(pair, attachment) ?? awaitGround(pair, attachment);
  if (ground === "never-offered") return cancel(pair, attachment);
  const handshake = withdraw(pair, ground) ?? (twinInTheWay(pair) && NOTHING) ?? rereadNode(pair) ?? fenceNode(pair);
  const { node } = pair.site;
  if (node && relationOf(pair) === "replaced") {
    const first = handshake ?? rereadCsiNode(pair);
    // Where the ID is the node's name, a detach would address the new machine.
    if (idPassesToReplacement(pair)) return first ?? rebind(pair, attachment, node, ground);
    if (attachment.nodeId === currentNodeId(pair) && pair.pods.some((pod) => pod.running)) {
      // The new machine may have it mounted under that ID, unless the CSINode is still the old one's and about to change.
      const { spell } = pair.history;
      const wakeAtMs = (spell?.name === SAME_ID_SPELL ? spell.sinceMs : pair.nowMs) + PLUGIN_REGISTERS_MS;
      const due = pair.nowMs >= wakeAtMs ? rebind(pair, attachment, node, ground) : NOTHING;
      return { spell: SAME_ID_SPELL, wakeAtMs, ...(first ?? due) };
    }
    if (first) return first;
  }
  if (handshake) return handshake;
  if (pair.driver) return deletion(pair, attachment, ground);
  return (
    pursueExternalAttach(pair, attachment) ??
    markReleased(pair, attachment, ground) ??
    deletion(pair, attachment, ground)
  );
}

/** Attaching to the new machine under the same ID needs no ground where it cannot make a second writer. */
function shareWithNewMachine(pair: Pair, attachment: AttachmentFacts): Plan | undefined {
  const { node } = pair.site;
  if (!node || relationOf(pair) !== "replaced") return undefined;
  const isSameId = idPassesToReplacement(pair);
  const isShared = !pair.singleNode && pair.wants.length > 0 && (isSameId || !attachment.claimed);
  // A cloud that knows machines by name has only one of that name at a time, so the old one is gone.
  const isOldOneGone =
    isSameId && cloudCovers(pair) && pair.machineKey !== undefined && !pair.provider?.coverage.readsOnly;
  return isShared || isOldOneGone ? (rereadCsiNode(pair) ?? rebind(pair, attachment, node)) : undefined;
}

function cancel(pair: Pair, attachment: AttachmentFacts): Plan {
  const { node } = pair.site;
  // An external attacher's next try goes to the new machine, and its success must not pass for the old one's.
  if (!pair.driver && node && relationOf(pair) === "replaced" && idPassesToReplacement(pair)) {
    return rereadCsiNode(pair) ?? rebind(pair, attachment, node);
  }
  if (mayHold(pair) && twinInTheWay(pair)) return NOTHING;
  return pursueExternalAttach(pair, attachment) ?? deletion(pair, attachment, "never-offered");
}

function deletion(pair: Pair, attachment: AttachmentFacts, ground: Ground): Plan {
  return {
    step: {
      kind: "delete",
      attachment,
      ground,
      abandonsAttach: !pair.driver && !attachment.record.orphan && attachMayBePending(pair),
    },
  };
}

/** An external attacher detaches blindly on deletion, but keeps repeating the attach for as long as we wait. */
function pursueExternalAttach(pair: Pair, attachment: AttachmentFacts): Plan | undefined {
  if (pair.driver || attachment.record.orphan || !attachMayBePending(pair)) return undefined;
  if (pair.rivals.some(mayHold)) return noteAbandoned(pair);
  if (!mayGiveUpAttach(pair)) return NOTHING;
  const { waiting } = attachment.record;
  if (waiting?.spell !== PURSUIT_SPELL) {
    // A timer that has run keeps its mark, and the attach gets its time on top.
    if (wasOffered(pair) && waiting && timerMark(pair)?.spell === waiting.spell) {
      return pursueUntil(pair, (timerEndsAt(pair) ?? 0) + PURSUE_ATTACH_MS);
    }
    return markWaiting(attachment, { sinceMs: pair.nowMs, spell: PURSUIT_SPELL });
  }
  return pursueUntil(pair, waiting.sinceMs + PURSUE_ATTACH_MS);
}

function pursueUntil(pair: Pair, wakeAtMs: number): Plan | undefined {
  return pair.nowMs < wakeAtMs ? { wakeAtMs } : noteAbandoned(pair);
}
