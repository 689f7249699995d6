import { type ClientHttp2Session, connect, constants } from "node:http2";
import type { Socket } from "node:net";
import type { Abort, Connection, Outgoing, Receiver } from "./exchange.ts";

export const PING_INTERVAL_MS = 5_000;
/** Counted in pings, not time, so that a stall of this process does not look like the server's death. */
const MAX_UNANSWERED_PINGS = 2;
/** The default of 64 KiB would make a list wait for a round trip after every few objects. */
const STREAM_WINDOW_BYTES = 4 * 1024 * 1024;
const SESSION_MEMORY_MB = 256;

export class Http2Connection implements Connection {
  /** Settles when the server has said how many streams it allows. */
  readonly ready: Promise<void>;
  readonly closed: Promise<void>;
  readonly #socket: Socket;
  readonly #session: ClientHttp2Session;
  readonly #watchEnders = new Set<() => void>();
  #streamLimit = 0;
  #openStreams = 0;
  #unansweredPings = 0;
  #failure: Error | undefined;

  constructor(origin: string, socket: Socket, pingIntervalMs: number) {
    this.#socket = socket;
    const session = connect(origin, {
      createConnection: () => socket,
      maxSessionMemory: SESSION_MEMORY_MB,
      settings: { enablePush: false, initialWindowSize: STREAM_WINDOW_BYTES },
    });
    this.#session = session;
    const pinger = setInterval(() => this.#ping(), pingIntervalMs).unref();
    this.closed = new Promise((resolve) => socket.once("close", () => resolve(clearInterval(pinger))));
    this.ready = new Promise((resolve, reject) => {
      session.on("remoteSettings", ({ maxConcurrentStreams = Infinity }) => {
        this.#streamLimit = Math.max(maxConcurrentStreams, 1);
        resolve();
      });
      this.closed.then(() => reject(this.#failure ?? new Error("the server closed the connection at once")));
    });
    session.once("connect", () => session.destroyed || session.setLocalWindowSize(4 * STREAM_WINDOW_BYTES));
    session.on("goaway", () => this.drain());
    session.on("error", (error) => this.#abandon(error));
  }

  get hasRoom(): boolean {
    return !this.#session.closed && !this.#session.destroyed && this.#openStreams < this.#streamLimit;
  }

  send({ method, path, headers, body, isWatch }: Outgoing, receiver: Receiver): Abort {
    const stream = this.#session.request({ ...headers, ":method": method, ":path": path }, { endStream: !body });
    const abort = (): void => stream.close(constants.NGHTTP2_CANCEL);
    let answered = false;
    let failure: Error | undefined;
    const finish = (): void => {
      const refused = !answered && stream.rstCode === constants.NGHTTP2_REFUSED_STREAM;
      if (answered && !failure && !stream.rstCode) receiver.end();
      else receiver.fail(this.#failure ?? failure ?? new Error("the connection was closed"), refused);
    };
    const endWatch = (): void => {
      if (answered) receiver.end();
      else receiver.fail(new Error("the connection is closing"), true);
      abort();
    };

    this.#openStreams++;
    if (isWatch) this.#watchEnders.add(endWatch);
    stream.on("response", (head) => {
      answered = true;
      receiver.head(head[":status"] ?? 0, head);
      // Only now: a stream that is already flowing can emit its first data before this event.
      stream.on("data", (chunk: Buffer) => {
        // The answer to a ping can be queued behind a long reply.
        this.#unansweredPings = 0;
        receiver.data(chunk);
      });
    });
    stream.on("error", (error) => {
      failure = error;
    });
    // Not "end", which Node.js also emits for a stream that was cut off.
    stream.on("close", () => {
      this.#openStreams--;
      this.#watchEnders.delete(endWatch);
      finish();
    });
    if (body) stream.end(body);
    return abort;
  }

  drain(): void {
    this.#session.close();
    // A closing session sends no pings, so a watch left on it could die unnoticed.
    for (const endWatch of this.#watchEnders) endWatch();
    this.#watchEnders.clear();
  }

  destroy(): void {
    this.#abandon(new Error("the connection was closed"));
  }

  #abandon(error: Error): void {
    this.#failure ??= error;
    this.#session.destroy(error);
    // The session would wait for its GOAWAY to be written, which on a dead connection is never.
    this.#socket.destroy();
  }

  #ping(): void {
    if (this.#session.closed || this.#session.destroyed) {
      if (this.#openStreams === 0) this.destroy();
    } else if (this.#unansweredPings++ >= MAX_UNANSWERED_PINGS) {
      this.#abandon(new Error("the connection went silent and did not answer pings"));
    } else {
      this.#session.ping((error) => {
        if (!error) this.#unansweredPings = 0;
      });
    }
  }
}
