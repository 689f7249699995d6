// The API server enforces disruption budgets. These only foresee its answers, so that no group is left half evicted.

import type { Parser } from "../../../adapters/kube/parse.ts";
import { fields, integer, isFields } from "../../../core/facts/fields.ts";
import { readSelector, type Selector } from "../../../core/facts/labels.ts";
import type { ObjectFacts } from "../../../core/facts/objects.ts";
import { namespaceOf } from "../../../core/findings/text.ts";
import { hasFinished, type Pod } from "../watch/objects.ts";

export interface Budget extends ObjectFacts {
  readonly selects: Selector;
  readonly allowed: number;
  /** What it would allow with every pod healthy. Undefined while its status lags behind its spec. */
  readonly mostAllowed: number | undefined;
}

export const parseBudget: Parser<Budget> = (object, id) => {
  const { selector } = fields(object.spec);
  const status = fields(object.status);
  const count = (field: string): number => integer(status[field]) ?? 0;
  const isCurrent = count("observedGeneration") >= (integer(fields(object.metadata).generation) ?? 1);
  const expected = count("expectedPods");
  const mostAllowed = expected > 0 ? Math.max(expected, count("currentHealthy")) - count("desiredHealthy") : 0;
  if (!isFields(selector)) return undefined;
  return {
    ...id,
    selects: readSelector(selector),
    allowed: count("disruptionsAllowed"),
    mostAllowed: isCurrent ? Math.max(0, mostAllowed) : undefined,
  };
};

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
