import { isAscii } from "node:buffer";
import type { Chunks } from "../input/bytes.ts";
import { MAX_OBJECT_BYTES, tooLarge } from "../refusal.ts";

export const NEWLINE = 0x0a;

/** The unread part of a stream that is in memory. Scanners count from `at`, because `more` moves the bytes. */
export class Window {
  bytes: Buffer = Buffer.alloc(0);
  at = 0;
  /** The line on which `at` lies. */
  line = 1;
  #received = 0;
  #store: Buffer = Buffer.alloc(0);
  readonly #chunks: AsyncIterator<Buffer>;

  constructor(chunks: Chunks) {
    this.#chunks = chunks[Symbol.asyncIterator]();
  }

  get size(): number {
    return this.bytes.length - this.at;
  }

  get bytesRead(): number {
    return this.#received - this.size;
  }

  /** Drops what has been read and adds a chunk. False at the end of the stream. */
  async more(): Promise<boolean> {
    const kept = this.size;
    if (kept > MAX_OBJECT_BYTES) throw tooLarge(this.line);
    const { done, value: chunk } = await this.#chunks.next();
    if (done) return false;
    this.#received += chunk.length;
    const length = kept + chunk.length;
    if (length > this.#store.length) this.#store = Buffer.allocUnsafe(2 * length);
    this.bytes.copy(this.#store, 0, this.at);
    chunk.copy(this.#store, kept);
    this.bytes = this.#store.subarray(0, length);
    this.at = 0;
    return true;
  }

  /** The next bytes as text, fewer at the end of the stream. */
  async peek(length: number): Promise<string> {
    while (this.size < length && (await this.more()));
    return this.bytes.toString("utf8", this.at, this.at + length);
  }

  /** The length of the rest of this line, with its line break. */
  async lineLength(): Promise<number> {
    for (let searched = 0; ; ) {
      const end = this.bytes.indexOf(NEWLINE, this.at + searched);
      if (end >= 0) return end + 1 - this.at;
      searched = this.size;
      if (!(await this.more())) return searched;
    }
  }

  /** Reads `length` bytes that hold `lines` line breaks. The text is a copy and keeps nothing else alive. */
  take(length: number, lines: number): string {
    if (length > MAX_OBJECT_BYTES) throw tooLarge(this.line);
    const piece = this.bytes.subarray(this.at, this.at + length);
    const text = piece.toString(isAscii(piece) ? "latin1" : "utf8");
    this.at += length;
    this.line += lines;
    return text;
  }

  /** Drops everything up to the end of `marker`, however far that is. False if it never comes. */
  async skipPast(marker: string): Promise<boolean> {
    for (;;) {
      const found = this.bytes.indexOf(marker, this.at);
      const end = found >= 0 ? found + marker.length : Math.max(this.at, this.bytes.length - marker.length);
      for (; this.at < end; this.at++) if (this.bytes[this.at] === NEWLINE) this.line++;
      if (found >= 0) return true;
      if (!(await this.more())) return false;
    }
  }
}
