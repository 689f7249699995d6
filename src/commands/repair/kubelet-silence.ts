import type { ApiClient, Call } from "../../adapters/kube/client.ts";
import { parseLease } from "../../adapters/kube/parse.ts";
import { isAbsent, isOk } from "../../adapters/kube/responses.ts";
import { NODE_LEASE_NAMESPACE } from "../../adapters/kube/transport.ts";
import { leaseOverdueAt } from "../../core/evidence/power.ts";
import { fields, timeMs } from "../../core/facts/fields.ts";
import type { LeaseFacts } from "../../core/facts/objects.ts";
import type { Clock } from "../../util/clock.ts";
import { sleep } from "../../util/timers.ts";
import { UsageError } from "../../util/usage-error.ts";

const RECHECK_MS = 500;

/** Checks --node-is-off against the kubelet's Lease. Each method throws if the Lease is being renewed. */
export class KubeletSilence {
  readonly #client: ApiClient;
  readonly #clock: Clock;
  readonly #nodeName: string;
  #lease: LeaseFacts | undefined;
  #checkedAtMs = 0;

  constructor(client: ApiClient, clock: Clock, nodeName: string) {
    this.#client = client;
    this.#clock = clock;
    this.#nodeName = nodeName;
  }

  /** The Lease's timestamp comes from the node's own clock, so an old one is also watched for a renewal. */
  async establish(): Promise<void> {
    const lease = await this.#read();
    const ageMs = this.#client.time.nowMs() - (timeMs(lease?.renewTime) ?? 0);
    if (lease && Math.abs(ageMs) < lease.durationMs)
      throw this.#refusal(`${Math.max(0, Math.round(ageMs / 1_000))} s ago`);
    this.#lease = lease;
    const silentAtMs = leaseOverdueAt({ lease }, this.#clock.monotonicMs());
    while (this.#checkedAtMs < silentAtMs) {
      await sleep(this.#clock, RECHECK_MS);
      await this.confirm();
    }
  }

  async confirm(): Promise<void> {
    const askedMs = this.#clock.monotonicMs();
    if (askedMs - this.#checkedAtMs < RECHECK_MS) return;
    const lease = await this.#read();
    this.#checkedAtMs = askedMs;
    if (lease && lease.renewTime !== this.#lease?.renewTime) throw this.#refusal("just now");
  }

  async #read(): Promise<LeaseFacts | undefined> {
    const call: Call = { verb: "get", resource: "leases", namespace: NODE_LEASE_NAMESPACE, name: this.#nodeName };
    const response = await this.#client.sendAtOnce(call);
    if (isAbsent(response)) return undefined;
    if (!isOk(response)) throw new UsageError(this.#client.describe("get", call, response));
    return parseLease(fields(response.body));
  }

  #refusal(when: string): UsageError {
    return new UsageError(
      `refusing --node-is-off: the kubelet of ${this.#nodeName} renewed its Lease ${when}, so a machine of that name runs; ` +
        "stop it, and try again in a minute",
    );
  }
}
