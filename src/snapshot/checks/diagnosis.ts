import type { Snapshot } from "../snapshot.ts";
import { type Advice, step, timeOf } from "../words/advice.ts";
import { ADVISERS } from "../words/advisers.ts";
import { FULL_DUMP } from "../words/commands.ts";
import { evidenceOf } from "../words/evidence.ts";
import { gapsOf } from "../words/gaps.ts";
import { keyOf, rankOf } from "./case.ts";
import { type Chain, chainOf } from "./chain.ts";
import type { DatedCase, Examination } from "./examine.ts";
import type { Report, ReportedFinding, Step } from "./report.ts";

/** A report, and what its views need beyond it. */
export interface Diagnosis {
  readonly report: Report;
  chain(finding: ReportedFinding): Chain;
}

/** One error text for many volumes differs only in its IDs. */
function storyKey({ code, suspected, error }: DatedCase, { summary, steps }: Advice): string {
  const gist = code === "stuck-attach" ? (error ?? "").replace(/"[^"]*"|[\w-]*\d[\w-]*/g, "#") : "";
  return `${code} ${suspected} ${summary} ${gist} ${steps.map(({ text }) => text).join(" ")}`;
}

function stepsOf(found: DatedCase, { steps }: Advice): readonly Step[] {
  const restsOnMessage =
    found.suspected && !found.placement && found.error !== undefined && found.code !== "multi-attach";
  const settle = step("Only a message shows this. To be sure, run doctor on all of these:", `${FULL_DUMP} > dump.yaml`);
  // A step that was to end in a command for a known cloud ends as a sentence for any other.
  const close = (one: Step): Step => (one.commands.length > 0 ? one : step(one.text.replace(/:$/, ".")));
  return [...(restsOnMessage ? [settle] : []), ...steps].map(close);
}

export function findingOf(found: DatedCase, snapshot: Snapshot, story: number): ReportedFinding {
  const advice = ADVISERS[found.code](found, snapshot);
  const steps = stepsOf(found, advice);
  return {
    code: found.code,
    severity: found.pods.length > 0 ? "critical" : "warning",
    suspected: found.suspected,
    summary: advice.summary,
    volume: found.volume?.uniqueName ?? "",
    claim: found.claim,
    node: found.nodeName,
    pods: found.pods.map(({ key }) => key),
    since: found.sinceMs === undefined ? null : timeOf(found.sinceMs),
    evidence: evidenceOf(found, advice.evidence ?? [], snapshot),
    consequences: found.consequences,
    next: advice.next,
    remedy: steps.flatMap(({ text, commands }) => [text, ...commands.map((command) => `  ${command}`)]).join("\n"),
    steps,
    unsafe: advice.unsafe,
    runbook: `docs/runbook.md#${found.code}`,
    story,
  };
}

/** `cases` are those of the examination that are to be reported. The rest count as settling. */
export function diagnosisOf(
  examination: Examination,
  namespace: string | undefined,
  cases: readonly DatedCase[] = examination.cases,
): Diagnosis {
  const { snapshot } = examination.surveyor;
  const ordered = cases
    .map((found) => ({ found, key: keyOf(found) }))
    .sort(
      (one, other) =>
        rankOf(one.found.code) - rankOf(other.found.code) ||
        Number(other.found.pods.length > 0) - Number(one.found.pods.length > 0) ||
        (one.key < other.key ? -1 : 1),
    );
  const stories = new Map<string, DatedCase[]>();
  for (const { found } of ordered) {
    const key = storyKey(found, ADVISERS[found.code](found, snapshot));
    const story = stories.get(key) ?? [];
    story.push(found);
    stories.set(key, story);
  }
  const sources = new Map<ReportedFinding, DatedCase>();
  for (const [at, story] of [...stories.values()].entries()) {
    for (const found of story) sources.set(findingOf(found, snapshot, at + 1), found);
  }
  const gaps = gapsOf(examination, namespace);
  const settling = examination.young.length + examination.cases.length - cases.length;
  return {
    report: {
      formatVersion: 1,
      verdict: sources.size > 0 ? "stuck" : gaps.areSerious ? "unknown" : "healthy",
      now: timeOf(snapshot.nowMs),
      volumes: { checked: examination.checked, settling },
      unchecked: gaps.lines,
      findings: [...sources.keys()],
    },
    chain(finding) {
      const found = sources.get(finding);
      if (!found) throw new Error("the finding is not one of this report's");
      return chainOf(found, snapshot);
    },
  };
}
