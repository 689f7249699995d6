// The attacher's half of an attach: from a VolumeAttachment to the driver's confirmation.

import { currentNodeId, isOtherHardware } from "../../evidence/machine.ts";
import type { AttachmentFacts, PvFacts } from "../../facts/objects.ts";
import { scrub } from "../../facts/scrub.ts";
import type { ErrorCause } from "../../findings/error-signs.ts";
import { attacherFinalizer } from "../../volumes/names.ts";
import { type CallError, Code, describeError, EARLIER_UNANSWERED, isNodeFull, isRealAnswer } from "../calls.ts";
import { attachMayBePending, isRecorded, mayBeHeldElsewhere, mayHold, wasOffered } from "../holding.ts";
import type { Placement, ServedDriver } from "../placement.ts";
import { requestFor } from "../requests.ts";
import { isDue } from "../state.ts";
import { NOTHING, type Plan } from "../steps.ts";
import { rereadCsiNode, undoRecord } from "./recording.ts";

/** Something that rules a call out before it is made. */
export interface Obstacle {
  readonly code: ErrorCause;
  readonly message: string;
}

const MAX_ERROR_BYTES = 1_024;
export const REPEATED = " (repeated)";

export function sourceObstacle({ attachment }: Placement): Obstacle {
  if (attachment?.pvName !== undefined) {
    return {
      code: "volume-gone",
      message: `persistentvolume "${attachment.pvName}" not found, or it is not this disk's`,
    };
  }
  return {
    code: "invalid-volume",
    message: "the VolumeAttachment must have exactly one source, a CSI volume that fits its name",
  };
}

export function attachObstacle(placement: Placement, driver: ServedDriver): Obstacle | undefined {
  const { source, nodeView, nodeName, volume } = placement;
  if (!source) return sourceObstacle(placement);
  if (source.pv?.deleting && !wasOffered(placement)) {
    return { code: "volume-gone", message: `PersistentVolume "${source.pv.key}" is marked for deletion` };
  }
  const nodeId = currentNodeId(placement);
  if (nodeId === undefined) {
    const message = nodeView.csiNode
      ? `CSINode ${nodeName} does not contain driver ${volume.driver}`
      : `csinode.storage.k8s.io "${nodeName}" not found`;
    return { code: "driver-missing", message };
  }
  if (requestFor(placement, driver, nodeId) === undefined) {
    const modes = source.spec.accessModes.join(", ");
    return { code: "invalid-volume", message: `CSI has no access mode for the combination [${modes}]` };
  }
  if (!mayBeHeldElsewhere(placement)) return undefined;
  const contender = placement.contenders.find(mayHold);
  const holder =
    contender && isRecorded(contender)
      ? contender.nodeName
      : (contender?.state.orphan?.nodeId ?? placement.state.readings?.elsewhere[0] ?? "unknown to Kubernetes");
  const code = contender && isRecorded(contender) ? "multi-attach" : "orphaned-attachment";
  return { code, message: `Multi-Attach error: node ${holder} may still hold this single-node volume` };
}

export function unprotectedPv({ source, volume }: Placement): PvFacts | undefined {
  const pv = source?.pv;
  return pv && !pv.deleting && !pv.finalizers.includes(attacherFinalizer(volume.driver)) ? pv : undefined;
}

/** Works toward `status.attached`. */
export function confirmAttach(placement: Placement, attachment: AttachmentFacts, driver: ServedDriver): Plan {
  if (!driver.abilities.publishes) {
    return mayBeHeldElsewhere(placement) ? NOTHING : { step: { kind: "mark-attached", attachment, context: {} } };
  }
  const { phase } = placement.state;
  const { machine } = attachment.record;
  // The controller may have moved the object to a new machine while the call to the old one was out.
  if (phase.name === "attach-confirmed" && !(machine && isOtherHardware(phase.machine, machine))) {
    return { step: { kind: "mark-attached", attachment, context: phase.context } };
  }
  return callAttach(placement, attachment, driver);
}

