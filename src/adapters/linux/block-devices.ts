import { existsSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { basename, dirname } from "node:path";
import { attempt } from "../../util/attempt.ts";
import { directoriesIn, lineIn } from "./files.ts";
import type { BlockDevice } from "./host.ts";

/** The models of disks that are part of the machine, on EC2 and Compute Engine. */
const BUILT_IN = /Instance Storage|EphemeralDisk|^nvme_card\d*$/;
const VPD_HEADER_BYTES = 4;

function serialOf(path: string): string {
  if (BUILT_IN.test(lineIn(`${path}/device/model`))) return "";
  const ofScsi = (): string =>
    attempt(() => readFileSync(`${path}/device/vpd_pg80`).subarray(VPD_HEADER_BYTES).toString().trim()) ?? "";
  return lineIn(`${path}/serial`) || lineIn(`${path}/device/serial`) || ofScsi();
}

export function readBlockDevices(sys = "/sys"): readonly BlockDevice[] | undefined {
  const inUse = (path: string): readonly string[] => attempt(() => readdirSync(`${sys}/fs/${path}`)) ?? [];
  const btrfs = attempt(() => directoriesIn(`${sys}/fs/btrfs`))?.map((id) => `btrfs/${id}/devices`) ?? [];
  const names = attempt(() => readdirSync(`${sys}/class/block`)) ?? [];
  const behindLoops = names.map((name) =>
    lineIn(`${sys}/class/block/${name}/loop/backing_file`).replace(/^\/dev\//, ""),
  );
  const withFilesystem = new Set([...["ext4", "xfs", "f2fs", ...btrfs].flatMap(inUse), ...behindLoops]);
  const devices = names.map((name): BlockDevice => {
    const path = `${sys}/class/block/${name}`;
    const isPartition = existsSync(`${path}/partition`);
    return {
      name,
      device: lineIn(`${path}/dev`),
      disk: isPartition ? basename(dirname(attempt(() => readlinkSync(path)) ?? "")) : name,
      serial: isPartition ? "" : serialOf(path),
      hasFilesystem: withFilesystem.has(name),
    };
  });
  // A list with a hole in it would make a mounted disk look as if it had left.
  const isWhole = devices.every(({ name, device }) => device !== "" || /^nvme\d+c\d+n\d+$/.test(name));
  return names.length > 0 && isWhole ? devices : undefined;
}
