// The fields of Kubernetes objects that go into a dump. Whatever is not named here stays out.

import { RESOURCES } from "../../adapters/kube/transport.ts";
import { type Fields, fields, isFields, items, text } from "../../core/facts/fields.ts";
import { HOLD_LABEL } from "../../core/facts/hold.ts";
import { readMountReport, writeMountReport } from "../../core/facts/mount-report.ts";
import { ANNOTATION } from "../../core/facts/records.ts";
import { scrub } from "../../core/facts/scrub.ts";
import {
  MANAGED_NODE_ANNOTATION,
  MIGRATED_TO_ANNOTATION,
  NODE_ID_ANNOTATION,
  OUT_OF_SERVICE_TAINT,
} from "../../core/volumes/names.ts";
import { EVENT_REASONS, type SnapshotResource } from "../../snapshot/sink.ts";
import { cut, keys, named, type Shapes, where } from "./shape.ts";

const ANNOTATIONS: readonly string[] = [
  ...Object.values(ANNOTATION),
  MANAGED_NODE_ANNOTATION,
  MIGRATED_TO_ANNOTATION,
  NODE_ID_ANNOTATION,
  "storage.alpha.kubernetes.io/migrated-plugins",
  "kubernetes.io/azure-file-resource-group",
];

const scrubbed = (message: unknown): unknown => (typeof message === "string" ? scrub(message) : undefined);

/** Reading an agent's report scrubs it. */
function rewritten(annotation: unknown): unknown {
  const report = readMountReport(text(annotation));
  return report ? writeMountReport(report) : scrubbed(annotation);
}

