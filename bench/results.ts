import { type Contender, MOORING } from "./contenders.ts";
import type { Target } from "./targets.ts";

export interface Measure {
  readonly title: string;
  readonly unit: "ms" | "s" | "MiB" | "%";
  /** It explains another figure, and is left out of the chart. */
  readonly isDetail?: boolean;
}

/** Interpolates between samples. NaN without any. */
export function quantile(samples: readonly number[], fraction: number): number {
  const position = (samples.length - 1) * fraction;
  const [below = Number.NaN, above = below] = samples.toSorted((x, y) => x - y).slice(Math.floor(position));
  return below + (above - below) * (position % 1);
}

export class Results {
  readonly #samples = new Map<Measure, Map<Contender, number[]>>();

  add(measure: Measure, contender: Contender, value: number) {
    const row = this.#samples.get(measure) ?? new Map<Contender, number[]>();
    this.#samples.set(measure, row.set(contender, [...(row.get(contender) ?? []), value]));
  }

  measures(): Measure[] {
    return [...this.#samples.keys()];
  }

  has(measure: Measure, contender: Contender): boolean {
    return this.#samples.get(measure)?.has(contender) ?? false;
  }

  /** mooring's median against a rival's. */
  ratio(what: string, measure: Measure, rival: Contender, atMost: number): Target {
    const value = this.quantile(measure, MOORING, 0.5) / this.quantile(measure, rival, 0.5);
    return { what: `${what}, against ${rival.name}`, value, atMost, unit: "×" };
  }

  figure(measure: Measure, contender: Contender, fraction: number): string {
    return this.quantile(measure, contender, fraction).toFixed(["s", "%"].includes(measure.unit) ? 1 : 0);
  }

  quantile(measure: Measure, contender: Contender, fraction: number): number {
    return quantile(this.#samples.get(measure)?.get(contender) ?? [], fraction);
  }

  /** Markdown. Each cell has the median, then the least and the most. */
  table(contenders: readonly Contender[]): string {
    const rows = [...this.#samples].map(([measure, row]) => [
      measure.title,
      ...contenders.map((contender) => {
        if (!row.has(contender)) return "";
        const [median, least, most] = [0.5, 0, 1].map((fraction) => this.figure(measure, contender, fraction));
        return `${median} ${measure.unit} (${least}–${most})`;
      }),
    ]);
    const header = ["Work", ...contenders.map(({ name }) => name)];
    return [header, header.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
  }
}
