// Plans beside Kubernetes' own controller. It owns `volumesAttached`, so there is no handshake to rely on.

import type { Ground } from "../../evidence/ground.ts";
import { groundFor } from "../../evidence/grounds.ts";
import { holdersNode } from "../../evidence/machine.ts";
import { isVouchedOff } from "../../evidence/operators-word.ts";
import { readingsAgree, showsPending } from "../../evidence/readings.ts";
import type { AttachmentFacts } from "../../facts/objects.ts";
import { attachMayBePending, isWanted, mayBeHeldElsewhere } from "../holding.ts";
import type { Placement } from "../placement.ts";
import { isDue } from "../state.ts";
import { NOTHING, type Plan, type Step, together } from "../steps.ts";
import { heedNotFound, helpDetach } from "./provider-detach.ts";
import { markOffered, rereadNode } from "./recording.ts";
import { isWithheld } from "./repairs.ts";
import { isPhantom, podsThatRun, verifyingListingAt } from "./verify.ts";

/** The other controller gets this long to act on a taint. It knows of its own operations, and we do not. */
const TAINTED_MS = 10_000;
/** The wait during which Kubernetes' own timer runs. */
export const AWAITING_STOCK = "unwanted-in-use";

export function planAsGuard(placement: Placement): Plan {
  const { attachment } = placement;
  if (!attachment) return NOTHING;
  if (attachment.deletedMs !== undefined) {
    const ground = groundFor(placement);
    const plan = together(
      placement.nowMs,
      helpDetach(placement, attachment, ground),
      heedNotFound(placement, attachment, ground),
    );
    const { step } = plan;
    const restsOnNode =
      step?.kind === "provider-detach" || (step?.kind === "finish" && step.ground === "operators-word");
    return restsOnNode ? { ...plan, step: afterOwnRead(placement, step) } : plan;
  }
  return isWanted(placement) ? keep(placement, attachment) : release(placement, attachment);
}

/** A phantom is repaired by clearing the status, which makes the external attacher attach again. */
function keep(placement: Placement, attachment: AttachmentFacts): Plan {
  const { orphan, nodeIsOff } = attachment.record;
  if (orphan || (nodeIsOff && holdersNode(placement)?.ready && !isVouchedOff(placement))) {
    return (
      rereadNode(placement) ?? { step: { kind: "record", attachment, changes: { orphan: false, nodeIsOff: false } } }
    );
  }
  if (!attachment.attached || !placement.nodeView.node) return NOTHING;
  if (!isPhantom(placement) || mayBeHeldElsewhere(placement)) return { listAtMs: verifyingListingAt(placement) };
  const step: Step = { kind: "mark-unattached", attachment, podsToRestart: podsThatRun(placement) };
  return (isWithheld(placement, step) ? undefined : markOffered(attachment)) ?? { step };
}

function release(placement: Placement, attachment: AttachmentFacts): Plan {
  const ground = groundFor(placement);
  if (ground === undefined) return { waitReason: AWAITING_STOCK };
  // On deletion the attacher would detach without waiting for its attach, which could then land and leak.
  const { readings } = placement.state;
  const isSettled = readings && showsPending(placement) && !readings.pending && readingsAgree(readings, readings.shows);
  if (attachMayBePending(placement) && !isSettled && !attachment.record.orphan) return NOTHING;
  const { waitReason } = placement.state;
  const sinceMs = waitReason?.name === ground ? waitReason.sinceMs : placement.nowMs;
  const wakeAtMs = sinceMs + graceMs(placement, attachment, ground);
  if (placement.nowMs < wakeAtMs) return { waitReason: ground, wakeAtMs };
  return {
    waitReason: ground,
    step: afterOwnRead(placement, { kind: "delete", attachment, ground, abandonsAttach: false }),
  };
}

/** A guard cannot stop a mount from beginning, so it reads the Node immediately before each step that takes a disk. */
function afterOwnRead(placement: Placement, step: Step): Step {
  if (isWithheld(placement, step) || !isDue(placement.state, step.kind, placement.nowMs)) return step;
  return placement.state.lastStep === "read-node" && !rereadNode(placement) ? step : { kind: "read-node" };
}

function graceMs({ nodeView: { node }, policy }: Placement, attachment: AttachmentFacts, ground: Ground): number {
  if (attachment.record.orphan) return 0;
  if (ground === "unmounted" || ground === "never-offered") return policy.danglingAfterMs;
  return node?.ownTaint || node?.outOfService ? TAINTED_MS : 0;
}