const METADATA: Shapes = {
  ...named("name", "namespace", "uid", "resourceVersion"),
  ...named("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "finalizers"),
  ownerReferences: named("kind", "name", "uid", "controller"),
  annotations: { ...named(...ANNOTATIONS), [ANNOTATION.mounts]: rewritten },
};

const PLACE_LABEL = /^(?:topology\.kubernetes\.io|failure-domain\.beta\.kubernetes\.io)\/(?:zone|region)$/;

/** What names each kind of disk. Attributes, options and mount options can hold credentials. */
const DISKS: Shapes = {
  awsElasticBlockStore: named("volumeID", "readOnly"),
  azureDisk: named("diskURI", "kind", "readOnly"),
  azureFile: named("secretName", "secretNamespace", "shareName", "readOnly"),
  cinder: named("volumeID", "readOnly"),
  fc: named("targetWWNs", "lun", "wwids", "readOnly"),
  flexVolume: named("driver", "readOnly"),
  gcePersistentDisk: named("pdName", "readOnly"),
  iscsi: named("targetPortal", "iqn", "lun", "readOnly"),
  portworxVolume: named("volumeID", "readOnly"),
  rbd: named("pool", "image", "readOnly"),
  vsphereVolume: named("volumePath"),
};

const POD_SOURCES: Shapes = { ...DISKS, persistentVolumeClaim: named("claimName", "readOnly"), ephemeral: {} };
const REQUIREMENT = named("key", "operator", "values");

const PV_SPEC: Shapes = {
  ...DISKS,
  ...named("accessModes", "volumeMode", "persistentVolumeReclaimPolicy"),
  csi: { ...named("driver", "volumeHandle", "readOnly"), controllerPublishSecretRef: named("namespace", "name") },
  claimRef: named("namespace", "name", "uid"),
  nodeAffinity: { required: { nodeSelectorTerms: { matchExpressions: REQUIREMENT, matchFields: REQUIREMENT } } },
};

const CONTAINERS: Shapes = {
  state: { waiting: named("reason"), running: named("startedAt"), terminated: named("finishedAt") },
  lastState: { terminated: {} },
  restartCount: true,
};
const CALL_ERROR: Shapes = { ...named("errorCode", "time"), message: scrubbed };

const isDisk = (volume: unknown): boolean => Object.keys(POD_SOURCES).some((name) => isFields(fields(volume)[name]));
const isOfType = (type: string) => (condition: unknown) => fields(condition).type === type;
const writesAttached = (entry: unknown): boolean =>
  "f:volumesAttached" in fields(fields(fields(entry).fieldsV1)["f:status"]);

const SHAPES: Readonly<Record<SnapshotResource, Shapes>> = {
  nodes: {
    metadata: {
      ...METADATA,
      managedFields: where(writesAttached, { manager: true, fieldsV1: { "f:status": { "f:volumesAttached": {} } } }),
    },
    spec: {
      ...named("providerID", "unschedulable"),
      taints: where(
        (taint) => /^node\.(?:cloudprovider\.)?kubernetes\.io\//.test(text(fields(taint).key)),
        named("key", "value", "effect", "timeAdded"),
      ),
    },
    status: {
      conditions: where(
        isOfType("Ready"),
        named("type", "status", "reason", "lastHeartbeatTime", "lastTransitionTime"),
      ),
      nodeInfo: named("systemUUID", "bootID"),
      volumesAttached: named("name", "devicePath"),
      volumesInUse: true,
    },
  },
  csinodes: {
    metadata: METADATA,
    spec: { drivers: { ...named("name", "nodeID"), allocatable: named("count") } },
  },
  csidrivers: { metadata: METADATA, spec: named("attachRequired") },
  persistentvolumes: {
    metadata: { ...METADATA, labels: keys((key) => PLACE_LABEL.test(key)) },
    spec: PV_SPEC,
    status: named("phase"),
  },
  volumeattachments: {
    metadata: { ...METADATA, labels: named(HOLD_LABEL.hold, HOLD_LABEL.exclusive) },
    spec: { ...named("attacher", "nodeName"), source: { persistentVolumeName: true, inlineVolumeSpec: PV_SPEC } },
    status: {
      attached: true,
      attachmentMetadata: keys(
        () => true,
        () => "",
      ),
      attachError: CALL_ERROR,
      detachError: CALL_ERROR,
    },
  },
  persistentvolumeclaims: { metadata: METADATA, spec: named("volumeName"), status: named("phase") },
  pods: {
    metadata: METADATA,
    spec: {
      nodeName: true,
      volumes: where(isDisk, { name: true, ...POD_SOURCES }),
      tolerations: where(
        (toleration) => ["", OUT_OF_SERVICE_TAINT].includes(text(fields(toleration).key)),
        named("key", "operator", "value", "effect", "tolerationSeconds"),
      ),
    },
    status: {
      ...named("phase", "startTime"),
      conditions: where(isOfType("PodScheduled"), {
        ...named("type", "status", "reason", "lastTransitionTime"),
        message: scrubbed,
      }),
      initContainerStatuses: CONTAINERS,
      containerStatuses: CONTAINERS,
      ephemeralContainerStatuses: CONTAINERS,
    },
  },
  events: {
    metadata: named("name", "namespace", "uid", "resourceVersion", "creationTimestamp"),
    message: scrubbed,
    ...named("reason", "type", "count", "firstTimestamp", "lastTimestamp", "eventTime"),
    involvedObject: named("kind", "namespace", "name", "uid"),
    reportingInstance: true,
    source: named("host"),
    series: named("count", "lastObservedTime"),
  },
  leases: {
    metadata: { ...named("name", "namespace", "uid", "resourceVersion"), annotations: named(ANNOTATION.fenceEntry) },
    spec: named("renewTime", "leaseDurationSeconds"),
  },
};

/** Undefined for an object that has no bearing on any volume. A node's labels are left to `nodeLabels`. */
export function shrinkObject(resource: SnapshotResource, object: Fields): Fields | undefined {
  if (resource === "pods" && !items(fields(object.spec).volumes).some(isDisk)) return undefined;
  if (resource === "events" && !EVENT_REASONS.has(text(object.reason))) return undefined;
  return { ...RESOURCES[resource], ...fields(cut(object, SHAPES[resource])) };
}

/** The labels by which a volume chooses its nodes. */
export function affinityKeys(pv: Fields): string[] {
  return items(fields(fields(fields(pv.spec).nodeAffinity).required).nodeSelectorTerms)
    .flatMap((term) => items(fields(term).matchExpressions))
    .map((expression) => text(fields(expression).key));
}

export function nodeLabels(labels: unknown, usedByVolumes: ReadonlySet<string>): unknown {
  return cut(
    labels,
    keys((key) => PLACE_LABEL.test(key) || key === HOLD_LABEL.slot || usedByVolumes.has(key)),
  );
}
