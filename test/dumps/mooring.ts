import { spawnSync } from "node:child_process";
import { projectFile } from "../lab/programs.ts";

const ISOLATED = { AWS_EC2_METADATA_DISABLED: "true", METADATA_SERVER_DETECTION: "none" };

export function mooring(args: readonly string[], input: string | Buffer = "", env: Record<string, string> = {}) {
  const options = { input, env: { ...ISOLATED, ...env }, encoding: "utf8" } as const;
  return spawnSync(process.execPath, [projectFile("dist/mooring.js"), ...args], options);
}

export function reportOf(args: readonly string[], input?: string | Buffer) {
  return JSON.parse(mooring(["doctor", "-o", "json", ...args], input).stdout);
}
