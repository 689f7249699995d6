// Text that was edited or wrapped can still parse: YAML joins the halves of a broken line with a space. So the values
// by which objects name each other and state their condition are held to what an API server would give.
import { type Fields, fields, isFields, text } from "../../core/fields.ts";
import type { IntakeResource } from "../intake.ts";
import { isNamespaced } from "./kinds.ts";

type Check = (value: unknown) => boolean;

const matching =
  (pattern: RegExp): Check =>
  (value) =>
    typeof value === "string" && pattern.test(value);
const listOf =
  (check: Check): Check =>
  (value) =>
    Array.isArray(value) && value.every(check);

/** Any of the members may be absent. */
function having(checks: Readonly<Record<string, Check>>): Check {
  const members = Object.entries(checks);
  return (value) => isFields(value) && members.every(([name, check]) => value[name] == null || check(value[name]));
}

const word = matching(/^\S*$/);
const flag: Check = (value) => typeof value === "boolean";
/** Only paths have spaces: vSphere's "[datastore] folder/disk.vmdk", and a file share's "server#folder". */
const disk = matching(/^\S*$|^[^\s[]*\[.*\] |^[^\s#]*#/);
const words = (...names: readonly string[]): Record<string, Check> =>
  Object.fromEntries(names.map((one) => [one, word]));

const metadata = having({ ...words("name", "uid", "deletionTimestamp"), finalizers: listOf(word) });
const SOURCES = {
  csi: having({ driver: word, volumeHandle: disk }),
  awsElasticBlockStore: having(words("volumeID")),
  azureDisk: having(words("diskURI")),
  cinder: having(words("volumeID")),
  gcePersistentDisk: having(words("pdName")),
};
const volumeSpec = having({
  ...SOURCES,
  accessModes: listOf(word),
  claimRef: having(words("namespace", "name", "uid")),
});
const phase = having(words("phase"));

const CHECKS: Readonly<Record<IntakeResource, Check>> = {
  nodes: having({
    spec: having({ providerID: word, taints: listOf(having(words("key", "effect"))) }),
    status: having({
      conditions: listOf(having(words("type", "status"))),
      volumesAttached: listOf(having({ name: disk, devicePath: word })),
      volumesInUse: listOf(disk),
    }),
  }),
  csinodes: having({ spec: having({ drivers: listOf(having(words("name"))) }) }),
  csidrivers: having({ spec: having({ attachRequired: flag }) }),
  persistentvolumes: having({ spec: volumeSpec, status: phase }),
  volumeattachments: having({
    spec: having({
      ...words("attacher", "nodeName"),
      source: having({ persistentVolumeName: word, inlineVolumeSpec: volumeSpec }),
    }),
    status: having({ attached: flag }),
  }),
  persistentvolumeclaims: having({ spec: having(words("volumeName")), status: phase }),
  pods: having({
    spec: having({
      nodeName: word,
      volumes: listOf(having({ ...SOURCES, name: word, persistentVolumeClaim: having(words("claimName")) })),
    }),
    status: phase,
  }),
  events: having({ reason: word }),
  leases: having({ spec: having(words("renewTime")) }),
};

/** Enough for an object that comes straight from an API server. */
export function isWellFormed(object: Fields): boolean {
  const isSection = (value: unknown): boolean => value === undefined || value === null || isFields(value);
  return text(fields(object.metadata).name) !== "" && isSection(object.spec) && isSection(object.status);
}

/** Empty unless it is one that Kubernetes would accept. */
export function namespaceOf(object: Fields): string {
  const namespace = text(fields(object.metadata).namespace);
  return /^[a-z0-9-]+$/.test(namespace) ? namespace : "";
}

export function isSound(resource: IntakeResource, object: Fields): boolean {
  const isPlaced = isNamespaced(resource) ? namespaceOf(object) !== "" : !fields(object.metadata).namespace;
  return isWellFormed(object) && isPlaced && metadata(object.metadata) && CHECKS[resource](object);
}

/** For an instance, a volume or a disk of any cloud. */
export const isSoundRecord: Check = having({
  ...words("InstanceId", "VolumeId", "selfLink", "status", "managedBy"),
  State: (value) => word(value) || having(words("Name"))(value),
  Attachments: listOf(having(words("InstanceId", "State"))),
  users: listOf(word),
  disks: listOf(having(words("source"))),
  // Compute Engine's is a number, and Azure's a path.
  id: (value) => typeof value === "number" || word(value),
});
