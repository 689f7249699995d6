import type { Ground } from "../../core/evidence/ground.ts";
import type { VolumeAttachment } from "../api/objects.ts";
import { MINUTE } from "../clock.ts";
import { isCovered, isInCloud } from "../world/cloud.ts";
import { type Disk, needsProvider } from "../world/disk.ts";
import { isConnected, isReady, reportsAttached, showsInUse } from "../world/machine.ts";
import { PROFILES } from "../world/profiles.ts";
import type { Caller } from "../world/witness.ts";
import type { Breach } from "./breach.ts";
import type { Ledger, Placement } from "./ledger.ts";
import { isProvablyOff, isReadAsOff } from "./power.ts";

// Attachments that only the provider knows.

export const ORPHAN_AGE_MS = 2 * MINUTE;

export const isOrphansRecord = (attachment: VolumeAttachment | undefined): boolean =>
  attachment?.metadata.annotations?.["mooring/orphan"] !== undefined;

/** Only a cloud shows tags, and only for the machines that its own disks name. */
export function isOurMachine(ledger: Ledger, { disk, machine }: Placement): boolean {
  const { world } = ledger;
  const node = world.api.store.get("nodes", machine.nodeName);
  const showsTag = machine.tagged && isInCloud(world.story, disk) && isCovered(world.story, machine);
  // A driver's listing names a machine only by the ID that its plugin has registered.
  const isNamed = isInCloud(world.story, disk) || ledger.hasRegisteredPlugins(machine);
  return showsTag || (node !== undefined && world.machineOf(node) === machine && isNamed);
}

function isDisownedByKubelet(ledger: Ledger, { disk, machine }: Placement): boolean {
  const node = ledger.nodeOf(machine);
  return ledger.world.story.freeOrphans === true && node !== undefined && isReady(node) && !showsInUse(node, disk);
}

function isIdleUnderAgent(ledger: Ledger, { disk, machine }: Placement): boolean {
  const node = ledger.nodeOf(machine);
  if (!ledger.world.story.agents || !node || !isReady(node) || showsInUse(node, disk)) return false;
  // An agent can find idle only a disk that its machine has.
  return disk.attachedTo.has(machine) && !machine.mounts.has(disk) && !machine.handMounts.has(disk);
}

export function orphanGround(ledger: Ledger, placement: Placement): Ground | undefined {
  if (isReadAsOff(ledger, placement.machine)) return "machine-off";
  return isDisownedByKubelet(ledger, placement) || isIdleUnderAgent(ledger, placement) ? "unmounted" : undefined;
}

/** A Node can change between being read and being acted on, but not once the change has been heard. */
export function orphanGroundKnownTo({ told }: Caller, ledger: Ledger, placement: Placement): Ground | undefined {
  if (!ledger.world.provider.holds(placement.disk, placement.machine)) return "already-free";
  const isUnheard = (told.nodes ?? 0) < (ledger.standing(placement.machine)?.writtenAtVersion ?? 0);
  return orphanGround(ledger, placement) ?? (isUnheard ? placement.freeableWhenRead : undefined);
}

/** The machines that have the disk with nothing in Kubernetes to say so, where a reading would show it. */
export function visibleOrphans(ledger: Ledger, disk: Disk): Placement[] {
  const { story } = ledger.world;
  const isListed = disk.driver?.lists && (story.guard || !disk.driver.ownAttacher);
  if (!needsProvider(disk) || !(isInCloud(story, disk) || isListed)) return [];
  if (
    !ledger.world.volumes.all.some(
      (volume) => volume.disk === disk && volume.pvName && ledger.world.volumes.resolves(volume),
    )
  )
    return [];
  const profile = disk.driver?.profile && PROFILES[disk.driver.profile];
  const showsOne = profile?.listsFirstNodeOnly && !disk.singleNode && !isInCloud(story, disk);
  return [...disk.attachedTo]
    .slice(0, showsOne ? 1 : undefined)
    .filter((machine) => !ledger.attachmentFor(disk, machine) && !reportsAttached(ledger.nodeOf(machine), disk))
    .map((machine) => ledger.placement(disk, machine));
}

/** An orphan that qualifies, and is still there. */
export function orphanDebt(ledger: Ledger, placement: Placement): Breach | undefined {
  const { disk, machine } = placement;
  if (!isOurMachine(ledger, placement) || ledger.claimants(disk, machine).length > 0) return undefined;
  // Without a Node, only the cloud's own disks say which machine to ask about.
  const isFound = ledger.nodeOf(machine) !== undefined || isInCloud(ledger.world.story, disk);
  const qualifies =
    (isFound && isProvablyOff(ledger, placement)) ||
    ((isDisownedByKubelet(ledger, placement) || isIdleUnderAgent(ledger, placement)) && isConnected(machine));
  // A separate attacher answers a new object with an attach, which must not go to a second machine.
  const isElsewhere = ledger.placements.some(
    (other) =>
      other.disk === disk && other !== placement && other.announced && ledger.attachmentFor(disk, other.machine),
  );
  if (!qualifies || (disk.driver?.ownAttacher && disk.singleNode && isElsewhere)) return undefined;
  return { rule: "L2", text: `${disk.name} on ${machine.label} is an orphan that may be freed, but is still there` };
}
