// The log of the commands that keep running: one JSON object a line.

import { pino } from "pino";
import type { Log } from "../../util/log.ts";
import { escapeControls } from "../../util/text.ts";

const DEBUG_VERBOSITY = 4;

export function createLog(verbosity: number, write: (text: string) => void): Log {
  return pino(
    {
      level: verbosity >= DEBUG_VERBOSITY ? "debug" : "info",
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
    },
    // JSON leaves DEL, the C1 controls and the marks that reverse text as they are.
    { write: (line) => write(`${escapeControls(line.trimEnd())}\n`) },
  );
}

/** Gathers the lines of one turn of the event loop into one write, since each write wakes the log's reader. */
export function inBatches(write: (text: string) => void): { write(text: string): void; flush(): void } {
  let pending = "";
  const flush = (): void => {
    const text = pending;
    pending = "";
    if (text !== "") write(text);
  };
  return {
    write(text): void {
      // Not setImmediate, which a request could overtake: an action is logged before it leaves.
      if (pending === "") process.nextTick(flush);
      pending += text;
    },
    flush,
  };
}
