import type { Placement, Policy } from "../attachment/placement.ts";
import type { AttachmentRecord, Machine, NodeFacts } from "../facts/objects.ts";
import type { NodeView, PlacementFacts } from "../facts/placement-facts.ts";
import { detachCutsOff } from "../volumes/cut-off.ts";

/** How the machine that a volume was attached to relates to the Node that has its name now. */
export type Relation =
  | "same"
  /** The same machine as far as anything shows, under a new Node object. */
  | "reregistered"
  /** The same machine, to which its driver now gives another ID. */
  | "readdressed"
  /** Another machine has the name. */
  | "replaced"
  | "gone";

/** Recorded where a Node has gone before its machine was. No later Node passes for it. */
export const UNKNOWN_MACHINE: Machine = { nodeUid: "unknown", providerId: "", systemUuid: "unknown" };

export function isUnknownMachine(machine: Machine | undefined): boolean {
  return machine?.nodeUid === UNKNOWN_MACHINE.nodeUid;
}

function differ(one: string | undefined, other: string | undefined): boolean {
  return Boolean(one) && Boolean(other) && one !== other;
}

export function isOtherHardware(one: Machine | undefined, other: Machine): boolean {
  return (
    isUnknownMachine(one) || differ(one?.systemUuid, other.systemUuid) || differ(one?.providerId, other.providerId)
  );
}

export function isSameRegistration(one: Machine, other: Machine): boolean {
  return one.nodeUid === other.nodeUid && one.systemUuid === other.systemUuid && one.providerId === other.providerId;
}

export function recordedMachine(placement: PlacementFacts): Machine | undefined {
  return placement.attachment?.record.machine ?? placement.heldThrough?.holder?.machine ?? displacedMachine(placement);
}

/** The machine that was given the volume, by its record or by its deleted Node. */
export function knownMachine(placement: PlacementFacts): Machine | undefined {
  return recordedMachine(placement) ?? finalStateOf(placement)?.machine;
}

/** With no record, an attachment from before a Node changed hands is the old machine's if the new one has another node ID. */
function displacedMachine(placement: PlacementFacts): Machine | undefined {
  const {
    attachment,
    nodeView: { takeover },
  } = placement;
  const isFromBefore = takeover !== undefined && attachment !== undefined && attachment.createdMs <= takeover.atMs;
  return isFromBefore && hasOtherNodeId(placement) ? takeover.machine : undefined;
}

/** The ID that the placement's driver gives the node now. */
export function currentNodeId({ nodeView, volume }: PlacementFacts): string | undefined {
  return nodeIdIn(nodeView, volume.driver);
}

/** A CSINode left by an earlier Node says nothing of this one. */
export function nodeIdIn({ node, csiNode }: Readonly<NodeView>, driver: string): string | undefined {
  return differ(csiNode?.nodeUid, node?.uid) ? undefined : csiNode?.nodeIds.get(driver);
}

export function hasOtherNodeId(placement: PlacementFacts): boolean {
  return differ(placement.attachment?.nodeId, currentNodeId(placement));
}

/** The same, of the Node that was deleted last. */
export function hadOtherNodeId({ attachment, nodeView, volume }: PlacementFacts): boolean {
  return nodeView.finalNodeIds?.some((ids) => differ(attachment?.nodeId, ids.get(volume.driver))) === true;
}

/** A plugin that restarts withdraws its node ID for a while, and the machine still answers to it. */
export function lastNodeId(placement: PlacementFacts): string | undefined {
  const { nodeView, volume } = placement;
  return currentNodeId(placement) ?? nodeIdIn({ node: nodeView.node, csiNode: nodeView.lastCsiNode }, volume.driver);
}

/**
 * Whether the saved node ID now addresses the machine that replaced its own. Equal IDs alone do not show that: a
 * CSINode keeps the old machine's ID until the new one's plugin registers.
 */
export function idPassesToReplacement(placement: PlacementFacts): boolean {
  const savedId = placement.attachment?.nodeId;
  return savedId !== undefined && savedId === lastNodeId(placement) && isNamedAfterNode(savedId, placement.nodeName);
}

/** Kubernetes' own controller has given it to the machine that answers to the name now, so a guard must watch that one. */
export function isPassedOn(placement: PlacementFacts, mode: Policy["mode"] | undefined): boolean {
  return mode === "guard" && placement.reported && idPassesToReplacement(placement);
}

/** Whether the saved node ID shows that it was the present Node's machine that got the disk. */
export function isAddressedToPresentNode(placement: PlacementFacts): boolean {
  const { nodeView, attachment, nodeName, volume } = placement;
  const { node, csiNode, finalState, unofferedAtDeletion } = nodeView;
  const savedId = attachment?.nodeId;
  if (savedId === undefined || node === undefined || csiNode?.nodeUid !== node.uid) return false;
  if (savedId !== currentNodeId(placement)) return false;
  if (!isNamedAfterNode(savedId, nodeName)) return nodeIdInheritedAt(placement) === undefined;
  // Every machine of the name answers to such an ID, so the earlier one must have gone without being offered the disk.
  const wasUnoffered = unofferedAtDeletion?.includes(attachment?.uid ?? "") === true;
  return wasUnoffered && finalState?.attached.has(volume.uniqueName) === false && node.attached.has(volume.uniqueName);
}

