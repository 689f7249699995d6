// What the objects that were read say of a volume, in words. What was only assumed never shows here.

import { isRecorded } from "../attachment/holding.ts";
import type { Placement } from "../attachment/placement.ts";
import { isMounted } from "../evidence/mounts.ts";
import type { DiskReading } from "../evidence/provider.ts";
import { timeMs } from "../facts/fields.ts";
import type { AttachmentFacts, NodeFacts, PodFacts } from "../facts/objects.ts";
import type { PlacementFacts } from "../facts/placement-facts.ts";
import { hasFinished, isWaiting } from "../facts/wants.ts";
import type { Found, SnapshotView } from "./entry.ts";
import { someOf, spanOf, timeOf } from "./text.ts";

/** A snapshot puts a nameless stand-in where it could not read the VolumeAttachment. This leaves that out. */
export function seenAttachment({ attachment }: PlacementFacts): AttachmentFacts | undefined {
  return attachment?.key ? attachment : undefined;
}

/** Likewise for the Node. */
export function seenNode({ nodeView: { node } }: PlacementFacts): NodeFacts | undefined {
  return node?.key ? node : undefined;
}

export function attachmentState({ deletedMs, attached }: AttachmentFacts): string {
  if (deletedMs !== undefined) return `being deleted since ${timeOf(deletedMs)}`;
  return attached ? "attached" : "not attached";
}

export function nodeState(placement: Placement): string {
  const node = seenNode(placement);
  if (!node && placement.nodeView.node) return "not read";
  if (!node) return placement.state.orphan?.isKnown === false ? "not a Node here" : "deleted";
  const changedMs = timeMs(node.readyChangedAt);
  const state = node.ready ? "Ready" : `not ready${changedMs === undefined ? "" : ` since ${timeOf(changedMs)}`}`;
  return node.outOfService || node.ownTaint ? `${state}, tainted out of service` : state;
}

export function listsState(placement: Placement): string | undefined {
  if (!seenNode(placement)) return undefined;
  const isListed = placement.nodeView.node?.listedInUse.has(placement.volume.uniqueName);
  if (isListed)
    return placement.reported ? "in volumesAttached and volumesInUse" : "in volumesInUse, not volumesAttached";
  const lists = placement.reported
    ? "in volumesAttached, not volumesInUse"
    : "in neither volumesAttached nor volumesInUse";
  return isMounted(placement) ? `${lists}, but mounted by its agent's report` : lists;
}

export function podState(pod: PodFacts, snapshot: Pick<SnapshotView, "pod" | "nowMs"> | undefined): string {
  if (hasFinished(pod)) return pod.phase;
  if (pod.deleting) return "Terminating";
  const scheduledMs = snapshot?.pod(pod).scheduledMs;
  const age = snapshot && scheduledMs && isWaiting(pod) ? ` for ${spanOf(snapshot.nowMs - scheduledMs)}` : "";
  return `${pod.phase || "Pending"}${age}`;
}

export function diskState(reading: DiskReading): string {
  if (reading.state === "missing") return "the provider lists no such disk";
  if (reading.state === "unknown") return `the provider cannot say where the disk is: ${reading.detail}`;
  const holders = reading.holders.map(
    ({ nodeId, pending }) => `${nodeId}${pending ? " (attaching or detaching)" : ""}`,
  );
  return `the provider has the disk on ${someOf(holders) || "no machine"}`;
}

export function powerState({ power, machineKey }: Placement): string | undefined {
  return power && `the provider says that ${machineKey} is ${power.power} (${power.detail})`;
}

function objectsEvidence(placement: Placement, { snapshot, orphan }: Found): readonly (string | false | undefined)[] {
  const { nodeName, pods, contenders, policy } = placement;
  const attachment = seenAttachment(placement);
  const lists = listsState(placement);
  const users = pods.map((pod) => `${pod.key} (${podState(pod, snapshot)})`).sort();
  const others = contenders.filter(isRecorded).map((other) => other.nodeName);
  // An attacher watches neither Nodes nor pods, and an orphan needs neither.
  const notesAbsence = policy.mode !== "attacher" && !orphan;
  return [
    attachment && `VolumeAttachment ${attachment.key} says: ${attachmentState(attachment)}`,
    lists && `${nodeName} is ${nodeState(placement)}, and has it ${lists}`,
    notesAbsence && !placement.nodeView.node && `there is no Node ${nodeName}`,
    users.length > 0
      ? `wanted on ${nodeName} by ${someOf(users)}`
      : notesAbsence && snapshot?.hasRead("pods") !== false && `no pod that was read wants it on ${nodeName}`,
    powerState(placement),
    others.length > 0 && `Kubernetes also has a record of it on ${someOf(others.sort())}`,
  ];
}

/** What a running mooring has seen and tried. */
function ownEvidence({ state: { readings, inFlight, retries } }: Placement): readonly (string | undefined)[] {
  return [
    readings && `the last listing shows the disk ${readings.pending ? "on its way" : readings.shows}`,
    inFlight && `step ${inFlight} is in progress`,
    ...Object.entries(retries).map(([kind, { reason }]) => `step ${kind} failed: ${reason}`),
  ];
}

/** `particular` is what the finding's own entry has to show. */
export function evidenceOf(found: Found, particular: readonly string[] = []): readonly string[] {
  const { placement, snapshot, reading, error } = found;
  return [
    error && `the error is: ${error}`,
    ...particular,
    ...(placement ? objectsEvidence(placement, found) : []),
    ...(placement && !snapshot ? ownEvidence(placement) : []),
    reading && diskState(reading),
  ].filter((line): line is string => Boolean(line));
}
