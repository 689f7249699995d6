import { Screen, type ScreenOptions, Section } from "../../util/screen.ts";
import { printTitle } from "../shared/stories.ts";
import type { NodeReport } from "./once.ts";

export function nodeReportAsText(report: NodeReport, options: ScreenOptions): string {
  const screen = new Screen(options);
  for (const { description, error } of report.repairs) {
    if (error) screen.line(screen.paint(`Could not ${description}: ${error}`, "red"));
    else screen.line(screen.paint(`Done: ${description}`, "green"));
  }
  if (report.repairs.length > 0) screen.line();
  for (const finding of report.findings) {
    const { volume, pods, evidence, remedy } = finding;
    printTitle(screen, finding);
    if (volume) new Section(screen, "Volume").text(volume);
    if (pods.length > 0) new Section(screen, "Pods").text(pods.join(", "));
    const section = new Section(screen, "Evidence");
    for (const line of evidence) section.text(line, "- ");
    // It may end in a command, which must stay on one line.
    screen.line("  ", screen.paint("Do", "green"), "        ", screen.paint(remedy, undefined));
    screen.line();
  }
  for (const line of report.unchecked) screen.text(`Not checked: ${line}`, "yellow");
  if (report.verdict === "healthy") screen.text(`No mount on ${report.node} is stuck.`, "green");
  return screen.toString();
}
