import { spanOf, timeOf } from "../../core/findings/text.ts";
import { Screen, type ScreenOptions } from "../../util/screen.ts";
import { originOf, printStory, printUnchecked, storiesOf } from "../shared/stories.ts";
import type { Explanation } from "./explanation.ts";
import type { Life } from "./steps.ts";
import { type Moment, NODE_EVENTS_NAMESPACE } from "./timeline.ts";
import type { Branch } from "./tree.ts";

const MOST_MOMENTS = 30;
const STEP_STYLES = { done: undefined, waiting: "yellow", stuck: "red", idle: "dim" } as const;
const NO_ACTIONS = "No repair or forced release is in the Events, which a cluster keeps for an hour by default.";
const UNREAD_ACTIONS = `Not all is known: the Events of namespace ${NODE_EVENTS_NAMESPACE}, which has those of Nodes, were not read.`;

function printBranch(screen: Screen, branch: Branch, lead: string, indent: string): void {
  const { name, notes, state, code, children } = branch;
  const style = state === "broken" ? "red" : state === "waiting" ? "yellow" : "bold";
  const marker = state === "broken" ? `  <-- ${code}` : "";
  const note = notes.join("; ");
  const fits = note !== "" && indent.length + `${name}  ${note}${marker}`.length <= screen.width;
  const beside = screen.paint(fits ? `  ${note}` : "", undefined);
  const margin = `${indent}${children.length > 0 ? "\u2502" : " "} `;
  if (indent.length + name.length + marker.length <= screen.width) {
    screen.line(screen.paint(lead, "dim"), screen.paint(name, style), beside, screen.paint(marker, "red"));
  } else {
    screen.paragraph(screen.paint(lead, "dim"), margin, name, style);
    if (marker !== "") screen.paragraph(margin, margin, marker.trim(), "red");
  }
  if (!fits && note !== "") screen.paragraph(margin, margin, note);
  for (const [at, child] of children.entries()) {
    const isLast = at === children.length - 1;
    printBranch(
      screen,
      child,
      indent + (isLast ? "\u2514\u2500 " : "\u251c\u2500 "),
      indent + (isLast ? "   " : "\u2502  "),
    );
  }
}

function printLife(screen: Screen, { of, steps }: Life): void {
  screen.line();
  screen.text(`Steps of ${of}`, "bold");
  for (const { name, state, note, code } of steps) {
    const lead = `  ${name.padEnd(10)}`;
    const words = state === "idle" ? note : [code ?? state, note].filter(Boolean).join(": ");
    screen.paragraph(lead, " ".repeat(lead.length), words, STEP_STYLES[state]);
  }
}

function printMoments(screen: Screen, title: string, moments: readonly Moment[], nowMs: number): void {
  screen.heading(title);
  const earlier = moments.length - MOST_MOMENTS;
  if (earlier > 0) screen.line(screen.paint(`  (${earlier} earlier)`, "dim"));
  for (const { atMs, what } of moments.slice(-MOST_MOMENTS)) {
    const age = atMs > nowMs ? `in ${spanOf(atMs - nowMs)}` : `${spanOf(nowMs - atMs)} ago`;
    const when = `  ${screen.width >= 80 ? `${timeOf(atMs).slice(11)} ` : ""}${age.padStart(10)}  `;
    screen.paragraph(screen.paint(when, "dim"), " ".repeat(when.length), what);
  }
}

export function explanationAsText(explanation: Explanation, options: ScreenOptions): string {
  const { roots, lives, timeline, actions, report, nextSteps } = explanation;
  const screen = new Screen(options);
  screen.text(originOf(report), "dim");
  screen.line();
  for (const root of roots) printBranch(screen, root, "", "");
  for (const life of lives) printLife(screen, life);
  const nowMs = Date.parse(report.now);
  if (timeline.length > 0) printMoments(screen, "Timeline", timeline, nowMs);
  printMoments(screen, "What mooring did", actions.taken, nowMs);
  if (!actions.areAllRead) screen.paragraph("  ", "  ", UNREAD_ACTIONS, "yellow");
  else if (actions.taken.length === 0) screen.paragraph("  ", "  ", NO_ACTIONS, "dim");
  if (nextSteps.length > 0) {
    screen.heading("Next");
    for (const line of nextSteps) screen.paragraph("  ", "  ", line);
  }
  for (const story of storiesOf(report)) {
    screen.line();
    printStory(screen, story, report);
  }
  printUnchecked(screen, report);
  return screen.toString();
}
