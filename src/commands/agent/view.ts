import { Screen, type ScreenOptions } from "../../util/screen.ts";
import { Section } from "../../util/section.ts";
import type { NodeReport } from "./once.ts";

export function nodeReportAsText(report: NodeReport, options: ScreenOptions): string {
  const screen = new Screen(options);
  for (const { description, error } of report.repairs) {
    screen.line(
      screen.paint(error ? `Could not ${description}: ${error}` : `Done: ${description}`, error ? "red" : "green"),
    );
  }
  if (report.repairs.length > 0) screen.line();
  for (const { code, severity, summary, volume, pods, evidence, remedy } of report.findings) {
    screen.line(
      screen.paint(code, severity === "critical" ? "red" : "yellow"),
      " ",
      screen.paint(`(${severity})`, "dim"),
    );
    screen.paragraph("", "", summary, "bold");
    screen.line();
    if (volume) new Section(screen, "Volume").text(volume);
    if (pods.length > 0) new Section(screen, "Pods").text(pods.join(", "));
    const section = new Section(screen, "Evidence");
    for (const line of evidence) section.text(line, "- ");
    // It may end in a command, which must stay on one line.
    screen.line("  ", screen.paint("Do", "green"), "        ", screen.paint(remedy, undefined));
    screen.line();
  }
  for (const line of report.unchecked) screen.paragraph("", "", `Not checked: ${line}`, "yellow");
  if (report.verdict === "healthy") screen.paragraph("", "", `No mount on ${report.node} is stuck.`, "green");
  return screen.toString();
}
