import { accessSync, constants, statSync } from "node:fs";
import { resolve } from "node:path";
import { UsageError } from "../../util/usage-error.ts";

/** The size of `sun_path`, less its terminator. Node cuts a longer path short without a word. */
const MAX_PATH_BYTES = process.platform === "linux" ? 107 : 103;

/** The absolute path that a `PATH`, `unix://PATH` or `unix:PATH` names. The socket need not exist yet. */
export function socketPath(address: string): string {
  const refuse = (problem: string): never => {
    throw new UsageError(`CSI address "${address}" ${problem}`);
  };
  const isUnixUrl = /^unix:/i.test(address);
  if (!isUnixUrl && /^[a-z][a-z\d+.-]*:\/\/|^[^/]*:\d+$/i.test(address)) {
    refuse("is not a Unix socket; give the socket's path or a unix:// URL");
  }
  const given = isUnixUrl ? address.replace(/^unix:(\/\/)?/i, "") : address;
  if (given === "") refuse("names no socket; give the path of the driver's socket");

  const path = resolve(given);
  const bytes = Buffer.byteLength(path);
  if (bytes > MAX_PATH_BYTES) {
    refuse(`is a path of ${bytes} bytes, and a socket's may have ${MAX_PATH_BYTES}; move it or use a shorter link`);
  }
  const problem = problemWithFile(path);
  return problem === undefined ? path : refuse(problem);
}

function problemWithFile(path: string): string | undefined {
  try {
    const file = statSync(path);
    if (!file.isSocket()) {
      return `is ${file.isDirectory() ? "a directory" : "a file"}, not a socket; give the path of the driver's socket`;
    }
    accessSync(path, constants.W_OK);
    return undefined;
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "ENOENT") return undefined;
    if (code === "EACCES") return "is closed to this user; run as the driver's user or change the socket's mode";
    return `cannot be opened (${code}); check the path`;
  }
}
