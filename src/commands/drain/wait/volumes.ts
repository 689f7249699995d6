import { accessOf, admitsOnlyReaders } from "../../../core/attachment/writers.ts";
import { heldOn } from "../../../core/evidence/on-node.ts";
import { MultiMap } from "../../../core/facts/multimap.ts";
import type { PlacementFacts } from "../../../core/facts/placement-facts.ts";
import { needsItsVolumes } from "../../../core/facts/wants.ts";
import { namespaceOf } from "../../../core/findings/text.ts";
import { mayBeSameDisk, type VolumeId } from "../../../core/volumes/identity.ts";
import { isSingleNode, type VolumeSpec } from "../../../core/volumes/spec.ts";
import type { DrainContext } from "../context.ts";
import type { NodePods } from "../plan/pods.ts";
import { type Eviction, needsVolumes, type TrackedVolume } from "../state.ts";
import type { Pod } from "../watch/objects.ts";

interface Use {
  readonly volume: VolumeId;
  readonly spec: VolumeSpec | undefined;
  readonly isEphemeral: boolean;
}

/** The volumes that a node has or that its pods use. One stays listed after its claim or its PV has gone. */
export class NodeVolumes {
  readonly volumes: TrackedVolume[] = [];
  readonly #context: DrainContext;
  readonly #byDisk = new MultiMap<TrackedVolume>();

  constructor(context: DrainContext) {
    this.#context = context;
  }

  /** `isMachineOff` says that the kubelet is gone though its Node may still look ready. */
  update(nodePods: NodePods, isMachineOff: boolean): void {
    const { cache, nodeName, clock } = this.#context;
    cache.cluster.takeTouched();
    const held = heldOn(cache.cluster, nodeName, cache.nodes.get(nodeName)?.ready === true && !isMachineOff);
    for (const tracked of this.volumes) Object.assign(tracked, { records: [], keptBy: [] });
    for (const placement of held) {
      const tracked = this.entryFor(placement.volume);
      tracked.records = [...tracked.records, placement];
      tracked.wasHeld = true;
      tracked.isSingleNode ||= placement.source !== undefined && isSingleNode(placement.source.spec);
      tracked.isSingleNode ||= admitsOnlyReaders(placement) && accessOf(placement) === "writes";
    }
    for (const eviction of nodePods.evictions) {
      for (const use of eviction.state === "gone" ? [] : this.#usesOf(eviction.pod, held)) this.#link(eviction, use);
    }
    for (const pod of nodePods.staying.filter(({ storage }) => storage && needsItsVolumes(storage))) {
      for (const tracked of new Set(this.#usesOf(pod, held).map(({ volume }) => this.entryFor(volume)))) {
        tracked.keptBy = [...tracked.keptBy, pod];
      }
    }
    for (const tracked of this.volumes) {
      const isClear =
        tracked.records.length === 0 && tracked.keptBy.length === 0 && ![...tracked.users].some(needsVolumes);
      tracked.clearSinceMs = isClear ? (tracked.clearSinceMs ?? clock.monotonicMs()) : undefined;
      const [pv] = cache.cluster.pvsByDisk
        .get(tracked.volume.disk)
        .filter(({ spec }) => spec && mayBeSameDisk(spec.id, tracked.volume));
      tracked.pv ??= pv && cache.pvs.get(pv.key);
      // The pods that use the volume, on any node, are in its claim's namespace.
      cache.followNamespace(namespaceOf(tracked.pv?.claimKey ?? ""));
    }
  }

  /** Finds or adds the entry, which all spellings of a disk share. */
  entryFor(volume: VolumeId): TrackedVolume {
    const known = this.#byDisk.get(volume.disk).find((tracked) => mayBeSameDisk(tracked.volume, volume));
    if (known) return known;
    const tracked: TrackedVolume = {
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
    this.volumes.push(tracked);
    this.#byDisk.add(volume.disk, tracked);
    return tracked;
  }

  #link(eviction: Eviction, { volume, spec, isEphemeral }: Use): void {
    const tracked = this.entryFor(volume);
    tracked.users.add(eviction);
    tracked.isEphemeral ||= isEphemeral;
    tracked.isSingleNode ||= spec !== undefined && isSingleNode(spec);
    eviction.volumes.add(tracked);
  }

  /** The disks that the pod asks for, and those that it keeps although its claim no longer leads to them. */
  #usesOf({ storage, uid }: Pod, held: readonly PlacementFacts[]): readonly Use[] {
    if (!storage) return [];
    const { cluster } = this.#context.cache;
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
