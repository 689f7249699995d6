// Turns the bytes of an API server's reply into a body, or into watch events.

import type { IncomingHttpHeaders } from "node:http";
import { type Fields, isFields } from "../../../core/facts/fields.ts";
import { scrub } from "../../../core/facts/scrub.ts";
import { attempt } from "../../../util/attempt.ts";
import { isOk } from "../responses.ts";
import { type ApiResponse, NO_ANSWER, type WatchEvent } from "../transport.ts";
import type { Trim } from "./trim.ts";

const MIB = 1024 * 1024;
/** Half the longest string that V8 can hold. */
const MAX_REPLY_MIB = 256;
/** etcd stores at most 1.5 MiB for an object unless told otherwise. */
export const MAX_EVENT_MIB = 16;
const QUOTED_CHARACTERS = 200;
const NEWLINE = 0x0a;
const PROTOBUF_MAGIC = Buffer.from("k8s\0");
const EVENT_TYPES: ReadonlySet<unknown> = new Set(["ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"]);

/** Takes in the body of one reply. */
export interface BodyReader {
  /** Gives what is wrong, if the rest is not worth reading. */
  push(chunk: Buffer): string | undefined;
  finish(): { readonly body: unknown } | { readonly problem: string };
}

export function noAnswer(message: string): ApiResponse {
  return { status: NO_ANSWER, body: { message: scrub(message) } };
}

/** A Status quotes what a webhook or a validation said, in its message and in its causes. */
function scrubbed(status: unknown): unknown {
  return JSON.parse(JSON.stringify(status), (key, value) =>
    key === "message" && typeof value === "string" ? scrub(value) : value,
  );
}

/** Decodes one kind of list, and a refusal of it. Each gives undefined for anything but a whole message of its kind. */
export interface ProtobufList {
  readonly kind: string;
  readList(envelope: Buffer): Fields | undefined;
  readStatus(envelope: Buffer): Fields | undefined;
}

interface BodyOptions {
  readonly maxMiB?: number;
  readonly trim?: Trim | undefined;
  /** For a request that accepts protobuf. */
  readonly protobuf?: ProtobufList | undefined;
}

/** Most replies and events arrive in one piece, which needs no copy. */
function joined(pieces: readonly Buffer[]): Buffer {
  return (pieces.length === 1 && pieces[0]) || Buffer.concat(pieces);
}

function decode(json: Buffer, trim: Trim | undefined): string {
  return (trim?.(json) ?? json).toString();
}

export function wholeBodyReader(
  status: number,
  { maxMiB = MAX_REPLY_MIB, trim, protobuf }: BodyOptions = {},
): BodyReader {
  const chunks: Buffer[] = [];
  let size = 0;
  return {
    push(chunk) {
      chunks.push(chunk);
      size += chunk.length;
      return size > maxMiB * MIB ? `the reply is larger than ${maxMiB} MiB` : undefined;
    },
    finish() {
      const bytes = joined(chunks.splice(0));
      if (protobuf && PROTOBUF_MAGIC.equals(bytes.subarray(0, PROTOBUF_MAGIC.length))) {
        return protobufReply(status, bytes.subarray(PROTOBUF_MAGIC.length), protobuf);
      }
      const text = decode(bytes, isOk({ status }) ? trim : undefined);
      const body: unknown = attempt(() => JSON.parse(text));
      if (isOk({ status })) {
        // Not quoted: it may be a Secret that was cut short.
        return isFields(body) ? { body } : { problem: "the reply is not JSON; check that this is an API server" };
      }
      if (isFields(body) && typeof body.message === "string") return { body: scrubbed(body) };
      // Proxies and load balancers answer in text or HTML.
      const quoted = scrub(text)
        .slice(0, QUOTED_CHARACTERS)
        .replace(/[\s\p{Cc}]+/gu, " ");
      return { body: { message: `HTTP ${status} ${quoted.trim()}`.trim() } };
    },
  };
}

function protobufReply(status: number, envelope: Buffer, protobuf: ProtobufList): ReturnType<BodyReader["finish"]> {
  if (!isOk({ status })) return { body: scrubbed(protobuf.readStatus(envelope) ?? { message: `HTTP ${status}` }) };
  const body = protobuf.readList(envelope);
  return body ? { body } : { problem: `the reply is not a whole ${protobuf.kind}` };
}

/** One event to a line. Lines are cut as bytes and decoded whole, so a chunk may end inside a character. */
export function eventReader(onEvent: (event: WatchEvent) => void, trim?: Trim): BodyReader {
  let pieces: Buffer[] = [];
  let size = 0;

  const add = (piece: Buffer): string | undefined => {
    pieces.push(piece);
    size += piece.length;
    return size > MAX_EVENT_MIB * MIB ? `a watch event is larger than ${MAX_EVENT_MIB} MiB` : undefined;
  };
  const endLine = (): string | undefined => {
    const line = decode(joined(pieces), trim);
    pieces = [];
    size = 0;
    if (line.trim() === "") return undefined;
    const event: unknown = attempt(() => JSON.parse(line));
    if (!isFields(event) || !EVENT_TYPES.has(event.type)) return "a watch event was cut short or is not one";
    onEvent((event.type === "ERROR" ? scrubbed(event) : event) as unknown as WatchEvent);
    return undefined;
  };

  return {
    push(chunk) {
      let start = 0;
      for (let end = chunk.indexOf(NEWLINE); end !== -1; end = chunk.indexOf(NEWLINE, start)) {
        const problem = add(chunk.subarray(start, end)) ?? endLine();
        if (problem) return problem;
        start = end + 1;
      }
      return start < chunk.length ? add(chunk.subarray(start)) : undefined;
    },
    finish() {
      const problem = endLine();
      return problem ? { problem } : { body: {} };
    },
  };
}

export function readTimes(headers: IncomingHttpHeaders): Pick<ApiResponse, "dateMs" | "retryAfterMs"> {
  const dateMs = Date.parse(headers.date ?? "") || undefined;
  const retryAfter = headers["retry-after"]?.trim() ?? "";
  if (/^\d+(\.\d+)?$/.test(retryAfter)) return { dateMs, retryAfterMs: Number(retryAfter) * 1000 };
  // A date is by the server's clock, so it is measured from the server's.
  const untilMs = retryAfter.endsWith("GMT") ? Date.parse(retryAfter) - (dateMs ?? Date.now()) : Number.NaN;
  return { dateMs, retryAfterMs: Number.isNaN(untilMs) ? undefined : Math.max(untilMs, 0) };
}
