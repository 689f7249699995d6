#!/usr/bin/env node
import { exitOnFailures } from "./failures.ts";
import { prepareFlush } from "./flush.ts";
import { runCommandLine } from "./program.ts";

/** Beyond this, lines are dropped, or a log that nobody reads would fill the memory. */
const MOST_UNREAD_LOG_BYTES = 16 * 1024 * 1024;

exitOnFailures(process.argv[2] ?? "");
const flush = prepareFlush();

const exitCode = await runCommandLine(process.argv.slice(2), {
  env: process.env,
  out: (text) => void process.stdout.write(text),
  err: (text) => void (process.stderr.writableLength < MOST_UNREAD_LOG_BYTES && process.stderr.write(text)),
});

// Once the output is through, nothing that still lingers, such as a name lookup, may keep an ended process alive.
await flush();
process.exit(exitCode);
