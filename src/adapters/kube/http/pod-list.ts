// Reads a list of pods that was sent as protobuf. Pods are most of a cluster's bytes, and an API server writes
// protobuf several times faster than JSON.
import protobuf from "protobufjs";
import { type Fields, fields, items } from "../../../core/facts/fields.ts";
import type { ProtobufList } from "./replies.ts";

/** The fields that `parsePod` reads, under Kubernetes' own numbers, which never change. The rest is skipped. */
export const POD_SCHEMA: protobuf.Root = protobuf.parse(`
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
    repeated ContainerStatus containerStatuses = 8;
    repeated ContainerStatus initContainerStatuses = 10;
    repeated ContainerStatus ephemeralContainerStatuses = 13;
  }
  message ContainerStatus { ContainerState state = 2; ContainerState lastState = 3; int32 restartCount = 5; }
  message ContainerState { Present waiting = 1; Present running = 2; Present terminated = 3; }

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
`).root;

const LATEST_DATE_MS = 8.64e15;

function decode(typeName: string, bytes: Uint8Array): Fields {
  const type = POD_SCHEMA.lookupType(typeName);
  return type.toObject(type.decode(bytes), { longs: Number });
}

/** Undefined unless the message is whole and of this kind: half a list would make the other half's volumes look unwanted. */
function unwrap(kind: string, envelope: Buffer): Fields | undefined {
  try {
    const { type, raw, encoding } = decode("Envelope", envelope);
    return fields(type).kind === kind && raw instanceof Uint8Array && !encoding ? decode(kind, raw) : undefined;
  } catch {
    return undefined;
  }
}

function isoTime(time: unknown): string | undefined {
  const { seconds } = fields(time);
  if (typeof seconds !== "number") return undefined;
  return new Date(Math.max(-LATEST_DATE_MS, Math.min(LATEST_DATE_MS, seconds * 1_000))).toISOString();
}

/** In JSON a time is a string, and a volume's source is inlined in the volume. */
function rewriteAsJson({ metadata, spec }: Fields): void {
  const meta = metadata as Record<string, unknown> | undefined;
  if (meta?.creationTimestamp) meta.creationTimestamp = isoTime(meta.creationTimestamp);
  if (meta?.deletionTimestamp) meta.deletionTimestamp = isoTime(meta.deletionTimestamp);
  for (const volume of items(fields(spec).volumes).map(fields)) Object.assign(volume, volume.source);
}

export const POD_LIST: ProtobufList = {
  kind: "PodList",
  readStatus: (envelope) => unwrap("Status", envelope),
  readList(envelope) {
    const list = unwrap("PodList", envelope);
    for (const pod of items(list?.items)) rewriteAsJson(fields(pod));
    return list;
  },
};
