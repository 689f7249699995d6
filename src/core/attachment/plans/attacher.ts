import { currentNodeId, hasOtherNodeId } from "../../evidence/machine.ts";
import type { AttachmentFacts } from "../../facts/objects.ts";
import { hasAliasInUse } from "../aliases.ts";
import { wasOffered } from "../holding.ts";
import type { Placement, ServedDriver } from "../placement.ts";
import { isDetachConfirmed } from "../state.ts";
import { NOTHING, type Plan } from "../steps.ts";
import { claim, confirmAttach, recordFailure } from "./attach-calls.ts";
import { callDetach, hasLeft } from "./detach-calls.ts";
import { nextSightingAt } from "./orphans.ts";
import { adopt } from "./recording.ts";
import { verifyAttached, verifyingListingAt } from "./verify.ts";

/** An attacher sees neither pods nor Nodes. It attaches while the VolumeAttachment exists, and detaches on its deletion. */
export function planAsAttacher(placement: Placement): Plan {
  const { attachment, driver } = placement;
  const { orphan } = placement.state;
  if (orphan && placement.contenders.some((contender) => contender.attachment?.attached === false))
    return { listAtMs: nextSightingAt(orphan) };
  if (!attachment || !driver) return NOTHING;
  if (attachment.deletedMs !== undefined) return undo(placement, attachment, driver);
  const adoption = attachment.hasFinalizer ? adopt(placement, attachment) : undefined;
  if (adoption) return adoption;
  if (attachment.attached) return verifyAttached(placement, attachment) ?? { listAtMs: verifyingListingAt(placement) };
  const nodeId = currentNodeId(placement);
  if (
    nodeId !== undefined &&
    attachment.hasFinalizer &&
    hasOtherNodeId(placement) &&
    !wasOffered(placement) &&
    !hasAliasInUse(placement)
  ) {
    const unrecorded = recordFailure(placement, attachment, "attach");
    if (unrecorded) return unrecorded;
    // The machine changed in mid-attach. What was asked for the old one is undone before the new one's ID is saved.
    return isDetachConfirmed(placement.state) || hasLeft(placement, driver)
      ? claim(placement, attachment, nodeId)
      : callDetach(placement, attachment, driver);
  }
  // An earlier machine's NOT_FOUND would pass for the answer to a detach from this one.
  if (attachment.detachError !== undefined)
    return { step: { kind: "record-error", attachment, call: "detach", error: undefined } };
  return confirmAttach(placement, attachment, driver);
}

function undo(placement: Placement, attachment: AttachmentFacts, driver: ServedDriver): Plan {
  if (!attachment.hasFinalizer) return clearStatus(attachment);
  if (isDetachConfirmed(placement.state) || hasLeft(placement, driver))
    return { step: { kind: "finish", attachment, ground: undefined } };
  return hasAliasInUse(placement) ? NOTHING : callDetach(placement, attachment, driver);
}

/** Only another finalizer keeps the object now. */
export function clearStatus(attachment: AttachmentFacts): Plan {
  return attachment.attached ? { step: { kind: "mark-unattached", attachment } } : NOTHING;
}