export function callAttach(placement: Placement, attachment: AttachmentFacts, driver: ServedDriver): Plan {
  const obstacle = attachObstacle(placement, driver);
  if (obstacle) return recordError(placement, attachment, "attach", { message: obstacle.message }) ?? NOTHING;
  // An alias's detach would take away what this call attaches.
  if (!wasOffered(placement) && placement.aliases.some((alias) => alias.attachment?.deletedMs !== undefined))
    return NOTHING;
  const pv = unprotectedPv(placement);
  if (pv) return { step: { kind: "protect-pv", pv, driver: attachment.driver } };
  // The saved ID is the only way to undo an earlier call, so it is never overwritten.
  const request = requestFor(
    placement,
    driver,
    (attachment.hasFinalizer && attachment.nodeId) || currentNodeId(placement),
  );
  if (request === undefined) return NOTHING;
  const unrecorded = recordFailure(placement, attachment, "attach");
  if (unrecorded) return unrecorded;
  if (!attachment.hasFinalizer || attachment.nodeId === undefined) return claim(placement, attachment, request.nodeId);
  return driver.reachable ? { step: { kind: "attach", request, secret: placement.secret } } : NOTHING;
}

export function claim(placement: Placement, attachment: AttachmentFacts, nodeId: string): Plan {
  // An attacher sees no Nodes, so nothing else would tell it that its CSINode is an earlier machine's.
  const mustRead = placement.policy.mode === "attacher" && placement.state.lastStep !== "read-csinode";
  if (mustRead && isDue(placement.state, "claim", placement.nowMs)) return { step: { kind: "read-csinode" } };
  // Under a new ID the object starts afresh, and the controller records the machine again.
  const isReaddressed = attachment.nodeId !== undefined && attachment.nodeId !== nodeId;
  // Only a volume that may be mounted still needs the kubelet that knew of it.
  const trackedBy = wasOffered(placement) ? attachment.record.trackedBy : undefined;
  const record = { ...undoRecord(placement), ...(isReaddressed && { machine: undefined, trackedBy }) };
  return rereadCsiNode(placement) ?? { step: { kind: "claim", attachment, nodeId, record } };
}

export function recordFailure(
  placement: Placement,
  attachment: AttachmentFacts,
  call: "attach" | "detach",
): Plan | undefined {
  const { failure } = placement.state;
  if (failure?.call !== call) return undefined;
  // On seeing this code a kubelet fails the pod for good, which only a full node deserves.
  const misleads = failure.code === Code.ResourceExhausted && !isNodeFull(failure);
  const code = call === "detach" || misleads ? undefined : failure.code;
  // A controller that does not make the calls has only this text from which to tell.
  const isRepeated = call === "detach" && failure.code === Code.NotFound && failure.streak > 1;
  const mark = isRepeated ? REPEATED : !failure.answered && isRealAnswer(failure) ? EARLIER_UNANSWERED : "";
  const text = cutToBytes(describeError(failure), MAX_ERROR_BYTES - mark.length);
  return recordError(placement, attachment, call, { code, message: text + mark });
}

/** Puts the error in the status. Undefined if it is there already, or if that write is backing off. */
export function recordError(
  placement: Placement,
  attachment: AttachmentFacts,
  call: "attach" | "detach",
  { code, message }: CallError,
): Plan | undefined {
  const { state, nowMs } = placement;
  // While the status says attached, only this text tells a successor that a call may still land.
  const isOnlySign = call === "attach" && attachment.attached && attachMayBePending(placement);
  const mark = isOnlySign && !message.endsWith(EARLIER_UNANSWERED) ? EARLIER_UNANSWERED : "";
  const error = { code, message: cutToBytes(message, MAX_ERROR_BYTES - mark.length) + mark };
  const recorded = call === "attach" ? attachment.attachError : attachment.detachError;
  // What is read back has been scrubbed, and a cut can leave an end that looks like a credential.
  if (recorded?.message === scrub(error.message) || !isDue(state, "record-error", nowMs)) return undefined;
  return { step: { kind: "record-error", attachment, call, error } };
}

/** Cuts between characters, and mends broken ones as the API server would, so that it stores exactly this. */
export function cutToBytes(text: string, maxBytes: number): string {
  const bytes = new Uint8Array(maxBytes);
  const { written } = new TextEncoder().encodeInto(text, bytes);
  return new TextDecoder().decode(bytes.subarray(0, written));
}
