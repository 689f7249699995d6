import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, statSync, utimesSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { writeOutput } from "../../scripts/bundle.js";
import { matchesLockFile, ROOT } from "../../scripts/install.js";
import { authority, base64, folderWith, kubeconfigText, startServer } from "../../test/support/http/rig.ts";

// A copy of the build, away from node_modules and the sources.
const copy = mkdtempSync(join(tmpdir(), "mooring-dist-"));
const PRODUCT = join(copy, "mooring.js");
beforeAll(() => {
  execFileSync(process.execPath, [join(ROOT, "scripts/run.js"), "build"]);
  cpSync(join(ROOT, "dist"), copy, { recursive: true });
}, 120_000);
afterAll(() => rmSync(copy, { recursive: true }));

function launch(args, env = {}, program = process.execPath) {
  const isolated = { AWS_EC2_METADATA_DISABLED: "true", METADATA_SERVER_DETECTION: "none", ...env };
  const child = spawn(program, args, { env: isolated, cwd: ROOT });
  onTestFinished(() => void child.kill("SIGKILL"));
  const output = { out: "", err: "" };
  child.stdout.on("data", (chunk) => (output.out += chunk));
  child.stderr.on("data", (chunk) => (output.err += chunk));
  return { child, output, ended: once(child, "close").then(([exitCode]) => ({ ...output, exitCode })) };
}

/** A kubeconfig for an API server that never answers. */
async function silentCluster(cluster = { "certificate-authority-data": base64(authority.pem) }) {
  const server = await startServer(() => {});
  const folder = folderWith({ config: kubeconfigText({ server: server.url, ...cluster }) });
  return { ...server, folder, flag: `--kubeconfig=${join(folder, "config")}` };
}

test("the built file runs by itself", () => {
  expect(statSync(PRODUCT).mode & 0o111).toBe(0o111);
  expect(readFileSync(PRODUCT, "utf8")).toMatch(/^#!\/usr\/bin\/env node\n/);
});

test.each(["SIGTERM", "SIGINT"])("it waits for its server and driver, and %s ends it with 0", async (signal) => {
  const { flag, folder } = await silentCluster();
  const args = ["attacher", flag, `--csi-address=${join(folder, "csi.sock")}`, "--http-endpoint=127.0.0.1:0"];
  const { child, output, ended } = launch([PRODUCT, ...args]);
  await vi.waitFor(() => expect(output.err).toContain("socket does not exist"), 50_000);
  const { httpEndpoint } = JSON.parse(output.err.split("\n")[0]);
  expect((await fetch(`http://${httpEndpoint}/readyz`)).status).toBe(503);
  child.kill(signal);
  const { exitCode, out, err } = await ended;
  expect([exitCode, out]).toEqual([0, ""]);
  expect(
    err
      .trimEnd()
      .split("\n")
      .map((line) => JSON.parse(line).msg),
  ).toContain("stopped");
});

test("a wrong kubeconfig, certificate, socket, port or incident is one line and exit 2", async () => {
  const { flag, folder, port } = await silentCluster();
  const socket = join(folder, "csi.sock");
  for (const [problem, ...args] of [
    ["no cluster is configured", "controller"],
    ['has no context "prod"', "controller", flag, "--context=prod"],
    ["untrusted certificate", "controller", (await silentCluster({})).flag],
    ["not a socket", "attacher", flag, `--csi-address=${folder}`],
    ["twice", "controller", flag, `--csi-address=${socket}`, `--csi-address=unix://${socket}`],
    ["the port is taken", "controller", flag, `--http-endpoint=127.0.0.1:${port}`],
    ["choose from late-attach", "demo", "nonsense"],
  ]) {
    const result = await launch([PRODUCT, ...args]).ended;
    expect(result).toEqual({ exitCode: 2, out: "", err: expect.stringMatching(/^mooring: .*\n$/) });
    expect(result.err).toContain(problem);
  }
});

test.each(["--help", "demo"])("%s into a closed pipe ends quietly", async (argument) => {
  const { child, ended } = launch([PRODUCT, argument]);
  child.stdout.destroy();
  expect(await ended).toEqual({ exitCode: 0, out: "", err: "" });
});

describe("the scripts", () => {
  test("a signal sent to npm reaches the command, whose exit code comes back", async () => {
    const { flag, folder } = await silentCluster();
    const env = { PATH: process.env.PATH, HOME: folder, npm_config_update_notifier: "false" };
    const { child, output, ended } = launch(["start", "-s", "--", "controller", flag], env, "npm");
    await vi.waitFor(() => expect(output.err).toContain("starting"), 50_000);
    child.kill("SIGTERM");
    expect(await ended).toMatchObject({ exitCode: 0, out: "", err: expect.stringContaining("stopped") });
  });

  test("npm start gives only the command's output and exit code, with paths as they were typed", async () => {
    const start = (...args) =>
      launch([join(ROOT, "scripts/run.js"), "start", ...args], { INIT_CWD: folderWith({ k: "x" }) });
    expect(await start("--version").ended).toEqual({
      exitCode: 0,
      out: expect.stringMatching(/^mooring \S+\n$/),
      err: "",
    });
    expect(await start("controller", "--kubeconfig=k").ended).toMatchObject({
      exitCode: 2,
      err: expect.stringContaining("k is not a kubeconfig"),
    });
  });

  test.each([
    [{ a: "1.0.0" }, true],
    [{}, false],
    [{ a: "0.9.0" }, false],
    [{ a: "1.0.0", binary: "0.9.0" }, false],
  ])("node_modules with %j matches the lock file: %s", (installed, matches) => {
    const packages = {
      "": {},
      "node_modules/a": { version: "1.0.0" },
      "node_modules/binary": { version: "1.0.0", optional: true },
    };
    const manifests = Object.entries(installed).map(([name, version]) => [
      `node_modules/${name}/package.json`,
      JSON.stringify({ version }),
    ]);
    const root = folderWith({ "package-lock.json": JSON.stringify({ packages }), ...Object.fromEntries(manifests) });
    expect(matchesLockFile(root)).toBe(matches);
  });

  test("a build leaves unchanged files alone, and removes the chunks of earlier builds", () => {
    const folder = folderWith({ "main.js": "old", "chunks/same.js": "new", "chunks/earlier.js": "", "index.d.ts": "" });
    const at = (name) => join(folder, name);
    utimesSync(at("chunks/same.js"), 1, 1);
    const built = ["main.js", "chunks/same.js"].map((name) => ({ path: at(name), contents: "new" }));
    writeOutput(folder, ".js", built);
    expect(readFileSync(at("main.js"), "utf8")).toBe("new");
    expect(statSync(at("chunks/same.js")).mtimeMs).toBe(1_000);
    expect(["chunks/earlier.js", "index.d.ts"].map((name) => existsSync(at(name)))).toEqual([false, true]);
  });
});
