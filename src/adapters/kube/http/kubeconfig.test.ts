import { delimiter, join } from "node:path";
import { describe, expect, test } from "vitest";
import { authority, base64, folderWith, kubeconfigText } from "../../../../test/support/http/rig.ts";
import { UsageError } from "../../../util/usage-error.ts";
import { loadClusterAccess } from "./kubeconfig.ts";

const config = (host) => kubeconfigText({ server: `https://${host}` }, { token: host });
const YAML = `apiVersion: v1
kind: Config
current-context: 007
contexts:
- name: 007
  context: {cluster: c, user: u}
clusters:
- name: c
  cluster:
    server: https://api.test:6443
users:
- name: u
  user:
    token: 1e5
`;

async function found(options) {
  const { endpoint, credentials } = loadClusterAccess({ env: {}, ...options });
  return [endpoint.url.host, (await credentials.get()).headers.authorization];
}
const fromFile = (contents, options = {}) =>
  found({ kubeconfig: join(folderWith({ config: contents }), "config"), ...options });

test("the flag comes first, then KUBECONFIG, the home folder and the pod's account", async () => {
  const folder = folderWith({
    flag: config("flag"),
    listed: config("listed"),
    ".kube/config": config("home"),
    token: "pod",
    "ca.crt": authority.pem,
  });
  const pod = { KUBERNETES_SERVICE_HOST: "fd00::1", KUBERNETES_SERVICE_PORT: "8080" };
  const home = { ...pod, HOME: folder };
  const listed = { ...home, KUBECONFIG: join(folder, "listed") };
  const from = (options) => found({ serviceAccountFolder: folder, ...options });
  expect(await from({ env: listed, kubeconfig: join(folder, "flag") })).toEqual(["flag", "Bearer flag"]);
  expect(await from({ env: listed })).toEqual(["listed", "Bearer listed"]);
  expect(await from({ env: home })).toEqual(["home", "Bearer home"]);
  expect(await from({ env: pod })).toEqual(["[fd00::1]:8080", "Bearer pod"]);

  await expect(from({ env: {} })).rejects.toThrow("no cluster is configured");
  await expect(from({ env: { ...home, KUBECONFIG: join(folder, "absent") } })).rejects.toThrow(
    "KUBECONFIG names no file",
  );
  await expect(from({ env: pod, context: "prod" })).rejects.toThrow('no kubeconfig to find context "prod"');
  await expect(found({ env: pod, serviceAccountFolder: folderWith({}) })).rejects.toThrow(
    "automountServiceAccountToken",
  );
});

test("in a KUBECONFIG list the first file to set a thing wins, and paths start at their own file", async () => {
  const folder = folderWith({
    empty: "",
    first: JSON.stringify({ "current-context": "test", clusters: [{ name: "c", cluster: { server: "first" } }] }),
    "sub/second": kubeconfigText({ server: "second" }, { tokenFile: "token" }).replace('"test"', '"other"'),
    "sub/token": "beside-second",
  });
  const KUBECONFIG = ["absent", "empty", "first", "sub/second"].map((name) => join(folder, name)).join(delimiter);
  expect(await found({ env: { KUBECONFIG } })).toEqual(["first", "Bearer beside-second"]);
});

test("--context overrides the current one", async () => {
  const text = YAML.replace("current-context: 007", "current-context: gone");
  expect(await fromFile(text, { context: "007" })).toEqual(["api.test:6443", "Bearer 1e5"]);
});

test("credentials go over plain HTTP only to this machine", async () => {
  const to = async (server) => (await fromFile(kubeconfigText({ server }, { token: "t" })))[1];
  expect([await to("http://127.0.0.1:8001"), await to("http://api.test")]).toEqual(["Bearer t", undefined]);
});

test.each(
  Object.entries({
    clean: YAML,
    CRLF: YAML.replaceAll("\n", "\r\n"),
    BOM: `\ufeff${YAML}`,
    "UTF-16LE": Buffer.from(`\ufeff${YAML}`, "utf16le"),
    "UTF-16BE": Buffer.from(`\ufeff${YAML}`, "utf16le").swap16(),
    "document markers": `---\n${YAML}---\n`,
    anchors: `shared: &shared {token: 1e5}\n${YAML.replace("    token: 1e5", "    <<: *shared")}`,
  }),
)("a file saved as %s reads the same", async (_, contents) => {
  expect(await fromFile(contents)).toEqual(["api.test:6443", "Bearer 1e5"]);
});

