import { accountOf, volumesTouchedBy } from "../../core/attachment/account.ts";
import type { Placement } from "../../core/attachment/placement.ts";
import { isWorthTelling, repairOf } from "../../core/attachment/plans/repairs.ts";
import type { Step } from "../../core/attachment/steps.ts";
import type { Ground } from "../../core/evidence/ground.ts";
import type { NodeFacts } from "../../core/facts/objects.ts";
import { aboutNode, aboutPod, type Notice } from "../../core/findings/notices.ts";
import type { Proposal } from "../ports/telemetry.ts";
import type { Parts } from "./parts.ts";
import type { StepResult } from "./step-result.ts";

/** Undefined for a step that is no repair. */
export function describeStep(placement: Placement, step: Step): Proposal | undefined {
  const repair = repairOf(placement, step);
  if (repair === undefined || !isWorthTelling(step)) return undefined;
  return {
    repair,
    action: step.kind,
    volume: placement.volume.uniqueName,
    node: placement.nodeName,
    ...accountOf(placement, step),
  };
}

/** Makes each repair an Event and a metric. With no outcome, the step was withheld. */
export function reportRepair(parts: Parts, placement: Placement, step: Step, outcome: StepResult | undefined): void {
  const report = describeStep(placement, step);
  if (report) publish(parts, report, noticeOf(placement, step, report.description), outcome);
}

/** An everyday detach gets no Event, as under Kubernetes' own controller. A repair has one already. */
export function reportRelease({ port, telemetry }: Parts, placement: Placement, step: Step, ground: Ground): void {
  telemetry.released({ volume: placement.volume.uniqueName, node: placement.nodeName, ground });
  if (repairOf(placement, step)) return;
  const { description, vouchedBy } = accountOf(placement, step);
  const isEveryday = (ground === "unmounted" || ground === "never-offered") && vouchedBy === undefined;
  if (!isEveryday) port.tell(noticeOf(placement, step, description));
}

function noticeOf(placement: Placement, step: Step, description: string): Notice {
  const { nodeName, nodeView, policy } = placement;
  const about = step.kind === "delete-pod" ? aboutPod(step.pod) : aboutNode(nodeName, nodeView.node);
  const actor = policy.pass ? (policy.pass.actor ?? "mooring drain") : `mooring ${policy.mode}`;
  return repairNotice(about, `${description} By ${actor}.`, volumesTouchedBy(placement, step));
}

function repairNotice(about: Notice["about"], message: string, volumes: readonly string[]): Notice {
  return { about, type: "Normal", reason: "MooringRepair", message, volumes, topic: "" };
}

/** For a step of a failover that is about no one volume. With no outcome, it was withheld. */
export function reportOnNode(
  parts: Parts,
  action: "lift-taint" | "power-off",
  node: NodeFacts,
  description: string,
  outcome: StepResult | undefined,
): void {
  const report = { repair: "failover", action, volume: "", node: node.key, claim: "", pods: [], description } as const;
  publish(parts, report, repairNotice(aboutNode(node.key, node), description, [...node.attached.keys()]), outcome);
}

function publish(
  { port, log, telemetry }: Parts,
  report: Proposal,
  notice: Notice,
  outcome: StepResult | undefined,
): void {
  if (outcome?.ok === false && outcome.stale) return;
  const error = outcome?.ok === false ? outcome.message : undefined;
  telemetry.repaired?.({
    ...report,
    error,
    result: outcome === undefined ? "withheld" : outcome.ok ? "done" : "failed",
  });
  if (outcome === undefined) log.info({ ...report }, "would act");
  if (outcome?.ok) port.tell(notice);
}
