// A Node that passes to another machine keeps its CSINode, and so the old machine's node IDs, until the new one's
// plugins register. The two watches lag separately, so the new IDs can be heard of before the new machine.

import type { CsiNodeFacts, Machine } from "./objects.ts";
import type { FormerNodeIds, NodeView, Takeover } from "./placement-facts.ts";
import { isNewer } from "./versions.ts";

/** Longer than a watch can be silent. Versions alone would mislead where the two resources are in separate etcds. */
const HEARD_APART_MS = 120_000;

export function withFormerNodeIds(
  { csiNode, lastCsiNode, takeover, formerNodeIds }: Readonly<NodeView>,
  next: CsiNodeFacts,
  nowMs: number,
): FormerNodeIds | undefined {
  const before = lastCsiNode ?? csiNode;
  if (before?.nodeUid !== next.nodeUid) return undefined;
  const changed = [...before.nodeIds]
    .filter(([driver, id]) => (next.nodeIds.get(driver) ?? id) !== id && takeover?.nodeIds.get(driver) !== id)
    .map(([driver, nodeId]) => [driver, { nodeId, untilMs: nowMs, version: next.version }] as const);
  return changed.length === 0 ? formerNodeIds : new Map([...(formerNodeIds ?? []), ...changed]);
}

/** An ID that changed only after the Node did is the new machine's. */
export function takeoverFrom(
  machine: Machine,
  { node, csiNode, formerNodeIds }: Readonly<NodeView>,
  atMs: number,
): Takeover {
  const nodeIds = new Map(csiNode?.nodeIds);
  for (const [driver, { nodeId, untilMs, version }] of formerNodeIds ?? [])
    if (node && isNewer(version, node.version) && atMs - untilMs <= HEARD_APART_MS) nodeIds.set(driver, nodeId);
  return { atMs, machine, nodeIds };
}
