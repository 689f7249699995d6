// How gRPC lays a unary call over HTTP/2.
import type { IncomingHttpHeaders } from "node:http2";
import type { CallResult } from "../../controller/ports/storage.ts";
import { Code } from "../../core/attachment/calls.ts";

/** An unpaged listing of a large account is far over gRPC's usual 4 MiB. */
const MAX_REPLY_MIB = 256;
/** One byte that says whether the message is compressed, and four for its length. */
const PREFIX_BYTES = 5;
const LARGEST_TIMEOUT = 99_999_999;

export function framed(message: Uint8Array): Buffer {
  const frame = Buffer.allocUnsafe(PREFIX_BYTES + message.length);
  frame[0] = 0;
  frame.writeUInt32BE(message.length, 1);
  frame.set(message, PREFIX_BYTES);
  return frame;
}

/** The value may have eight digits. */
export function timeoutHeader(timeoutMs: number): string {
  if (timeoutMs <= LARGEST_TIMEOUT) return `${Math.ceil(timeoutMs)}m`;
  return `${Math.min(Math.ceil(timeoutMs / 1_000), LARGEST_TIMEOUT)}S`;
}

/** Unlike `decodeURIComponent`, it takes broken escapes and broken characters, as the protocol demands. */
function percentDecoded(text: string): string {
  const bytes = text.replace(/%([\da-f]{2})/gi, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
  return Buffer.from(bytes, "latin1").toString();
}

/** Only the driver's own status is its answer. Whatever else happens leaves the call's outcome unknown. */
function unreadable(problem: string): CallResult<never> {
  return { ok: false, code: Code.Unavailable, message: `the driver's reply ${problem}` };
}

/** Takes in the reply to one call. */
export class Reply {
  readonly #chunks: Buffer[] = [];
  #size = 0;
  #httpStatus: unknown;
  #ending: IncomingHttpHeaders | undefined;

  /** The headers or the trailers. The status is in whichever ends the reply. */
  head(headers: IncomingHttpHeaders, isLast: boolean): void {
    this.#httpStatus ??= headers[":status"];
    if (isLast && headers["grpc-status"] !== undefined) this.#ending = headers;
  }

  /** Gives the call's result, if the rest is not worth reading. */
  push(chunk: Buffer): CallResult<never> | undefined {
    this.#size += chunk.length;
    if (this.#size > MAX_REPLY_MIB * 2 ** 20) return unreadable(`is over ${MAX_REPLY_MIB} MiB; set --max-entries`);
    this.#chunks.push(chunk);
    return undefined;
  }

  /** Undefined if it was cut off before its status. */
  result<Answer>(decode: (message: Buffer) => Answer): CallResult<Answer> | undefined {
    if (this.#httpStatus !== undefined && this.#httpStatus !== 200 && this.#ending === undefined)
      return unreadable(`is HTTP ${this.#httpStatus}, not gRPC; check --csi-address`);
    if (this.#ending === undefined) return undefined;
    const { "grpc-status": status, "grpc-message": message = "" } = this.#ending;
    if (!/^\d{1,9}$/.test(String(status))) return unreadable("has a status that is no number");
    if (Number(status) !== Code.OK) return { ok: false, code: Number(status), message: percentDecoded(`${message}`) };
    const body = Buffer.concat(this.#chunks);
    const isWhole = body.length >= PREFIX_BYTES && body[0] === 0 && body.readUInt32BE(1) === body.length - PREFIX_BYTES;
    if (!isWhole) return unreadable("is not one whole, uncompressed message");
    try {
      return { ok: true, value: decode(body.subarray(PREFIX_BYTES)) };
    } catch {
      return unreadable("is not the message that CSI defines");
    }
  }
}
