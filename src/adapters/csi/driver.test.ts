import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { constants, createServer } from "node:http2";
import { createServer as createSocketServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Code, isRealAnswer } from "../../core/attachment/calls.ts";
import { socketPath } from "./address.ts";
import { CsiDriver } from "./driver.ts";

// The driver here speaks gRPC in raw bytes, so that the field numbers are checked against no shared definition.
const varint = (value) => (value < 128 ? [value] : [(value % 128) + 128, ...varint(Math.floor(value / 128))]);
const concat = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));
const int = (field, value) => Buffer.from([field * 8, ...varint(value)]);
const bytes = (field, ...parts) => concat([field * 8 + 2], varint(concat(...parts).length), ...parts);
const pair = (field, key, value) => bytes(field, bytes(1, key), bytes(2, value));
const capabilities = (...types) => concat(...types.map((type) => bytes(1, bytes(1, int(1, type)))));
const entry = (handle, nodes) =>
  bytes(1, bytes(1, int(1, 2 ** 40), bytes(2, handle)), nodes ? bytes(2, ...nodes.map((node) => bytes(1, node))) : "");

const CALL = { timeoutMs: 30_000 };
const DETACH = { handle: "vol", nodeId: "i-1" };
const ATTACH = { ...DETACH, access: { type: "block" }, mode: "SINGLE_NODE_WRITER", readOnly: false, attributes: {} };
const IDENTITY = {
  Probe: () => "",
  GetPluginInfo: () => concat(bytes(1, "disk.test"), bytes(2, "v1")),
  GetPluginCapabilities: () => concat(capabilities(1), bytes(1, bytes(2, int(1, 1)))),
  ControllerGetCapabilities: () => capabilities(1, 2, 3, 8, 10, 13),
};

const timeouts = new WeakMap();

