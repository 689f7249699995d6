// `mooring drain`. It chooses a display, and then:
//   connect.ts     reaches the cluster, for the library too
//   drain.ts       cordons the nodes, and drains each
//   node-drain.ts  is the loop for one node, over the pods and volumes in state.ts. It uses
//     watch/  what the cluster and the provider show
//     plan/   which pods go, in which groups, and what stands in the way
//     evict/  asks pods to go, at a pace
//     wait/   follows volumes off the node, and pods to their replacements

import { createLogUpdate } from "log-update";
import { screenOf } from "../../util/screen.ts";
import { escapeControls } from "../../util/text.ts";
import { UsageError } from "../../util/usage-error.ts";
import { Exit } from "../shared/exit.ts";
import { providerSettings } from "../shared/flags.ts";
import { type Io, toJson } from "../shared/output.ts";
import type { DrainOptions } from "./api.ts";
import { DrainError, type DrainEvent, type DrainResult } from "./api.ts";
import { drainCluster, hasSucceeded } from "./connect.ts";
import type { DrainFlags } from "./flags.ts";
import { DrainBoard, downtimeTable } from "./view/board.ts";
import { closingLines, type Line, linesOf } from "./view/lines.ts";

interface Display {
  event(event: DrainEvent): void;
  /** Undefined when the drain could not begin. */
  end(result: DrainResult | undefined): void;
}

const SIGNALS = ["SIGINT", "SIGTERM"] as const;
const FRAME_MS = 100;

export async function drain(flags: DrainFlags, io: Io, nodes: readonly string[]): Promise<number> {
  const settings = providerSettings(flags);
  const options = { ...flags, nodes };
  const isTerminal = process.stdout.isTTY && process.stderr.isTTY && process.env.TERM !== "dumb";
  const display = flags.output === "json" ? asJson(io) : (isTerminal ? onTerminal : asLines)(options, io);
  const interruption = new AbortController();
  // A second signal finds no listener, and ends the process at once.
  const interrupt = (): void => {
    for (const signal of SIGNALS) process.off(signal, interrupt);
    interruption.abort();
  };
  for (const signal of SIGNALS) process.on(signal, interrupt);
  let result: DrainResult | undefined;
  try {
    result = await drainCluster({ ...options, signal: interruption.signal, onEvent: display.event }, settings);
    return hasSucceeded(result) ? Exit.ok : Exit.failed;
  } catch (error) {
    throw error instanceof DrainError ? new UsageError(error.message) : error;
  } finally {
    display.end(result);
  }
}

function print(lines: readonly Line[], io: Io): void {
  for (const { to, text } of lines) io[to](`${escapeControls(text)}\n`);
}

function asJson({ out }: Io): Display {
  return { event: (event) => out(`${toJson(event, 0)}\n`), end: () => undefined };
}

function asLines(options: DrainOptions, io: Io): Display {
  return {
    event: (event) => print(linesOf(event, options), io),
    end: (result) => print(result ? closingLines(result) : [], io),
  };
}

function onTerminal(options: DrainOptions, io: Io): Display {
  const board = new DrainBoard();
  // Hiding the cursor would install signal handlers of the library's own.
  const redraw = createLogUpdate(process.stderr, { showCursor: true });
  const draw = (): void => {
    const frame = board.render(
      screenOf(process.stderr, process.env),
      (process.stderr.rows || 24) - 2,
      performance.now(),
    );
    if (frame === "") redraw.clear();
    else redraw(frame);
  };
  const frames = setInterval(draw, FRAME_MS);
  return {
    event(event): void {
      board.note(event, performance.now());
      const lines = event.type === "volume" ? [] : linesOf(event, options);
      if (lines.length > 0) redraw.clear();
      print(lines, io);
      draw();
    },
    end(result): void {
      clearInterval(frames);
      redraw.clear();
      const table = result && downtimeTable(result);
      if (table) io.out(`\n${table}`);
      print(result ? closingLines(result) : [], io);
    },
  };
}
