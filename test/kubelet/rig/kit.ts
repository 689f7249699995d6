// What machines run, copied to where an unprivileged user can read it, and the way into their namespaces.
import { spawnSync } from "node:child_process";
import { chmodSync, chownSync, cpSync, readdirSync } from "node:fs";
import { basename, delimiter, dirname, join } from "node:path";
import { buildSync } from "esbuild";
import { scratchDirectory } from "../../lab/processes.ts";
import { findOnPath, type Programs, projectFile } from "../../lab/programs.ts";

export const ENV = { PATH: "/usr/sbin:/usr/bin:/sbin:/bin" };
const NOBODY = 65534;
const IS_ROOT = process.getuid?.() === 0;
const PROTOS = ["test/kubelet/inside/cri.proto", "test/vm/guest/node.proto", "test/vm/guest/registration.proto"];
const NAMESPACES = ["--user", "--map-root-user", "--mount", "--net", "--pid", "--uts", "--ipc", "--mount-proc"];

/** A directory that one machine shares with the test. */
export function newHome() {
  const home = scratchDirectory();
  if (IS_ROOT) chownSync(home.path, NOBODY, NOBODY);
  return home;
}

export class Kit {
  readonly #directory = scratchDirectory("/tmp");

  /** Throws with the reason if this host cannot run a kubelet in private namespaces. */
  constructor(programs: Programs) {
    const kubelet = findOnPath("kubelet", [dirname(programs["kube-apiserver"]), process.env.PATH].join(delimiter));
    if (!kubelet) throw new Error("there is no kubelet beside kube-apiserver or on PATH");
    const { path } = this.#directory;
    for (const file of [kubelet, ...[...PROTOS, "dist", "package.json"].map(projectFile)])
      cpSync(file, join(path, basename(file)), { recursive: true, dereference: true });
    const entryPoints = [projectFile("test/kubelet/inside/main.ts")];
    buildSync({ entryPoints, outfile: join(path, "main.cjs"), bundle: true, platform: "node" });
    for (const file of ["", ...readdirSync(path, { recursive: true, encoding: "utf8" })])
      chmodSync(join(path, file), 0o755);
    this.#tryNamespaces();
  }

  /** The arguments for setpriv. A user namespace mapped to the host's root would let a kubelet set the host's sysctls. */
  launch(home: string) {
    const { path } = this.#directory;
    const user = IS_ROOT ? [`--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups"] : [];
    const first = [process.execPath, join(path, "main.cjs"), path, home];
    return [...user, "--pdeathsig=KILL", "unshare", ...NAMESPACES, "--kill-child", ...first];
  }

  #tryNamespaces() {
    const home = newHome();
    const trial = spawnSync("setpriv", [...this.launch(home.path), "trial"], { env: ENV, cwd: "/", encoding: "utf8" });
    home.remove();
    if (trial.status !== 0) throw new Error(`${trial.error ?? trial.stderr}`.trim());
  }
}
