// Reads of /proc, /sys and the kubelet's directories, whose entries come and go at any moment.

import { type Dirent, lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { posix } from "node:path";
import { attempt } from "../../util/attempt.ts";

const MOST_LINKS = 40;

export function codeOf(error: unknown): string {
  return (error as NodeJS.ErrnoException).code ?? String(error);
}

/** Undefined for what has gone. A process that has ended gives ESRCH, and a zombie EINVAL. */
export function unlessGone<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch (error) {
    if (["ENOENT", "ENOTDIR", "ESRCH", "EINVAL"].includes(codeOf(error))) return undefined;
    throw error;
  }
}

export function lineIn(path: string): string {
  return attempt(() => readFileSync(path, "utf8").trim()) ?? "";
}

/** The types come with the listing, so no entry is touched, and a symlink is never taken for a directory. */
export function entriesIn(path: string): readonly Dirent[] {
  return unlessGone(() => readdirSync(path, { withFileTypes: true })) ?? [];
}

export function directoriesIn(path: string): readonly string[] {
  return entriesIn(path).flatMap((entry) => (entry.isDirectory() ? entry.name : []));
}

/** Like realpath, but for another process's view of the machine: the kernel would resolve links from our own root. */
export function resolveWithin(view: string, path: string): string | undefined {
  const rest = path.split("/");
  let resolved = "/";
  for (let links = 0, name = rest.shift(); name !== undefined; name = rest.shift()) {
    const next = posix.join(resolved, name);
    const entry = unlessGone(() => lstatSync(`${view}${next}`));
    if (!entry?.isSymbolicLink()) {
      if (!entry?.isDirectory()) return undefined;
      resolved = next;
      continue;
    }
    if (++links > MOST_LINKS) return undefined;
    const target = readlinkSync(`${view}${next}`);
    if (target.startsWith("/")) resolved = "/";
    rest.unshift(...target.split("/"));
  }
  return resolved;
}
