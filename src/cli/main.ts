#!/usr/bin/env node
import { exitOnFailures } from "./failures.ts";
import { runCommandLine } from "./program.ts";

exitOnFailures(process.argv[2] ?? "");

const out = (text: string): void => void process.stdout.write(text);
const err = (text: string): void => void process.stderr.write(text);

// Each command is imported when it runs, so that it loads only its own part of the bundle.
const exitCode = await runCommandLine(process.argv.slice(2), {
  env: process.env,
  out,
  err,
  serve: async (settings) => (await import("../commands/serve/command.ts")).serve(settings, err),
  repair: async (flags) => (await import("../commands/repair/command.ts")).repair(flags, out, err),
  demo: async (incident) => (await import("../commands/demo/command.ts")).demo(incident, out),
  doctor: async (flags) => (await import("../commands/doctor/command.ts")).doctor(flags, { out, err }),
  explain: async (object, name, flags) =>
    (await import("../commands/explain/command.ts")).explain(object, name, flags, { out, err }),
  drain: async (nodes, flags) => (await import("../commands/drain/command.ts")).drain(nodes, flags, { out, err }),
  agent: async (flags) => (await import("../commands/agent/command.ts")).agent(flags, { out, err }),
  dump: async (flags) => (await import("../commands/dump/command.ts")).dump(flags, err),
});

// Once the output is through, nothing that still lingers, such as a name lookup, may keep an ended process alive.
await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write("", done))));
process.exit(exitCode);
