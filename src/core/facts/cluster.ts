import { hasRenewedLease, isKubeletAlive, isLeaseRecent } from "../evidence/heartbeat.ts";
import { isOtherHardware, isSameRegistration } from "../evidence/machine.ts";
import { detachCutsOff } from "../volumes/cut-off.ts";
import { diskDriverOf, parseUniqueName, type VolumeId } from "../volumes/identity.ts";
import type { Sha256 } from "../volumes/names.ts";
import { AttachmentIndex } from "./attachment-index.ts";
import { isReadyAnew, nextComeback } from "./comeback.ts";
import { nodeOfFenceLease } from "./fence-record.ts";
import { MultiMap } from "./multimap.ts";
import type {
  AttachmentFacts,
  ClaimFacts,
  CsiDriverFacts,
  CsiNodeFacts,
  FenceRecord,
  LeaseFacts,
  NodeFacts,
  PodClaim,
  PodFacts,
  PvFacts,
} from "./objects.ts";
import { type LeaseRead, type NodeView, placementKey } from "./placement-facts.ts";
import { takeoverFrom, withFormerNodeIds } from "./takeover.ts";
import { isBoundFor, needsItsVolumes } from "./wants.ts";

const EMPTY_VIEW: Readonly<NodeView> = Object.freeze({});
/** Each is some tens of milliseconds of work. */
const NODES_AT_ONCE = 50;
const ATTACHMENTS_AT_ONCE = 500;
const MENTIONS_AT_ONCE = 5_000;

/** The facts of one cluster, indexed by disk. Each change notes the disks that it touches, and no others. */
export class Cluster {
  readonly #touchedDisks = new Set<string>();
  readonly #touchedNodes = new Set<string>();
  readonly #pods = new Map<string, PodFacts>();
  readonly #claims = new Map<string, ClaimFacts>();
  readonly #pvs = new Map<string, PvFacts>();
  readonly #nodeViews = new Map<string, NodeView>();
  readonly #attachless = new Set<string>();
  readonly #pvsByHolder = new MultiMap<PvFacts>();
  readonly attachments: AttachmentIndex;
  readonly podsByClaim = new MultiMap<PodFacts>();
  readonly podsByInlineDisk = new MultiMap<PodFacts>();
  readonly podsByNode = new MultiMap<PodFacts>();
  readonly pvsByDisk = new MultiMap<PvFacts>();
  /** The Node status entries that name each disk. */
  readonly entriesByDisk = new MultiMap<string>();
  /** The same for volumes that a Node has in use with no entry, where a detach would have cut nobody off. */
  readonly mountsByDisk = new MultiMap<string>();

