import type { Clock, Random } from "../../util/clock.ts";
import { backoffMs, sleep } from "../../util/timers.ts";
import type { RateLimit } from "../../util/token-bucket.ts";
import { ClusterClock } from "./cluster-clock.ts";
import { Limiter, type Priority } from "./limiter.ts";
import { describeFailure, isInconclusive, isOk, isTransient } from "./responses.ts";
import { RestoreCheck } from "./restore-check.ts";
import type { ApiRequest, ApiResponse, ApiTarget, ApiTransport, Watch, WatchEvent } from "./transport.ts";

export const FIELD_MANAGER = "mooring";

const WRITE_QUERY = Object.freeze({ fieldManager: FIELD_MANAGER });
const REQUEST_TIMEOUT_MS = 10_000;
const RETRY_START_MS = 250;
const RETRY_MAX_MS = 5_000;
const PROMPTLY_MS = 2_000;
const TOO_LATE: ApiResponse = { status: 412, body: { message: "not sent, since it waited too long in line" } };
const OVERDUE: ApiResponse = { status: 0, body: { message: "the answer came after its timeout" } };
const NOT_LEADING: ApiResponse = { status: 423, body: { message: "not sent, since this replica may no longer act" } };

export type Call = Omit<ApiRequest, "timeoutMs"> & { readonly timeoutMs?: number };

export interface ClientParts {
  readonly transport: ApiTransport;
  readonly clock: Clock;
  readonly random: Random;
  readonly rateLimit?: RateLimit | undefined;
  /** Asked just before each write leaves, after any wait in line. */
  readonly mayWrite?: () => boolean;
  /** Told once that etcd was restored under this client's watches. It writes nothing from then on. */
  readonly restored?: ((evidence: string) => void) | undefined;
}

/** Queues requests, checks before each write that this replica may still act, and learns the cluster's time. */
export class ApiClient {
  readonly time: ClusterClock;
  readonly restores: RestoreCheck;
  readonly #parts: ClientParts;
  readonly #limiter: Limiter;
  #unsettledWrites = 0;

  constructor(parts: ClientParts) {
    this.#parts = parts;
    this.time = new ClusterClock(parts.clock);
    this.restores = new RestoreCheck(this, parts.clock, (evidence) => parts.restored?.(evidence));
    this.#limiter = new Limiter(parts.clock, parts.rateLimit);
  }

  /** Whether a `sendUntilAnswered` write has had no verdict, and so may still be applied. */
  get hasUnsettledWrites(): boolean {
    return this.#unsettledWrites > 0;
  }

  async send(call: Call, priority: Priority, isTimely?: () => boolean): Promise<ApiResponse> {
    const doubt = isRead(call) ? undefined : this.restores.whenSure();
    if (doubt) await doubt;
    await this.#limiter.enter(priority);
    try {
      if (isTimely?.() === false) return TOO_LATE;
      return isRead(call) || this.#parts.mayWrite?.() !== false ? await this.sendAtOnce(call) : NOT_LEADING;
    } finally {
      this.#limiter.leave();
    }
  }

  /** For a write whose reason can go stale. It is not repeated, and not sent after a long wait in the queue. */
  async sendPromptly(call: Call): Promise<ApiResponse> {
    const decidedAtMs = this.#parts.clock.monotonicMs();
    return this.send(call, "urgent", () => this.#parts.clock.monotonicMs() - decidedAtMs <= PROMPTLY_MS);
  }

  /** Sends it at most `mostTries` times, for as long as it fails in a way that `mayPass`. */
  async sendWithRetries(
    call: Call,
    priority: Priority,
    mostTries: number,
    mayPass = isTransient,
  ): Promise<ApiResponse> {
    for (let tries = 1; ; tries += 1) {
      const response = await this.send(call, priority);
      if (isOk(response) || !mayPass(response) || tries === mostTries) return response;
      await this.rest(tries, response);
    }
  }

  /** Skips the queue and `mayWrite`, as Lease renewals must, which cannot wait behind the work that they protect. */
  async sendAtOnce(call: Call): Promise<ApiResponse> {
    const sentAtMs = this.#parts.clock.monotonicMs();
    const query = isRead(call) || call.verb === "delete" ? call.query : { ...call.query, ...WRITE_QUERY };
    const { verb, resource, timeoutMs = REQUEST_TIMEOUT_MS } = call;
    const response = await this.#parts.transport.request({ ...call, query, timeoutMs });
    this.time.observe(response.dateMs, sentAtMs);
    // A process that was frozen may get an old reply before its timeout fires. Callers take a Node for freshly read,
    // so a late one is dropped.
    const isOverdue = this.#parts.clock.monotonicMs() - sentAtMs > timeoutMs;
    return isOverdue && resource === "nodes" && verb !== "list" && isOk(response) ? OVERDUE : response;
  }

  /**
   * Repeats a conditional write until the server accepts or refuses it. Either way the object is then past the
   * resourceVersion that the write names, so a delayed earlier try can no longer apply.
   */
  async sendUntilAnswered(call: Call, priority: Priority, lost: (problem: string) => void): Promise<ApiResponse> {
    this.#unsettledWrites += 1;
    for (let failures = 1; ; failures += 1) {
      const response = await this.send(call, priority);
      if (!isInconclusive(response) && !(failures > 1 && response.status === 429)) {
        if (failures === 1 || response !== NOT_LEADING) this.#unsettledWrites -= 1;
        return response;
      }
      if (failures === 1) lost(this.describe(call.verb, call, response));
      await this.rest(failures, response);
    }
  }

  watch(target: ApiTarget, onEvent: (event: WatchEvent) => void): Watch {
    return this.#parts.transport.watch(target, onEvent);
  }

  /** Backs off after a failure, for at least as long as the server asked. */
  rest(failures: number, response?: Pick<ApiResponse, "retryAfterMs">): Promise<void> {
    const { clock, random } = this.#parts;
    const delayMs = backoffMs(failures, RETRY_START_MS, RETRY_MAX_MS, random);
    return sleep(clock, Math.max(response?.retryAfterMs ?? 0, delayMs));
  }

  describe(verb: string, target: ApiTarget, response: ApiResponse): string {
    return describeFailure(this.#parts.transport.server, verb, target, response);
  }
}

function isRead({ verb }: Call): boolean {
  return verb === "get" || verb === "list";
}
