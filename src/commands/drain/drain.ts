// A drain of several nodes, with all I/O passed in.

import { ApiClient, type Call } from "../../adapters/kube/client.ts";
import { RELAPSE_MS, RESTORED, STILL_STALE } from "../../adapters/kube/fresh-starts.ts";
import { lend } from "../../adapters/kube/lend.ts";
import { isOk } from "../../adapters/kube/responses.ts";
import type { Log } from "../../util/log.ts";
import { Timers } from "../../util/timers.ts";
import { warningsTo, withoutRepeats } from "../shared/output.ts";
import { DrainError, type DrainResult, type NodeEvent, type NodeResult } from "./api.ts";
import { type DrainContext, type DrainEnvironment, Wakeup } from "./context.ts";
import { NodeDrain } from "./node-drain.ts";
import type { DrainRequest } from "./request.ts";
import { ClusterCache } from "./watch/cache.ts";

const TICK_MS = 100;
const MAX_UNREACHABLE_MS = 5_000;
const CORDON_TRIES = 5;

/** Resolves with every node's result, drained or not. Rejects with a DrainError if it cannot begin. */
export async function runDrain(request: DrainRequest, environment: DrainEnvironment): Promise<DrainResult> {
  const { clock } = environment;
  const endsAtMs = clock.monotonicMs() + request.deadlineMs;
  // A restore of etcd undoes the cordon and brings evicted pods back, so the drain begins anew.
  for (let restoredAtMs = Number.NEGATIVE_INFINITY; ; restoredAtMs = clock.monotonicMs()) {
    const deadlineMs = request.deadlineMs && Math.max(1, endsAtMs - clock.monotonicMs());
    const result = await new Drain({ ...request, deadlineMs }, environment).run();
    if (result) return result;
    if (clock.monotonicMs() - restoredAtMs < RELAPSE_MS) throw new DrainError(STILL_STALE);
    environment.onEvent({ time: new Date(clock.wallMs()).toISOString(), node: "", type: "warning", message: RESTORED });
  }
}

/** Cordons every node, and then drains them in turn as kubectl does, or together against a deadline. */
class Drain {
  readonly #shared: Omit<DrainContext, "nodeName" | "allNodes" | "log" | "emit"> & DrainEnvironment & { clock: Timers };
  readonly #finished = new Set<string>();
  #giveUp: (() => void) | undefined;
  #hasBegun = false;
  #isClosed = false;

