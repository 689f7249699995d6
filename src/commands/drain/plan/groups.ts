import type { Departure, Leaver } from "../await/records.ts";
import { ROLES } from "../watch/pod.ts";

export interface Group {
  readonly leavers: readonly Leaver[];
  readonly volumes: readonly Departure[];
  /** 0 for workloads. A higher rank waits until all below it have gone, with their volumes. */
  readonly rank: number;
}

/** Sets of pods that are joined, directly or through others, by the volumes that `joins` picks. */
export function joined(
  leavers: readonly Leaver[],
  joins: (volume: Departure) => boolean,
): readonly (readonly Leaver[])[] {
  const unplaced = new Set(leavers);
  const sets: Leaver[][] = [];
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

/** Until the last of such pods has left, the replacements of the others cannot start. */
export function inseparable(leavers: readonly Leaver[]): readonly (readonly Leaver[])[] {
  return joined(leavers, ({ isSingleNode }) => isSingleNode);
}

/**
 * In the order of their turns: those that have begun to leave, since their pods are down; then by priority. One whose
 * volume is stuck already comes last, so that it holds up no other.
 */
export function groupsOf(leavers: readonly Leaver[], stuck: ReadonlySet<Departure>): readonly Group[] {
  const keyed = joined(leavers, () => true).map((members) => {
    const volumes = [...new Set(members.flatMap((leaver) => [...leaver.volumes]))];
    const rank = Math.max(...members.map(({ pod }) => ROLES.indexOf(pod.role)));
    const order = [
      rank,
      Number(volumes.some((volume) => stuck.has(volume))),
      Number(!members.some(({ wasLeaving }) => wasLeaving)),
      -Math.max(...members.map(({ pod }) => pod.priority)),
    ];
    return { group: { leavers: members, volumes, rank }, order };
  });
  return keyed
    .sort((one, other) => one.order.map((value, at) => value - (other.order[at] ?? 0)).find(Boolean) ?? 0)
    .map(({ group }) => group);
}
