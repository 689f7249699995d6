import type { Finding, FindingCode } from "../../core/findings/finding.ts";
import { isInCloud } from "../world/cloud.ts";
import { type Disk, needsProvider, needsReport } from "../world/disk.ts";
import { isReady, type Machine, reportsAttached } from "../world/machine.ts";
import { PROFILES } from "../world/profiles.ts";
import { listsPartially, SWEEP_MS } from "./blind-spots.ts";
import type { Breach, Exemption } from "./breach.ts";
import { mayExcuse, storyOfDisk } from "./excuses.ts";
import type { Ledger } from "./ledger.ts";
import {
  isRecorded,
  isReported,
  isUntiedAndForgotten,
  lacksSecret,
  listsAsAbsent,
  type Obstacle,
  obstaclesToAttach,
  obstaclesToRelease,
  pvsOf,
} from "./obstacles.ts";
import { isOurMachine, orphanDebt, visibleOrphans } from "./orphans.ts";
import { failoverDebt, taintDebts } from "./repairs.ts";
import { isSharedWithWriter } from "./second-writers.ts";

/** With no PersistentVolume, nothing may tie a mount to its pod, and no call can be repeated. */
const WITHOUT_PV = new Set<FindingCode>([
  "volume-gone",
  "stuck-unmount",
  "vol-data-missing",
  "stuck-attach",
  "orphaned-attachment",
]);

export interface Audit {
  /** What the product still owes. */
  readonly debts: Breach[];
  readonly exemptions: Exemption[];
}

/** Compares a cluster at rest with L1 to L3. */
export function audit(ledger: Ledger, findings: readonly Finding[], ofAttachers: readonly Finding[]): Audit {
  const result: Audit = { debts: taintDebts(ledger), exemptions: [] };
  const { volumes, story, api, machines } = ledger.world;
  for (const disk of volumes.disks) {
    if (!disk.ours || !needsReport(disk)) continue;
    // A holder may be recorded for a machine that never got the disk.
    if (!disk.driver) for (const machine of machines) ledger.placement(disk, machine);
    const obstacles = story.nodes.flatMap((nodeName) => {
      const machine = ledger.machineAt(nodeName);
      return machine ? auditPlacement(ledger, disk, machine, result) : [];
    });
    for (const orphan of visibleOrphans(ledger, disk)) {
      const debt = orphanDebt(ledger, orphan);
      if (debt) result.debts.push(debt);
      // On a machine that is not ours it matters only to a pod that waits, and is then that pod's obstacle.
      if (isOurMachine(ledger, orphan))
        obstacles.push({ why: `it is an orphan on ${orphan.machine.label}`, codes: ["orphaned-attachment"] });
    }
    const open = findingsAbout(ledger, disk, findings);
    // Only its attacher knows that it repeats an attach for a confirmed disk, or for an object under deletion.
    for (const finding of obstacles[0] ? ofAttachers : []) {
      const { status, metadata } = ledger.attachmentOf(disk, finding.node ?? "") ?? {};
      const isRepeat = status?.attached || metadata?.deletionTimestamp;
      const isOfAttach = finding.code === "attach-limit" || finding.code === "stuck-attach";
      if (finding.volume === disk.uniqueName && isOfAttach && isRepeat) open.push(finding);
    }
    const text = flawInFindings(ledger, disk, [...obstacles, ...abandonedAttaches(ledger, disk)], open);
    if (text) result.debts.push({ rule: "L3", text });
  }
  for (const { metadata } of api.store.all("persistentvolumes")) {
    if (!metadata.deletionTimestamp) continue;
    if (api.store.all("volumeattachments").some(({ spec }) => spec.source.persistentVolumeName === metadata.name))
      continue;
    const disk = volumes.all.find(({ pvName }) => pvName === metadata.name)?.disk;
    const standsIn = (machine: Machine): boolean =>
      disk !== undefined && reportsAttached(ledger.nodeOf(machine), disk) && !ledger.attachmentFor(disk, machine);
    if (machines.some(standsIn)) continue;
    result.debts.push({ rule: "L2", text: `${metadata.name} keeps its finalizer` });
  }
  return result;
}

/** A finding names the VolumeAttachment where nothing names the disk. */
export function findingsAbout({ world: { volumes } }: Ledger, disk: Disk, findings: readonly Finding[]): Finding[] {
  return findings.filter(
    ({ volume }) =>
      volume === disk.uniqueName || volumes.diskOfAttachment(volume.replace("volumeattachment/", "")) === disk,
  );
}

