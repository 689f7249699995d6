import type { Ground } from "../evidence/ground.ts";
import type { HoldLabels } from "../facts/hold.ts";
import type { AttachmentFacts, AttachmentRecord, Holder, NodeFacts, PodFacts, PvFacts } from "../facts/objects.ts";
import type { Source } from "../facts/placement-facts.ts";
import type { AttachRequest, DetachRequest, StringMap } from "../volumes/driver.ts";
import type { CallError } from "./calls.ts";

interface OnAttachment {
  /** The write is refused if the object has changed since these facts. */
  readonly attachment: AttachmentFacts;
}

/** Whether the running kubelet will list a volume that it is told of for as long as it is mounted. */
export type EntryMark = "tracked" | "untracked";

/** One call to the API server or a driver. The next is decided afresh from whatever is true after it. */
export type Step =
  | { readonly kind: "read-node" }
  | { readonly kind: "read-csinode" }
  | { readonly kind: "read-lease" }
  | { readonly kind: "read-node-pods" }
  | { readonly kind: "read-pod"; readonly pod: PodFacts; readonly kubelet: string }
  | { readonly kind: "read-attachments"; readonly names: readonly string[] }
  | {
      readonly kind: "create";
      readonly source: Source;
      readonly record: AttachmentRecord;
      /** Given when the finalizer and this ID can go in the same call. */
      readonly nodeId: string | undefined;
      /** A PV to give its finalizer at the same time. */
      readonly protect: PvFacts | undefined;
      /** For an orphan, whose object is made only in order to detach it. */
      readonly ground?: Ground;
    }
  | (OnAttachment & {
      readonly kind: "record";
      readonly changes: AttachmentRecord;
      readonly ground?: Ground;
      /** No pod waits for it, so it is paced: taking over a cluster needs one for every attachment. */
      readonly isRoutine?: boolean;
    })
  | (OnAttachment & { readonly kind: "claim"; readonly nodeId: string; readonly record: AttachmentRecord })
  | {
      /** `settle-attach` repeats an unanswered attach only to learn how it ended. */
      readonly kind: "attach" | "settle-attach";
      readonly request: AttachRequest;
      readonly secret: string | undefined;
    }
  | (OnAttachment & { readonly kind: "mark-attached"; readonly context: StringMap })
  | (OnAttachment & {
      readonly kind: "mark-unattached";
      readonly forRebind?: boolean;
      readonly podsToRestart?: readonly string[];
    })
  /** With no error, clears the one that is recorded. */
  | (OnAttachment & {
      readonly kind: "record-error";
      readonly call: "attach" | "detach";
      readonly error: CallError | undefined;
    })
  | { readonly kind: "fence-node"; readonly node: NodeFacts }
  | { readonly kind: "mark-kubelet"; readonly node: NodeFacts; readonly isRoutine: boolean }
  | { readonly kind: "report"; readonly node: NodeFacts; readonly mark: EntryMark | undefined }
  | { readonly kind: "withdraw"; readonly node: NodeFacts; readonly ground: Ground | undefined }
  | (OnAttachment & { readonly kind: "delete"; readonly ground: Ground; readonly abandonsAttach: boolean })
  | {
      readonly kind: "detach";
      readonly request: DetachRequest;
      readonly secret: string | undefined;
      /** Undefined for an attacher, which acts on another controller's decision. */
      readonly ground: Ground | undefined;
      readonly abandonsAttach: boolean;
    }
  | {
      readonly kind: "provider-detach";
      readonly request: DetachRequest;
      readonly ground: Ground;
      readonly abandonsAttach: boolean;
    }
  /** Places, changes or lifts a guard's hold. */
  | (OnAttachment & {
      readonly kind: "hold";
      readonly labels: HoldLabels;
      readonly changes: AttachmentRecord;
      readonly ground: Ground | undefined;
    })
  | { readonly kind: "taint"; readonly node: NodeFacts; readonly ground: Ground }
  | { readonly kind: "delete-pod"; readonly pod: PodFacts; readonly ground: Ground }
  /** Both remove the finalizer: `finish` because the disk has left, `replace` to make way for a new object. */
  | (OnAttachment & { readonly kind: "finish" | "replace"; readonly ground: Ground | undefined })
  /** Moves the record to the machine that has the node's name now. */
  | (OnAttachment & {
      readonly kind: "rebind";
      readonly changes: AttachmentRecord;
      readonly ground: Ground | undefined;
    })
  | { readonly kind: "protect-pv" | "unprotect-pv"; readonly pv: PvFacts; readonly driver: string }
  | {
      readonly kind: "set-holder";
      readonly pv: PvFacts;
      readonly holder: Holder | undefined;
      readonly ground?: Ground;
      /** Nothing tied the volume to the node before. */
      readonly isFirstRecord?: boolean;
    }
  | { readonly kind: "note-abandoned"; readonly pv: PvFacts; readonly nodeNames: readonly string[] };

export type StepKind = Step["kind"];

/** A call to a driver. */
export type CallStep = Extract<Step, { kind: "attach" | "settle-attach" | "detach" }>;

export function isCall(step: Step): step is CallStep {
  return step.kind === "attach" || step.kind === "settle-attach" || step.kind === "detach";
}

/** A call to a driver or a provider that takes the disk from a machine. */
export function takesDisk({ kind }: Step): boolean {
  return kind === "detach" || kind === "provider-detach";
}

export function isRead({ kind }: { readonly kind: StepKind }): boolean {
  return kind.startsWith("read-");
}

/** What to do about one placement now. Empty when there is nothing. */
export interface Plan {
  readonly step?: Step | undefined;
  /** When the passing of time alone could change the plan. */
  readonly wakeAtMs?: number | undefined;
  /** When a reading of the disk could, or one of the machine's power. */
  readonly listAtMs?: number | undefined;
  readonly powerAtMs?: number | undefined;
  /** Names a wait whose length the next plans need to know. */
  readonly waitReason?: string | undefined;
}

export const NOTHING: Plan = Object.freeze({});

/** The first plan's step if it has one, and the earlier of each of their times. */
export function together(nowMs: number, first: Plan, second: Plan): Plan {
  const earlier = (one: number | undefined, other: number | undefined): number | undefined =>
    one === undefined || other === undefined ? (one ?? other) : Math.min(one, other);
  const ahead = (atMs: number | undefined): number | undefined =>
    atMs !== undefined && atMs > nowMs ? atMs : undefined;
  return {
    step: first.step ?? second.step,
    waitReason: first.waitReason ?? second.waitReason,
    wakeAtMs: earlier(ahead(first.wakeAtMs), ahead(second.wakeAtMs)),
    listAtMs: earlier(first.listAtMs, second.listAtMs),
    powerAtMs: earlier(first.powerAtMs, second.powerAtMs),
  };
}
