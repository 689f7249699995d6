import { EventEmitter, once } from "node:events";
import { constants, type Http2ServerResponse } from "node:http2";
import { connect as connectTcp, createServer } from "node:net";
import { text } from "node:stream/consumers";
import { describe, expect, test, vi } from "vitest";
import { connect, GET_NODE, listen, startServer } from "../../../../test/support/http/rig.ts";
import { NO_ANSWER } from "../transport.ts";

const event = (name) => `${JSON.stringify({ type: "ADDED", object: { name } })}\n`;
const eventually = (check) => vi.waitFor(check, { timeout: 30_000, interval: 5 });
const ok = (_, response) => response.end("{}");

describe.each(["h2", "https", "http"])("over %s", (protocol) => {
  const start = (handle, options = {}) => startServer(handle, { protocol, ...options });

  test("each verb has its method, path, type and body, all on one kept-alive connection", async () => {
    const ports = new Set();
    const server = await start(async (request, response) => {
      ports.add(request.socket.remotePort);
      const seen = [request.method, request.url, request.headers["content-type"], await text(request)];
      response.end(JSON.stringify({ seen: seen.filter(Boolean).join(" ") }));
    });
    const api = connect(`${server.url}/k8s/c-1/`);
    const seen = async (request) => (await api.request({ timeoutMs: 30_000, ...request })).body.seen;

    expect(await seen({ verb: "list", resource: "pods", query: { fieldSelector: "a!=", continue: "x+/=" } })).toBe(
      "GET /k8s/c-1/api/v1/pods?fieldSelector=a%21%3D&continue=x%2B%2F%3D&timeout=30000ms",
    );
    expect(await seen({ verb: "get", resource: "secrets", namespace: "n s", name: "é?#%" })).toBe(
      "GET /k8s/c-1/api/v1/namespaces/n%20s/secrets/%C3%A9%3F%23%25?timeout=30000ms",
    );
    expect(await seen({ verb: "patch", resource: "nodes", name: "a", subresource: "status", body: { é: 1 } })).toBe(
      'PATCH /k8s/c-1/api/v1/nodes/a/status?timeout=30000ms application/merge-patch+json {"é":1}',
    );
    for (const [verb, method, name] of [
      ["create", "POST"],
      ["update", "PUT", "v"],
      ["delete", "DELETE", "v"],
    ]) {
      expect(await seen({ verb, resource: "volumeattachments", name, body: { a: 1 } })).toBe(
        `${method} /k8s/c-1/apis/storage.k8s.io/v1/volumeattachments${name ? "/v" : ""}?timeout=30000ms application/json {"a":1}`,
      );
    }
    expect(ports.size).toBe(1);
  });

  test("a refusal carries its Status, Retry-After and Date", async () => {
    const server = await start((_, response) => {
      response.writeHead(429, { "retry-after": "3", date: "Thu, 01 Jan 2026 00:00:00 GMT" });
      response.end('{"kind":"Status","message":"slow down"}');
    });
    const api = connect(server.url);
    const body = { kind: "Status", message: "slow down" };
    const refusal = { status: 429, body, retryAfterMs: 3000, dateMs: Date.UTC(2026, 0) };
    expect(await api.request(GET_NODE)).toEqual(refusal);
    expect(await api.watch({ resource: "pods" }, () => {}).ended).toEqual(refusal);
  });

  test("a request that times out has no answer and is withdrawn from the server", async () => {
    let open = 0;
    const server = await start((request, response) => {
      if (!request.url.includes("/slow")) return ok(request, response);
      open++;
      response.on("close", () => open--);
    });
    const api = connect(server.url);
    await api.request(GET_NODE);
    const response = await api.request({ ...GET_NODE, name: "slow", timeoutMs: 200 });
    expect(response).toEqual({ status: NO_ANSWER, body: { message: expect.stringContaining("timed out after 0.2s") } });
    expect((await api.request(GET_NODE)).status).toBe(200);
    await eventually(() => expect(open).toBe(0));
  });

  test("a write whose connection is cut has no answer and is not sent again", async () => {
    let writes = 0;
    const server = await start((request, response) => {
      if (request.method === "GET") return ok(request, response);
      writes++;
      for (const socket of server.sockets) socket.destroy();
    });
    const api = connect(server.url);
    await api.request(GET_NODE);
    expect((await api.request({ ...GET_NODE, verb: "patch", body: {} })).status).toBe(NO_ANSWER);
    expect((await api.request(GET_NODE)).status).toBe(200);
    expect(writes).toBe(1);
  });

  test("a restart ends watches with no answer, and the server is found again", async () => {
    const first = await start((_, response) => response.write(event("a")));
    const api = connect(first.url);
    const events = [];
    const watch = api.watch({ resource: "pods" }, (each) => events.push(each));
    await eventually(() => expect(events).toHaveLength(1));
    await first.stop();
    expect((await watch.ended).status).toBe(NO_ANSWER);
    expect((await api.request(GET_NODE)).body.message).toBe(`connect ECONNREFUSED 127.0.0.1:${first.port}`);
    await api.checkSetup();
    await start(ok, { port: first.port });
    expect((await api.request(GET_NODE)).status).toBe(200);
  });

  test("a watch gives its events and ends with 200 when the server closes it", async () => {
    const server = await start((request, response) => response.end(event(request.url) + event("b")));
    const names = [];
    const target = { resource: "pods", query: { resourceVersion: "7" } };
    const watch = connect(server.url).watch(target, ({ object }) => names.push(object.name));
    expect((await watch.ended).status).toBe(200);
    expect(names).toEqual(["/api/v1/pods?resourceVersion=7&watch=true", "b"]);
  });

  test("a cancelled watch gives nothing more, even from the same chunk", async () => {
    let closed: Promise<unknown> | undefined;
    const server = await start((_, response) => {
      closed = once(response, "close");
      response.write(event("a") + event("b"));
    });
    const names = [];
    const watch = connect(server.url).watch({ resource: "pods" }, ({ object }) => {
      names.push(object.name);
      watch.cancel();
    });
    expect((await watch.ended).status).toBe(200);
    await closed;
    expect(names).toEqual(["a"]);
  });

  test("a watch that never begins, or outlives its timeoutSeconds, is given up", async () => {
    const server = await start((request, response) => request.url.includes("pods") && response.write(event("a")));
    const api = connect(server.url, { watchPatienceMs: 200 });
    const ends = ["pods", "nodes"].map((resource) => api.watch({ resource, query: { timeoutSeconds: "1" } }, () => {}));
    for (const { ended } of ends) expect((await ended).body.message).toContain("timed out");
  });

  test("closing ends what is in flight, closes the connections and refuses more", async () => {
    let arrived = 0;
    const server = await start(() => arrived++);
    const api = connect(server.url);
    const results = [api.request(GET_NODE), api.watch({ resource: "pods" }, () => {}).ended];
    await eventually(() => expect(arrived).toBe(2));
    api.close();
    results.push(api.request(GET_NODE), api.watch({ resource: "pods" }, () => {}).ended);
    expect((await Promise.all(results)).map(({ status }) => status)).toEqual([0, 0, 0, 0]);
    await eventually(() => expect(server.sockets.every((socket) => socket.destroyed)).toBe(true));
  });

  test("a reply of many megabytes arrives whole", async () => {
    const items = "é".repeat(12_000_000);
    const server = await start((_, response) => response.end(JSON.stringify({ items })));
    expect((await connect(server.url).request(GET_NODE)).body.items.length).toBe(items.length);
  });
});

