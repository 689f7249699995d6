import type { AttachmentFacts } from "../cluster/facts.ts";
import { groundFor, holdersNode, timerEndsAt, timerMark } from "../rules/grounds.ts";
import { isWanted, rivalMayHold, wasOffered } from "../rules/holding.ts";
import { currentNodeId, isSameRegistration, nodeIdInheritedAt, relationOf } from "../rules/machine.ts";
import { isMisaddressed } from "../rules/releasing.ts";
import type { Pair } from "../rules/situation.ts";
import { hasUnrecordedMount } from "../rules/unrecorded-mounts.ts";
import { NOTHING, type Plan } from "../steps.ts";
import { claim } from "./attach-calls.ts";
import { create, keep, mayBegin, shouldCancel } from "./keep.ts";
import { finishRelease } from "./leaving.ts";
import { adopt, fenceNode, rereadCsiNode, rereadNode, unconfirm, withdraw } from "./recording.ts";
import { release } from "./release.ts";
import { recordTracker, report } from "./tracking.ts";

/** How long a new machine's plugin gets to register. If the ID is unchanged by then, it is that machine's too. */
const OWN_NODE_ID_MS = 60_000;

export function planAsController(pair: Pair): Plan {
  switch (pair.volume.kind) {
    case "csi":
      return pair.attachment ? planAttachment(pair, pair.attachment) : planWithoutAttachment(pair);
    case "direct":
      return planDirect(pair);
    case "legacy":
    case "unusable":
      return NOTHING;
  }
}

function planAttachment(pair: Pair, attachment: AttachmentFacts): Plan {
  const adoption = adopt(pair, attachment) ?? recordTracker(pair);
  if (adoption) return adoption;
  if (attachment.record.nodeIsOff && holdersNode(pair)?.ready) {
    // The word was for an outage that is over. It must not be there to act on in the next.
    return rereadNode(pair) ?? { step: { kind: "record", attachment, changes: { nodeIsOff: false } } };
  }
  if (attachment.deletedMs !== undefined) return finishRelease(pair, attachment);
  const nodeId = attachment.nodeId ?? currentNodeId(pair);
  if (pair.driver?.abilities.publishes && !attachment.claimed && wasOffered(pair) && nodeId !== undefined) {
    // Without the finalizer, the object would vanish on deletion and leave the disk behind.
    return claim(pair, attachment, nodeId);
  }
  if (!isWanted(pair) || isMisaddressed(pair) || shouldCancel(pair, attachment)) return release(pair, attachment);
  const isTwinLeaving = pair.twins.some((twin) => twin.attachment?.deletedMs !== undefined && twin.attachment.claimed);
  if (!pair.driver && isTwinLeaving && attachment.attached) return NOTHING;
  if (pair.history.twinDetached && attachment.attached) return unconfirm(attachment);
  return keep(pair, attachment);
}

function planWithoutAttachment(pair: Pair): Plan {
  const { site, source, driver, reported } = pair;
  if (!site.node) return NOTHING;
  if (source && pair.wants.length > 0 && mayBegin(pair)) return awaitOwnNodeId(pair) ?? create(pair, site.node, source);
  if (!reported || (!driver && pair.awaitsDriver)) return NOTHING;
  // An entry alone may be all that is left of a real attachment, and only an object can carry it through a detach.
  if (source && driver?.abilities.publishes) {
    if (currentNodeId(pair) !== undefined) return create(pair, site.node, source);
    const unsure = rereadCsiNode(pair);
    if (unsure) return unsure;
  }
  if (pair.pods.length > 0) return NOTHING;
  const ground = groundFor(pair);
  return { step: ground && withdraw(pair, ground)?.step, spell: timerMark(pair)?.spell, wakeAtMs: timerEndsAt(pair) };
}

/** An attach under an inherited ID would reach the old machine, and pass for one to the new. */
function awaitOwnNodeId(pair: Pair): Plan | undefined {
  const wakeAtMs = (nodeIdInheritedAt(pair) ?? Number.NEGATIVE_INFINITY) + OWN_NODE_ID_MS;
  return !pair.reported && pair.nowMs < wakeAtMs ? { wakeAtMs } : undefined;
}

/** iSCSI and FC need no call. The entry is the attachment, and the PV remembers it should the Node be deleted. */
function planDirect(pair: Pair): Plan {
  const {
    site: { node },
    heldThrough,
    source,
    singleNode,
  } = pair;
  const isReplaced = relationOf(pair) === "replaced";
  const ground = wasOffered(pair) && !isWanted(pair) ? groundFor(pair) : undefined;
  if (ground || isReplaced) {
    const withdrawal = withdraw(pair, ground);
    if (withdrawal || !ground || !heldThrough) return withdrawal ?? NOTHING;
    return (
      rereadNode(pair) ??
      fenceNode(pair) ?? { step: { kind: "set-holder", pv: heldThrough, holder: undefined, ground } }
    );
  }
  if (!node) return NOTHING;
  const tracking = recordTracker(pair);
  if (tracking) return tracking;
  const isFree = !rivalMayHold(pair) && !pair.rivals.some(hasUnrecordedMount);
  const mayReport = isWanted(pair) && !pair.reported && (heldThrough || pair.wants.length > 0) && isFree;
  if (!mayReport && !pair.reported) return NOTHING;
  const pv = heldThrough ?? (singleNode && !source?.pv?.holder ? source?.pv : undefined);
  if (pv && !(pv.holder && isSameRegistration(pv.holder.machine, node.machine))) {
    const trackedBy = pv.holder?.trackedBy ?? (pair.reported ? undefined : node.kubelet.id);
    return { step: { kind: "set-holder", pv, holder: { nodeName: pair.nodeName, machine: node.machine, trackedBy } } };
  }
  return mayReport ? report(pair, node) : NOTHING;
}
