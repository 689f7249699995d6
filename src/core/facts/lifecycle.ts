// What findings about a volume's whole life read beyond the controller's facts. Pods and claims have such details only
// while they are unsettled, so a healthy cluster costs next to no memory.

import { RWOP } from "../volumes/spec.ts";
import { containerErrorOf, endErrorOf, messageOf, NEVER_STARTED } from "./events.ts";
import { type Fields, fields, integer, isFields, items, text, texts, timeMs } from "./fields.ts";
import { bytesOf } from "./quantity.ts";
import { affinityOf, type PvTopology } from "./topology.ts";
import { hasFinished } from "./wants.ts";

export interface PodVolume {
  readonly name: string;
  /** The field that holds its source, such as `nfs` or `persistentVolumeClaim`. */
  readonly kind: string;
  /** As `namespace/name`, or empty. */
  readonly claim: string;
  /** Of an inline CSI volume. */
  readonly driver: string;
}

/** Of a pod whose containers do not run. */
export interface Startup {
  /** When it got its node, was found unschedulable, or last had a container end. */
  readonly sinceMs: number | undefined;
  /** The scheduler's message, while no node fits. */
  readonly unschedulable: string | undefined;
  /** When its last container ended, if one has. */
  readonly endedMs: number | undefined;
  readonly isGated: boolean;
  /** `over` once the kubelet has gone on to images and containers. Only newer kubelets show `pending`. */
  readonly mounting: "pending" | "over" | "unknown";
  /** Set while a container cannot be created: to the reason if that may be about a volume, and else empty. */
  readonly containerError: string | undefined;
  /** What a container keeps ending with, if that may be about a volume. */
  readonly crash: { readonly error: string; readonly hasRun: boolean } | undefined;
  /** It has an fsGroup that is applied to every file at each mount. */
  readonly changesOwnership: boolean;
  readonly ownerKind: string;
  readonly volumes: readonly PodVolume[];
}

/** Of a deleted pod whose containers have ended, and which its kubelet has not let go. */
export type Ending = Pick<Startup, "sinceMs" | "ownerKind" | "volumes">;

/** Of a claim that is not bound, is growing or is being deleted. */
export interface ClaimProgress {
  readonly phase: string;
  readonly createdMs: number | undefined;
  readonly deletedMs: number | undefined;
  readonly finalizers: readonly string[];
  /** Undefined asks for the default class, and empty for none. */
  readonly className: string | undefined;
  /** The one that the binder has handed it to. */
  readonly provisioner: string;
  readonly selectedNode: string;
  /** The kind and name of what it is filled from, or empty. */
  readonly dataSource: string;
  readonly accessModes: readonly string[];
  readonly isBlock: boolean;
  readonly requested: string;
  readonly capacity: string;
  readonly conditions: readonly { type: string; message: string; sinceMs: number | undefined }[];
}

export interface PvDetails extends Pick<PvTopology, "affinity"> {
  readonly createdMs: number | undefined;
  readonly phase: string;
  readonly reclaimPolicy: string;
  readonly isForOnePod: boolean;
  readonly progress: PvProgress | undefined;
}

/** Of a PV that is not bound or is being deleted. */
export interface PvProgress {
  readonly deletedMs: number | undefined;
  readonly phaseChangedMs: number | undefined;
  readonly message: string;
  readonly className: string;
  readonly accessModes: readonly string[];
  readonly isBlock: boolean;
  readonly capacity: string;
}

export interface StorageClassFacts {
  readonly key: string;
  readonly provisioner: string;
  readonly isDefault: boolean;
  readonly waitsForConsumer: boolean;
}

export const CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class";
export const SELECTED_NODE_ANNOTATION = "volume.kubernetes.io/selected-node";
export const PROVISIONER_ANNOTATIONS = [
  "volume.kubernetes.io/storage-provisioner",
  "volume.beta.kubernetes.io/storage-provisioner",
] as const;
export const DEFAULT_CLASS_ANNOTATIONS = [
  "storageclass.kubernetes.io/is-default-class",
  "storageclass.beta.kubernetes.io/is-default-class",
] as const;

/** Nearly every pod has one of these, so they alone count only while a kubelet has yet to mount them. */
const INCIDENTAL = ["projected", "emptyDir", "downwardAPI", ""];
/** What a container's status says until the kubelet first tries to start it. */
const NOT_TRIED = ["ContainerCreating", "PodInitializing", ""];

/** By then it is no passing failure. No timestamp shows when a container began to crash. */
const LEAST_RESTARTS = 3;

