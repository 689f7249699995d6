import { type ChildProcess, fork } from "node:child_process";
import { type Batch, type BatchResult, playBatch } from "./batch.ts";

/** The one argument with which the simulator's program becomes a job. */
export const JOB_ARGUMENT = "--as-job";

/** Plays the batches that the parent process sends, and ends with it. */
export function serveBatches(): void {
  // With a callback, a parent that was killed meanwhile is no error.
  process.on("message", async (batch: Batch) => process.send?.(await playBatch(batch), () => undefined));
  process.on("disconnect", () => process.exit());
}

/** Shares the batches among copies of `program`. The results come in the batches' order, whichever ends first. */
export async function* playInJobs(
  program: string,
  jobs: number,
  batches: Iterator<Batch>,
): AsyncGenerator<BatchResult> {
  const children = Array.from({ length: jobs }, () => fork(program, [JOB_ARGUMENT], { serialization: "advanced" }));
  const results: Promise<BatchResult | Error>[] = [];
  const feed = (child: ChildProcess): void => {
    const next = batches.next();
    if (next.done) return;
    const result = playIn(child, next.value);
    results.push(result);
    void result.then((outcome) => outcome instanceof Error || child.killed || feed(child));
  };
  try {
    for (const child of children) feed(child);
    for (let next = results.shift(); next; next = results.shift()) {
      const result = await next;
      if (result instanceof Error) throw result;
      yield result;
    }
  } finally {
    for (const child of children) child.kill();
  }
}

function playIn(child: ChildProcess, batch: Batch): Promise<BatchResult | Error> {
  return new Promise((resolve) => {
    const seeds = `seeds ${batch.seed} to ${batch.seed + batch.runs - 1}`;
    const died = (): void => resolve(new Error(`The process that played ${seeds} died. Play them without --jobs.`));
    child.once("exit", died).once("message", (result: BatchResult) => {
      child.off("exit", died);
      resolve(result);
    });
    child.send(batch, (error) => error && died());
  });
}
