// Words the problems that an examination found, and groups those with one cause into a story.

import { addressedSentence, addressedStep } from "../../core/findings/address.ts";
import { wordsOf } from "../../core/findings/catalogue.ts";
import { FULL_DUMP } from "../../core/findings/commands.ts";
import { evidenceOf } from "../../core/findings/evidence.ts";
import { severityOf } from "../../core/findings/finding.ts";
import { keyOf, rankOf } from "../../core/findings/lead.ts";
import { timeOf } from "../../core/findings/text.ts";
import { step } from "../../core/findings/words.ts";
import { groupBy } from "../../util/collections.ts";
import type { Snapshot } from "../snapshot.ts";
import { type Chain, chainOf } from "./chain.ts";
import type { DatedProblem, Examination } from "./examine.ts";
import { gapsOf } from "./gaps.ts";
import type { Report, ReportedFinding } from "./report.ts";

/** A report, and what its views need beyond it. */
export interface Diagnosis {
  readonly report: Report;
  chain(finding: ReportedFinding): Chain;
}

/** One error text for many volumes differs only in its IDs. */
function storyKey(found: DatedProblem): string {
  const { code, suspected = false, error } = found;
  const { summary, steps } = wordsOf(code, found);
  const gist = code === "stuck-attach" || found.cause ? (error ?? "").replace(/"[^"]*"|[\w-]*\d[\w-]*/g, "#") : "";
  return `${code} ${suspected} ${summary} ${gist} ${steps.map(({ text }) => text).join(" ")}`;
}

export function findingOf(found: DatedProblem, { objects, address }: Snapshot, story: number): ReportedFinding {
  const words = wordsOf(found.code, found);
  const restsOnMessage =
    found.suspected &&
    !found.placement &&
    !found.cause?.steps &&
    found.error !== undefined &&
    found.code !== "multi-attach";
  const confirm = step(
    "Only a message shows this. To be sure, run doctor on all of these:",
    `${FULL_DUMP} > dump.yaml`,
  );
  const steps = [...(restsOnMessage ? [confirm] : []), ...words.steps].map(({ text, commands }) =>
    addressedStep({ text, commands }, address),
  );
  const isIgnored = found.pv?.ignored || objects.attachments.get(found.placement?.attachment?.key ?? "")?.ignored;
  return {
    code: found.code,
    severity: severityOf(found.pods),
    suspected: found.suspected === true,
    summary: words.summary,
    volume: found.volume?.uniqueName ?? "",
    claim: found.claim,
    node: found.nodeName,
    pods: found.pods.map(({ key }) => key),
    since: found.sinceMs === undefined ? null : timeOf(found.sinceMs),
    evidence: [
      ...evidenceOf(found, words.evidence),
      ...(isIgnored ? ["it is annotated mooring/ignore, so mooring will not repair it"] : []),
      ...(found.sinceMs === undefined ? ["no timestamp shows how long this has lasted"] : []),
    ],
    consequences: found.consequences ?? [],
    next: words.next,
    remedy: steps.flatMap(({ text, commands }) => [text, ...commands.map((command) => `  ${command}`)]).join("\n"),
    steps,
    unsafe: words.unsafe,
    runbook: `docs/runbook.md#${found.code}`,
    story,
  };
}

/** `problems` are those of the examination that are to be reported. The rest count as settling. */
export function diagnosisOf(
  examination: Examination,
  problems: readonly DatedProblem[] = examination.problems,
): Diagnosis {
  const { snapshot } = examination.lookup;
  const ordered = problems
    .map((found) => ({ found, key: keyOf(found) }))
    .sort(
      (one, other) =>
        rankOf(one.found.code) - rankOf(other.found.code) ||
        Number(other.found.pods.length > 0) - Number(one.found.pods.length > 0) ||
        (one.key < other.key ? -1 : 1),
    );
  const stories = groupBy(ordered, ({ found }) => storyKey(found));
  const sources = new Map<ReportedFinding, DatedProblem>();
  for (const [at, story] of [...stories.values()].entries()) {
    for (const { found } of story) sources.set(findingOf(found, snapshot, at + 1), found);
  }
  const gaps = gapsOf(examination);
  const settling = examination.young.length + examination.problems.length - problems.length;
  return {
    report: {
      formatVersion: 1,
      verdict: sources.size > 0 ? "stuck" : gaps.areSerious ? "unknown" : "healthy",
      cluster: { context: snapshot.address.context ?? null, server: snapshot.address.server ?? null },
      now: timeOf(snapshot.nowMs),
      volumes: { checked: examination.checked, settling },
      unchecked: gaps.lines.map((line) => addressedSentence(line, snapshot.address)),
      findings: [...sources.keys()],
    },
    chain(finding) {
      const found = sources.get(finding);
      if (!found) throw new Error("the finding is not one of this report's");
      return chainOf(found, snapshot);
    },
  };
}
