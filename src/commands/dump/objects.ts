// The fields of Kubernetes objects that go into a dump. Whatever is not named here stays out.

import { RESOURCES } from "../../adapters/kube/transport.ts";
import { containerErrorOf, endErrorOf, eventMessage, isEventRead } from "../../core/facts/events.ts";
import { type Fields, fields, isFields, items, text } from "../../core/facts/fields.ts";
import { HOLD_LABEL } from "../../core/facts/hold.ts";
import {
  CLASS_ANNOTATION,
  DEFAULT_CLASS_ANNOTATIONS,
  kindOfVolume,
  PROVISIONER_ANNOTATIONS,
  readEnding,
  readStartup,
  SELECTED_NODE_ANNOTATION,
} from "../../core/facts/lifecycle.ts";
import { readMountReport, writeMountReport } from "../../core/facts/mount-report.ts";
import { PLUGIN_FOLDER, readPluginPod } from "../../core/facts/plugin-pods.ts";
import { ANNOTATION } from "../../core/facts/records.ts";
import { scrub } from "../../core/facts/scrub.ts";
import {
  MANAGED_NODE_ANNOTATION,
  MIGRATED_TO_ANNOTATION,
  NODE_ID_ANNOTATION,
  OUT_OF_SERVICE_TAINT,
} from "../../core/volumes/names.ts";
import { MIGRATED_PLUGINS } from "../../snapshot/details.ts";
import type { SnapshotResource } from "../../snapshot/sink.ts";
import { cut, keys, named, type Shapes, where } from "./shape.ts";

const ANNOTATIONS: readonly string[] = [
  ...Object.values(ANNOTATION),
  MANAGED_NODE_ANNOTATION,
  MIGRATED_TO_ANNOTATION,
  NODE_ID_ANNOTATION,
  CLASS_ANNOTATION,
  SELECTED_NODE_ANNOTATION,
  ...PROVISIONER_ANNOTATIONS,
  ...DEFAULT_CLASS_ANNOTATIONS,
  MIGRATED_PLUGINS,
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
const SIZE = named("storage");
const TOLERATION = named("key", "operator", "value", "effect", "tolerationSeconds");
const CONDITION: Shapes = { ...named("type", "status", "reason", "lastTransitionTime"), message: scrubbed };
const REQUIREMENT = named("key", "operator", "values");

const PV_SPEC: Shapes = {
  ...DISKS,
  ...named("accessModes", "volumeMode", "persistentVolumeReclaimPolicy", "storageClassName"),
  capacity: SIZE,
  csi: { ...named("driver", "volumeHandle", "readOnly"), controllerPublishSecretRef: named("namespace", "name") },
  claimRef: named("namespace", "name", "uid"),
  nodeAffinity: { required: { nodeSelectorTerms: { matchExpressions: REQUIREMENT, matchFields: REQUIREMENT } } },
};

const terminated = (end: unknown): unknown =>
  cut({ ...fields(end), message: endErrorOf(fields(end)) || undefined }, named("reason", "message", "finishedAt"));

const CONTAINERS: Shapes = {
  state: {
    waiting: (waiting) =>
      cut(
        { ...fields(waiting), message: containerErrorOf(fields(waiting).message) || undefined },
        named("reason", "message"),
      ),
    running: named("startedAt"),
    terminated,
  },
  lastState: { terminated },
  restartCount: true,
};
const CALL_ERROR: Shapes = { ...named("errorCode", "time"), message: scrubbed };

const isDisk = (volume: unknown): boolean => Object.keys(POD_SOURCES).some((name) => isFields(fields(volume)[name]));
const isOfType =
  (...types: readonly string[]) =>
  (condition: unknown) =>
    types.includes(text(fields(condition).type));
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
      taints: named("key", "value", "effect", "timeAdded"),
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
  storageclasses: { metadata: METADATA, ...named("provisioner", "volumeBindingMode") },
  persistentvolumes: {
    metadata: { ...METADATA, labels: keys((key) => PLACE_LABEL.test(key)) },
    spec: PV_SPEC,
    status: { ...named("phase", "lastPhaseTransitionTime"), message: scrubbed },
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
  persistentvolumeclaims: {
    metadata: METADATA,
    spec: {
      ...named("volumeName", "storageClassName", "accessModes", "volumeMode"),
      resources: { requests: SIZE },
      dataSource: named("kind", "name"),
      dataSourceRef: named("kind", "name"),
    },
    status: { phase: true, capacity: SIZE, conditions: CONDITION },
  },
  pods: {
    metadata: METADATA,
    spec: {
      nodeName: true,
      volumes: where(isDisk, { name: true, ...POD_SOURCES }),
      tolerations: where((toleration) => ["", OUT_OF_SERVICE_TAINT].includes(text(fields(toleration).key)), TOLERATION),
    },
    status: {
      ...named("phase", "reason", "startTime"),
      conditions: where(isOfType("PodScheduled", "PodReadyToStartContainers"), CONDITION),
      initContainerStatuses: CONTAINERS,
      containerStatuses: CONTAINERS,
      ephemeralContainerStatuses: CONTAINERS,
    },
  },
  events: {
    metadata: {
      ...named("name", "namespace", "uid", "resourceVersion", "creationTimestamp"),
      annotations: named(ANNOTATION.volumes),
    },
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

/** Of a volume that is no disk, only its kind and its driver, and the path of a plugin's folder. */
function anyVolume(value: unknown): unknown {
  const volume = fields(value);
  const hostPath = { path: where((path) => PLUGIN_FOLDER.test(text(path)), true) };
  return cut(volume, { [kindOfVolume(volume)]: {}, name: true, ...POD_SOURCES, csi: named("driver"), hostPath });
}

const STARTING_SPEC: Shapes = {
  volumes: (volumes) => items(volumes).map(anyVolume),
  securityContext: named("fsGroup", "fsGroupChangePolicy"),
};

const PLUGIN_SPEC: Shapes = {
  ...STARTING_SPEC,
  tolerations: TOLERATION,
  nodeSelector: keys(() => true),
  affinity: {
    nodeAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: { matchFields: REQUIREMENT } },
    },
  },
};

/** More is kept of a node plugin's pod, and of one that is starting or ending. */
function shrinkPod(pod: Fields): Fields | undefined {
  const more = readPluginPod(pod, "") ? PLUGIN_SPEC : (readStartup(pod) ?? readEnding(pod)) && STARTING_SPEC;
  if (!more && !items(fields(pod.spec).volumes).some(isDisk)) return undefined;
  const kept = fields(cut(pod, SHAPES.pods));
  return more ? { ...kept, spec: { ...fields(kept.spec), ...fields(cut(pod.spec, more)) } } : kept;
}

function shrinkEvent(event: Fields): Fields | undefined {
  if (!isEventRead(event)) return undefined;
  return fields(cut({ ...event, message: eventMessage(event) }, SHAPES.events));
}

/** Undefined for an object that has no bearing on any volume. A node's labels are left to `nodeLabels`. */
export function shrinkObject(resource: SnapshotResource, object: Fields): Fields | undefined {
  const shrink = resource === "pods" ? shrinkPod : resource === "events" ? shrinkEvent : undefined;
  const kept = shrink ? shrink(object) : fields(cut(object, SHAPES[resource]));
  return kept && { ...RESOURCES[resource], ...kept };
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
