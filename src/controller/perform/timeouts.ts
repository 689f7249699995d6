// How long each kind of call gets. `givenMs` is --timeout, if it was given.

import { Code } from "../../core/attachment/calls.ts";
import type { Placement } from "../../core/attachment/placement.ts";
import type { CallStep } from "../../core/attachment/steps.ts";
import { cloudCovers } from "../../core/evidence/readings.ts";

/** As in external-attacher. */
export const SHORT_CALL_MS = 15_000;
const LONGEST_READ_MS = 30_000;
/** The range of the timeouts that drivers' own Helm charts set. */
const FIRST_PUBLISH_MS = 60_000;
const LONGEST_PUBLISH_MS = 600_000;

/** For probes and calls to a provider. Failover waits for these, so a limit meant for a slow driver does not apply. */
export function readTimeoutMs(givenMs: number | undefined): number {
  return Math.min(givenMs ?? SHORT_CALL_MS, LONGEST_READ_MS);
}

/**
 * Some drivers start over when a call is cut, but nothing else can be done for a volume while its call is out. So the
 * limit starts low and doubles with each timeout.
 */
export function publishTimeoutMs(givenMs: number | undefined, placement: Placement, { kind }: CallStep): number {
  if (givenMs !== undefined) return givenMs;
  const { driver, provider, state } = placement;
  // A cloud carries on when its caller has gone, and can finish a detach for a driver that hangs.
  const hasHelp = kind === "detach" && cloudCovers(placement) && !provider?.coverage.readsOnly;
  if (hasHelp || driver?.abilities.isProvider) return SHORT_CALL_MS;
  const { failure } = state;
  const timeouts = failure?.code === Code.DeadlineExceeded && !cloudCovers(placement) ? failure.streak : 0;
  return Math.min(FIRST_PUBLISH_MS * 2 ** timeouts, LONGEST_PUBLISH_MS);
}
