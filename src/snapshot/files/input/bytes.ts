import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { decoderFor } from "../../../adapters/text-file.ts";

export type Chunks = AsyncIterable<Buffer>;

export const CHUNK_BYTES = 256 * 1024;

/** Gives at least `length` bytes, unless the stream is shorter, and the whole stream again. */
export async function peek(source: Chunks, length: number): Promise<{ head: Buffer; chunks: Chunks }> {
  const iterator = source[Symbol.asyncIterator]();
  const first: Buffer[] = [];
  for (let total = 0; total < length; ) {
    const { done, value } = await iterator.next();
    if (done) break;
    first.push(value);
    total += value.length;
  }
  const head = Buffer.concat(first);
  async function* again(): Chunks {
    yield head;
    for (let next = await iterator.next(); !next.done; next = await iterator.next()) yield next.value;
  }
  return { head, chunks: again() };
}

export function gunzip(chunks: Chunks): Chunks {
  // A failure reaches whoever iterates over the result.
  return pipeline(Readable.from(chunks, { objectMode: false }), createGunzip({ chunkSize: CHUNK_BYTES }), () => {});
}

/** Web pages and chat programs indent with these. */
const NON_BREAKING_SPACE = "\u00a0";

/** Most files are plain UTF-8 already, and pass untouched. `head` is the start of `chunks`. */
export async function* toPlainUtf8(head: Buffer, chunks: Chunks): Chunks {
  const decoder = decoderFor(head);
  if (decoder.encoding === "utf-8" && !head.includes(NON_BREAKING_SPACE)) return yield* chunks;
  for await (const chunk of chunks) {
    yield Buffer.from(decoder.decode(chunk, { stream: true }).replaceAll(NON_BREAKING_SPACE, " "));
  }
}
