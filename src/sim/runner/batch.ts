import { generateStory } from "../story/generate.ts";
import { printStory } from "../story/print.ts";
import { type Counts, Tally } from "../tally.ts";
import { formatLine } from "../trace.ts";
import { explainBreach } from "./report.ts";
import { type RunSettings, runStory } from "./run-story.ts";

/** A range of seeds to play. It and its result are plain data, since they pass between processes. */
export interface Batch {
  readonly seed: number;
  readonly runs: number;
  readonly traced: boolean;
  readonly keepsGoing: boolean;
}

export interface BatchResult {
  /** Traces, and the account of each breach. */
  readonly lines: readonly string[];
  readonly brokenSeeds: readonly number[];
  readonly counts: Counts;
  readonly simulatedMs: number;
}

export async function playBatch(batch: Batch, { product }: RunSettings = {}): Promise<BatchResult> {
  const tally = new Tally();
  const passages: string[][] = [];
  const brokenSeeds: number[] = [];
  let simulatedMs = 0;
  for (let seed = batch.seed; seed < batch.seed + batch.runs; seed++) {
    const story = generateStory(seed);
    const { breach, world } = await runStory(story, { tally, traced: batch.traced, product });
    simulatedMs += world.clock.monotonicMs();
    if (world.trace) passages.push([...printStory(story), ...world.trace.lines.map(formatLine), ""]);
    if (!breach) continue;
    brokenSeeds.push(seed);
    passages.push([
      `Seed ${seed} breaks ${breach.rule}: ${breach.text}`,
      `Replay it: npm run sim -- --seed ${seed} --trace`,
      "",
      ...(await explainBreach(story, breach, { product })),
      "",
    ]);
    if (!batch.keepsGoing) break;
  }
  return { lines: passages.flat(), brokenSeeds, counts: tally.counts, simulatedMs };
}
