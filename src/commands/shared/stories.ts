// Findings grouped by cause, as `doctor` and `explain` both show them.

import { sentenceAndCommand } from "../../core/findings/address.ts";
import type { Finding } from "../../core/findings/finding.ts";
import { count, someOf, spanOf } from "../../core/findings/text.ts";
import type { Report, ReportedFinding, Step } from "../../snapshot/checks/report.ts";
import { groupBy } from "../../util/collections.ts";
import { type Screen, Section } from "../../util/screen.ts";

const MOST_VOLUMES = 8;

/** Findings with one cause. */
export interface Story {
  readonly first: ReportedFinding;
  readonly findings: readonly ReportedFinding[];
}

export function storiesOf({ findings }: Report): readonly Story[] {
  return [...groupBy(findings, ({ story }) => story).values()].map((alike) => ({ first: alike[0], findings: alike }));
}

/** The first finding's steps, each with the commands that the others have for the same step. */
export function stepsOf(findings: readonly ReportedFinding[]): readonly Step[] {
  const [first] = findings;
  return (first?.steps ?? []).map(({ text, commands: own }) => {
    const lists = findings.map(({ steps }) => steps.find((one) => one.text === text)?.commands ?? []);
    // A command that closes the step for every volume, such as an uncordon, has to stay last.
    const last =
      own.length > 1 && lists.every((list) => list.length === 0 || list.at(-1) === own.at(-1)) ? own.slice(-1) : [];
    return { text, commands: [...new Set(lists.flat().filter((command) => command !== last[0])), ...last] };
  });
}

type Named = Pick<ReportedFinding, "volume" | "claim"> & Partial<Pick<ReportedFinding, "code" | "pods">>;

/** With a pod, and with neither claim nor disk, these are most often about a volume in the pod's own spec. */
const OF_MOUNTS: readonly (ReportedFinding["code"] | undefined)[] = ["stuck-mount", "stuck-unmount", "driver-missing"];

function diskOf({ volume }: Named): string {
  return volume.replace(/^kubernetes\.io\/csi\/[^^]*\^/, "");
}

export function volumeOf(finding: Named): string {
  const disk = diskOf(finding);
  const unnamed = finding.pods?.length && OF_MOUNTS.includes(finding.code) ? "one of the pod's volumes" : "not known";
  return finding.claim && disk ? `${finding.claim} (${disk})` : finding.claim || disk || unnamed;
}

export function ageOf({ since }: ReportedFinding, { now }: Report): string | undefined {
  return since === null ? undefined : spanOf(Date.parse(now) - Date.parse(since));
}

/** The first line of every report. */
export function originOf({ cluster: { context, server }, now }: Pick<Report, "cluster" | "now">): string {
  if (server !== null) return `Cluster ${context === null ? server : `${context} (${server})`} at ${now}`;
  if (context !== null) return `Dump of cluster ${context} at ${now}`;
  return `Dump at ${now}. It names no cluster: commands use your context.`;
}

export function headlineOf(report: Report): string {
  const { verdict, findings, volumes } = report;
  const settling = volumes.settling > 0 ? `, ${volumes.settling} in a change too recent to judge` : "";
  const checked = `${count(volumes.checked, "volume")} checked${settling}`;
  if (verdict === "healthy") return `No volume is stuck (${checked}).`;
  if (verdict === "unknown") return "Cannot tell: nothing that was read is stuck, but too much was not read.";
  const pods = new Set(findings.flatMap((finding) => finding.pods)).size;
  const causes = count(findings.at(-1)?.story ?? 0, "cause");
  const affected = pods === 0 ? "no pod affected" : `${count(pods, "pod")} affected`;
  return `${count(findings.length, "stuck volume")}, ${causes}, ${affected} (${checked}).`;
}

export function placedVolumeOf(finding: Named & Pick<ReportedFinding, "node" | "pods">): string {
  const { node, pods } = finding;
  return `${volumeOf(finding)}${node && ` on ${node}`}${pods.length > 0 ? `, needed by ${someOf(pods, 2)}` : ""}`;
}

export function describeVolume(finding: ReportedFinding, report: Report, withNode: boolean): string {
  const age = ageOf(finding, report);
  return `${placedVolumeOf(withNode ? finding : { ...finding, node: "" })}${age ? `, for ${age}` : ""}`;
}

/** The code, with its severity and any other `marks`, and under it the summary. */
export function printTitle(screen: Screen, { code, severity, summary }: Finding, marks: readonly string[] = []): void {
  const style = severity === "critical" ? "red" : "yellow";
  screen.line(screen.paint(code, style), " ", screen.paint(`(${[severity, ...marks].join(", ")})`, "dim"));
  screen.text(summary, "bold");
  screen.line();
}

export function printStory(screen: Screen, { first, findings }: Story, report: Report): void {
  const shown = findings.slice(0, MOST_VOLUMES);
  const marks = first.suspected ? ["suspected"] : [];
  if (findings.length > 1) marks.push(count(findings.length, "volume"));
  printTitle(screen, first, marks);
  if (findings.length === 1) {
    const age = ageOf(first, report);
    new Section(screen, "Volume").text(volumeOf(first));
    if (first.pods.length > 0) new Section(screen, "Pods").text(someOf(first.pods, MOST_VOLUMES));
    if (age) new Section(screen, "Since").text(`${first.since} (${age})`);
  } else {
    const volumes = new Section(screen, "Volumes");
    const withNode = findings.some(({ node }) => node !== first.node);
    for (const finding of shown) volumes.text(describeVolume(finding, report, withNode), "- ");
    const rest = findings.length - shown.length;
    if (rest > 0) volumes.text(`and ${rest} more; -o json lists them all, each with its commands`, "  ", "dim");
  }
  const evidence = new Section(screen, "Evidence");
  if (findings.length > 1) evidence.text("For the first of them:");
  for (const line of first.evidence) evidence.text(line, "- ");
  if (first.consequences.length > 0)
    evidence.text(`as a result it also looks like ${first.consequences.join(", ")}`, "- ");
  new Section(screen, "Next").text(first.next);
  const remedy = new Section(screen, "Do", "green");
  const steps = stepsOf(shown);
  for (const [at, { text, commands }] of steps.entries()) {
    const [sentence, own] = sentenceAndCommand(text);
    remedy.text(sentence, steps.length > 1 ? `${at + 1}. ` : "");
    for (const command of own === undefined ? commands : [own, ...commands]) remedy.command(command);
  }
  new Section(screen, "Avoid", "yellow").text(first.unsafe);
  new Section(screen, "Runbook").text(first.runbook, "", "dim");
}

export function printUnchecked(screen: Screen, { unchecked }: Report): void {
  if (unchecked.length === 0) return;
  screen.heading("Not checked", "yellow");
  for (const [sentence, command] of unchecked.map(sentenceAndCommand)) {
    screen.paragraph("  - ", "    ", sentence);
    if (command !== undefined) screen.command("      ", command);
  }
}
