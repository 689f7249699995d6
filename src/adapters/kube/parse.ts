// API objects to facts. Each object is cut down as it arrives, and the original is dropped.

import type { CallError } from "../../core/attachment/calls.ts";
import { readFenceRecord } from "../../core/facts/fence-record.ts";
import { lastWriterOf } from "../../core/facts/field-managers.ts";
import { type Fields, fields, integer, isFields, items, text, texts, timeMs } from "../../core/facts/fields.ts";
import { HOLD_LABEL, readHoldLabels } from "../../core/facts/hold.ts";
import { readKubeletRun } from "../../core/facts/kubelet-run.ts";
import { isOfBoot, readMountReport } from "../../core/facts/mount-report.ts";
import type {
  AttachmentFacts,
  ClaimFacts,
  CsiDriverFacts,
  CsiNodeFacts,
  LeaseFacts,
  NodeFacts,
  ObjectFacts,
  PodClaim,
  PodFacts,
  PvFacts,
} from "../../core/facts/objects.ts";
import { readPowerOffRecord } from "../../core/facts/power-off-record.ts";
import {
  ANNOTATION,
  isIgnored,
  isOwnTaint,
  OWN_TAINT,
  readAbandoned,
  readHolder,
  readNotAttachedTo,
  readRecord,
} from "../../core/facts/records.ts";
import { scrub } from "../../core/facts/scrub.ts";
import type { SourceOwner } from "../../core/volumes/migration.ts";
import {
  attacherFinalizer,
  MANAGED_NODE_ANNOTATION,
  MIGRATED_TO_ANNOTATION,
  NODE_ID_ANNOTATION,
  OUT_OF_SERVICE_TAINT,
} from "../../core/volumes/names.ts";
import { attachableSpec } from "../../core/volumes/sources.ts";
import type { VolumeSpec } from "../../core/volumes/spec.ts";
import { sharedJson, sharedText } from "./shared-values.ts";

/** Undefined for an object that has no bearing on any volume. */
export type Parser<Facts> = (object: Fields, id: ObjectFacts) => Facts | undefined;

export function identify(object: Fields): ObjectFacts {
  const { name, namespace, uid, resourceVersion } = fields(object.metadata);
  return {
    key: namespace ? `${text(namespace)}/${text(name)}` : text(name),
    uid: text(uid),
    version: text(resourceVersion),
  };
}

function ownerOf(particulars: Partial<SourceOwner>): SourceOwner {
  return { inline: false, name: "", namespace: "", labels: {}, annotations: {}, accessModes: [], ...particulars };
}

function volumesOf({ metadata, spec }: Fields, id: ObjectFacts): Pick<PodFacts, "claims" | "inline"> {
  const namespace = text(fields(metadata).namespace);
  const claims: PodClaim[] = [];
  const inline: VolumeSpec[] = [];
  for (const volume of items(fields(spec).volumes).map(fields)) {
    const name = text(volume.name);
    if (isFields(volume.persistentVolumeClaim)) {
      const { claimName, readOnly } = volume.persistentVolumeClaim;
      claims.push({ key: `${namespace}/${text(claimName)}`, ephemeral: false, readOnly: readOnly === true });
    } else if (isFields(volume.ephemeral)) {
      claims.push({ key: `${id.key}-${name}`, ephemeral: true, readOnly: false });
    } else {
      const source = attachableSpec(volume, ownerOf({ inline: true, name, namespace }));
      if (source) inline.push(source);
    }
  }
  return { claims, inline };
}

export const parsePod: Parser<PodFacts> = (object, id) => {
  const volumes = volumesOf(object, id);
  return volumes.claims.length + volumes.inline.length === 0 ? undefined : parseAnyPod(object, id, volumes);
};

