// Leader election by client-go's protocol, so that we and an external-attacher can contend for one Lease.

import { type Fields, fields, integer, text } from "../../core/facts/fields.ts";
import type { Clock } from "../../util/clock.ts";
import type { Log } from "../../util/log.ts";
import { Nap } from "../../util/timers.ts";
import type { ApiClient, Call } from "./client.ts";
import { isDenied, isOk } from "./responses.ts";
import { type ApiResponse, RESOURCES } from "./transport.ts";

export interface ElectionOptions {
  readonly namespace: string;
  /** Unique to this process. */
  readonly identity: string;
  readonly leaseDurationMs: number;
  readonly renewDeadlineMs: number;
  readonly retryPeriodMs: number;
  /** Put on each Lease while it is held. */
  readonly labels: Readonly<Record<string, string>>;
}

interface LeaseHooks {
  /** While false the Lease is only read, so that its expiry is already known when it may be taken. */
  mayAcquire(): boolean;
  acquired(): void;
}

export interface LeaseEnd {
  readonly reason: "lease-lost" | "misconfigured";
  readonly message: string;
}

const REFUSALS_AT_START = 4;

export class Lease {
  readonly name: string;
  readonly #client: ApiClient;
  readonly #clock: Clock;
  readonly #log: Log;
  readonly #options: ElectionOptions;
  readonly #nap: Nap;
  #object: Fields | undefined;
  /** When we first saw the Lease as it is now. Its own timestamps come from another machine's clock. */
  #changedAtMs = 0;
  #validUntilMs: number | undefined;
  #problem: string | undefined;
  #isReleased = false;

  constructor(name: string, options: ElectionOptions, parts: { client: ApiClient; clock: Clock; log: Log }) {
    this.name = name;
    this.#options = options;
    this.#client = parts.client;
    this.#clock = parts.clock;
    this.#log = parts.log;
    this.#nap = new Nap(parts.clock);
  }

  get wasAcquired(): boolean {
    return this.#validUntilMs !== undefined;
  }

  /** Reads the clock each time, because a process that was paused may run other work before its timers fire. */
  get isHeld(): boolean {
    return this.#validUntilMs !== undefined && this.#clock.monotonicMs() < this.#validUntilMs;
  }

