// Unary calls are a small part of gRPC. @grpc/grpc-js spent a ninth of a burst's CPU time on the rest (resolving,
// balancing, filters), and it reports some failures of its own under codes that pass for the driver's answer.

import { type ClientHttp2Session, type ClientHttp2Stream, connect, constants } from "node:http2";
import { createConnection } from "node:net";
import type { CallResult } from "../../controller/ports/storage.ts";
import { Code } from "../../core/attachment/calls.ts";
import { systemClock } from "../clock.ts";
import { framed, Reply, timeoutHeader } from "./grpc-wire.ts";
import type { Method } from "./protocol.ts";

const PING_MS = 5_000;
const SESSION_MEMORY_MB = 512;
const STOPPING = { ok: false, code: Code.Canceled, message: "mooring is stopping" } as const;
/** In Go's words, which runbooks and alerts match on. */
const TIMED_OUT = { ok: false, code: Code.DeadlineExceeded, message: "context deadline exceeded" } as const;

const CONNECT_FAILURES: Readonly<Record<string, string>> = {
  ENOENT: "the driver's socket does not exist",
  ECONNREFUSED: "nothing listens on the driver's socket",
  EACCES: "the driver's socket is closed to this user",
};

function explain(error: Error | undefined): string {
  const { syscall, code = "" } = (error?.cause ?? error ?? {}) as NodeJS.ErrnoException;
  if (syscall === "connect") return CONNECT_FAILURES[code] ?? `the driver's socket cannot be opened (${code})`;
  return `the call ended with no answer from the driver${error ? `: ${error.message}` : ""}`;
}

function cancel(stream: ClientHttp2Stream): void {
  // Closing a stream that still waits for its connection would send it first.
  if (stream.pending) stream.destroy();
  else stream.close(constants.NGHTTP2_CANCEL);
}

/** Unary gRPC calls over one Unix socket. It never repeats a call: only the controller knows whether that is safe. */
export class Channel {
  readonly #path: string;
  readonly #openCalls = new Map<ClientHttp2Session, number>();
  #current: ClientHttp2Session | undefined;
  #closed = false;

  constructor(path: string) {
    this.#path = path;
  }

  call<Request, Answer>(
    method: Method<Request, Answer>,
    request: Request,
    timeoutMs: number,
  ): Promise<CallResult<Answer>> {
    if (this.#closed) return Promise.resolve(STOPPING);
    if (timeoutMs <= 0) return Promise.resolve(TIMED_OUT);
    return new Promise((resolve) => {
      const body = framed(method.encode(request));
      const session = this.#connected();
      this.#openCalls.set(session, (this.#openCalls.get(session) ?? 0) + 1);
      const stream = session.request({
        ":method": "POST",
        ":path": method.path,
        "content-type": "application/grpc",
        "grpc-timeout": timeoutHeader(timeoutMs),
        te: "trailers",
      });
      const reply = new Reply();
      let failure: Error | undefined;
      let abandonedWith: CallResult<Answer> | undefined;
      const abandon = (result: CallResult<Answer>): void => {
        abandonedWith = result;
        resolve(result);
        cancel(stream);
        if (result === TIMED_OUT) this.#suspect(session);
      };
      const cancelTimer = systemClock.after(timeoutMs, () => abandon(TIMED_OUT));
      stream.on("response", (headers, flags) => reply.head(headers, (flags & constants.NGHTTP2_FLAG_END_STREAM) !== 0));
      stream.on("trailers", (trailers) => reply.head(trailers, true));
      stream.on("data", (chunk: Buffer) => {
        const refusal = reply.push(chunk);
        if (refusal) abandon(refusal);
      });
      stream.on("error", (error) => {
        failure = error;
      });
      stream.on("close", () => {
        cancelTimer();
        const answer = abandonedWith ?? reply.result(method.decode);
        this.#release(session, answer !== undefined);
        resolve(answer ?? (this.#closed ? STOPPING : { ok: false, code: Code.Unavailable, message: explain(failure) }));
      });
      stream.end(body);
    });
  }

  close(): void {
    this.#closed = true;
    for (const session of this.#openCalls.keys()) session.destroy();
  }

  /** Whatever is wrong with a connection, the next call gets a new one. Calls already made finish on the old. */
  #release(session: ClientHttp2Session, isSound: boolean): void {
    if (!isSound && this.#current === session) this.#current = undefined;
    const left = (this.#openCalls.get(session) ?? 0) - 1;
    if (left >= 0) this.#openCalls.set(session, left);
    if (left === 0 && this.#current !== session) session.destroy();
  }

  /** The call may have been slow, or the connection hung. If it ignores a ping, its other calls need wait no longer. */
  #suspect(session: ClientHttp2Session): void {
    if (this.#current !== session || session.destroyed) return;
    this.#current = undefined;
    const ending = setTimeout(() => session.destroy(), PING_MS).unref();
    if (!session.connecting) session.ping((error) => error ?? clearTimeout(ending));
  }

  #connected(): ClientHttp2Session {
    if (this.#current && !this.#current.closed && !this.#current.destroyed) return this.#current;
    const session = connect("http://localhost", {
      createConnection: () => createConnection(this.#path),
      maxSessionMemory: SESSION_MEMORY_MB,
      // Until the driver says how many calls it takes at once, and so shows that it is listening.
      peerMaxConcurrentStreams: 0,
      settings: { enablePush: false },
    });
    // Each call hears of the failure through its own stream.
    session.on("error", () => undefined).on("close", () => this.#openCalls.delete(session));
    this.#current = session;
    return session;
  }
}
