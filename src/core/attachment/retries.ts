// What a call's last failure means for the timing of the next.

import { type CallError, Code, isUnderWay } from "./calls.ts";
import type { AttachmentState, Retry } from "./state.ts";
import type { StepKind } from "./steps.ts";

const CALLS: readonly StepKind[] = ["attach", "settle-attach", "detach"];
/** Only a repeat shows that a given-up attach has landed, and the disk's next node is waiting for that. */
const ASK_AGAIN_MS = 5_000;

export function longestBackoffMs(kind: StepKind, error: CallError | undefined): number {
  return kind === "settle-attach" && error && isUnderWay(error) ? ASK_AGAIN_MS : Number.POSITIVE_INFINITY;
}

/**
 * A restart may have cured what the driver refused, so that call is tried at once. It may also be what the call did to
 * the driver, so this happens once, and not to a call that was cut off.
 */
export function afterDriverRestart({ retries, failure }: AttachmentState): AttachmentState["retries"] {
  const mayBeCured = (retry: Retry): boolean =>
    !Number.isFinite(retry.atMs) || (failure?.code !== Code.Unavailable && !retry.wasCutShort);
  const early = CALLS.flatMap((kind) => {
    const retry = retries[kind];
    return retry && mayBeCured(retry) ? [[kind, { ...retry, atMs: 0, wasCutShort: true }] as const] : [];
  });
  return { ...retries, ...Object.fromEntries(early) };
}
