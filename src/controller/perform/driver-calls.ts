// Carries out the steps that go to a driver or a provider.

import { Code, describeError } from "../../core/attachment/calls.ts";
import { wasOffered } from "../../core/attachment/holding.ts";
import type { Placement } from "../../core/attachment/placement.ts";
import type { CallStep, Step } from "../../core/attachment/steps.ts";
import type { ProviderDisks } from "../ports/storage.ts";
import type { DriverLink } from "./driver-link.ts";
import type { Parts } from "./parts.ts";
import { type StepResult, secretUnread } from "./step-result.ts";
import { publishTimeoutMs, readTimeoutMs } from "./timeouts.ts";

export interface CallParts extends Parts {
  /** Whether deciding now would give this call again. */
  readonly isStillDecided: (placement: Placement, step: Step) => Promise<boolean>;
}

async function maySend(parts: CallParts, placement: Placement, step: Step): Promise<boolean> {
  return (await parts.isStillDecided(placement, step)) && parts.mayAct() && parts.whenSure() === undefined;
}

export async function callDriver(
  parts: CallParts,
  link: DriverLink,
  placement: Placement,
  step: CallStep,
): Promise<StepResult> {
  const secrets = step.secret === undefined ? undefined : await parts.port.readSecret(step.secret);
  if (secrets && !secrets.ok) return secretUnread(secrets);
  // Reading the Secret took time, in which the Lease or the ground may have lapsed.
  if (secrets ? !(await maySend(parts, placement, step)) : !parts.mayAct())
    return { ok: false, stale: true, message: "the facts changed before the call" };
  const options = {
    timeoutMs: publishTimeoutMs(parts.callTimeoutMs, placement, step),
    secrets: secrets?.value,
    migrated: placement.source?.spec.migrated,
    intent: placement.attachment?.uid,
    isSettling: step.kind === "settle-attach",
    wasOffered: wasOffered(placement),
    maySend: () => maySend(parts, placement, step),
  };
  const result =
    step.kind === "detach"
      ? await link.port.detach(step.request, options)
      : await link.port.attach(step.request, options);
  if (result.ok) return { ok: true, context: result.value };
  if (result.isUnsent) return { ok: false, stale: true, message: result.message };
  if (result.code === Code.Unavailable) link.doubt();
  // CSI forbids retrying this one. It is tried again only if the driver restarts.
  const retryAfterMs = result.code === Code.Unimplemented ? Number.POSITIVE_INFINITY : undefined;
  return { ok: false, stale: false, message: describeError(result), retryAfterMs, error: result };
}

export async function callProvider(
  parts: CallParts,
  disks: ProviderDisks,
  placement: Placement,
  step: Step & { kind: "provider-detach" },
): Promise<StepResult> {
  const result = await disks.detach(step.request, {
    timeoutMs: readTimeoutMs(parts.callTimeoutMs),
    intent: placement.attachment?.uid,
    maySend: () => maySend(parts, placement, step),
  });
  if (result.ok) return { ok: true };
  if (result.isUnsent) return { ok: false, stale: true, message: result.message };
  return { ok: false, stale: false, message: result.message, error: result };
}
