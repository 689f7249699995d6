// What this process remembers of one placement, beyond what the API objects say. Only `apply` changes it.

import type { Ground } from "../evidence/ground.ts";
import type { DiskHolder } from "../evidence/provider.ts";
import type { AttachmentRecord, Holder, Machine } from "../facts/objects.ts";
import type { StringMap } from "../volumes/driver.ts";
import type { CallError } from "./calls.ts";
import type { StepKind } from "./steps.ts";

/** Where the calls to the driver stand. docs/architecture.md has the diagram. */
export type Phase =
  | {
      /** An attach may still land: an earlier process's (`unknown`), or one of ours that got no real answer. */
      readonly name: "unknown" | "attaching";
      /** When we first repeated it only to learn how it ended, no pod wanting it any more. */
      readonly pursuedSinceMs?: number | undefined;
    }
  /** Nobody has called the driver for this VolumeAttachment, so there is nothing to undo. */
  | { readonly name: "not-called" }
  /** Every attach for this VolumeAttachment was ours and got NOT_FOUND, and no listing has shown the disk there. */
  | {
      readonly name: "never-found";
      /** When the last listing began that overlapped no step of ours. */
      readonly lookedForMs?: number;
    }
  /** The attach succeeded, and the VolumeAttachment's status does not show that yet. */
  | { readonly name: "attach-confirmed"; readonly context: StringMap; readonly machine: Machine | undefined }
  /** No attach is on its way, and the status says all that is known. */
  | { readonly name: "settled" }
  /** The driver has said OK to a detach. */
  | { readonly name: "detach-confirmed" };

/** What the VolumeAttachment's `status.attached` is worth. */
export type StatusTrust =
  | "trusted"
  /** An external attacher was set to detach the same disk under another name, so the disk must be attached again. */
  | "outdated-by-alias"
  /** We cleared it in order to move the record to the node's present machine, so a new `true` is about that machine. */
  | "cleared-for-rebind";

export interface Release {
  readonly ground: Ground;
  /** The provider could not find the machine, and the disk had left it. Our own later calls do not undo that evidence. */
  readonly machineVanished: boolean;
}

export interface Call {
  readonly kind: StepKind;
  readonly endedMs: number;
  /** At some time before this call, a listing showed that the driver's OK to a detach was false. */
  readonly followsFalseOk: boolean;
}

export interface Failure extends CallError {
  readonly call: "attach" | "detach";
  readonly answered: boolean;
  /** How many calls in a row have failed with this code. */
  readonly streak: number;
  /** Since when the driver has refused each call, and none has timed out or been throttled. */
  readonly refusedSinceMs?: number | undefined;
}

/** An error that an external attacher recorded left its attach open. */
export interface RecordedDoubt {
  /** Since when its errors have been refusals that say nothing of that attach. */
  readonly refusedSinceMs?: number;
}

/** An unbroken run of readings that agree, all begun after our last call. */
export interface Readings {
  /**
   * `unlisted` is a listing that left the volume out, and `unnamed` a driver's that names only other nodes of a shared
   * volume. Neither says where it is not.
   */
  readonly shows: "attached" | "detached" | "unlisted" | "unnamed";
  readonly fromCloud: boolean;
  /** The provider shows an attach or a detach under way. */
  readonly pending: boolean;
  /** What the VolumeAttachment said throughout. */
  readonly stage: "attaching" | "attached" | "deleting" | `deleting ${string}`;
  readonly firstEndedMs: number;
  readonly lastBeganMs: number;
  /** The other node IDs in the last reading. */
  readonly elsewhere: readonly string[];
}

/** An attachment that listings show and no object records. */
export interface OrphanSighting extends DiskHolder {
  /** A Node or a VolumeAttachment of this cluster names the machine. */
  readonly isKnown: boolean;
  readonly fromCloud: boolean;
  readonly firstEndedMs: number;
  readonly lastBeganMs: number;
}

export interface Retry {
  readonly failures: number;
  readonly atMs: number;
  readonly reason: string;
  /** The API server said OK, but the write was not stored or did not stay. */
  readonly wasDropped?: boolean | undefined;
  /** A restart of the driver has ended one of these waits early. */
  readonly wasCutShort?: boolean | undefined;
}

