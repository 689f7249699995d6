import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, constants, openSync, writeSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ROOT } from "../../scripts/install.js";
import { folderWith, kubeconfigText, startServer } from "../../test/support/http/rig.ts";

/** The writing end of a pipe that is full, and whose reader never reads. */
function blockedPipe(): number {
  const path = join(folderWith({}), "log");
  execFileSync("mkfifo", [path]);
  const pipe = openSync(path, constants.O_RDWR | constants.O_NONBLOCK);
  onTestFinished(() => closeSync(pipe));
  expect(() => {
    for (;;) writeSync(pipe, Buffer.alloc(4_096));
  }).toThrow("EAGAIN");
  return pipe;
}

test.each([
  [["controller"], 0],
  [["drain", "node-a", "-o", "json"], expect.any(Number)],
])("SIGTERM ends %j while nobody reads its output", { timeout: 120_000 }, async (args, exitCode) => {
  execFileSync(process.execPath, [join(ROOT, "scripts/run.js"), "build"]);
  const api = await startServer(() => undefined, { protocol: "http" });
  const asked = once(api.server, "request");
  const kubeconfig = join(folderWith({ config: kubeconfigText({ server: api.url }) }), "config");
  const pipe = blockedPipe();
  const child = spawn(process.execPath, [join(ROOT, "dist/mooring.js"), ...args, `--kubeconfig=${kubeconfig}`], {
    env: { AWS_EC2_METADATA_DISABLED: "true", METADATA_SERVER_DETECTION: "none" },
    stdio: ["ignore", pipe, pipe],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  await asked;
  child.kill("SIGTERM");
  expect(await once(child, "exit")).toEqual([exitCode, null]);
});
