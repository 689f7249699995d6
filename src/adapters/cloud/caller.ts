import type { MaySend } from "../../controller/ports/storage.ts";
import { Code } from "../../core/attachment/calls.ts";
import { remember } from "../../util/collections.ts";
import { backoffMs } from "../../util/timers.ts";
import type { RateLimit } from "../../util/token-bucket.ts";
import type { Deadline } from "./deadline.ts";
import { WITHDRAWN } from "./native.ts";
import { type Failure, failure, noAnswer, type Outcome, type ProviderEnv } from "./outcome.ts";
import { type Priority, RateLimiter } from "./rate-limiter.ts";
import { Semaphore } from "./semaphore.ts";

/** Shared by all the calls that one read takes. */
export interface ReadContext {
  readonly priority: Priority;
  readonly deadline: Deadline;
}

/** Never rejects. */
export type Send<Value> = (signal: AbortSignal) => Promise<Outcome<Value>>;

/** Few enough that a sweep leaves connections, and the event loop, to urgent calls. */
const BULK_IN_FLIGHT = 8;
/** Few, because a batch waits for its slowest call, and its caller soon asks again anyway. */
const TRIES_ON_FAULT = 2;
const RETRY_START_MS = 100;
const RETRY_MAX_MS = 4_000;
/** One wild Retry-After must not put a failover off for hours. */
const MAX_PAUSE_MS = 300_000;
/** A detach is decided on evidence that goes stale, so it is sent soon or not at all. */
const MAX_CHANGE_WAIT_MS = 2_000;

/** Makes the calls that share one of a provider's rate limits. Each backs off by itself, holding up no other. */
export class Caller {
  readonly #service: string;
  readonly #env: ProviderEnv;
  readonly #limiter: RateLimiter;
  readonly #bulk = new Semaphore(BULK_IN_FLIGHT);
  readonly #pauses = new Map<string, { readonly untilMs: number; readonly refusal: Failure }>();

  constructor(service: string, rate: RateLimit, env: ProviderEnv) {
    this.#service = service;
    this.#env = env;
    this.#limiter = new RateLimiter(env.clock, rate);
  }

  /** Repeats a throttled call until the deadline, and one that met a fault once. A Retry-After holds for one `resource`. */
  async read<Value>({ priority, deadline }: ReadContext, send: Send<Value>, resource = ""): Promise<Outcome<Value>> {
    const attempt = async (): Promise<Outcome<Value> | undefined> =>
      (await this.#limiter.take(priority, deadline)) ? this.#send(deadline, send) : undefined;
    let last: Outcome<Value> = noAnswer(this.#service);
    for (let tries = 1, faults = 0; !deadline.isOver; tries++) {
      const pause = this.#pauses.get(resource);
      const pausedMs = (pause?.untilMs ?? 0) - this.#env.clock.monotonicMs();
      if (pause && pausedMs > 0) {
        last = pause.refusal;
        await deadline.sleep(pausedMs);
      }
      const outcome = await (priority === "bulk" ? this.#bulk.run(deadline, attempt) : attempt());
      if (outcome?.ok === false) this.#pause(resource, outcome);
      last = outcome ?? last;
      if (last.ok) break;
      if (last.code === Code.Unavailable ? ++faults >= TRIES_ON_FAULT : last.code !== Code.ResourceExhausted) break;
      await this.#backOff(tries, deadline);
    }
    return last;
  }

  /** Sends at most once. Only the controller may try again, because it can check that this is still safe. */
  async change<Value>(deadline: Deadline, maySend: MaySend, send: Send<Value>): Promise<Outcome<Value>> {
    if (!(await deadline.within(MAX_CHANGE_WAIT_MS, (wait) => this.#limiter.take("urgent", wait)))) {
      return this.#notSent();
    }
    if (!(await maySend())) {
      this.#limiter.giveBack();
      return { ...WITHDRAWN, isUnsent: true };
    }
    return (await this.#send(deadline, send)) ?? noAnswer(this.#service);
  }

  /**
   * Waits for a token until the deadline, and asks `maySend` just before sending. A throttled call changed nothing, so
   * it is repeated.
   */
  async changeInTurn<Value>(
    { priority, deadline }: ReadContext,
    maySend: MaySend,
    send: Send<Value>,
  ): Promise<Outcome<Value>> {
    let last: Outcome<Value> = this.#notSent();
    for (let tries = 1; await this.#limiter.take(priority, deadline); tries++) {
      if (!(await maySend())) {
        this.#limiter.giveBack();
        return WITHDRAWN;
      }
      last = (await this.#send(deadline, send)) ?? noAnswer(this.#service);
      if (last.ok || last.code !== Code.ResourceExhausted) break;
      await this.#backOff(tries, deadline);
    }
    return last;
  }

  #pause(resource: string, refusal: Failure): void {
    if (!refusal.retryAfterMs) return;
    const untilMs = this.#env.clock.monotonicMs() + Math.min(refusal.retryAfterMs, MAX_PAUSE_MS);
    remember(this.#pauses, resource, { untilMs, refusal });
  }

  #notSent(): Outcome<never> {
    return failure(Code.ResourceExhausted, `not sent yet, to keep within the rate limit of ${this.#service}`);
  }

  #backOff(tries: number, deadline: Deadline): Promise<void> {
    return deadline.sleep(backoffMs(tries, RETRY_START_MS, RETRY_MAX_MS, this.#env.random));
  }

  async #send<Value>(deadline: Deadline, send: Send<Value>): Promise<Outcome<Value> | undefined> {
    const outcome = await deadline.race(send(deadline.signal));
    if (outcome?.ok === false && outcome.code === Code.ResourceExhausted) this.#limiter.noteThrottled();
    return outcome;
  }
}
