// Some packages, and parts of the SDKs, load only when an input or a setting calls for them, and bundling can break
// just those. Each is used here from the packed package, with no node_modules to fall back on.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { connect, createServer as createTcpServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { afterAll, beforeAll, expect, inject, onTestFinished } from "vitest";
import { test } from "../lab/fixture.ts";
import { Mooring } from "../lab/mooring.ts";
import { freePort } from "../lab/processes.ts";
import { projectFile } from "../lab/programs.ts";
import { AWS_SECRETS } from "../providers/ec2-server.ts";
import { labWorld } from "../providers/lab-world.ts";
import { AWS, AZURE, GCE } from "../providers/rig.ts";
import { samplePath } from "../support/dumps/rig.ts";
import { authority, folderWith, kubeconfigText, listen as listenOnTcp } from "../support/http/rig.ts";

const work = mkdtempSync(join(tmpdir(), "mooring-packed-"));
afterAll(() => rmSync(work, { recursive: true }));
beforeAll(() => {
  const pack = ["pack", "--silent", "--offline", "--ignore-scripts", `--pack-destination=${work}`];
  const tarball = execFileSync("npm", pack, { cwd: projectFile("."), encoding: "utf8" })
    .trim()
    .split("\n")
    .at(-1);
  execFileSync("tar", ["-xzf", tarball], { cwd: work });
});

const packed = (args, env = {}) => new Mooring(args, env, [], join(work, "package/dist/mooring.js"));

async function listen(server) {
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** Runs a guard until it has read a disk, and then the machine that only the disk's record names. */
async function sweepOnce(lab, cloud, driverName, envFor) {
  expect(inject("buildFailure")).toBeNull();
  const driver = await lab.driver(driverName);
  const { disk } = await lab.volume({ driver, handle: cloud.handle(1, cloud.zones[0]) });
  disk.attach(lab.truth.addMachine("a", cloud.machineId(1, cloud.zones[0])));
  const server = await cloud.server(labWorld(lab.truth, driverName, () => undefined)).start();
  onTestFinished(() => server.stop());
  const kubeconfig = `--kubeconfig=${lab.plane.adminKubeconfig}`;
  const args = [
    "guard",
    "--dry-run",
    kubeconfig,
    `--cloud=${cloud.name}`,
    "--cluster-id=harbor",
    "--reconcile-sync=1s",
  ];
  const guard = lab.own(packed(args, { ...server.env, ...(await envFor(server)) }));
  await lab.until("the cloud is asked about the disk's machine", () => {
    guard.assertRunning();
    expect(guard.logs(undefined, { level: "warn", provider: cloud.name })).toEqual([]);
    return server.calls.some(({ action }) => action === cloud.permissions.power);
  });
  expect(guard.lines.filter((line) => !line.startsWith("{"))).toEqual([]);
  expect(guard.lines.filter((line) => cloud.secrets.some((secret) => line.includes(secret)))).toEqual([]);
  expect(await guard.terminate()).toEqual({ code: 0, signal: null });
}

test("it reaches EC2 with a role that it assumes by web identity", async ({ lab }) => {
  const { AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_SESSION_TOKEN } = AWS_SECRETS;
  const sts = createServer((_, response) =>
    response.end(`<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
      <AccessKeyId>${AWS_ACCESS_KEY_ID}</AccessKeyId><SecretAccessKey>${AWS_SECRET_ACCESS_KEY}</SecretAccessKey>
      <SessionToken>${AWS_SESSION_TOKEN}</SessionToken><Expiration>2099-01-01T00:00:00Z</Expiration>
      </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`),
  );
  const token = join(lab.scratch.path, "web-identity");
  writeFileSync(token, "token");
  await sweepOnce(lab, AWS, "ebs.csi.aws.com", async () => ({
    ...Object.fromEntries(Object.keys(AWS_SECRETS).map((name) => [name, undefined])),
    AWS_ENDPOINT_URL_STS: await listen(sts),
    AWS_WEB_IDENTITY_TOKEN_FILE: token,
    AWS_ROLE_ARN: "arn:aws:iam::111122223333:role/mooring",
  }));
});

test("it reaches Compute Engine through a proxy", async ({ lab }) => {
  const tunnelled = new Set();
  await sweepOnce(lab, GCE, "pd.csi.storage.gke.io", async (server) => {
    const proxy = createServer().on("connect", ({ url }, client) => {
      tunnelled.add(`http://${url}` === server.url);
      client.write("HTTP/1.1 200 OK\r\n\r\n");
      pipeline(client, connect(Number(new URL(server.url).port), "127.0.0.1"), client, () => {});
    });
    return { HTTP_PROXY: await listen(proxy) };
  });
  expect([...tunnelled]).toEqual([true]);
});

test("it reaches Azure with a managed identity", async ({ lab }) => {
  await sweepOnce(lab, AZURE, "disk.csi.azure.com", () => ({}));
});

test.for(["-cf", "-czf"])("it reads an archive made by tar %s", async (flags, { lab }) => {
  const archive = join(lab.scratch.path, "bundle");
  execFileSync("tar", [flags, archive, "cluster-dump.yaml"], { cwd: samplePath("") });
  const doctor = lab.own(packed(["doctor", "-f", archive]));
  expect((await doctor.exited).code).toBe(1);
  expect(doctor.lines.join("\n")).toContain("stuck-unmount");
});

test("it logs in with an OIDC token, through a SOCKS proxy", async ({ lab }) => {
  const seen = new Set();
  const api = await listenOnTcp(
    createHttpsServer(await authority.issue("api", { hosts: ["api.test"] }), ({ headers }, response) => {
      seen.add(headers.authorization);
      response.end('{"items":[]}');
    }),
  );
  // It leads to that server whatever it is asked for, so api.test is never looked up.
  const proxy = await listenOnTcp(
    createTcpServer(async (client) => {
      await once(client, "data");
      client.write(Buffer.from([5, 0]));
      await once(client, "data");
      client.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
      pipeline(client, connect(api.port, "127.0.0.1"), client, () => {});
    }),
  );
  const token = [{}, { exp: Date.now() }, "signed"]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");
  const config = kubeconfigText(
    { server: "https://api.test", "insecure-skip-tls-verify": true, "proxy-url": `socks5://127.0.0.1:${proxy.port}` },
    { "auth-provider": { name: "oidc", config: { "id-token": token } } },
  );
  const dump = lab.own(packed(["dump", `--kubeconfig=${join(folderWith({ config }), "config")}`]));
  expect((await dump.exited).code, dump.tail()).toBe(0);
  expect([...seen]).toEqual([`Bearer ${token}`]);
});

test("it calls a CSI driver and serves metrics", async ({ lab, a }) => {
  const controller = lab.own(
    packed([
      "controller",
      `--kubeconfig=${lab.plane.writeKubeconfig({ token: lab.plane.tokens.controller })}`,
      `--csi-address=${lab.drivers[0].socket}`,
      `--http-endpoint=127.0.0.1:${await freePort()}`,
    ]),
  );
  await lab.barrier(a);
  expect((await controller.http("/metrics")).body).toContain("ControllerPublishVolume");
});
