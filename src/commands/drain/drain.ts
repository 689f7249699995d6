import { ApiClient, type Call } from "../../adapters/kube/client.ts";
import { RELAPSE_MS, RESTORED, STILL_STALE } from "../../adapters/kube/fresh-starts.ts";
import { lend } from "../../adapters/kube/lend.ts";
import { isInconclusive, isOk } from "../../adapters/kube/responses.ts";
import type { ApiTransport } from "../../adapters/kube/transport.ts";
import type { Provider } from "../../controller/ports/storage.ts";
import type { Clock, Random } from "../../util/clock.ts";
import type { Log } from "../../util/log.ts";
import { Timers } from "../../util/timers.ts";
import { warningsTo, withoutRepeats } from "../shared/output.ts";
import { Bell } from "./bell.ts";
import type { Context } from "./context.ts";
import { DrainError, type DrainEvent, type DrainResult, type NodeEvent, type NodeResult } from "./events.ts";
import { type Limits, NodeDrain } from "./node-drain.ts";
import type { DrainRequest } from "./request.ts";
import { View } from "./watch/cluster-view.ts";

export interface DrainEnvironment {
  readonly clock: Clock;
  readonly random: Random;
  /** The caller closes these two. */
  readonly api: ApiTransport;
  readonly provider: Provider | undefined;
  readonly signal: AbortSignal | undefined;
  readonly onEvent: (event: DrainEvent) => void;
}

const TICK_MS = 100;
const MAX_UNREACHABLE_MS = 5_000;
const CORDON_TRIES = 5;

/** Resolves with every node's result, drained or not. Rejects with a DrainError if it cannot begin. */
export async function runDrain(request: DrainRequest, environment: DrainEnvironment): Promise<DrainResult> {
  const { clock } = environment;
  const endsAtMs = clock.monotonicMs() + request.deadlineMs;
  // A restore undoes the cordon and brings evicted pods back, so the drain begins anew.
  for (let restoredAtMs = Number.NEGATIVE_INFINITY; ; restoredAtMs = clock.monotonicMs()) {
    const deadlineMs = request.deadlineMs && Math.max(1, endsAtMs - clock.monotonicMs());
    const result = await drainUnlessRestored({ ...request, deadlineMs }, environment);
    if (result) return result;
    if (clock.monotonicMs() - restoredAtMs < RELAPSE_MS) throw new DrainError(STILL_STALE);
    environment.onEvent({ time: new Date(clock.wallMs()).toISOString(), node: "", type: "warning", message: RESTORED });
  }
}

async function drainUnlessRestored(
  request: DrainRequest,
  environment: DrainEnvironment,
): Promise<DrainResult | undefined> {
  const api = lend(environment.api);
  let drain: Drain | undefined;
  try {
    return await new Promise((resolve, reject) => {
      drain = new Drain(request, { ...environment, api }, () => {
        drain?.close();
        resolve(undefined);
      });
      drain.run().then(resolve, reject);
    });
  } finally {
    drain?.close();
    api.close();
  }
}

/** Cordons every node, and then drains them in turn as kubectl does, or together against a deadline. */
class Drain {
  readonly #request: DrainRequest;
  readonly #environment: DrainEnvironment;
  readonly #clock: Timers;
  readonly #client: ApiClient;
  readonly #bell: Bell;
  readonly #view: View;
  readonly #limits: Limits;
  readonly #finished = new Set<string>();
  #hasBegun = false;
  #isClosed = false;

