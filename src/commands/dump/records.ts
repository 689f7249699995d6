// The fields of a cloud's records that go into a dump. An instance's metadata and most tags can hold credentials.
import { type Fields, fields, text } from "../../core/facts/fields.ts";
import type { CloudListing } from "../../snapshot/sink.ts";
import { cut, keys, named, type Shapes, where } from "./shape.ts";

const CLUSTER_TAG = /^(?:kubernetes\.io\/cluster\/.*|KubernetesCluster|eks:cluster-name)$/;
const CLUSTER_LABEL = /^(?:goog-k8s-cluster-name|k8s-io-cluster-name|kubernetes-io-cluster-.*|goog-gke-multi-zone)$/;

const GCE: Shapes = { ...named("kind", "name", "selfLink", "status"), labels: keys((key) => CLUSTER_LABEL.test(key)) };

const SHAPES: Readonly<Record<CloudListing, Shapes>> = {
  "ec2-instances": {
    ...named("InstanceId", "InstanceLifecycle", "RootDeviceName", "LaunchTime", "StateTransitionReason"),
    State: named("Name"),
    StateReason: named("Code"),
    HibernationOptions: named("Configured"),
    BlockDeviceMappings: { DeviceName: true, Ebs: named("VolumeId", "Status", "AttachTime") },
    Tags: where((tag) => CLUSTER_TAG.test(text(fields(tag).Key)), named("Key", "Value")),
  },
  "ec2-volumes": {
    ...named("VolumeId", "State", "AvailabilityZone", "CreateTime"),
    Operator: named("Managed"),
    Attachments: named("InstanceId", "Device", "State", "AttachTime", "AssociatedResource"),
  },
  "gce-instances": {
    ...GCE,
    ...named("lastStartTimestamp", "lastStopTimestamp", "lastSuspendedTimestamp"),
    disks: named("source", "deviceName", "boot", "mode"),
  },
  "gce-disks": { ...GCE, ...named("users", "lastAttachTimestamp", "lastDetachTimestamp") },
  "azure-machines": {
    ...named("id", "powerState", "provisioningState"),
    instanceView: { statuses: named("code") },
    additionalCapabilities: named("hibernationEnabled"),
  },
  "azure-disks": named(
    "id",
    "managedBy",
    "managedByExtended",
    "diskState",
    "osType",
    "lastOwnershipUpdateTime",
    "LastOwnershipUpdateTime",
  ),
};

export function shrinkRecord(listing: CloudListing, record: Fields): Fields {
  const kept = fields(cut(record, SHAPES[listing]));
  // A volume is recognised by this field, even when it is empty.
  return listing === "ec2-volumes" ? { Attachments: [], ...kept } : kept;
}