  constructor(request: DrainRequest, environment: DrainEnvironment) {
    const { random, provider, signal } = environment;
    const api = lend(environment.api);
    const clock = new Timers(environment.clock);
    const mayWrite = (): boolean => !this.#isClosed && !signal?.aborted;
    const restored = (): void => {
      this.#close();
      this.#giveUp?.();
    };
    const client = new ApiClient({ transport: api, clock, random, mayWrite, restored });
    const wakeup = new Wakeup(clock);
    signal?.addEventListener("abort", wakeup.wake);
    const deadlineAtMs = clock.monotonicMs() + (request.deadlineMs || Number.POSITIVE_INFINITY);
    const warnings = this.#logFor("");
    // A list that fails at the start becomes the drain's error, so it is not also a warning.
    const log: Log = {
      ...warnings,
      warn: (about, message) => (this.#hasBegun || !about.resource) && warnings.warn(about, message),
    };
    const cache = new ClusterCache(
      { client, clock, random, log, pageSize: request.chunkSize },
      provider !== undefined,
      wakeup.wake,
    );
    this.#shared = { ...environment, request, cache, client, api, clock, wakeup, deadlineAtMs };
  }

  /** Gives undefined if etcd is restored meanwhile. */
  run(): Promise<DrainResult | undefined> {
    const restored = new Promise<undefined>((resolve) => {
      this.#giveUp = (): void => resolve(undefined);
    });
    return Promise.race([this.#drainAll(), restored]).finally(() => this.#close());
  }

  async #drainAll(): Promise<DrainResult> {
    const { request, cache } = this.#shared;
    await this.#sync();
    const names = this.#chooseNodes();
    this.#hasBegun = true;
    const uids = new Map(names.map((name) => [name, cache.nodes.get(name)?.uid]));
    const cordonError = new Map<string, string | undefined>();
    for (const name of request.waitOnly ? [] : names) cordonError.set(name, await this.#cordon(name));

    const drain = async (name: string): Promise<NodeResult> => {
      const emit = (event: NodeEvent): void => this.#emit(name, event);
      const context = { ...this.#shared, nodeName: name, allNodes: names, log: this.#logFor(name), emit };
      const result =
        this.#unstarted(name, cordonError.get(name)) ?? (await new NodeDrain(context, uids.get(name)).run());
      const { node: _node, ...rest } = result;
      emit({ type: "finished", ...rest });
      this.#finished.add(name);
      return result;
    };
    if (request.deadlineMs > 0) return { nodes: await Promise.all(names.map(drain)) };
    const nodes: NodeResult[] = [];
    for (const name of names) nodes.push(await drain(name));
    return { nodes };
  }

  #close(): void {
    const { clock, api, signal, wakeup } = this.#shared;
    this.#isClosed = true;
    clock.cancelAll();
    api.close();
    signal?.removeEventListener("abort", wakeup.wake);
  }

  /** Waits for the first lists. */
  async #sync(): Promise<void> {
    const { request, cache, clock, wakeup, deadlineAtMs, signal, api } = this.#shared;
    let lastReachableMs = clock.monotonicMs();
    const endsAtMs = Math.min(deadlineAtMs, lastReachableMs + (request.timeoutMs || Number.POSITIVE_INFINITY));
    await wakeup.until(TICK_MS, () => {
      const nowMs = clock.monotonicMs();
      if (cache.problem === undefined) lastReachableMs = nowMs;
      if (cache.failure) throw new DrainError(cache.failure);
      if (signal?.aborted) throw new DrainError("the drain was interrupted before it changed anything");
      if (cache.isSynced) return true;
      if (nowMs - lastReachableMs < MAX_UNREACHABLE_MS && nowMs < endsAtMs) return undefined;
      throw new DrainError(cache.problem ?? `the time ran out while ${api.server} was being read`);
    });
  }

  #chooseNodes(): readonly string[] {
    const { request, cache } = this.#shared;
    const { nodes, selectsNode, waitOnly, ignoreNotFound } = request;
    if (selectsNode) {
      const chosen = cache.nodes.all().filter(({ labels }) => selectsNode(labels));
      if (chosen.length === 0)
        throw new DrainError(
          "no node matches the selector, so nothing was drained; see kubectl get nodes --show-labels",
        );
      return chosen.map(({ key }) => key).sort();
    }
    // A machine manager may delete the Node before its hook runs.
    const isKnown = (name: string): boolean =>
      cache.nodes.get(name) !== undefined || (waitOnly && cache.cluster.attachments.onNode(name).length > 0);
    const missing = nodes.find((name) => !isKnown(name));
    if (missing !== undefined && !ignoreNotFound)
      throw new DrainError(`nodes "${missing}" not found; see kubectl get nodes`);
    return nodes;
  }

  /** Gives the reason if it fails. */
  async #cordon(name: string): Promise<string | undefined> {
    const { request, cache, client } = this.#shared;
    const { dryRun } = request;
    const node = cache.nodes.get(name);
    const already = node?.cordoned === true;
    if (!already && dryRun !== "client") {
      const body = { metadata: { uid: node?.uid }, spec: { unschedulable: true } };
      const query = dryRun === "none" ? undefined : { dryRun: "All" };
      const call: Call = { verb: "patch", resource: "nodes", name, body, query };
      const response = await client.sendWithRetries(call, "urgent", CORDON_TRIES);
      if (!isOk(response)) return `unable to cordon node "${name}": ${client.describe("patch", call, response)}`;
      if (dryRun === "none") cache.nodes.learn(response.body);
    }
    this.#emit(name, { type: "cordoned", already });
    return undefined;
  }

  /** The result for a node that is skipped. Unlike kubectl we skip one without a cordon, as its pods would return. */
  #unstarted(node: string, cordonError: string | undefined): NodeResult | undefined {
    const nothing = { node, pods: [], remaining: [], staying: [], localClaims: [] };
    if (this.#shared.signal?.aborted) return { ...nothing, outcome: "aborted", errors: ["the drain was interrupted"] };
    return cordonError === undefined ? undefined : { ...nothing, outcome: "failed", errors: [cordonError] };
  }

  #logFor(node: string): Log {
    return warningsTo(withoutRepeats((message) => this.#emit(node, { type: "warning", message })));
  }

  #emit(node: string, event: NodeEvent): void {
    if (this.#isClosed || this.#finished.has(node)) return;
    this.#shared.onEvent({ time: new Date(this.#shared.clock.wallMs()).toISOString(), node, ...event });
  }
}
