// The controller's rules take what they do not see to be absent. So what was not read is filled in at its healthiest,
// and whatever the rules still object to is shown by objects that were read.

import { parseAttachment, parseNode } from "../../adapters/kube/parse.ts";
import type { AttachmentFacts, NodeFacts } from "../../core/facts/objects.ts";
import type { PairFacts } from "../../core/facts/placement-facts.ts";
import { MANAGED_NODE_ANNOTATION } from "../../core/volumes/names.ts";
import type { Snapshot } from "../snapshot.ts";

const NAMELESS = { key: "", uid: "", version: "" };
const READY_NODE = parseNode(
  {
    metadata: { annotations: { [MANAGED_NODE_ANNOTATION]: "true" } },
    status: { conditions: [{ type: "Ready", status: "True" }] },
  },
  NAMELESS,
);
const SOUND_ATTACHMENT = parseAttachment({ status: { attached: true } }, NAMELESS);

/** The pair's VolumeAttachment, unless it is only assumed. */
export function seenAttachment({ attachment }: PairFacts): AttachmentFacts | undefined {
  return attachment === SOUND_ATTACHMENT ? undefined : attachment;
}

/** The pair's Node, unless it is only assumed. */
export function seenNode({ site }: PairFacts): NodeFacts | undefined {
  return site.node === READY_NODE ? undefined : site.node;
}

export function assumeTheBest(pairs: readonly PairFacts[], snapshot: Snapshot): readonly PairFacts[] {
  return foldUnmigrated(pairs, snapshot).map((facts) => {
    let pair = facts;
    // `mooring/ignore` forbids changes, not a diagnosis.
    if (pair.attachment?.ignored) pair = { ...pair, attachment: { ...pair.attachment, ignored: false } };
    if (!pair.site.node && !snapshot.knows("nodes")) {
      const reported = pair.attachment ? pair.attachment.attached : pair.pods.some((pod) => pod.running);
      const csiNode = pair.site.csiNode && { ...pair.site.csiNode, nodeUid: "" };
      pair = { ...pair, site: { node: READY_NODE, csiNode, heardMs: snapshot.nowMs }, reported };
    }
    const lacksAttachment = pair.reported && !pair.attachment && pair.volume.kind === "csi";
    return lacksAttachment && !snapshot.knows("volumeattachments") ? { ...pair, attachment: SOUND_ATTACHMENT } : pair;
  });
}

/** Where an in-tree plugin still serves a disk by itself, its name is the disk's record, as an iSCSI volume's is. */
function foldUnmigrated(pairs: readonly PairFacts[], snapshot: Snapshot): readonly PairFacts[] {
  let folded = pairs;
  for (const legacy of pairs) {
    if (legacy.volume.kind !== "legacy") continue;
    const twin = pairs.find((pair) => pair.nodeName === legacy.nodeName && pair.volume.kind === "csi");
    const plugins = snapshot.objects.csiNodes.get(legacy.nodeName)?.migratedPlugins ?? [];
    const isMigrated = plugins.some((plugin) => legacy.volume.uniqueName.startsWith(`${plugin}/`));
    if (isMigrated || twin?.attachment || twin?.reported || twin?.inUse) continue;
    const { wants, pods, source } = twin ?? legacy;
    const direct: PairFacts = { ...legacy, volume: { ...legacy.volume, kind: "direct" }, wants, pods, source };
    folded = [...folded.filter((pair) => pair !== legacy && pair !== twin), direct];
  }
  return folded;
}
