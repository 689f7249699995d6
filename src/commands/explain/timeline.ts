// The two histories that `explain` shows: what mooring did, and what the objects' timestamps and Events say.

import { type EventDetails, PAST_MOUNTING } from "../../core/facts/events.ts";
import { timeMs } from "../../core/facts/fields.ts";
import { hasFinished } from "../../core/facts/wants.ts";
import { seenAttachment, seenNode } from "../../core/findings/evidence.ts";
import { timeOf } from "../../core/findings/text.ts";
import { parseUniqueName } from "../../core/volumes/identity.ts";
import type { Snapshot } from "../../snapshot/snapshot.ts";
import type { Target } from "./target.ts";
import type { TreeBuilder } from "./tree.ts";

export interface Moment {
  readonly atMs: number;
  readonly what: string;
}

const ACTION_REASON = "MooringRepair";
/** The Events of Nodes are kept there. */
export const NODE_EVENTS_NAMESPACE = "default";

/** Events that mooring's first release posted have no list of volumes, and name them only in the message. */
function namesIn({ volumes, message }: EventDetails): readonly string[] {
  return volumes ?? message.match(/kubernetes\.io\/\S*[^\s,;.]/g) ?? [];
}

/** Timestamps have only seconds. mooring ends an Event's name with its milliseconds and a serial number. */
function inOrder(one: EventDetails, other: EventDetails): number {
  const serialOf = ({ key }: EventDetails): string => key.slice(key.lastIndexOf(".") + 1);
  return one.firstMs - other.firstMs || (serialOf(one) < serialOf(other) ? -1 : 1);
}

/** What mooring did, oldest first. It goes by disk and claim, since the volume may have moved and its pod gone. */
export function actionsOn(target: Target, { disks, claims }: TreeBuilder, snapshot: Snapshot): readonly Moment[] {
  const actions: EventDetails[] = [];
  const nodes = new Set<string>();
  const all = [...snapshot.objects.events.values()].filter(({ reason }) => reason === ACTION_REASON);
  for (const event of all.sort(inOrder)) {
    const names = namesIn(event);
    const isOwn = names.some((name) => claims.has(name) || disks.has(parseUniqueName(name)?.disk ?? ""));
    // The lifting of a taint names no volume, since all have left by then.
    const isSequel = names.length === 0 && nodes.has(event.about);
    if (isOwn || isSequel || event.about === target.name) actions.push(event);
    if (isOwn && event.kind === "Node") nodes.add(event.about);
  }
  return actions.map(({ firstMs, message }) => ({ atMs: firstMs, what: message }));
}

/** What the timestamps and events of a tree's objects show, oldest first. */
export function timelineOf({ pvs, claims, placements, pods }: TreeBuilder, snapshot: Snapshot): readonly Moment[] {
  const moments = new Map<string, Moment>();
  const add = (atMs: number | undefined, what: string): void => {
    if (atMs) moments.set(`${atMs} ${what}`, { atMs, what });
  };
  for (const { key } of pvs) {
    const pv = snapshot.objects.pvs.get(key);
    add(pv?.createdMs, `PV ${key} was created`);
    add(pv?.progress?.deletedMs, `PV ${key} was deleted`);
  }
  for (const key of claims) {
    const { createdMs, deletedMs } = snapshot.objects.claims.get(key)?.progress ?? {};
    add(createdMs, `claim ${key} was created`);
    add(deletedMs, `claim ${key} was deleted`);
  }
  for (const pod of pods) {
    const { scheduledMs, deadlineMs, endedMs } = snapshot.pod(pod);
    add(scheduledMs, pod.nodeName === "" ? `${pod.key} found no node` : `${pod.key} was given to ${pod.nodeName}`);
    if (pod.deleting) add(deadlineMs, `the grace period of the deleted ${pod.key} ends`);
    else if (hasFinished(pod)) add(endedMs, `${pod.key} ended`);
  }
  for (const placement of placements) {
    const { nodeName, state } = placement;
    const attachment = seenAttachment(placement);
    const node = seenNode(placement);
    const name = placement.source?.pv?.key ?? attachment?.pvName ?? placement.volume.handle;
    add(attachment?.createdMs, `an attach of ${name} to ${nodeName} was asked for`);
    add(attachment?.deletedMs, `a detach of ${name} from ${nodeName} was asked for`);
    add(timeMs(attachment?.detachErrorAt), `the detach of ${name} from ${nodeName} last failed`);
    add(state.orphan?.sinceMs, `the provider attached the disk to ${state.orphan?.nodeId}`);
    if (node && !node.ready) add(timeMs(node.readyChangedAt), `${nodeName} stopped being ready`);
    if (!node?.ready) add(snapshot.leaseRenewedMs(nodeName), `the kubelet on ${nodeName} was last heard from`);
    if (node && attachment && node.createdMs > attachment.createdMs) add(node.createdMs, `${nodeName} registered anew`);
  }
  const nodeEvents = [...new Set(placements.map(({ nodeName }) => nodeName))].flatMap((name) =>
    snapshot.events.get(name),
  );
  for (const { about, reason, message, firstMs, lastMs } of [
    ...[...pods].flatMap((pod) => snapshot.eventsOf(pod)),
    ...[...claims]
      .flatMap((key) => snapshot.cluster.claim(key) ?? [])
      .flatMap((claim) => snapshot.eventsOf(claim, "PersistentVolumeClaim")),
    ...[...pvs].flatMap((pv) => snapshot.eventsOf(pv, "PersistentVolume")),
    ...nodeEvents,
  ]) {
    if (reason === ACTION_REASON || PAST_MOUNTING.includes(reason)) continue;
    add(firstMs, `${reason} on ${about}: ${message}${lastMs > firstMs ? ` (last at ${timeOf(lastMs)})` : ""}`);
  }
  return [...moments.values()].sort((one, other) => one.atMs - other.atMs);
}
