// Looks up EC2 instances, and keeps answering for healthy zones while another zone is disrupted.
import type { Instance } from "@aws-sdk/client-ec2";
import { Code } from "../../core/attachment/calls.ts";
import { rootDeviceOf } from "../../core/evidence/clouds/aws.ts";
import type { Clock } from "../../util/clock.ts";
import { chunks, groupBy, remember } from "../../util/collections.ts";
import type { ReadContext } from "../cloud/caller.ts";
import type { Outcome } from "../cloud/outcome.ts";
import { areIds, type Ec2Api, MAX_IDS } from "./api.ts";

/** Undefined when a complete answer did not have the instance. */
export type Lookup = Outcome<Instance | undefined>;

/** A search that stalls on a failing zone must leave time to ask the other zones. */
const SEARCH_LIMIT_MS = { urgent: 3_000, bulk: 10_000 };
/** For this long after a search by filter has failed, instances are asked for by ID, zone by zone. */
const DISRUPTION_MS = 60_000;

export class Instances {
  readonly #api: Ec2Api;
  readonly #clock: Clock;
  /** What cannot change in an instance's life, and so may be kept. */
  readonly #zones = new Map<string, string>();
  readonly #rootDevices = new Map<string, string>();
  #disruptedUntilMs = -Infinity;

  constructor(api: Ec2Api, clock: Clock) {
    this.#clock = clock;
    this.#api = api;
  }

  zoneOf(id: string): string | undefined {
    return this.#zones.get(id);
  }

  /** For when the instance's own record cannot be had. A wrong zone only puts it in the wrong batch. */
  hintZone(id: string, zone: string | undefined): void {
    if (zone && !this.#zones.has(id)) remember(this.#zones, id, zone);
  }

  rootDevice(id: string): string | undefined {
    return this.#rootDevices.get(id) || undefined;
  }

  /** Answers for every ID. */
  async lookUp(ids: readonly string[], context: ReadContext): Promise<ReadonlyMap<string, Lookup>> {
    const answers = new Map<string, Lookup>();
    await Promise.all(chunks(ids, MAX_IDS).map((batch) => this.#search(batch, context, answers)));
    return answers;
  }

  async #search(ids: readonly string[], context: ReadContext, answers: Map<string, Lookup>): Promise<void> {
    if (!areIds(ids)) return;
    if (this.#clock.monotonicMs() >= this.#disruptedUntilMs) {
      const outcome = await context.deadline.within(SEARCH_LIMIT_MS[context.priority], (deadline) =>
        this.#api.instances(ids, "filter", { ...context, deadline }),
      );
      this.#note(ids, outcome, answers);
      const mayBeZonal = !outcome.ok && (outcome.code === Code.Unavailable || outcome.code === Code.DeadlineExceeded);
      if (!mayBeZonal || context.deadline.isOver) return;
      this.#disruptedUntilMs = this.#clock.monotonicMs() + DISRUPTION_MS;
    }
    // While a zone is disrupted, only a call that names nothing but healthy zones' IDs is sure to work.
    const groups = groupBy(ids, (id) => this.zoneOf(id) ?? id);
    await Promise.all([...groups.values()].map((group) => this.#getById(group, context, answers)));
  }

  async #getById(ids: readonly string[], context: ReadContext, answers: Map<string, Lookup>): Promise<void> {
    if (!areIds(ids)) return;
    const outcome = await this.#api.instances(ids, "id", context);
    if (outcome.ok || outcome.reason !== "InvalidInstanceID.NotFound") return this.#note(ids, outcome, answers);
    // One missing ID fails the whole call, and only the message says which.
    const named = new Set(outcome.message.match(/i-[0-9a-f]+/g));
    const rest = ids.filter((id) => !named.has(id));
    if (rest.length === ids.length) return this.#note(ids, outcome, answers);
    for (const id of ids) if (named.has(id)) answers.set(id, { ok: true, value: undefined });
    return this.#getById(rest, context, answers);
  }

  #note(ids: readonly string[], outcome: Outcome<readonly Instance[]>, answers: Map<string, Lookup>): void {
    const found = new Map(outcome.ok ? outcome.value.map((instance) => [instance.InstanceId, instance]) : []);
    for (const id of ids) {
      const value = found.get(id);
      answers.set(id, outcome.ok ? { ok: true, value } : outcome);
      if (value === undefined) continue;
      this.hintZone(id, value.Placement?.AvailabilityZone);
      remember(this.#rootDevices, id, rootDeviceOf(value));
    }
  }
}
