import type { Breach } from "../checks/breach.ts";
import type { CallChecks } from "../checks/calls.ts";
import { fenceDebts } from "../checks/fence.ts";
import { auditGuard } from "../checks/guard-liveness.ts";
import { holdDebts } from "../checks/holds.ts";
import type { Judge } from "../checks/judge.ts";
import type { Ledger } from "../checks/ledger.ts";
import { type Audit, audit } from "../checks/liveness.ts";
import type { PowerOffChecks } from "../checks/power-off.ts";
import { auditSwitchover } from "../checks/switchover.ts";
import { MINUTE, SECOND } from "../clock.ts";
import type { Fleet } from "../host/fleet.ts";

const AUDIT_PERIOD_MS = 30 * SECOND;
/** Room for the longest chain of waits: a dead watch noticed, an attach given up, the timer, an attacher's backoff. */
const DEADLINE_MS = 30 * MINUTE;
/** Longer than the timer and an attacher's longest backoff, so that what they set off is seen. */
const HOLD_MS = 6.5 * MINUTE;

interface Court {
  readonly ledger: Ledger;
  readonly judge: Judge;
  readonly fleet: Fleet;
  readonly powerOffs: Pick<PowerOffChecks, "debts">;
  readonly calls: Pick<CallChecks, "lastWrite">;
}

/** Runs on until nothing has been owed and nothing written for `HOLD_MS`, which must begin by the deadline. */
export async function settle({ ledger, judge, fleet, calls, powerOffs }: Court): Promise<void> {
  const { world } = ledger;
  const audited = (): Audit => {
    const running = fleet.leader("controller")?.running;
    const ofAttacher = fleet.leader("attacher")?.running?.findings() ?? [];
    const auditor = world.story.guard ? auditGuard : world.story.switchover ? auditSwitchover : audit;
    const result = auditor(ledger, running?.findings() ?? [], ofAttacher);
    result.debts.push(...fenceDebts(ledger), ...powerOffs.debts(), ...holdDebts(ledger));
    if (running?.status().phase !== "active") result.debts.unshift({ rule: "L1", text: "no controller is active" });
    return result;
  };

  let disturbedAtMs = ledger.nowMs;
  let owingAtMs = ledger.nowMs;
  let lastDebt: Breach | undefined;
  while (!judge.breach) {
    await world.clock.advance(AUDIT_PERIOD_MS);
    // A product that never lets the world rest must still meet a deadline.
    if (!world.isAtRest && ledger.nowMs < 3 * DEADLINE_MS) {
      disturbedAtMs = ledger.nowMs;
      continue;
    }
    const { debts, exemptions } = audited();
    if (debts[0]) {
      lastDebt = debts[0];
      owingAtMs = ledger.nowMs;
    }
    const quietSinceMs = Math.max(disturbedAtMs, owingAtMs, calls.lastWrite.atMs);
    if (ledger.nowMs - quietSinceMs >= HOLD_MS) {
      for (const exemption of exemptions) judge.exempt(exemption);
      return;
    }
    if (quietSinceMs - disturbedAtMs <= DEADLINE_MS) continue;
    if (lastDebt && owingAtMs >= calls.lastWrite.atMs) judge.find(lastDebt.rule, lastDebt.text);
    else judge.find("L3", `a settled cluster still gets writes: ${calls.lastWrite.text}`);
  }
}
