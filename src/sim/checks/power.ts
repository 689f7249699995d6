import { SECOND } from "../clock.ts";
import { cloudDriverOf, isCovered, isInCloud } from "../world/cloud.ts";
import type { Disk } from "../world/disk.ts";
import { isOffWithin, type Machine, reportsAttached, systemUuidOf } from "../world/machine.ts";
import { mayMissNews } from "./blind-spots.ts";
import { hasProvenEntry } from "./fence.ts";
import type { Ledger, Placement } from "./ledger.ts";
import { isShutDown } from "./shutdown.ts";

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

export function isReadAsOff({ world, nowMs }: Ledger, machine: Machine): boolean {
  return isCovered(world.story, machine) && isOffWithin(machine, nowMs, READING_AGE_MS);
}

/** The ground Machine off, for a step taken now. */
export function isMachineOff(ledger: Ledger, machine: Machine): boolean {
  return isReadAsOff(ledger, machine) || isShutDown(ledger.world, machine, ledger.nowMs);
}

/** Beside Kubernetes' controller only the Node or a hold says which machine has a disk, unless the node ID is the cloud's. */
export function mayHaveLostMachine(ledger: Ledger, disk: Disk, machine: Machine): boolean {
  const lostAtMs = ledger.standing(machine)?.lostAtMs;
  if (lostAtMs === undefined) return false;
  const { annotations, creationTimestamp } = ledger.attachmentOf(disk, machine.nodeName)?.metadata ?? {};
  const recorded = annotations?.["mooring/system-uuid"];
  // Only the last Node of a name to be deleted is remembered, and only if it had a volume.
  const cameLater = creationTimestamp !== undefined && ledger.msOf(creationTimestamp) + SECOND > lostAtMs;
  const isSuperseded = ledger.world.machines.some((other) => {
    const goneAfterMs = (ledger.standing(other)?.lostAtMs ?? 0) - lostAtMs;
    return other.nodeName === machine.nodeName && goneAfterMs > 0 && goneAfterMs <= READING_AGE_MS;
  });
  return recorded !== systemUuidOf(machine) && (cameLater || isSuperseded || mayMissNews(ledger.world.story, lostAtMs));
}

/** A separate attacher used the next machine's node ID for an object that records this one, so readings fit neither. */
export function wasSentToSuccessor(ledger: Ledger, disk: Disk, machine: Machine): boolean {
  const attachment = ledger.attachmentFor(disk, machine);
  if (attachment?.metadata.annotations?.["mooring/system-uuid"] !== systemUuidOf(machine)) return false;
  const named = ledger.machineNamedBy(disk, attachment) ?? machine;
  return named !== machine && !disk.driver?.namesNodes && disk.attachedTo.has(named);
}

/** A writer that was found only after its Node had gone is known by a name that may have passed to any machine. */
export function isUnknownHolder(ledger: Ledger, disk: Disk, machine: Machine): boolean {
  const pv = ledger.world.api.store.get("persistentvolumes", `pv-${disk.name}`);
  const holder = pv?.metadata.annotations?.["mooring/holder"] ?? "";
  return holder.includes(`"node":"${machine.nodeName}","nodeUID":"unknown"`);
}

/** The entry was borne out under a later Node than the volume's record names. With that Node gone, nothing rules out a clone. */
function mayBeClonesEntry(ledger: Ledger, disk: Disk, machine: Machine): boolean {
  const lastUid = ledger.standing(machine)?.node.metadata.uid;
  if (ledger.nodeOf(machine) || lastUid === undefined) return false;
  const holder = ledger.world.api.store.get("persistentvolumes", `pv-${disk.name}`)?.metadata.annotations?.[
    "mooring/holder"
  ];
  const recorded = ledger.attachmentFor(disk, machine)?.metadata.annotations?.["mooring/node-uid"] ?? holder;
  return recorded !== undefined && !recorded.split(/[^\w-]/).includes(lastUid);
}

/** Whether a process with no memory could find out that the machine is off. */
export function isProvablyOff(ledger: Ledger, { disk, machine, announced, tampered }: Placement): boolean {
  const { story, provider } = ledger.world;
  const driver = cloudDriverOf(story);
  if (machine.power === "on" || !isWatched(ledger, machine)) return false;
  if (story.provider === "power" && (!hasProvenEntry(ledger, machine) || mayBeClonesEntry(ledger, disk, machine)))
    return false;
  if (isUnknownHolder(ledger, disk, machine) && mayHaveLostMachine(ledger, disk, machine)) return false;
  const mayLackRecord = story.guard || (disk.driver && story.steps.some((step) => step.do === "drop-annotations"));
  if (mayLackRecord && !isInCloud(story, disk) && mayHaveLostMachine(ledger, disk, machine)) return false;
  if (driver?.namesNodes && ledger.world.kubeletAt(machine.nodeName)?.machine !== machine && !machine.isSpare)
    return false;
  if (isInCloud(story, disk) && wasSentToSuccessor(ledger, disk, machine)) return false;
  if (!machine.vanished) return true;
  const attachment = ledger.attachmentFor(disk, machine);
  // One that Kubernetes has made anew does not show that the machine ever had the disk.
  const isMadeAnew = story.guard && !attachment?.status?.attached && !reportsAttached(ledger.nodeOf(machine), disk);
  const showsPast = announced && attachment !== undefined && !(isMadeAnew && tampered);
  return isInCloud(story, disk) && showsPast && !provider.holds(disk, machine);
}
