#!/usr/bin/env node
import { exitOnFailures } from "./failures.ts";
import { runCommandLine } from "./program.ts";

exitOnFailures(process.argv[2] ?? "");

const exitCode = await runCommandLine(process.argv.slice(2), {
  env: process.env,
  out: (text) => void process.stdout.write(text),
  err: (text) => void process.stderr.write(text),
});

// Once the output is through, nothing that still lingers, such as a name lookup, may keep an ended process alive.
await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write("", done))));
process.exit(exitCode);
