import { execFileSync, spawnSync } from "node:child_process";
import { accessSync, constants, existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join } from "node:path";

export const KUBERNETES_VERSION = "1.34.3";
const NAMES = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "helm"] as const;
const PACKAGES = [
  `kubernetes-server=${KUBERNETES_VERSION}`,
  `kubernetes-client=${KUBERNETES_VERSION}`,
  "etcd",
  "kubernetes-helm=3.19",
];

export type Programs = Record<(typeof NAMES)[number], string>;
export type Search = { programs: Programs; problem?: undefined } | { programs?: undefined; problem: string };
type Env = Record<string, string | undefined>;

export function findOnPath(name: string, path = process.env.PATH ?? ""): string | undefined {
  return path
    .split(delimiter)
    .filter((directory) => directory !== "")
    .map((directory) => join(directory, name))
    .find(isExecutable);
}

/** Looks in KUBEBUILDER_ASSETS, on PATH and in the cache, and fills the cache if micromamba is there. */
export function findOrInstallPrograms(env: Env, announce?: (line: string) => void): Search {
  const cache = join(env.XDG_CACHE_HOME || join(homedir(), ".cache"), "mooring", `lab-${KUBERNETES_VERSION}`);
  const path = [env.KUBEBUILDER_ASSETS, env.PATH, join(cache, "bin")].join(delimiter);
  const missing = () => NAMES.filter((name) => !findOnPath(name, path));

  if (missing().length > 0) {
    const micromamba = findOnPath("micromamba", env.PATH ?? "");
    if (micromamba) announce?.(`Installing Kubernetes ${KUBERNETES_VERSION} and etcd from conda-forge into ${cache}`);
    const failure = micromamba ? install(micromamba, cache, env) : "micromamba is not on PATH to install them";
    if (missing().length > 0) {
      return {
        problem:
          `The lab lacks ${missing().join(", ")}, and ${failure ?? "conda-forge's packages lack them too"}. ` +
          "Put them on PATH or in the directory that KUBEBUILDER_ASSETS names, or install micromamba " +
          "(https://mamba.readthedocs.io) and run this again.",
      };
    }
  }
  return { programs: Object.fromEntries(NAMES.map((name) => [name, findOnPath(name, path)])) as Programs };
}

/** Installs beside the cache and renames, so that an install cut short is never taken for a whole one. */
function install(micromamba: string, cache: string, env: Env): string | undefined {
  mkdirSync(dirname(cache), { recursive: true });
  const staging = mkdtempSync(`${cache}.partial-`);
  const prefix = join(staging, "prefix");
  const isWhole = () => NAMES.every((name) => isExecutable(join(cache, "bin", name)));
  try {
    const args = ["create", "-y", "-q", "-p", prefix, "--override-channels", "-c", "conda-forge", ...PACKAGES];
    const result = spawnSync(micromamba, args, { env, encoding: "utf8" });
    if (result.status !== 0) return `micromamba failed (${result.stderr?.trim().split("\n").at(-1) ?? result.error})`;
    // Another run may have finished first, and be using it.
    if (isWhole()) return undefined;
    if (existsSync(cache)) renameSync(cache, join(staging, "damaged"));
    renameSync(prefix, cache);
    return undefined;
  } catch (error) {
    return isWhole() ? undefined : `the install failed (${error})`;
  } finally {
    rmSync(staging, { recursive: true, force: true });
  }
}

function isExecutable(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

/** Found from the working directory, since the benchmark runs as a bundle that lives elsewhere. */
export function projectFile(path: string): string {
  let directory = process.cwd();
  while (!existsSync(join(directory, "vitest.config.ts"))) {
    if (directory === dirname(directory)) throw new Error("Run this from inside the mooring repository.");
    directory = dirname(directory);
  }
  return join(directory, path);
}

/** The 34 of 1.34.3, for one of Kubernetes' servers. */
export function minorVersionOf(program: string): number {
  return Number(/v1\.(\d+)/.exec(execFileSync(program, ["--version"], { encoding: "utf8", env: {} }))?.[1]);
}
