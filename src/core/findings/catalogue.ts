// Every finding that mooring can give. The order is the rank: where several fit, the first is the cause of the rest.
// To add one, put an entry in its family's file and a scene in test/support/doctor/scenes.ts. Then update the runbook
// and the list of public names: npm test -- --project unit runbook interfaces -u

import { isHeld } from "../evidence/hold.ts";
import { isMachineOff } from "../evidence/power.ts";
import { HOLD_LABEL, HOLD_OFF } from "../facts/hold.ts";
import { attachmentCommand } from "./commands.ts";
import { LIFECYCLE } from "./entries/lifecycle.ts";
import { MACHINES } from "./entries/machines.ts";
import { MISSING } from "./entries/missing.ts";
import { MOUNTS } from "./entries/mounts.ts";
import { OBSTACLES } from "./entries/obstacles.ts";
import { OPERATIONS } from "./entries/operations.ts";
import { RECORDS } from "./entries/records.ts";
import { type Entry, type Found, isRunByMooring } from "./entry.ts";
import { aside, type Words } from "./words.ts";

const ENTRIES = { ...MACHINES, ...MISSING, ...OBSTACLES, ...RECORDS, ...OPERATIONS, ...MOUNTS, ...LIFECYCLE };

export const CATALOGUE: Readonly<Record<keyof typeof ENTRIES, Entry>> = ENTRIES;

/** An entry's words. A guard's hold leaves the cause and the remedy as they are, and changes what happens next. */
export function wordsOf(code: keyof typeof ENTRIES, found: Found): Words {
  const words = { ...CATALOGUE[code].words(found), ...found.cause };
  const { placement, snapshot } = found;
  if (!placement || !isHeld(placement) || isRunByMooring(found)) return words;
  // A hold's labels can outlast the admission policy that enforces them. Only a running guard knows if they have.
  if (!snapshot && !(placement.canHold && placement.policy.repairs.includes("hold"))) return words;
  const next = isMachineOff(placement)
    ? "The guard's hold keeps the disk there until a running guard sees that the machine is off."
    : "The guard holds the disk there. While its admission policy is in force, the disk stays until it is unmounted or its machine is off.";
  const end = attachmentCommand(found, "label", ` ${HOLD_LABEL.hold}=${HOLD_OFF} --overwrite`);
  const last = aside("To end the hold, which lets Kubernetes take the disk even if it is mounted:", end);
  return { ...words, next, steps: [...words.steps, last] };
}
