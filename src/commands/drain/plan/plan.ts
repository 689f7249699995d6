// What can be checked before anything is evicted.
import type { ReportedFinding } from "../../../snapshot/checks/report.ts";
import type { NodeEvent } from "../api.ts";
import type { DrainContext } from "../context.ts";
import type { Eviction, TrackedVolume } from "../state.ts";
import { describeVolume } from "../wait/progress.ts";
import { lastingVolumes, whyNotReturning } from "../wait/replacements.ts";
import { hopelessBudgets } from "./budgets.ts";
import { Destinations } from "./destinations.ts";
import { type Group, inseparable } from "./groups.ts";

const keysOf = (evictions: readonly Eviction[]): readonly string[] => evictions.map(({ pod }) => pod.key);

export function budgetWarnings({ request, cache }: DrainContext, evictions: readonly Eviction[]): readonly string[] {
  if (request.disableEviction || request.waitOnly) return [];
  const budgets = cache.budgets.all();
  const sets = inseparable(evictions).map((set) => set.map(({ pod }) => pod));
  return sets.flatMap((pods) => hopelessBudgets(pods, budgets));
}

export function planWarnings(
  { cache, allNodes, request }: DrainContext,
  groups: readonly Group[],
  stuck: ReadonlyMap<TrackedVolume, ReportedFinding>,
): readonly string[] {
  const warnings = [...stuck].map(
    ([{ volume }, { code, summary }]) => `${volume.uniqueName} is stuck already (${code}): ${summary}`,
  );
  if (request.waitOnly) return warnings;
  const destinations = new Destinations(cache, allNodes);
  for (const set of groups.flatMap(({ evictions }) =>
    inseparable(evictions.filter(({ volumes }) => volumes.size > 0)),
  )) {
    const returning = set.filter((eviction) => whyNotReturning(eviction) === undefined);
    for (const eviction of set.filter((one) => !returning.includes(one))) {
      warnings.push(`${eviction.pod.key} will not come back: ${whyNotReturning(eviction)}`);
    }
    const volumes = [...new Set(returning.flatMap(lastingVolumes))];
    const problem = volumes.length > 0 ? destinations.reserve(volumes) : undefined;
    if (problem)
      warnings.push(`${keysOf(returning).join(", ")} will have nowhere to go unless a node is added: ${problem}`);
  }
  return warnings;
}

export function planEvent(groups: readonly Group[], volumes: readonly TrackedVolume[]): NodeEvent {
  const podsOf = (some: readonly Group[]): readonly string[] =>
    some.flatMap(({ evictions }) => keysOf(evictions.filter(({ state }) => state !== "skipped")));
  const first = groups.filter(({ rank }) => rank === 0);
  return {
    type: "plan",
    atOnce: podsOf(first.filter(({ volumes }) => volumes.length === 0)),
    groups: first
      .filter(({ volumes }) => volumes.length > 0)
      .map(({ evictions, volumes }) => ({
        pods: keysOf(evictions),
        volumes: volumes.map(({ volume }) => volume.uniqueName),
      })),
    last: podsOf(groups.filter(({ rank }) => rank > 0)),
    volumes: volumes.map(describeVolume),
  };
}
