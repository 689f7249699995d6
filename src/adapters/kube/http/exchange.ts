// What the pool asks of a connection, whether it speaks HTTP/2 or HTTP/1.1.
import type { IncomingHttpHeaders } from "node:http";

export interface Outgoing {
  readonly method: string;
  readonly path: string;
  readonly headers: Readonly<Record<string, string | string[]>>;
  readonly body?: Buffer | undefined;
  /** A watch. A draining connection ends it, where it would wait for any other request. */
  readonly isWatch: boolean;
}

/** Hears of one reply: `head`, then `data`, then `end`. `fail` can come at any point. */
export interface Receiver {
  head(status: number, headers: IncomingHttpHeaders): void;
  data(chunk: Buffer): void;
  end(): void;
  /** `harmless` when the request is known to have had no effect, so that it can be sent again. */
  fail(error: Error, harmless: boolean): void;
}

export type Abort = () => void;

/** Something that can carry a request now. */
export interface Connection {
  send(outgoing: Outgoing, receiver: Receiver): Abort;
  /** Lets the requests in flight finish, and then closes. */
  drain(): void;
  destroy(): void;
}
