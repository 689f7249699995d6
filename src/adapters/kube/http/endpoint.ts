/** Where an API server is, and how to know it. */
export interface Endpoint {
  /** May have a path, which goes before every request's. */
  readonly url: URL;
  /** PEM. Absent to trust the authorities that Node.js ships with. */
  readonly ca?: string | undefined;
  readonly insecure?: boolean;
  /** The name to expect in the server's certificate, when it is not the URL's. */
  readonly serverName?: string | undefined;
  readonly proxy?: URL | undefined;
}

const DEFAULT_PORTS: Readonly<Record<string, number>> = { "http:": 80, "https:": 443 };
const SOCKS_PORT = 1080;

/** Without the brackets of an IPv6 address. */
export function hostOf(url: URL): string {
  return url.hostname.replace(/^\[|\]$/g, "");
}

export function portOf(url: URL): number {
  return Number(url.port) || (DEFAULT_PORTS[url.protocol] ?? SOCKS_PORT);
}

export function isLoopback(url: URL): boolean {
  return /^(localhost|127(\.\d+){3}|::1)$/.test(hostOf(url));
}

/** Without a user name or password, so that it can be shown. */
export function displayUrl(url: URL): string {
  return `${url.protocol}//${url.host}${url.pathname.replace(/\/+$/, "")}`;
}
