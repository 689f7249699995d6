import type { Decision } from "../../core/attachment/decide.ts";
import type { SignOfLife } from "../../core/evidence/provider.ts";
import { signOfLife } from "../../core/evidence/refutation.ts";
import type { Finding } from "../../core/findings/finding.ts";
import type { PendingFinding } from "../../core/findings/pending.ts";
import { describeStep } from "../perform/repair-reporter.ts";
import type { Proposal } from "../ports/telemetry.ts";

/** `claim` is `namespace/name`, or empty. */
export type Unsettled = Finding & { readonly claim: string };

/** A machine in doubt that its provider shows to be alive. */
interface LiveMachine {
  readonly volume: string;
  readonly node: string;
  readonly machineKey: string;
  readonly sign: SignOfLife;
}

/** What is left to repair. `repair` and `drain` run a guard for one pass, and ask this until it is done. */
export interface PendingRepairs {
  /** The repairs that are due and not permitted. */
  readonly proposals: readonly Proposal[];
  /** Every attachment that is not as it should be, however recently. */
  readonly unsettled: readonly Unsettled[];
  readonly liveMachines: readonly LiveMachine[];
  /** A read or a repair is in flight, or a first reading has yet to come. */
  readonly isBusy: boolean;
  /** Some decision waits for a further reading of a disk. */
  readonly isListing: boolean;
  /** How long until the passing of time alone could make another repair due, or `Infinity`. */
  readonly ripensInMs: number;
}

interface Entry {
  readonly proposals: readonly Proposal[];
  readonly pendingFindings: readonly PendingFinding[];
  readonly liveMachines: readonly LiveMachine[];
  readonly isReading: boolean;
  readonly isListing: boolean;
  readonly wakeAtMs: number;
}

/** Keeps the part of each disk's last decision that `PendingRepairs` is made from. */
export class PendingRepairsKeeper {
  readonly #entries = new Map<string, Entry>();

  note(
    disk: string,
    { placements, withheld, pendingFindings, powerRequests, wakeAtMs }: Decision,
    isListing: boolean,
  ): void {
    const entry = {
      proposals: withheld.flatMap(({ placement, step }) => (placement && describeStep(placement, step)) ?? []),
      pendingFindings: pendingFindings.filter(({ key }) => placements.some((placement) => placement.key === key)),
      liveMachines: placements.flatMap(({ volume, nodeName, machineKey, power }) => {
        const sign = signOfLife(power);
        return sign && machineKey ? [{ volume: volume.uniqueName, node: nodeName, machineKey, sign }] : [];
      }),
      isReading: powerRequests.some(({ machineKey }) =>
        placements.some((placement) => placement.machineKey === machineKey && !placement.power),
      ),
      isListing,
      wakeAtMs,
    };
    const count = entry.proposals.length + entry.pendingFindings.length + entry.liveMachines.length;
    const isQuiet = count === 0 && !entry.isReading && !entry.isListing;
    if (isQuiet && !Number.isFinite(wakeAtMs)) this.#entries.delete(disk);
    else this.#entries.set(disk, entry);
  }

  pendingRepairs(nowMs: number, isBusy: boolean): PendingRepairs {
    const entries = [...this.#entries.values()];
    return {
      proposals: entries.flatMap(({ proposals }) => proposals),
      unsettled: entries.flatMap(({ pendingFindings }) =>
        pendingFindings.map((pending) => ({ ...pending.finding(), claim: pending.claim })),
      ),
      liveMachines: entries.flatMap(({ liveMachines }) => liveMachines),
      isBusy: isBusy || entries.some(({ isReading }) => isReading),
      isListing: entries.some(({ isListing }) => isListing),
      ripensInMs: entries.reduce(
        (soonest, { wakeAtMs }) => Math.min(soonest, wakeAtMs - nowMs),
        Number.POSITIVE_INFINITY,
      ),
    };
  }
}
