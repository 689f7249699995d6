// Reads a list of pods that was sent as protobuf. Pods are most of a cluster's bytes, and an API server writes
// protobuf several times faster than JSON.
import protobuf from "protobufjs";
import { type Fields, fields, items } from "../../../core/facts/fields.ts";
import type { ProtobufList } from "./replies.ts";

/** The fields that `parsePod` reads, under Kubernetes' own numbers, which never change. The rest is skipped. */
const POD_MESSAGES = `
  edition = "2023";
  message Envelope { TypeMeta type = 1; bytes raw = 2; string encoding = 3; }
  message TypeMeta { string kind = 2; }
  message Status { string message = 3; string reason = 4; int32 code = 6; }
  message PodList { ListMeta metadata = 1; repeated Pod items = 2; }
  message ListMeta { string resourceVersion = 2; string continue = 3; }
  message Present {}
  message Time { int64 seconds = 1; }

  message Pod { ObjectMeta metadata = 1; PodSpec spec = 2; PodStatus status = 3; }
  message ObjectMeta {
    string name = 1;
    string namespace = 3;
    string uid = 5;
    string resourceVersion = 6;
    Time creationTimestamp = 8;
    Time deletionTimestamp = 9;
    int64 deletionGracePeriodSeconds = 10;
  }
  message PodSpec { repeated Volume volumes = 1; string nodeName = 10; repeated Toleration tolerations = 22; }
  message Toleration { string key = 1; string operator = 2; string value = 3; string effect = 4; int64 tolerationSeconds = 5; }
  message PodStatus {
    string phase = 1;
    Time startTime = 7;
    repeated ContainerStatus containerStatuses = 8;
    repeated ContainerStatus initContainerStatuses = 10;
    repeated ContainerStatus ephemeralContainerStatuses = 13;
  }
  message ContainerStatus { ContainerState state = 2; ContainerState lastState = 3; int32 restartCount = 5; }
  message ContainerState { Waiting waiting = 1; Present running = 2; Terminated terminated = 3; }
  message Waiting {}
  message Terminated {}

  message Volume { string name = 1; VolumeSource source = 2; }
  message VolumeSource {
    GceDisk gcePersistentDisk = 3;
    EbsVolume awsElasticBlockStore = 4;
    Iscsi iscsi = 8;
    Claim persistentVolumeClaim = 10;
    Rbd rbd = 11;
    FlexVolume flexVolume = 12;
    VolumeById cinder = 13;
    FibreChannel fc = 17;
    AzureFile azureFile = 18;
    VsphereVolume vsphereVolume = 20;
    AzureDisk azureDisk = 22;
    VolumeById portworxVolume = 24;
    Present ephemeral = 29;
  }
  message GceDisk { string pdName = 1; string fsType = 2; int32 partition = 3; bool readOnly = 4; }
  message EbsVolume { string volumeID = 1; string fsType = 2; int32 partition = 3; bool readOnly = 4; }
  message Iscsi { string targetPortal = 1; string iqn = 2; int32 lun = 3; string fsType = 5; bool readOnly = 6; }
  message Claim { string claimName = 1; bool readOnly = 2; }
  message Rbd { string image = 2; string fsType = 3; string pool = 4; bool readOnly = 8; }
  message FlexVolume { string driver = 1; string fsType = 2; bool readOnly = 4; }
  message VolumeById { string volumeID = 1; string fsType = 2; bool readOnly = 3; }
  message FibreChannel { repeated string targetWWNs = 1; int32 lun = 2; string fsType = 3; bool readOnly = 4; repeated string wwids = 5; }
  message AzureFile { string secretName = 1; string shareName = 2; bool readOnly = 3; }
  message VsphereVolume { string volumePath = 1; string fsType = 2; string storagePolicyName = 3; }
  message AzureDisk { string diskURI = 2; string cachingMode = 3; string fsType = 4; bool readOnly = 5; string kind = 6; }
`;

