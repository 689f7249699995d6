// What the objects that were read say of a volume, in words. What was only assumed never shows here.

import { isRecorded } from "../../core/attachment/holding.ts";
import type { Pair } from "../../core/attachment/placement.ts";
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

export function nodeState(pair: Pair): string {
  const node = seenNode(pair);
  if (!node) return pair.site.node ? "not read" : pair.history.stray?.isKnown === false ? "not a Node here" : "deleted";
  const changedMs = timeMs(node.readyChangedAt);
  const state = node.ready ? "Ready" : `not ready${changedMs === undefined ? "" : ` since ${timeOf(changedMs)}`}`;
  return node.outOfService || node.ownTaint ? `${state}, tainted out of service` : state;
}

export function listsState(pair: Pair): string | undefined {
  if (!seenNode(pair)) return undefined;
  const isListed = pair.site.node?.listedInUse.has(pair.volume.uniqueName);
  const butMounted = isMounted(pair) ? ", but mounted by its agent's report" : "";
  if (isListed) return pair.reported ? "in volumesAttached and volumesInUse" : "in volumesInUse, not volumesAttached";
  return (
    (pair.reported ? "in volumesAttached, not volumesInUse" : "in neither volumesAttached nor volumesInUse") +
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

export function powerState({ power, machineKey }: Pair): string | undefined {
  return power && `the provider says of ${machineKey}: ${power.detail}`;
}

function pairEvidence(pair: Pair, snapshot: Snapshot): readonly (string | undefined)[] {
  const { nodeName, pods } = pair;
  const attachment = seenAttachment(pair);
  const lists = listsState(pair);
  const users = pods.map((pod) => `${pod.key} (${podState(pod, snapshot)})`).sort();
  const readPods = snapshot.intake.known.has("pods") && !pair.history.stray;
  const node = lists ? `${nodeName} is ${nodeState(pair)}, and has it ${lists}` : undefined;
  return [
    attachment && `VolumeAttachment ${attachment.key} says: ${attachmentState(attachment)}`,
    pair.site.node || pair.history.stray ? node : `there is no Node ${nodeName}`,
    users.length > 0
      ? `wanted on ${nodeName} by ${someOf(users)}`
      : readPods
        ? `no pod that was read wants it on ${nodeName}`
        : undefined,
    powerState(pair),
  ];
}

export function evidenceOf(found: DatedCase, particular: readonly string[], snapshot: Snapshot): readonly string[] {
  const { pair, reading, error } = found;
  const alsoHeld = pair?.rivals.filter(isRecorded).map(({ nodeName }) => nodeName) ?? [];
  const isIgnored = found.pv?.ignored || snapshot.objects.attachments.get(pair?.attachment?.key ?? "")?.ignored;
  return [
    error && `the error is: ${error}`,
    ...particular,
    ...(pair ? pairEvidence(pair, snapshot) : []),
    alsoHeld.length > 0 ? `Kubernetes also has a record of it on ${someOf(alsoHeld.sort())}` : undefined,
    reading && diskState(reading),
    isIgnored ? "it is annotated mooring/ignore, so mooring will not repair it" : undefined,
    found.sinceMs === undefined ? "no timestamp shows how long this has lasted" : undefined,
  ].filter((line): line is string => Boolean(line));
}
