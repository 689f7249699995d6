// Kubernetes objects for unit tests. With no options they describe one pod that runs on node-a with its volume.
import { createHash } from "node:crypto";
import { RESOURCES, type Resource } from "../../src/adapters/kube/transport.ts";
import type { Fields } from "../../src/core/facts/fields.ts";

/** Where the virtual clock starts. */
export const START_MS = Date.UTC(2026, 0, 1);
export const DRIVER = "ebs.csi.aws.com";

export interface TestObject {
  readonly resource: Resource;
  readonly key: string;
  readonly body: Fields & { readonly metadata: Fields & { readonly name: string } };
}

export interface Disk {
  readonly driver: string;
  readonly handle: string;
}

export const DISK: Disk = { driver: DRIVER, handle: "vol-1" };

export function sha256(text: string): string {
  return createHash("sha256").update(text).digest("hex");
}

export function uniqueName({ driver, handle }: Disk = DISK): string {
  return `kubernetes.io/csi/${driver}^${handle}`;
}

export function minutesAgo(minutes: number): string {
  return new Date(START_MS - minutes * 60_000).toISOString();
}

function object(resource: Resource, name: string, metadata: Fields, rest: Fields): TestObject {
  const whole = { name, uid: `uid-${name}`, resourceVersion: "1", creationTimestamp: minutesAgo(600), ...metadata };
  const key = metadata.namespace ? `${metadata.namespace}/${name}` : name;
  return { resource, key, body: { ...RESOURCES[resource], metadata: whole, ...rest } };
}

interface NodeOptions {
  readonly ready?: boolean;
  readonly attached?: readonly string[];
  readonly inUse?: readonly string[];
  /** The value of an out-of-service taint. */
  readonly taint?: string;
  /** Tells machines of one name apart. */
  readonly machine?: string;
  readonly metadata?: Fields;
  readonly annotations?: Fields;
}

export function node(name: string, options: NodeOptions = {}): TestObject {
  const { ready = true, attached = [], inUse = [], taint, machine = name } = options;
  const annotations = { "volumes.kubernetes.io/controller-managed-attach-detach": "true", ...options.annotations };
  const taints = taint && [{ key: "node.kubernetes.io/out-of-service", value: taint, effect: "NoExecute" }];
  const spec = { providerID: `cloud://i-${machine}`, ...(taints && { taints }) };
  const status = {
    conditions: [{ type: "Ready", status: ready ? "True" : "Unknown", lastTransitionTime: minutesAgo(60) }],
    nodeInfo: { systemUUID: `uuid-${machine}` },
    volumesAttached: attached.map((entry) => ({ name: entry, devicePath: "" })),
    volumesInUse: inUse,
  };
  return object("nodes", name, { annotations, ...options.metadata }, { spec, status });
}

/** node-a with the volume reported and in use. */
export function holder(options: NodeOptions = {}): TestObject {
  return node("node-a", { attached: [uniqueName()], inUse: [uniqueName()], ...options });
}

/** The metadata of a Node that registered under an old name after the volume was attached. */
export const REGISTERED_AGAIN: Fields = { uid: "uid-second", creationTimestamp: minutesAgo(1) };

export function csiNode(name: string, nodeID = `i-${name}`, driver = DRIVER): TestObject {
  return object("csinodes", name, {}, { spec: { drivers: [{ name: driver, nodeID }] } });
}

export function nodeLease(name: string, renewTime = minutesAgo(0)): TestObject {
  return object("leases", name, { namespace: "kube-node-lease" }, { spec: { renewTime, leaseDurationSeconds: 40 } });
}

interface VolumeOptions {
  readonly name?: string;
  readonly disk?: Disk;
  /** In place of a CSI source for the disk. */
  readonly source?: Fields;
  readonly modes?: readonly string[];
  readonly metadata?: Fields;
}

export function pv({ name = "data", disk = DISK, source, modes, metadata }: VolumeOptions = {}): TestObject {
  const spec = {
    ...(source ?? { csi: { driver: disk.driver, volumeHandle: disk.handle } }),
    accessModes: modes ?? ["ReadWriteOnce"],
    claimRef: { namespace: "default", name, uid: `uid-${name}` },
  };
  return object("persistentvolumes", name, { finalizers: [finalizerOf(disk)], ...metadata }, { spec });
}