test.each([undefined, "", ".", "..", "a/status", "\ud800"])("a delete of %j is never sent", async (name) => {
  const server = await startServer(ok);
  expect((await connect(server.url).request({ ...GET_NODE, verb: "delete", name })).status).toBe(400);
  expect(server.sockets).toHaveLength(0);
});

test("a write that times out while it waits for a connection is never sent", async () => {
  const methods = [];
  const server = await startServer((request, response) => methods.push(request.method) && ok(request, response));
  const gate = new EventEmitter();
  const opened = once(gate, "open");
  const relay = await listen(
    createServer((client) => opened.then(() => client.pipe(connectTcp(server.port, "127.0.0.1")).pipe(client))),
  );
  const api = connect(`https://127.0.0.1:${relay.port}`);
  expect((await api.request({ ...GET_NODE, verb: "delete", timeoutMs: 50 })).status).toBe(NO_ANSWER);
  gate.emit("open");
  await api.request(GET_NODE);
  expect(methods).toEqual(["GET"]);
});

describe("HTTP/2", () => {
  test("requests beyond the server's stream limit all proceed together", async () => {
    const held = [];
    const server = await startServer(
      (_, response) => {
        if (held.push(response) === 30) for (const each of held) each.end("{}");
      },
      { maxStreams: 4 },
    );
    const api = connect(server.url);
    const responses = await Promise.all(Array.from({ length: 30 }, () => api.request(GET_NODE)));
    expect(responses.map(({ status }) => status)).toEqual(Array(30).fill(200));
    expect(server.sockets).toHaveLength(8);
  });

  test("after GOAWAY a request in flight finishes, a watch ends cleanly, and new work uses a new connection", async () => {
    let held: Http2ServerResponse | undefined;
    const server = await startServer((request, response) => {
      if (request.url.includes("watch")) response.write(event("a"));
      else if (held) response.end("{}");
      else held = response;
    });
    const api = connect(server.url);
    const events = [];
    const watch = api.watch({ resource: "pods" }, (each) => events.push(each));
    const inFlight = api.request(GET_NODE);
    await eventually(() => expect(held && events.length).toBe(1));
    held.stream.session.goaway();
    expect((await watch.ended).status).toBe(200);
    expect((await api.request(GET_NODE)).status).toBe(200);
    held.end('{"late":true}');
    expect((await inFlight).body).toEqual({ late: true });
    expect(server.sockets).toHaveLength(2);
  });

  test.each([
    { refusals: 1, status: 200, sent: 2 },
    { refusals: Infinity, status: NO_ANSWER, sent: 4 },
  ])("a write refused unread $refusals times is sent $sent times", async ({ refusals, status, sent }) => {
    let seen = 0;
    const server = await startServer((request, response) =>
      seen++ < refusals ? request.stream.close(constants.NGHTTP2_REFUSED_STREAM) : response.end("{}"),
    );
    expect((await connect(server.url).request({ ...GET_NODE, verb: "patch", body: {} })).status).toBe(status);
    expect(seen).toBe(sent);
  });

  test("pings keep a quiet connection and find a silently dead one", async () => {
    const server = await startServer((request, response) =>
      request.url.includes("watch") ? response.write(event("a")) : response.end("{}"),
    );
    let pings = 0;
    server.server.on("session", (session) => session.on("ping", () => pings++));
    const relay = await listen(
      createServer((client) => client.pipe(connectTcp(server.port, "127.0.0.1")).pipe(client)),
    );
    const api = connect(`https://127.0.0.1:${relay.port}`, { pingIntervalMs: 100 });
    const watch = api.watch({ resource: "pods" }, () => {});
    await eventually(() => expect(pings).toBeGreaterThan(5));
    expect(relay.sockets).toHaveLength(1);

    relay.sockets[0].unpipe();
    expect((await watch.ended).body.message).toContain("did not answer pings");
    expect((await api.request(GET_NODE)).status).toBe(200);
  });
});

