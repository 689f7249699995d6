import type { ApiClient } from "../../adapters/kube/client.ts";
import type { ApiTransport } from "../../adapters/kube/transport.ts";
import type { Provider } from "../../controller/ports/storage.ts";
import type { Address } from "../../core/findings/address.ts";
import type { Clock, Random } from "../../util/clock.ts";
import type { Log } from "../../util/log.ts";
import { Nap, sleep } from "../../util/timers.ts";
import type { DrainEvent, NodeEvent } from "./api.ts";
import type { DrainRequest } from "./request.ts";
import type { ClusterCache } from "./watch/cache.ts";

/** All of a drain's I/O. */
export interface DrainEnvironment {
  readonly clock: Clock;
  readonly random: Random;
  /** The caller closes these two. */
  readonly api: ApiTransport;
  readonly provider: Provider | undefined;
  /** For the commands of its findings. */
  readonly address?: Address | undefined;
  readonly signal: AbortSignal | undefined;
  readonly onEvent: (event: DrainEvent) => void;
}

/** What the parts of one node's drain share. Their times are the clock's monotonic ones. */
export interface DrainContext extends Omit<DrainEnvironment, "onEvent"> {
  readonly nodeName: string;
  /** This node and the others of the same drain. */
  readonly allNodes: readonly string[];
  readonly request: DrainRequest;
  readonly cache: ClusterCache;
  readonly client: ApiClient;
  readonly wakeup: Wakeup;
  /** `Infinity` for none. */
  readonly deadlineAtMs: number;
  /** Its warnings become events, each only once. */
  readonly log: Log;
  emit(event: NodeEvent): void;
}

export function warn({ log }: DrainContext, message: string): void {
  log.warn({}, message);
}

/** Wakes the loops of a drain when something changes. A change during a turn causes another turn. */
export class Wakeup {
  readonly #clock: Clock;
  readonly #naps = new Set<Nap>();
  #changes = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  readonly wake = (): void => {
    this.#changes += 1;
    for (const nap of this.#naps) nap.interrupt();
  };

  /** Calls `turn` until it gives a result: after every change, and at least once a period. */
  async until<Result>(periodMs: number, turn: () => Result | undefined): Promise<Result> {
    const nap = new Nap(this.#clock);
    this.#naps.add(nap);
    try {
      for (;;) {
        const seen = this.#changes;
        const result = turn();
        if (result !== undefined) return result;
        if (seen === this.#changes) await nap.take(periodMs);
        // Changes that arrive together get one turn.
        await sleep(this.#clock, 0);
      }
    } finally {
      this.#naps.delete(nap);
    }
  }
}