export function claim(name = "data"): TestObject {
  const rest = { spec: { volumeName: name }, status: { phase: "Bound" } };
  return object("persistentvolumeclaims", name, { namespace: "default" }, rest);
}

const CONTAINERS = {
  running: { phase: "Running", containerStatuses: [{ state: { running: {} } }] },
  starting: { phase: "Pending", containerStatuses: [{ state: { waiting: { reason: "ContainerCreating" } } }] },
  crashing: {
    phase: "Running",
    containerStatuses: [
      { state: { waiting: { reason: "CrashLoopBackOff" } }, lastState: { terminated: {} }, restartCount: 9 },
    ],
  },
  stopped: { phase: "Running", containerStatuses: [{ state: { terminated: {} } }] },
  succeeded: { phase: "Succeeded", containerStatuses: [{ state: { terminated: {} } }] },
} as const;

interface PodOptions {
  readonly name?: string;
  readonly state?: keyof typeof CONTAINERS;
  readonly claimName?: string;
  readonly deleting?: boolean;
  readonly tolerations?: readonly Fields[];
}

export function pod(nodeName: string, options: PodOptions = {}): TestObject {
  const { name = `db-on-${nodeName}`, state = "running", claimName = "data", deleting, tolerations } = options;
  const deletion = deleting && { deletionTimestamp: minutesAgo(30), deletionGracePeriodSeconds: 30 };
  const spec = { nodeName, tolerations, volumes: [{ name: "data", persistentVolumeClaim: { claimName } }] };
  return object("pods", name, { namespace: "default", ...deletion }, { spec, status: CONTAINERS[state] });
}

function finalizerOf({ driver }: Disk): string {
  return `external-attacher/${driver.replaceAll(".", "-")}`;
}

interface AttachmentOptions {
  readonly disk?: Disk;
  readonly pvName?: string;
  readonly nodeId?: string;
  readonly attached?: boolean;
  /** No attacher has taken it up, so it has neither finalizer nor node ID. */
  readonly unclaimed?: boolean;
  /** It has none of our annotations. */
  readonly byStock?: boolean;
  readonly deletedMinutesAgo?: number;
  readonly attachError?: string;
  readonly detachError?: string;
  readonly annotations?: Fields;
}

export function attachment(nodeName: string, options: AttachmentOptions = {}): TestObject {
  const { disk = DISK, pvName = "data", nodeId = `i-${nodeName}`, attached = true, unclaimed } = options;
  const { deletedMinutesAgo, attachError, detachError } = options;
  const record = {
    "mooring/volume-handle": disk.handle,
    "mooring/claim": `default/${pvName}`,
    "mooring/node-uid": `uid-${nodeName}`,
    "mooring/provider-id": `cloud://i-${nodeName}`,
    "mooring/system-uuid": `uuid-${nodeName}`,
  };
  const metadata = {
    creationTimestamp: minutesAgo(300),
    annotations: {
      ...(!unclaimed && { "csi.alpha.kubernetes.io/node-id": nodeId }),
      ...(!options.byStock && record),
      ...options.annotations,
    },
    ...(!unclaimed && { finalizers: [finalizerOf(disk)] }),
    ...(deletedMinutesAgo !== undefined && {
      deletionTimestamp: minutesAgo(deletedMinutesAgo),
      deletionGracePeriodSeconds: 0,
    }),
  };
  const status = {
    attached,
    ...(attachError && { attachError: { message: attachError, time: minutesAgo(0) } }),
    ...(detachError && { detachError: { message: detachError, time: minutesAgo(0) } }),
  };
  const spec = { attacher: disk.driver, nodeName, source: { persistentVolumeName: pvName } };
  return object("volumeattachments", `csi-${sha256(disk.handle + disk.driver + nodeName)}`, metadata, { spec, status });
}

/** What most tests have in common. A test's own object of the same name takes the place of one of these. */
export function withBasics(objects: readonly TestObject[]): readonly TestObject[] {
  const all = [pv(), claim(), csiNode("node-a"), csiNode("node-b"), node("node-b"), ...objects];
  return [...new Map(all.map((item) => [`${item.resource} ${item.key}`, item])).values()];
}
