import { accessOf, admitsOnlyReaders } from "../../../core/attachment/writers.ts";
import { heldOn } from "../../../core/evidence/on-node.ts";
import { MultiMap } from "../../../core/facts/multimap.ts";
import type { PlacementFacts } from "../../../core/facts/placement-facts.ts";
import { needsItsVolumes } from "../../../core/facts/wants.ts";
import { mayBeSameDisk, type VolumeId } from "../../../core/volumes/identity.ts";
import { isSingleNode, type VolumeSpec } from "../../../core/volumes/spec.ts";
import { namespaceOf } from "../../../snapshot/snapshot.ts";
import type { Context } from "../context.ts";
import type { Roster } from "../evict/roster.ts";
import type { Pod } from "../watch/pod.ts";
import { type Departure, isOffNode, type Leaver } from "./records.ts";

interface Use {
  readonly volume: VolumeId;
  readonly spec: VolumeSpec | undefined;
  readonly isEphemeral: boolean;
}

/** The volumes that a node has or that its pods use. One stays listed after its claim or its PV has gone. */
export class Manifest {
  readonly departures: Departure[] = [];
  readonly #context: Context;
  readonly #byDisk = new MultiMap<Departure>();

  constructor(context: Context) {
    this.#context = context;
  }

  /** `isMachineOff` says that the kubelet is gone though its Node may still look ready. */
  update(roster: Roster, isMachineOff: boolean): void {
    const { view, nodeName, clock } = this.#context;
    view.cluster.takeTouched();
    const held = heldOn(view.cluster, nodeName, view.nodes.get(nodeName)?.ready === true && !isMachineOff);
    for (const departure of this.departures) Object.assign(departure, { records: [], keptBy: [] });
    for (const placement of held) {
      const departure = this.entryFor(placement.volume);
      departure.records = [...departure.records, placement];
      departure.wasHeld = true;
      departure.isSingleNode ||= placement.source !== undefined && isSingleNode(placement.source.spec);
      departure.isSingleNode ||= admitsOnlyReaders(placement) && accessOf(placement) === "writes";
    }
    for (const leaver of roster.leavers) {
      for (const use of leaver.state === "gone" ? [] : this.#usesOf(leaver.pod, held)) this.#link(leaver, use);
    }
    for (const pod of roster.staying.filter(({ storage }) => storage && needsItsVolumes(storage))) {
      for (const departure of new Set(this.#usesOf(pod, held).map(({ volume }) => this.entryFor(volume)))) {
        departure.keptBy = [...departure.keptBy, pod];
      }
    }
    for (const departure of this.departures) {
      const isClear =
        departure.records.length === 0 && departure.keptBy.length === 0 && ![...departure.users].some(needsIt);
      departure.clearSinceMs = isClear ? (departure.clearSinceMs ?? clock.monotonicMs()) : undefined;
      const [pv] = view.cluster.pvsByDisk
        .get(departure.volume.disk)
        .filter(({ spec }) => spec && mayBeSameDisk(spec.id, departure.volume));
      departure.pv ??= pv && view.pvs.get(pv.key);
      // Whoever has it, or waits for it, is in that namespace.
      view.followNamespace(namespaceOf(departure.pv?.claimKey ?? ""));
    }
  }

  /** The one entry for all spellings of the disk. */
  entryFor(volume: VolumeId): Departure {
    const known = this.#byDisk.get(volume.disk).find((departure) => mayBeSameDisk(departure.volume, volume));
    if (known) return known;
    const departure: Departure = {
      volume,
      pv: undefined,
      users: new Set(),
      isSingleNode: false,
      isEphemeral: false,
      records: [],
      wasHeld: false,
      keptBy: [],
      clearSinceMs: undefined,
      hasLeft: false,
    };
    this.departures.push(departure);
    this.#byDisk.add(volume.disk, departure);
    return departure;
  }

  #link(leaver: Leaver, { volume, spec, isEphemeral }: Use): void {
    const departure = this.entryFor(volume);
    departure.users.add(leaver);
    departure.isEphemeral ||= isEphemeral;
    departure.isSingleNode ||= spec !== undefined && isSingleNode(spec);
    leaver.volumes.add(departure);
  }

  /** The disks that the pod asks for, and those that it keeps although its claim no longer leads to them. */
  #usesOf({ storage, uid }: Pod, held: readonly PlacementFacts[]): readonly Use[] {
    if (!storage) return [];
    const { cluster } = this.#context.view;
    const asked = [
      ...storage.inline.map((spec) => ({ spec, isEphemeral: false })),
      ...storage.claims.map((use) => ({ spec: cluster.boundPv(storage, use)?.spec, isEphemeral: use.ephemeral })),
    ].flatMap(({ spec, isEphemeral }) =>
      spec && (spec.id.kind !== "csi" || cluster.attachRequired(spec.id.driver))
        ? { volume: spec.id, spec, isEphemeral }
        : [],
    );
    const kept = held.filter(({ pods }) => pods.some((pod) => pod.uid === uid));
    return [...asked, ...kept.map(({ volume }) => ({ volume, spec: undefined, isEphemeral: false }))];
  }
}

/** While a pod needs a volume, a controller may attach it at any moment. */
export function needsIt(leaver: Leaver): boolean {
  return !isOffNode(leaver) && leaver.pod.storage !== undefined && needsItsVolumes(leaver.pod.storage);
}
