// The fixes that change files. None follows a symlink, or removes more than an empty directory and its vol_data.json.
import {
  closeSync,
  constants,
  fstatSync,
  fsyncSync,
  ftruncateSync,
  lstatSync,
  mkdirSync,
  openSync,
  rmdirSync,
  unlinkSync,
  writeSync,
} from "node:fs";
import { codeOf, entriesIn, unlessGone } from "./files.ts";
import type { Fix } from "./host.ts";
import { DATA_FILE, POD_CSI_VOLUMES } from "./layout.ts";

/** A pod's own directory, which is two levels down, is the kubelet's to make. */
const FIRST_LEVEL_TO_CREATE = 2;

/** Throws unless each step of the path is a real directory. */
export function descend(root: string, path: string, create = false): string {
  let reached = root;
  for (const [level, name] of path.split("/").entries()) {
    reached = `${reached}/${name}`;
    const entry = unlessGone(() => lstatSync(reached));
    if (!entry && create && level >= FIRST_LEVEL_TO_CREATE) mkdirSync(reached, 0o750);
    else if (name === ".." || !entry?.isDirectory()) throw new Error(`${name} is not a plain directory`);
  }
  return reached;
}

function writeDataFile(directory: string, content: string): void {
  const { O_WRONLY, O_CREAT, O_NOFOLLOW, O_NONBLOCK } = constants;
  const file = openSync(`${directory}/${DATA_FILE}`, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK, 0o644);
  try {
    const stats = fstatSync(file);
    if (!stats.isFile() || stats.nlink > 1) throw new Error(`${DATA_FILE} is not a plain file`);
    ftruncateSync(file);
    writeSync(file, content);
    fsyncSync(file);
  } finally {
    closeSync(file);
  }
}

function removeDirectory(directory: string, path: string): void {
  const [only, ...others] = entriesIn(directory);
  const isHome = path.split("/").slice(2, -1).join("/") === POD_CSI_VOLUMES;
  if (isHome && only?.name === DATA_FILE && others.length === 0) unlinkSync(`${directory}/${DATA_FILE}`);
  rmdirSync(directory);
}

/** Gives the reason if it failed. */
export function fixDirectory(root: string, fix: Exclude<Fix, { action: "unmount" }>): string | undefined {
  try {
    const directory = descend(root, fix.path, fix.action === "recreate-directory");
    if (fix.action === "remove-directory") removeDirectory(directory, fix.path);
    else writeDataFile(directory, fix.content);
    return undefined;
  } catch (error) {
    return codeOf(error) === "ENOTEMPTY" ? "it is not empty" : codeOf(error).replace(/^Error: /, "");
  }
}
