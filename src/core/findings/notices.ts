import { isRecordedOrOrphan } from "../attachment/contenders.ts";
import type { Placement } from "../attachment/placement.ts";
import type { NodeFacts, PodFacts } from "../facts/objects.ts";
import type { Want } from "../facts/placement-facts.ts";
import { nameOf, namespaceOf } from "./text.ts";

/** An Event. Where Kubernetes has the same one, the reason and the start of the message are its own: alerts match on them. */
export interface Notice {
  readonly about: {
    readonly kind: "Pod" | "Node" | "PersistentVolumeClaim" | "PersistentVolume";
    readonly key: string;
    readonly uid: string;
  };
  readonly type: "Normal" | "Warning";
  readonly reason: "SuccessfulAttachVolume" | "FailedAttachVolume" | "VolumeStuck" | "MooringRepair" | "DrainNotHeld";
  readonly message: string;
  /** The unique names and claims by which `explain` finds it once its pod or node has let go of them. */
  readonly volumes?: readonly string[] | undefined;
  /** Notices with one topic are told once, however their wording changes. */
  readonly topic: string;
}

export function aboutPod({ key, uid }: PodFacts): Notice["about"] {
  return { kind: "Pod", key, uid };
}

export function aboutNode(key: string, node: NodeFacts | undefined): Notice["about"] {
  return { kind: "Node", key, uid: node?.uid ?? "" };
}

function volumeName({ pv, spec }: Want): string {
  return JSON.stringify(pv?.key ?? `${spec.id.driver}-${spec.id.handle}`);
}

export function attachedNotices(placement: Placement): readonly Notice[] {
  return placement.wants.map((want) => ({
    about: aboutPod(want.pod),
    type: "Normal",
    reason: "SuccessfulAttachVolume",
    message: `AttachVolume.Attach succeeded for volume ${volumeName(want)}`,
    topic: "attached",
  }));
}

/** What the placement's pods should be told for as long as it holds. */
export function noticesOf(placement: Placement): readonly Notice[] {
  if (placement.reported || placement.handsOff || !placement.nodeView.node) return [];
  const holders = placement.attachment ? [] : placement.contenders.filter(isRecordedOrOrphan);
  const error = placement.attachment?.deletedMs === undefined ? placement.attachment?.attachError?.message : undefined;
  if (holders.length === 0 && (error === undefined || placement.attachment?.attached)) return [];
  return placement.wants.map((want) => ({
    about: aboutPod(want.pod),
    type: "Warning",
    reason: "FailedAttachVolume",
    message:
      error === undefined
        ? `Multi-Attach error for volume ${volumeName(want)} ${conflict(want.pod, holders)}`
        : `AttachVolume.Attach failed for volume ${volumeName(want)} : ${error}`,
    // Providers put request IDs in their errors, and each retry would otherwise be news.
    topic: `${placement.key} ${error === undefined ? "conflict" : error.replace(/[0-9a-f-]*\d[0-9a-f-]*/gi, "#")}`,
  }));
}

/** Whoever reads a pod's events may have no right to learn the names in other namespaces. */
function conflict(waiting: PodFacts, holders: readonly Placement[]): string {
  const users = holders.flatMap((holder) => holder.pods);
  if (users.length === 0) return "Volume is already exclusively attached to one node and can't be attached to another";
  const near = users.filter((pod) => namespaceOf(pod.key) === namespaceOf(waiting.key)).map(({ key }) => nameOf(key));
  const far = users.length - near.length;
  const parts = [
    ...(near.length > 0 ? [`pod(s) ${near.join(", ")}`] : []),
    ...(far > 0 ? [`${far} pod(s) in different namespaces`] : []),
  ];
  return `Volume is already used by ${parts.join(" and ")}`;
}
