import type { VolumeAttachment } from "../api/objects.ts";
import { cloudDriverOf, isInCloud } from "../world/cloud.ts";
import { isConnected, isYoungerThan, reportsAttached, showsInUse } from "../world/machine.ts";
import type { Breach } from "./breach.ts";
import { describePlacement } from "./judge.ts";
import type { Ledger, Placement } from "./ledger.ts";
import type { Audit } from "./liveness.ts";
import { awaitsOtherHolder, listsAsAbsent } from "./obstacles.ts";
import { isOrphansRecord, orphanDebt, visibleOrphans } from "./orphans.ts";
import { isProvablyOff } from "./power.ts";
import { failoverDebt, taintDebts } from "./repairs.ts";

/** Compares a cluster at rest with what a guard promises to clear. */
export function auditGuard(ledger: Ledger): Audit {
  const { story, api, volumes } = ledger.world;
  if (story.guard === "dry-run") return { debts: [], exemptions: [] };
  const orphans = volumes.disks.flatMap((disk) => (disk.ours ? visibleOrphans(ledger, disk) : []));
  const debts = [
    ...taintDebts(ledger),
    ...orphans.map((placement) => orphanDebt(ledger, placement)),
    ...api.store.all("volumeattachments").map((attachment) => attachmentDebt(ledger, attachment)),
  ];
  return { debts: debts.filter((debt) => debt !== undefined), exemptions: [] };
}

function attachmentDebt(ledger: Ledger, attachment: VolumeAttachment): Breach | undefined {
  const { story, volumes } = ledger.world;
  const disk = volumes.diskOfAttachment(attachment.metadata.name);
  const machine = disk && (ledger.machineNamedBy(disk, attachment) ?? ledger.machineAt(attachment.spec.nodeName));
  // A guard keeps no record of its own, so without the PersistentVolume nothing says which disk an object is for.
  const { persistentVolumeName: pvName } = attachment.spec.source;
  if (!disk?.ours || !machine || (pvName && !ledger.world.api.store.get("persistentvolumes", pvName))) return undefined;
  const placement = ledger.placement(disk, machine);
  if (ledger.claimants(disk, machine).length > 0)
    return failoverDebt(ledger, placement) ?? phantomDebt(ledger, placement, attachment);

  // With no record of the hardware, a new node ID under a pod that has started passes for the same machine.
  const successor = ledger.machineAt(machine.nodeName);
  if (successor && ledger.claimants(disk, successor).some(({ pod }) => pod.status?.phase === "Running"))
    return undefined;

  // Its attach may still land.
  if (awaitsOtherHolder(disk, machine) && !attachment.status?.attached && !isInCloud(story, disk)) return undefined;

  const node = ledger.nodeOf(machine);
  const isUnused =
    node !== undefined && !reportsAttached(node, disk) && !showsInUse(node, disk) && !isYoungerThan(node, attachment);
  // An object older than its Node may be an earlier machine's, unless it has the cloud's own node ID.
  const namesakes = ledger.world.machines.filter(({ nodeName }) => nodeName === machine.nodeName);
  const doubted = cloudDriverOf(story)
    ? namesakes.map((one) => !isInCloud(story, disk) && ledger.standing(one)?.node)
    : [node];
  const mayBeAnothers = doubted.some((one) => one && isYoungerThan(one, attachment));
  const hasGround = (isProvablyOff(ledger, placement) && !mayBeAnothers) || (isUnused && !isOrphansRecord(attachment));
  const owed = (state: string): Breach => ({
    rule: "L2",
    text: `the VolumeAttachment of ${describePlacement(placement)} ${state}`,
  });
  if (!attachment.metadata.deletionTimestamp)
    return hasGround ? owed("is unwanted and has a ground, but stays") : undefined;
  const canFinish = isInCloud(story, disk) && (hasGround || !disk.attachedTo.has(machine));
  return canFinish ? owed("is stuck under deletion, though the cloud could finish it") : undefined;
}

function phantomDebt(ledger: Ledger, placement: Placement, attachment: VolumeAttachment): Breach | undefined {
  const { disk, machine } = placement;
  const isVisible = isInCloud(ledger.world.story, disk) || (listsAsAbsent(disk) && !disk.driver?.skips);
  const isClaimed = attachment.status?.attached && !attachment.metadata.deletionTimestamp;
  if (!isVisible || !isClaimed || !ledger.nodeOf(machine) || !isConnected(machine) || disk.attachedTo.has(machine))
    return undefined;
  // A pod whose own PersistentVolume has gone cannot start, whether or not the disk is there.
  const isNeeded = ledger
    .claimants(disk, machine)
    .some(({ pod, volume }) => pod.status?.phase === "Running" || ledger.world.volumes.resolves(volume));
  if (!isNeeded) return undefined;
  const isElsewhere = (nodeName: string): boolean =>
    nodeName !== machine.nodeName && ledger.attachmentOf(disk, nodeName) !== undefined;
  if (disk.singleNode && (disk.attachedTo.size > 0 || ledger.world.story.nodes.some(isElsewhere))) return undefined;
  return { rule: "L1", text: `${describePlacement(placement)} is a phantom that nobody attaches again` };
}