describe("a wrong kubeconfig gets one line with no secret", async () => {
  const [mine, other] = [await authority.issue("me"), await authority.issue("other")];
  const expired = await authority.issue("old", { expired: true });
  const withUser = (user) => kubeconfigText({ server: "https://api.test" }, user);
  const withCluster = (cluster) => kubeconfigText({ server: "https://api.test", ...cluster });
  const withPair = (cert, key) => withUser({ "client-certificate-data": base64(cert), "client-key-data": base64(key) });

  test.each([
    ["is not valid YAML at line 15", YAML.replace("1e5", "hunter2\n   bad: [")],
    ["is not valid YAML at line 14", YAML.replace("1e5", "*hunter2")],
    ["is not a kubeconfig", "hunter2"],
    ["is not valid YAML at line 1", Buffer.from(YAML, "utf16le")],
    ["its kind is not Config", "kind: Secret\ndata: {a: hunter2}"],
    ["indent with spaces, not tabs", YAML.replace("    token: 1e5", "\ttoken: hunter2")],
    ["replace the no-break spaces", YAML.replace("apiVersion: ", "apiVersion:\u00a0")],
    ["remove the ``` lines", `\`\`\`yaml\n${YAML}\`\`\`\n`],
    ["has no contexts; check that it is the right file", ""],
    ["has no current-context; choose one with --context (it has 007)", YAML.replace("current-context: 007", "")],
    ['has no context "prod"; it has 007', YAML.replace("current-context: 007", "current-context: prod")],
    ['has no cluster "x"; it has c', YAML.replace("cluster: c", "cluster: x")],
    ['has no user "x"; it has u', YAML.replace("user: u", "user: x")],
    ['two users are named "u"', `${YAML}- name: u\n`],
    ["token must be text", withUser({ token: ["hunter2"] })],
    ["has a space, line break", withUser({ token: "hunter2 hunter2" })],
    ["absent does not exist", withUser({ tokenFile: "absent" })],
    ["need a user to impersonate", withUser({ "as-groups": ["a"] })],
    ['auth-provider "gcp" was removed', withUser({ "auth-provider": { name: "gcp", config: { token: "hunter2" } } })],
    ["needs a terminal", withUser({ exec: { command: "login", apiVersion: "v1", interactiveMode: "Always" } })],
    ["both needed", withUser({ "client-certificate-data": base64(mine.cert) })],
    ["not a PEM certificate", withPair("hunter2", mine.key)],
    ["not a PEM private key", withPair(mine.cert, "hunter2")],
    ["does not belong", withPair(mine.cert, other.key)],
    ["expired on", withPair(expired.cert, expired.key)],
    ["it has no server", withCluster({ server: "" })],
    ["server is not an https:// URL", withCluster({ server: "ftp://me:hunter2@api.test" })],
    ["not a PEM certificate", withCluster({ "certificate-authority-data": "DATA+OMITTED" })],
    [
      "remove one",
      withCluster({ "insecure-skip-tls-verify": "yes", "certificate-authority-data": base64(authority.pem) }),
    ],
    ["must be true or false", withCluster({ "insecure-skip-tls-verify": "maybe" })],
    ["larger than 16 MiB", Buffer.alloc(17 * 1024 * 1024, "#")],
  ])("%s", async (problem, contents) => {
    const error = await fromFile(contents).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(UsageError);
    expect(error.message).toContain(problem);
    expect(error.message).not.toMatch(/hunter2|BEGIN|\n/);
  });

  test("a missing file or a folder", async () => {
    const folder = folderWith({});
    await expect(found({ kubeconfig: join(folder, "absent") })).rejects.toThrow("absent does not exist");
    await expect(found({ kubeconfig: folder })).rejects.toThrow("is a directory");
  });
});
