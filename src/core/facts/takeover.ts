// A Node that passes to another machine keeps its CSINode, and so the old machine's node IDs, until the new one's
// plugins register. The two watches lag separately, so the new IDs can be heard of before the new machine.

import type { CsiNodeFacts, Machine } from "./objects.ts";
import type { NodeView } from "./placement-facts.ts";

/** Longer than a watch can be silent before it is begun again. */
const HEARD_APART_MS = 120_000;

export interface Takeover {
  /** When we saw it. */
  readonly atMs: number;
  /** The machine that had the Node before, and its node ID by driver. */
  readonly machine: Machine;
  readonly nodeIds: CsiNodeFacts["nodeIds"];
}

/** By driver, a node ID that changed with no new machine to explain it. */
export type FormerNodeIds = ReadonlyMap<string, { readonly nodeId: string; readonly untilMs: number }>;

export function withFormerNodeIds(
  { csiNode, lastCsiNode, takeover, formerNodeIds }: Readonly<NodeView>,
  next: CsiNodeFacts,
  nowMs: number,
): FormerNodeIds | undefined {
  const before = lastCsiNode ?? csiNode;
  if (before?.nodeUid !== next.nodeUid) return undefined;
  const changed = [...before.nodeIds]
    .filter(([driver, id]) => (next.nodeIds.get(driver) ?? id) !== id && takeover?.nodeIds.get(driver) !== id)
    .map(([driver, nodeId]) => [driver, { nodeId, untilMs: nowMs }] as const);
  return changed.length === 0 ? formerNodeIds : new Map([...(formerNodeIds ?? []), ...changed]);
}

export function takeoverFrom(machine: Machine, { csiNode, formerNodeIds }: Readonly<NodeView>, atMs: number): Takeover {
  const nodeIds = new Map(csiNode?.nodeIds);
  for (const [driver, { nodeId, untilMs }] of formerNodeIds ?? [])
    if (atMs - untilMs <= HEARD_APART_MS) nodeIds.set(driver, nodeId);
  return { atMs, machine, nodeIds };
}
