// The report on a terminal.
import { stripVTControlCharacters } from "node:util";
import { count } from "../../../core/findings/text.ts";
import type { Report } from "../../../snapshot/checks/report.ts";
import { Screen, type ScreenOptions, screenOf } from "../../../util/screen.ts";
import {
  describeVolume,
  headlineOf,
  originOf,
  printStory,
  printUnchecked,
  type Story,
  storiesOf,
} from "../../shared/stories.ts";

const MOST_STORIES = 20;
const EXAMPLES_OF_A_CODE = 2;

/** The first few of each code, so that an outage of many nodes hides no other kind of trouble. */
function examplesOf(stories: readonly Story[]): ReadonlySet<Story> {
  const codes = [...new Set(stories.map(({ first }) => first.code))];
  return new Set(
    codes.flatMap((code) => stories.filter(({ first }) => first.code === code).slice(0, EXAMPLES_OF_A_CODE)),
  );
}

function printBriefly(screen: Screen, stories: readonly Story[], report: Report): void {
  screen.line();
  screen.text(
    `${count(stories.length, "more cause")} like those. Narrow the view with -n, or see all with -o json.`,
    "bold",
  );
  for (const { first, findings } of stories.slice(0, MOST_STORIES)) {
    const what = findings.length > 1 ? count(findings.length, "volume") : describeVolume(first, report, false);
    screen.paragraph("  - ", "    ", `${first.code}${first.node && ` on ${first.node}`}: ${what}`);
  }
  if (stories.length > MOST_STORIES) screen.line(screen.paint(`    and ${stories.length - MOST_STORIES} more`, "dim"));
}

export function reportAsText(report: Report, options: ScreenOptions): string {
  const screen = new Screen(options);
  const headline = headlineOf(report);
  screen.text(originOf(report), "dim");
  screen.text(headline, report.verdict === "healthy" ? "green" : "bold");
  const stories = storiesOf(report);
  const chosen = stories.length <= MOST_STORIES ? new Set(stories) : examplesOf(stories);
  for (const story of stories.filter((one) => chosen.has(one))) {
    screen.line();
    printStory(screen, story, report);
  }
  const rest = stories.filter((one) => !chosen.has(one));
  if (rest.length > 0) printBriefly(screen, rest, report);
  printUnchecked(screen, report);
  return screen.toString();
}

/** A view that is redrawn cannot be scrolled, so one that is too tall gives way to a line for each cause. */
export function fitToWindow(
  full: string,
  report: Report,
  window: { isTTY?: boolean; columns?: number; rows?: number },
  env: NodeJS.ProcessEnv,
): string {
  const rows = (window.rows || Number.POSITIVE_INFINITY) - 1;
  const rowsOf = (line: string): number =>
    Math.ceil(stripVTControlCharacters(line).length / (window.columns || 80)) || 1;
  if (full.split("\n").reduce((sum, line) => sum + rowsOf(line), 0) <= rows) return full;
  const screen = new Screen(screenOf(window, env));
  screen.text(`${originOf(report)}; run without --watch for evidence and remedies`, "dim");
  screen.text(headlineOf(report), "bold");
  for (const { first, findings } of storiesOf(report).slice(0, rows)) {
    const rest = findings.length > 1 ? `, and ${count(findings.length - 1, "more volume")}` : "";
    screen.line();
    screen.text(`${first.code}: ${first.summary}`, first.severity === "critical" ? "red" : "yellow");
    screen.paragraph("  ", "  ", describeVolume(first, report, false) + rest);
  }
  printUnchecked(screen, report);
  return `${screen.toString().split("\n").slice(0, rows).join("\n").trimEnd()}\n`;
}
