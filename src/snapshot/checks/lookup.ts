// One disk's placements as the controller's rules see them, from a single look.

import type { Placement, Policy, ProviderView } from "../../core/attachment/placement.ts";
import { relatePlacements } from "../../core/attachment/relate.ts";
import { type AttachmentState, INITIAL_STATE } from "../../core/attachment/state.ts";
import { type Sighting, unaccountedHolders } from "../../core/evidence/orphans.ts";
import { holderIdsOf, leaseOverdueAt, machineKeyOf, saysOff } from "../../core/evidence/power.ts";
import { coversDriver, type DiskReading } from "../../core/evidence/provider.ts";
import { type Listing, withReading, withSighting } from "../../core/evidence/readings.ts";
import { gather } from "../../core/facts/gather.ts";
import { machinesOf } from "../../core/facts/machines.ts";
import type { PvFacts } from "../../core/facts/objects.ts";
import type { PlacementFacts } from "../../core/facts/placement-facts.ts";
import type { SnapshotView } from "../../core/findings/entry.ts";
import { mayBeSameDisk, type VolumeId } from "../../core/volumes/identity.ts";
import { type Cloud, UNREAD } from "../clouds.ts";
import type { Snapshot } from "../snapshot.ts";
import { assumeTheBest } from "./assume.ts";
import { viewOf } from "./view.ts";

/** A guard that may do nothing: it has no timer of its own, and makes no driver's calls. */
const ONLOOKER: Policy = {
  mode: "guard",
  forceDetachAfterMs: Number.POSITIVE_INFINITY,
  neverForceDetachDrivers: [],
  defaultFsType: "",
  freeOrphans: false,
  danglingAfterMs: 0,
  repairs: [],
  onlyDrivers: undefined,
  selectsNode: undefined,
};
const NO_DRIVERS = new Map<string, never>();

export interface DiskPlacements {
  readonly placements: readonly Placement[];
  readonly pvs: readonly PvFacts[];
}

export class DiskLookup {
  readonly snapshot: Snapshot;
  readonly view: SnapshotView;
  readonly #clouds: readonly Cloud[];
  readonly #machines = new Map<Cloud, ReturnType<typeof machinesOf>>();
  readonly #coversMost = new Map<Cloud, boolean>();

  constructor(snapshot: Snapshot, clouds: readonly Cloud[]) {
    this.snapshot = snapshot;
    this.view = viewOf(snapshot);
    this.#clouds = clouds;
  }

  placementsOf(disk: string): DiskPlacements {
    const { cluster, nowMs } = this.snapshot;
    let facts = gather(cluster, disk);
    const pvs = facts.pvs.map(({ pv }) => pv);
    const named = [...facts.placements.map(({ volume }) => volume), ...pvs.flatMap(({ spec }) => spec?.id ?? [])];
    const cloud = this.#cloudOf(named[0]) ?? this.#clouds[0];
    const sightings = this.#sightings(named, facts.placements);
    const pinned = sightings.map(({ placement }) => placement);
    if (pinned.length > 0) facts = gather(cluster, disk, pinned);
    const placements = assumeTheBest(facts.placements, this.snapshot).map((placement) =>
      this.#withSilence(placement, cloud),
    );
    const states = cloud && this.#states(placements, sightings, cloud);
    const situation = {
      nowMs,
      policy: ONLOOKER,
      drivers: NO_DRIVERS,
      awaitsDriver: false,
      provider: cloud && providerOf(cloud, nowMs),
      surveyedAtMs: undefined,
    };
    return {
      pvs,
      placements: relatePlacements({ placements, pvs: [] }, (key) => states?.get(key) ?? INITIAL_STATE, situation),
    };
  }

  /** What the node's Lease shows. Its time is by the node's own clock, so one from the future shows nothing. */
  kubeletOf(nodeName: string): "heard" | "overdue" | "unknown" {
    const { objects, nowMs } = this.snapshot;
    const lease = objects.leases.get(nodeName);
    const heardMs = this.snapshot.leaseRenewedMs(nodeName);
    if (!lease || heardMs === undefined || heardMs > nowMs + lease.durationMs) return "unknown";
    return nowMs < leaseOverdueAt({ lease, heardMs }, nowMs) ? "heard" : "overdue";
  }

