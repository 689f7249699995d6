// From the paths that were given to streams of UTF-8 text, through folders, gzip and tar.

import { createReadStream } from "node:fs";
import { readdir, realpath, stat } from "node:fs/promises";
import { join } from "node:path";
import { pipeline, Readable } from "node:stream";
import { explainReadFailure } from "../../../adapters/text-file.ts";
import { cutOff, MAKE_ONE, MAX_WRAPPINGS, Refusal } from "../refusal.ts";
import { CHUNK_BYTES, type Chunks, gunzip, peek, toPlainUtf8 } from "./bytes.ts";
import { isLog } from "./layout.ts";

export interface Origin {
  /** For messages. */
  readonly name: string;
  /** It was found in a folder or an archive, so it may well be something else than a dump. */
  readonly found: boolean;
}

export interface FileVisitor {
  text(origin: Origin, chunks: Chunks): Promise<void>;
  /** A file that was found could not be opened or unpacked. */
  skipped(origin: Origin, reason: string): void;
}

const TAR_HEADER_BYTES = 512;

const OTHER_PACKINGS: Readonly<Record<string, string>> = {
  "504b0304": "zip",
  "28b52ffd": "zstd",
  fd377a58: "xz",
  "425a6839": "bzip2",
};

/** Words a failure of the file system or of gzip. Anything else is passed on as it is. */
function asRefusal(error: unknown): unknown {
  const { code, errno } = error as NodeJS.ErrnoException;
  if (code === undefined || errno === undefined) return error;
  if (code === "Z_BUF_ERROR") return cutOff("in the middle of its gzip data");
  if (code === "Z_DATA_ERROR") return new Refusal("is damaged gzip data; copy it again in binary mode");
  return new Refusal(explainReadFailure(code));
}

/** Throws `Refusal` about the path itself. "-" is standard input. */
export async function visitPath(path: string, visitor: FileVisitor): Promise<void> {
  try {
    if (path === "-") await visitStandardInput(visitor);
    else if ((await stat(path)).isDirectory()) await visitFolder(path, visitor, new Set());
    else await visitFile({ name: path, found: false }, visitor);
  } catch (error) {
    throw asRefusal(error);
  }
}

export function nameOf(path: string): string {
  return path === "-" ? "standard input" : path || "the empty path";
}

async function visitStandardInput(visitor: FileVisitor): Promise<void> {
  if (process.stdin.isTTY) throw new Refusal(`is a terminal; pipe a dump into it, or ${MAKE_ONE}`);
  await unwrap({ name: nameOf("-"), found: false }, process.stdin, visitor, 0);
}

async function visitFolder(folder: string, visitor: FileVisitor, visited: Set<string>): Promise<void> {
  const real = await realpath(folder);
  if (visited.has(real)) return;
  visited.add(real);
  for (const entry of (await readdir(folder)).sort()) {
    const origin = { name: join(folder, entry), found: true };
    if (entry.startsWith(".") || isLog(origin.name)) continue;
    await orSkip(origin, visitor, async () => {
      const status = await stat(origin.name);
      if (status.isDirectory()) await visitFolder(origin.name, visitor, visited);
      else if (status.isFile()) await visitFile(origin, visitor);
    });
  }
}

async function orSkip(origin: Origin, visitor: FileVisitor, visit: () => Promise<void>): Promise<void> {
  try {
    await visit();
  } catch (error) {
    const refusal = asRefusal(error);
    if (!(refusal instanceof Refusal)) throw error;
    visitor.skipped(origin, refusal.message);
  }
}

async function visitFile(origin: Origin, visitor: FileVisitor): Promise<void> {
  const stream = createReadStream(origin.name, { highWaterMark: CHUNK_BYTES });
  try {
    await unwrap(origin, stream, visitor, 0);
  } finally {
    stream.destroy();
  }
}

async function* withRefusals(chunks: Chunks): Chunks {
  try {
    yield* chunks;
  } catch (error) {
    throw asRefusal(error);
  }
}

/** Content decides what a file is, never its extension. */
async function unwrap(origin: Origin, source: Chunks, visitor: FileVisitor, wrappings: number): Promise<void> {
  if (wrappings > MAX_WRAPPINGS) throw new Refusal(`is packed more than ${MAX_WRAPPINGS} times over; unpack it first`);
  const { head, chunks } = await peek(withRefusals(source), TAR_HEADER_BYTES);
  const magic = head.toString("hex", 0, 4);
  if (magic.startsWith("1f8b")) return unwrap(origin, gunzip(chunks), visitor, wrappings + 1);
  if (/^ustar(\0| {2}\0)/.test(head.toString("latin1", 257, 265))) return visitTar(origin, chunks, visitor, wrappings);
  const packing = OTHER_PACKINGS[magic];
  if (packing) throw new Refusal(`is packed with ${packing}; unpack it first, since only gzip and tar are read`);
  await visitor.text(origin, toPlainUtf8(head, chunks));
}

async function visitTar(archive: Origin, chunks: Chunks, visitor: FileVisitor, wrappings: number): Promise<void> {
  // In the bundle, a CommonJS package that loads late has only a default export.
  const entries = (await import("tar-stream")).default.extract();
  let damage: Refusal | undefined;
  const asDamage = (error: unknown): Refusal => {
    damage ??= error instanceof Refusal ? error : cutOff("or damaged in the middle of its tar data");
    return damage;
  };
  async function* intact<T>(source: AsyncIterable<T>): AsyncGenerator<T> {
    try {
      yield* source;
    } catch (error) {
      throw asDamage(error);
    }
  }
  pipeline(Readable.from(chunks, { objectMode: false }), entries as unknown as NodeJS.WritableStream, () => {});
  for await (const entry of intact(entries)) {
    const origin = { name: `${archive.name}/${entry.header.name}`, found: true };
    const content = intact(entry as AsyncIterable<Buffer>);
    if (entry.header.type === "file" && !isLog(origin.name)) {
      await orSkip(origin, visitor, () => unwrap(origin, content, visitor, wrappings + 1));
    }
    // The next entry comes only when this one has been read to its end.
    while (!(await content.next()).done);
    if (damage) throw damage;
  }
}
