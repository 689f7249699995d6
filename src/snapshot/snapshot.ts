import { awsRegionOf } from "../core/evidence/clouds/aws.ts";
import { Cluster } from "../core/facts/cluster.ts";
import { type EventDetails, ownEvents } from "../core/facts/events.ts";
import { timeMs } from "../core/facts/fields.ts";
import { MultiMap } from "../core/facts/multimap.ts";
import type { NodeFacts, ObjectFacts, PodFacts } from "../core/facts/objects.ts";
import type { Address } from "../core/findings/address.ts";
import { inOrder } from "../core/findings/lifecycle/view.ts";
import { namespaceOf } from "../core/findings/text.ts";
import { sha256 } from "../util/sha256.ts";
import type { Collector } from "./collector.ts";
import type { DetailedPod } from "./details.ts";
import { isKnown, type ReadSummary, type SnapshotResource } from "./sink.ts";

/** One look at a cluster: the controller's own index of it, and what was left unread. */
export class Snapshot {
  readonly cluster = new Cluster(sha256);
  readonly objects: Collector;
  readonly readSummary: ReadSummary;
  readonly nowMs: number;
  /** Where the commands of its findings are to act. */
  readonly address: Address;
  /** Every disk that an object names. */
  readonly disks: readonly string[];
  /** By the key of the object that they are about. */
  readonly events = new MultiMap<EventDetails>();
  /** `Killing` events, by node. */
  readonly stops = new MultiMap<EventDetails>();
  /** All of a claim's pods, even those that have ended or have no node. */
  readonly claimUsers = new MultiMap<DetailedPod>();
  /** The claims that name each PV. */
  readonly claimsOfPv = new MultiMap<string>();
  /** Whether mooring, and not Kubernetes' own controller, attaches this cluster's volumes. */
  readonly runsMooring: boolean;
  /** The drivers that have a VolumeAttachment. */
  readonly attachingDrivers: ReadonlySet<string>;
  /** When each node that is not ready became so. */
  readonly unreadySinceMs: readonly number[];

  constructor(objects: Collector, readSummary: ReadSummary, nowMs: number, address: Address = {}) {
    this.objects = objects;
    this.readSummary = readSummary;
    this.nowMs = nowMs;
    // The Nodes know their region better than the environment of whoever runs this.
    const awsRegion = awsRegionOf([...objects.nodes.values()].map(({ machine }) => machine.providerId));
    const context = address.context || readSummary.context;
    this.address = { ...address, context, awsRegion: awsRegion ?? address.awsRegion };
    for (const pod of inOrder(objects.pods.values())) for (const { key } of pod.claims) this.claimUsers.add(key, pod);
    for (const event of objects.events.values()) {
      this.events.add(event.about, event);
      if (event.reason === "Killing" && event.host !== "") this.stops.add(event.host, event);
    }
    this.#inferClaims();
    for (const { key, volumeName } of objects.claims.values()) if (volumeName) this.claimsOfPv.add(volumeName, key);
    this.#index();
    // Reading another disk can show which disk an unexplained VolumeAttachment is for, so those come last.
    const isUnexplained = (disk: string): number => Number(disk.startsWith("volumeattachment/"));
    this.disks = this.cluster.takeTouched().toSorted((one, other) => isUnexplained(one) - isUnexplained(other));
    this.runsMooring = [...objects.attachments.values()].some(({ record }) => record.machine && !record.orphan);
    this.attachingDrivers = new Set([...objects.attachments.values()].map(({ driver }) => driver));
    const unready = [...objects.nodes.values()].filter((node) => !node.ready);
    this.unreadySinceMs = unready.flatMap((node) => timeMs(node.readyChangedAt) ?? []);
  }

  knows(resource: SnapshotResource, namespace?: string): boolean {
    return isKnown(this.readSummary, resource, namespace);
  }

  /** The pod as the collector made it, which is the very object that the cluster's index hands out. */
  pod(facts: PodFacts): DetailedPod {
    return facts as DetailedPod;
  }

  /** Those of this very object, not of an earlier one with its name. Oldest first. */
  eventsOf(object: ObjectFacts, kind = "Pod"): readonly EventDetails[] {
    return ownEvents(this.events.get(object.key), object, kind);
  }

  leaseRenewedMs(nodeName: string): number | undefined {
    return timeMs(this.objects.leases.get(nodeName)?.renewTime);
  }

  /** A bound PV names its claim, which is all that is needed of a claim that was not read. */
  #inferClaims(): void {
    const { claims, pvs } = this.objects;
    for (const { key: volumeName, claimKey: key, claimUid: uid, phase } of pvs.values()) {
      if (phase !== "Bound" || key === "" || claims.has(key)) continue;
      if (this.knows("persistentvolumeclaims", namespaceOf(key))) continue;
      const controllerUid = this.claimUsers.get(key)[0]?.uid ?? "";
      claims.set(key, { key, uid, version: "", bound: true, volumeName, controllerUid });
    }
  }

  #index(): void {
    const { cluster, objects } = this;
    const nodes = inOrder(objects.nodes.values());
    const marksManagedNodes = nodes.some((node) => node.managed);
    for (const node of nodes) {
      // Dumps get trimmed of annotations, and only a controller fills `volumesAttached`.
      const managed = node.managed || node.attached.size > 0 || !marksManagedNodes;
      const facts: NodeFacts = managed === node.managed && !node.ignored ? node : { ...node, managed, ignored: false };
      cluster.setNode(node.key, facts, node.ready ? this.nowMs : 0);
    }
    for (const [name, lease] of objects.leases) {
      // A Ready node counts as heard from: its Lease may have been read well before the newest object was.
      if (!objects.nodes.get(name)?.ready) cluster.setLease(name, lease, timeMs(lease.renewTime) ?? 0);
      cluster.noteLeaseRead(name, { askedMs: this.nowMs, answeredMs: this.nowMs, isDenied: false });
    }
    for (const [key, csiNode] of objects.csiNodes) cluster.setCsiNode(key, csiNode);
    for (const [key, driver] of objects.csiDrivers) cluster.setCsiDriver(key, driver);
    for (const [key, claim] of objects.claims) cluster.setClaim(key, claim);
    for (const pv of inOrder(objects.pvs.values())) cluster.setPv(pv.key, pv);
    for (const attachment of inOrder(objects.attachments.values())) cluster.setAttachment(attachment.key, attachment);
    for (const pod of inOrder(objects.pods.values())) cluster.setPod(pod.key, pod);
  }
}
