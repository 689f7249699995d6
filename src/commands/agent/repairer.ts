// Applies fixes one at a time, each planned afresh from the API server and the machine the moment before.

import type { ObjectName } from "../../adapters/kube/transport.ts";
import type { Fix, Host } from "../../adapters/linux/host.ts";
import { hasOtherBoot } from "../../core/evidence/mounts.ts";
import type { Clock } from "../../util/clock.ts";
import type { DesiredStateReader } from "./desired-state.ts";
import { describeFix } from "./evidence.ts";
import type { AgedFault, Inspector } from "./inspector.ts";

export interface FixReport {
  readonly code: AgedFault["code"];
  readonly action: Fix["action"];
  readonly volume: string;
  readonly description: string;
  readonly error: string | undefined;
}

interface RepairerParts {
  readonly host: Host;
  readonly clock: Clock;
  readonly reader: DesiredStateReader;
  readonly inspector: Inspector;
  readonly pauseConfigMap?: ObjectName | undefined;
}

const RETRY_MS = 60_000;
/** How old a reading of the Node may be. A kubelet takes longer than this from listing a volume to mounting it. */
const FRESH_MS = 1_000;

export class Repairer {
  readonly #parts: RepairerParts;
  readonly #failedAtMs = new Map<string, number>();

  constructor(parts: RepairerParts) {
    this.#parts = parts;
  }

  /** Undefined if there was nothing to do. Throws an `UnreadError`, having done nothing, if the API server is silent. */
  async repair({ key, fixes }: AgedFault): Promise<FixReport | undefined> {
    const { host, clock, reader, inspector, pauseConfigMap } = this.#parts;
    for (const [one, atMs] of this.#failedAtMs)
      if (clock.monotonicMs() - atMs >= RETRY_MS) this.#failedAtMs.delete(one);
    if (fixes.length === 0 || this.#failedAtMs.has(key)) return undefined;
    if (pauseConfigMap && (await reader.exists({ resource: "configmaps", ...pauseConfigMap }))) return undefined;
    const desired = await reader.fresh(inspector.questions);
    const { state, faults } = inspector.inspect(desired.node, desired);
    const fault = faults.find((one) => one.key === key);
    const fix = fault?.fixes[0];
    if (!fix || desired.node.ignored || clock.monotonicMs() - desired.askedAtMs > FRESH_MS) return undefined;
    // With a wrong --node-name, every pod on this machine would seem to be gone.
    const error = hasOtherBoot(desired.node, state.bootId)
      ? `Node ${desired.node.key} has another boot ID; check --node-name`
      : await host.apply(fix);
    if (error !== undefined) this.#failedAtMs.set(key, clock.monotonicMs());
    return {
      code: fault.code,
      action: fix.action,
      volume: fault.volume,
      description: describeFix(fix, state.root),
      error,
    };
  }
}
