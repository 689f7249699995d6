import { isRecorded } from "../../core/attachment/holding.ts";
import { isWaiting } from "../../core/facts/wants.ts";
import { diagnosisOf } from "../../snapshot/checks/diagnosis.ts";
import type { DatedProblem, Examination } from "../../snapshot/checks/examine.ts";
import type { Report } from "../../snapshot/checks/report.ts";
import { findTarget, type Target } from "./target.ts";
import { type Moment, timelineOf } from "./timeline.ts";
import { type Branch, TreeBuilder } from "./tree.ts";

export interface Explanation {
  readonly roots: readonly Branch[];
  readonly timeline: readonly Moment[];
  /** Only about the volumes in the tree. */
  readonly report: Report;
  /** What happens next, as far as no finding says it. */
  readonly nextSteps: readonly string[];
}

function underWay({ code, nodeName, volume, error }: DatedProblem): string {
  const doings: Partial<Record<DatedProblem["code"], string>> = {
    "stuck-attach": `is being attached to ${nodeName}`,
    "stuck-detach": `is being detached from ${nodeName}`,
    "stuck-unmount": `is being unmounted on ${nodeName}, and is detached after that`,
    "dangling-attachment": `is about to be detached from ${nodeName}`,
    "unreported-attachment": `is attached to ${nodeName}, whose kubelet is about to be told`,
    "multi-attach": `moves once the pods on ${nodeName} have stopped`,
    "node-down": `stays on ${nodeName}, which has only just stopped being ready`,
  };
  const doing =
    error === undefined ? (doings[code] ?? "is in mid-change") : "has met an error, and the call is repeated";
  return `${volume?.handle || "The volume"} ${doing}. It is too early to call that stuck; if it lasts, it becomes ${code}.`;
}

/** What to say when the tree has no finding and nothing under way. */
function calm(tree: TreeBuilder, isUnread: boolean, isUnbound: boolean): string {
  if (isUnread) return "Too little was read to tell.";
  if (isUnbound)
    return "Nothing can attach until every claim exists and is bound. kubectl describe pvc shows why one is not.";
  if ([...tree.pods].some(isWaiting)) {
    return "No attach or detach is pending, so a pod that has not started waits for something else. kubectl describe pod shows what.";
  }
  return tree.placements.some(isRecorded)
    ? "Nothing is pending. A volume stays attached until its last pod on that node has gone and the kubelet has unmounted it."
    : "Nothing is pending.";
}

export function explain(asked: Target, namespace: string | undefined, examination: Examination): Explanation {
  const { snapshot } = examination.lookup;
  const tree = new TreeBuilder(examination);
  const roots = tree.grow(findTarget(asked, namespace, snapshot));
  const problems = examination.problems.filter((found) => tree.covers(found));
  const young = examination.young.filter((found) => tree.covers(found));
  const keys = [...tree.disks, ...[...tree.pods].map(({ key }) => key)];
  const unread = new Set(keys.filter((key) => examination.unread.has(key)));
  const blindSpots = new Map([...examination.blindSpots].filter(([disk]) => tree.disks.has(disk)));
  const { report } = diagnosisOf(
    { ...examination, problems, young, unread, blindSpots, checked: tree.disks.size },
    undefined,
  );
  const isUnbound = ({ name, state, children }: Branch): boolean =>
    (name.startsWith("Claim ") && state === "waiting") || children.some(isUnbound);
  const isCalm = problems.length + young.length === 0;
  const nextSteps = isCalm ? [calm(tree, report.verdict === "unknown", roots.some(isUnbound))] : young.map(underWay);
  return { roots, timeline: timelineOf(tree, snapshot), report, nextSteps };
}
