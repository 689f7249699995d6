// An API server for more objects than etcd and kube-apiserver could hold on a small machine. It keeps each object as
// the bytes that it will send, so that serving costs next to nothing.
import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { createSecureServer, type Http2ServerRequest, type Http2ServerResponse, type Http2Session } from "node:http2";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { mergePatch } from "../../src/sim/api/json.ts";
import { newAuthority } from "../../test/support/http/authority.ts";
import { listedPod, podList } from "./pod-protobuf.ts";

export interface Stored {
  metadata: {
    name: string;
    namespace?: string;
    resourceVersion?: string;
    deletionTimestamp?: string;
    finalizers?: string[];
  };
  spec?: object;
  status?: object;
}

const PATH = /^\/(?:api|apis\/[^/]+)\/v1\/(?:namespaces\/([^/]+)\/)?([^/]+)(?:\/([^/]+))?/;
const BOOKMARK_MS = 60_000;
const HISTORY = 20_000;
const COMMA = Buffer.from(",");

const keyOf = ({ namespace = "", name }: Stored["metadata"]) => `${namespace}/${name}`;
const now = () => new Date().toISOString().replace(/\.\d+/, "");

class Collection {
  readonly objects = new Map<string, Buffer>();
  /** For pods, the same as protobuf. */
  readonly encoded = new Map<string, Buffer>();
  readonly watchers = new Set<Http2ServerResponse>();
  history: { version: number; line: string }[] = [];
}

export class ReplayServer {
  /** Writes that a client made, by resource. */
  readonly writes = new Map<string, number>();
  /** A client has deleted this object, and it is gone. */
  onDeleted: (resource: string, object: Stored) => void = () => {};
  readonly #collections = new Map<string, Collection>();
  readonly #listings: { version: number; items: Buffer[] }[] = [];
  #version = 0;
  #stop = () => {};

