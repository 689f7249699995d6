import { once } from "node:events";
import { request } from "node:http";
import { connect, isIP, type Socket } from "node:net";
import { unescape as decodeLeniently } from "node:querystring";
import { type ConnectionOptions, checkServerIdentity, connect as connectTls, type TLSSocket } from "node:tls";
import { UsageError } from "../../../util/usage-error.ts";
import type { ClientCertificate } from "./certificates.ts";
import { displayUrl, type Endpoint, hostOf, portOf } from "./endpoint.ts";

const CONNECT_TIMEOUT_SECONDS = 10;
/** HTTP/1.1 has no pings. Node.js then probes every second and gives up after ten. */
const TCP_KEEPALIVE_MS = 5_000;

export interface DialOptions {
  readonly certificate: ClientCertificate | undefined;
  readonly protocols: readonly ("h2" | "http/1.1")[];
  readonly signal: AbortSignal;
}

/** Registers a socket, so that a dial which is given up leaves none open. */
type Track = <Opened extends Socket>(socket: Opened) => Opened;

/** Opens a connection to the API server, through its proxy and with TLS where it has them. */
export async function dial(endpoint: Endpoint, { certificate, protocols, signal }: DialOptions): Promise<Socket> {
  signal.throwIfAborted();
  const { url, proxy } = endpoint;
  const sockets: Socket[] = [];
  // Each step below sees errors for itself. The listener is for those that come between steps.
  const track: Track = (socket) => {
    sockets.push(socket.on("error", () => {}));
    return socket;
  };
  const giveUp = (): void => {
    const error = new Error(`no connection within ${CONNECT_TIMEOUT_SECONDS}s`);
    for (const socket of sockets.toReversed()) socket.destroy(error);
  };
  const timer = setTimeout(giveUp, CONNECT_TIMEOUT_SECONDS * 1000);
  signal.addEventListener("abort", giveUp);
  try {
    const socket = proxy ? await tunnel(proxy, url, track) : await openTcp(url, track);
    if (url.protocol === "http:") return socket;
    return await secure(socket, endpoint.serverName ?? hostOf(url), track, {
      ...certificate,
      ca: endpoint.ca,
      rejectUnauthorized: !endpoint.insecure,
      ALPNProtocols: [...protocols],
    });
  } catch (error) {
    for (const socket of sockets) socket.destroy();
    throw explainTlsFailure(error as NodeJS.ErrnoException, url);
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", giveUp);
  }
}

async function openTcp(url: URL, track: Track): Promise<Socket> {
  const socket = track(connect({ host: hostOf(url), port: portOf(url), noDelay: true }));
  await once(socket, "connect");
  return socket.setKeepAlive(true, TCP_KEEPALIVE_MS);
}

async function secure(socket: Socket, name: string, track: Track, options: ConnectionOptions): Promise<TLSSocket> {
  const secured = track(
    connectTls({
      ...options,
      socket,
      // An address is checked against the certificate like a name, but may not be sent as one.
      servername: isIP(name) ? undefined : name,
      checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
    }),
  );
  await once(secured, "secureConnect");
  return secured;
}

async function tunnel(proxy: URL, server: URL, track: Track): Promise<Socket> {
  const user = decodeLeniently(proxy.username);
  const password = decodeLeniently(proxy.password);
  try {
    const socks = proxy.protocol.startsWith("socks") ? (await import("socks")).default : undefined;
    const plain = await openTcp(proxy, track);
    if (socks) {
      const { socket } = await socks.SocksClient.createConnection({
        command: "connect",
        existing_socket: plain,
        proxy: { type: 5, host: hostOf(proxy), port: portOf(proxy), userId: user, password },
        destination: { host: hostOf(server), port: portOf(server) },
      });
      return socket;
    }

    const socket = proxy.protocol === "https:" ? await secure(plain, hostOf(proxy), track, {}) : plain;
    const host = `${server.hostname}:${portOf(server)}`;
    const login = user && { "proxy-authorization": `Basic ${Buffer.from(`${user}:${password}`).toString("base64")}` };
    const asking = request({
      method: "CONNECT",
      path: host,
      headers: { host, ...login },
      createConnection: () => socket,
    });
    const [{ statusCode }] = await once(asking.end(), "connect");
    if (statusCode !== 200) throw new Error(`it answered ${statusCode}`);
    return socket;
  } catch (error) {
    throw new Error(`proxy ${displayUrl(proxy)} gave no tunnel: ${reasonOf(error)}`);
  }
}

function explainTlsFailure(error: NodeJS.ErrnoException, url: URL): Error {
  const server = `the API server at ${displayUrl(url)}`;
  const { code = "" } = error;
  if (code === "ERR_TLS_CERT_ALTNAME_INVALID") {
    return new UsageError(`${server} has a certificate for another name; correct server or set tls-server-name`);
  }
  if (code === "CERT_HAS_EXPIRED" || code === "CERT_NOT_YET_VALID") {
    return new UsageError(`${server} has a certificate that is not valid now; renew it, or check this machine's clock`);
  }
  if (/SELF_SIGNED|UNABLE_TO_(GET|VERIFY)|CERT_SIGNATURE|CERT_UNTRUSTED|INVALID_(CA|PURPOSE)/.test(code)) {
    return new UsageError(`${server} has an untrusted certificate (${code}); check the certificate-authority`);
  }
  if (code === "ERR_SSL_WRONG_VERSION_NUMBER") {
    return new UsageError(`${server} does not speak TLS; check the port, or use http://`);
  }
  return error;
}

/** One line. A failure on each of a host's addresses has a code but no message, and OpenSSL's has a `reason`. */
export function reasonOf(error: unknown): string {
  const { reason, message, code } = error as NodeJS.ErrnoException & { reason?: string };
  return (reason || message || code || "unknown error").replace(/\s+/g, " ").trim();
}
