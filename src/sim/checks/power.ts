import { SECOND } from "../clock.ts";
import { cloudDriverOf, isCovered, isInCloud } from "../world/cloud.ts";
import { isOffWithin, type Machine } from "../world/machine.ts";
import { hasProvenEntry } from "./fence.ts";
import type { Ledger, Placement } from "./ledger.ts";
import { mayMissNews } from "./restarts.ts";

// What is true of a machine's power, and how much of that a provider could tell.

/** A reading may be 5 s old and lag by 2 s more, and the cluster's clock drops fractions of a second. */
export const READING_AGE_MS = 8 * SECOND;

/** A fence agent knows names, and so loses sight of a machine once another has taken its name. */
export function isWatched(ledger: Ledger, machine: Machine): boolean {
  const { story } = ledger.world;
  return (
    isCovered(story, machine) && (cloudDriverOf(story) !== undefined || ledger.machineAt(machine.nodeName) === machine)
  );
}

/** The ground Machine off, for a step taken now. */
export function isMachineOff({ world, nowMs }: Ledger, machine: Machine): boolean {
  return isCovered(world.story, machine) && isOffWithin(machine, nowMs, READING_AGE_MS);
}

/** Whether a process with no memory could find out that the machine is off. */
export function isProvablyOff(ledger: Ledger, { disk, machine, announced }: Placement): boolean {
  const { story, provider } = ledger.world;
  const driver = cloudDriverOf(story);
  if (machine.power === "on" || !isWatched(ledger, machine)) return false;
  if (story.provider === "power" && !hasProvenEntry(ledger, machine)) return false;
  // Beside Kubernetes' controller only the Node says which machine to ask about, unless the node ID is the cloud's.
  if (story.guard && !isInCloud(story, disk) && !ledger.nodeOf(machine) && mayMissNews(story)) return false;
  if (driver?.namesNodes && ledger.world.kubeletAt(machine.nodeName)?.machine !== machine && !machine.isSpare)
    return false;
  if (!machine.vanished) return true;
  return (
    isInCloud(story, disk) &&
    announced &&
    !provider.holds(disk, machine) &&
    ledger.attachmentFor(disk, machine) !== undefined
  );
}
