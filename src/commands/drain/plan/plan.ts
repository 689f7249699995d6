// What can be checked before anything is evicted.
import type { ReportedFinding } from "../../../snapshot/checks/report.ts";
import { describeVolume } from "../await/progress.ts";
import type { Departure, Leaver } from "../await/records.ts";
import type { Context } from "../context.ts";
import type { NodeEvent } from "../events.ts";
import { lastingVolumes, whyNotReturning } from "../evict/replacements.ts";
import { hopelessBudgets } from "./budgets.ts";
import { Destinations } from "./destinations.ts";
import { type Group, inseparable } from "./groups.ts";

const keysOf = (leavers: readonly Leaver[]): readonly string[] => leavers.map(({ pod }) => pod.key);

export function budgetRefusals({ request, view }: Context, leavers: readonly Leaver[]): readonly string[] {
  if (request.disableEviction || request.waitOnly) return [];
  const budgets = view.budgets.all();
  return inseparable(leavers).flatMap((set) =>
    hopelessBudgets(
      set.map(({ pod }) => pod),
      budgets,
    ),
  );
}

export function planWarnings(
  { view, allNodes, request }: Context,
  groups: readonly Group[],
  stuck: ReadonlyMap<Departure, ReportedFinding>,
): readonly string[] {
  const warnings = [...stuck].map(
    ([{ volume }, { code, summary }]) => `${volume.uniqueName} is stuck already (${code}): ${summary}`,
  );
  if (request.waitOnly) return warnings;
  const destinations = new Destinations(view, allNodes);
  for (const set of groups.flatMap(({ leavers }) => inseparable(leavers.filter(({ volumes }) => volumes.size > 0)))) {
    const returning = set.filter((leaver) => whyNotReturning(leaver) === undefined);
    for (const leaver of set.filter((one) => !returning.includes(one))) {
      warnings.push(`${leaver.pod.key} will not come back: ${whyNotReturning(leaver)}`);
    }
    const volumes = [...new Set(returning.flatMap(lastingVolumes))];
    const problem = volumes.length > 0 ? destinations.reserve(volumes) : undefined;
    if (problem)
      warnings.push(`${keysOf(returning).join(", ")} will have nowhere to go unless a node is added: ${problem}`);
  }
  return warnings;
}

export function planEvent(groups: readonly Group[], departures: readonly Departure[]): NodeEvent {
  const podsOf = (some: readonly Group[]): readonly string[] =>
    some.flatMap(({ leavers }) => keysOf(leavers.filter(({ state }) => state !== "skipped")));
  const first = groups.filter(({ rank }) => rank === 0);
  return {
    type: "plan",
    atOnce: podsOf(first.filter(({ volumes }) => volumes.length === 0)),
    groups: first
      .filter(({ volumes }) => volumes.length > 0)
      .map(({ leavers, volumes }) => ({
        pods: keysOf(leavers),
        volumes: volumes.map(({ volume }) => volume.uniqueName),
      })),
    last: podsOf(groups.filter(({ rank }) => rank > 0)),
    volumes: departures.map(describeVolume),
  };
}