/** Also for a pod that has nothing to attach. */
export function parseAnyPod(object: Fields, id: ObjectFacts, { claims, inline } = volumesOf(object, id)): PodFacts {
  const metadata = fields(object.metadata);
  const spec = fields(object.spec);
  const status = fields(object.status);
  const containers = [status.initContainerStatuses, status.containerStatuses, status.ephemeralContainerStatuses]
    .flatMap(items)
    .map(fields);
  const states = containers.map(({ state }) => fields(state));
  const running = states.length === 0 ? status.phase === "Running" : states.some((state) => isFields(state.running));
  const tolerations = items(spec.tolerations).map(fields);
  const hasRun = ({ state, lastState, restartCount }: Fields): boolean =>
    isFields(fields(state).terminated) || isFields(fields(lastState).terminated) || (integer(restartCount) ?? 0) > 0;
  return {
    key: id.key,
    uid: id.uid,
    version: id.version,
    nodeName: sharedText(text(spec.nodeName)),
    createdMs: timeMs(metadata.creationTimestamp) ?? 0,
    admittedMs: timeMs(status.startTime),
    phase: sharedText(text(status.phase)),
    deleting: Boolean(metadata.deletionTimestamp),
    forceDeleted: Boolean(metadata.deletionTimestamp) && metadata.deletionGracePeriodSeconds === 0,
    toleratesOutOfService: tolerations.some((toleration) => toleratesOwnTaint(toleration, "NoExecute")),
    schedulesOutOfService: tolerations.some((toleration) => toleratesOwnTaint(toleration, "NoSchedule")),
    containersStopped: states.every((state) => isFields(state.waiting) || isFields(state.terminated)),
    running,
    started: running || containers.some(hasRun),
    claims: claims.slice(),
    inline: inline.length > 0 ? inline.slice() : sharedJson([]),
  };
}

function toleratesOwnTaint({ key, operator, value, effect, tolerationSeconds }: Fields, ownEffect: string): boolean {
  if (integer(tolerationSeconds) !== undefined || (effect && effect !== ownEffect)) return false;
  return operator === "Exists" ? !key || key === OWN_TAINT.key : key === OWN_TAINT.key && value === OWN_TAINT.value;
}

export function parseLease(object: Fields, id: ObjectFacts = identify(object)): LeaseFacts {
  const { renewTime, leaseDurationSeconds } = fields(object.spec);
  return {
    key: id.key,
    uid: id.uid,
    version: id.version,
    renewTime: text(renewTime),
    durationMs: (integer(leaseDurationSeconds) ?? 0) * 1_000,
    fenceRecord: readFenceRecord(fields(fields(object.metadata).annotations)),
  };
}

export function parseClaim(object: Fields, id: ObjectFacts = identify(object)): ClaimFacts {
  const owners = items(fields(object.metadata).ownerReferences).map(fields);
  return {
    key: id.key,
    uid: id.uid,
    version: id.version,
    bound: fields(object.status).phase === "Bound",
    volumeName: text(fields(object.spec).volumeName),
    controllerUid: text(owners.find((owner) => owner.controller === true)?.uid),
  };
}

export function parsePv(object: Fields, id: ObjectFacts = identify(object)): PvFacts {
  const metadata = fields(object.metadata);
  const annotations = fields(metadata.annotations);
  const spec = fields(object.spec);
  const claim = fields(spec.claimRef);
  const namespace = text(claim.namespace);
  const labels = fields(metadata.labels);
  const accessModes = sharedJson(texts(spec.accessModes));
  const volume = attachableSpec(spec, ownerOf({ name: id.key, namespace, labels, annotations, accessModes }));
  return {
    key: id.key,
    uid: id.uid,
    version: id.version,
    spec: volume && { ...volume, attributes: sharedJson(volume.attributes) },
    claimKey: claim.name ? `${namespace}/${text(claim.name)}` : "",
    claimUid: text(claim.uid),
    deleting: Boolean(metadata.deletionTimestamp),
    finalizers: sharedJson(texts(metadata.finalizers)),
    migratedTo: text(annotations[MIGRATED_TO_ANNOTATION]),
    ignored: isIgnored(annotations),
    holder: readHolder(annotations),
    foundUnmounted: text(annotations[ANNOTATION.foundUnmounted]) || undefined,
    abandonedOn: sharedJson(readAbandoned(annotations)),
    notAttachedTo: sharedJson(readNotAttachedTo(annotations)),
  };
}

