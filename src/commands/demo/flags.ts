import { Argument } from "commander";
import type { Usage } from "../shared/usage.ts";

export const DEMO = {
  name: "demo",
  description: "play incidents on a simulated cluster; needs nothing",
  arguments: [new Argument("[incident]", "the one to play; all unless given")],
  flags: {},
  notes: `
Examples:
  mooring demo
  mooring demo late-attach`,
} satisfies Usage;
