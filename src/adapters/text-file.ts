// Reads a small file that a person named, in whatever encoding their editor wrote it.
import { closeSync, openSync, readSync } from "node:fs";
import { TextDecoder } from "node:util";
import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";
import { UsageError } from "../util/usage-error.ts";

const MAX_FILE_MIB = 16;
const CHUNK_BYTES = 64 * 1024;

const READ_FAILURES: Readonly<Record<string, string>> = {
  ENOENT: "does not exist; check the path",
  ENOTDIR: "does not exist; check the path",
  EACCES: "may not be read by this user; check its permissions",
  EISDIR: "is a directory; name the file in it",
};

/** The cause and the next step, to follow the file's name. */
export function explainReadFailure(code: string): string {
  return READ_FAILURES[code] ?? `cannot be read (${code}); check the path`;
}

/** Reads by chunks because a pipe, as in `--kubeconfig <(...)`, has no size to check first. */
function readWithinLimit(path: string): Buffer | undefined {
  const file = openSync(path, "r");
  try {
    const chunks: Buffer[] = [];
    for (let total = 0; total <= MAX_FILE_MIB * 1024 * 1024; ) {
      const chunk = Buffer.allocUnsafe(CHUNK_BYTES);
      const length = readSync(file, chunk);
      if (length === 0) return Buffer.concat(chunks);
      chunks.push(chunk.subarray(0, length));
      total += length;
    }
    return undefined;
  } finally {
    closeSync(file);
  }
}

/** For UTF-8, unless `head` starts with a byte-order mark, as PowerShell's UTF-16 does. */
export function decoderFor(head: Buffer): TextDecoder {
  return new TextDecoder(getBOMEncoding(head) ?? "utf-8");
}

export function decodeText(bytes: Buffer): string {
  return decoderFor(bytes).decode(bytes).replace(/\r\n?/g, "\n");
}

/** `what` names the file's role in messages. */
export function readTextFile(path: string, what: string): string {
  let bytes: Buffer | undefined;
  try {
    bytes = readWithinLimit(path);
  } catch (error) {
    const { code = "unknown error" } = error as NodeJS.ErrnoException;
    throw new UsageError(`${what} ${path} ${explainReadFailure(code)}`);
  }
  if (bytes === undefined) throw new UsageError(`${what} ${path} is larger than ${MAX_FILE_MIB} MiB; check the path`);
  return decodeText(bytes);
}