/** When the Node passed to another machine, if its CSINode still has the ID that only the old machine answered to. */
export function nodeIdInheritedAt(placement: PlacementFacts): number | undefined {
  const { takeover } = placement.nodeView;
  const oldId = takeover?.nodeIds.get(placement.volume.driver);
  const isInherited =
    oldId !== undefined && oldId === currentNodeId(placement) && !isNamedAfterNode(oldId, placement.nodeName);
  return isInherited ? takeover?.atMs : undefined;
}

function isNamedAfterNode(nodeId: string, nodeName: string): boolean {
  const [host = ""] = nodeName.split(".");
  return nodeId
    .toLowerCase()
    .split(/[^a-z0-9-]/)
    .includes(host);
}

/** Whether this is the Node object to which the volume was given. */
export function isOriginalNode(placement: PlacementFacts, node: NodeFacts): boolean {
  const recorded = recordedMachine(placement);
  if (recorded) return recorded.nodeUid === node.uid;
  if (!isYounger(node, placement)) return true;
  // Kubernetes' own controller copies its entries into a new Node of the same name, so an entry alone shows nothing.
  if (!node.attached.has(placement.volume.uniqueName)) return false;
  return !isTooNew(placement, node) || isUsedAnew(placement, node);
}

export function isYounger(node: NodeFacts, { attachment }: PlacementFacts): boolean {
  return attachment !== undefined && node.createdMs > attachment.createdMs;
}

/** The Node lists the volume for a pod that its own kubelet has started. */
export function isUsedAnew(placement: PlacementFacts, node: NodeFacts): boolean {
  return node.inUse.has(placement.volume.uniqueName) && hasStartedPod(placement, node);
}

/** A pod that is older than its Node does not count, since an earlier machine may have given it its status. */
export function hasStartedPod({ pods }: PlacementFacts, node: NodeFacts): boolean {
  return pods.some((pod) => pod.started && pod.createdMs >= node.createdMs);
}

/** With no record, a Node that is younger than the attachment may be another machine's, whatever entries it has. */
export function isTooNew(placement: PlacementFacts, node: NodeFacts | undefined): boolean {
  if (!node || !isYounger(node, placement) || recordedMachine(placement)) return false;
  return !isAddressedToPresentNode(placement) && !wasAddressedToDeletedNode(placement, node);
}

function wasAddressedToDeletedNode(
  { attachment, nodeView, nodeName, volume }: PlacementFacts,
  node: NodeFacts,
): boolean {
  const { finalState, lastCsiNode } = nodeView;
  const savedId = attachment?.nodeId;
  if (savedId === undefined || node !== finalState || lastCsiNode?.nodeUid !== node.uid) return false;
  return lastCsiNode.nodeIds.get(volume.driver) === savedId && !isNamedAfterNode(savedId, nodeName);
}

function awaitsNodeId(placement: PlacementFacts): boolean {
  return placement.attachment?.nodeId !== undefined && currentNodeId(placement) === undefined;
}

/** The Node has the systemUUID of the machine that was given the volume. */
export function hasSameUuid(placement: PlacementFacts): boolean {
  const uuid = placement.nodeView.node?.machine.systemUuid;
  return Boolean(uuid) && recordedMachine(placement)?.systemUuid === uuid;
}

export function relationOf(placement: PlacementFacts): Relation {
  const { node } = placement.nodeView;
  if (node === undefined) return "gone";
  const recorded = recordedMachine(placement);
  if (isOtherHardware(recorded, node.machine)) return "replaced";
  const isOriginal = isOriginalNode(placement, node);
  if (!hasOtherNodeId(placement)) return isOriginal ? "same" : "reregistered";
  // Some drivers change their IDs on an upgrade. Taking that for a new machine would pull a disk in use.
  // A cloned machine has the old systemUUID, so that counts only on the same Node.
  const isInUseThere = placement.inUse && placement.pods.some((pod) => pod.started);
  return isOriginal && (hasSameUuid(placement) || isInUseThere) ? "readdressed" : "replaced";
}

/** Another machine has the node's name, or had it last. */
export function wasReplaced(placement: PlacementFacts): boolean {
  const { node, finalState } = placement.nodeView;
  if (node || !finalState) return relationOf(placement) === "replaced";
  const recorded = recordedMachine(placement);
  const hadOtherId = hadOtherNodeId(placement);
  return isOtherHardware(recorded, finalState.machine) || (hadOtherId && differ(recorded?.nodeUid, finalState.uid));
}

/** Only the machine that has the disk can run a pod with it. One that has merely started may have done so on another. */
export function runsPod({ inUse, pods }: PlacementFacts): boolean {
  return inUse && pods.some((pod) => pod.running);
}

/**
 * The record of a Node's machine for an attachment that someone else made. One that took the Node over keeps the old
 * node ID until its plugin registers, so it is only assumed to have the disk until a pod runs with it.
 */
