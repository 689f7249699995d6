import { closeSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import {
  authority,
  base64,
  connect,
  folderWith,
  GET_NODE,
  kubeconfigText,
  startServer,
} from "../../../../test/support/http/rig.ts";
import { loadClusterAccess } from "./kubeconfig.ts";

const echo = (request, response) => {
  const peer = request.socket.getPeerCertificate?.().subject?.CN;
  response.end(JSON.stringify({ ...request.headers, peer }));
};
const seenBy = async (api) => (await api.request(GET_NODE)).body;

function skipAhead(ms) {
  const now = vi.spyOn(Date, "now").mockReturnValue(Date.now() + ms);
  onTestFinished(() => now.mockRestore());
}

test.each([
  [{ token: " abc\n" }, "Bearer abc"],
  [{ tokenFile: "token", token: "stale" }, "Bearer from-file"],
  [{ username: "me", password: "pw" }, `Basic ${base64("me:pw")}`],
  [{ token: "abc", exec: { command: "absent", apiVersion: "v1" } }, "Bearer abc"],
  [{}, undefined],
])("%j is sent as %s", async (user, authorization) => {
  const api = connect((await startServer(echo)).url, { user, files: { token: "\ufefffrom-file\r\n" } });
  expect((await seenBy(api)).authorization).toBe(authorization);
});

test("impersonation names the user, uid, groups and extras", async () => {
  const user = { as: "zoë", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": { "corp.test/Team": ["x"] } };
  const seen = await seenBy(connect((await startServer(echo)).url, { user }));
  expect(Buffer.from(seen["impersonate-user"], "latin1").toString()).toBe("zoë");
  expect(seen).toMatchObject({
    "impersonate-uid": "7",
    "impersonate-group": "a, b",
    "impersonate-extra-corp.test%2f%54eam": "x",
  });
});

test("a token file is read again each minute, and its last token serves while it is missing", async () => {
  const tokenFile = join(folderWith({ token: "one" }), "token");
  const api = connect((await startServer(echo)).url, { user: { tokenFile } });
  expect((await seenBy(api)).authorization).toBe("Bearer one");
  rmSync(tokenFile);
  skipAhead(61_000);
  expect((await seenBy(api)).authorization).toBe("Bearer one");
  writeFileSync(tokenFile, "two");
  skipAhead(61_000);
  expect((await seenBy(api)).authorization).toBe("Bearer two");
});

test("a 401 reloads the token and is tried once more, for requests and watches", async () => {
  const tokenFile = join(folderWith({ token: "one" }), "token");
  let valid = "one";
  const seen = [];
  const server = await startServer(({ headers, url }, response) => {
    seen.push(headers.authorization.slice("Bearer ".length));
    response.writeHead(seen.at(-1) === valid ? 200 : 401).end(url.includes("watch") ? "" : "{}");
  });
  const api = connect(server.url, { user: { tokenFile } });
  await api.request(GET_NODE);
  for (const [token, call] of [
    ["two", () => api.request(GET_NODE)],
    ["three", () => api.watch({ resource: "pods" }, () => {}).ended],
  ]) {
    valid = token;
    writeFileSync(tokenFile, token);
    expect((await call()).status).toBe(200);
  }
  valid = "none";
  expect((await api.request(GET_NODE)).status).toBe(401);
  expect(seen).toEqual(["one", "one", "two", "two", "three", "three", "three"]);
});

test.each(["h2", "https"])("over %s a client certificate is presented, and so is its replacement", async (protocol) => {
  const folder = folderWith(await authority.issue("first"));
  const user = { "client-certificate": join(folder, "cert"), "client-key": join(folder, "key") };
  const api = connect((await startServer(echo, { protocol })).url, { user });
  expect((await seenBy(api)).peer).toBe("first");
  for (const [name, pem] of Object.entries(await authority.issue("second"))) writeFileSync(join(folder, name), pem);
  skipAhead(61_000);
  expect((await seenBy(api)).peer).toBe("second");
});

test("the oidc provider's token is used, and a broken one is not quoted", async () => {
  const server = await startServer(echo);
  const withToken = (token) =>
    connect(server.url, { user: { "auth-provider": { name: "oidc", config: { "id-token": token } } } });
  const jwt = [{}, { exp: Date.now() }, "signature"]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");
  expect((await seenBy(withToken(jwt))).authorization).toBe(`Bearer ${jwt}`);
  await expect(withToken("hunter2.hunter2.x").checkSetup()).rejects.toThrow(/^(?!.*hunter2).*log in again$/);
});

describe("an exec plugin", () => {
  const apiVersion = "client.authentication.k8s.io/v1";
  const withPlugin = async (script, exec = {}) => {
    const runs = join(folderWith({ runs: "" }), "runs");
    const plugin = `#!${process.execPath}
      require("fs").appendFileSync(process.env.RUNS, "x");
      const print = (status) => console.log(JSON.stringify({ status }));
      ${script}`;
    const env = [{ name: "RUNS", value: runs }];
    const user = { exec: { apiVersion, command: "./plugin.cjs", args: ["hunter2"], env, ...exec } };
    const server = await startServer(echo);
    const api = connect(server.url, { user, files: { "plugin.cjs": plugin } });
    return { api, server, runs: () => readFileSync(runs).length };
  };

  test("runs once for many requests, and is told about the cluster", async () => {
    const { api, server, runs } = await withPlugin("print({ token: btoa(process.env.KUBERNETES_EXEC_INFO) })", {
      provideClusterInfo: true,
    });
    await Promise.all([seenBy(api), seenBy(api)]);
    const info = JSON.parse(atob((await seenBy(api)).authorization.slice("Bearer ".length)));
    expect(info).toMatchObject({ apiVersion, spec: { interactive: false, cluster: { server: server.url } } });
    expect(runs()).toBe(1);
  });

  test("runs again when its token expires", async () => {
    const { api, runs } = await withPlugin("print({ token: 't', expirationTimestamp: new Date(Date.now() + 9e5) })");
    await seenBy(api);
    skipAhead(600_000);
    await seenBy(api);
    expect(runs()).toBe(1);
    skipAhead(300_000);
    await seenBy(api);
    expect(runs()).toBe(2);
  });

  test("can give a client certificate", async () => {
    const { cert, key } = await authority.issue("from-plugin");
    const { api } = await withPlugin(`print(${JSON.stringify({ clientCertificateData: cert, clientKeyData: key })})`);
    expect((await seenBy(api)).peer).toBe("from-plugin");
  });

  test("is not run for a user who has a client certificate", async () => {
    const { cert, key } = await authority.issue("written-down");
    const exec = { apiVersion, command: "./absent" };
    const user = { exec, "client-certificate-data": base64(cert), "client-key-data": base64(key) };
    expect((await seenBy(connect((await startServer(echo)).url, { user }))).peer).toBe("written-down");
  });

  test.each([
    ["IfAvailable", "true 1234"],
    ["Always", "true 1234"],
    ["Never", "false "],
  ])("with interactiveMode %s talks to the person at a terminal", async (interactiveMode, heard) => {
    const script = `console.error("enter the code");
      const { interactive } = JSON.parse(process.env.KUBERNETES_EXEC_INFO).spec;
      console.log(JSON.stringify({ status: { token: btoa(interactive + " " + require("fs").readFileSync(0)) } }));`;
    const exec = { apiVersion, interactiveMode, command: process.execPath, args: ["-e", script] };
    const config = kubeconfigText({ server: "https://127.0.0.1:1" }, { exec });
    const folder = folderWith({ config, keyboard: "1234" });
    const terminal = { input: openSync(join(folder, "keyboard"), "r"), output: openSync(join(folder, "screen"), "w") };
    onTestFinished(() => Object.values(terminal).forEach(closeSync));
    const { credentials } = loadClusterAccess({ kubeconfig: join(folder, "config"), env: {}, terminal });
    expect((await credentials.get()).headers.authorization).toBe(`Bearer ${base64(heard)}`);
    expect(readFileSync(join(folder, "screen"), "utf8")).toBe("enter the code\n");
  });

  test.each([
    ["console.error('hunter2'); process.exit(3)", {}, "failed (exit code 3)"],
    ["console.log('hunter2')", {}, "printed no ExecCredential"],
    ["console.log('hunter2'.repeat(1e6))", {}, "printed more than 1 MiB"],
    ["print({ token: 'hunter2\\nmore' })", {}, "line break"],
    ["", { command: "./absent" }, "./absent was not found"],
  ])("that fails with `%s` %j gives one line without its output", async (script, exec, problem) => {
    const { api } = await withPlugin(script, exec);
    await expect(api.checkSetup()).rejects.toThrow(problem);
    const { status, body } = await api.request(GET_NODE);
    expect([status, body.message]).toEqual([0, expect.stringContaining(problem)]);
    expect(body.message).not.toMatch(/hunter2|\n/);
  });
});
