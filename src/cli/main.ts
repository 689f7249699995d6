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
  serve: async (settings) => (await import("./serve.ts")).serve(settings, err),
  repair: async (flags) => (await import("./repair.ts")).repair(flags, out, err),
  demo: async (incident) => (await import("./demo.ts")).demo(incident, out),
  doctor: async (flags) => (await import("./doctor.ts")).doctor(flags, { out, err }),
  explain: async (object, name, flags) => (await import("./explain.ts")).explain(object, name, flags, { out, err }),
  drain: async (nodes, flags) => (await import("./drain.ts")).drain(nodes, flags, { out, err }),
  agent: async (flags) => (await import("./agent.ts")).agent(flags, { out, err }),
  dump: async (flags) => (await import("./dump.ts")).dump(flags, err),
});

// Once the output is through, nothing that still lingers, such as a name lookup, may keep an ended process alive.
await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write("", done))));
process.exit(exitCode);
