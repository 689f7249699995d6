import { ListWatch } from "../../adapters/kube/list-watch.ts";
import { trustsShutdownTaint } from "../../core/evidence/shutdown-taint.ts";
import { NODE_LEASES } from "./permissions.ts";
import type { WatchParts } from "./watch-parts.ts";

interface LateLeaseWatchParts extends WatchParts {
  readonly synced: (watch: ListWatch) => void;
  readonly failed: (message: string) => void;
}

/** With no provider, kubelets' Leases are worth watching only once there is a Node whose shutdown taint would count. */
export class LateLeaseWatch {
  readonly #parts: LateLeaseWatchParts;
  #hasBegun = false;

  constructor(parts: LateLeaseWatchParts) {
    this.#parts = parts;
    for (const { key } of parts.cluster.nodes()) this.heard(key);
  }

  /** Call after any change to a Node. */
  heard(nodeName: string): void {
    if (this.#hasBegun || !trustsShutdownTaint(this.#parts.cluster.nodeView(nodeName))) return;
    this.#hasBegun = true;
    const { mirrors, log, synced, failed } = this.#parts;
    const watch = new ListWatch(this.#parts, NODE_LEASES, mirrors.leases);
    void watch.synced.then(() => synced(watch));
    // No flag asked for this watch, so a role that denies it from the start earns only a warning.
    void watch.run().then((message) => {
      if (mirrors.leases.isFollowed) failed(message);
      else log.warn({}, `the cloud's shutdown taint moves no volume: ${message}, then restart mooring`);
    });
  }
}
