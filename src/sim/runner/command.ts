import { parseArgs } from "node:util";
import { exceededCaps } from "../checks/caps.ts";
import { MINUTE } from "../clock.ts";
import { Tally } from "../tally.ts";
import { type Batch, type BatchResult, playBatch } from "./batch.ts";
import { playInJobs } from "./jobs.ts";
import { summarise } from "./report.ts";
import type { RunSettings } from "./run-story.ts";

const USAGE = "Usage: npm run sim -- --seed N [--runs K] [--jobs J] [--keep-going] [--trace]";
const BATCH_RUNS = 20;
const PROGRESS_EVERY = 1_000;
const MAX_JOBS = 256;

export interface Streams {
  /** Depends on the arguments alone, byte for byte, and not on `--jobs`. */
  readonly result: (line: string) => void;
  readonly progress: (line: string) => void;
}

export interface CommandSettings extends Pick<RunSettings, "product"> {
  /** The built simulator, which `--jobs` starts copies of. */
  readonly program?: string;
}

type Flags = Batch & { readonly jobs: number };

/** Returns the exit code: 0 when every run is clean, 1 for a breach or an exemption over its cap, 2 for bad arguments. */
export async function simulate(args: string[], streams: Streams, settings: CommandSettings = {}): Promise<number> {
  let flags: Flags;
  try {
    flags = readFlags(args);
  } catch (error) {
    streams.progress(`${(error as Error).message.split(/\.?\n|\. /)[0]}. ${USAGE}`);
    return 2;
  }
  const { seed, runs, keepsGoing } = flags;
  const print = (lines: readonly string[]): void => streams.result(lines.join("\n"));
  const tally = new Tally();
  const brokenSeeds: number[] = [];
  const startedMs = performance.now();
  let simulatedMs = 0;
  let done = 0;

  for await (const result of play(flags, settings)) {
    if (result.lines.length > 0) print(result.lines);
    brokenSeeds.push(...result.brokenSeeds);
    if (brokenSeeds.length > 0 && !keepsGoing) return 1;
    tally.add(result.counts);
    simulatedMs += result.simulatedMs;
    done += BATCH_RUNS;
    if (done % PROGRESS_EVERY === 0 && done < runs)
      streams.progress(`${done} of ${runs} runs played, ${brokenSeeds.length} with a breach`);
  }
  const seeds = runs === 1 ? `seed ${seed}` : `seeds ${seed} to ${seed + runs - 1}`;
  const verdict = brokenSeeds.length > 0 ? `Breaches in ${seeds}: ${brokenSeeds.join(", ")}` : `No breach in ${seeds}`;
  const overCap = exceededCaps(tally, runs);
  const length = `${(simulatedMs / runs / MINUTE).toFixed(1)} simulated minutes a run`;
  print([...summarise(tally), "", `${verdict}; ${length}.`, ...overCap]);
  streams.progress(`${Math.round((1_000 * runs) / (performance.now() - startedMs))} runs a second`);
  return brokenSeeds.length > 0 || overCap.length > 0 ? 1 : 0;
}

async function* play(flags: Flags, { product, program }: CommandSettings): AsyncGenerator<BatchResult> {
  if (flags.jobs > 1 && program) yield* playInJobs(program, flags.jobs, batchesOf(flags));
  else for (const batch of batchesOf(flags)) yield await playBatch(batch, { product });
}

function* batchesOf({ seed, runs, traced, keepsGoing }: Batch): Generator<Batch> {
  for (let done = 0; done < runs; done += BATCH_RUNS)
    yield { seed: seed + done, runs: Math.min(BATCH_RUNS, runs - done), traced, keepsGoing };
}

function readFlags(args: string[]): Flags {
  const text = { type: "string" } as const;
  const flag = { type: "boolean", default: false } as const;
  const { values } = parseArgs({
    args,
    options: { seed: text, runs: text, jobs: text, "keep-going": flag, trace: flag },
  });
  const jobs = wholeNumber("--jobs", values.jobs ?? "1", 1);
  if (jobs > MAX_JOBS) throw new Error(`--jobs can be at most ${MAX_JOBS}`);
  return {
    seed: wholeNumber("--seed", values.seed, 0),
    runs: wholeNumber("--runs", values.runs ?? "1", 1),
    jobs,
    keepsGoing: values["keep-going"],
    traced: values.trace,
  };
}

function wholeNumber(flag: string, text: string | undefined, least: number): number {
  if (/^\d{1,15}$/.test(text ?? "") && Number(text) >= least) return Number(text);
  throw new Error(`${flag} needs a whole number of up to 15 digits, ${least} or more`);
}
