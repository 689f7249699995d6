// What the agent saw behind each of its findings, as lines of evidence and commands. The catalogue words the rest.

import type { Fix, HostState, Process } from "../../adapters/linux/host.ts";
import { DATA_FILE } from "../../adapters/linux/layout.ts";
import type { Mount } from "../../adapters/linux/mountinfo.ts";
import type { MountCode, MountTrouble } from "../../core/facts/mount-report.ts";
import { MOUNTS, type SeenOnNode } from "../../core/findings/entries/mounts.ts";
import { quoted } from "../../core/findings/text.ts";
import { groupBy } from "../../util/collections.ts";
import type { DesiredState } from "./desired-state.ts";
import type { HostVolume } from "./inventory.ts";

export type Words = Pick<MountTrouble, "summary" | "evidence" | "remedy">;

interface Setting {
  readonly nodeName: string;
  readonly state: HostState;
  readonly desired: DesiredState | undefined;
}

function worded(code: MountCode, seen: SeenOnNode, evidence: readonly string[]): Words {
  return { ...MOUNTS[code].onNode(seen), evidence };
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

export function lostData({ nodeName, state }: Setting, homes: readonly string[], fixes: readonly Fix[]): Words {
  const evidence = homes.map((home) => {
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
  return worded("vol-data-missing", { nodeName, commands }, evidence);
}

export function deadMount(
  setting: Setting,
  hostVolume: HostVolume,
  dead: readonly (readonly [Mount, string])[],
): Words {
  const symptoms = dead.map(([{ path }, symptom]) => `${path}: ${symptom}`);
  return worded("dead-mount", setting, [...symptoms, ...openers(setting, hostVolume)]);
}

export function references(setting: Setting, hostVolume: HostVolume): Words {
  const evidence = [
    ...hostVolume.extra.map(({ path }) => `it is also mounted at ${path}`),
    ...openers(setting, hostVolume),
  ];
  return worded("mount-references", { nodeName: setting.nodeName, commands: umount(hostVolume.extra) }, evidence);
}

export function leaked(setting: Setting, hostVolume: HostVolume): Words {
  const copies = hostVolume.elsewhere.map(
    ({ process, mounts }) => `${who(setting, process)} has it mounted at ${mounts[0]?.path}`,
  );
  const detached = copies.length === 0 ? hostVolume.open : [];
  return worded("leaked-mount", setting, [
    ...copies,
    ...openers(setting, hostVolume),
    ...detached.map(({ name }) => `the filesystem on ${name} is open but in no mount table, as after umount -l`),
  ]);
}

export function stuck(setting: Setting, hostVolume: HostVolume, isTracked: boolean): Words {
  const { nodeName, state } = setting;
  const holders = openers(setting, hostVolume);
  const mounts = hostVolume.own.map(({ mount }) => mount);
  const forgotten = hostVolume.own.some(({ place }) => place.isRaw) ? "forgotten-raw" : "forgotten";
  const why = holders.length > 0 ? "open" : isTracked ? "kubelet" : forgotten;
  return worded("stuck-unmount", { nodeName, why, commands: umount(mounts) }, [
    ...holders,
    ...mounts.map(({ source, path }) => `${source} is mounted at ${path}`),
    ...(state.blindSpot ? [state.blindSpot] : []),
  ]);
}

export function onlyListed({ nodeName }: Setting): Words {
  return worded("stuck-unmount", { nodeName, why: "only-listed" }, ["no mount namespace has it"]);
}

export function orphanedDirectory(setting: Setting, path: string, mounted: readonly Mount[]): Words {
  const mounts = mounted.map((mount) => `${mount.path} is still mounted`);
  return worded("orphaned-pod-dir", setting, [`${setting.state.root}/${path} belongs to no pod`, ...mounts]);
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
