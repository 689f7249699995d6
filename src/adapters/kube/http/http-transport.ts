import { UsageError } from "../../../util/usage-error.ts";
import { isOk } from "../responses.ts";
import {
  type ApiRequest,
  type ApiResponse,
  type ApiTarget,
  type ApiTransport,
  RESOURCES,
  type Resource,
  type Watch,
  type WatchEvent,
} from "../transport.ts";
import type { Unread } from "../unread.ts";
import { Call, type Route } from "./call.ts";
import { displayUrl } from "./endpoint.ts";
import type { Outgoing } from "./exchange.ts";
import { PING_INTERVAL_MS } from "./http2-connection.ts";
import type { ClusterAccess } from "./kubeconfig.ts";
import { Pool } from "./pool.ts";
import { type BodyReader, eventReader, noAnswer, type ProtobufList, wholeBodyReader } from "./replies.ts";
import { type Trim, trimmer } from "./trim.ts";
import { Turns } from "./turns.ts";

const METHODS = { get: "GET", list: "GET", create: "POST", update: "PUT", patch: "PATCH", delete: "DELETE" } as const;

/**
 * How long a watch may take to begin, or overrun its `timeoutSeconds`. Pings are not enough: a proxy answers them for
 * a dead server.
 */
const WATCH_PATIENCE_MS = 30_000;
const PROTOBUF_OR_JSON = "application/vnd.kubernetes.protobuf, application/json";
const CLOSED = noAnswer("mooring is stopping");

export interface TransportOptions {
  readonly userAgent: string;
  /** Keys that are cut out of every reply before it is parsed. */
  readonly unread?: Unread;
  /** The lists to ask for as protobuf, with what to read of them. A server that answers in JSON is understood too. */
  readonly protobufLists?: Readonly<Partial<Record<Resource, ProtobufList>>>;
  readonly pingIntervalMs?: number;
  readonly watchPatienceMs?: number;
}

/** The API server decodes a path before it splits it, so escaping cannot make these safe. */
function isUnsafe(segment: string): boolean {
  return segment === "" || segment === "." || segment === ".." || /[/\p{Cs}]/u.test(segment);
}

/** Undefined when a name would address something else: without its name, a delete is of the whole collection. */
function requestPath(
  target: ApiTarget,
  needsName: boolean,
  extraQuery: Readonly<Record<string, string>>,
): string | undefined {
  const { resource, namespace, name, subresource } = target;
  if (needsName && name === undefined) return undefined;
  const segments = [...(namespace === undefined ? [] : ["namespaces", namespace]), resource, name, subresource].filter(
    (segment) => segment !== undefined,
  );
  if (segments.some(isUnsafe)) return undefined;
  const { apiVersion } = RESOURCES[resource];
  const root = apiVersion.includes("/") ? "apis" : "api";
  const query = new URLSearchParams({ ...target.query, ...extraQuery });
  return `/${root}/${apiVersion}/${segments.map(encodeURIComponent).join("/")}?${query}`;
}

function badName({ resource, namespace, name }: ApiTarget): ApiResponse {
  const message = `${JSON.stringify({ namespace, name })} cannot name one of the cluster's ${resource}`;
  return { status: 400, body: { kind: "Status", reason: "BadRequest", code: 400, message } };
}

export class HttpTransport implements ApiTransport {
  readonly server: string;
  readonly #route: Route;
  readonly #pathPrefix: string;
  readonly #headers: Readonly<Record<string, string>>;
  readonly #watchPatienceMs: number;
  readonly #trims: ReadonlyMap<string, Trim>;
  readonly #protobufLists: TransportOptions["protobufLists"];
  readonly #calls = new Set<Call>();
  #closed = false;

  constructor({ endpoint, credentials }: ClusterAccess, options: TransportOptions) {
    this.server = displayUrl(endpoint.url);
    const pool = new Pool(endpoint, options.pingIntervalMs ?? PING_INTERVAL_MS);
    this.#route = { pool, credentials, largeReplies: new Turns() };
    this.#pathPrefix = endpoint.url.pathname.replace(/\/+$/, "");
    this.#headers = { accept: "application/json", "user-agent": options.userAgent };
    this.#watchPatienceMs = options.watchPatienceMs ?? WATCH_PATIENCE_MS;
    this.#protobufLists = options.protobufLists;
    this.#trims = new Map(Object.entries(options.unread ?? {}).map(([resource, keys]) => [resource, trimmer(keys)]));
  }

  /** Throws `UsageError` for credentials or certificates that cannot work. A server that is down is no such fault. */
  async checkSetup(): Promise<void> {
    const { credentials, pool } = this.#route;
    pool.present((await credentials.get()).certificate);
    await pool.connect().catch((error) => {
      if (error instanceof UsageError) throw error;
    });
  }

  async request(request: ApiRequest): Promise<ApiResponse> {
    if (this.#closed) return CLOSED;
    const { verb, timeoutMs } = request;
    // The server's own limit keeps a write that we have given up on from landing much later.
    const query: Record<string, string> = Number.isFinite(timeoutMs)
      ? { timeout: `${Math.max(Math.ceil(timeoutMs), 1)}ms` }
      : {};
    const path = requestPath(request, verb !== "list" && verb !== "create", query);
    if (path === undefined) return badName(request);

    const body = request.body === undefined ? undefined : Buffer.from(JSON.stringify(request.body));
    const protobuf = verb === "list" && !request.isWhole ? this.#protobufLists?.[request.resource] : undefined;
    const headers: Record<string, string> = protobuf ? { accept: PROTOBUF_OR_JSON } : {};
    if (body) {
      headers["content-type"] = verb === "patch" ? "application/merge-patch+json" : "application/json";
      headers["content-length"] = String(body.length);
    }
    const call = this.#start({ method: METHODS[verb], path, headers, body, isWatch: false }, (status) =>
      wholeBodyReader(status, { trim: request.isWhole ? undefined : this.#trims.get(request.resource), protobuf }),
    );
    call.limitTo(timeoutMs);
    return call.result;
  }

  watch(target: ApiTarget, onEvent: (event: WatchEvent) => void): Watch {
    const path = requestPath(target, false, { watch: "true" });
    if (this.#closed || path === undefined) {
      return { ended: Promise.resolve(this.#closed ? CLOSED : badName(target)), cancel: () => {} };
    }
    const lifetimeMs = Number(target.query?.timeoutSeconds) * 1000 || Infinity;
    const call: Call = this.#start({ method: "GET", path, headers: {}, isWatch: true }, (status) => {
      if (!isOk({ status })) return wholeBodyReader(status);
      call.limitTo(lifetimeMs + this.#watchPatienceMs);
      // A handler may cancel between two events of one chunk.
      return eventReader((event) => call.settled || onEvent(event), this.#trims.get(target.resource));
    });
    call.limitTo(this.#watchPatienceMs);
    return { ended: call.result, cancel: () => call.settle({ status: 200, body: {} }) };
  }

  close(): void {
    this.#closed = true;
    for (const call of this.#calls) call.settle(CLOSED);
    this.#route.pool.close();
    this.#route.credentials.close();
  }

  #start(outgoing: Outgoing, readerFor: (status: number) => BodyReader): Call {
    const headers = { ...this.#headers, ...outgoing.headers };
    const call = new Call(this.#route, { ...outgoing, path: this.#pathPrefix + outgoing.path, headers }, readerFor);
    this.#calls.add(call);
    call.result.then(() => this.#calls.delete(call));
    return call;
  }
}
