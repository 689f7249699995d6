import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http2";
import { connect, createServer as createSocketServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Code } from "../../core/attachment/calls.ts";
import { CsiDriver } from "./driver.ts";

const DETACH = { handle: "vol", nodeId: "i-1" };
const PATIENT = { timeoutMs: 600_000 };

/** A driver that refuses every call, behind a relay whose open connections can be frozen. */
async function freezable() {
  const folder = mkdtempSync(join(tmpdir(), "csi-"));
  const server = createServer().on("stream", (stream) => {
    stream.on("error", () => {});
    stream.respond({ ":status": 200, "grpc-status": Code.NotFound }, { endStream: true });
  });
  const sockets = [];
  const relay = createSocketServer((near) => {
    const far = connect(join(folder, "driver"));
    for (const socket of [near, far]) sockets.push(socket.on("error", () => {}));
    near.pipe(far).pipe(near);
  });
  await once(server.listen(join(folder, "driver")), "listening");
  await once(relay.listen(join(folder, "relay")), "listening");
  const driver = new CsiDriver(join(folder, "relay"));
  onTestFinished(() => {
    driver.close();
    for (const socket of sockets) socket.destroy();
    relay.close();
    server.close();
    rmSync(folder, { recursive: true, force: true });
  });
  return { driver, freeze: () => sockets.map((socket) => socket.unpipe().pause()) };
}

test("a connection that has hung is replaced, and the calls that wait on it are ended", async () => {
  const { driver, freeze } = await freezable();
  expect(await driver.detach(DETACH, PATIENT)).toMatchObject({ code: Code.NotFound });
  freeze();
  const stranded = driver.detach(DETACH, PATIENT);
  expect(await driver.identify({ timeoutMs: 50 })).toMatchObject({ code: Code.DeadlineExceeded });
  expect(await driver.detach(DETACH, { timeoutMs: 10_000 })).toMatchObject({ code: Code.NotFound });
  expect(await stranded).toMatchObject({ code: Code.Unavailable });
}, 30_000);
