import type {
  ApiRequest,
  ApiResponse,
  ApiTarget,
  ApiTransport,
  Watch,
  WatchEvent,
} from "../../adapters/kube/transport.ts";
import { UNANSWERED } from "../api/direct-transport.ts";
import { keyOf, type Node, type VolumeAttachment } from "../api/objects.ts";
import { refusal } from "../api/status.ts";
import { SECOND } from "../clock.ts";
import type { CallKind, Trap } from "../story/story.ts";
import { answerProbe } from "../world/admission.ts";
import { registrationOf } from "../world/machine.ts";
import type { Host } from "./host.ts";
import { isPermitted } from "./permissions.ts";
import { WatchStream } from "./watch-stream.ts";

const SERVER_ERROR = refusal("InternalError", "etcdserver: request timed out");
const THROTTLED = { ...refusal("TooManyRequests", "too many requests"), retryAfterMs: 2 * SECOND };

/** One process's way to the API server, where faults strike requests and their answers. */
export class Link implements ApiTransport {
  readonly server = "https://simulated";
  readonly streams = new Set<WatchStream>();
  readonly #process: Host;
  readonly #waiting = new Set<(response: ApiResponse) => void>();
  #closed = false;

  constructor(process: Host) {
    this.#process = process;
  }

  request(request: ApiRequest): Promise<ApiResponse> {
    return new Promise((resolve) => {
      const answer = (response: ApiResponse): void => {
        if (!this.#waiting.delete(answer)) return;
        this.#process.world.trace?.detail(
          this.#process.name,
          `${describe(request)}: ${response.status || "no answer"}`,
        );
        if (request.verb === "list" && response.status === 200) this.#noteListed(request, response);
        resolve(response);
      };
      this.#waiting.add(answer);
      if (this.#closed) answer(UNANSWERED);
      else if (this.#process.alive) this.#send(request, answer);
    });
  }

  watch(target: ApiTarget, onEvent: (event: WatchEvent) => void): Watch {
    const stream = new WatchStream(this.#process, target, onEvent, this.streams);
    if (this.#closed) stream.end(UNANSWERED);
    else if (this.#process.alive) stream.connect();
    return stream;
  }

  close(): void {
    this.#closed = true;
    for (const answer of this.#waiting) answer(UNANSWERED);
    this.dropWatches();
  }

  dropWatches(): void {
    for (const stream of this.streams) stream.drop();
  }

  #send(request: ApiRequest, answer: (response: ApiResponse) => void): void {
    const process = this.#process;
    const { world, disturbances } = process;
    const trap = request.query?.dryRun ? undefined : disturbances.spring(process, kindOf(request));
    if (!process.alive) return;
    world.witness.requestSent(process, request);
    world.trace?.detail(process.name, `sends ${describe(request)} ${JSON.stringify(request.body) ?? ""}`);
    disturbances.afterSending(process, trap);

    const replyMs = request.verb === "list" ? process.dice.spread(1, 300) : process.latencyMs();
    const reply = (response: ApiResponse): unknown => process.deliver(replyMs, () => answer(response));
    const timeOut = (): unknown => process.deliver(request.timeoutMs, () => answer(UNANSWERED));
    const cutOff = (): unknown => (process.dice.chance(0.5) ? timeOut() : reply(UNANSWERED));
    const arrive = (then: (response: ApiResponse) => void): unknown =>
      world.clock.after(process.latencyMs(), () => then(this.#serve(request, trap)));

    if (disturbances.isActive("api-outage")) {
      reply(process.dice.chance(0.5) ? UNANSWERED : refusal("ServiceUnavailable", "the server is shutting down"));
    } else if (trap?.do === "lose-request") cutOff();
    else if (trap?.do === "lose-reply") arrive(cutOff);
    else if (trap?.do === "fail") reply(SERVER_ERROR);
    else if (trap?.do === "fail-but-apply") arrive(() => reply(SERVER_ERROR));
    else if (trap?.do === "throttle") reply(THROTTLED);
    else if (trap?.do === "land-late") {
      timeOut();
      world.later(trap.forMs ?? 45 * SECOND, () => reply(this.#serve(request, trap)));
    } else arrive(reply);
  }

  #serve(sent: ApiRequest, trap: Trap | undefined): ApiResponse {
    const { world, role, name, disturbances } = this.#process;
    const request = role !== "agent" && disturbances.isActive("drop-annotations") ? withoutOurAnnotations(sent) : sent;
    const { api, story } = world;
    if (!isPermitted(role, request.verb, request)) return refusal("Forbidden", `${role} cannot ${kindOf(request)}`);
    if (request.query?.dryRun) return answerProbe(api.store, request.body as VolumeAttachment);
    if (trap?.do === "conflict") {
      const labels = { touched: String(api.store.version) };
      api.change(request.resource, keyOf(request), { metadata: { labels } }, "bystander");
    }
    world.witness.requestServed(this.#process, request);
    const limit = request.verb === "list" && request.query?.limit && story.pageSize;
    const paged = limit ? { ...request, query: { ...request.query, limit: String(limit) } } : request;
    return api.handle(paged, name);
  }

  #noteListed({ resource, query }: ApiRequest, { body }: ApiResponse): void {
    // A look at one object tells it nothing of the others.
    if (query?.limit === undefined || query.limit === "1") return;
    this.#process.misledSinceMs = undefined;
    const { metadata } = body as { metadata: { resourceVersion: string; continue?: string } };
    for (const node of resource === "nodes" ? (body as { items: Node[] }).items : [])
      this.#process.nodesShown.add(registrationOf(node));
    if (!metadata.continue) this.#process.told[resource] = Number(metadata.resourceVersion);
  }
}

function withoutOurAnnotations(request: ApiRequest): ApiRequest {
  const body = request.body as { readonly metadata?: { readonly annotations?: object } } | undefined;
  const metadata = body?.metadata;
  if (!metadata?.annotations) return request;
  const kept = Object.entries(metadata.annotations).filter(([key]) => !key.startsWith("mooring/"));
  return { ...request, body: { ...body, metadata: { ...metadata, annotations: Object.fromEntries(kept) } } };
}

function kindOf({ verb, resource, subresource }: ApiRequest): CallKind {
  return subresource ? `${verb} ${resource}/${subresource}` : `${verb} ${resource}`;
}

function describe(request: ApiRequest): string {
  return request.name ? `${kindOf(request)} ${request.name.slice(0, 24)}` : kindOf(request);
}
