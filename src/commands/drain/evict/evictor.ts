import type { Call } from "../../../adapters/kube/client.ts";
import { isAbsent, isInconclusive, isOk } from "../../../adapters/kube/responses.ts";
import type { ApiResponse } from "../../../adapters/kube/transport.ts";
import { fields, items, text } from "../../../core/facts/fields.ts";
import { nameOf, namespaceOf } from "../../../snapshot/snapshot.ts";
import type { Leaver } from "../await/records.ts";
import { type Context, warn } from "../context.ts";
import { budgetsOver } from "../plan/budgets.ts";
import type { Pod } from "../watch/pod.ts";

/** As kubectl. A change in the budget ends the wait sooner. */
const BUDGET_RETRY_MS = 5_000;
const RETRY_MS = 1_000;

function causeIn({ body }: ApiResponse, reason: string): string | undefined {
  const cause = items(fields(fields(body).details).causes)
    .map(fields)
    .find((one) => one.reason === reason);
  return cause && text(cause.message);
}

/** Asks pods to leave. Every request names the pod's UID, so none can hit a replacement of the same name. */
export class Evictor {
  /** Why some pod can never be evicted. */
  failure: string | undefined;
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
  }

  isDue({ state, setback }: Leaver): boolean {
    const { clock, view } = this.#context;
    if (state !== "waiting") return false;
    if (!setback || clock.monotonicMs() >= setback.retryAtMs) return true;
    const budget = setback.budget && view.budgets.get(setback.budget.key);
    return setback.budget !== undefined && budget?.version !== setback.budget.version && budget?.allowed !== 0;
  }

  async evict(leaver: Leaver): Promise<void> {
    const { client, view, emit, clock, bell } = this.#context;
    const { pod } = leaver;
    const [budget] = budgetsOver(pod, view.budgets.all());
    const call = this.#callFor(pod, this.#graceSeconds());
    const askedAtMs = clock.monotonicMs();
    leaver.state = "asking";
    leaver.setback = undefined;
    emit({ type: "evicting", pod: pod.key });
    const response = await client.send(call, "urgent");
    const said = text(fields(response.body).message);
    const isAccepted = isOk(response) || isAbsent(response) || causeIn(response, "NamespaceTerminating") !== undefined;
    const isOverlap = /more than one PodDisruptionBudget/.test(said);
    leaver.isTouched ||= isAccepted || (isInconclusive(response) && !isOverlap);
    if (isAccepted) leaver.beganAtMs = Math.min(leaver.beganAtMs ?? askedAtMs, askedAtMs);
    bell.ring();
    if (leaver.state !== "asking") return;
    leaver.state = isAccepted ? "leaving" : "waiting";
    if (isAccepted) return;

    const problem = client.describe(call.verb, call, response);
    if (isOverlap || !(isInconclusive(response) || response.status === 429 || response.status === 409)) {
      this.failure ??= `error when ${call.verb === "delete" ? "deleting" : "evicting"} pods/"${nameOf(pod.key)}" -n "${namespaceOf(pod.key)}": ${problem}`;
      return;
    }
    const cause = response.status === 429 ? causeIn(response, "DisruptionBudget") : undefined;
    const retryMs = cause === undefined ? Math.max(RETRY_MS, response.retryAfterMs ?? 0) : BUDGET_RETRY_MS;
    const message = cause === undefined ? problem : `${said} ${cause}`;
    leaver.setback = {
      message,
      retryAtMs: clock.monotonicMs() + retryMs,
      budget: cause === undefined ? undefined : budget,
    };
    const name = /disruption budget (\S+)/.exec(cause ?? "")?.[1];
    emit({ type: "blocked", pod: pod.key, budget: name ? `${namespaceOf(pod.key)}/${name}` : "", message, retryMs });
  }

  /** For a pod on a machine that is off. It is not sent if it has to wait in line, as the ground may lapse. */
  async forceDelete(leaver: Leaver): Promise<void> {
    const { client, clock, bell } = this.#context;
    const call = this.#callFor(leaver.pod, 0, true);
    leaver.isForced = leaver.isTouched = true;
    leaver.beganAtMs ??= clock.monotonicMs();
    if (leaver.state === "waiting") leaver.state = "leaving";
    const response = await client.sendPromptly(call);
    if (isOk(response) || isAbsent(response) || response.status === 409) return;
    warn(this.#context, client.describe(call.verb, call, response));
    clock.after(RETRY_MS, () => {
      leaver.isForced = false;
      if (leaver.state === "leaving" && leaver.pod.deletedMs === undefined) leaver.state = "waiting";
      bell.ring();
    });
  }

  /** No grace removes a pod without its kubelet's word, which on a silent node would let a second copy start. */
  #graceSeconds(): number | undefined {
    const { request, view, nodeName } = this.#context;
    const seconds = request.gracePeriodSeconds;
    if (seconds !== 0 || view.nodes.get(nodeName)?.ready) return seconds < 0 ? undefined : seconds;
    warn(this.#context, `--grace-period=0 is taken as 1, since nothing shows that the machine of ${nodeName} is off`);
    return 1;
  }

  #callFor({ key, uid }: Pod, gracePeriodSeconds: number | undefined, isForced = false): Call {
    const { disableEviction, dryRun } = this.#context.request;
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
}
