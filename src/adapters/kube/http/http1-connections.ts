import { Agent, request } from "node:http";
import type { Socket } from "node:net";
import type { Abort, Connection, Outgoing, Receiver } from "./exchange.ts";

/** Below the minute after which load balancers commonly drop an idle connection. */
const IDLE_TIMEOUT_MS = 30_000;

/** Kept-alive connections, one for each request in flight. */
export class Http1Connections implements Connection {
  readonly #host: string;
  readonly #agent: Agent;

  constructor(host: string, dial: () => Promise<Socket>) {
    this.#host = host;
    this.#agent = Object.assign(new Agent({ keepAlive: true, timeout: IDLE_TIMEOUT_MS }), {
      createConnection(_: unknown, done: (error: Error | null, socket?: Socket) => void): void {
        dial().then((socket) => done(null, socket), done);
      },
    });
  }

  send({ method, path, headers, body }: Outgoing, receiver: Receiver): Abort {
    const outgoing = request({ agent: this.#agent, method, path, headers: { ...headers, host: this.#host } });
    let answered = false;
    outgoing.on("response", (reply) => {
      answered = true;
      reply.on("data", (chunk: Buffer) => receiver.data(chunk));
      reply.on("end", () => receiver.end());
      reply.on("error", () => receiver.fail(new Error("the connection was closed"), false));
      receiver.head(reply.statusCode ?? 0, reply.headers);
    });
    // The server may close an idle connection just as it is reused. Only a read is sure to have done nothing.
    outgoing.on("error", (error) => receiver.fail(error, !answered && outgoing.reusedSocket && method === "GET"));
    outgoing.end(body);
    return () => outgoing.destroy();
  }

  drain(): void {
    this.#agent.maxFreeSockets = 0;
    for (const socket of Object.values(this.#agent.freeSockets).flat()) socket?.destroy();
  }

  destroy(): void {
    this.#agent.destroy();
  }
}