  constructor(request: DrainRequest, environment: DrainEnvironment, restored: () => void) {
    const { api, random, provider, signal } = environment;
    const clock = new Timers(environment.clock);
    const isAborted = (): boolean => signal?.aborted === true;
    const mayWrite = (): boolean => !this.#isClosed && !isAborted();
    this.#request = request;
    this.#environment = environment;
    this.#clock = clock;
    this.#client = new ApiClient({ transport: api, clock, random, rateLimit: undefined, mayWrite, restored });
    this.#bell = new Bell(clock);
    signal?.addEventListener("abort", this.#bell.ring);
    this.#limits = { deadlineAtMs: clock.monotonicMs() + (request.deadlineMs || Number.POSITIVE_INFINITY), isAborted };
    const warnings = warningsTo(withoutRepeats((message) => this.#emit("", { type: "warning", message })));
    // A list that fails at the start becomes the error, and is said once.
    const log: Log = {
      ...warnings,
      warn: (about, message) => (this.#hasBegun || !about.resource) && warnings.warn(about, message),
    };
    const parts = { client: this.#client, clock, random, log, pageSize: request.chunkSize };
    this.#view = new View(parts, provider !== undefined, this.#bell.ring);
  }

  async run(): Promise<DrainResult> {
    await this.#sync();
    const names = this.#chooseNodes();
    this.#hasBegun = true;
    const uids = new Map(names.map((name) => [name, this.#view.nodes.get(name)?.uid]));
    const uncordoned = new Map<string, string | undefined>();
    for (const name of this.#request.waitOnly ? [] : names) uncordoned.set(name, await this.#cordon(name));

    const drain = async (name: string): Promise<NodeResult> => {
      const result =
        this.#unstarted(name, uncordoned.get(name)) ??
        (await new NodeDrain(this.#contextOf(name, names), this.#limits, uids.get(name)).run());
      const { node: _node, ...rest } = result;
      this.#emit(name, { type: "finished", ...rest });
      this.#finished.add(name);
      return result;
    };
    if (this.#request.deadlineMs > 0) return { nodes: await Promise.all(names.map(drain)) };
    const nodes: NodeResult[] = [];
    for (const name of names) nodes.push(await drain(name));
    return { nodes };
  }

  close(): void {
    this.#isClosed = true;
    this.#clock.cancelAll();
    this.#environment.signal?.removeEventListener("abort", this.#bell.ring);
  }

  async #sync(): Promise<void> {
    const view = this.#view;
    const { timeoutMs } = this.#request;
    let wellAtMs = this.#clock.monotonicMs();
    const endsAtMs = Math.min(this.#limits.deadlineAtMs, wellAtMs + (timeoutMs || Number.POSITIVE_INFINITY));
    await this.#bell.until(TICK_MS, () => {
      const nowMs = this.#clock.monotonicMs();
      if (view.problem === undefined) wellAtMs = nowMs;
      if (view.failure) throw new DrainError(view.failure);
      if (this.#limits.isAborted()) throw new DrainError("the drain was interrupted before it changed anything");
      if (view.isSynced) return true;
      if (nowMs - wellAtMs < MAX_UNREACHABLE_MS && nowMs < endsAtMs) return undefined;
      throw new DrainError(view.problem ?? `the time ran out while ${this.#environment.api.server} was being read`);
    });
  }

  #chooseNodes(): readonly string[] {
    const { nodes, selectsNode, waitOnly } = this.#request;
    const view = this.#view;
    if (selectsNode) {
      const chosen = view.nodes.all().filter(({ labels }) => selectsNode(labels));
      if (chosen.length === 0)
        throw new DrainError(
          "no node matches the selector, so nothing was drained; see kubectl get nodes --show-labels",
        );
      return chosen.map(({ key }) => key).sort();
    }
    // A machine manager may delete the Node before its hook runs.
    const isKnown = (name: string): boolean =>
      view.nodes.get(name) !== undefined || (waitOnly && view.cluster.attachments.onNode(name).length > 0);
    const missing = nodes.find((name) => !isKnown(name));
    if (missing !== undefined) throw new DrainError(`nodes "${missing}" not found; see kubectl get nodes`);
    return nodes;
  }

  /** Gives why it could not. */
  async #cordon(name: string): Promise<string | undefined> {
    const { dryRun } = this.#request;
    const node = this.#view.nodes.get(name);
    const already = node?.cordoned === true;
    const body = { metadata: { uid: node?.uid }, spec: { unschedulable: true } };
    const call: Call = {
      verb: "patch",
      resource: "nodes",
      name,
      body,
      query: dryRun === "none" ? {} : { dryRun: "All" },
    };
    for (let tries = 1; !already && dryRun !== "client"; tries += 1) {
      const response = await this.#client.send(call, "urgent");
      if (isOk(response) && dryRun === "none") this.#view.nodes.learn(response.body);
      if (isOk(response)) break;
      const mayPass = isInconclusive(response) || response.status === 429;
      if (!mayPass || tries === CORDON_TRIES)
        return `unable to cordon node "${name}": ${this.#client.describe("patch", call, response)}`;
      await this.#client.rest(tries, response);
    }
    this.#emit(name, { type: "cordoned", already });
    return undefined;
  }

  /** kubectl drains a node that it could not cordon, but the pods would only come back. */
  #unstarted(node: string, uncordoned: string | undefined): NodeResult | undefined {
    const nothing = { node, pods: [], remaining: [], staying: [], localClaims: [] };
    if (this.#limits.isAborted()) return { ...nothing, outcome: "aborted", errors: ["the drain was interrupted"] };
    return uncordoned === undefined ? undefined : { ...nothing, outcome: "failed", errors: [uncordoned] };
  }

  #contextOf(nodeName: string, allNodes: readonly string[]): Context {
    const { api, provider, random } = this.#environment;
    const emit = (event: NodeEvent): void => this.#emit(nodeName, event);
    const log = warningsTo(withoutRepeats((message) => emit({ type: "warning", message })));
    const shared = {
      request: this.#request,
      view: this.#view,
      client: this.#client,
      clock: this.#clock,
      bell: this.#bell,
    };
    return { ...shared, nodeName, allNodes, api, provider, random, log, emit };
  }

  #emit(node: string, event: NodeEvent): void {
    if (this.#isClosed || this.#finished.has(node)) return;
    this.#environment.onEvent({ time: new Date(this.#clock.wallMs()).toISOString(), node, ...event });
  }
}
