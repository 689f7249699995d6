import type { StepDone, StepFailed } from "../../core/attachment/events.ts";
import type { Refusal } from "../ports/cluster.ts";

export type StepResult =
  ({ readonly ok: true } & Pick<StepDone, "attachmentUid" | "context">) | (Refusal & Pick<StepFailed, "error">);

/** A Secret that cannot be read counts as a failure of the call that needs it. */
export function secretUnread(refusal: Refusal): StepResult {
  return { ...refusal, error: { message: refusal.message } };
}
