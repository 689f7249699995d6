// What the objects that were read say of a volume, in words. What was only assumed never shows here.

import { isRecorded } from "../../core/attachment/holding.ts";
import type { Placement } from "../../core/attachment/placement.ts";
import { isMounted } from "../../core/evidence/mounts.ts";
import type { DiskReading } from "../../core/evidence/provider.ts";
import { timeMs } from "../../core/facts/fields.ts";
import type { AttachmentFacts, PodFacts } from "../../core/facts/objects.ts";
import { seenAttachment, seenNode } from "../checks/assume.ts";
import type { DatedCase } from "../checks/examine.ts";
import { isWaiting, type Snapshot } from "../snapshot.ts";
import { someOf, spanOf, timeOf } from "./advice.ts";

export function attachmentState({ deletedMs, attached }: AttachmentFacts): string {
  if (deletedMs !== undefined) return `being deleted since ${timeOf(deletedMs)}`;
  return attached ? "attached" : "not attached";
}

export function nodeState(placement: Placement): string {
  const node = seenNode(placement);
  if (!node)
    return placement.nodeView.node
      ? "not read"
      : placement.history.orphan?.isKnown === false
        ? "not a Node here"
        : "deleted";
  const changedMs = timeMs(node.readyChangedAt);
  const state = node.ready ? "Ready" : `not ready${changedMs === undefined ? "" : ` since ${timeOf(changedMs)}`}`;
  return node.outOfService || node.ownTaint ? `${state}, tainted out of service` : state;
}

export function listsState(placement: Placement): string | undefined {
  if (!seenNode(placement)) return undefined;
  const isListed = placement.nodeView.node?.listedInUse.has(placement.volume.uniqueName);
  const butMounted = isMounted(placement) ? ", but mounted by its agent's report" : "";
  if (isListed)
    return placement.reported ? "in volumesAttached and volumesInUse" : "in volumesInUse, not volumesAttached";
  return (
    (placement.reported ? "in volumesAttached, not volumesInUse" : "in neither volumesAttached nor volumesInUse") +
    butMounted
  );
}

export function podState(pod: PodFacts, snapshot: Snapshot): string {
  if (pod.phase === "Succeeded" || pod.phase === "Failed") return pod.phase;
  if (pod.deleting) return "Terminating";
  const { scheduledMs } = snapshot.pod(pod);
  const age = isWaiting(pod) && scheduledMs ? ` for ${spanOf(snapshot.nowMs - scheduledMs)}` : "";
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
  return power && `the provider says of ${machineKey}: ${power.detail}`;
}

function placementEvidence(placement: Placement, snapshot: Snapshot): readonly (string | undefined)[] {
  const { nodeName, pods } = placement;
  const attachment = seenAttachment(placement);
  const lists = listsState(placement);
  const users = pods.map((pod) => `${pod.key} (${podState(pod, snapshot)})`).sort();
  const readPods = snapshot.intake.known.has("pods") && !placement.history.orphan;
  const node = lists ? `${nodeName} is ${nodeState(placement)}, and has it ${lists}` : undefined;
  return [
    attachment && `VolumeAttachment ${attachment.key} says: ${attachmentState(attachment)}`,
    placement.nodeView.node || placement.history.orphan ? node : `there is no Node ${nodeName}`,
    users.length > 0
      ? `wanted on ${nodeName} by ${someOf(users)}`
      : readPods
        ? `no pod that was read wants it on ${nodeName}`
        : undefined,
    powerState(placement),
  ];
}

export function evidenceOf(found: DatedCase, particular: readonly string[], snapshot: Snapshot): readonly string[] {
  const { placement, reading, error } = found;
  const alsoHeld = placement?.contenders.filter(isRecorded).map(({ nodeName }) => nodeName) ?? [];
  const isIgnored = found.pv?.ignored || snapshot.objects.attachments.get(placement?.attachment?.key ?? "")?.ignored;
  return [
    error && `the error is: ${error}`,
    ...particular,
    ...(placement ? placementEvidence(placement, snapshot) : []),
    alsoHeld.length > 0 ? `Kubernetes also has a record of it on ${someOf(alsoHeld.sort())}` : undefined,
    reading && diskState(reading),
    isIgnored ? "it is annotated mooring/ignore, so mooring will not repair it" : undefined,
    found.sinceMs === undefined ? "no timestamp shows how long this has lasted" : undefined,
  ].filter((line): line is string => Boolean(line));
}