/** What `parseLifecyclePod` reads besides, by the message that has it. The kinds of volume are only told apart. */
const LIFECYCLE_FIELDS = {
  ObjectMeta: "repeated OwnerReference ownerReferences = 13;",
  PodSpec: "map<string, string> nodeSelector = 7; SecurityContext securityContext = 14; Affinity affinity = 18;",
  PodStatus: "repeated Condition conditions = 2; string reason = 4;",
  VolumeSource: `
    HostPath hostPath = 1; Present emptyDir = 2; Present gitRepo = 5; Present secret = 6; Present nfs = 7;
    Present glusterfs = 9; Present cephfs = 14; Present flocker = 15; Present downwardAPI = 16; Present configMap = 19;
    Present quobyte = 21; Present photonPersistentDisk = 23; Present scaleIO = 25; Present projected = 26;
    Present storageos = 27; Csi csi = 28; Present image = 30;`,
  Waiting: "string reason = 1; string message = 2;",
  Terminated: "string reason = 3; string message = 4; Time finishedAt = 6;",
};
const LIFECYCLE_MESSAGES = `
  message OwnerReference { string kind = 1; string name = 3; }
  message SecurityContext { int64 fsGroup = 5; string fsGroupChangePolicy = 9; }
  message Affinity { NodeAffinity nodeAffinity = 1; }
  message NodeAffinity { NodeSelector requiredDuringSchedulingIgnoredDuringExecution = 1; }
  message NodeSelector { repeated NodeSelectorTerm nodeSelectorTerms = 1; }
  message NodeSelectorTerm { repeated Requirement matchFields = 2; }
  message Requirement { repeated string values = 3; }
  message Condition { string type = 1; string status = 2; Time lastTransitionTime = 4; string reason = 5; string message = 6; }
  message HostPath { string path = 1; }
  message Csi { string driver = 1; }
`;

export const POD_SCHEMA: protobuf.Root = protobuf.parse(POD_MESSAGES).root;
const LIFECYCLE_SCHEMA = protobuf.parse(
  Object.entries(LIFECYCLE_FIELDS).reduce(
    (messages, [name, more]) => messages.replace(`message ${name} {`, (start) => start + more),
    POD_MESSAGES + LIFECYCLE_MESSAGES,
  ),
).root;

const LATEST_DATE_MS = 8.64e15;

function decode(schema: protobuf.Root, typeName: string, bytes: Uint8Array): Fields {
  const type = schema.lookupType(typeName);
  return type.toObject(type.decode(bytes), { longs: Number });
}

/** Undefined unless the message is whole and of this kind: half a list would make the other half's volumes look unwanted. */
function unwrap(schema: protobuf.Root, kind: string, envelope: Buffer): Fields | undefined {
  try {
    const { type, raw, encoding } = decode(schema, "Envelope", envelope);
    return fields(type).kind === kind && raw instanceof Uint8Array && !encoding ? decode(schema, kind, raw) : undefined;
  } catch {
    return undefined;
  }
}

function isoTime(time: unknown): string | undefined {
  const { seconds } = fields(time);
  if (typeof seconds !== "number") return undefined;
  return new Date(Math.max(-LATEST_DATE_MS, Math.min(LATEST_DATE_MS, seconds * 1_000))).toISOString();
}

function rewriteTime(holder: unknown, name: string): void {
  if (fields(holder)[name]) Object.assign(fields(holder), { [name]: isoTime(fields(holder)[name]) });
}

/** In JSON a time is a string, and a volume's source is inlined in the volume. */
function rewriteAsJson({ metadata, spec, status }: Fields): void {
  rewriteTime(metadata, "creationTimestamp");
  rewriteTime(metadata, "deletionTimestamp");
  rewriteTime(status, "startTime");
  for (const volume of items(fields(spec).volumes).map(fields))
    Object.assign(volume, volume.source, { source: undefined });
  const { conditions, initContainerStatuses, containerStatuses } = fields(status);
  // Of the conditions' times only this one is read, and writing them all out would cost a second in a large cluster.
  for (const one of items(conditions)) if (fields(one).type === "PodScheduled") rewriteTime(one, "lastTransitionTime");
  for (const { state, lastState } of [...items(initContainerStatuses), ...items(containerStatuses)].map(fields)) {
    rewriteTime(fields(state).terminated, "finishedAt");
    rewriteTime(fields(lastState).terminated, "finishedAt");
  }
}

function podListBy(schema: protobuf.Root): ProtobufList {
  return {
    kind: "PodList",
    readStatus: (envelope) => unwrap(schema, "Status", envelope),
    readList(envelope) {
      const list = unwrap(schema, "PodList", envelope);
      for (const pod of items(list?.items)) rewriteAsJson(fields(pod));
      return list;
    },
  };
}

export const POD_LIST: ProtobufList = podListBy(POD_SCHEMA);
export const POD_LIST_WITH_LIFECYCLE: ProtobufList = podListBy(LIFECYCLE_SCHEMA);
