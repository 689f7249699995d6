// What an entry of the catalogue is made of, and what it may look at.

import type { Placement } from "../attachment/placement.ts";
import type { OrphanSighting, Readings } from "../attachment/state.ts";
import type { DiskReading } from "../evidence/provider.ts";
import type { Cluster } from "../facts/cluster.ts";
import type { EventDetails } from "../facts/events.ts";
import type { MountTrouble } from "../facts/mount-report.ts";
import type { AttachmentFacts, PodFacts, PvFacts } from "../facts/objects.ts";
import type { VolumeId } from "../volumes/identity.ts";
import type { EndingPod, LifecycleView, Stall, StartingPod, UnsettledClaim, UnsettledPv } from "./lifecycle/view.ts";
import type { FailedCall, MachineTrouble, Wait } from "./waits.ts";
import { step, type Words } from "./words.ts";

/** The link that is drawn as broken in the chain from a pod to its node. */
export type Part = "pod" | "claim" | "disk" | "attachment" | "node";

/** An entry sets no severity: a finding is critical while it keeps a pod from its volume, and otherwise a warning. */
export interface Entry {
  readonly broken: Part;
  /** The test, in every mode, for a placement that has one of the waits of `waits.ts`. */
  readonly explains?: (subject: Placed) => boolean | undefined;
  /**
   * A further test, which the guard and doctor also put to placements that wait for nothing. Beside Kubernetes' own
   * controller, things can be wrong that would not hold mooring's up.
   */
  readonly besideKubernetes?: (subject: Placed) => boolean | undefined;
  /** The tests for what no placement shows, which the guard and doctor put to each object that is unsettled. */
  readonly ofPod?: (pod: StartingPod, view: LifecycleView) => readonly Stall[] | Stall | undefined;
  readonly ofEndingPod?: (pod: EndingPod, view: LifecycleView) => Stall | undefined;
  /** For a StatefulSet's event, which is all there is while its pod cannot be created. */
  readonly ofEvent?: (event: EventDetails, view: LifecycleView, nowMs: number) => Stall | undefined;
  readonly ofClaim?: (claim: UnsettledClaim, view: LifecycleView) => Stall | undefined;
  readonly ofPv?: (pv: UnsettledPv, view: LifecycleView) => Stall | undefined;
  /** The facts point to this cause, but cannot prove it. */
  readonly isSuspected?: (subject: Placed) => boolean;
  /** How long the state lasts in a healthy cluster. By default `OPERATION_MS`, or `AT_ONCE` if a call has failed. */
  readonly normalMs?: (subject: Placed) => number;
  /** The least that doctor allows, since Kubernetes' own controller and real clouds are slower than mooring. */
  readonly doctorAllowsMs?: number;
  /** Even pods that are running have lost the volume. */
  readonly hitsRunningPods?: true;
  /** Called only for a finding that is shown. */
  readonly words: (found: Found) => Words;
}

/** What a finding is about. */
export interface Subject {
  /** Undefined when the objects that would name the disk were not read, or are gone. */
  readonly volume?: VolumeId | undefined;
  readonly pv?: PvFacts | undefined;
  /** As `namespace/name`, or empty. */
  readonly claim: string;
  /** Empty for a pod that has no node. */
  readonly nodeName: string;
  /** Undefined when only a pod, a PV or an agent shows the trouble. */
  readonly placement?: Placement | undefined;
  /** All the PVs that name the disk. */
  readonly pvs?: readonly PvFacts[];
  readonly wait?: Wait | undefined;
  readonly machine?: MachineTrouble | undefined;
  readonly failure?: FailedCall | undefined;
  /** The text of the error or event that it rests on. */
  readonly error?: string | undefined;
  /** The provider has the disk on this machine, and no object records that. */
  readonly orphan?: OrphanSighting | undefined;
  /** What listings agree on for this machine. */
  readonly listed?: Readings["shows"] | undefined;
  /** What the node's agent says of it. */
  readonly fromAgent?: MountTrouble | undefined;
  /** Undefined in a running guard, controller or attacher, as is `reading`. */
  readonly snapshot?: SnapshotView | undefined;
  readonly reading?: DiskReading | undefined;
}

export interface Placed extends Subject {
  readonly placement: Placement;
}

/** A subject that an entry's test has picked. */
export interface Found extends Subject {
  /** The pods that are without the volume. */
  readonly pods: readonly PodFacts[];
  readonly suspected?: boolean;
  /** When it began, where an object shows that. */
  readonly sinceMs?: number | undefined;
  /** From the test of a pod, claim or PV: the words for the cause that it found. */
  readonly cause?: Partial<Words> | undefined;
}

/** What only one look at a whole cluster knows. */
export interface SnapshotView {
  readonly nowMs: number;
  readonly cluster: Cluster;
  readonly lifecycle: LifecycleView;
  /** mooring, and not Kubernetes' own controller, attaches this cluster's volumes. */
  readonly runsMooring: boolean;
  /** When each node that is not ready became so. */
  readonly unreadySinceMs: readonly number[];
  hasRead(resource: "pods" | "csinodes" | "persistentvolumes"): boolean;
  pod(pod: PodFacts): { readonly scheduledMs: number | undefined; readonly deployment: string | undefined };
  reclaimPolicy(pv: PvFacts): string | undefined;
  /** The PV's node affinity and the node's own labels in words, and whether they clash. Undefined if it has none. */
  affinity(
    pv: PvFacts | undefined,
    nodeName: string,
  ): { wanted: string; labels: string | undefined; clashes: boolean | undefined } | undefined;
  /** How many of a driver's volumes a node has or is being given, and how many it takes. */
  slots(nodeName: string, driver: string): { used: number; limit: number };
  /** The Node that has this among its `namesOf`. */
  nodeCalled(name: string): string | undefined;
  migratedPlugins(nodeName: string): readonly string[];
  /** Neither this nor any later VolumeAttachment of its driver has had an answer. */
  isAttacherSilent(attachment: AttachmentFacts): boolean;
  /** The kubelet's complaint, in a pod's events, that an attached disk has no device. */
  missingDevice(placement: Placement): string | undefined;
}

export const AT_ONCE = 0;
export const BRIEFLY_MS = 5_000;
export const OPERATION_MS = 30_000;
export const UNMOUNT_MS = 120_000;

/** Whether mooring, and not Kubernetes' own controller, decides where this volume goes. */
export function isRunByMooring({ placement, snapshot }: Subject): boolean {
  return snapshot ? snapshot.runsMooring : placement?.policy.mode === "controller";
}

/** Under mooring's own controller the usual remedy does not apply. Spread this last into an entry's words to say so. */
export function ifOwnStep({ placement }: Subject): Partial<Words> {
  if (placement?.policy.mode !== "controller") return {};
  const steps = [step("Clear what the evidence shows to be failing, or else check the driver's controller.")];
  return { next: "mooring keeps trying.", steps };
}
