// A kubelet writes kernel settings and dials any container runtime that it finds, so it must reach neither.
import { execFileSync } from "node:child_process";
import { lstatSync, mkdirSync, statSync } from "node:fs";
import { networkInterfaces } from "node:os";

/** Where the directories that the test shares with the machine appear. */
export const KIT = "/run/kit";
export const HOME = "/run/home";
export const NODE_IP = "192.0.2.1";

export interface Situation {
  pid: number;
  uid: number | undefined;
  kernelSettingsOwner: number;
  interfacesUp: string[];
}

export function situation(): Situation {
  return {
    pid: process.pid,
    uid: process.getuid?.(),
    kernelSettingsOwner: statSync("/proc/sys/kernel").uid,
    interfacesUp: Object.keys(networkInterfaces()),
  };
}

export function assertConfined({ pid, uid, kernelSettingsOwner, interfacesUp }: Situation) {
  const problems = [
    pid !== 1 && "this is not the first process of a PID namespace",
    interfacesUp.length > 0 && `network interfaces are up (${interfacesUp.join(", ")})`,
    uid !== 0 && "this is not the root of a user namespace",
    kernelSettingsOwner === uid && "this user owns the host's kernel settings",
  ].filter(Boolean);
  if (problems.length > 0) throw new Error(`Refusing to run a kubelet: ${problems.join("; ")}.`);
}

export function mount(...args: string[]) {
  execFileSync("mount", ["--no-mtab", ...args], { stdio: "pipe" });
}

/** Covers what the host keeps in the places that a kubelet uses, and gives the node an address. */
export function furnish(kit: string, home: string) {
  assertConfined(situation());
  const cover = (path: string) => mount("-t", "tmpfs", "none", path);
  cover("/run");
  if (lstatSync("/var/run", { throwIfNoEntry: false })?.isDirectory()) cover("/var/run");
  for (const [outside, inside] of Object.entries({ [kit]: KIT, [home]: HOME })) {
    mkdirSync(inside);
    mount("--bind", outside, inside);
  }
  process.chdir("/");
  for (const path of ["/tmp", "/var/lib", "/var/log"]) cover(path);
  mount("--bind", "/dev/null", "/dev/kmsg");
  execFileSync("ip", ["link", "set", "lo", "up"]);
  execFileSync("ip", ["address", "add", `${NODE_IP}/32`, "dev", "lo"]);
}