/** A container's `waiting` state. A back-off only names the container. */
function failsToStart({ reason }: Fields): boolean {
  return /^(Create|Run)Container/.test(text(reason));
}

function isRunning(container: unknown): boolean {
  return isFields(fields(fields(container).state).running);
}

function crashOf({ state, lastState, restartCount }: Fields): Startup["crash"] {
  const { waiting, terminated } = fields(state);
  const isBackingOff = /^(CrashLoopBackOff|RunContainerError)$/.test(text(fields(waiting).reason));
  const end = fields(isBackingOff ? fields(lastState).terminated : terminated);
  const error = (integer(restartCount) ?? 0) >= LEAST_RESTARTS ? endErrorOf(end) : "";
  return error ? { error, hasRun: !NEVER_STARTED.includes(text(end.reason)) } : undefined;
}

function containersOf({ initContainerStatuses, containerStatuses }: Fields): readonly Fields[] {
  return [...items(initContainerStatuses), ...items(containerStatuses)].map(fields);
}

/** Zero if none has ended. */
function lastEndOf(containers: readonly Fields[]): number {
  const ends = containers.map(({ state, lastState }) => fields(state).terminated ?? fields(lastState).terminated);
  return Math.max(0, ...ends.map((end) => timeMs(fields(end).finishedAt) ?? 0));
}

function ownerKindOf({ ownerReferences }: Fields): string {
  return text(fields(items(ownerReferences)[0]).kind);
}

export function isIncidental({ kind }: PodVolume): boolean {
  return INCIDENTAL.includes(kind);
}

export function kindOfVolume(volume: Fields): string {
  return Object.keys(volume).find((field) => isFields(volume[field])) ?? "";
}

function podVolume(volume: Fields, { namespace, name: podName }: Fields): PodVolume {
  const name = text(volume.name);
  const kind = kindOfVolume(volume);
  const claim =
    kind === "ephemeral" ? `${text(podName)}-${name}` : text(fields(volume.persistentVolumeClaim).claimName);
  return { name, kind, claim: claim && `${text(namespace)}/${claim}`, driver: text(fields(volume.csi).driver) };
}

/** Undefined for a pod that runs, has ended, is being deleted or has no volumes to speak of. */
export function readStartup(pod: Fields): Startup | undefined {
  const status = fields(pod.status);
  // Nearly every pod leaves here, so this allocates nothing.
  if (status.phase === "Running" && items(status.containerStatuses).every(isRunning)) return undefined;
  const [metadata, spec] = [fields(pod.metadata), fields(pod.spec)];
  if (metadata.deletionTimestamp || hasFinished(status)) return undefined;
  const containers = containersOf(status);
  const states = containers.map(({ state }) => fields(state));
  const waits = states.map(({ waiting }) => waiting).filter(isFields);
  const errors = waits.filter(failsToStart).map(({ message }) => containerErrorOf(message));
  const containerError = errors.find(Boolean) ?? errors[0];
  const crash = containers.map(crashOf).find(Boolean);
  if (containers.some(isRunning) && !containerError && !crash) return undefined;
  const volumes = items(spec.volumes).map((volume) => podVolume(fields(volume), metadata));

  const conditions = items(status.conditions).map(fields);
  const scheduled = conditions.find(({ type }) => type === "PodScheduled");
  const sandbox = conditions.find(({ type }) => type === "PodReadyToStartContainers");
  const isOver = sandbox?.status === "True" || waits.some(({ reason }) => !NOT_TRIED.includes(text(reason)));
  if (volumes.every(isIncidental) && (volumes.length === 0 || !spec.nodeName || isOver)) return undefined;
  const scheduledMs = timeMs(scheduled?.lastTransitionTime) ?? timeMs(metadata.creationTimestamp);
  // After a reboot the volumes are mounted afresh, for a pod that was scheduled long ago.
  const endedMs = lastEndOf(containers);
  const { fsGroup, fsGroupChangePolicy } = fields(spec.securityContext);
  return {
    sinceMs: Math.max(scheduledMs ?? 0, endedMs) || undefined,
    unschedulable: scheduled?.status === "False" ? messageOf(scheduled.message) : undefined,
    endedMs: endedMs || undefined,
    isGated: scheduled?.reason === "SchedulingGated",
    mounting: isOver ? "over" : sandbox?.status === "False" ? "pending" : "unknown",
    containerError,
    crash,
    changesOwnership: integer(fsGroup) !== undefined && fsGroupChangePolicy !== "OnRootMismatch",
    ownerKind: ownerKindOf(metadata),
    volumes,
  };
}

