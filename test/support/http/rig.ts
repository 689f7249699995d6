import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer as createPlainServer } from "node:http";
import { createSecureServer, type Http2ServerRequest, type Http2ServerResponse } from "node:http2";
import { createServer as createHttp1Server } from "node:https";
import type { AddressInfo, Server, Socket } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { HttpTransport, type TransportOptions } from "../../../src/adapters/kube/http/http-transport.ts";
import { loadClusterAccess } from "../../../src/adapters/kube/http/kubeconfig.ts";
import type { Fields } from "../../../src/core/facts/fields.ts";
import { newAuthority } from "./authority.ts";

export const authority = await newAuthority();
export const GET_NODE = { verb: "get", resource: "nodes", name: "a", timeoutMs: 30_000 } as const;

export const base64 = (text: string): string => Buffer.from(text).toString("base64");

/** A folder that lasts for one test. */
export function folderWith(files: Readonly<Record<string, string | Buffer>>): string {
  const folder = mkdtempSync(join(tmpdir(), "mooring-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, contents] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), contents, { mode: 0o700 });
  }
  return folder;
}

export function kubeconfigText(cluster: Fields, user: Fields = {}): string {
  return JSON.stringify({
    "current-context": "test",
    contexts: [{ name: "test", context: { cluster: "c", user: "u" } }],
    clusters: [{ name: "c", cluster }],
    users: [{ name: "u", user }],
  });
}

export interface Listening {
  readonly port: number;
  readonly sockets: readonly Socket[];
  stop(): Promise<void>;
}

/** Listens on loopback for one test. */
export async function listen(server: Server, port = 0): Promise<Listening> {
  const sockets: Socket[] = [];
  server.on("connection", (socket) => sockets.push(socket.on("error", () => {})));
  await once(server.listen(port, "127.0.0.1"), "listening");
  const stop = (): Promise<void> => {
    for (const socket of sockets) socket.destroy();
    return new Promise((resolve) => server.close(() => resolve()));
  };
  onTestFinished(stop);
  return { port: (server.address() as AddressInfo).port, sockets, stop };
}

export interface ServerOptions {
  readonly protocol?: "h2" | "https" | "http";
  readonly port?: number;
  readonly maxStreams?: number;
  readonly hosts?: string[];
  readonly expired?: boolean;
}

export async function startServer(
  handle: (request: Http2ServerRequest, response: Http2ServerResponse) => void,
  { protocol = "h2", port, maxStreams = 250, ...certificate }: ServerOptions = {},
): Promise<Listening & { readonly url: string; readonly server: Server }> {
  const identity = await authority.issue("server", certificate);
  const tls = { ...identity, ca: authority.pem, requestCert: true, rejectUnauthorized: false };
  const server: Server =
    protocol === "h2"
      ? createSecureServer({ ...tls, settings: { maxConcurrentStreams: maxStreams } })
      : protocol === "https"
        ? createHttp1Server(tls)
        : createPlainServer();
  const listening = await listen(server.on("request", handle), port);
  return { ...listening, server, url: `${protocol === "http" ? "http" : "https"}://127.0.0.1:${listening.port}` };
}

export interface ClientOptions extends Partial<TransportOptions> {
  readonly cluster?: Fields;
  readonly user?: Fields;
  readonly files?: Readonly<Record<string, string>>;
  readonly env?: NodeJS.ProcessEnv;
}

/** A transport made as the product makes one, from a kubeconfig on disk. */
export function connect(server: string, options: ClientOptions = {}): HttpTransport {
  const cluster = { server, "certificate-authority-data": base64(authority.pem), ...options.cluster };
  const folder = folderWith({ ...options.files, config: kubeconfigText(cluster, options.user) });
  const access = loadClusterAccess({ kubeconfig: join(folder, "config"), env: options.env ?? {} });
  const transport = new HttpTransport(access, { userAgent: "mooring-test", ...options });
  onTestFinished(() => transport.close());
  return transport;
}