function scratch() {
  const folder = mkdtempSync(join(tmpdir(), "csi-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** A handler gives the reply's bytes, or `{ code, message }`, or nothing to leave the call open. */
async function serve(path, handlers, settings = {}) {
  const calls = [];
  const sessions = [];
  const server = createServer({ settings }).on("session", (session) => sessions.push(session));
  server.on("stream", async (stream, headers) => {
    stream.on("error", () => {});
    const request = (await buffer(stream.iterator({ destroyOnReturn: false }))).subarray(5);
    calls.push({ path: headers[":path"], request });
    timeouts.set(calls.at(-1), headers["grpc-timeout"]);
    const reply = handlers[headers[":path"].split("/")[2]](request, stream);
    if (reply === undefined) return;
    const head = { ":status": 200, "content-type": "application/grpc" };
    if (reply.code) {
      const status = { "grpc-status": reply.code, "grpc-message": encodeURIComponent(reply.message) };
      return stream.respond({ ...head, ...status }, { endStream: true });
    }
    const frame = Buffer.alloc(5);
    frame.writeUInt32BE(reply.length, 1);
    stream.respond(head, { waitForTrailers: true });
    stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": 0 })).end(concat(frame, reply));
  });
  await once(server.listen(path), "listening");
  const stop = () => {
    for (const session of sessions) session.destroy();
    return new Promise((resolve) => server.close(resolve));
  };
  onTestFinished(stop);
  return { calls, stop };
}

function open(address, options) {
  const driver = new CsiDriver(address, options);
  onTestFinished(() => driver.close());
  return driver;
}

async function start(handlers, options) {
  const path = join(scratch(), "csi 100%.sock");
  return { ...(await serve(path, { ...IDENTITY, ...handlers })), driver: open(`unix://${path}`, options), path };
}

describe("identify", () => {
  const none = { publishes: false, publishesReadOnly: false, singleNodeMultiWriter: false, listsAttachments: false };

  test.each([
    [[2], { publishes: true }],
    [[8], { publishesReadOnly: true }],
    [[13], { singleNodeMultiWriter: true }],
    [[3, 10], { listsAttachments: true }],
    [[3, 99], {}],
    [[10], {}],
  ])("capabilities %j", async (types, abilities) => {
    const { driver } = await start({ ControllerGetCapabilities: () => capabilities(...types) });
    expect(await driver.identify(CALL)).toEqual({ ok: true, value: { name: "disk.test", ...none, ...abilities } });
  });

  test("a driver with no controller service is not asked about one", async () => {
    const { driver, calls } = await start({ GetPluginCapabilities: () => bytes(1, bytes(2, int(1, 1))) });
    expect((await driver.identify(CALL)).value).toEqual({ name: "disk.test", ...none });
    expect(calls.map(({ path }) => path)).toEqual(
      ["Probe", "GetPluginInfo", "GetPluginCapabilities"].map((name) => `/csi.v1.Identity/${name}`),
    );
  });

  test.each([
    ["ready", { Probe: () => bytes(1, int(1, 1)) }, { ok: true }],
    ["not ready", { Probe: () => bytes(1) }, { ok: false, code: Code.Unavailable }],
    ["nameless", { GetPluginInfo: () => "" }, { ok: false, message: "the driver gave an empty name" }],
  ])("a driver that is %s", async (_, handlers, result) => {
    expect(await (await start(handlers)).driver.identify(CALL)).toMatchObject(result);
  });
});

describe("on the wire", () => {
  test("a mounted volume has every field", async () => {
    const { driver, calls } = await start({ ControllerPublishVolume: () => pair(1, "device", "/dev/x") });
    const access = { type: "mount", fsType: "xfs", mountFlags: ["ro", "noatime"] };
    const request = { ...DETACH, access, mode: "MULTI_NODE_MULTI_WRITER", readOnly: true, attributes: { a: "é" } };
    const result = await driver.attach(request, { ...CALL, secrets: { key: "s" } });
    expect(result).toEqual({ ok: true, value: { device: "/dev/x" } });
    const capability = bytes(3, bytes(2, bytes(1, "xfs"), bytes(2, "ro"), bytes(2, "noatime")), bytes(3, int(1, 5)));
    expect(calls).toEqual([
      {
        path: "/csi.v1.Controller/ControllerPublishVolume",
        request: concat(
          bytes(1, "vol"),
          bytes(2, "i-1"),
          capability,
          int(4, 1),
          pair(5, "key", "s"),
          pair(6, "a", "é"),
        ),
      },
    ]);
  });

  test.each([
    ["SINGLE_NODE_WRITER", 1],
    ["MULTI_NODE_READER_ONLY", 3],
    ["SINGLE_NODE_SINGLE_WRITER", 6],
    ["SINGLE_NODE_MULTI_WRITER", 7],
  ])("a block volume has its empty block, and %s is %i", async (mode, number) => {
    const { driver, calls } = await start({ ControllerPublishVolume: () => "" });
    expect(await driver.attach({ ...ATTACH, mode }, CALL)).toEqual({ ok: true, value: {} });
    expect(calls[0].request.includes(bytes(3, bytes(1), bytes(3, int(1, number))))).toBe(true);
  });

  test("a detach names its node, and without one nothing is sent", async () => {
    const { driver, calls } = await start({ ControllerUnpublishVolume: () => "" });
    expect((await driver.detach({ ...DETACH, nodeId: "" }, CALL)).code).toBe(Code.InvalidArgument);
    expect((await driver.attach({ ...ATTACH, nodeId: "" }, CALL)).code).toBe(Code.InvalidArgument);
    expect((await driver.detach(DETACH, { ...CALL, secrets: { key: "s" } })).ok).toBe(true);
    expect(calls.map(({ request }) => request)).toEqual([
      concat(bytes(1, "vol"), bytes(2, "i-1"), pair(3, "key", "s")),
    ]);
  });
});

describe("a failed call", () => {
  test("keeps its code, loses its secrets and is reported", async () => {
    const reports = [];
    const handlers = { ControllerPublishVolume: () => ({ code: 7, message: "password hunter2 is wrong" }) };
    const { driver } = await start(handlers, { onCall: (report) => reports.push(report) });
    await driver.identify(CALL);
    const result = await driver.attach(ATTACH, { ...CALL, migrated: true, secrets: { password: "hunter2" } });
    expect(result).toEqual({ ok: false, code: Code.PermissionDenied, message: "password [hidden] is wrong" });
    expect(reports[0]).toMatchObject({ driver: undefined, method: "/csi.v1.Identity/Probe", code: 0, migrated: false });
    expect(reports.at(-1)).toMatchObject({ driver: "disk.test", code: 7, migrated: true });
  });

  test("is not repeated, even when refused unread", async () => {
    const refuse = (_, stream) => void stream.close(constants.NGHTTP2_REFUSED_STREAM);
    const { driver, calls } = await start({ ControllerPublishVolume: refuse });
    expect((await driver.attach(ATTACH, CALL)).code).toBe(Code.Unavailable);
    expect(calls).toHaveLength(1);
  });

  const HEAD = { ":status": 200, "content-type": "application/grpc" };
  const answer = (body, trailers) => (_, stream) => {
    stream.respond(HEAD, { waitForTrailers: true });
    stream.on("wantTrailers", () => stream.sendTrailers(trailers)).end(Buffer.from(body));
  };
  const OK = { "grpc-status": 0 };

  test.each([
    ["no status", answer([0, 0, 0, 0, 0], { other: "1" })],
    ["an empty status", answer([0, 0, 0, 0, 0], { "grpc-status": "" })],
    ["a status in words", answer([0, 0, 0, 0, 0], { "grpc-status": "OK" })],
    ["OK and no message", answer([], OK)],
    ["OK and half a message", answer([0, 0, 0, 0, 9, 1], OK)],
    ["OK and two messages", answer([0, 0, 0, 0, 0, 0, 0, 0, 0, 0], OK)],
    ["OK and a compressed message", answer([1, 0, 0, 0, 0], OK)],
    ["OK and bytes that are no message", answer([0, 0, 0, 0, 2, 10, 99], OK)],
    ["a web server's 404", (_, stream) => void stream.respond({ ":status": 404 }, { endStream: true })],
    ["a web server's 403", (_, stream) => void stream.respond({ ":status": 403 }, { endStream: true })],
    [
      "OK ahead of the message, and no end",
      (_, stream) => {
        stream.respond({ ...HEAD, ...OK });
        stream.write(Buffer.alloc(5), () => stream.destroy(new Error("broken")));
      },
    ],
    ["a reset", (_, stream) => void stream.close(constants.NGHTTP2_INTERNAL_ERROR)],
    ["a reset with no error", (_, stream) => void stream.close(constants.NGHTTP2_NO_ERROR)],
    ["a lost connection", (_, stream) => void stream.session.destroy()],
  ])("with %s is neither a success nor the driver's answer, and the next call works", async (_, handler) => {
    const { driver } = await start({ ControllerUnpublishVolume: handler });
    const result = await driver.detach(DETACH, CALL);
    expect([result.ok, isRealAnswer(result)]).toEqual([false, false]);
    expect((await driver.identify(CALL)).ok).toBe(true);
  });

  test("keeps a message whose escapes are broken", async () => {
    const trailers = { "grpc-status": 13, "grpc-message": "caf%C3%A9 is 100% full %FF" };
    const { driver } = await start({ ControllerUnpublishVolume: answer([], trailers) });
    expect(await driver.detach(DETACH, CALL)).toEqual({ ok: false, code: 13, message: "café is 100% full \ufffd" });
  });

  test("leaves the other calls on its connection to finish", async () => {
    const held = [];
    const { driver } = await start({
      ControllerPublishVolume: (...call) => void held.push(call),
      ControllerUnpublishVolume: (_, stream) => void stream.close(constants.NGHTTP2_INTERNAL_ERROR),
    });
    const attaching = driver.attach(ATTACH, CALL);
    await vi.waitFor(() => expect(held).toHaveLength(1), 30_000);
    expect((await driver.detach(DETACH, CALL)).ok).toBe(false);
    answer([0, 0, 0, 0, 0], OK)(...held[0]);
    expect((await attaching).ok).toBe(true);
  });

  test("leaves the calls that wait behind it to be sent", async () => {
    const path = join(scratch(), "csi.sock");
    const reset = (_, stream) => void stream.close(constants.NGHTTP2_INTERNAL_ERROR);
    const slow = (...call) => void setTimeout(answer([0, 0, 0, 0, 0], OK), 20, ...call);
    await serve(path, { ControllerUnpublishVolume: reset, ControllerPublishVolume: slow }, { maxConcurrentStreams: 1 });
    const driver = open(path);
    const results = await Promise.all([
      driver.detach(DETACH, CALL),
      ...[1, 2, 3].map(() => driver.attach(ATTACH, CALL)),
    ]);
    expect(results.map(({ ok }) => ok)).toEqual([false, true, true, true]);
  });

  test("is never sent to a driver that has yet to speak", async () => {
    const path = join(scratch(), "csi.sock");
    const listener = createSocketServer();
    await once(listener.listen(path), "listening");
    onTestFinished(() => void listener.close());
    const driver = open(path);
    const heard = once(listener, "connection").then(([socket]) => buffer(socket));
    expect((await driver.detach({ ...DETACH, handle: "vol-unsent" }, { timeoutMs: 200 })).code).toBe(
      Code.DeadlineExceeded,
    );
    driver.close();
    expect((await heard).includes("vol-unsent")).toBe(false);
  });

  test("that timed out is cancelled at the driver, which was told the time that it had", async () => {
    const streams = [];
    const { driver, calls } = await start({ ControllerPublishVolume: (_, stream) => void streams.push(stream) });
    await driver.identify({ timeoutMs: 10 ** 9 });
    expect(timeouts.get(calls[0])).toBe("1000000S");
    await vi.waitFor(async () => {
      await driver.attach(ATTACH, { timeoutMs: 100 });
      expect(streams[0].rstCode).toBe(constants.NGHTTP2_CANCEL);
    }, 30_000);
    expect(timeouts.get(calls.at(-1))).toMatch(/^(100|\d\d?)m$/);
  });

  test("times out, or is cancelled by closing", async () => {
    const { driver, calls } = await start({ ControllerPublishVolume: () => {}, ControllerUnpublishVolume: () => {} });
    const pending = driver.detach(DETACH, CALL);
    await vi.waitFor(() => expect(calls).toHaveLength(1), 30_000);
    expect((await driver.attach(ATTACH, { timeoutMs: 50 })).code).toBe(Code.DeadlineExceeded);
    driver.close();
    expect([(await pending).code, (await driver.identify(CALL)).code]).toEqual([Code.Canceled, Code.Canceled]);
  });
});

test("a driver that appears late or restarts is reached by the very next call", async () => {
  const path = join(scratch(), "csi.sock");
  const driver = open(path);
  for (let round = 0; round < 3; round++) {
    await driver.identify(CALL);
    expect(await driver.identify(CALL)).toEqual({
      ok: false,
      code: Code.Unavailable,
      message: "the driver's socket does not exist",
    });
    const { stop } = await serve(path, IDENTITY);
    expect((await driver.identify(CALL)).ok).toBe(true);
    await stop();
  }
});

test("calls on a new connection keep to the number that the driver takes at once, and to no lower one", async () => {
  const [narrow, wide] = [join(scratch(), "csi.sock"), join(scratch(), "csi.sock")];
  await serve(narrow, { ControllerUnpublishVolume: () => "" }, { maxConcurrentStreams: 2 });
  const { calls } = await serve(wide, { ControllerUnpublishVolume: () => {} });
  const many = (driver) => Array.from({ length: 150 }, () => driver.detach(DETACH, CALL));
  expect((await Promise.all(many(open(narrow)))).filter(({ ok }) => !ok)).toEqual([]);
  many(open(wide));
  await vi.waitFor(() => expect(calls).toHaveLength(150), 30_000);
});

describe("a listing", () => {
  const list = async (...pages) => {
    const { driver, calls } = await start({ ListVolumes: () => pages.shift() }, { maxEntries: 2 });
    return { result: await driver.list(CALL), requests: calls.map(({ request }) => request) };
  };
  const page = (token, ...entries) => concat(...entries, bytes(2, token));
  const aborted = { code: Code.Aborted, message: "stale token" };

  test("is paged, merges repeated volumes, and tells no status from no nodes", async () => {
    const { result, requests } = await list(
      page("next", entry("a", ["n1"]), entry("b", ["n1"]), entry("silent"), bytes(1)),
      page("", entry("a", ["n2", "n1"]), entry("b"), entry("free", [])),
    );
    expect(result.value).toEqual([
      { handle: "a", nodeIds: ["n1", "n2"] },
      { handle: "b", nodeIds: ["n1"] },
      { handle: "silent", nodeIds: undefined },
      { handle: "free", nodeIds: [] },
    ]);
    expect(requests[1]).toEqual(concat(int(1, 2), bytes(2, "next")));
  });

  test("starts over on ABORTED, but not for ever", async () => {
    const { result, requests } = await list(
      page("t", entry("old", [])),
      aborted,
      page("t"),
      page("", entry("new", [])),
    );
    expect(result.value).toEqual([{ handle: "new", nodeIds: [] }]);
    expect(requests[2]).toEqual(requests[0]);
    expect((await list(aborted, aborted, aborted, aborted)).result.code).toBe(Code.Aborted);
  });

  test("fails whole when a page fails or tokens loop", async () => {
    expect((await list(page("t", entry("a", [])), { code: 13, message: "x" })).result.ok).toBe(false);
    expect((await list(page("t"), page("u"), page("t"))).result.message).toContain("repeated a page token");
  });

  test("with ever new tokens ends at its one timeout", async () => {
    let count = 0;
    const { driver } = await start({ ListVolumes: () => page(String(count++)) });
    expect((await driver.list({ timeoutMs: 200 })).code).toBe(Code.DeadlineExceeded);
  });

  test("may be larger than gRPC's usual limit", async () => {
    const { result } = await list(page("", entry("v".repeat(6_000_000), [])));
    expect(result.value[0].handle).toHaveLength(6_000_000);
  });
});

describe("an address", () => {
  test("is a path or a unix URL", () => {
    const path = join(scratch(), "csi.sock");
    for (const address of [path, `unix://${path}`, `unix:${path}`]) expect(socketPath(address)).toBe(path);
    expect(socketPath("unix://csi.sock")).toBe(join(process.cwd(), "csi.sock"));
  });

  test("that can never be a driver's is refused", () => {
    const folder = scratch();
    writeFileSync(join(folder, "file"), "");
    for (const [address, problem] of [
      ["tcp://127.0.0.1:10000", "is not a Unix socket"],
      ["localhost:10000", "is not a Unix socket"],
      ["unix://", "names no socket"],
      ["", "names no socket"],
      [folder, "is a directory, not a socket"],
      [join(folder, "file"), "is a file, not a socket"],
      [join(folder, "file", "csi.sock"), "ENOTDIR"],
      [join(folder, "é".repeat(54)), "bytes, and a socket's may have"],
    ]) {
      expect(() => new CsiDriver(address)).toThrow(problem);
    }
  });
});