export function parseNode(object: Fields, id: ObjectFacts = identify(object)): NodeFacts {
  const metadata = fields(object.metadata);
  const annotations = fields(metadata.annotations);
  const spec = fields(object.spec);
  const status = fields(object.status);
  const ready = items(status.conditions)
    .map(fields)
    .find(({ type }) => type === "Ready");
  const taints = items(spec.taints).map(fields);
  const outOfService = taints.some((taint) => taint.key === OUT_OF_SERVICE_TAINT && !isOwnTaint(taint));
  const entries = items(status.volumesAttached).map(fields);
  const writers = items(metadata.managedFields)
    .map(fields)
    .filter(({ fieldsV1 }) => "f:volumesAttached" in fields(fields(fieldsV1)["f:status"]));
  const bootId = text(fields(status.nodeInfo).bootID);
  const report = readMountReport(text(annotations[ANNOTATION.mounts]));
  const mounts = report && isOfBoot(report, bootId) ? report : undefined;
  const listedInUse = new Set(texts(status.volumesInUse));
  const addsNothing = mounts?.mounted.every((name) => listedInUse.has(name)) ?? true;
  return {
    key: id.key,
    uid: id.uid,
    version: id.version,
    createdMs: timeMs(metadata.creationTimestamp) ?? 0,
    machine: {
      nodeUid: id.uid,
      providerId: text(spec.providerID),
      systemUuid: text(fields(status.nodeInfo).systemUUID).toLowerCase(),
    },
    bootId,
    kubelet: readKubeletRun(annotations, bootId, id.uid),
    managed: MANAGED_NODE_ANNOTATION in annotations,
    ignored: isIgnored(annotations),
    ready: ready?.status === "True",
    isUnreachable: ready?.status !== "True" && ready?.status !== "False",
    readyChangedAt: text(ready?.lastTransitionTime).replaceAll(" ", "_"),
    outOfService,
    taintedBy: outOfService ? lastWriterOf(metadata, "spec", "taints") : undefined,
    ownTaint: taints.some(isOwnTaint),
    taints,
    holdSlot: text(fields(metadata.labels)[HOLD_LABEL.slot]) || undefined,
    selected: true,
    attached: new Map(entries.map(({ name, devicePath }) => [text(name), text(devicePath)])),
    listedInUse,
    inUse: addsNothing ? listedInUse : new Set([...listedInUse, ...(mounts?.mounted ?? [])]),
    mounts,
    attachedWriters: writers.map(({ manager }) => text(manager)),
    poweredOff: readPowerOffRecord(annotations),
  };
}

export function parseCsiNode(object: Fields, id: ObjectFacts = identify(object)): CsiNodeFacts {
  const owners = items(fields(object.metadata).ownerReferences).map(fields);
  const drivers = items(fields(object.spec).drivers)
    .map(fields)
    .filter(({ nodeID }) => text(nodeID) !== "");
  return {
    key: id.key,
    uid: id.uid,
    version: id.version,
    nodeUid: text(owners.find(({ kind }) => kind === "Node")?.uid),
    nodeIds: new Map(drivers.map(({ name, nodeID }) => [text(name), text(nodeID)])),
  };
}

export function parseCsiDriver(object: Fields, id: ObjectFacts = identify(object)): CsiDriverFacts {
  return { ...id, attachRequired: fields(object.spec).attachRequired !== false };
}

function parseError(error: unknown): CallError | undefined {
  return isFields(error) ? { code: integer(error.errorCode), message: scrub(text(error.message)) } : undefined;
}

export function parseAttachment(object: Fields, id: ObjectFacts = identify(object)): AttachmentFacts {
  const metadata = fields(object.metadata);
  const annotations = fields(metadata.annotations);
  const spec = fields(object.spec);
  const status = fields(object.status);
  const driver = sharedText(text(spec.attacher));
  const finalizers = sharedJson(texts(metadata.finalizers));
  const { persistentVolumeName, inlineVolumeSpec } = fields(spec.source);
  const pvName = text(persistentVolumeName) || undefined;
  const inline = isFields(inlineVolumeSpec) ? inlineVolumeSpec : undefined;
  const record = readRecord(annotations);
  const word = record.nodeIsOff ? ANNOTATION.nodeIsOff : record.foundUnmounted && ANNOTATION.foundUnmounted;
  const inlineSpec = inline && attachableSpec(inline, ownerOf({ accessModes: texts(inline.accessModes) }));
  return {
    key: id.key,
    uid: id.uid,
    version: id.version,
    driver,
    nodeName: sharedText(text(spec.nodeName)),
    pvName: inline ? undefined : pvName,
    inline: inlineSpec && pvName === undefined ? { ...inlineSpec, migrated: true } : undefined,
    createdMs: timeMs(metadata.creationTimestamp) ?? 0,
    deletedMs: timeMs(metadata.deletionTimestamp),
    finalizers,
    hasFinalizer: finalizers.includes(attacherFinalizer(driver)),
    nodeId: sharedText(text(annotations[NODE_ID_ANNOTATION])) || undefined,
    attached: status.attached === true,
    contextKeys: sharedJson(Object.keys(fields(status.attachmentMetadata))),
    attachError: parseError(status.attachError),
    detachError: parseError(status.detachError),
    detachErrorAt: text(fields(status.detachError).time),
    ignored: isIgnored(annotations),
    annotatedBy: word && lastWriterOf(metadata, "metadata", "annotations", word),
    labels: readHoldLabels(fields(metadata.labels)),
    record: record.machine
      ? { ...record, machine: sharedJson(record.machine), trackedBy: record.trackedBy && sharedText(record.trackedBy) }
      : record,
  };
}