export function firstRecordOf(node: NodeFacts, placement: Placement): AttachmentRecord {
  return { machine: node.machine, ...(hasOnlyItsNodeId(placement) && { assumed: true }) };
}

function hasOnlyItsNodeId(placement: Placement): boolean {
  const { attachment, nodeName } = placement;
  const idMayChange = attachment?.nodeId !== undefined && !isNamedAfterNode(attachment.nodeId, nodeName);
  return idMayChange && attachment.attached && !runsPod(placement) && !isKnownUnreported(placement);
}

/** By its record, or because this Node was deleted before any could be made. */
export function isOnlyAssumed(placement: Placement, node: NodeFacts): boolean {
  const { attachment, nodeView } = placement;
  if (attachment?.record.machine) return attachment.record.assumed === true;
  return node === nodeView.finalState && hasOnlyItsNodeId(placement);
}

/** We have seen the attachment from its start, and no kubelet was told of it. A guard could have missed that. */
export function isKnownUnreported({ state, policy }: Placement): boolean {
  return state.isNeverReported && policy.mode === "controller";
}

/**
 * The machine of an attachment that someone else made before this Node, and has not given to it. Where no node ID tells
 * the two apart and an attach cuts nobody off, taking them for one could start a second writer.
 */
export function earlierMachineOf(placement: Placement, node: NodeFacts): Machine | undefined {
  const { attachment, reported, singleNode, volume, nodeName } = placement;
  if (!attachment?.attached || reported || !singleNode || !isTooNew(placement, node)) return undefined;
  const { nodeId } = attachment;
  const isBlind = nodeId === undefined || (isNamedAfterNode(nodeId, nodeName) && !detachCutsOff(volume));
  return isBlind ? (finalStateOf(placement)?.machine ?? UNKNOWN_MACHINE) : undefined;
}

/** A new Node that looks like the old machine may be its clone, until the driver has given it the old node ID. */
export function mayBeClone(placement: PlacementFacts): boolean {
  return awaitsNodeId(placement) && relationOf(placement) === "reregistered";
}

/** The Node's machine is only assumed to have the disk, and its CSINode does not give it the saved node ID. */
export function isAssumptionInDoubt(placement: PlacementFacts): boolean {
  if (!placement.attachment?.record.assumed) return false;
  const relation = relationOf(placement);
  const { csiNode, lastCsiNode } = placement.nodeView;
  const hasHadCsiNode = (csiNode ?? lastCsiNode) !== undefined;
  return relation === "readdressed" || (relation === "same" && hasHadCsiNode && awaitsNodeId(placement));
}

/** Whether the Node may be another machine's, although the attachment's record does not say so. */
export function mayBeOtherMachine(placement: PlacementFacts): boolean {
  const { node } = placement.nodeView;
  return (
    mayBeClone(placement) || (node !== undefined && isOtherHardware(finalStateOf(placement)?.machine, node.machine))
  );
}

/** The final state of the deleted Node to which the volume was given, if we saw it. */
export function finalStateOf(placement: PlacementFacts): NodeFacts | undefined {
  const { finalState } = placement.nodeView;
  if (!finalState || isOtherHardware(recordedMachine(placement), finalState.machine)) return undefined;
  return isOriginalNode(placement, finalState) && !isAnotherMachines(placement, finalState) ? finalState : undefined;
}

/** Whether an attachment with no record may be from before the deleted Node's last machine, or from after it. */
function isAnotherMachines(placement: PlacementFacts, finalState: NodeFacts): boolean {
  const { attachment, nodeView, volume } = placement;
  if (!attachment || recordedMachine(placement)) return false;
  const wasGiven = attachment.attached || attachment.record.offered;
  if (wasGiven && hadOtherNodeId(placement)) return true;
  if (!nodeView.node) return false;
  if (nodeView.node.createdMs < attachment.createdMs) return true;
  // An attach that was asked for under the deleted Node may have been sent only after the next had registered.
  if (isOtherHardware(finalState.machine, nodeView.node.machine) && isAddressedToPresentNode(placement)) return true;
  const wasListed = finalState.attached.has(volume.uniqueName) || finalState.inUse.has(volume.uniqueName);
  return !wasListed && nodeView.node.attached.has(volume.uniqueName);
}

/** Whether a change to `volumesAttached` that was decided on one state of a Node is still right on a later one. */
export function nodeStillAgrees(decidedOn: NodeFacts, node: NodeFacts, uniqueName: string, adding: boolean): boolean {
  if (!isSameRegistration(decidedOn.machine, node.machine) || decidedOn.kubelet.id !== node.kubelet.id) return false;
  if (adding) return true;
  if (decidedOn.ready !== node.ready || decidedOn.outOfService !== node.outOfService) return false;
  return decidedOn.inUse.has(uniqueName) || !node.inUse.has(uniqueName);
}

/** The Node of the machine that has the volume, while there is one. */
export function holdersNode(placement: Placement): NodeFacts | undefined {
  return relationOf(placement) === "replaced" ? undefined : placement.nodeView.node;
}
