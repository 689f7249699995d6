// Kubernetes objects, cut down to what decisions read. Times are milliseconds on the cluster's clock.

import type { CallError } from "../attachment/calls.ts";
import type { Ground } from "../evidence/ground.ts";
import type { VolumeSpec } from "../volumes/spec.ts";
import type { Fields } from "./fields.ts";
import type { HoldLabels } from "./hold.ts";
import type { MountReport } from "./mount-report.ts";
import type { CsiNodeTopology, NodeTopology, PvTopology } from "./topology.ts";

export interface ObjectFacts {
  /** `namespace/name`, or the name alone where there is no namespace. */
  readonly key: string;
  readonly uid: string;
  readonly version: string;
}

export interface PodFacts extends ObjectFacts {
  readonly nodeName: string;
  readonly createdMs: number;
  /** When a kubelet first took it on, by that machine's clock. */
  readonly admittedMs?: number | undefined;
  readonly phase: string;
  readonly deleting: boolean;
  /** Deleted with no grace period, and kept only by a finalizer. */
  readonly forceDeleted: boolean;
  /** It tolerates the taint with no time limit, so the taint does not evict it. */
  readonly toleratesOutOfService: boolean;
  /** The same taint with the effect NoSchedule would not keep it off a node. */
  readonly schedulesOutOfService: boolean;
  /** Every container's status is waiting or terminated, which is also so when there is none. */
  readonly containersStopped: boolean;
  /** A container runs, so the pod's volumes are mounted. */
  readonly running: boolean;
  /** One has run, so they were mounted and stay so between its restarts. */
  readonly started: boolean;
  readonly claims: readonly PodClaim[];
  readonly inline: readonly VolumeSpec[];
}

export interface PodClaim {
  readonly key: string;
  readonly ephemeral: boolean;
  readonly readOnly: boolean;
}

export interface ClaimFacts extends ObjectFacts {
  readonly bound: boolean;
  readonly volumeName: string;
  readonly controllerUid: string;
}

export interface PvFacts extends ObjectFacts, Partial<PvTopology> {
  /** Undefined for a volume that never attaches. */
  readonly spec: VolumeSpec | undefined;
  readonly claimKey: string;
  readonly claimUid: string;
  readonly deleting: boolean;
  readonly finalizers: readonly string[];
  readonly migratedTo: string;
  readonly ignored: boolean;
  readonly holder: Holder | undefined;
  /** As on a VolumeAttachment, for the holder's machine. */
  readonly foundUnmounted: string | undefined;
  /** Nodes to which an attach was given up without an answer. */
  readonly abandonedOn: readonly string[];
  /** Node IDs that a driver lists wrongly, by an operator's word. */
  readonly notAttachedTo: readonly string[];
}

/** What tells one machine from the next under the same node name. Any of it may be empty. */
export interface Machine {
  readonly nodeUid: string;
  readonly providerId: string;
  readonly systemUuid: string;
}

/** The machine that was given a single-node volume which has no VolumeAttachment. */
export interface Holder {
  readonly nodeName: string;
  readonly machine: Machine;
  /** As on a VolumeAttachment. */
  readonly trackedBy?: string | undefined;
}

export interface NodeFacts extends ObjectFacts, Partial<NodeTopology> {
  readonly createdMs: number;
  readonly machine: Machine;
  readonly bootId: string;
  readonly kubelet: KubeletRun;
  /** The kubelet leaves attaching to a controller. */
  readonly managed: boolean;
  readonly ignored: boolean;
  readonly ready: boolean;
  /** Kubernetes has given up waiting for its kubelet, and says neither that it is ready nor that it is not. */
  readonly isUnreachable: boolean;
  /** As written, by a clock that we do not trust. It only tells one period of unreadiness from the next. */
  readonly readyChangedAt: string;
  /** Someone other than us has tainted it out of service. */
  readonly outOfService: boolean;
  /** While they have, the last writer of its taints. */
  readonly taintedBy?: string | undefined;
  readonly ownTaint: boolean;
  /** As they are, since a write replaces the whole list. */
  readonly taints: readonly Fields[];
  /** By which the admission policy finds it, while a guard holds disks on it. */
  readonly holdSlot: string | undefined;
  /** It matches the node selector, if there is one. */
  readonly selected: boolean;
  /** `volumesAttached`, in its order: device path by unique name. */
  readonly attached: ReadonlyMap<string, string>;
  /** `volumesInUse`. */
  readonly listedInUse: ReadonlySet<string>;
  /** That, and what its agent says is mounted. */
  readonly inUse: ReadonlySet<string>;
  /** Its agent's report, unless that is from an earlier boot. */
  readonly mounts: MountReport | undefined;
  /** The field managers that own `volumesAttached`. */
  readonly attachedWriters: readonly string[];
  readonly poweredOff: PowerOffRecord | undefined;
}

