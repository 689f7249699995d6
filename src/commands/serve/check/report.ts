// The answer of `check`, as `-o json` prints it.

import { type Forecast, VERDICTS, type Verdict, worstOf } from "../../../core/attachment/forecast.ts";
import type { Ground } from "../../../core/evidence/ground.ts";
import type { PowerReading } from "../../../core/evidence/provider.ts";
import type { Gap } from "../../../core/findings/gaps.ts";
import { groupBy } from "../../../util/collections.ts";

export interface CheckReport {
  readonly formatVersion: 1;
  readonly verdict: Exclude<Verdict, "excluded">;
  readonly mode: string;
  readonly provider: string | null;
  /** Those that have volumes, the worst first. */
  readonly nodes: readonly NodeReport[];
  readonly warnings: readonly Warning[];
}

export interface NodeReport {
  readonly name: string;
  readonly verdict: Verdict;
  /** Null if no provider was asked about it. */
  readonly machine: { readonly id: string; readonly power: PowerReading["power"] } | null;
  readonly volumes: readonly VolumeReport[];
}

interface VolumeReport {
  readonly volume: string;
  readonly claim: string;
  readonly verdict: Verdict;
  readonly ground: Ground | null;
  readonly gaps: readonly Gap[];
}

/** Something to mend that keeps no volume from moving. */
export interface Warning {
  readonly code: string;
  readonly text: string;
  /** Empty if it is about no node in particular. */
  readonly nodes: readonly string[];
}

export function nodeReports(
  forecasts: readonly Forecast[],
  powers: ReadonlyMap<string, PowerReading>,
): readonly NodeReport[] {
  const reports = [...groupBy(forecasts, ({ nodeName }) => nodeName)].map(([name, own]): NodeReport => {
    const id = own.find(({ machineKey }) => machineKey !== undefined)?.machineKey;
    const power = powers.get(id ?? "")?.power;
    return {
      name,
      verdict: worstOf(own.map(({ verdict }) => verdict)) ?? "covered",
      machine: id !== undefined && power ? { id, power } : null,
      volumes: own.map(({ volume, claim, verdict, ground = null, gaps }) => ({
        volume: volume.uniqueName,
        claim,
        verdict,
        ground,
        gaps,
      })),
    };
  });
  const order = (one: NodeReport, other: NodeReport): number =>
    VERDICTS.indexOf(one.verdict) - VERDICTS.indexOf(other.verdict) || (one.name < other.name ? -1 : 1);
  return reports.sort(order);
}

export function verdictOf(nodes: readonly NodeReport[]): CheckReport["verdict"] {
  const worst = worstOf(nodes.map(({ verdict }) => verdict)) ?? "covered";
  // To leave out every volume is more likely a mistyped selector than a wish.
  return worst === "excluded" ? "uncovered" : worst;
}
