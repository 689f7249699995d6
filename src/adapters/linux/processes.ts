// Other processes' mounts and open files, from /proc alone: no file of theirs is touched.
import { readdirSync, readFileSync, readlinkSync, statSync } from "node:fs";
import { attempt } from "../../util/attempt.ts";
import { lineIn, unlessGone } from "./files.ts";
import type { HostState, Namespace, OpenFile, Process } from "./host.ts";
import { type Mount, mountHolding, parseMountinfo } from "./mountinfo.ts";

/** The kernel gives its first PID namespace this number on every machine. */
const FIRST_PID_NAMESPACE = "pid:[4026531836]";

export function processIds(): readonly number[] {
  return readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .map(Number)
    .sort((one, other) => one - other);
}

export function mountNamespaceOf(pid: number): string | undefined {
  return unlessGone(() => readlinkSync(`/proc/${pid}/ns/mnt`));
}

/** The cgroupfs driver writes `pod<uid>`, and systemd's has underscores for the dashes. */
export function containerIn(cgroups: string): Pick<Process, "podUid" | "containerId"> {
  const podUid = /pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|[0-9a-f]{32})/.exec(cgroups)?.[1];
  return { podUid: podUid?.replaceAll("_", "-"), containerId: /[0-9a-f]{64}/.exec(cgroups)?.[0] };
}

function describe(pid: number): Process {
  return { pid, name: lineIn(`/proc/${pid}/comm`), ...containerIn(lineIn(`/proc/${pid}/cgroup`)) };
}

export function deviceNumber(rdev: bigint): string {
  return `${((rdev >> 8n) & 0xfffn) | ((rdev >> 32n) & ~0xfffn)}:${(rdev & 0xffn) | ((rdev >> 12n) & 0xffffff00n)}`;
}

function openFilesOf(pid: number, mounts: readonly Mount[]): readonly OpenFile[] {
  const descriptors = attempt(() => readdirSync(`/proc/${pid}/fd`)) ?? [];
  let process: Process | undefined;
  return ["cwd", "root", "exe", ...descriptors.map((fd) => `fd/${fd}`)].flatMap((link) => {
    const path = attempt(() => readlinkSync(`/proc/${pid}/${link}`));
    if (!path?.startsWith("/")) return [];
    const mount = mountHolding(mounts, path);
    // Only these filesystems hold device nodes, and neither can hang.
    const isInMemory = mount?.type === "devtmpfs" || mount?.type === "tmpfs";
    const stats = isInMemory ? attempt(() => statSync(`/proc/${pid}/${link}`, { bigint: true })) : undefined;
    process ??= describe(pid);
    return { process, path, mount, device: stats?.isBlockDevice() ? deviceNumber(stats.rdev) : undefined };
  });
}

/** `seesKubelet` vouches for a PID namespace that is not the machine's first, as when the node is itself a container. */
export function readProcesses(
  hostNamespace: string,
  hostMounts: readonly Mount[],
  seesKubelet: boolean,
): Pick<HostState, "namespaces" | "runningPods" | "blindSpot" | "openFiles"> {
  const tables = new Map([[hostNamespace, hostMounts]]);
  const namespaces: Namespace[] = [];
  const runningPods = new Set<string>();
  const seen: (readonly [number, readonly Mount[]])[] = [];
  let unreadable = 0;
  for (const pid of processIds()) {
    try {
      const namespace = mountNamespaceOf(pid);
      if (namespace === undefined) continue;
      if (!tables.has(namespace)) {
        const table = unlessGone(() => readFileSync(`/proc/${pid}/mountinfo`, "utf8"));
        if (table === undefined) continue;
        const found = { process: describe(pid), mounts: parseMountinfo(table) };
        tables.set(namespace, found.mounts);
        namespaces.push(found);
        if (found.process.podUid) runningPods.add(found.process.podUid);
      }
      seen.push([pid, tables.get(namespace) ?? []]);
    } catch {
      unreadable += 1;
    }
  }
  const isConfined = !seesKubelet && attempt(() => readlinkSync("/proc/self/ns/pid")) !== FIRST_PID_NAMESPACE;
  let files: readonly OpenFile[] | undefined;
  return {
    namespaces,
    runningPods,
    blindSpot: isConfined
      ? "the machine's processes cannot be seen from here; give the container hostPID: true"
      : unreadable > 0
        ? "some processes cannot be read; run as root, in a privileged container if in one"
        : undefined,
    openFiles() {
      files ??= seen.flatMap(([pid, mounts]) => openFilesOf(pid, mounts));
      return files;
    },
  };
}
