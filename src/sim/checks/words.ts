import { SECOND } from "../clock.ts";
import type { Step, Story } from "../story/story.ts";
import { cloudDriverOf } from "../world/cloud.ts";
import { isVouchedFor, type Machine } from "../world/machine.ts";
import { mayMissNews, mayMissReadings } from "./blind-spots.ts";
import type { Ledger, Placement } from "./ledger.ts";
import { isWatched } from "./power.ts";

// An operator's word, held against what a provider could tell of the machine.

/** Longer than the pause between two readings of a machine in doubt. */
const NOTICED_MS = 15 * SECOND;

export function isMarkedOff(ledger: Ledger, { disk, machine }: Placement): boolean {
  return ledger.attachmentOf(disk, machine.nodeName)?.metadata.annotations?.["mooring/node-is-off"] === "true";
}

/** The provider has had time to show the word false, and nothing has kept it from answering. */
export function isWordDisproved(ledger: Ledger, placement: Placement): boolean {
  const { world, nowMs } = ledger;
  const { machine } = placement;
  if (!isWatched(ledger, machine) || mayMissReadings(world.story, nowMs - NOTICED_MS, nowMs)) return false;
  // A provider may answer for a successor instead.
  if (machine.vanished || world.kubeletAt(machine.nodeName)?.machine !== machine) return false;
  // An entry that leads to another machine says nothing of this one.
  if (world.story.provider === "power" && !world.fenceMap.isHonest(machine.nodeName)) return false;
  const hasJustLied = (step: Step): boolean =>
    step.do === "fence-agent-lies" &&
    step.node === machine.nodeName &&
    Math.abs(nowMs - step.atMs - (step.forMs ?? Infinity)) <= NOTICED_MS;
  if (world.story.provider === "power" && world.story.steps.some(hasJustLied)) return false;
  if (machine.hibernating) return nowMs - (machine.hibernatedAtMs ?? nowMs) > NOTICED_MS;
  const node = ledger.standing(machine)?.node;
  return !(node && isVouchedFor(node)) && machine.power === "on" && nowMs - machine.startedAtMs > NOTICED_MS;
}

/** A hibernation counts until the machine is seen off, which a process can miss. */
function maySeemToHaveSlept(story: Story, { hibernatedAtMs, lostMemoryAtMs, startedAtMs, power }: Machine): boolean {
  if (hibernatedAtMs !== undefined) return true;
  if (lostMemoryAtMs === undefined || power !== "on") return false;
  return [lostMemoryAtMs, startedAtMs].every(
    (atMs) => mayMissNews(story, atMs, atMs) || mayMissReadings(story, atMs, atMs),
  );
}

/** A word that no reading, now or since the machine was powered on, can have contradicted. */
export function hasUncontestedWord(ledger: Ledger, placement: Placement): boolean {
  const { machine } = placement;
  const node = ledger.nodeOf(machine);
  const { story, fenceMap } = ledger.world;
  const isFenced = !cloudDriverOf(story);
  // A fence entry may lead to another machine. One that fails leaves its last reading standing.
  const read = (isFenced ? fenceMap.pinned.get(machine.nodeName) : undefined) ?? machine;
  const showedLife = (fenceMap.lastAnswers.get(machine.nodeName) ?? "stopped") !== "stopped";
  const isRead = isWatched(ledger, machine) && (read.power === "on" || showedLife);
  const mayFailForGood = read.vanished || !fenceMap.isHonest(machine.nodeName);
  const sleptLast = mayFailForGood && fenceMap.lastAnswers.get(machine.nodeName) === "suspended";
  if (node && isVouchedFor(node)) return !isRead || (!maySeemToHaveSlept(story, read) && !sleptLast);
  return isMarkedOff(ledger, placement) && !isRead;
}