/** Losing it costs time and never safety, because `INITIAL_STATE` assumes the worst. */
export interface AttachmentState {
  /** The VolumeAttachment that all this is about. */
  readonly attachmentUid?: string | undefined;
  readonly phase: Phase;
  readonly status: StatusTrust;
  /** Set from the step that gives the attachment up, until it is attached or reported again. */
  readonly release?: Release | undefined;
  readonly lastCall?: Call | undefined;
  readonly failure?: Failure | undefined;
  readonly recordedDoubt?: RecordedDoubt | undefined;

  // What our own writes prove.
  /** A previous leader's delayed write to the VolumeAttachment can no longer apply, because we have bumped its version. */
  readonly hasWriteBarrier: boolean;
  /** We made its record or saw it unoffered, and have not tried to add it to `volumesAttached` since. */
  readonly isNeverReported: boolean;
  /** We have recorded that a detach may begin, and have made no call since. */
  readonly isDetachUnsent: boolean;
  /** The node ID under which the status last said attached. */
  readonly confirmedOn?: string | undefined;
  /** The UID of the pod that we last read from the API server, and the run of the kubelet at that time. */
  readonly podRead?: string | undefined;
  /** When the API server itself last showed the node's pods. */
  readonly podsReadMs?: number | undefined;
  /** A machine that may be writing, which we have begun to name on its PV. Its Node and pods can go before that succeeds. */
  readonly owedHolder?: Holder | undefined;
  /** A PV has named the machine since its Node went, so the lack of that record is a release or an operator's word. */
  readonly wasHolder: boolean;
  /** The last boot in which a pod could mount it again with no entry. That pod may go before the doubt is on record. */
  readonly remountableIn: string | undefined;

  // What listings show.
  /** How far the VolumeAttachment has come, and when we saw it get there. An earlier listing says nothing of that. */
  readonly stage: { readonly name: Readings["stage"]; readonly sinceMs: number } | undefined;
  readonly readings?: Readings | undefined;
  /** The last reading had the disk on another machine and not on this one. This outlasts a run of readings. */
  readonly seenElsewhere: boolean;
  /** We attached it again because listings showed this, and none has named the node since. */
  readonly attachedAgainAs: Readings["shows"] | undefined;
  readonly orphan?: OrphanSighting | undefined;

  // Our steps.
  readonly inFlight?: StepKind | undefined;
  /** The last step to succeed, if none has failed since. */
  readonly lastStep?: StepKind | undefined;
  readonly retries: Readonly<Partial<Record<StepKind, Retry>>>;
  /** What every plan has waited for, and since when. */
  readonly waitReason?: { readonly name: string; readonly sinceMs: number } | undefined;

  // Harm to tell a person of. It outlives the VolumeAttachment.
  /** Pods that were running when the disk was found missing, by UID. */
  readonly podsToRestart: readonly string[];
  /** An attach was given up without an answer, and there is no PV on which to note that. */
  readonly hasAbandonedAttach: boolean;
  /**
   * The record of the last VolumeAttachment, for the one that replaces it if someone deletes it. Empty if it can have left
   * no mount, and undefined if we have seen none.
   */
  readonly mountedRecord: AttachmentRecord | undefined;
}

/** Every field is spelled out, so that all states have one shape and copying them stays fast. */
export const INITIAL_STATE: AttachmentState = {
  attachmentUid: undefined,
  phase: { name: "unknown" },
  status: "trusted",
  release: undefined,
  lastCall: undefined,
  failure: undefined,
  recordedDoubt: undefined,
  hasWriteBarrier: false,
  isNeverReported: false,
  isDetachUnsent: false,
  confirmedOn: undefined,
  podRead: undefined,
  podsReadMs: undefined,
  owedHolder: undefined,
  wasHolder: false,
  remountableIn: undefined,
  stage: undefined,
  readings: undefined,
  seenElsewhere: false,
  attachedAgainAs: undefined,
  orphan: undefined,
  inFlight: undefined,
  lastStep: undefined,
  retries: {},
  waitReason: undefined,
  podsToRestart: [],
  hasAbandonedAttach: false,
  mountedRecord: undefined,
};

export function isDue(state: AttachmentState, kind: StepKind, nowMs: number): boolean {
  return (state.retries[kind]?.atMs ?? nowMs) <= nowMs;
}

export function isDetachConfirmed({ phase }: AttachmentState): boolean {
  return phase.name === "detach-confirmed";
}

/** When our last call to a driver or provider ended, or 0. */
export function lastCallMs({ lastCall }: AttachmentState): number {
  return lastCall?.endedMs ?? 0;
}
