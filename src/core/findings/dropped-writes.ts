// A write of ours that a webhook drops or something undoes. Only the writer can see that, so it has no code of its own.
// It is reported under the code of the record that stays wrong, with other words.

import type { Placement } from "../attachment/placement.ts";
import type { Step } from "../attachment/steps.ts";
import { BRIEFLY_MS } from "./entry.ts";
import type { Problem } from "./problems.ts";
import { step, type Words } from "./words.ts";

/** Undefined unless the step that is due next is a write that did not take last time. */
export function droppedWrite(placement: Placement, next: Step | undefined): [Problem, Words] | undefined {
  const retry = next && placement.state.retries[next.kind];
  if (!next || !retry?.wasDropped) return undefined;
  const { volume, nodeName, source, attachment, reported } = placement;
  const isLeaving = placement.pods.length === 0 && attachment?.deletedMs !== undefined;
  const problem: Problem = {
    code: "node" in next ? "stale-node-status" : isLeaving ? "stuck-detach" : "stuck-attach",
    volume,
    nodeName,
    placement,
    claim: source?.pv?.claimKey ?? "",
    pods: reported ? [] : placement.pods,
    error: retry.reason,
    normalMs: BRIEFLY_MS,
  };
  const words = {
    summary: "Something in the cluster drops or undoes what mooring writes.",
    next: "mooring keeps trying, and takes no step that it cannot record.",
    steps: [
      step(
        "Exempt mooring from the webhook, policy or controller that does:",
        "kubectl get mutatingwebhookconfigurations",
      ),
    ],
    unsafe: "Removing finalizers by hand.",
  };
  return [problem, words];
}
