// The API server enforces disruption budgets. These only foresee its answers, so that no group is left half evicted.

import type { Budget } from "../../../adapters/kube/budgets.ts";
import { hasFinished } from "../../../core/facts/wants.ts";
import { namespaceOf } from "../../../core/findings/text.ts";
import type { Pod } from "../watch/objects.ts";

/** The budgets that the API server consults before it evicts the pod. */
export function budgetsOver(pod: Pod, budgets: readonly Budget[]): readonly Budget[] {
  if (pod.phase === "Pending" || hasFinished(pod) || pod.deletedMs !== undefined) return [];
  return budgets.filter(({ key, selects }) => namespaceOf(key) === namespaceOf(pod.key) && selects(pod.labels));
}

interface Demand {
  readonly budget: Budget;
  readonly pods: readonly Pod[];
}

/** What evicting these pods together takes from each budget. A pod that is not ready usually takes nothing. */
export function demandsOf(pods: readonly Pod[], budgets: readonly Budget[]): readonly Demand[] {
  const demands = new Map<Budget, Pod[]>();
  for (const pod of pods.filter(({ ready }) => ready)) {
    for (const budget of budgetsOver(pod, budgets)) demands.set(budget, [...(demands.get(budget) ?? []), pod]);
  }
  return [...demands].map(([budget, its]) => ({ budget, pods: its }));
}

/** Why pods that have to go together cannot, one line each. It may pass: operators relax their budgets on a cordon. */
export function hopelessBudgets(pods: readonly Pod[], budgets: readonly Budget[]): readonly string[] {
  const overlaps = pods.flatMap((pod) => {
    const keys = budgetsOver(pod, budgets).map(({ key }) => key);
    if (keys.length < 2) return [];
    return `cannot evict ${pod.key}: disruption budgets ${keys.join(" and ")} all select it, and Kubernetes evicts no such pod; keep only one`;
  });
  const spent = demandsOf(pods, budgets).flatMap(({ budget: { key, mostAllowed }, pods: its }) => {
    if (mostAllowed === undefined || its.length <= mostAllowed) return [];
    const why =
      mostAllowed === 0
        ? "allows no disruption even with every pod healthy"
        : `never allows more than ${mostAllowed} at once, and they share a volume that moves only when all have left`;
    return `cannot evict ${its.map((pod) => pod.key).join(", ")}: disruption budget ${key} ${why}; waiting for its operator, or you, to relax it or move the pods`;
  });
  return [...overlaps, ...spent];
}