describe("the server's certificate", () => {
  test.each([
    ["is untrusted", {}, { "certificate-authority-data": "" }, /untrusted certificate .*certificate-authority$/],
    ["is for another name", { hosts: ["api.test"] }, {}, /another name; .*tls-server-name$/],
    ["is not for tls-server-name", {}, { "tls-server-name": "api.test" }, /another name/],
    ["has expired", { expired: true }, {}, /not valid now/],
  ])("%s", async (_, options, cluster, message) => {
    const api = connect((await startServer(ok, options)).url, { cluster });
    await expect(api.checkSetup()).rejects.toThrow(message);
    expect(await api.request(GET_NODE)).toEqual({ status: 0, body: { message: expect.stringMatching(message) } });
  });

  test("is missing, as the port is plain HTTP", async () => {
    const server = await startServer(ok, { protocol: "http" });
    await expect(connect(`https://127.0.0.1:${server.port}`).checkSetup()).rejects.toThrow("does not speak TLS");
  });

  test.each([
    { "tls-server-name": "api.test" },
    { "insecure-skip-tls-verify": true, "certificate-authority-data": "" },
  ])("is accepted with %j", async (cluster) => {
    const server = await startServer(ok, { hosts: ["api.test"] });
    expect((await connect(server.url, { cluster }).request(GET_NODE)).status).toBe(200);
  });
});
