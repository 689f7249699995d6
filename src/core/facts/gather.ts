import { isReportedMounted } from "../evidence/mounts.ts";
import { parseUniqueName, type VolumeId } from "../volumes/identity.ts";
import { isHashedName } from "../volumes/names.ts";
import type { Cluster } from "./cluster.ts";
import { machinesOf } from "./machines.ts";
import type { AttachmentFacts, PodClaim, PodFacts, PvFacts } from "./objects.ts";
import type { PlacementFacts, PlacementId, Source, VolumeFacts, Want } from "./placement-facts.ts";
import { placementKey } from "./placement-facts.ts";

interface Draft extends PlacementId {
  attachment?: AttachmentFacts;
  heldThrough?: PvFacts;
  readonly wants: Want[];
  readonly pods: PodFacts[];
}

/** `pinned` are placements to include even if no object shows them, such as one whose VolumeAttachment is being created. */
export function gather(cluster: Cluster, disk: string, pinned: readonly PlacementId[] = []): VolumeFacts {
  const drafts = new Map<string, Draft>();
  const draft = (volume: VolumeId, nodeName: string, key = placementKey(nodeName, volume.uniqueName)): Draft => {
    const found = drafts.get(key) ?? { key, volume, nodeName, wants: [], pods: [] };
    drafts.set(key, found);
    return found;
  };
  const pvs = cluster.pvsByDisk.get(disk);

  for (const { facts, volume } of cluster.attachments.ofDisk(disk)) {
    const key = isHashedName(facts.key) ? placementKey(facts.nodeName, volume.uniqueName) : facts.key;
    draft(volume, nodeNameOf(cluster, facts), key).attachment = facts;
  }
  const draftByKey = (key: string): void => {
    const space = key.indexOf(" ");
    const volume = parseUniqueName(key.slice(space + 1));
    if (volume) draft(volume, key.slice(0, space));
  };
  for (const key of cluster.entriesByDisk.get(disk)) draftByKey(key);
  for (const pv of pvs) if (pv.holder && pv.spec) draft(pv.spec.id, pv.holder.nodeName).heldThrough = pv;
  for (const { volume, nodeName, key } of pinned) draft(volume, nodeName, key);

  for (const want of wantsOf(cluster, disk)) {
    const { pod, spec } = want;
    if (spec.id.kind !== "csi" || cluster.attachRequired(spec.id.driver)) {
      const placement = draft(spec.id, pod.nodeName);
      placement.wants.push(want);
      if (!placement.pods.includes(pod)) placement.pods.push(pod);
    } else if (pod.started) {
      // A kubelet does not list such a volume as in use, so only the pod shows that it is mounted.
      drafts.get(placementKey(pod.nodeName, spec.id.uniqueName))?.pods.push(pod);
    }
  }

  // A mount that nothing records matters only to a node that wants the volume.
  if ([...drafts.values()].some(({ wants }) => wants.length > 0)) {
    for (const key of cluster.mountsByDisk.get(disk)) draftByKey(key);
  }

  const lacking = [...drafts.values()].filter(
    (placement) => !placement.attachment?.attached && placement.volume.handle !== "",
  );
  const spellings = new Map(lacking.map(({ volume }) => [volume.uniqueName, volume]));
  if ([...spellings.values()].some((volume) => cluster.attachments.recognise(volume))) {
    return gather(cluster, disk, pinned);
  }
  return {
    placements: [...drafts.values()].map((placement) => complete(cluster, placement, pvs)),
    pvs: pvs.map((pv) => ({ pv, hasAttachments: cluster.attachments.ofPv(pv.key).length > 0 })),
  };
}

/** An orphan's record may be from before its machine had a Node. Once there is one, that Node speaks for the machine. */
function nodeNameOf(cluster: Cluster, { record, nodeName, nodeId, driver }: AttachmentFacts): string {
  if (!record.orphan || nodeId === undefined || cluster.nodeView(nodeName).node) return nodeName;
  return machinesOf(cluster, driver, undefined).get(nodeId.toLowerCase()) ?? nodeName;
}

