// The problems that a running guard, controller or attacher sees, and their words for logs and Events.

import type { Placement, Policy } from "../attachment/placement.ts";
import type { Step as PlannedStep } from "../attachment/steps.ts";
import type { PodFacts } from "../facts/objects.ts";
import type { VolumeFacts } from "../facts/placement-facts.ts";
import { addressedStep } from "./address.ts";
import { wordsOf } from "./catalogue.ts";
import { droppedWrite } from "./dropped-writes.ts";
import { AT_ONCE } from "./entry.ts";
import { evidenceOf } from "./evidence.ts";
import { type Finding, type FindingCode, severityOf } from "./finding.ts";
import type { Notice } from "./notices.ts";
import { abandonedAttach, type Problem, problemsOf } from "./problems.ts";
import { waitOf } from "./waits.ts";
import type { Step, Words } from "./words.ts";

/** With these, a summary and its remedy fit into an Event's 2,048 bytes. */
const MOST_ERROR = 500;
const MOST_STEPS = 900;

/** A problem that has been seen. It opens as a finding if it lasts for `quietMs`. */
export interface PendingFinding {
  readonly key: string;
  readonly code: FindingCode;
  readonly quietMs: number;
  /** When it began, where an object shows that. */
  readonly sinceMs: number | undefined;
  readonly pods: readonly PodFacts[];
  /** As `namespace/name`, or empty. */
  readonly claim: string;
  /** Where its Event goes if no pod waits. */
  readonly about?: Notice["about"] | undefined;
  /** Most pass in milliseconds, so their text is written only when asked for. */
  finding(): Finding;
}

export function pendingFindings(
  placements: readonly Placement[],
  facts: VolumeFacts,
  nextSteps: ReadonlyMap<string, PlannedStep>,
  policy: Policy,
): readonly PendingFinding[] {
  const all: PendingFinding[] = [];
  for (const placement of placements) {
    const { key, volume, nodeName, attachment } = placement;
    const { podsToRestart, hasAbandonedAttach } = placement.state;
    const problem = leadingProblem(placement, facts);
    const [dropped, words] = droppedWrite(placement, nextSteps.get(key)) ?? [];
    if (dropped)
      all.push({ ...pending(`${key} write`, dropped, policy), finding: () => findingOf(dropped, policy, words) });
    if (problem && problem.code !== dropped?.code)
      all.push(pending(key, problem, policy, attachment?.record.waiting?.sinceMs ?? attachment?.deletedMs));
    if (podsToRestart.length === 0 && !hasAbandonedAttach) continue;
    const subject = { volume, nodeName, claim: placement.source?.pv?.claimKey ?? attachment?.record.claim ?? "" };
    const pods = placement.pods.filter((pod) => podsToRestart.includes(pod.uid));
    if (pods.length > 0)
      all.push(pending(`${key} phantom`, { ...subject, code: "phantom-attachment", normalMs: AT_ONCE, pods }, policy));
    if (hasAbandonedAttach)
      all.push(pending(`${key} abandoned`, { ...abandonedAttach(nodeName, undefined), ...subject }, policy));
  }
  for (const { pv } of facts.pvs) {
    for (const node of pv.abandonedOn)
      all.push(pending(`${pv.key} ${node} abandoned`, abandonedAttach(node, pv), policy));
  }
  return all;
}

function leadingProblem(placement: Placement, facts: VolumeFacts): Problem | undefined {
  const wait = waitOf(placement);
  if (!wait && placement.policy.mode !== "guard") return undefined;
  const pvs = facts.pvs.map(({ pv }) => pv);
  // A mere suspicion about a volume that works is worth a line in doctor's report, but not an alert.
  return problemsOf(placement, wait, pvs).find(({ suspected }) => wait || !suspected);
}

export function pending(key: string, problem: Problem, policy: Policy, sinceMs?: number): PendingFinding {
  const { code, normalMs, pods, claim } = problem;
  return { key, code, quietMs: normalMs, sinceMs, pods, claim, finding: () => findingOf(problem, policy) };
}

function findingOf(problem: Problem, { address = {} }: Policy, words: Words = wordsOf(problem.code, problem)): Finding {
  const { code, pods, error, volume, pv, nodeName } = problem;
  const { summary, evidence, next, steps } = words;
  return {
    code,
    severity: severityOf(pods),
    summary: error ? `${summary} The error is: ${error.slice(0, MOST_ERROR)}` : summary,
    volume: volume?.uniqueName ?? pv?.key ?? "",
    node: nodeName,
    pods: [...new Set(pods.map(({ key }) => key))],
    evidence: evidenceOf(problem, evidence),
    remedy: `${next} ${inOneLine(steps.map((step) => addressedStep(step, address)))}`,
  };
}

/** No full stop follows a command, so that it can be copied. A line that is too long loses its first commands. */
export function inOneLine(all: readonly Step[]): string {
  const steps = all.filter(({ inBrief }) => inBrief !== "nothing");
  const withCommandsFrom = (first: number): string => {
    const parts = steps.map(({ text, commands, inBrief }, at) => {
      const number = steps.length > 1 ? `(${at + 1}) ` : "";
      const isShown = at >= first && inBrief === "all" && commands.length > 0;
      return number + (isShown ? `${text} ${commands.join("; ")}` : text.replace(/:$/, "."));
    });
    const line = parts.join(" ");
    return line.length > MOST_STEPS && first < steps.length ? withCommandsFrom(first + 1) : line;
  };
  return withCommandsFrom(0);
}
