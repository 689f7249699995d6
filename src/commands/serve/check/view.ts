import type { Verdict } from "../../../core/attachment/forecast.ts";
import { count, someOf } from "../../../core/findings/text.ts";
import { Screen, type ScreenOptions, type Style } from "../../../util/screen.ts";
import type { CheckReport, NodeReport, Warning } from "./report.ts";
import { merged, warning } from "./warnings.ts";

const MOST_NODES = 50;
const MOST_CAUSES = 20;

const ANSWERS: Readonly<Record<Verdict, readonly [string, Style]>> = {
  covered: ["yes", "green"],
  uncovered: ["no", "red"],
  unknown: ["cannot tell", "yellow"],
  excluded: ["left out", "dim"],
};

export function reportAsText(report: CheckReport, options: ScreenOptions): string {
  const screen = new Screen(options);
  screen.text(headlineOf(report), report.verdict === "covered" ? "green" : "bold");
  if (report.nodes.length > 0) printNodes(screen, report.nodes);
  const gaps = report.nodes.flatMap(({ name, volumes }) =>
    volumes.flatMap(({ gaps }) => gaps.map(({ code, text }) => warning(code, text, name))),
  );
  printCauses(screen, "Missing", merged(gaps));
  printCauses(screen, "Warnings", report.warnings);
  return screen.toString();
}

function headlineOf({ nodes, mode, provider }: CheckReport): string {
  const those = (verdict: Verdict): number => nodes.filter((node) => node.verdict === verdict).length;
  const total = nodes.length - those("excluded");
  const setup = `(${mode}, ${provider ?? "no provider"})`;
  if (nodes.length === 0) return `No node has a volume that would need to move ${setup}.`;
  if (total === 0) return `Every volume is left out by --node-selector, --drivers or mooring/ignore ${setup}.`;
  const unsure = those("unknown") > 0 ? ` Cannot tell for ${those("unknown")}.` : "";
  return `The volumes of ${those("covered")} of ${count(total, "node")} would move if the machine died now ${setup}.${unsure}`;
}

function basisOf({ verdict, volumes, machine }: NodeReport): string {
  const codes = volumes.flatMap(({ gaps }) => gaps.map(({ code }) => code));
  const grounds = volumes.flatMap(({ ground }) => ground ?? []);
  const words = [...new Set(verdict === "covered" ? grounds : codes)].join(", ");
  return verdict === "covered" && machine ? `${words} (${machine.id} is ${machine.power})` : words;
}

function volumesOf({ volumes }: NodeReport): string {
  const excluded = volumes.filter(({ verdict }) => verdict === "excluded").length;
  return excluded > 0 && excluded < volumes.length
    ? `${volumes.length - excluded} (${excluded} left out)`
    : `${volumes.length}`;
}

function printNodes(screen: Screen, nodes: readonly NodeReport[]): void {
  const rows = [
    { cells: ["NODE", "VOLUMES", "WOULD MOVE", "GROUND, OR WHAT IS MISSING"], style: undefined },
    ...nodes.slice(0, MOST_NODES).map((node) => {
      const [answer, style] = ANSWERS[node.verdict];
      return { cells: [node.name, volumesOf(node), answer, basisOf(node)], style };
    }),
  ];
  const widthOf = (column: number): number => Math.max(...rows.map(({ cells }) => cells[column]?.length ?? 0)) + 2;
  screen.line();
  for (const { cells, style } of rows)
    screen.line(...cells.map((cell, at) => screen.paint(cell.padEnd(widthOf(at)), at === 2 ? style : undefined)));
  printRest(screen, nodes.length - MOST_NODES);
}

function printCauses(screen: Screen, heading: string, causes: readonly Warning[]): void {
  if (causes.length === 0) return;
  screen.heading(heading);
  for (const { code, text, nodes } of causes.slice(0, MOST_CAUSES))
    screen.paragraph("  - ", "    ", `${code}${nodes.length > 0 ? ` on ${someOf(nodes)}` : ""}: ${text}`);
  printRest(screen, causes.length - MOST_CAUSES);
}

function printRest(screen: Screen, rest: number): void {
  if (rest > 0) screen.line(screen.paint(`and ${rest} more; see all with -o json`, "dim"));
}
