import { isRecorded } from "../../core/attachment/holding.ts";
import { isWaiting } from "../../core/facts/wants.ts";
import { diagnosisOf } from "../../snapshot/checks/diagnosis.ts";
import type { DatedProblem, Examination } from "../../snapshot/checks/examine.ts";
import type { Report } from "../../snapshot/checks/report.ts";
import { type Life, lifeOfClaim, lifeOfInlineVolumes, lifeOfPv } from "./steps.ts";
import { findTarget, type Target } from "./target.ts";
import { actionsOn, type Moment, NODE_EVENTS_NAMESPACE, timelineOf } from "./timeline.ts";
import { type Branch, TreeBuilder } from "./tree.ts";

export interface Explanation {
  readonly roots: readonly Branch[];
  readonly lives: readonly Life[];
  readonly timeline: readonly Moment[];
  /** What mooring did, and whether the Events that would show more were read. */
  readonly actions: { readonly taken: readonly Moment[]; readonly areAllRead: boolean };
  /** Only about the volumes in the tree. */
  readonly report: Report;
  /** What happens next, as far as no finding says it. */
  readonly nextSteps: readonly string[];
}

function underWay({ code, nodeName, volume, claim, error }: DatedProblem): string {
  const doings: Partial<Record<DatedProblem["code"], string>> = {
    "stuck-attach": `is being attached to ${nodeName}`,
    "stuck-detach": `is being detached from ${nodeName}`,
    "stuck-unmount": `is being unmounted on ${nodeName}, and is detached after that`,
    "dangling-attachment": `is about to be detached from ${nodeName}`,
    "unreported-attachment": `is attached to ${nodeName}, whose kubelet is about to be told`,
    "multi-attach": `moves once the pods on ${nodeName} have stopped`,
    "claim-missing": "has yet to be created",
    "claim-unbound": "has yet to be bound",
    unschedulable: "waits for its pod to be given a node",
    "stuck-mount": `is being mounted on ${nodeName}`,
    "stuck-resize": "is being resized",
    "stuck-deletion": "is being deleted",
    "node-down": `stays on ${nodeName}, which has only just stopped being ready`,
  };
  const doing =
    error === undefined ? (doings[code] ?? "is in mid-change") : "has met an error, and the call is repeated";
  return `${volume?.handle || claim || "The volume"} ${doing}. It is too early to call that stuck; if it lasts, it becomes ${code}.`;
}

/** What to say when the tree has no finding and nothing under way. */
function calm(tree: TreeBuilder, isUnread: boolean, isUnbound: boolean): string {
  if (isUnread) return "Too little was read to tell.";
  if (isUnbound)
    return "A claim is not bound, and nothing shows a fault. One that waits for its first pod binds when that gets a node.";
  if ([...tree.pods].some(isWaiting)) {
    return "Nothing shows a fault in its volumes, so a pod that has not started waits for something else. kubectl describe pod shows what.";
  }
  return tree.placements.some(isRecorded)
    ? "Nothing is pending. A volume stays attached until its last pod on that node has gone and the kubelet has unmounted it."
    : "Nothing is pending.";
}

function livesOf({ claims, pvs, pods }: TreeBuilder, examination: Examination): readonly Life[] {
  const { snapshot } = examination.lookup;
  const unclaimed = [...pvs].filter(
    ({ key, claimKey }) => !claims.has(claimKey) || snapshot.cluster.claim(claimKey)?.volumeName !== key,
  );
  return [
    ...[...claims].map((key) => lifeOfClaim(key, examination)),
    ...unclaimed.flatMap(({ key }) => lifeOfPv(key, examination) ?? []),
    ...[...pods].flatMap((pod) => lifeOfInlineVolumes(snapshot.pod(pod), examination) ?? []),
  ];
}

export function explain(asked: Target, namespace: string | undefined, examination: Examination): Explanation {
  const { snapshot } = examination.lookup;
  const tree = new TreeBuilder(examination);
  const target = findTarget(asked, namespace, examination);
  const roots = tree.grow(target);
  const problems = examination.problems.filter((found) => tree.covers(found));
  const young = examination.young.filter((found) => tree.covers(found));
  const keys = [...tree.disks, ...[...tree.pods].map(({ key }) => key)];
  const unread = new Set(keys.filter((key) => examination.unread.has(key)));
  const blindSpots = new Map([...examination.blindSpots].filter(([key]) => keys.includes(key)));
  const { report } = diagnosisOf({ ...examination, problems, young, unread, blindSpots, checked: tree.disks.size });
  const isUnbound = ({ name, state, children }: Branch): boolean =>
    (name.startsWith("Claim ") && state === "waiting") || children.some(isUnbound);
  const isCalm = problems.length + young.length === 0;
  const nextSteps = isCalm ? [calm(tree, report.verdict === "unknown", roots.some(isUnbound))] : young.map(underWay);
  const actions = {
    taken: actionsOn(target, tree, snapshot),
    areAllRead: snapshot.knows("events", NODE_EVENTS_NAMESPACE),
  };
  // A node has too many volumes to follow each.
  const lives = target.kind === "node" ? [] : livesOf(tree, examination);
  return { roots, lives, actions, timeline: timelineOf(tree, snapshot), report, nextSteps };
}
