import { existsSync, readFileSync } from "node:fs";
import type { Program } from "../test/lab/processes.ts";

const TICKS_PER_SECOND = 100;

/** Summed over the programs. Undefined where there are none, or no /proc. */
export function usageOf(programs: readonly Program[]): { cpuSeconds: number; peakMiB: number } | undefined {
  if (programs.length === 0 || !existsSync("/proc/self/stat")) return undefined;
  const usage = { cpuSeconds: 0, peakMiB: 0 };
  for (const program of programs) {
    program.assertRunning();
    const { pid } = program;
    const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8")
      .replace(/^.*\) /, "")
      .split(" ")
      .slice(11);
    usage.cpuSeconds += (Number(user) + Number(system)) / TICKS_PER_SECOND;
    usage.peakMiB += Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) / 1_024;
  }
  return usage;
}
