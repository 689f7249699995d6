// What the tests of one pod, claim or PV may look at, and what they give.

import { nodesThatFit } from "../../facts/affinity.ts";
import type { Cluster } from "../../facts/cluster.ts";
import type { EventDetails } from "../../facts/events.ts";
import type {
  ClaimProgress,
  Ending,
  PvDetails,
  PvProgress,
  Startup,
  StorageClassFacts,
} from "../../facts/lifecycle.ts";
import type { ClaimFacts, NodeFacts, ObjectFacts, PodFacts, PvFacts } from "../../facts/objects.ts";
import type { PluginPod } from "../../facts/plugin-pods.ts";
import type { NodeTopology } from "../../facts/topology.ts";
import type { Words } from "../words.ts";

/** `deadlineMs` is the end of a deleted pod's grace period. */
export type Pod = PodFacts & {
  readonly startup?: Startup | undefined;
  readonly ending?: Ending | undefined;
  readonly deadlineMs?: number | undefined;
};
export type Claim = ClaimFacts & { readonly progress?: ClaimProgress | undefined };
export type Pv = PvFacts & Partial<PvDetails>;
export type Node = NodeFacts & NodeTopology;

export type StartingPod = Pod & { readonly startup: Startup };
export type EndingPod = Pod & { readonly ending: Ending };
export type UnsettledClaim = Claim & { readonly progress: ClaimProgress };
export type UnsettledPv = Pv & { readonly progress: PvProgress };

type KnownKind =
  | "pods"
  | "persistentvolumeclaims"
  | "persistentvolumes"
  | "volumeattachments"
  | "storageclasses"
  | "nodes"
  | "csinodes"
  | "csidrivers"
  | "events";

export interface LifecycleView {
  /** Of this, the tests read only Nodes, CSINodes, CSIDrivers and VolumeAttachments. */
  readonly cluster: Pick<Cluster, "nodeView" | "attachRequired" | "attachments">;
  /** Whether an object of this kind that the view lacks is known not to exist. */
  knows(kind: KnownKind, namespace?: string): boolean;
  claim(key: string): Claim | undefined;
  pv(name: string): Pv | undefined;
  /** The PVs that are Available, Released or Failed. */
  readonly unboundPvs: readonly UnsettledPv[];
  readonly storageClasses: readonly StorageClassFacts[];
  /** All of a claim's pods, even those that have ended or have no node. */
  usersOf(claimKey: string): readonly Pod[];
  /** Those of this very object, not of an earlier one with its name. Oldest first. */
  eventsOf(object: ObjectFacts, kind: "Pod" | "PersistentVolumeClaim" | "PersistentVolume"): readonly EventDetails[];
  readonly nodes: readonly Node[];
  /** The nodes that meet a PV's `affinity`. Every node meets the empty one. */
  nodesFor(affinity: string): readonly Node[];
  readonly pluginPods: readonly PluginPod[];
}

interface LifecycleObjects extends Pick<LifecycleView, "cluster" | "knows" | "claim" | "pv" | "usersOf" | "eventsOf"> {
  readonly nodes: Iterable<Node>;
  readonly pvs: Iterable<Pv>;
  readonly storageClasses: Iterable<StorageClassFacts>;
  readonly pluginPods: Iterable<PluginPod>;
}

/** So that a finding does not depend on the order in which objects were read. */
export function inOrder<Facts extends { readonly key: string }>(objects: Iterable<Facts>): readonly Facts[] {
  return [...objects].sort((one, other) => (one.key < other.key ? -1 : 1));
}

function isUnbound(pv: Pv): pv is UnsettledPv {
  return pv.progress !== undefined && pv.phase !== "Bound";
}

export function lifecycleView(objects: LifecycleObjects): LifecycleView {
  const nodes = inOrder(objects.nodes);
  const fitting = new Map<string, readonly Node[]>();
  return {
    ...objects,
    nodes,
    unboundPvs: inOrder([...objects.pvs].filter(isUnbound)),
    storageClasses: inOrder(objects.storageClasses),
    pluginPods: inOrder(objects.pluginPods),
    nodesFor(affinity) {
      const found = fitting.get(affinity) ?? nodesThatFit(affinity, nodes);
      fitting.set(affinity, found);
      return found;
    },
  };
}

/** What a test has found. Whatever it leaves out is taken from the object that was tested. */
export interface Stall {
  /** These take the place of the entry's general words. */
  readonly cause: Partial<Words>;
  /** Undefined when no timestamp shows it. */
  readonly sinceMs: number | undefined;
  /** How long the state may last in a healthy cluster. */
  readonly normalMs: number;
  /** Only its duration makes this a sign of anything, so it is not mentioned before `normalMs` has passed. */
  readonly onlyIfLasting?: boolean;
  readonly claim?: string;
  /** The node where the cause is. */
  readonly nodeName?: string | undefined;
  readonly pods?: readonly PodFacts[];
  readonly error?: string | undefined;
  readonly suspected?: boolean;
  /** Codes that describe it too. */
  readonly consequences?: readonly ("attach-limit" | "zone-mismatch" | "unschedulable")[];
}

export const MINUTE_MS = 60_000;

export function lastEvent(events: readonly EventDetails[], ...reasons: readonly string[]): EventDetails | undefined {
  return events.findLast(({ reason }) => reasons.includes(reason));
}

/** The PV that a claim is bound to. */
export function pvOf(claimKey: string, view: LifecycleView): Pv | undefined {
  const claim = view.claim(claimKey);
  return claim?.bound ? view.pv(claim.volumeName) : undefined;
}

/** The pods that have not started, and cannot without this claim. */
export function waitingFor(claimKey: string, view: LifecycleView): readonly StartingPod[] {
  return view.usersOf(claimKey).filter((pod): pod is StartingPod => pod.startup !== undefined && !pod.started);
}

/** What the scheduler last said of a pod that has no node. */
export function refusalOf(pod: StartingPod, view: LifecycleView): string {
  if (pod.nodeName !== "") return "";
  return pod.startup.unschedulable || (lastEvent(view.eventsOf(pod, "Pod"), "FailedScheduling")?.message ?? "");
}
