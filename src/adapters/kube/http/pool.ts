import { setMaxListeners } from "node:events";
import type { Socket } from "node:net";
import type { TLSSocket } from "node:tls";
import { singleFlight } from "../../../util/single-flight.ts";
import type { ClientCertificate } from "./certificates.ts";
import { type DialOptions, dial } from "./dial.ts";
import type { Endpoint } from "./endpoint.ts";
import type { Abort, Connection, Outgoing, Receiver } from "./exchange.ts";
import { Http1Connections } from "./http1-connections.ts";
import { Http2Connection } from "./http2-connection.ts";

/**
 * The connections to one server: one HTTP/2 connection, more when its streams run out, or HTTP/1.1 where that is
 * all there is. Built on Node's own modules because undici's HTTP/2 is experimental on Node.js 20.
 */
export class Pool {
  /** Adds a connection, or joins the attempt under way. */
  readonly connect = singleFlight(() => this.#grow());
  readonly #endpoint: Endpoint;
  readonly #pingIntervalMs: number;
  readonly #closing = new AbortController();
  readonly #http2 = new Set<Http2Connection>();
  readonly #retired = new Set<Connection>();
  #http1: Http1Connections | undefined;
  #certificate: ClientCertificate | undefined;

  constructor(endpoint: Endpoint, pingIntervalMs: number) {
    this.#endpoint = endpoint;
    this.#pingIntervalMs = pingIntervalMs;
    setMaxListeners(0, this.#closing.signal);
  }

  /** A connection is authenticated once, so a new certificate needs new connections. */
  present(certificate: ClientCertificate | undefined): void {
    if (certificate?.cert === this.#certificate?.cert) return;
    this.#certificate = certificate;
    for (const connection of this.#http2) connection.drain();
    if (this.#http1) this.#retired.add(this.#http1);
    this.#http1?.drain();
    this.#http1 = undefined;
  }

  /** Sends as soon as there is a connection with room. Once aborted, a request that is still waiting is never sent. */
  send(outgoing: Outgoing, receiver: Receiver): Abort {
    let aborted = false;
    let abortSent: Abort | undefined;
    const sendWhenConnected = async (): Promise<void> => {
      while (!aborted) {
        const connection = this.#http1 ?? [...this.#http2].find((connection) => connection.hasRoom);
        if (connection) {
          abortSent = connection.send(outgoing, receiver);
          return;
        }
        await this.connect();
      }
    };
    sendWhenConnected().catch((error) => receiver.fail(error, false));
    return () => {
      aborted = true;
      abortSent?.();
    };
  }

  close(): void {
    this.#closing.abort();
    for (const connection of [...this.#http2, ...this.#retired, this.#http1]) connection?.destroy();
  }

  async #grow(): Promise<void> {
    const { url } = this.#endpoint;
    if (url.protocol === "https:") {
      const certificate = this.#certificate;
      const socket = await this.#dial(["h2", "http/1.1"]);
      if (certificate !== this.#certificate || this.#closing.signal.aborted) return void socket.destroy();
      if ((socket as TLSSocket).alpnProtocol === "h2") return this.#adopt(socket);
      socket.destroy();
    }
    this.#http1 = new Http1Connections(url.host, () => this.#dial(["http/1.1"]));
  }

  async #adopt(socket: Socket): Promise<void> {
    const connection = new Http2Connection(this.#endpoint.url.origin, socket, this.#pingIntervalMs);
    this.#http2.add(connection);
    connection.closed.then(() => this.#http2.delete(connection));
    await connection.ready;
    // Otherwise a server that is shutting down would be dialled again without a pause.
    if (!connection.hasRoom) throw new Error("the server is not taking requests");
  }

  #dial(protocols: DialOptions["protocols"]): Promise<Socket> {
    return dial(this.#endpoint, { certificate: this.#certificate, protocols, signal: this.#closing.signal });
  }
}
