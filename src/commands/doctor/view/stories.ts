// What the terminal and the page both say, before either lays it out.
import type { Report, ReportedFinding, Step } from "../../../snapshot/checks/report.ts";
import { count, spanOf } from "../../../snapshot/words/advice.ts";

/** Findings with one cause. */
export interface Story {
  readonly first: ReportedFinding;
  readonly findings: readonly ReportedFinding[];
}

export function storiesOf({ findings }: Report): readonly Story[] {
  const stories = new Map<number, { first: ReportedFinding; findings: ReportedFinding[] }>();
  for (const finding of findings) {
    const story = stories.get(finding.story) ?? { first: finding, findings: [] };
    story.findings.push(finding);
    stories.set(finding.story, story);
  }
  return [...stories.values()];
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

export function diskOf({ volume }: ReportedFinding): string {
  return volume.replace(/^kubernetes\.io\/csi\/[^^]*\^/, "");
}

export function volumeOf(finding: ReportedFinding): string {
  const disk = diskOf(finding);
  return finding.claim && disk ? `${finding.claim} (${disk})` : finding.claim || disk || "not known";
}

export function ageOf({ since }: ReportedFinding, { now }: Report): string | undefined {
  return since === null ? undefined : spanOf(Date.parse(now) - Date.parse(since));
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
