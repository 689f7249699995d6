// What the agent saw behind each of its findings, as lines of evidence and commands. The catalogue words the rest.

import type { Fix, HostState, Process } from "../../adapters/linux/host.ts";
import { DATA_FILE } from "../../adapters/linux/layout.ts";
import type { Mount } from "../../adapters/linux/mountinfo.ts";
import type { SeenOnNode } from "../../core/findings/entries/mounts.ts";
import { quoted } from "../../core/findings/text.ts";
import { groupBy } from "../../util/collections.ts";
import type { DesiredState } from "./desired-state.ts";
import type { HostVolume } from "./inventory.ts";

export interface Evidence extends Omit<SeenOnNode, "nodeName"> {
  readonly lines: readonly string[];
}

interface Setting {
  readonly state: HostState;
  readonly desired: DesiredState | undefined;
}

/** The last to be mounted comes off first. */
function umount(mounts: readonly Mount[]): readonly string[] {
  const paths = mounts.map(({ path }) => quoted(path)).toReversed();
  return [`umount ${paths.join(" ")}`];
}

function who({ desired }: Setting, { pid, name, podUid, containerId }: Process): string {
  const container = containerId && ` in container ${containerId.slice(0, 12)}`;
  const pod = podUid && ` of pod ${desired?.pods.get(podUid)?.key ?? podUid}`;
  return `process ${pid} (${name})${container ?? ""}${pod ?? ""}`;
}

function openers(setting: Setting, hostVolume: HostVolume): readonly string[] {
  return [...groupBy(hostVolume.users(), ({ process }) => process.pid)]
    .sort(([one], [other]) => one - other)
    .map(([, [first]]) => `${who(setting, first.process)} has ${first.path} open`);
}

export function lostData({ state }: Setting, homes: readonly string[], fixes: readonly Fix[]): Evidence {
  const lines = homes.map((home) => {
    const data = state.dataFiles.get(home);
    const path = `${state.root}/${home}`;
    return data
      ? `${path}/${DATA_FILE} is ${data === "damaged" ? "empty or damaged" : "missing"}`
      : `${path} was removed`;
  });
  const commands = fixes.flatMap((fix) => {
    const path = `${state.root}/${fix.path}`;
    const write =
      "content" in fix && `printf '%s\\n' ${quoted(fix.content.trim())} > ${quoted(`${path}/${DATA_FILE}`)}`;
    return write ? `${fix.action === "recreate-directory" ? `mkdir -p ${quoted(path)} && ` : ""}${write}` : [];
  });
  return { lines, commands };
}

export function deadMount(
  setting: Setting,
  hostVolume: HostVolume,
  dead: readonly (readonly [Mount, string])[],
): Evidence {
  const symptoms = dead.map(([{ path }, symptom]) => `${path}: ${symptom}`);
  return { lines: [...symptoms, ...openers(setting, hostVolume)] };
}

export function references(setting: Setting, hostVolume: HostVolume): Evidence {
  const mounts = hostVolume.extra.map(({ path }) => `it is also mounted at ${path}`);
  return { lines: [...mounts, ...openers(setting, hostVolume)], commands: umount(hostVolume.extra) };
}

export function leaked(setting: Setting, hostVolume: HostVolume): Evidence {
  const copies = hostVolume.elsewhere.map(
    ({ process, mounts }) => `${who(setting, process)} has it mounted at ${mounts[0]?.path}`,
  );
  const detached = copies.length === 0 ? hostVolume.open : [];
  const lazy = detached.map(
    ({ name }) => `the filesystem on ${name} is open but in no mount table, as after umount -l`,
  );
  return { lines: [...copies, ...openers(setting, hostVolume), ...lazy] };
}

export function stuck(setting: Setting, hostVolume: HostVolume, isTracked: boolean): Evidence {
  const holders = openers(setting, hostVolume);
  const mounts = hostVolume.own.map(({ mount }) => mount);
  const forgotten = hostVolume.own.some(({ place }) => place.isRaw) ? "forgotten-raw" : "forgotten";
  const why = holders.length > 0 ? "open" : isTracked ? "kubelet" : forgotten;
  const lines = [...holders, ...mounts.map(({ source, path }) => `${source} is mounted at ${path}`)];
  if (setting.state.blindSpot) lines.push(setting.state.blindSpot);
  return { lines, why, commands: umount(mounts) };
}

export const ONLY_LISTED: Evidence = { lines: ["no mount namespace has it"], why: "only-listed" };

export function orphanedDirectory({ state }: Setting, path: string, mounted: readonly Mount[]): Evidence {
  const mounts = mounted.map((mount) => `${mount.path} is still mounted`);
  return { lines: [`${state.root}/${path} belongs to no pod`, ...mounts] };
}

export function describeFix({ action, path }: Fix, root: string): string {
  const verbs: Readonly<Record<Fix["action"], string>> = {
    "write-vol-data": `write ${DATA_FILE} in`,
    "recreate-directory": "recreate",
    unmount: "unmount",
    "remove-directory": "remove the empty directory",
  };
  return `${verbs[action]} ${root}/${path}`;
}
