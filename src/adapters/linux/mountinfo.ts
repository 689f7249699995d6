// Linux's mount table. No library on npm both undoes its escapes and keeps a mount's root within its filesystem.
import { scrub } from "../../core/facts/scrub.ts";

export interface Mount {
  /** `major:minor`. A filesystem with no block device has the major number 0. */
  readonly device: string;
  /** The directory of that filesystem which appears at `path`. */
  readonly root: string;
  /** That directory has been removed. */
  readonly isDeleted: boolean;
  readonly path: string;
  readonly type: string;
  readonly source: string;
}

const DELETED = "//deleted";

function unescaped(field: string): string {
  return field.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));
}

/** Throws on a line that is no mount, since a table with a hole in it would make a mounted disk look free. */
export function parseMountinfo(table: string): readonly Mount[] {
  const lines = table.split("\n").filter((line) => line !== "");
  return lines.map((line) => {
    const fields = line.split(" ");
    const [, , device = "", root = "", path = ""] = fields;
    const separator = fields.indexOf("-", 6);
    if (separator < 0 || !/^\d+:\d+$/.test(device))
      throw new Error(`not a line of mountinfo: ${scrub(line).slice(0, 200)}`);
    const isDeleted = root.endsWith(DELETED);
    return {
      device,
      root: unescaped(isDeleted ? root.slice(0, -DELETED.length) : root),
      isDeleted,
      path: unescaped(path),
      type: unescaped(fields[separator + 1] ?? ""),
      source: unescaped(fields[separator + 2] ?? ""),
    };
  });
}

/** The rest of `path`, which is empty or starts with a slash. Undefined if it is not in that directory. */
export function below(directory: string, path: string): string | undefined {
  if (directory === "/") return path === "/" ? "" : path;
  return path === directory || path.startsWith(`${directory}/`) ? path.slice(directory.length) : undefined;
}

function joined(directory: string, rest: string): string {
  return directory === "/" ? rest || "/" : directory + rest;
}

export function mountHolding(mounts: readonly Mount[], path: string): Mount | undefined {
  let best: Mount | undefined;
  for (const mount of mounts) {
    if (mount.path.length >= (best?.path.length ?? 0) && below(mount.path, path) !== undefined) best = mount;
  }
  return best;
}

/** Every path at which a directory appears, its own first. Mounts under a bind-mounted kubelet root appear at each. */
export function aliasesOf(mounts: readonly Mount[], directory: string): readonly string[] {
  const holder = mountHolding(mounts, directory);
  if (!holder) return [directory];
  const inFilesystem = joined(holder.root, below(holder.path, directory) ?? "");
  const others = mounts.flatMap(({ device, root, path }) => {
    const rest = device === holder.device ? below(root, inFilesystem) : undefined;
    return rest === undefined ? [] : joined(path, rest);
  });
  return [...new Set([directory, ...others])];
}

/** Btrfs gives every subvolume a number of its own, so there only the source shows a disk. */
export function isOnDisk({ device, source }: Mount): boolean {
  return !device.startsWith("0:") || source.startsWith("/dev/");
}