/** Written before a machine is asked to stop. */
export interface PowerOffRecord {
  readonly atMs: number;
  /** The kubelet's last renewal, which tells this silence from a later one. */
  readonly renewTime: string;
  /** The provider has taken the request, or has shown the machine off since. */
  readonly isAccepted: boolean;
}

/** One run of a node's kubelet, from its start to the next. */
export interface KubeletRun {
  /** `<boot ID>/<Node UID>/<restarts>`, which differs from one run to the next. */
  readonly id: string;
  /** Since the machine booted, or since we first marked this Node. */
  readonly restarts: number;
  /** The next restart will show. Until then, further restarts count as this one. */
  readonly isMarked: boolean;
  /** No kubelet has registered since we last marked the Node, even if the machine has booted since. */
  readonly hasOurSpelling: boolean;
  /** The volumes that were mounted, and not in `volumesAttached`, when this run began. It never lists them. */
  readonly untracked: readonly string[];
}

/** A kubelet's heartbeat. */
export interface LeaseFacts extends ObjectFacts {
  /** As written, by a clock that we do not trust. Only its changing counts. */
  readonly renewTime: string;
  readonly durationMs: number;
  /** Only on the Leases that we keep beside the kubelets'. */
  readonly fenceRecord?: FenceRecord | undefined;
}

export type FenceVerdict = "on-while-alive" | "off-while-alive" | "other-machine";

/** What a node's fence entry was seen to say. */
export interface FenceRecord {
  /** The fingerprint of the entry that was read. */
  readonly entry: string;
  readonly verdict: FenceVerdict;
  /** The Node whose kubelet was alive, and when that Node was created. */
  readonly machine: Machine;
  readonly registeredMs: number;
}

export interface CsiNodeFacts extends ObjectFacts, Partial<CsiNodeTopology> {
  /** The Node that owns it, when one does. */
  readonly nodeUid: string;
  readonly nodeIds: ReadonlyMap<string, string>;
}

export interface CsiDriverFacts extends ObjectFacts {
  readonly attachRequired: boolean;
}

export interface AttachmentFacts extends ObjectFacts {
  readonly driver: string;
  readonly nodeName: string;
  /** Both sources are undefined when the object has both or neither. */
  readonly pvName: string | undefined;
  readonly inline: VolumeSpec | undefined;
  readonly createdMs: number;
  readonly deletedMs: number | undefined;
  readonly finalizers: readonly string[];
  /** It has its attacher's finalizer, so a call may have been made. */
  readonly hasFinalizer: boolean;
  /** The node ID that the calls were made with. */
  readonly nodeId: string | undefined;
  readonly attached: boolean;
  /** The keys of its publish context. */
  readonly contextKeys: readonly string[];
  readonly attachError: CallError | undefined;
  readonly detachError: CallError | undefined;
  /** As written. It only tells one error from the next. */
  readonly detachErrorAt: string;
  readonly ignored: boolean;
  readonly labels: HoldLabels;
  readonly record: AttachmentRecord;
  /** The writer of an operator's word in the record, if it has one. */
  readonly annotatedBy?: string | undefined;
}

/** Our annotations on a VolumeAttachment. The next leader needs nothing else to detach it safely. */
export interface AttachmentRecord {
  readonly handle?: string | undefined;
  readonly secret?: string | undefined;
  readonly claim?: string | undefined;
  readonly machine?: Machine | undefined;
  /** `machine` is the one that had the Node when we adopted the attachment, and no pod has run there with it since. */
  readonly assumed?: boolean | undefined;
  /** It may be mounted, although its status or the lack of a `volumesAttached` entry would suggest otherwise. */
  readonly offered?: boolean | undefined;
  /** A pod has asked to write to it, though it may be shared only for reading. */
  readonly written?: boolean | undefined;
  /** We made it for an attachment that only the provider knew, which a person may have mounted. */
  readonly orphan?: boolean | undefined;
  /** A detach may have begun while it may be mounted, on this ground and during this boot of the machine. */
  readonly released?: { readonly ground: Ground; readonly bootId: string } | undefined;
  /** Any new value moves the object to a new version, and tells others that a call may follow. */
  readonly writeBarrier?: string | undefined;
  readonly waiting?: Waiting | undefined;
  /** The last run of the node's kubelet that is known to list the volume for as long as it is mounted. */
  readonly trackedBy?: string | undefined;
  /** The run of the kubelet during which an operator looked on the machine and found it unmounted. */
  readonly foundUnmounted?: string | undefined;
  /** Set by an operator, never by us. */
  readonly nodeIsOff?: boolean | undefined;
  /** When a drain's provider last showed the machine off, in the API server's time. */
  readonly seenOffMs?: number | undefined;
}

export interface Waiting {
  readonly sinceMs: number;
  /** What has lasted since then. When it ends, the timer starts over. */
  readonly waitReason: string;
}