function wantsOf(cluster: Cluster, disk: string): readonly Want[] {
  const wants: Want[] = [];
  for (const pv of cluster.pvsByDisk.get(disk)) {
    for (const pod of cluster.podsByClaim.get(pv.claimKey)) {
      const usesIt = pod.claims.some((use) => use.key === pv.claimKey && cluster.boundPv(pod, use) === pv);
      if (usesIt && pv.spec) wants.push({ pod, spec: pv.spec, pv });
    }
  }
  for (const pod of cluster.podsByInlineDisk.get(disk)) {
    for (const spec of pod.inline) if (spec.id.disk === disk) wants.push({ pod, spec, pv: undefined });
  }
  return wants;
}

function complete(cluster: Cluster, draft: Draft, pvs: readonly PvFacts[]): PlacementFacts {
  const { key, volume, nodeName, attachment, heldThrough, wants } = draft;
  const nodeView = cluster.nodeView(nodeName);
  // A kubelet reads only the VolumeAttachment that is named after its node and the volume, so no other serves a pod.
  const isVisible = key === placementKey(nodeName, volume.uniqueName);
  const source = sourceOf(draft, pvs);
  const lastSecret = attachment && (attachment.record.secret ?? cluster.attachments.named(attachment.key)?.secret);
  return {
    key,
    volume,
    nodeName,
    nodeView,
    attachment,
    heldThrough,
    nodeHasIgnoredVolume: () =>
      cluster.attachments
        .onNode(nodeName)
        .some((other) => other.facts.ignored || cluster.pvsByDisk.get(other.volume.disk).some((pv) => pv.ignored)),
    wants,
    pods: draft.pods.length > 0 || !isVisible ? draft.pods : unresolvedUsers(cluster, draft, pvs),
    source,
    secret: source ? source.spec.secret : lastSecret,
    reported: isVisible && nodeView.node?.attached.has(volume.uniqueName) === true,
    inUse:
      nodeView.node !== undefined &&
      (nodeView.node.inUse.has(volume.uniqueName) || isReportedMounted(nodeView, volume.uniqueName)),
  };
}

function sourceOf({ volume, attachment, wants }: Draft, pvs: readonly PvFacts[]): Source | undefined {
  if (attachment?.inline?.id.uniqueName === volume.uniqueName) return { spec: attachment.inline, pv: undefined };
  const alike = pvs.filter(({ spec }) => spec?.id.uniqueName === volume.uniqueName);
  const named = alike.find(({ key }) => key === attachment?.pvName);
  // A PV that is being deleted cannot be attached, so it must not stand in the way of another for the same disk.
  const wanted = wants.find(({ pv }) => !pv?.deleting);
  if (wanted && (!named || named.deleting)) return wanted;
  const pv = named ?? wants[0]?.pv ?? alike[0];
  return pv?.spec && { spec: pv.spec, pv };
}

/** A claim or PV that goes missing must not take the disk from the pod that has it. */
function unresolvedUsers(cluster: Cluster, draft: Draft, pvs: readonly PvFacts[]): readonly PodFacts[] {
  const { attachment, volume } = draft;
  const alike = pvs.filter(({ spec }) => spec?.id.uniqueName === volume.uniqueName);
  const ledHere = ({ key }: PodClaim): boolean => {
    const volumeName = cluster.claim(key)?.volumeName;
    if (volumeName) return volumeName === attachment?.pvName || alike.some((pv) => pv.key === volumeName);
    return key === attachment?.record.claim || alike.some((pv) => pv.claimKey === key);
  };
  return cluster.podsByNode
    .get(draft.nodeName)
    .filter((pod) => pod.claims.some((use) => !cluster.boundPv(pod, use) && ledHere(use)));
}
