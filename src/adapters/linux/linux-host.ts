// The machine as its kubelet sees it, whether the agent runs beside that or in a container.
import { closeSync, constants, openSync, readFileSync } from "node:fs";
import { posix } from "node:path";
import { attempt } from "../../util/attempt.ts";
import { readBlockDevices } from "./block-devices.ts";
import { descend, fixDirectory } from "./directory-fixes.ts";
import { codeOf, lineIn, resolveWithin } from "./files.ts";
import { type Fix, type Host, HostError, type HostState } from "./host.ts";
import { readKubeletDirectories } from "./kubelet-directories.ts";
import { below, parseMountinfo } from "./mountinfo.ts";
import { containerIn, mountNamespaceOf, processIds, readProcesses } from "./processes.ts";
import { HangGuard, LATE } from "./programs.ts";

const DEFAULT_KUBELET_ROOT = "/var/lib/kubelet";

const PROBE_PATIENCE_MS = 2_000;
const UNMOUNT_PATIENCE_MS = 30_000;
const DEAD =
  /No such file or directory|Input\/output error|Stale (NFS )?file handle|Transport endpoint is not connected/;

/** The process whose mount namespace and root directory are read: the kubelet, if it can be found. */
interface Viewpoint {
  readonly pid: number;
  readonly namespace: string;
  readonly root: string;
  readonly isKubelet: boolean;
}

const viewOf = (pid: number): string => `/proc/${pid}/root`;

function rootOfKubelet(pid: number): string | undefined {
  const args = lineIn(`/proc/${pid}/cmdline`)
    .split("\0")
    .flatMap((arg) => arg.split(/(?<=^--root-dir)=/));
  const given = args.includes("--root-dir") ? args[args.indexOf("--root-dir") + 1] : undefined;
  return resolveWithin(viewOf(pid), given ?? DEFAULT_KUBELET_ROOT);
}

export class LinuxHost implements Host {
  readonly #givenRoot: string;
  readonly #programs = new HangGuard();
  #viewpoint: Viewpoint | undefined;
  #table = "";

  constructor(kubeletRoot: string) {
    this.#givenRoot = posix.resolve(kubeletRoot);
  }

  look(): HostState {
    try {
      const { pid, namespace, root, isKubelet } = this.#locate();
      this.#table = readFileSync(`/proc/${pid}/mountinfo`, "utf8");
      const mounts = parseMountinfo(this.#table);
      const mountPoints = new Set(mounts.flatMap(({ path }) => below(root, path)?.slice(1) ?? []));
      const state = {
        bootId: lineIn("/proc/sys/kernel/random/boot_id"),
        root,
        mounts,
        devices: readBlockDevices(),
        ...readKubeletDirectories(viewOf(pid) + root, mountPoints),
        ...readProcesses(namespace, mounts, isKubelet),
      };
      // If that process ended during the look, its directories all looked empty.
      if (mountNamespaceOf(pid) !== namespace) throw new HostError("the kubelet ended during a look; trying again");
      return state;
    } catch (error) {
      this.#viewpoint = undefined;
      if (error instanceof HostError) throw error;
      throw new HostError(
        `cannot read ${this.#givenRoot} or the mount table (${codeOf(error)}); run as root, on Linux`,
      );
    }
  }

  haveMountsChanged(): boolean {
    const pid = this.#viewpoint?.pid;
    return pid !== undefined && attempt(() => readFileSync(`/proc/${pid}/mountinfo`, "utf8")) !== this.#table;
  }

  async probe(path: string): Promise<string | undefined> {
    const view = viewOf(this.#viewpoint?.pid ?? process.pid);
    const said = await this.#programs.run(`stat ${path}`, PROBE_PATIENCE_MS, "stat", [view + path]);
    const error = typeof said === "string" ? DEAD.exec(said)?.[0] : undefined;
    // It may simply have been unmounted and removed since the look.
    return error && !this.haveMountsChanged() ? `stat says "${error}"` : undefined;
  }

  isUnclaimed(deviceName: string): boolean {
    const { O_RDONLY, O_EXCL, O_NONBLOCK } = constants;
    const path = `${viewOf(this.#viewpoint?.pid ?? process.pid)}/dev/${deviceName}`;
    const file = attempt(() => openSync(path, O_RDONLY | O_EXCL | O_NONBLOCK));
    if (file !== undefined) closeSync(file);
    return file !== undefined;
  }

  async apply(fix: Fix): Promise<string | undefined> {
    if (!this.#viewpoint) return "the machine has not been looked at";
    const { pid, namespace, root } = this.#viewpoint;
    if (fix.action !== "unmount") return fixDirectory(viewOf(pid) + root, fix);
    // The mount point itself is not touched, as it may hang. The kernel lists it, so it is no symlink.
    if (!attempt(() => descend(viewOf(pid) + root, posix.dirname(fix.path))))
      return "its path is not of plain directories";
    const elsewhere = namespace === mountNamespaceOf(process.pid) ? [] : ["--namespace", String(pid)];
    // With -c and -i it neither resolves the path nor hands it to a filesystem's helper, which might force.
    const args = [...elsewhere, "-n", "-c", "-i", `${root}/${fix.path}`];
    const said = await this.#programs.run(`umount ${fix.path}`, UNMOUNT_PATIENCE_MS, "umount", args);
    return said === LATE ? "umount has not returned" : said;
  }

  /**
   * Prefers the kubelet, which may have a mount namespace of its own. Failing that it takes this process, then PID 1.
   */
  #locate(): Viewpoint {
    const known = this.#viewpoint;
    if (known?.isKubelet && mountNamespaceOf(known.pid) === known.namespace) return known;
    const at = (pid: number, isKubelet: boolean): Viewpoint | undefined => {
      const [namespace, root] = [mountNamespaceOf(pid), resolveWithin(viewOf(pid), this.#givenRoot)];
      const isItsOwn = !isKubelet || root === rootOfKubelet(pid);
      return namespace && root && isItsOwn ? { pid, namespace, root, isKubelet } : undefined;
    };
    // A pod can name its process anything.
    const isKubelet = (pid: number): boolean =>
      lineIn(`/proc/${pid}/comm`) === "kubelet" && !containerIn(lineIn(`/proc/${pid}/cgroup`)).podUid;
    const kubelets = processIds().filter(isKubelet);
    const [kubelet] = kubelets.flatMap((pid) => attempt(() => at(pid, true)) ?? []);
    const [itsRoot] = kubelet ? [] : kubelets.flatMap((pid) => attempt(() => rootOfKubelet(pid)) ?? []);
    if (itsRoot) throw new HostError(`the kubelet's root is ${itsRoot}, not ${this.#givenRoot}; check --kubelet-root`);
    this.#viewpoint = kubelet ?? at(process.pid, false) ?? attempt(() => at(1, false));
    if (this.#viewpoint) return this.#viewpoint;
    throw new HostError(
      `${this.#givenRoot} is no directory on this machine; check --kubelet-root, and give a container hostPID: true`,
    );
  }
}
