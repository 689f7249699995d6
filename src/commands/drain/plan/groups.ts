// Groups the pods that share volumes, and orders the groups.

import type { Eviction, TrackedVolume } from "../state.ts";
import { ROLES } from "../watch/objects.ts";

export interface Group {
  readonly evictions: readonly Eviction[];
  readonly volumes: readonly TrackedVolume[];
  /** 0 for workloads. A higher rank waits until all below it have gone, with their volumes. */
  readonly rank: number;
}

/** Sets of pods that are joined, directly or through others, by the volumes that `joins` picks. */
function joined(
  evictions: readonly Eviction[],
  joins: (volume: TrackedVolume) => boolean,
): readonly (readonly Eviction[])[] {
  const unplaced = new Set(evictions);
  const sets: Eviction[][] = [];
  for (const first of unplaced) {
    const members = [first];
    unplaced.delete(first);
    for (const { volumes } of members) {
      for (const { users } of [...volumes].filter(joins))
        members.push(...[...users].filter((user) => unplaced.delete(user)));
    }
    sets.push(members);
  }
  return sets;
}

/** Sets of pods that share a single-node volume. No replacement can start until the whole set has left. */
export function inseparable(evictions: readonly Eviction[]): readonly (readonly Eviction[])[] {
  return joined(evictions, ({ isSingleNode }) => isSingleNode);
}

/**
 * In the order of their turns: those that have begun to leave, since their pods are down; then by priority. One whose
 * volume is stuck already comes last, so that it holds up no other.
 */
export function groupsOf(evictions: readonly Eviction[], stuck: ReadonlySet<TrackedVolume>): readonly Group[] {
  const keyed = joined(evictions, () => true).map((members) => {
    const volumes = [...new Set(members.flatMap((eviction) => [...eviction.volumes]))];
    const rank = Math.max(...members.map(({ pod }) => ROLES.indexOf(pod.role)));
    const order = [
      rank,
      Number(volumes.some((volume) => stuck.has(volume))),
      Number(!members.some(({ wasTerminating }) => wasTerminating)),
      -Math.max(...members.map(({ pod }) => pod.priority)),
    ];
    return { group: { evictions: members, volumes, rank }, order };
  });
  return keyed
    .sort((one, other) => one.order.map((value, at) => value - (other.order[at] ?? 0)).find(Boolean) ?? 0)
    .map(({ group }) => group);
}
