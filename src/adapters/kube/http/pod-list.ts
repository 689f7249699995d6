// What `parsePod` reads of a pod, under the field numbers of Kubernetes' core/v1, which never change.
// Pods are most of a cluster's bytes, and an API server writes protobuf several times faster than JSON.
import { bool, INLINED, int, type Kind, list, listOf, message, type Shape, string, time } from "./protobuf.ts";

const PRESENT = message({});
const DISK: Shape = { 2: ["fsType", string], 3: ["partition", int], 4: ["readOnly", bool] };
const BY_VOLUME_ID = message({ 1: ["volumeID", string], 2: ["fsType", string], 3: ["readOnly", bool] });

const VOLUME_SOURCE: Shape = {
  3: ["gcePersistentDisk", message({ 1: ["pdName", string], ...DISK })],
  4: ["awsElasticBlockStore", message({ 1: ["volumeID", string], ...DISK })],
  8: [
    "iscsi",
    message({
      1: ["targetPortal", string],
      2: ["iqn", string],
      3: ["lun", int],
      5: ["fsType", string],
      6: ["readOnly", bool],
    }),
  ],
  10: ["persistentVolumeClaim", message({ 1: ["claimName", string], 2: ["readOnly", bool] })],
  12: ["flexVolume", message({ 1: ["driver", string], 2: ["fsType", string], 4: ["readOnly", bool] })],
  13: ["cinder", BY_VOLUME_ID],
  17: [
    "fc",
    message({
      1: ["targetWWNs", list(string)],
      2: ["lun", int],
      3: ["fsType", string],
      4: ["readOnly", bool],
      5: ["wwids", list(string)],
    }),
  ],
  18: ["azureFile", message({ 1: ["secretName", string], 2: ["shareName", string], 3: ["readOnly", bool] })],
  20: [
    "vsphereVolume",
    message({ 1: ["volumePath", string], 2: ["fsType", string], 3: ["storagePolicyName", string] }),
  ],
  22: [
    "azureDisk",
    message({
      2: ["diskURI", string],
      3: ["cachingMode", string],
      4: ["fsType", string],
      5: ["readOnly", bool],
      6: ["kind", string],
    }),
  ],
  24: ["portworxVolume", BY_VOLUME_ID],
  29: ["ephemeral", PRESENT],
};

const METADATA = message({
  1: ["name", string],
  3: ["namespace", string],
  5: ["uid", string],
  6: ["resourceVersion", string],
  8: ["creationTimestamp", time],
  9: ["deletionTimestamp", time],
  10: ["deletionGracePeriodSeconds", int],
});

const TOLERATION = message({
  1: ["key", string],
  2: ["operator", string],
  3: ["value", string],
  4: ["effect", string],
  5: ["tolerationSeconds", int],
});

const SPEC = message({
  1: ["volumes", list(message({ 1: ["name", string], 2: [INLINED, message(VOLUME_SOURCE)] }))],
  10: ["nodeName", string],
  22: ["tolerations", list(TOLERATION)],
});

const STATE = message({ 1: ["waiting", PRESENT], 2: ["running", PRESENT], 3: ["terminated", PRESENT] });
const CONTAINERS = list(message({ 2: ["state", STATE], 3: ["lastState", STATE], 5: ["restartCount", int] }));

const STATUS = message({
  1: ["phase", string],
  8: ["containerStatuses", CONTAINERS],
  10: ["initContainerStatuses", CONTAINERS],
  13: ["ephemeralContainerStatuses", CONTAINERS],
});

export const POD: Shape = { 1: ["metadata", METADATA], 2: ["spec", SPEC], 3: ["status", STATUS] };
export const POD_LIST: Kind = listOf("Pod", POD);
