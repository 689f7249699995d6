import type { VolumeId } from "../volumes/identity.ts";
import type { VolumeSpec } from "../volumes/spec.ts";
import type { Comeback } from "./comeback.ts";
import type {
  AttachmentFacts,
  CsiNodeFacts,
  FenceRecord,
  LeaseFacts,
  Machine,
  NodeFacts,
  PodFacts,
  PvFacts,
} from "./objects.ts";

export interface LeaseRead {
  /** However late the answer comes, it shows silence only until then. */
  readonly askedMs: number;
  readonly answeredMs: number;
  readonly isDenied: boolean;
}

export interface Takeover {
  /** When we saw it. */
  readonly atMs: number;
  /** The machine that had the Node before, and its node ID by driver. */
  readonly machine: Machine;
  readonly nodeIds: CsiNodeFacts["nodeIds"];
}

/** A node ID that changed with no new machine to explain it. */
interface FormerNodeId {
  readonly nodeId: string;
  /** When we heard of the change, and the version of the CSINode that brought it. */
  readonly untilMs: number;
  readonly version: string;
}

/** By driver. */
export type FormerNodeIds = ReadonlyMap<string, FormerNodeId>;

/** Everything known under one node name. */
export interface NodeView {
  node?: NodeFacts | undefined;
  /** The version at which we first saw the Node. */
  firstVersion?: string | undefined;
  csiNode?: CsiNodeFacts | undefined;
  /** With each driver's last ID, also after that or the CSINode is removed, unless its Node has passed to another machine. */
  lastCsiNode?: CsiNodeFacts | undefined;
  lease?: LeaseFacts | undefined;
  hasHadLease?: boolean | undefined;
  /** When we first saw the Node, or its Lease as it is now. */
  heardMs?: number | undefined;
  /** When we last saw the Lease change. */
  renewedMs?: number | undefined;
  /** The machine that had the Node when we last saw that. */
  renewedBy?: Machine | undefined;
  /** The Node as it was when we last read its CSINode, if its machine had renewed the Lease by then. */
  identifiedNode?: NodeFacts | undefined;
  /** The Lease that stores what was seen of its fence entry. */
  fenceLease?: LeaseFacts | undefined;
  /** What this process has seen of that entry, and has not stored. */
  unstoredFenceRecord?: FenceRecord | undefined;
  /** The last renewal that we saw was made after this time. */
  renewedAfterMs?: number | undefined;
  /** When the API server itself last showed the Lease or its absence, or would not let us read it. */
  leaseRead?: LeaseRead | undefined;
  /** Reads of the Lease failed after its last renewal, until this time. `Infinity` while none has worked again. */
  unreadUntilMs?: number | undefined;
  /** When we first saw the out-of-service taint that someone else has put on the Node. */
  taintedMs?: number | undefined;
  comeback?: Comeback | undefined;
  /** The last boot that this process saw the Node change to. */
  witnessedBoot?: string | undefined;
  /** The volumes that had a started pod and no entry when that pod ended, during that boot. */
  remountable?: ReadonlySet<string> | undefined;
  /** When we last heard that a pod which had started there was ending. */
  podStoppedMs?: number | undefined;
  /** The last Node of this name to be deleted, from its DELETED event. */
  finalState?: NodeFacts | undefined;
  /** The node IDs that its drivers gave it last, and any that we heard of afterwards. */
  finalNodeIds?: readonly CsiNodeFacts["nodeIds"][] | undefined;
  /** The UIDs of its VolumeAttachments that had never been attached by then. */
  unofferedAtDeletion?: readonly string[] | undefined;
  /** Its kubelet had not been shown to be silent when it went. */
  wasAliveAtDeletion?: boolean | undefined;
  /** We saw this Node object pass to another machine. */
  takeover?: Takeover | undefined;
  formerNodeIds?: FormerNodeIds | undefined;
  /** When the API server itself, not a watch that may lag, last showed this Node or its absence. */
  readAtMs?: number | undefined;
  /** The CSINode and this Node were read together, so they speak of the same machine. */
  csiNodeReadAfter?: NodeFacts | undefined;
}

export interface Source {
  readonly spec: VolumeSpec;
  /** Undefined for an inline volume. */
  readonly pv: PvFacts | undefined;
}

export interface Want extends Source {
  readonly pod: PodFacts;
}

export interface PlacementId {
  readonly key: string;
  readonly volume: VolumeId;
  readonly nodeName: string;
}

/** What the API says of one placement: one disk, under one unique name, on one node. */
export interface PlacementFacts extends PlacementId {
  readonly nodeView: Readonly<NodeView>;
  readonly attachment: AttachmentFacts | undefined;
  /** The pods for which it should be attached. */
  readonly wants: readonly Want[];
  /** Those, and the pods whose claim or PV has gone but which keep a disk that is attached already. */
  readonly pods: readonly PodFacts[];
  readonly source: Source | undefined;
  /** The Secret for its driver's calls, which outlasts the source. */
  readonly secret: string | undefined;
  /** In `volumesAttached`. */
  readonly reported: boolean;
  /** In `volumesInUse`, or mounted by the word of the node's agent. */
  readonly inUse: boolean;
  /** Whether any volume on the node is to be left alone. It looks at them all, so it is asked only when it matters. */
  readonly nodeHasIgnoredVolume: () => boolean;
  /** The PV whose holder annotation names this node. */
  readonly heldThrough: PvFacts | undefined;
}

/** All that is known of one disk. */
export interface VolumeFacts {
  readonly placements: readonly PlacementFacts[];
  readonly pvs: readonly { readonly pv: PvFacts; readonly hasAttachments: boolean }[];
}

/** Node names contain no space, so the first one separates the parts. */
export function placementKey(nodeName: string, uniqueName: string): string {
  return `${nodeName} ${uniqueName}`;
}