  /** Listens on loopback, and writes a kubeconfig that leads here. */
  async start(kubeconfig: string) {
    const authority = await newAuthority();
    const { cert, key } = await authority.issue("127.0.0.1");
    const sessions = new Set<Http2Session>();
    const server = createSecureServer({ cert, key, maxSessionMemory: 1_024 }, (request, response) => {
      this.#serve(request, response).catch(() => response.destroy());
    }).on("session", (session) => sessions.add(session));
    await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
    const bookmarks = setInterval(() => {
      const object = JSON.stringify({ metadata: { resourceVersion: String(this.#version) } });
      for (const resource of this.#collections.keys()) this.#announce(resource, "BOOKMARK", object);
    }, BOOKMARK_MS);
    this.#stop = () => {
      clearInterval(bookmarks);
      server.close();
      for (const session of sessions) session.destroy();
    };
    const cluster = {
      server: `https://127.0.0.1:${(server.address() as AddressInfo).port}`,
      "certificate-authority-data": Buffer.from(authority.pem).toString("base64"),
    };
    const contexts = [{ name: "replay", context: { cluster: "replay" } }];
    writeFileSync(
      kubeconfig,
      JSON.stringify({ "current-context": "replay", contexts, clusters: [{ name: "replay", cluster }] }),
    );
  }

  stop() {
    this.#stop();
  }

  get(resource: string, metadata: Stored["metadata"]): Stored | undefined {
    const bytes = this.#of(resource).objects.get(keyOf(metadata));
    return bytes && JSON.parse(bytes.toString());
  }

  /** Stores the object under the next version, and tells the watches. */
  put(resource: string, object: Stored, isRemoved = false) {
    const { objects, encoded } = this.#of(resource);
    const key = keyOf(object.metadata);
    const stored = { ...object, metadata: { ...object.metadata, resourceVersion: `${++this.#version}` } };
    const json = JSON.stringify(stored);
    this.#announce(resource, isRemoved ? "DELETED" : objects.has(key) ? "MODIFIED" : "ADDED", json);
    if (isRemoved) for (const forms of [objects, encoded]) forms.delete(key);
    else objects.set(key, Buffer.from(json));
    if (!isRemoved && resource === "pods") encoded.set(key, listedPod(stored));
    return json;
  }

  bytes() {
    const all = [...this.#collections.values()].flatMap(({ objects }) => [...objects.values()]);
    return all.reduce((sum, { length }) => sum + length, 0);
  }

  #of(resource: string) {
    const collection = this.#collections.get(resource) ?? new Collection();
    this.#collections.set(resource, collection);
    return collection;
  }

  #announce(resource: string, type: string, object: string) {
    // The one watch of events selects those of Kubernetes' own controller, which is not here.
    if (this.#listings.length === 0 || (resource === "events" && type !== "BOOKMARK")) return;
    const collection = this.#of(resource);
    const line = `{"type":"${type}","object":${object}}\n`;
    for (const watcher of collection.watchers) watcher.write(line);
    collection.history.push({ version: this.#version, line });
    if (collection.history.length > 2 * HISTORY) collection.history = collection.history.slice(HISTORY);
  }

  async #serve(request: Http2ServerRequest, response: Http2ServerResponse) {
    const { pathname, searchParams: query } = new URL(request.url, "https://replay");
    const [, namespace, resource = "", name] = PATH.exec(pathname) ?? [];
    if (request.method === "GET" && !name) {
      if (query.has("watch")) this.#watch(resource, Number(query.get("resourceVersion")), response);
      else
        response.end(
          this.#page(resource, namespace, query, resource === "pods" && /protobuf/.test(`${request.headers.accept}`)),
        );
      return;
    }
    const body = JSON.parse((await text(request)) || "{}");
    if (request.method !== "GET") this.writes.set(resource, (this.writes.get(resource) ?? 0) + 1);
    const answer = this.#answer(request.method, resource, { namespace, name: name ?? body.metadata.name }, body);
    if (typeof answer === "string") response.end(answer);
    else response.writeHead(answer).end(JSON.stringify({ kind: "Status", code: answer, message: `HTTP ${answer}` }));
  }

  /** Gives the object, or the status of a refusal. */
  #answer(method: string, resource: string, id: Stored["metadata"], body: Stored & { preconditions?: object }) {
    const before = this.get(resource, id);
    if (method === "POST") {
      const metadata = { ...body.metadata, ...id, uid: randomUUID(), creationTimestamp: now() };
      return before ? 409 : this.put(resource, { ...body, metadata });
    }
    if (!before) return 404;
    if (method === "GET") return JSON.stringify(before);
    const { resourceVersion } = { ...before.metadata, ...body.metadata, ...body.preconditions };
    if (resourceVersion !== before.metadata.resourceVersion) return 409;
    const patch = method === "DELETE" ? { metadata: { deletionTimestamp: now() } } : body;
    const after = mergePatch(before, patch) as Stored;
    const isRemoved = after.metadata.deletionTimestamp !== undefined && !after.metadata.finalizers?.length;
    const json = this.put(resource, after, isRemoved);
    if (isRemoved) this.onDeleted(resource, after);
    return json;
  }

  #page(resource: string, namespace: string | undefined, query: URLSearchParams, asProtobuf: boolean) {
    const forms = this.#of(resource)[asProtobuf ? "encoded" : "objects"];
    const name = /^metadata\.name=(.*)/.exec(query.get("fieldSelector") ?? "")?.[1];
    const selected = () => (name ? [forms.get(keyOf({ namespace, name })) ?? []].flat() : [...forms.values()]);
    const fresh = () => this.#listings.push({ version: this.#version, items: selected() });
    const [id = fresh() - 1, from = 0] = query.get("continue")?.split(":").map(Number) ?? [];
    const { version, items } = this.#listings[id];
    const to = from + (Number(query.get("limit")) || items.length);
    const metadata = { resourceVersion: `${version}`, continue: to < items.length ? `${id}:${to}` : undefined };
    if (asProtobuf) return podList(metadata, items.slice(from, to));
    const page = items.slice(from, to).flatMap((item, at) => (at > 0 ? [COMMA, item] : item));
    const start = Buffer.from(`{"metadata":${JSON.stringify(metadata)},"items":[`);
    return Buffer.concat([start, ...page, Buffer.from("]}")]);
  }

  #watch(resource: string, after: number, response: Http2ServerResponse) {
    const { watchers, history } = this.#of(resource);
    response.writeHead(200);
    for (const { version, line } of history) if (version > after) response.write(line);
    watchers.add(response);
    response.on("close", () => watchers.delete(response));
  }
}
