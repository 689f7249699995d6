// The controller's rules take what they do not see to be absent. So what was not read is filled in at its healthiest,
// and whatever the rules still object to is shown by objects that were read.

import { parseAttachment, parseNode } from "../../adapters/kube/parse.ts";
import type { PlacementFacts } from "../../core/facts/placement-facts.ts";
import { MANAGED_NODE_ANNOTATION } from "../../core/volumes/names.ts";
import type { Snapshot } from "../snapshot.ts";

const READY_NODE = parseNode({
  metadata: { annotations: { [MANAGED_NODE_ANNOTATION]: "true" } },
  status: { conditions: [{ type: "Ready", status: "True" }] },
});
const SOUND_ATTACHMENT = parseAttachment({ status: { attached: true } });

export function assumeTheBest(placements: readonly PlacementFacts[], snapshot: Snapshot): readonly PlacementFacts[] {
  return foldUnmigrated(placements, snapshot).map((facts) => {
    let placement = facts;
    // `mooring/ignore` forbids changes, not a diagnosis.
    if (placement.attachment?.ignored)
      placement = { ...placement, attachment: { ...placement.attachment, ignored: false } };
    if (!placement.nodeView.node && !snapshot.knows("nodes")) {
      const reported = placement.attachment ? placement.attachment.attached : placement.pods.some((pod) => pod.running);
      const csiNode = placement.nodeView.csiNode && { ...placement.nodeView.csiNode, nodeUid: "" };
      placement = { ...placement, nodeView: { node: READY_NODE, csiNode, heardMs: snapshot.nowMs }, reported };
    }
    const lacksAttachment = placement.reported && !placement.attachment && placement.volume.kind === "csi";
    return lacksAttachment && !snapshot.knows("volumeattachments")
      ? { ...placement, attachment: SOUND_ATTACHMENT }
      : placement;
  });
}

/** A disk that an in-tree plugin still serves has no VolumeAttachment, so it is judged like an iSCSI volume. */
function foldUnmigrated(placements: readonly PlacementFacts[], snapshot: Snapshot): readonly PlacementFacts[] {
  let folded = placements;
  for (const legacy of placements) {
    if (legacy.volume.kind !== "legacy") continue;
    const alias = placements.find(
      (placement) => placement.nodeName === legacy.nodeName && placement.volume.kind === "csi",
    );
    const plugins = snapshot.objects.csiNodes.get(legacy.nodeName)?.migratedPlugins ?? [];
    const isMigrated = plugins.some((plugin) => legacy.volume.uniqueName.startsWith(`${plugin}/`));
    if (isMigrated || alias?.attachment || alias?.reported || alias?.inUse) continue;
    const { wants, pods, source } = alias ?? legacy;
    const direct: PlacementFacts = { ...legacy, volume: { ...legacy.volume, kind: "direct" }, wants, pods, source };
    folded = [...folded.filter((placement) => placement !== legacy && placement !== alias), direct];
  }
  return folded;
}