/** Returns why the placement rightly waits, if it does. */
function auditPlacement(ledger: Ledger, disk: Disk, machine: Machine, { debts, exemptions }: Audit): Obstacle[] {
  const where = `${disk.name} on ${machine.nodeName}`;
  const placements = ledger.placementsAt(disk, machine.nodeName);
  const hasRecord =
    reportsAttached(ledger.nodeOf(machine), disk) || placements.some((placement) => isRecorded(ledger, placement));
  const claimants = ledger.claimants(disk, machine);

  if (claimants.length === 0) {
    const obstacles = placements.flatMap((placement) => obstaclesToRelease(ledger, placement));
    if (hasRecord && !obstacles[0])
      debts.push({ rule: "L2", text: `${where} is unwanted and has a ground for release, but is still there` });
    return obstacles;
  }
  const stranded = hasRecord && failoverDebt(ledger, ledger.placement(disk, machine));
  if (stranded) debts.push(stranded);
  if (isReported(ledger, disk, machine)) {
    if (!needsProvider(disk) || disk.attachedTo.has(machine)) return [];
    const namesFirstOnly = disk.driver?.profile && PROFILES[disk.driver.profile].listsFirstNodeOnly;
    // A node that is left out is owed one more attach. Only if it is left out after that does the listing say nothing.
    const { repeat, confirmedAtMs = 0 } = ledger.placement(disk, machine);
    // If a person undoes it before the next listing, the driver looks like one that never names the node.
    const wasUndoneUnseen = ledger.world.story.steps.some(
      (step) => step.do === "detach-by-hand" && step.atMs >= confirmedAtMs && step.atMs <= confirmedAtMs + SWEEP_MS,
    );
    // With no PersistentVolume, that attach cannot be made, and nothing says that the disk is not a shared one.
    const lacksPv = pvsOf(ledger.world, disk).includes(undefined);
    const isOwedNone = repeat === "false" || (repeat && (namesFirstOnly || wasUndoneUnseen)) || lacksPv;
    const isListed = isOwedNone ? listsAsAbsent(disk) && !(lacksPv && disk.attachedTo.size > 0) : disk.driver?.lists;
    const isExcused = mayExcuse("unverifiable-attachment", storyOfDisk(ledger.world, disk));
    if (!isListed && !isInCloud(ledger.world.story, disk) && machine.power !== "terminated" && isExcused) {
      exemptions.push("unverifiable-attachment");
      return [];
    }
  }
  if (!hasRecord && !claimants.some(({ volume }) => ledger.world.volumes.resolves(volume))) return [];
  const obstacles = obstaclesToAttach(ledger, disk, machine);
  if (!obstacles[0])
    debts.push({ rule: "L1", text: `${where} is wanted and nothing stands in the way, but it is not attached` });
  return obstacles;
}

/** Only a PersistentVolume can carry the memory of these through a restart. */
function abandonedAttaches({ placements, world }: Ledger, disk: Disk): Obstacle[] {
  const pvs = pvsOf(world, disk);
  if (pvs.length === 0 || pvs.includes(undefined)) return [];
  return placements
    .filter(
      (placement) =>
        placement.disk === disk &&
        placement.untracked === "abandoned-attach" &&
        !placement.wasAbandonedInline &&
        disk.attachedTo.has(placement.machine),
    )
    .map(({ machine }) => ({ why: `an attach to ${machine.label} was given up`, codes: ["orphaned-attachment"] }));
}

function flawInFindings(
  ledger: Ledger,
  disk: Disk,
  obstacles: readonly Obstacle[],
  open: readonly Finding[],
): string | undefined {
  if (!obstacles[0]) {
    const needless = open.find((finding) => !isWarranted(ledger, disk, finding));
    return needless && `${disk.name} waits for nothing, yet has the finding ${needless.code}`;
  }
  // A volume with several troubles may lead with any one of them.
  if (open.some(({ code, remedy }) => remedy !== "" && obstacles.some(({ codes }) => codes.includes(code))))
    return undefined;
  const found = open.map(({ code }) => code).join(", ") || "none";
  return `no finding says that ${disk.name} waits because ${obstacles[0].why} (findings: ${found})`;
}

/** Findings that are true of a volume even when nothing waits. */
function isWarranted(ledger: Ledger, disk: Disk, { code, node }: Finding): boolean {
  const { world, placements } = ledger;
  if (code === "multi-attach" && isSharedWithWriter(ledger, disk)) return true;
  const pvs = pvsOf(world, disk);
  if (pvs.includes(undefined) && WITHOUT_PV.has(code)) return true;
  // A node that a listing leaves out is owed one more attach.
  const mayBeLeftOut = !listsAsAbsent(disk) || listsPartially(world.story, disk.driver?.name ?? "", 0, ledger.nowMs);
  if (code === "stuck-attach" && disk.driver?.lists && mayBeLeftOut && lacksSecret(ledger, disk)) return true;
  const machine = ledger.machineAt(node);
  if (code === "attach-limit" && machine && disk.driver && isReported(ledger, disk, machine))
    return !disk.attachedTo.has(machine) && world.provider.isFull(disk.driver, machine);
  if (code === "forgotten-mount" && machine)
    return pvs.includes(undefined) && isUntiedAndForgotten(ledger, disk, machine);
  const nodeObject = world.api.store.get("nodes", node);
  if (code === "node-down") return nodeObject !== undefined && !isReady(nodeObject);
  if (code === "volume-gone") return pvs.some((pv) => pv?.metadata.deletionTimestamp);
  const own = placements.filter((placement) => placement.disk === disk);
  if (code === "orphaned-attachment")
    return own.some((placement) => placement.untracked) || mayExcuse("abandoned-attach", storyOfDisk(world, disk));
  if (code === "duplicate-handle") return pvs.length > 1;
  // Only a disk that was taken away, or that a reading said was, can have left pods with dead mounts.
  return code === "phantom-attachment" && mayExcuse("unverifiable-attachment", storyOfDisk(world, disk));
}
