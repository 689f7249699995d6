// Volumes whose data is on the machine itself. No drain can move them, and they go when the machine does.
import { namesOnly, nodesThatFit, type Placeable } from "../../../snapshot/affinity.ts";
import type { Leaver } from "../await/records.ts";
import type { Context } from "../context.ts";
import type { DrainPv } from "../watch/pv.ts";

/** The claims that are bound to such volumes, less the ephemeral ones that go with their pods. */
export function localClaims(
  { view, allNodes }: Context,
  node: Placeable,
  leavers: readonly Leaver[],
): readonly string[] {
  const others = view.nodes.all().filter(({ key }) => !allNodes.includes(key));
  const ephemeral = new Set(
    leavers.flatMap(({ pod }) => pod.storage?.claims.filter((use) => use.ephemeral) ?? []).map(({ key }) => key),
  );
  const isLocal = ({ isHostPath, spec, affinity }: DrainPv): boolean => {
    // A driver for a machine's own disks, such as TopoLVM, attaches nothing and names the node as its topology.
    const isHostDriver = spec?.id.kind === "csi" && !view.cluster.attachRequired(spec.id.driver);
    if (!isHostPath && !(isHostDriver && namesOnly(affinity, node))) return false;
    return nodesThatFit(affinity, [node]).length > 0 && nodesThatFit(affinity, others).length === 0;
  };
  return view.pvs
    .all()
    .filter((pv) => pv.phase === "Bound" && pv.affinity !== "" && !ephemeral.has(pv.claimKey) && isLocal(pv))
    .map(({ claimKey }) => claimKey)
    .sort();
}
