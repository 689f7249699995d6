import type { Clock } from "../../util/clock.ts";
import type { Log } from "../../util/log.ts";
import { lend } from "./lend.ts";
import type { ApiTransport } from "./transport.ts";

export const RESTORED = "etcd was restored from a snapshot; forgetting everything and listing again";
export const STILL_STALE =
  "etcd was restored from a snapshot, and the API server still lists what it held before; restart every API server";

/** A second sign of a restore within this time means that the new lists were stale too. */
export const RELAPSE_MS = 60_000;
const AFTER_RELAPSE_MS = 10_000;

/** What a watcher is started with. It is valid until etcd is found to have been restored. */
export interface Start {
  readonly api: ApiTransport;
  /** Set when the previous start listed stale objects too. This one should wait `restMs` before it lists. */
  readonly relapse: { readonly problem: string; readonly restMs: number } | undefined;
  restored(evidence: string): void;
}

/**
 * After a restore of etcd, throws the watcher away and starts a new one, so that nothing that it remembered survives.
 */
export class FreshStarts<Watcher extends { abandon(): void }> {
  current: Watcher;
  readonly #world: { readonly api: ApiTransport; readonly clock: Clock; readonly log: Log };
  readonly #begin: (start: Start) => Watcher;
  #restoredAtMs = Number.NEGATIVE_INFINITY;

  constructor(world: { api: ApiTransport; clock: Clock; log: Log }, begin: (start: Start) => Watcher) {
    this.#world = world;
    this.#begin = begin;
    this.current = this.#start(undefined);
  }

  #start(relapse: Start["relapse"]): Watcher {
    const { clock, log } = this.#world;
    const api = lend(this.#world.api);
    const restored = (evidence: string): void => {
      const isRelapse = clock.monotonicMs() - this.#restoredAtMs < RELAPSE_MS;
      this.#restoredAtMs = clock.monotonicMs();
      log.warn({ evidence }, RESTORED);
      if (isRelapse) log.error({}, STILL_STALE);
      this.current.abandon();
      api.close();
      this.current = this.#start(isRelapse ? { problem: STILL_STALE, restMs: AFTER_RELAPSE_MS } : undefined);
    };
    return this.#begin({ api, relapse, restored });
  }
}