  constructor(sha256: Sha256) {
    this.attachments = new AttachmentIndex(sha256, (disk) => this.#touchedDisks.add(disk));
  }

  claim(key: string): ClaimFacts | undefined {
    return this.#claims.get(key);
  }

  pv(name: string): PvFacts | undefined {
    return this.#pvs.get(name);
  }

  pvs(): Iterable<PvFacts> {
    return this.#pvs.values();
  }

  /** How many volumes of a driver the node has, and how many it may have. */
  slots(nodeName: string, driver: string): { readonly used: number; readonly limit: number } {
    const used = this.attachments.onNode(nodeName).filter(({ facts }) => facts.driver === driver).length;
    return { used, limit: this.nodeView(nodeName).csiNode?.limits?.get(driver) ?? Number.POSITIVE_INFINITY };
  }

  nodeView(nodeName: string): Readonly<NodeView> {
    return this.#nodeViews.get(nodeName) ?? EMPTY_VIEW;
  }

  nodes(): readonly NodeFacts[] {
    return [...this.#nodeViews.values()].flatMap(({ node }) => node ?? []);
  }

  /** Every spelling under which a PV, a pod, a VolumeAttachment or a Node names one of the driver's disks. */
  volumesOf(driver: string): readonly VolumeId[] {
    return [...this.volumesInShares(driver)].flat();
  }

  /** The same in shares that each take little time. The facts may change between two shares. */
  *volumesInShares(driver: string): Iterable<readonly VolumeId[]> {
    const seen = new Set<string>();
    let share: VolumeId[] = [];
    let count = 0;
    for (const mention of this.#mentions()) {
      if (++count % MENTIONS_AT_ONCE === 0) {
        yield share;
        share = [];
      }
      if (mention === undefined || seen.has(typeof mention === "string" ? mention : mention.uniqueName)) continue;
      const volume = typeof mention === "string" ? parseUniqueName(mention) : mention;
      if (volume?.kind !== "csi" || diskDriverOf(volume.driver) !== diskDriverOf(driver) || volume.handle === "")
        continue;
      seen.add(volume.uniqueName);
      share.push(volume);
    }
    yield share;
  }

  /** A Node has only a volume's unique name. */
  *#mentions(): Iterable<VolumeId | string | undefined> {
    for (const pv of this.#pvs.values()) yield pv.spec?.id;
    for (const disk of this.podsByInlineDisk.keys()) {
      for (const pod of this.podsByInlineDisk.get(disk)) for (const { id } of pod.inline) yield id;
    }
    for (const { volume } of this.attachments.all()) yield volume;
    for (const node of this.nodes()) yield* node.attached.keys();
  }

  /** The volumes whose PV names the node as its holder. */
  heldThroughPvs(nodeName: string): readonly VolumeId[] {
    return this.#pvsByHolder.get(nodeName).flatMap(({ spec }) => spec?.id ?? []);
  }

  /** A driver with no CSIDriver object attaches. */
  attachRequired(driver: string): boolean {
    return !this.#attachless.has(driver);
  }

  boundPv(pod: PodFacts, use: PodClaim): PvFacts | undefined {
    const claim = this.#claims.get(use.key);
    const pv = claim && this.#pvs.get(claim.volumeName);
    return claim && pv && isBoundFor(pod, use, claim, pv) ? pv : undefined;
  }

  setPod(key: string, facts: PodFacts | undefined, nowMs?: number): void {
    const before = this.#pods.get(key);
    const pod = facts && needsItsVolumes(facts) ? facts : undefined;
    if (before && pod && isUnchanged(before, pod)) return;
    const hasStopped = before?.started && !before.deleting && (pod?.uid !== before.uid || pod.deleting);
    if (hasStopped && this.hasVolumesOn(before.nodeName)) this.#noteStop(before, nowMs);
    if (before) this.#linkPod(before, false);
    if (pod) this.#linkPod(pod, true);
    put(this.#pods, key, pod);
    if (before && !pod) this.#prune(before.nodeName);
  }

  /** A reboot and the end of a pod that outlived it can both be heard of before any decision sees that pod. */
  #noteStop(pod: PodFacts, nowMs: number | undefined): void {
    const nodeView = this.#nodeView(pod.nodeName);
    const { node, witnessedBoot } = nodeView;
    nodeView.podStoppedMs = nowMs;
    if (!node || witnessedBoot !== node.bootId) return;
    for (const spec of [...pod.inline, ...pod.claims.map((use) => this.boundPv(pod, use)?.spec)]) {
      if (spec && this.attachRequired(spec.id.driver) && !node.attached.has(spec.id.uniqueName))
        nodeView.remountable = new Set(nodeView.remountable).add(spec.id.uniqueName);
    }
  }

  setClaim(key: string, claim: ClaimFacts | undefined): void {
    this.#touchUsersOf(key);
    put(this.#claims, key, claim);
    this.#touchUsersOf(key);
  }

  setPv(name: string, pv: PvFacts | undefined): void {
    const before = this.#pvs.get(name);
    if (before) this.#linkPv(before, false);
    put(this.#pvs, name, pv);
    if (pv) this.#linkPv(pv, true);
    this.attachments.revisit(this.attachments.ofPv(name));
  }

  setAttachment(name: string, attachment: AttachmentFacts | undefined): void {
    const before = this.attachments.named(name)?.facts;
    this.attachments.set(name, attachment);
    if (attachment?.nodeId !== undefined && attachment.nodeId !== before?.nodeId)
      this.#doubtCsiNode(attachment.nodeName, attachment.nodeId);
    if (before === undefined || attachment !== undefined) return;
    const pvDisk = before.pvName === undefined ? undefined : this.#pvs.get(before.pvName)?.spec?.id.disk;
    if (pvDisk !== undefined) this.#touchedDisks.add(pvDisk);
    this.#prune(before.nodeName);
  }

  /** An attacher that has saved a node ID which we have not seen may have read a newer CSINode. */
  #doubtCsiNode(nodeName: string, savedId: string): void {
    const nodeView = this.#nodeViews.get(nodeName);
    if (nodeView?.csiNode && ![...nodeView.csiNode.nodeIds.values()].includes(savedId))
      nodeView.csiNodeReadAfter = undefined;
  }

  setNode(name: string, node: NodeFacts | undefined, nowMs?: number): void {
    const nodeView = this.#nodeView(name);
    const before = nodeView.node;
    if (before && before.uid !== node?.uid) nodeView.wasAliveAtDeletion = isKubeletAlive({ nodeView });
    nodeView.node = node;
    if (before?.uid !== node?.uid) nodeView.firstVersion = node?.version;
    if (!node || before?.uid !== node.uid) nodeView.takeover = undefined;
    else if (nowMs !== undefined && isOtherHardware(before.machine, node.machine)) {
      nodeView.takeover = takeoverFrom(before.machine, nodeView, nowMs);
      nodeView.formerNodeIds = undefined;
    }
    if (nodeView.takeover) nodeView.lastCsiNode = undefined;
    // The final state must be that of the last Node deleted. If we missed that event, we drop the earlier one.
    if (before && before.uid !== node?.uid) nodeView.finalState = undefined;
    if (node && !(before && isSameRegistration(before.machine, node.machine))) nodeView.heardMs = nowMs;
    nodeView.taintedMs = node?.outOfService ? (nodeView.taintedMs ?? nowMs) : undefined;
    const last = before ?? nodeView.finalState;
    // The pods' watch may be ahead. A pod that outlived a new Node's registration may have mounted again, unlisted.
    const isHeardLate = node && last?.uid !== node.uid && (nodeView.podStoppedMs ?? -1) >= node.createdMs;
    if (node && last && last.bootId !== node.bootId && !isHeardLate) {
      nodeView.witnessedBoot = node.bootId;
      nodeView.remountable = undefined;
    }
    if (node && nowMs !== undefined) nodeView.comeback = nextComeback(nodeView.comeback, before, node, nowMs);
    // Only its kubelet makes a Node Ready, and may do so some seconds before it renews its Lease.
    if (node && before && isReadyAnew(before, node)) nodeView.heardMs = nowMs ?? nodeView.heardMs;
    if (!before || !node || !hasSameStanding(before, node)) this.#touchedNodes.add(name);
    for (const [one, other] of [
      [before, node],
      [node, before],
    ]) {
      for (const entry of one?.attached.keys() ?? []) if (!other?.attached.has(entry)) this.#linkEntry(name, entry);
      for (const entry of one?.listedInUse ?? []) if (!other?.listedInUse.has(entry)) this.#linkEntry(name, entry);
      for (const entry of one?.mounts?.mounted ?? []) if (!other?.inUse.has(entry)) this.#linkEntry(name, entry);
    }
    this.#prune(name);
  }

  setFinalState(node: NodeFacts): void {
    const nodeView = this.#nodeView(node.key);
    nodeView.finalState = node;
    const csiNode = nodeView.csiNode ?? nodeView.lastCsiNode;
    nodeView.finalNodeIds = csiNode && (csiNode.nodeUid || node.uid) === node.uid ? [csiNode.nodeIds] : [];
    nodeView.unofferedAtDeletion = this.attachments
      .onNode(node.key)
      .flatMap(({ facts }) => (facts.attached || facts.record.offered ? [] : facts.uid));
    this.#touchedNodes.add(node.key);
    this.#prune(node.key);
  }

  /** Touches no disk: a renewal is news only when it is late, which takes a clock to notice. */
  setLease(nodeName: string, lease: LeaseFacts | undefined, nowMs: number): void {
    const fenced = nodeOfFenceLease(nodeName);
    if (fenced !== undefined) {
      this.#setFenceFacts(fenced, { fenceLease: lease });
      return;
    }
    const nodeView = this.#nodeView(nodeName);
    if (lease && lease.renewTime !== nodeView.lease?.renewTime) {
      if (nodeView.lease) {
        nodeView.renewedMs = nowMs;
        nodeView.renewedBy = nodeView.node?.machine ?? nodeView.renewedBy;
        nodeView.renewedAfterMs = Math.max(
          nodeView.heardMs ?? 0,
          nodeView.leaseRead?.isDenied ? 0 : (nodeView.leaseRead?.askedMs ?? 0),
        );
      }
      nodeView.heardMs = nowMs;
      nodeView.unreadUntilMs = undefined;
    }
    nodeView.lease = lease;
    nodeView.hasHadLease ||= lease !== undefined;
    this.#prune(nodeName);
  }

  setUnstoredFenceRecord(nodeName: string, record: FenceRecord | undefined): void {
    this.#setFenceFacts(nodeName, { unstoredFenceRecord: record });
  }

  #setFenceFacts(nodeName: string, facts: Pick<NodeView, "fenceLease" | "unstoredFenceRecord">): void {
    Object.assign(this.#nodeView(nodeName), facts);
    this.#touchedNodes.add(nodeName);
    this.#prune(nodeName);
  }

  nodesWithFenceRecords(): readonly string[] {
    return [...this.#nodeViews].flatMap(([name, nodeView]) =>
      nodeView.fenceLease || nodeView.unstoredFenceRecord ? name : [],
    );
  }

  /** Whether a VolumeAttachment or a PV's holder names the node. */
  hasVolumesOn(nodeName: string): boolean {
    return this.attachments.onNode(nodeName).length > 0 || this.#pvsByHolder.get(nodeName).length > 0;
  }

  touchNode(name: string): void {
    this.#touchedNodes.add(name);
  }

  setCsiNode(name: string, csiNode: CsiNodeFacts | undefined, nowMs?: number): void {
    const nodeView = this.#nodeView(name);
    if (csiNode && nowMs !== undefined) nodeView.formerNodeIds = withFormerNodeIds(nodeView, csiNode, nowMs);
    nodeView.csiNode = csiNode;
    // Its watch may be behind the one that showed the Node's deletion.
    if (csiNode && csiNode.nodeUid === nodeView.finalState?.uid)
      nodeView.finalNodeIds = [...(nodeView.finalNodeIds ?? []), csiNode.nodeIds];
    if (csiNode && !nodeView.takeover) nodeView.lastCsiNode = withEarlierIds(csiNode, nodeView.lastCsiNode);
    nodeView.csiNodeReadAfter = undefined;
    this.#touchedNodes.add(name);
    this.#prune(name);
  }

  setCsiDriver(name: string, driver: CsiDriverFacts | undefined): void {
    if ((driver?.attachRequired ?? true) === this.attachRequired(name)) return;
    if (!this.#attachless.delete(name)) this.#attachless.add(name);
    this.touchEverything();
  }

  /** With no time, the last read has proved to be out of date. */
  noteNodeRead(name: string, atMs: number | undefined): void {
    this.#nodeView(name).readAtMs = atMs;
    this.#prune(name);
  }

  /** Undefined is a failed read. So is a denial that follows an answer, since a starting API server denies everyone. */
  noteLeaseRead(nodeName: string, read: LeaseRead | undefined): void {
    const nodeView = this.#nodeView(nodeName);
    if (read && (!read.isDenied || nodeView.leaseRead?.isDenied !== false)) {
      nodeView.leaseRead = read;
      nodeView.unreadUntilMs &&= Math.min(nodeView.unreadUntilMs, read.askedMs);
    } else if (isLeaseRecent(nodeView)) nodeView.unreadUntilMs = Number.POSITIVE_INFINITY;
    this.#prune(nodeName);
  }

  noteCsiNodeRead(after: NodeFacts): void {
    const nodeView = this.#nodeView(after.key);
    nodeView.csiNodeReadAfter = after;
    if (hasRenewedLease(nodeView, after)) nodeView.identifiedNode = after;
    this.#prune(after.key);
  }

  /** For the rare change that can affect any volume, such as a driver arriving. */
  touchEverything(): void {
    for (const name of this.#nodeViews.keys()) this.#touchedNodes.add(name);
    for (const { volume } of this.attachments.all()) this.#touchedDisks.add(volume.disk);
    for (const { spec } of this.#pvs.values()) if (spec) this.#touchedDisks.add(spec.id.disk);
  }

  /** Whether `takeTouched` would take long, as it does after the first lists of a large cluster. */
  get isBehind(): boolean {
    return this.#touchedNodes.size > NODES_AT_ONCE || this.attachments.awaitingIdentity > ATTACHMENTS_AT_ONCE;
  }

  /** Does a share of that work ahead of time. Gives false, and does nothing, once the rest is little. */
  catchUp(): boolean {
    if (!this.isBehind) return false;
    this.#settle(NODES_AT_ONCE, ATTACHMENTS_AT_ONCE);
    return true;
  }

  /** The disks touched since the last call. Call it before reading any disk's facts. */
  takeTouched(): readonly string[] {
    this.#settle(Number.POSITIVE_INFINITY, Number.POSITIVE_INFINITY);
    const touched = [...this.#touchedDisks];
    this.#touchedDisks.clear();
    return touched;
  }

  #settle(nodes: number, attachments: number): void {
    let left = nodes;
    for (const name of this.#touchedNodes) {
      if (left-- === 0) break;
      this.#touchDisksOn(name);
      this.#touchedNodes.delete(name);
    }
    this.attachments.identify(
      (name) => this.#pvs.get(name),
      (name) => this.nodeView(name).node,
      attachments,
    );
  }

  #nodeView(name: string): NodeView {
    const nodeView = this.#nodeViews.get(name) ?? {};
    this.#nodeViews.set(name, nodeView);
    return nodeView;
  }

  #prune(name: string): void {
    const nodeView = this.#nodeViews.get(name);
    if (!nodeView || this.hasVolumesOn(name)) return;
    // A record that was asked for on a pod's behalf may land after its Node has gone.
    if (nodeView.finalState && !nodeView.node && this.podsByNode.get(name).length > 0) return;
    nodeView.finalState = undefined;
    const hasFenceRecord = nodeView.fenceLease || nodeView.unstoredFenceRecord;
    // Nothing may ever tell us that a Lease which we read by itself has gone.
    const hasWatchedLease = nodeView.lease && !nodeView.leaseRead;
    if (!nodeView.node && !nodeView.csiNode && !hasWatchedLease && !hasFenceRecord) this.#nodeViews.delete(name);
  }

  #linkPod(pod: PodFacts, present: boolean): void {
    this.podsByNode.set(pod.nodeName, pod, present);
    for (const use of pod.claims) this.podsByClaim.set(use.key, pod, present);
    for (const { id } of pod.inline) this.podsByInlineDisk.set(id.disk, pod, present);
    this.#touchVolumesOf(pod);
  }

  #linkPv(pv: PvFacts, present: boolean): void {
    this.#touchUsersOf(pv.claimKey);
    if (pv.holder) this.#pvsByHolder.set(pv.holder.nodeName, pv, present);
    if (!pv.spec) return;
    this.pvsByDisk.set(pv.spec.id.disk, pv, present);
    this.#touchedDisks.add(pv.spec.id.disk);
  }

  #linkEntry(nodeName: string, uniqueName: string): void {
    const volume = parseUniqueName(uniqueName);
    if (volume === undefined) return;
    const { node } = this.nodeView(nodeName);
    // An old kubelet may mount under a legacy name with no controller having listed it.
    const holds = node?.attached.has(uniqueName) || (volume.kind === "legacy" && node?.inUse.has(uniqueName));
    this.entriesByDisk.set(volume.disk, placementKey(nodeName, uniqueName), holds === true);
    const isUnrecorded = !holds && node?.inUse.has(uniqueName) === true && !detachCutsOff(volume);
    this.mountsByDisk.set(volume.disk, placementKey(nodeName, uniqueName), isUnrecorded);
    this.#touchedDisks.add(volume.disk);
  }

  #touchUsersOf(claimKey: string): void {
    for (const pod of this.podsByClaim.get(claimKey)) this.#touchVolumesOf(pod);
  }

