// Whether stopping a machine would do any good: one of its volumes must then be able to move.

import { wasOffered } from "../attachment/holding.ts";
import type { Placement } from "../attachment/placement.ts";
import { shouldDelete } from "../attachment/plans/failover.ts";
import { groundFor } from "../evidence/grounds.ts";
import { relationOf } from "../evidence/machine.ts";
import { nodesThatFit } from "../facts/affinity.ts";
import type { Cluster } from "../facts/cluster.ts";
import { type Fields, text } from "../facts/fields.ts";
import type { NodeFacts } from "../facts/objects.ts";

const ZONE_LABEL = "topology.kubernetes.io/zone";

export interface Rescue {
  readonly placement: Placement;
  /** A node that could take the volume. The scheduler may choose another. */
  readonly destination: string;
}

/** `placements` are those on the node, and `living` the other nodes whose kubelets are heard. Text says why there is none. */
export function findRescue(
  cluster: Cluster,
  node: NodeFacts,
  placements: readonly Placement[],
  living: readonly NodeFacts[],
): Rescue | string {
  const isOutOfScope = ({ handsOff, policy, volume }: Placement): boolean =>
    handsOff || policy.onlyDrivers?.includes(volume.driver) === false;
  if (placements.some(isOutOfScope)) return "it has a volume that is ignored or outside --drivers";
  const stuck = placements.filter(isStuck);
  if (stuck.length === 0) return "it holds no single-node volume that a pod wants";
  const movable = stuck.filter(({ pods }) => pods.every((pod) => shouldDelete(pod, node)));
  if (movable.length === 0) return "its pods tolerate the out-of-service taint, so their volumes would stay";
  const open: readonly NodeFacts[] = living.filter((other) => isOpen(other, node));
  for (const placement of movable) {
    // A pod starts only where all its volumes can go.
    const together = stuck.filter(
      (other) => other === placement || other.pods.some((pod) => placement.pods.includes(pod)),
    );
    const fitting = together.reduce((nodes, other) => nodesFor(other, node, nodes), open);
    const destination = fitting.find(({ key }) => together.every((other) => hasRoom(cluster, key, other, together)));
    if (destination) return { placement, destination: destination.key };
  }
  return "no other Ready node could take its volumes, by their zone, driver and attach limit and the nodes' taints";
}

/** The Node's own lists must show it, since the Node is what is read afresh before a stop. */
function isStuck(placement: Placement): boolean {
  const { singleNode, reported, inUse, pods, contenders, volume } = placement;
  const isHeld = wasOffered(placement) && (reported || inUse) && relationOf(placement) === "same";
  const isNeeded = pods.length > 0 || contenders.some(({ wants }) => wants.length > 0);
  const isUsable = volume.kind !== "legacy" && volume.kind !== "unusable";
  return singleNode && isUsable && isHeld && isNeeded && groundFor(placement, "controller") === undefined;
}

/** Pods' tolerations are not kept, but they must tolerate the taints that a person has put on their present node. */
function isOpen(other: NodeFacts, node: NodeFacts): boolean {
  const isTolerated = ({ key, value, effect }: Fields): boolean =>
    effect === "PreferNoSchedule" ||
    (!/^node\.(cloudprovider\.)?kubernetes\.io\//.test(text(key)) &&
      node.taints.some((own) => own.key === key && own.value === value && own.effect === effect));
  return other.ready && other.managed && !other.ignored && other.cordoned === false && other.taints.every(isTolerated);
}

function nodesFor({ source }: Placement, node: NodeFacts, nodes: readonly NodeFacts[]): readonly NodeFacts[] {
  const affinity = source?.pv ? source.pv.affinity : "";
  if (!source || affinity === undefined) return [];
  // An in-tree disk may have a zone that no affinity tells.
  if (affinity === "" && source.spec.migrated)
    return nodes.filter(({ labels }) => labels?.[ZONE_LABEL] === node.labels?.[ZONE_LABEL]);
  return nodesThatFit(affinity, nodes);
}

function hasRoom(cluster: Cluster, nodeName: string, { volume }: Placement, together: readonly Placement[]): boolean {
  if (volume.kind !== "csi") return true;
  const { csiNode } = cluster.nodeView(nodeName);
  const { used, limit } = cluster.slots(nodeName, volume.driver);
  const needed = together.filter((other) => other.volume.driver === volume.driver).length;
  return csiNode?.nodeIds.has(volume.driver) === true && used + needed <= limit;
}
