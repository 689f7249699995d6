import { once } from "node:events";
import { createServer } from "node:http";
import { connect as connectTcp, createServer as createTcpServer } from "node:net";
import { expect, test } from "vitest";
import { base64, connect, GET_NODE, listen, startServer } from "../../../../test/support/http/rig.ts";
import { Section } from "./kubeconfig-file.ts";
import { chooseProxy } from "./proxy.ts";

const choose = (server, env, fields = {}) =>
  chooseProxy(new URL(server), new Section(fields, "cluster", "/"), env)?.href;

test.each([
  ["https://api.corp.test", "", true],
  ["https://api.corp.test", "*", false],
  ["https://api.corp.test", "a.test, CORP.test", false],
  ["https://api.corp.test", "*.corp.test", false],
  ["https://corp.test", ".corp.test", true],
  ["https://api.notcorp.test", "corp.test", true],
  ["https://api.corp.test", "corp.test:443", false],
  ["https://api.corp.test:6443", "corp.test:443", true],
  ["https://10.96.0.1", "10.96.0.0/12", false],
  ["https://10.112.0.1", "10.96.0.0/12,10.0.0.0/99,0.1", true],
  ["https://10.96.0.1", "10.96.0.1", false],
  ["https://[fd00::1]", "fd00::/8", false],
  ["https://[fd00::1]", "fd00:0::1", false],
  ["https://[fd00::1]", "[fd00::1]:443", false],
  ["https://127.0.0.1", "", false],
])("%s with NO_PROXY=%s: proxied is %s", (server, NO_PROXY, proxied) => {
  expect(choose(server, { HTTPS_PROXY: "proxy.test:3128", NO_PROXY })).toBe(
    proxied ? "http://proxy.test:3128/" : undefined,
  );
});

test("proxy-url wins over the environment, whose variable goes by the server's scheme", () => {
  const env = { https_proxy: "http://secure.test", HTTP_PROXY: "http://plain.test" };
  expect(choose("https://a.test", env)).toBe("http://secure.test/");
  expect(choose("http://a.test", env)).toBe("http://plain.test/");
  expect(choose("https://a.test", { ...env, NO_PROXY: "*" }, { "proxy-url": "https://own.test" })).toBe(
    "https://own.test/",
  );
  expect(() => choose("https://a.test", { HTTPS_PROXY: "ftp://me:hunter2@p.test" })).toThrow(
    /^HTTPS_PROXY is not (?!.*hunter2)/,
  );
});

// The proxies below lead to the test's own server whatever they are asked for, so api.test is never looked up.
const startApi = (protocol) => startServer((_, response) => response.end("{}"), { protocol, hosts: ["api.test"] });

test.each(["h2", "https", "http"])("%s goes through an HTTP proxy that wants a password", async (protocol) => {
  const server = await startApi(protocol);
  const targets = new Set();
  const proxy = await listen(
    createServer().on("connect", (request, client) => {
      if (request.headers["proxy-authorization"] !== `Basic ${base64("me:p@ss")}`)
        return client.end("HTTP/1.1 407 No\r\n\r\n");
      targets.add(request.url);
      client.write("HTTP/1.1 200 OK\r\n\r\n");
      client.pipe(connectTcp(server.port, "127.0.0.1").on("error", () => {})).pipe(client);
    }),
  );
  const via = (login) => {
    const address = `http://${login}@127.0.0.1:${proxy.port}`;
    const scheme = protocol === "http" ? "http" : "https";
    return connect(`${scheme}://api.test:6443`, { env: { HTTPS_PROXY: address, HTTP_PROXY: address } }).request(
      GET_NODE,
    );
  };
  expect((await via("me:p%40ss")).status).toBe(200);
  expect([...targets]).toEqual(["api.test:6443"]);
  const { message } = (await via("me:hunter2")).body;
  expect(message).toContain(`proxy http://127.0.0.1:${proxy.port} gave no tunnel: it answered 407`);
  expect(message).not.toContain("hunter2");
});

test("a SOCKS5 proxy is given the server's name", async () => {
  const server = await startApi("h2");
  let asked = "";
  const proxy = await listen(
    createTcpServer(async (client) => {
      await once(client, "data");
      client.write(Buffer.from([5, 0]));
      const [request] = await once(client, "data");
      asked = `${request.subarray(5, -2)}:${request.readUInt16BE(request.length - 2)}`;
      client.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
      client.pipe(connectTcp(server.port, "127.0.0.1").on("error", () => {})).pipe(client);
    }),
  );
  const api = connect("https://api.test", { cluster: { "proxy-url": `socks5://127.0.0.1:${proxy.port}` } });
  expect((await api.request(GET_NODE)).status).toBe(200);
  expect(asked).toBe("api.test:443");
});