  #touchVolumesOf(pod: PodFacts, alsoItsNode = true): void {
    for (const { id } of pod.inline) this.#touchedDisks.add(id.disk);
    for (const use of pod.claims) {
      const pv = this.boundPv(pod, use);
      if (pv?.spec) this.#touchedDisks.add(pv.spec.id.disk);
      // A claim that does not resolve may still keep one of the node's attachments.
      if (!pv && alsoItsNode) this.#touchedNodes.add(pod.nodeName);
    }
  }

  #touchDisksOn(nodeName: string): void {
    for (const pod of this.podsByNode.get(nodeName)) this.#touchVolumesOf(pod, false);
    const { attached, inUse } = this.nodeView(nodeName).node ?? {};
    for (const entry of attached?.keys() ?? []) this.#linkEntry(nodeName, entry);
    for (const entry of inUse ?? []) if (!attached?.has(entry)) this.#linkEntry(nodeName, entry);
    for (const { spec } of this.#pvsByHolder.get(nodeName)) if (spec) this.#touchedDisks.add(spec.id.disk);
    this.attachments.revisit(this.attachments.onNode(nodeName));
  }
}

/** Most of a pod's updates change nothing that we read. */
function isUnchanged(one: PodFacts, other: PodFacts): boolean {
  return (["uid", "running", "started", "deleting", "forceDeleted", "toleratesOutOfService"] as const).every(
    (field) => one[field] === other[field],
  );
}