  /** Undefined when no provider was asked about this kind of disk. */
  reading(volume: VolumeId): DiskReading | undefined {
    return this.#cloudOf(volume)?.disk(volume);
  }

  /** Whether a listing's silence about a disk that Kubernetes has attached means anything. */
  trustsOmission(volume: VolumeId): boolean {
    const cloud = this.#cloudOf(volume);
    if (cloud === undefined) return false;
    if (!this.#coversMost.has(cloud)) {
      const volumes = this.snapshot.cluster.volumesOf(volume.driver);
      const found = volumes.filter((one) => cloud.disk(one).state === "found").length;
      this.#coversMost.set(cloud, cloud.mayBeFiltered ? found * 2 >= volumes.length : found > 0);
    }
    return this.#coversMost.get(cloud) === true;
  }

  /** A Node says Ready for most of a minute after its machine has gone off. Its Lease and its provider know sooner. */
  #withSilence(placement: PlacementFacts, cloud: Cloud | undefined): PlacementFacts {
    if (!cloud || !placement.nodeView.node?.ready || this.kubeletOf(placement.nodeName) !== "overdue") return placement;
    const machineKey = machineKeyOf(placement, INITIAL_STATE, cloud.coverage);
    if (machineKey === undefined || !saysOff(cloud.power(machineKey))) return placement;
    return {
      ...placement,
      nodeView: { ...placement.nodeView, heardMs: this.snapshot.leaseRenewedMs(placement.nodeName) },
    };
  }

  #cloudOf(volume: VolumeId | undefined): Cloud | undefined {
    if (volume?.kind !== "csi" || volume.handle === "") return undefined;
    return this.#clouds.find(({ coverage }) => coversDriver(coverage, volume.driver));
  }

  #sightings(named: readonly VolumeId[], placements: readonly PlacementFacts[]): readonly Sighting[] {
    const { snapshot } = this;
    if (this.#clouds.length === 0 || !snapshot.knows("volumeattachments") || !snapshot.knows("nodes")) return [];
    const distinct: VolumeId[] = [];
    for (const volume of named) {
      if (volume.kind === "csi" && !distinct.some((earlier) => mayBeSameDisk(earlier, volume))) distinct.push(volume);
    }
    return distinct.flatMap((volume) => {
      const cloud = this.#cloudOf(volume);
      const reading = cloud?.disk(volume);
      if (!cloud || reading?.state !== "found" || reading.holders.length === 0) return [];
      const machines = this.#machines.get(cloud) ?? machinesOf(snapshot.cluster, volume.driver, cloud.coverage);
      this.#machines.set(cloud, machines);
      return unaccountedHolders(volume, reading.holders, placements, () => machines, holderIdsOf(cloud.coverage));
    });
  }

  #states(
    placements: readonly PlacementFacts[],
    sightings: readonly Sighting[],
    { coverage }: Cloud,
  ): ReadonlyMap<string, AttachmentState> {
    const read = (volume: VolumeId): DiskReading => {
      const reading = this.reading(volume) ?? UNREAD;
      return reading.state === "missing" && !this.trustsOmission(volume) ? UNREAD : reading;
    };
    // The rules act only on readings that agree over time. A report makes do with one, and `ageOf` dates the result.
    const listing: Listing = {
      beganMs: this.snapshot.nowMs,
      endedMs: 0,
      fromCloud: true,
      holderIdOf: holderIdsOf(coverage),
      read,
    };
    return new Map(
      placements.map((placement) => {
        const sighting = sightings.find((one) => one.placement.key === placement.key);
        const orphan = sighting && withSighting(undefined, sighting.holder, sighting.isKnown, listing);
        return [placement.key, { ...INITIAL_STATE, orphan, readings: withReading(undefined, placement, listing) }];
      }),
    );
  }
}

function providerOf(cloud: Cloud, nowMs: number): ProviderView {
  return {
    coverage: cloud.coverage,
    watchingSinceMs: 0,
    power(machineKey) {
      const reading = cloud.power(machineKey);
      return reading && { ...reading, atMs: nowMs, watchedSinceMs: nowMs };
    },
    failoverOpensAt: () => nowMs,
  };
}
