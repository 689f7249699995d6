import type { CallError } from "../../core/attachment/calls.ts";
import type { EntryMark } from "../../core/attachment/steps.ts";
import type { HoldLabels } from "../../core/facts/hold.ts";
import type {
  AttachmentFacts,
  FenceRecord,
  LeaseFacts,
  NodeFacts,
  PodFacts,
  PowerOffRecord,
  PvFacts,
} from "../../core/facts/objects.ts";
import type { Source } from "../../core/facts/placement-facts.ts";
import type { AnnotationChanges } from "../../core/facts/records.ts";
import type { Notice } from "../../core/findings/notices.ts";
import type { Renewals } from "../../core/power-off/silence.ts";
import type { StringMap } from "../../core/volumes/driver.ts";

export interface Refusal {
  readonly ok: false;
  /** Our facts were out of date, and have been refreshed. */
  readonly stale: boolean;
  /** The trouble should pass: the API server was unreachable or busy. */
  readonly passing?: boolean;
  /** Our role does not allow it. */
  readonly denied?: boolean;
  /** The server said OK, and stored something else. */
  readonly dropped?: boolean;
  readonly message: string;
  readonly retryAfterMs?: number | undefined;
}

export type Outcome<Value = undefined> = { readonly ok: true; readonly value: Value } | Refusal;

export const DONE: Outcome = Object.freeze({ ok: true, value: undefined });

export interface MetadataChanges {
  readonly annotations?: AnnotationChanges;
  readonly finalizers?: readonly string[];
}

export interface NewAttachment extends MetadataChanges {
  readonly name: string;
  readonly nodeName: string;
  readonly source: Source;
}

export type AttachmentStatus =
  | { readonly attached: true; readonly context: StringMap }
  | { readonly attached: false }
  | { readonly failed: "attach" | "detach"; readonly error: CallError | undefined };

/** What the admission policies must refuse: a held disk's detach, any second attach, or that of this held volume. */
export type HoldProbe = { readonly of: "detach" | "attach" } | { readonly of: "held"; readonly pvName: string };

/**
 * The engine's way to the API server. Each write applies only to the version of the object that it was given, and the
 * cluster's facts show the result before the promise settles. Nothing rejects.
 */
export interface ClusterPort {
  readNode(name: string): Promise<Outcome>;
  readCsiNode(name: string): Promise<Outcome>;
  readAttachments(names: readonly string[]): Promise<Outcome>;
  readPod(pod: PodFacts): Promise<Outcome>;
  /** Finds the pods that the watch has yet to show. It removes none. */
  readPodsOn(nodeName: string): Promise<Outcome>;
  readLease(nodeName: string): Promise<Outcome>;
  /** Lists all kubelets' Leases. Unlike the other reads, it leaves the cluster's facts as they are. */
  listRenewals(): Promise<Outcome<Renewals>>;
  readSecret(key: string): Promise<Outcome<StringMap>>;
  /** Gives the new object's UID. */
  createAttachment(attachment: NewAttachment): Promise<Outcome<string>>;
  changeAttachment(attachment: AttachmentFacts, changes: MetadataChanges): Promise<Outcome>;
  setAttachmentStatus(attachment: AttachmentFacts, status: AttachmentStatus): Promise<Outcome>;
  /** A deletion whose reason can lapse is not repeated when its reply is lost, but decided again. */
  deleteAttachment(attachment: AttachmentFacts, reasonLasts: boolean): Promise<Outcome>;
  changePv(pv: PvFacts, changes: MetadataChanges): Promise<Outcome>;
  /** Adds or removes one `volumesAttached` entry. */
  setEntry(node: NodeFacts, uniqueName: string, present: boolean, mark?: EntryMark): Promise<Outcome>;
  /** Marks the Node so that the next restart of its kubelet shows. */
  markKubelet(node: NodeFacts): Promise<Outcome>;
  /** Moves the Node to a new version and leaves it as it was. */
  nodeWriteBarrier(node: NodeFacts): Promise<Outcome>;
  setOwnTaint(node: NodeFacts, present: boolean): Promise<Outcome>;
  setPowerOffRecord(node: NodeFacts, record: PowerOffRecord | undefined): Promise<Outcome>;
  setHold(attachment: AttachmentFacts, labels: HoldLabels, annotations: AnnotationChanges): Promise<Outcome>;
  setHoldSlot(node: NodeFacts, slot: string | undefined): Promise<Outcome>;
  /** Tries a dry-run write that the admission policies should refuse, and gives whether they did. */
  probeHold(probe: HoldProbe): Promise<Outcome<boolean>>;
  forceDeletePod(pod: PodFacts): Promise<Outcome>;
  /** Creates or changes the node's fence Lease, and with no record deletes it. */
  storeFenceRecord(nodeName: string, lease: LeaseFacts | undefined, record?: FenceRecord): Promise<Outcome>;
  /** Best effort, and behind all other requests. */
  tell(notice: Notice): void;
}
