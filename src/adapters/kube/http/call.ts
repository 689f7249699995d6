import type { Cancel } from "../../../util/clock.ts";
import { systemClock } from "../../clock.ts";
import type { ApiResponse } from "../transport.ts";
import type { Credential, Credentials } from "./credentials.ts";
import { reasonOf } from "./dial.ts";
import type { Abort, Outgoing } from "./exchange.ts";
import type { Pool } from "./pool.ts";
import { type BodyReader, noAnswer, readTimes } from "./replies.ts";
import type { Turns } from "./turns.ts";

const UNAUTHORIZED = 401;
/** For requests that the server turned away unread, as it does when it has just sent GOAWAY. */
const MAX_RESENDS = 3;
/** Each larger reply is parsed in its own turn of the event loop, or several would delay the Lease's renewal. */
const LARGE_BYTES = 128 * 1024;

export interface Route {
  readonly pool: Pool;
  readonly credentials: Credentials;
  readonly largeReplies: Turns;
}

interface Reply {
  readonly head: Omit<ApiResponse, "body">;
  readonly reader: BodyReader;
}

/** One request, from its credentials to its single result. */
export class Call {
  readonly result: Promise<ApiResponse>;
  readonly #route: Route;
  readonly #outgoing: Outgoing;
  readonly #readerFor: (status: number) => BodyReader;
  #resolve: ((response: ApiResponse) => void) | undefined;
  #abort: Abort | undefined;
  #cancelTimer: Cancel | undefined;
  #resends = 0;
  #refreshed = false;

  constructor(route: Route, outgoing: Outgoing, readerFor: (status: number) => BodyReader) {
    this.#route = route;
    this.#outgoing = outgoing;
    this.#readerFor = readerFor;
    this.result = new Promise((resolve) => {
      this.#resolve = resolve;
    });
    this.#attempt();
  }

  get settled(): boolean {
    return this.#resolve === undefined;
  }

  /** Replaces any earlier limit. */
  limitTo(timeoutMs: number): void {
    this.#cancelTimer?.();
    const reason = `timed out after ${Math.round(timeoutMs) / 1000}s`;
    this.#cancelTimer = systemClock.after(timeoutMs, () => this.giveUp(reason));
  }

  giveUp(reason: string): void {
    this.settle(noAnswer(reason));
  }

  settle(response: ApiResponse): void {
    this.#resolve?.(response);
    this.#resolve = undefined;
    this.#cancelTimer?.();
    this.#abort?.();
    this.#abort = undefined;
  }

  #attempt(): void {
    this.#route.credentials.get().then(
      (credential) => this.settled || this.#send(credential),
      (error) => this.giveUp(reasonOf(error)),
    );
  }

  #finish({ head, reader }: Reply): void {
    const read = reader.finish();
    if ("problem" in read) this.giveUp(read.problem);
    else this.settle({ ...head, body: read.body });
  }

  #send(credential: Credential): void {
    const { pool, credentials, largeReplies } = this.#route;
    let reply: Reply | undefined;
    let over = false;
    let size = 0;
    const conclude = (): boolean => {
      const first = !over && !this.settled;
      over = true;
      if (first) this.#abort = undefined;
      return first;
    };

    pool.present(credential.certificate);
    const outgoing = { ...this.#outgoing, headers: { ...this.#outgoing.headers, ...credential.headers } };
    this.#abort = pool.send(outgoing, {
      head: (status, headers) => {
        if (!over && !this.settled)
          reply = { head: { status, ...readTimes(headers) }, reader: this.#readerFor(status) };
      },
      data: (chunk) => {
        size += chunk.length;
        const problem = over || this.settled ? undefined : reply?.reader.push(chunk);
        if (problem) this.giveUp(problem);
      },
      end: () => {
        if (reply === undefined || !conclude()) return;
        if (reply.head.status === UNAUTHORIZED && !this.#refreshed) {
          this.#refreshed = true;
          credentials.reject(credential);
          return this.#attempt();
        }
        const whole = reply;
        if (size < LARGE_BYTES) this.#finish(whole);
        else largeReplies.take(() => this.settled || this.#finish(whole));
      },
      fail: (error, harmless) => {
        if (!conclude()) return;
        if (harmless && this.#resends++ < MAX_RESENDS) this.#attempt();
        else this.giveUp(reasonOf(error));
      },
    });
  }
}
