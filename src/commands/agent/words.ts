// The words of the agent's findings. They are published only when they change, so none has a time in it.

import type { Fix, HostState, Process } from "../../adapters/linux/host.ts";
import { DATA_FILE } from "../../adapters/linux/layout.ts";
import type { Mount } from "../../adapters/linux/mountinfo.ts";
import type { MountTrouble } from "../../core/facts/mount-report.ts";
import { quoted } from "../../core/findings/shell.ts";
import type { Holding } from "./inventory.ts";
import type { Wishes } from "./wishes.ts";

export type Words = Pick<MountTrouble, "summary" | "evidence" | "remedy">;

interface Setting {
  readonly nodeName: string;
  readonly state: HostState;
  readonly wishes: Wishes | undefined;
}

const NO_RESTART = "Do not restart the kubelet or use umount -l while it is mounted.";

function who({ wishes }: Setting, { pid, name, podUid, containerId }: Process): string {
  const container = containerId && ` in container ${containerId.slice(0, 12)}`;
  const pod = podUid && ` of pod ${wishes?.pods.get(podUid)?.key ?? podUid}`;
  return `process ${pid} (${name})${container ?? ""}${pod ?? ""}`;
}

function openers(setting: Setting, holding: Holding): readonly string[] {
  const firstOfEach = new Map(
    holding
      .users()
      .toReversed()
      .map((file) => [file.process.pid, file]),
  );
  return [...firstOfEach.values()]
    .sort((one, other) => one.process.pid - other.process.pid)
    .map(({ process, path }) => `${who(setting, process)} has ${path} open`);
}

function mountLines({ own }: Holding): readonly string[] {
  return own.map(({ mount }) => `${mount.source} is mounted at ${mount.path}`);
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
  return {
    summary: `The kubelet on ${nodeName} has lost the file that it needs to unmount a volume.`,
    evidence,
    remedy:
      commands.length > 0
        ? `Run the agent with --repair, or: ${commands.join("; ")}`
        : `Find the volume's PersistentVolume, and write its driverName and volumeHandle into the file as JSON. ${NO_RESTART}`,
  };
}

export function deadMount(setting: Setting, holding: Holding, dead: readonly (readonly [Mount, string])[]): Words {
  return {
    summary: `A volume is still mounted on ${setting.nodeName}, but the mount no longer works.`,
    evidence: [...dead.map(([{ path }, symptom]) => `${path}: ${symptom}`), ...openers(setting, holding)],
    remedy:
      "Stop the pods that use it, and keep them off this node until every one of its mounts is unmounted, " +
      "which the agent does with --repair. Check the filesystem before it is used again.",
  };
}

export function references(setting: Setting, holding: Holding): Words {
  const paths = holding.extra.map(({ path }) => path);
  return {
    summary: `A volume that no pod on ${setting.nodeName} wants is also mounted outside the kubelet's directories.`,
    evidence: [...paths.map((path) => `it is also mounted at ${path}`), ...openers(setting, holding)],
    remedy: `Find out who made that mount. If they are done with it, run: umount ${paths.toReversed().map(quoted).join(" ")}`,
  };
}

export function leaked(setting: Setting, holding: Holding): Words {
  const copies = holding.elsewhere.map(
    ({ process, mounts }) => `${who(setting, process)} has it mounted at ${mounts[0]?.path}`,
  );
  const detached = copies.length === 0 ? holding.open : [];
  return {
    summary: `The kubelet on ${setting.nodeName} has unmounted a volume, but something else on the machine still has it.`,
    evidence: [
      ...copies,
      ...openers(setting, holding),
      ...detached.map(({ name }) => `the filesystem on ${name} is open but in no mount table, as after umount -l`),
    ],
    remedy:
      "Restart the process that has it. A container that mounts the host's directories needs " +
      "mountPropagation: HostToContainer. Do not detach the disk until then.",
  };
}

export function stuck(setting: Setting, holding: Holding, isTracked: boolean): Words {
  const { nodeName, state } = setting;
  const holders = openers(setting, holding);
  const evidence = [...holders, ...mountLines(holding), ...(state.blindSpot ? [state.blindSpot] : [])];
  if (holders.length > 0) {
    const summary = `A process on ${nodeName} keeps a volume mounted that no pod there wants.`;
    return { summary, evidence, remedy: `End that process, or have it close the file. ${NO_RESTART}` };
  }
  if (isTracked) {
    const summary = `No pod on ${nodeName} wants the volume, but its kubelet has not unmounted it.`;
    return { summary, evidence, remedy: `Read the logs of the kubelet and of the driver's node plugin. ${NO_RESTART}` };
  }
  const paths = holding.own.map(({ mount }) => quoted(mount.path)).toReversed();
  return {
    summary: `The kubelet on ${nodeName} has forgotten a volume that is still mounted, as it does when it restarts.`,
    evidence,
    remedy: holding.own.some(({ place }) => place.isRaw)
      ? `Once no container uses it, free its loop device (losetup -l, then losetup -d), and run: umount ${paths.join(" ")}`
      : `Run the agent with --repair, or once no container uses it: umount ${paths.join(" ")}`,
  };
}

export function onlyListed({ nodeName }: Setting): Words {
  return {
    summary: `The kubelet on ${nodeName} lists a volume as in use that is mounted nowhere.`,
    evidence: ["no mount namespace has it"],
    remedy:
      "Read the logs of the kubelet and of the driver's node plugin. Restarting the kubelet frees this volume, " +
      "but is safe only while no other volume on the node is stuck.",
  };
}

export function orphanedDirectory({ nodeName, state }: Setting, path: string, mounted: readonly Mount[]): Words {
  return {
    summary: `The kubelet on ${nodeName} cannot remove the directory of a pod that has gone.`,
    evidence: [`${state.root}/${path} belongs to no pod`, ...mounted.map((mount) => `${mount.path} is still mounted`)],
    remedy:
      `Run the agent with --repair, or unmount what is under it, remove each ${DATA_FILE} and rmdir upwards. ` +
      "Files in a directory named mount were written while the volume was not mounted: save them. Never use rm -rf.",
  };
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
