import { closeSync, constants, fstatSync, openSync, readFileSync } from "node:fs";
import { fields, text } from "../../core/facts/fields.ts";
import { csiVolume } from "../../core/volumes/identity.ts";
import { attempt } from "../../util/attempt.ts";
import { codeOf, directoriesIn } from "./files.ts";
import type { DataFile, HostState } from "./host.ts";
import { BLOCK_PLUGIN, CSI_PLUGIN, DATA_FILE, POD_CSI_VOLUMES } from "./layout.ts";

const MOST_DATA_BYTES = 64 * 1_024;

function readDataFile(directory: string): DataFile {
  let file: number;
  try {
    file = openSync(`${directory}/${DATA_FILE}`, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  } catch (error) {
    if (codeOf(error) === "EACCES") throw error;
    return codeOf(error) === "ENOENT" ? "missing" : "damaged";
  }
  try {
    const stats = fstatSync(file);
    const data =
      stats.isFile() && stats.size <= MOST_DATA_BYTES && attempt(() => JSON.parse(readFileSync(file, "utf8")));
    const { driverName, volumeHandle } = fields(data);
    return text(driverName) && text(volumeHandle) ? csiVolume(text(driverName), text(volumeHandle)) : "damaged";
  } finally {
    closeSync(file);
  }
}

/** It enters no mount point but the root itself. */
export function readKubeletDirectories(
  root: string,
  mountPoints: ReadonlySet<string>,
): Pick<HostState, "dataFiles" | "podDirectories"> {
  const under = (path: string): readonly string[] =>
    mountPoints.has(path) && path.split("/").length > 2
      ? []
      : directoriesIn(`${root}/${path}`).map((name) => `${path}/${name}`);
  const named = (name: string) => (path: string) => path.endsWith(`/${name}`);
  const homes = [
    ...under(CSI_PLUGIN)
      .filter((path) => path !== BLOCK_PLUGIN)
      .flatMap(under),
    ...under(BLOCK_PLUGIN).flatMap(under).filter(named("data")),
  ];
  const podDirectories = under("pods").map((pod) => {
    const tops = under(pod).filter((path) => /\/(volumes|volume-subpaths|volumeDevices)$/.test(path));
    const groups = tops.flatMap(under);
    const volumes = groups.flatMap(under);
    const csi = volumes.filter((path) => path.startsWith(`${pod}/${POD_CSI_VOLUMES}/`));
    const subpaths = volumes.filter((path) => path.startsWith(`${pod}/volume-subpaths/`));
    homes.push(...csi);
    const leaves = [...csi.flatMap(under).filter(named("mount")), ...subpaths.flatMap(under)];
    return { uid: pod.slice("pods/".length), volumePaths: [...leaves, ...volumes, ...groups, ...tops] };
  });
  const readable = homes.filter((home) => !mountPoints.has(home));
  return { podDirectories, dataFiles: new Map(readable.map((home) => [home, readDataFile(`${root}/${home}`)])) };
}
