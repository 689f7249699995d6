import { currentNodeId, hasOtherNodeId } from "../../evidence/machine.ts";
import type { AttachmentFacts } from "../../facts/objects.ts";
import { wasOffered } from "../holding.ts";
import type { Pair, ServedDriver } from "../placement.ts";
import { hasTwinInUse } from "../releasing.ts";
import { NOTHING, type Plan } from "../steps.ts";
import { claim, confirmAttach, recordFailure } from "./attach-calls.ts";
import { callDetach, hasLeft } from "./detach-calls.ts";
import { nextSightingAt } from "./orphans.ts";
import { adopt } from "./recording.ts";
import { verifyAttached, verifyingListingAt } from "./verify.ts";

/** An attacher sees neither pods nor Nodes. The VolumeAttachment's existence is the wish, and its deletion the ground. */
export function planAsAttacher(pair: Pair): Plan {
  const { attachment, driver } = pair;
  const { stray } = pair.history;
  if (stray && pair.rivals.some((rival) => rival.attachment?.attached === false))
    return { listAtMs: nextSightingAt(stray) };
  if (!attachment || !driver) return NOTHING;
  if (attachment.deletedMs !== undefined) return undo(pair, attachment, driver);
  const adoption = attachment.claimed ? adopt(pair, attachment) : undefined;
  if (adoption) return adoption;
  if (attachment.attached) return verifyAttached(pair, attachment) ?? { listAtMs: verifyingListingAt(pair) };
  const nodeId = currentNodeId(pair);
  if (nodeId !== undefined && attachment.claimed && hasOtherNodeId(pair) && !wasOffered(pair) && !hasTwinInUse(pair)) {
    const unrecorded = recordFailure(pair, attachment, "attach");
    if (unrecorded) return unrecorded;
    // The machine changed in mid-attach. What was asked for the old one is undone before the new one's ID is saved.
    return pair.history.detached || hasLeft(pair, driver)
      ? claim(pair, attachment, nodeId)
      : callDetach(pair, attachment, driver);
  }
  return confirmAttach(pair, attachment, driver);
}

function undo(pair: Pair, attachment: AttachmentFacts, driver: ServedDriver): Plan {
  if (!attachment.claimed) return clearStatus(attachment);
  if (pair.history.detached || hasLeft(pair, driver))
    return { step: { kind: "finish", attachment, ground: undefined } };
  return hasTwinInUse(pair) ? NOTHING : callDetach(pair, attachment, driver);
}

/** Only another finalizer keeps the object now. */
export function clearStatus(attachment: AttachmentFacts): Plan {
  return attachment.attached ? { step: { kind: "mark-unattached", attachment } } : NOTHING;
}
