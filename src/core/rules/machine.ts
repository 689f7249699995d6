import type { Machine, NodeFacts } from "../cluster/facts.ts";
import type { PairFacts } from "../cluster/pair-facts.ts";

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

function differ(one: string | undefined, other: string | undefined): boolean {
  return Boolean(one) && Boolean(other) && one !== other;
}

export function isOtherHardware(one: Machine | undefined, other: Machine): boolean {
  return differ(one?.systemUuid, other.systemUuid) || differ(one?.providerId, other.providerId);
}

export function isSameRegistration(one: Machine, other: Machine): boolean {
  return one.nodeUid === other.nodeUid && one.systemUuid === other.systemUuid && one.providerId === other.providerId;
}

export function recordedMachine({ attachment, heldThrough }: PairFacts): Machine | undefined {
  return attachment?.record.machine ?? heldThrough?.holder?.machine;
}

/** The ID that the pair's driver gives the node now. A CSINode left by an earlier Node says nothing of this one. */
export function currentNodeId({ site: { node, csiNode }, volume }: PairFacts): string | undefined {
  return differ(csiNode?.nodeUid, node?.uid) ? undefined : csiNode?.nodeIds.get(volume.driver);
}

export function hasOtherNodeId(pair: PairFacts): boolean {
  return differ(pair.attachment?.nodeId, currentNodeId(pair));
}

/**
 * Whether the saved node ID now addresses the machine that replaced its own. Equal IDs alone do not show that: a
 * CSINode keeps the old machine's ID until the new one's plugin registers.
 */
export function idPassesToReplacement(pair: PairFacts): boolean {
  const savedId = pair.attachment?.nodeId;
  return savedId !== undefined && savedId === currentNodeId(pair) && isNamedAfterNode(savedId, pair.nodeName);
}

/** When the Node passed to another machine, if its CSINode still has the ID that only the old machine answered to. */
export function nodeIdInheritedAt(pair: PairFacts): number | undefined {
  const { takeover } = pair.site;
  const oldId = takeover?.csiNode?.nodeIds.get(pair.volume.driver);
  const isInherited = oldId !== undefined && oldId === currentNodeId(pair) && !isNamedAfterNode(oldId, pair.nodeName);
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
export function isOriginalNode(pair: PairFacts, node: NodeFacts): boolean {
  const recorded = recordedMachine(pair);
  if (recorded) return recorded.nodeUid === node.uid;
  const { attachment, volume } = pair;
  return !attachment || node.createdMs <= attachment.createdMs || node.attached.has(volume.uniqueName);
}

/** The Node has the systemUUID of the machine that was given the volume. */
export function hasSameUuid(pair: PairFacts): boolean {
  const uuid = pair.site.node?.machine.systemUuid;
  return Boolean(uuid) && recordedMachine(pair)?.systemUuid === uuid;
}

export function relationOf(pair: PairFacts): Relation {
  const { node } = pair.site;
  if (node === undefined) return "gone";
  const recorded = recordedMachine(pair);
  if (isOtherHardware(recorded, node.machine)) return "replaced";
  const isOriginal = isOriginalNode(pair, node);
  if (!hasOtherNodeId(pair)) return isOriginal ? "same" : "reregistered";
  // Some drivers change their IDs on an upgrade. Taking that for a new machine would pull a disk in use.
  // A cloned machine has the old systemUUID, so that counts only on the same Node.
  return isOriginal && (hasSameUuid(pair) || pair.pods.some((pod) => pod.started)) ? "readdressed" : "replaced";
}

/** A new Node that looks like the old machine may be its clone, until the driver has given it the old node ID. */
export function mayBeClone(pair: PairFacts): boolean {
  const awaitsId = pair.attachment?.nodeId !== undefined && currentNodeId(pair) === undefined;
  return awaitsId && relationOf(pair) === "reregistered";
}

/** Whether the Node may be another machine's, although the attachment's record does not say so. */
export function mayBeOtherMachine(pair: PairFacts): boolean {
  const { node } = pair.site;
  return mayBeClone(pair) || (node !== undefined && isOtherHardware(finalStateOf(pair)?.machine, node.machine));
}

/** The final state of the deleted Node to which the volume was given, if we saw it. */
export function finalStateOf(pair: PairFacts): NodeFacts | undefined {
  const { finalState } = pair.site;
  if (!finalState || isOtherHardware(recordedMachine(pair), finalState.machine)) return undefined;
  return isOriginalNode(pair, finalState) ? finalState : undefined;
}

/** Whether a change to `volumesAttached` that was decided on one state of a Node is still right on a later one. */
export function nodeStillAgrees(decidedOn: NodeFacts, node: NodeFacts, uniqueName: string, adding: boolean): boolean {
  if (!isSameRegistration(decidedOn.machine, node.machine) || decidedOn.kubelet.id !== node.kubelet.id) return false;
  if (adding) return true;
  if (decidedOn.ready !== node.ready || decidedOn.outOfService !== node.outOfService) return false;
  return decidedOn.inUse.has(uniqueName) || !node.inUse.has(uniqueName);
}