  get holder(): string {
    return text(fields(this.#object?.spec).holderIdentity);
  }

  get problem(): string | undefined {
    return this.#problem;
  }

  tryNow(): void {
    if (!this.wasAcquired) this.#nap.interrupt();
  }

  async run(hooks: LeaseHooks): Promise<LeaseEnd> {
    const refusal = await this.#acquire(hooks);
    if (refusal !== undefined) return { reason: "misconfigured", message: refusal };
    this.#log.info({ lease: this.#key }, "lease acquired");
    hooks.acquired();
    const cause = await Promise.race([this.#renewUntilTaken(), this.#lapse()]);
    this.#validUntilMs = 0;
    return {
      reason: "lease-lost",
      message: `lost the Lease ${this.#key}: ${cause}; stopping, so that only its holder acts`,
    };
  }

  async release(): Promise<void> {
    if (!this.isHeld) return;
    this.#isReleased = true;
    for (let tries = 0; tries < 2 && this.holder === this.#options.identity; tries += 1) {
      const response = await this.#write({ holderIdentity: "", leaseDurationSeconds: 1 }, false);
      if (response.status !== 409 || !isOk(await this.#read())) return;
    }
  }

  get #key(): string {
    return `${this.#options.namespace}/${this.name}`;
  }

  async #acquire(hooks: LeaseHooks): Promise<string | undefined> {
    for (let refusals = 0, announced = "", wasEverRead = false; ; ) {
      let response = await this.#read();
      const wasRead = isOk(response) || response.status === 404;
      const mayTake = wasRead && hooks.mayAcquire() && this.#expiresInMs() <= 0;
      if (mayTake) response = await this.#take();
      if (this.wasAcquired) return undefined;
      // A denial after a successful read is temporary, as while an API server starts.
      wasEverRead ||= wasRead;
      const isRefused = mayTake
        ? isDenied(response) || [400, 404, 422].includes(response.status)
        : isDenied(response) && !wasEverRead;
      refusals = isRefused ? refusals + 1 : 0;
      if (refusals >= REFUSALS_AT_START) return this.#problem;
      if (this.holder !== announced && this.holder !== "")
        this.#log.info({ lease: this.#key, holder: this.holder }, "standing by");
      announced = this.holder;
      const untilExpiryMs = hooks.mayAcquire() && wasRead && !mayTake ? this.#expiresInMs() : Number.POSITIVE_INFINITY;
      const restMs = isRefused ? 250 * refusals : Math.min(this.#options.retryPeriodMs, untilExpiryMs);
      await this.#nap.take(Math.max(restMs, response.retryAfterMs ?? 0));
    }
  }

  #expiresInMs(): number {
    if (this.holder === "" || this.holder === this.#options.identity) return 0;
    const seconds = integer(fields(this.#object?.spec).leaseDurationSeconds);
    return (
      this.#changedAtMs +
      (seconds === undefined ? this.#options.leaseDurationMs : seconds * 1_000) -
      this.#clock.monotonicMs()
    );
  }

  async #renewUntilTaken(): Promise<string> {
    const { identity, retryPeriodMs } = this.#options;
    for (let restMs = retryPeriodMs; ; ) {
      await this.#nap.take(restMs);
      if (this.#isReleased) continue;
      if (!this.isHeld) return this.#lapseCause;
      let response = await this.#take();
      if (response.status === 409 || response.status === 404) {
        response = await this.#read();
        if (this.holder !== identity && this.holder !== "") return `${this.holder} holds it now`;
        restMs = Math.min(retryPeriodMs, 50);
      } else restMs = isOk(response) ? retryPeriodMs : retryPeriodMs / 5;
      restMs = Math.max(restMs, response.retryAfterMs ?? 0);
    }
  }

  #lapse(): Promise<string> {
    return new Promise((resolve) => {
      const check = (): void => {
        if (this.isHeld) this.#clock.after((this.#validUntilMs ?? 0) - this.#clock.monotonicMs(), check);
        else resolve(this.#lapseCause);
      };
      check();
    });
  }

  get #lapseCause(): string {
    return `it was not renewed in time${this.#problem ? ` (${this.#problem})` : ""}`;
  }

  async #take(): Promise<ApiResponse> {
    const { identity, leaseDurationMs, renewDeadlineMs } = this.#options;
    const sentAtMs = this.#clock.monotonicMs();
    const now = new Date(this.#client.time.nowMs()).toISOString().replace("Z", "000Z");
    const transitions = integer(fields(this.#object?.spec).leaseTransitions);
    const change = this.holder === identity ? {} : { acquireTime: now, leaseTransitions: (transitions ?? -1) + 1 };
    const leaseDurationSeconds = Math.ceil(leaseDurationMs / 1_000);
    const response = await this.#write(
      { ...change, holderIdentity: identity, leaseDurationSeconds, renewTime: now },
      true,
    );
    // Other replicas time the Lease from when they see this write, which is after it was sent. Once it has lapsed it
    // stays lost.
    if (isOk(response) && (this.isHeld || !this.wasAcquired)) this.#validUntilMs = sentAtMs + renewDeadlineMs;
    return response;
  }

  #write(changes: Fields, isOurs: boolean): Promise<ApiResponse> {
    const { namespace, labels } = this.#options;
    const metadata = fields(this.#object?.metadata);
    const others = Object.entries(fields(metadata.labels)).filter(([label]) => !(label in labels));
    const body = {
      ...RESOURCES.leases,
      metadata: {
        ...metadata,
        name: this.name,
        namespace,
        labels: { ...Object.fromEntries(others), ...(isOurs && labels) },
      },
      spec: { ...fields(this.#object?.spec), ...changes },
    };
    return this.#send(this.#object ? { verb: "update", name: this.name, body } : { verb: "create", body });
  }

  async #read(): Promise<ApiResponse> {
    const response = await this.#send({ verb: "get", name: this.name });
    // A Lease that was deleted keeps its holder until that holder's time is up.
    if (response.status === 404 && this.#expiresInMs() <= 0) this.#object = undefined;
    return response;
  }

  async #send({ verb, name, body }: Pick<Call, "verb" | "name" | "body">): Promise<ApiResponse> {
    const { namespace, renewDeadlineMs } = this.#options;
    const call: Call = { verb, name, body, resource: "leases", namespace, timeoutMs: renewDeadlineMs / 3 };
    const response = await this.#client.sendAtOnce(call);
    const isRoutine = isOk(response) || response.status === 409 || (response.status === 404 && call.verb !== "create");
    const problem = isRoutine ? undefined : `Lease ${this.#key}: ${this.#client.describe(call.verb, call, response)}`;
    if (problem && problem !== this.#problem && !isDenied(response)) this.#log.warn({ lease: this.#key }, problem);
    this.#problem = problem;
    if (!isOk(response)) return response;
    const object = fields(response.body);
    if (termOf(object) !== termOf(this.#object)) this.#changedAtMs = this.#clock.monotonicMs();
    this.#object = object;
    return response;
  }
}

/** Changes with each renewal and each new holder. */
function termOf(lease: Fields | undefined): string {
  const { holderIdentity, renewTime } = fields(lease?.spec);
  return `${text(holderIdentity)} ${text(renewTime)}`;
}
