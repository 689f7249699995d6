import { SECOND } from "../clock.ts";
import { isVouchedFor } from "../world/machine.ts";
import type { Berth, Ledger } from "./ledger.ts";
import { isWatched } from "./power.ts";

// An operator's word, held against what a provider could tell of the machine.

/** Longer than the pause between two readings of a machine in doubt. */
const NOTICED_MS = 15 * SECOND;
const BLINDING = new Set(["provider-outage", "slow-readings", "vanish", "replace-machine"]);

export function isMarkedOff(ledger: Ledger, { disk, machine }: Berth): boolean {
  return ledger.attachmentOf(disk, machine.nodeName)?.metadata.annotations?.["mooring/node-is-off"] === "true";
}

/** The provider has had time to show the word false, and nothing in the story keeps it from answering. */
export function isWordDisproved(ledger: Ledger, berth: Berth): boolean {
  const { world, nowMs } = ledger;
  const { machine } = berth;
  if (!isWatched(ledger, machine) || world.story.steps.some((step) => BLINDING.has(step.do))) return false;
  // An entry that leads to another machine says nothing of this one.
  if (world.story.provider === "power" && !world.fenceMap.isHonest(machine.nodeName)) return false;
  if (machine.hibernating) return nowMs - (machine.hibernatedAtMs ?? nowMs) > NOTICED_MS;
  const node = ledger.standing(machine)?.node;
  return !(node && isVouchedFor(node)) && machine.power === "on" && nowMs - machine.startedAtMs > NOTICED_MS;
}

/** A word that no reading, now or since the machine was powered on, can have contradicted. */
export function hasUncontestedWord(ledger: Ledger, berth: Berth): boolean {
  const { machine } = berth;
  const node = ledger.nodeOf(machine);
  const isRead = isWatched(ledger, machine) && machine.power === "on";
  if (node && isVouchedFor(node)) return !isRead || machine.hibernatedAtMs === undefined;
  return isMarkedOff(ledger, berth) && !isRead;
}
