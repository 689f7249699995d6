import type { IncomingHttpHeaders } from "node:http";

export interface Outgoing {
  readonly method: string;
  readonly path: string;
  readonly headers: Readonly<Record<string, string | string[]>>;
  readonly body?: Buffer | undefined;
  /** A watch, which is never finished and so is not waited for when its connection is given up. */
  readonly endless: boolean;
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
export interface Carrier {
  send(outgoing: Outgoing, receiver: Receiver): Abort;
  /** Lets the requests in flight finish, and then closes. */
  drain(): void;
  destroy(): void;
}