export function readEnding(pod: Fields): Ending | undefined {
  const metadata = fields(pod.metadata);
  // A kubelet that is done with a pod deletes it again, with no grace period. Only finalizers keep it then.
  if (!metadata.deletionTimestamp || metadata.deletionGracePeriodSeconds === 0) return undefined;
  const containers = containersOf(fields(pod.status));
  if (containers.length === 0 || containers.some(isRunning)) return undefined;
  const volumes = items(fields(pod.spec).volumes).map((volume) => podVolume(fields(volume), metadata));
  if (volumes.every(isIncidental)) return undefined;
  const sinceMs = Math.max(timeMs(metadata.deletionTimestamp) ?? 0, lastEndOf(containers));
  return { sinceMs, ownerKind: ownerKindOf(metadata), volumes };
}

/** A quantity may be written as a number. */
function storageIn(resources: unknown): string {
  const { storage } = fields(resources);
  return typeof storage === "number" ? String(storage) : text(storage);
}

export function isGrowing({ requested, capacity }: Pick<ClaimProgress, "requested" | "capacity">): boolean {
  return requested !== capacity && bytesOf(requested) > bytesOf(capacity);
}

/** Undefined for a claim that is bound, has its size and is not being deleted. */
export function readClaimProgress(claim: Fields): ClaimProgress | undefined {
  const [metadata, spec, status] = [fields(claim.metadata), fields(claim.spec), fields(claim.status)];
  const sizes = { requested: storageIn(fields(spec.resources).requests), capacity: storageIn(status.capacity) };
  if (status.phase === "Bound" && !metadata.deletionTimestamp && !isGrowing(sizes)) return undefined;
  const annotations = fields(metadata.annotations);
  const className = annotations[CLASS_ANNOTATION] ?? spec.storageClassName;
  const source = fields(spec.dataSourceRef ?? spec.dataSource);
  return {
    phase: text(status.phase),
    createdMs: timeMs(metadata.creationTimestamp),
    deletedMs: timeMs(metadata.deletionTimestamp),
    finalizers: texts(metadata.finalizers),
    className: typeof className === "string" ? className : undefined,
    provisioner: PROVISIONER_ANNOTATIONS.map((key) => text(annotations[key])).find(Boolean) ?? "",
    selectedNode: text(annotations[SELECTED_NODE_ANNOTATION]),
    dataSource: `${text(source.kind)} ${text(source.name)}`.trim(),
    accessModes: texts(spec.accessModes),
    isBlock: spec.volumeMode === "Block",
    ...sizes,
    conditions: items(status.conditions)
      .map(fields)
      .filter((condition) => condition.status !== "False")
      .map(({ type, message, lastTransitionTime }) => ({
        type: text(type),
        message: messageOf(message),
        sinceMs: timeMs(lastTransitionTime),
      })),
  };
}

/** `intern` lets volumes share their equal texts. */
export function readPvDetails(pv: Fields, intern: (text: string) => string): PvDetails {
  const [metadata, spec, status] = [fields(pv.metadata), fields(pv.spec), fields(pv.status)];
  const isSettled = status.phase === "Bound" && !metadata.deletionTimestamp;
  return {
    createdMs: timeMs(metadata.creationTimestamp),
    phase: text(status.phase),
    reclaimPolicy: text(spec.persistentVolumeReclaimPolicy),
    affinity: intern(affinityOf(pv)),
    isForOnePod: items(spec.accessModes).includes(RWOP),
    progress: isSettled ? undefined : readPvProgress(metadata, spec, status),
  };
}

function readPvProgress(metadata: Fields, spec: Fields, status: Fields): PvProgress {
  return {
    deletedMs: timeMs(metadata.deletionTimestamp),
    phaseChangedMs: timeMs(status.lastPhaseTransitionTime),
    message: messageOf(status.message),
    className: text(fields(metadata.annotations)[CLASS_ANNOTATION] ?? spec.storageClassName),
    accessModes: texts(spec.accessModes),
    isBlock: spec.volumeMode === "Block",
    capacity: storageIn(spec.capacity),
  };
}

export function readStorageClass({ metadata, provisioner, volumeBindingMode }: Fields): StorageClassFacts {
  const { name, annotations } = fields(metadata);
  return {
    key: text(name),
    provisioner: text(provisioner),
    isDefault: DEFAULT_CLASS_ANNOTATIONS.some((key) => fields(annotations)[key] === "true"),
    waitsForConsumer: volumeBindingMode === "WaitForFirstConsumer",
  };
}
