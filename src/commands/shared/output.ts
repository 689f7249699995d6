// Where a command prints, and the forms of output that several commands share.

import type { Log } from "../../util/log.ts";
import { escapeControls } from "../../util/text.ts";

export interface Io {
  readonly env: NodeJS.ProcessEnv;
  out(text: string): void;
  err(text: string): void;
}

type Tell = (line: string) => void;

/** Prints a warning, an error or a note of progress. */
export function say({ err }: Io, line: string): void {
  err(`mooring: ${escapeControls(line)}\n`);
}

/** JSON leaves some of a terminal's control characters as they are, so each line is escaped once more. */
export function toJson(value: unknown, indent: number, margin = ""): string {
  return JSON.stringify(value, undefined, indent).split("\n").map(escapeControls).join(`\n${margin}`);
}

export function withoutRepeats(tell: Tell): Tell {
  const told = new Set<string>();
  return (line) => {
    if (told.has(line)) return;
    told.add(line);
    tell(line);
  };
}

/** A log for a command that a person watches: warnings and errors become plain lines, and the rest is dropped. */
export function warningsTo(tell: Tell): Log {
  const warn: Log["warn"] = ({ error }, message) => tell(typeof error === "string" ? `${message}: ${error}` : message);
  return { debug: () => {}, info: () => {}, warn, error: warn };
}