function hasSameStanding(one: NodeFacts, other: NodeFacts): boolean {
  return (
    isSameRegistration(one.machine, other.machine) &&
    one.bootId === other.bootId &&
    one.kubelet.id === other.kubelet.id &&
    one.kubelet.isMarked === other.kubelet.isMarked &&
    one.kubelet.hasOurSpelling === other.kubelet.hasOurSpelling &&
    (one.mounts === other.mounts || JSON.stringify(one.mounts) === JSON.stringify(other.mounts)) &&
    one.ready === other.ready &&
    one.isUnreachable === other.isUnreachable &&
    one.readyChangedAt === other.readyChangedAt &&
    one.outOfService === other.outOfService &&
    one.ownTaint === other.ownTaint &&
    one.holdSlot === other.holdSlot &&
    one.selected === other.selected &&
    one.managed === other.managed &&
    one.ignored === other.ignored
  );
}

function put<Value>(map: Map<string, Value>, key: string, value: Value | undefined): void {
  if (value === undefined) map.delete(key);
  else map.set(key, value);
}

function withEarlierIds(csiNode: CsiNodeFacts, earlier: CsiNodeFacts | undefined): CsiNodeFacts {
  if (!earlier || earlier.nodeUid !== csiNode.nodeUid) return csiNode;
  return { ...csiNode, nodeIds: new Map([...earlier.nodeIds, ...csiNode.nodeIds]) };
}
