// Shows a drain as JSON events, as plain lines, or on a terminal with a board that is redrawn.

import { createLogUpdate } from "log-update";
import { screenOf } from "../../../util/screen.ts";
import { escapeControls } from "../../../util/text.ts";
import { type Io, toJson } from "../../shared/output.ts";
import type { DrainEvent, DrainOptions, DrainResult } from "../api.ts";
import { DrainBoard, downtimeTable } from "./board.ts";
import { closingLines, type Line, linesOf } from "./lines.ts";

interface Display {
  event(event: DrainEvent): void;
  /** Undefined when the drain could not begin. */
  end(result: DrainResult | undefined): void;
}

const FRAME_MS = 100;

export function openDisplay(output: "text" | "json", options: DrainOptions, io: Io): Display {
  if (output === "json") return { event: (event) => io.out(`${toJson(event, 0)}\n`), end: () => undefined };
  const isTerminal = process.stdout.isTTY && process.stderr.isTTY && io.env.TERM !== "dumb";
  return isTerminal ? onTerminal(options, io) : asLines(options, io);
}

function print(lines: readonly Line[], io: Io): void {
  for (const { to, text } of lines) io[to](`${escapeControls(text)}\n`);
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
    const height = (process.stderr.rows || 24) - 2;
    const frame = board.render(screenOf(process.stderr, io.env), height, performance.now());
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
