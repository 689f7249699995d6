import { fileURLToPath } from "node:url";
import { simulate } from "./runner/command.ts";
import { JOB_ARGUMENT, serveBatches } from "./runner/jobs.ts";

// A reader such as `head` may stop early.
process.stdout.on("error", () => process.exit(0));

const args = process.argv.slice(2);
if (args[0] === JOB_ARGUMENT && process.send) serveBatches();
else {
  process.exitCode = await simulate(
    args,
    {
      result: (text) => process.stdout.write(`${text}\n`),
      progress: (text) => process.stderr.write(`${text}\n`),
    },
    { program: fileURLToPath(import.meta.url) },
  );
}
