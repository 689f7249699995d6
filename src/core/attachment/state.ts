import type { Ground } from "../evidence/ground.ts";
import type { DiskHolder } from "../evidence/provider.ts";
import type { Machine } from "../facts/objects.ts";
import type { StringMap } from "../volumes/driver.ts";
import type { CallError } from "./calls.ts";
import type { StepKind } from "./steps.ts";

/** What is known of the last attach call for a VolumeAttachment. */
export type AttachCall =
  /** An earlier process may have one on its way. */
  | { readonly state: "unknown" }
  | { readonly state: "never-made" }
  | { readonly state: "unanswered" }
  /** It succeeded, and the API does not show that yet. */
  | { readonly state: "succeeded"; readonly context: StringMap; readonly machine?: Machine | undefined }
  | { readonly state: "answered" };

export interface Failure extends CallError {
  readonly call: "attach" | "detach";
  readonly answered: boolean;
  /** How many calls in a row have failed with this code. */
  readonly streak: number;
}

/** An unbroken run of readings that agree, all begun after our last call. */
export interface Readings {
  /** `unlisted` is a listing that left the volume out, which says nothing of where it is. */
  readonly shows: "attached" | "detached" | "unlisted";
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
}

/**
 * What this process has seen happen to one placement. Losing it costs time and never safety: `NO_HISTORY` assumes the worst.
 */
export interface History {
  readonly inFlight: StepKind | undefined;
  /** The last step to succeed, if none has failed since. */
  readonly lastStep: StepKind | undefined;
  readonly retries: Readonly<Partial<Record<StepKind, Retry>>>;
  readonly attach: AttachCall;
  /** When we first repeated an unanswered attach that is no longer wanted. */
  readonly pursuedSinceMs: number | undefined;
  /** The driver has confirmed the detach. */
  readonly detached: boolean;
  /** The provider has shown an earlier such confirmation to be false. */
  readonly wasContradicted: boolean;
  readonly failure: Failure | undefined;
  readonly lastCall: StepKind | undefined;
  readonly lastCallMs: number | undefined;
  readonly readings: Readings | undefined;
  /** The last reading showed it on another machine and not on this one. This outlasts a run of readings. */
  readonly seenElsewhere: boolean;
  readonly orphan: OrphanSighting | undefined;
  /** Since when every plan has named this spell. */
  readonly waitReason: { readonly name: string; readonly sinceMs: number } | undefined;
  /** The ground on which we gave it up. */
  readonly released: Ground | undefined;
  /** We have written the VolumeAttachment since any write of it that may still be on its way, which now cannot land. */
  readonly hasWriteBarrier: boolean;
  /** We made the VolumeAttachment, and have never tried to tell a Node of it. */
  readonly isUntold: boolean;
  /** We have recorded that a detach may begin, and have not begun one. */
  readonly isDetachUnsent: boolean;
  /** We gave it up because its machine was not found and the disk had left. Our own calls do not undo that evidence. */
  readonly machineVanished: boolean;
  /** We have cleared `status.attached` in order to move the record to the present machine. */
  readonly unconfirmed: boolean;
  /** An external attacher was set to detach the same disk under another name. */
  readonly aliasDetached: boolean;
  /** Pods that were running when the disk was found missing, by UID. */
  readonly podsToRestart: readonly string[];
  /** An attach was given up without an answer, and there is no PV on which to note that. */
  readonly abandoned: boolean;
  /** The UID of the pod that we last read from the API server, and the run of the kubelet at that time. */
  readonly podRead: string | undefined;
}

export const NO_HISTORY: History = Object.freeze({
  inFlight: undefined,
  lastStep: undefined,
  retries: Object.freeze({}),
  attach: Object.freeze({ state: "unknown" }),
  pursuedSinceMs: undefined,
  detached: false,
  wasContradicted: false,
  failure: undefined,
  lastCall: undefined,
  lastCallMs: undefined,
  seenElsewhere: false,
  orphan: undefined,
  waitReason: undefined,
  readings: undefined,
  released: undefined,
  machineVanished: false,
  isDetachUnsent: false,
  hasWriteBarrier: false,
  isUntold: false,
  unconfirmed: false,
  aliasDetached: false,
  podsToRestart: Object.freeze([]),
  abandoned: false,
  podRead: undefined,
});

export function isDue(history: History, kind: StepKind, nowMs: number): boolean {
  return (history.retries[kind]?.atMs ?? nowMs) <= nowMs;
}
