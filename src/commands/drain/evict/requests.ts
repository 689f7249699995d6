// Asks pods to leave. Every request names the pod's UID, so none can hit a replacement of the same name.

import type { Call } from "../../../adapters/kube/client.ts";
import { isAbsent, isInconclusive, isOk, isTransient } from "../../../adapters/kube/responses.ts";
import type { ApiResponse } from "../../../adapters/kube/transport.ts";
import { fields, items, text } from "../../../core/facts/fields.ts";
import { nameOf, namespaceOf } from "../../../core/findings/text.ts";
import { type DrainContext, warn } from "../context.ts";
import { budgetsOver } from "../plan/budgets.ts";
import type { Eviction } from "../state.ts";
import type { Pod } from "../watch/objects.ts";

/** As kubectl. A change in the budget ends the wait sooner. */
const BUDGET_RETRY_MS = 5_000;
const RETRY_MS = 1_000;

function causeIn({ body }: ApiResponse, reason: string): string | undefined {
  const cause = items(fields(fields(body).details).causes)
    .map(fields)
    .find((one) => one.reason === reason);
  return cause && text(cause.message);
}

export async function evict(context: DrainContext, eviction: Eviction): Promise<void> {
  const { client, cache, emit, clock, wakeup } = context;
  const { pod } = eviction;
  const [budget] = budgetsOver(pod, cache.budgets.all());
  const call = callFor(context, pod, graceSeconds(context));
  const askedAtMs = clock.monotonicMs();
  eviction.state = "asking";
  eviction.retry = undefined;
  emit({ type: "evicting", pod: pod.key });
  const response = await client.send(call, "urgent");
  const said = text(fields(response.body).message);
  const isAccepted = isOk(response) || isAbsent(response) || causeIn(response, "NamespaceTerminating") !== undefined;
  const isOverlap = /more than one PodDisruptionBudget/.test(said);
  eviction.isRequested ||= isAccepted || (isInconclusive(response) && !isOverlap);
  if (isAccepted) eviction.beganAtMs = Math.min(eviction.beganAtMs ?? askedAtMs, askedAtMs);
  wakeup.wake();
  if (eviction.state !== "asking") return;
  eviction.state = isAccepted ? "leaving" : "waiting";
  if (isAccepted) return;

  const problem = client.describe(call.verb, call, response);
  if (isOverlap || !(isTransient(response) || response.status === 409)) {
    eviction.failure ??= `error when ${call.verb === "delete" ? "deleting" : "evicting"} pods/"${nameOf(pod.key)}" -n "${namespaceOf(pod.key)}": ${problem}`;
    return;
  }
  const cause = response.status === 429 ? causeIn(response, "DisruptionBudget") : undefined;
  const retryMs = cause === undefined ? Math.max(RETRY_MS, response.retryAfterMs ?? 0) : BUDGET_RETRY_MS;
  const message = cause === undefined ? problem : `${said} ${cause}`;
  eviction.retry = {
    message,
    retryAtMs: clock.monotonicMs() + retryMs,
    budget: cause === undefined ? undefined : budget,
  };
  const name = /disruption budget (\S+)/.exec(cause ?? "")?.[1];
  emit({ type: "blocked", pod: pod.key, budget: name ? `${namespaceOf(pod.key)}/${name}` : "", message, retryMs });
}

/** For a pod on a machine that is off. The request is never queued, since the machine may start meanwhile. */
export async function forceDelete(context: DrainContext, eviction: Eviction): Promise<void> {
  const { client, clock, wakeup } = context;
  const call = callFor(context, eviction.pod, 0, true);
  eviction.isForced = eviction.isRequested = true;
  eviction.beganAtMs ??= clock.monotonicMs();
  if (eviction.state === "waiting") eviction.state = "leaving";
  const response = await client.sendPromptly(call);
  if (isOk(response) || isAbsent(response) || response.status === 409) return;
  warn(context, client.describe(call.verb, call, response));
  clock.after(RETRY_MS, () => {
    eviction.isForced = false;
    if (eviction.state === "leaving" && eviction.pod.deletedMs === undefined) eviction.state = "waiting";
    wakeup.wake();
  });
}

/** A grace period of 0 deletes the pod at once. On an unready node it may still run, beside its replacement. */
function graceSeconds(context: DrainContext): number | undefined {
  const { request, cache, nodeName } = context;
  const seconds = request.gracePeriodSeconds;
  if (seconds !== 0 || cache.nodes.get(nodeName)?.ready) return seconds < 0 ? undefined : seconds;
  warn(context, `--grace-period=0 is taken as 1, since nothing shows that the machine of ${nodeName} is off`);
  return 1;
}

function callFor(
  context: DrainContext,
  { key, uid }: Pod,
  gracePeriodSeconds: number | undefined,
  isForced = false,
): Call {
  const { disableEviction, dryRun } = context.request;
  const metadata = { namespace: namespaceOf(key), name: nameOf(key) };
  const deleteOptions = {
    preconditions: { uid },
    gracePeriodSeconds,
    dryRun: dryRun === "none" ? undefined : ["All"],
  };
  if (disableEviction || isForced) return { verb: "delete", resource: "pods", ...metadata, body: deleteOptions };
  const body = { apiVersion: "policy/v1", kind: "Eviction", metadata, deleteOptions };
  return { verb: "create", resource: "pods", subresource: "eviction", ...metadata, body };
}
