// The annotations that we keep in users' clusters. Every later release must still read these formats.

import { GROUNDS } from "../evidence/ground.ts";
import { OUT_OF_SERVICE_TAINT } from "../volumes/names.ts";
import { type Fields, parseFields, text, timeMs } from "./fields.ts";
import type { AttachmentRecord, Holder, Waiting } from "./objects.ts";

export const ANNOTATION = {
  handle: "mooring/volume-handle",
  secret: "mooring/publish-secret",
  claim: "mooring/claim",
  nodeUid: "mooring/node-uid",
  providerId: "mooring/provider-id",
  systemUuid: "mooring/system-uuid",
  assumed: "mooring/machine-assumed",
  offered: "mooring/offered",
  released: "mooring/released",
  orphan: "mooring/orphan",
  written: "mooring/written",
  waiting: "mooring/waiting-since",
  nodeIsOff: "mooring/node-is-off",
  seenOff: "mooring/seen-off",
  ignore: "mooring/ignore",
  writeBarrier: "mooring/fence",
  fenceEntry: "mooring/fence-entry",
  mounts: "mooring/mounts",
  poweredOff: "mooring/powered-off",
  holder: "mooring/holder",
  abandoned: "mooring/abandoned-attach",
  notAttachedTo: "mooring/not-attached-to",
  kubelet: "mooring/kubelet",
  trackedBy: "mooring/tracked-by",
  foundUnmounted: "mooring/unmounted",
  volumes: "mooring/volumes",
} as const;

/** Its value marks it as ours, so that it is never taken for an operator's word and only we lift it. */
export const OWN_TAINT = { key: OUT_OF_SERVICE_TAINT, value: "mooring", effect: "NoExecute" } as const;

export function isOwnTaint({ key, value }: Fields): boolean {
  return key === OWN_TAINT.key && value === OWN_TAINT.value;
}

/** Null removes an annotation. */
export type AnnotationChanges = Record<string, string | null>;

export function isIgnored(annotations: Fields): boolean {
  return annotations[ANNOTATION.ignore] === "true";
}

export function readRecord(annotations: Fields): AttachmentRecord {
  const nodeUid = text(annotations[ANNOTATION.nodeUid]);
  const providerId = text(annotations[ANNOTATION.providerId]);
  const systemUuid = text(annotations[ANNOTATION.systemUuid]);
  return {
    handle: text(annotations[ANNOTATION.handle]) || undefined,
    secret: text(annotations[ANNOTATION.secret]) || undefined,
    claim: text(annotations[ANNOTATION.claim]) || undefined,
    machine: nodeUid === "" ? undefined : { nodeUid, providerId, systemUuid },
    assumed: annotations[ANNOTATION.assumed] === "true",
    offered: annotations[ANNOTATION.offered] === "true",
    released: readReleased(text(annotations[ANNOTATION.released])),
    written: annotations[ANNOTATION.written] === "true",
    orphan: annotations[ANNOTATION.orphan] === "true",
    writeBarrier: text(annotations[ANNOTATION.writeBarrier]) || undefined,
    trackedBy: text(annotations[ANNOTATION.trackedBy]) || undefined,
    foundUnmounted: text(annotations[ANNOTATION.foundUnmounted]) || undefined,
    waiting: readWaiting(text(annotations[ANNOTATION.waiting])),
    nodeIsOff: annotations[ANNOTATION.nodeIsOff] === "true",
    seenOffMs: timeMs(annotations[ANNOTATION.seenOff]),
  };
}

function readReleased(value: string): AttachmentRecord["released"] {
  const [name, bootId = ""] = value.split(" ");
  const ground = GROUNDS.find((known) => known === name);
  return ground && { ground, bootId };
}

function readWaiting(value: string): Waiting | undefined {
  const [since, waitReason] = value.split(" ");
  const sinceMs = timeMs(since);
  return sinceMs === undefined || waitReason === undefined ? undefined : { sinceMs, waitReason };
}

/** Writes the fields that `changes` has; one that is there but undefined or false is removed. */
export function recordChanges(changes: AttachmentRecord): AnnotationChanges {
  const annotations: AnnotationChanges = {};
  for (const field of ["handle", "secret", "claim", "writeBarrier", "trackedBy"] as const) {
    if (field in changes) annotations[ANNOTATION[field]] = changes[field] || null;
  }
  for (const field of ["assumed", "offered", "orphan", "written", "nodeIsOff"] as const) {
    if (field in changes) annotations[ANNOTATION[field]] = changes[field] ? "true" : null;
  }
  if ("machine" in changes) {
    if (!changes.machine) annotations[ANNOTATION.assumed] = null;
    for (const field of ["nodeUid", "providerId", "systemUuid"] as const) {
      annotations[ANNOTATION[field]] = changes.machine?.[field] || null;
    }
  }
  if ("released" in changes) {
    const { released } = changes;
    annotations[ANNOTATION.released] = released ? `${released.ground} ${released.bootId}`.trim() : null;
  }
  if ("seenOffMs" in changes) {
    const { seenOffMs } = changes;
    annotations[ANNOTATION.seenOff] = seenOffMs === undefined ? null : new Date(seenOffMs).toISOString();
  }
  if ("waiting" in changes) {
    const { waiting } = changes;
    annotations[ANNOTATION.waiting] = waiting
      ? `${new Date(waiting.sinceMs).toISOString()} ${waiting.waitReason}`
      : null;
  }
  return annotations;
}

/** A value that cannot be read still names a holder, one that only an operator can release. */
export function readHolder(annotations: Fields): Holder | undefined {
  const value = text(annotations[ANNOTATION.holder]);
  if (value === "") return undefined;
  const { node, nodeUID, providerID, systemUUID, trackedBy } = parseFields(value);
  const machine = { nodeUid: text(nodeUID), providerId: text(providerID), systemUuid: text(systemUUID) };
  return { nodeName: text(node) || "(unreadable)", machine, trackedBy: text(trackedBy) || undefined };
}

export function holderChanges(holder: Holder | undefined): AnnotationChanges {
  if (holder === undefined) return { [ANNOTATION.holder]: null };
  const { nodeUid, providerId, systemUuid } = holder.machine;
  const stored = { node: holder.nodeName, nodeUID: nodeUid, providerID: providerId, systemUUID: systemUuid };
  return { [ANNOTATION.holder]: JSON.stringify({ ...stored, trackedBy: holder.trackedBy }) };
}

function readNames(value: unknown): readonly string[] {
  return text(value).match(/[^,\s]+/g) ?? [];
}

export function readAbandoned(annotations: Fields): readonly string[] {
  return readNames(annotations[ANNOTATION.abandoned]);
}

export function readNotAttachedTo(annotations: Fields): readonly string[] {
  return readNames(annotations[ANNOTATION.notAttachedTo]);
}

export function abandonedChanges(nodeNames: readonly string[]): AnnotationChanges {
  return { [ANNOTATION.abandoned]: nodeNames.join(",") || null };
}
