import { Code } from "../../core/attachment/calls.ts";
import type { FindingCode } from "../../core/findings/finding.ts";
import type { KubeObject } from "../api/objects.ts";
import { cloudDriverOf, isCovered, isInCloud } from "../world/cloud.ts";
import { CEPH, type Disk, NAMESPACE, needsAttachmentObject, needsProvider, secretNameOf } from "../world/disk.ts";
import {
  isConnected,
  isReady,
  isVouchedFor,
  isYoungerThan,
  type Machine,
  reportsAttached,
  reportsInUse,
  showsInUse,
  systemUuidOf,
} from "../world/machine.ts";
import { isRunning } from "../world/pods.ts";
import { PROFILES } from "../world/profiles.ts";
import type { World } from "../world/world.ts";
import { mayMissNews } from "./blind-spots.ts";
import { timerApplies } from "./grounds.ts";
import type { Ledger, Placement } from "./ledger.ts";
import { isOrphansRecord, orphanGround } from "./orphans.ts";
import { isProvablyOff, isUnknownHolder, isWatched, wasSentToSuccessor } from "./power.ts";
import { mayBeForgotten } from "./restarts.ts";
import { mayKeepApart } from "./second-writers.ts";
import { hasUncontestedWord } from "./words.ts";

// The reasons for which a volume may rightly wait in a cluster at rest.

export interface Obstacle {
  readonly why: string;
  /** The findings that would name this cause. */
  readonly codes: readonly FindingCode[];
}

const NODE_TROUBLE: readonly FindingCode[] = ["node-gone", "node-replaced", "node-down"];
const MOUNT_TROUBLE: readonly FindingCode[] = ["stuck-unmount", "vol-data-missing"];
const NO_SECRET: Obstacle = { why: "its Secret is missing", codes: ["stuck-attach", "stuck-detach", ...NODE_TROUBLE] };

export function obstaclesToAttach(ledger: Ledger, disk: Disk, machine: Machine): Obstacle[] {
  const local = localObstacles(ledger, disk, machine);
  const node = ledger.nodeOf(machine);
  // A node that is down leads whatever else is wrong with the volumes that it has.
  const isDown = node && !isReady(node) && isRecorded(ledger, ledger.placement(disk, machine));
  const down: Obstacle[] = local[0] && isDown ? [{ why: `${machine.label} is down`, codes: ["node-down"] }] : [];
  return [...local, ...down, ...contenderObstacles(ledger, disk, machine)];
}

function localObstacles(ledger: Ledger, disk: Disk, machine: Machine): Obstacle[] {
  const obstacles: Obstacle[] = [];
  if (pvsOf(ledger.world, disk).some((pv) => !pv || pv.metadata.deletionTimestamp)) {
    // With the VolumeAttachment gone too, or made for another PersistentVolume, nothing ties the mount to a pod.
    const isTied = ledger.attachmentFor(disk, machine) && pvsOf(ledger.world, disk).length === 1;
    const untied = isTied || !showsInUse(ledger.nodeOf(machine), disk) ? [] : MOUNT_TROUBLE;
    const forgotten = isUntiedAndForgotten(ledger, disk, machine) ? (["forgotten-mount"] as const) : [];
    obstacles.push({
      why: "its PersistentVolume was deleted",
      codes: ["volume-gone", "stuck-attach", "stuck-detach", ...untied, ...forgotten],
    });
  }
  if (lacksSecret(ledger, disk)) obstacles.push(NO_SECRET);
  if (needsProvider(disk) && machine.power === "terminated") {
    // An attach that makes way for a ready node has to be undone, which fails alike.
    const call = ledger.attachmentFor(disk, machine)?.metadata.deletionTimestamp ? ["stuck-detach" as const] : [];
    obstacles.push({ why: `${machine.label} no longer exists`, codes: [...NODE_TROUBLE, "stuck-attach", ...call] });
  }
  if (isWatched(ledger, machine) && !isConnected(machine) && isReported(ledger, disk, machine)) {
    obstacles.push({ why: `it has left ${machine.label}, which is silent`, codes: NODE_TROUBLE });
  }
  obstacles.push(...unknownHolder(ledger, disk, machine));
  if (isHalfForced(ledger, disk, machine)) {
    obstacles.push({
      why: `a forced detach from ${machine.label} may have begun`,
      codes: ["stuck-detach", ...NODE_TROUBLE],
    });
  }
  if (needsProvider(disk) && !ledger.hasRegisteredPlugins(machine) && !isConnected(machine))
    obstacles.push({
      why: `${machine.label} fell silent before its plugin registered`,
      codes: ["driver-missing", "node-down"],
    });
  if (disk.driver && ledger.world.provider.isFull(disk.driver, machine)) {
    obstacles.push({ why: `${machine.label} is full`, codes: ["attach-limit"] });
  }
  // An earlier machine occupies the VolumeAttachment's name, unless the two share a node ID and it can be attached anew.
  // That cannot be done before the new one has given its ID, or to an object under deletion, whose detach may have begun.
  const isLeaving = ledger.attachmentOf(disk, machine.nodeName)?.metadata.deletionTimestamp !== undefined;
  const earlier = ledger.placementsAt(disk, machine.nodeName).filter((placement) => placement.machine !== machine);
  const isShareable =
    !isLeaving &&
    ledger.hasRegisteredPlugins(machine) &&
    !earlier.some((placement) => isHiddenByRepair(ledger, placement));
  if (needsProvider(disk) && disk.driver?.namesNodes && isShareable && !pvsOf(ledger.world, disk).includes(undefined))
    return obstacles;
  if (earlier.some((placement) => placement.confirmed) && passesForNewId(ledger, disk, machine))
    obstacles.push({ why: "it was attached under an earlier machine's ID", codes: ["node-replaced"] });
  return [...obstacles, ...earlier.flatMap((placement) => obstaclesToRelease(ledger, placement))];
}

function unknownHolder(ledger: Ledger, disk: Disk, machine: Machine): Obstacle[] {
  const isUnknown = isUnknownHolder(ledger, disk, machine) && mayMissNews(ledger.world.story, 0);
  return isUnknown ? [{ why: "nothing names the machine that wrote to it", codes: NODE_TROUBLE }] : [];
}

/** The cloud cannot read the machine, and an attacher's repair has put the disk on its successor, under their shared ID. */
function isHiddenByRepair({ world }: Ledger, { disk, machine }: Placement): boolean {
  const { namesNodes, ownAttacher, lists } = disk.driver ?? {};
  if (!namesNodes || !ownAttacher || !lists || !disk.singleNode || isCovered(world.story, machine)) return false;
  return [...disk.attachedTo].some((holder) => holder !== machine && holder.nodeName === machine.nodeName);
}

/** No object leads from its pods to the disk, so it passes for unwanted, and a kubelet's restart keeps it from leaving. */
export function isUntiedAndForgotten(ledger: Ledger, disk: Disk, machine: Machine): boolean {
  const attachment = ledger.attachmentFor(disk, machine);
  const isTied = ledger
    .claimants(disk, machine)
    .some(
      ({ volume }) =>
        ledger.world.volumes.resolves(volume) || volume.pvName === attachment?.spec.source.persistentVolumeName,
    );
  return attachment !== undefined && !isTied && mayBeForgotten(ledger, ledger.placement(disk, machine));
}

/** Once offered to this machine, or with a pod that says Running, an attach under an inherited ID looks like a change of IDs. */
function passesForNewId(ledger: Ledger, disk: Disk, machine: Machine): boolean {
  const attachment = ledger.attachmentOf(disk, machine.nodeName);
  return (
    attachment !== undefined &&
    isRecordedFor(attachment, machine) &&
    ledger.machineNamedBy(disk, attachment) !== machine &&
    (reportsAttached(ledger.nodeOf(machine), disk) ||
      ledger.claimants(disk, machine).some(({ pod }) => pod.status?.phase === "Running"))
  );
}

export function isRecordedFor({ metadata }: KubeObject, machine: Machine): boolean {
  return metadata.annotations?.["mooring/system-uuid"] === systemUuidOf(machine);
}

/** Other machines that have a single-node disk, or a claim on it that is not simply the product's own delay. */
function contenderObstacles(ledger: Ledger, disk: Disk, machine: Machine): Obstacle[] {
  return ledger.placements.flatMap((placement): Obstacle[] => {
    if (placement.disk !== disk || !(disk.singleNode || mayKeepApart(ledger, disk, machine, placement.machine)))
      return [];
    const contender = placement.machine;
    const why = `${contender.label} has it`;
    if (placement.untracked && disk.attachedTo.has(contender)) {
      const byHand: FindingCode[] = contender.handMounts.has(disk) ? ["mount-references"] : [];
      return [{ why, codes: ["orphaned-attachment", "stuck-attach", ...byHand] }];
    }
    if (contender === machine) return [];
    if (!isRecorded(ledger, placement)) {
      // No detach has cut such a mount off, whatever became of its records.
      const node = ledger.nodeOf(contender);
      const isConnectedStill = !disk.driver || disk.driver.name === CEPH;
      const mayWrite = isConnectedStill && node && isReady(node) && !isVouchedFor(node) && showsInUse(node, disk);
      if (!mayWrite) return [];
      if (ledger.claimants(disk, contender).length === 0) return [{ why, codes: MOUNT_TROUBLE }];
      // Whether its pods are owed the entry again is judged at their own node.
      return contender.mounts.has(disk) || seemsToRead(ledger, disk, contender)
        ? [{ why, codes: ["multi-attach"] }]
        : [];
    }
    const claimants = ledger.claimants(disk, contender);
    // A pod that has not started and whose PersistentVolume is gone may show no sign of wanting this disk.
    const isPlainlyWanted = claimants.some(
      ({ pod, volume }) => pod.status?.phase === "Running" || ledger.world.volumes.resolves(volume),
    );
    const toRelease =
      isPlainlyWanted && !isUntiedAndForgotten(ledger, disk, contender) ? [] : obstaclesToRelease(ledger, placement);
    if (claimants.length === 0) return toRelease;
    const staysThere =
      isReported(ledger, disk, contender) ||
      contender.mounts.has(disk) ||
      seemsToRead(ledger, disk, machine) ||
      localObstacles(ledger, disk, contender).length > 0;
    return staysThere ? [{ why, codes: ["multi-attach", ...NODE_TROUBLE] }, ...toRelease] : [];
  });
}

/** A reader leaves no record that could show its pod's status to be an earlier machine's. */
function seemsToRead(ledger: Ledger, disk: Disk, machine: Machine): boolean {
  return disk.sharedForReading === true && ledger.claimants(disk, machine).some(({ pod }) => isRunning(pod));
}

/** Judged by what a process could find out from the cluster as it is now, with no memory of how it came to be so. */
export function obstaclesToRelease(ledger: Ledger, placement: Placement): Obstacle[] {
  if (!isRecorded(ledger, placement)) return [];
  const { disk, machine } = placement;
  const node = ledger.nodeOf(machine);
  const isSaidOff = hasUncontestedWord(ledger, placement);
  const hasWord = (isSaidOff || isProvablyOff(ledger, placement)) && !seemsAlive(ledger, placement);
  const inCloud = isInCloud(ledger.world.story, disk);
  // A driver that names nodes lists a successor's attachment under this machine's ID.
  const isIdListed =
    disk.driver?.namesNodes && [...disk.attachedTo].some(({ nodeName }) => nodeName === machine.nodeName);
  const isListedFree =
    (inCloud || (listsAsAbsent(disk) && !disk.driver?.ownAttacher && !isIdListed)) &&
    !disk.attachedTo.has(machine) &&
    !wasSentToSuccessor(ledger, disk, machine) &&
    !isHiddenByRepair(ledger, placement);
  // With no Node to show the change, a reading by name of a successor passes for one of this machine.
  const { story } = ledger.world;
  const readsByName = story.provider === "power" || cloudDriverOf(story)?.namesNodes;
  const seemsWatched = readsByName && isCovered(story, machine) && mayMistakeSuccessor(ledger, placement);
  const timerRuns = timerApplies(ledger, placement) && !(node && isReady(node)) && !seemsWatched;
  const mayBeMounted =
    (placement.announced || !disk.driver) &&
    (!node || showsInUse(node, disk) || isUnreadyAnew(ledger, placement) || mayBeForgotten(ledger, placement));
  const obstacles: Obstacle[] = [];
  // Ceph's listing does not show that the old machine has lost its way to the storage.
  const isCutOff = isListedFree && disk.driver?.name !== CEPH;
  if (mayBeMounted && !hasWord && !isCutOff && !timerRuns) {
    const ofMount = showsInUse(node, disk) ? MOUNT_TROUBLE : (["forgotten-mount"] as const);
    // A taint that an earlier hibernation refutes is still a taint on a live node.
    const onLiveNode = node && isVouchedFor(node) ? [...ofMount, "node-alive" as const] : ofMount;
    // A reading that says "running" refutes the word before any Lease is read.
    const refutations = ["node-alive" as const, ...(seemsWatched ? NODE_TROUBLE : [])];
    const codes = isSaidOff ? refutations : node && isReady(node) ? onLiveNode : NODE_TROUBLE;
    obstacles.push({ why: `${machine.label} may have it mounted`, codes });
    // Only a process that saw the Node go knows of its last taint.
    const last = ledger.standing(machine)?.node;
    if (!node && last && isVouchedFor(last) && isConnected(machine))
      obstacles.push({ why: `${machine.label} lives, whatever its taint said`, codes: ["node-alive"] });
    if (machine.handMounts.has(disk)) obstacles.push({ why: "a person has it mounted", codes: ["mount-references"] });
    obstacles.push(...unknownHolder(ledger, disk, machine));
  }

  const attachment = ledger.attachmentFor(disk, machine);
  const named = attachment && ledger.machineNamedBy(disk, attachment);
  // A node ID that is a name may have passed to a successor, and the detach needs the Secret all the same.
  const isAddressed = named === machine || (named !== undefined && disk.driver?.namesNodes);
  if (isAddressed && lacksSecret(ledger, disk) && !inCloud) obstacles.push(NO_SECRET);
  if (isUnidentified(ledger, placement))
    obstacles.push({ why: "nothing names its disk any more", codes: ["volume-gone"] });
  if (!attachment || !isAddressed) return obstacles;
  // A node ID read from a CSINode that lagged behind its Node is not known to be a deleted machine's.
  const namesMachine = placement.announced || isRecordedFor(attachment, machine);
  const believesNotFound = hasWord || isListedFree || (!node && namesMachine && timerRuns);
  // A successor that died before it took the Node over has left no trace, so it counts as this machine.
  const isUnfound = named?.power === "terminated" && (named === machine || node !== undefined);
  if (isUnfound && disk.driver?.needsMachine && !believesNotFound) {
    obstacles.push({ why: `the driver cannot find ${machine.label}`, codes: ["stuck-detach", ...NODE_TROUBLE] });
  }
  if (named !== machine) return obstacles;
  if (
    isOrphansRecord(attachment) &&
    !isListedFree &&
    !isProvablyOff(ledger, placement) &&
    !orphanGround(ledger, placement)
  ) {
    obstacles.push({
      why: `a person may have it mounted on ${machine.label}`,
      codes: ["orphaned-attachment", "stuck-detach", ...NODE_TROUBLE],
    });
  }
  // A holder that is on record ends our own attach at once.
  const isUnseen = disk.driver?.ownAttacher || [...disk.attachedTo].every((one) => !ledger.attachmentFor(disk, one));
  if (isUnseen && awaitsOtherHolder(disk, machine))
    obstacles.push({ why: "its driver waits for the holder, and gives no answer", codes: ["stuck-attach"] });
  return obstacles;
}

/** Another machine has the disk, and its driver gives an attach no answer for as long as that lasts. */
export function awaitsOtherHolder(disk: Disk, machine: Machine): boolean {
  return disk.singleNode && disk.attachedTo.size > 0 && !disk.attachedTo.has(machine) && waitsForHolder(disk);
}

export function waitsForHolder({ driver }: Disk): boolean {
  const whenHeld = driver?.profile && PROFILES[driver.profile].heldElsewhere;
  return typeof whenHeld === "object" && whenHeld.code === Code.DeadlineExceeded;
}

/** A webhook dropped its handle and its PV has gone. Only its hashed name is left, to try on a disk that is listed or awaited. */
function isUnidentified(ledger: Ledger, { disk, machine }: Placement): boolean {
  const { story, api, volumes, machines } = ledger.world;
  const attachment = ledger.attachmentFor(disk, machine);
  const pvName = attachment?.spec.source.persistentVolumeName;
  if (!pvName || attachment.metadata.annotations?.["mooring/volume-handle"]) return false;
  if (api.store.get("persistentvolumes", pvName) || !story.steps.some((step) => step.do === "drop-annotations"))
    return false;
  const node = ledger.nodeOf(machine);
  const awaitsIt = (one: Machine): boolean =>
    !ledger.attachmentOf(disk, one.nodeName)?.status?.attached &&
    ledger.claimants(disk, one).some(({ volume }) => volumes.resolves(volume));
  return !reportsAttached(node, disk) && !reportsInUse(node, disk) && !machines.some(awaitsIt);
}

/** No Node has the name, and the last one to go did not show the process that another machine had taken it. */
export function mayMistakeSuccessor(ledger: Ledger, { disk, machine }: Placement): boolean {
  const last = ledger.machineAt(machine.nodeName) ?? machine;
  const { present, lostAtMs = 0 } = ledger.standing(last) ?? {};
  if (present) return false;
  const attachment = ledger.attachmentFor(disk, machine);
  const isDistinct = attachment && isRecordedFor(attachment, machine) && !isRecordedFor(attachment, last);
  return !isDistinct || mayMissNews(ledger.world.story, lostAtMs);
}

/** A successor's renewals of the Lease may pass for this machine's. */
function seemsAlive(ledger: Ledger, placement: Placement): boolean {
  const latest = ledger.world.kubeletAt(placement.machine.nodeName)?.machine;
  const hasLiveSuccessor = latest !== undefined && isConnected(latest);
  return isConnected(placement.machine) || (hasLiveSuccessor && mayMistakeSuccessor(ledger, placement));
}

/** A driver that names some node of a shared disk may be leaving the others out. */
export function listsAsAbsent({ driver, singleNode, attachedTo }: Disk): boolean {
  return driver?.lists === true && (singleNode || attachedTo.size === 0);
}

/** A Node that has registered again is believed about its mounts only while it is Ready. */
function isUnreadyAnew(ledger: Ledger, { disk, machine }: Placement): boolean {
  const node = ledger.nodeOf(machine);
  const { annotations, creationTimestamp } = ledger.attachmentFor(disk, machine)?.metadata ?? {};
  const records = [
    annotations?.["mooring/node-uid"],
    ...pvsOf(ledger.world, disk).map((pv) => pv?.metadata.annotations?.["mooring/holder"]),
  ];
  if (node === undefined || isReady(node)) return false;
  // With no machine on record, only its age shows that.
  const isYounger = Date.parse(node.metadata.creationTimestamp ?? "") > Date.parse(creationTimestamp ?? "");
  if (isYounger && !records.some(Boolean) && !reportsAttached(node, disk)) return true;
  return records.some((record) => record && !record.split(/[^\w-]/).includes(node.metadata.uid ?? ""));
}

/** A forced detach may have begun, and pods are back on a machine that may still have its old mount. */
function isHalfForced(ledger: Ledger, disk: Disk, machine: Machine): boolean {
  const attachment = ledger.attachmentFor(disk, machine);
  const { annotations, deletionTimestamp } = attachment?.metadata ?? {};
  const [ground, bootId] = annotations?.["mooring/released"]?.split(" ") ?? [];
  const node = ledger.nodeOf(machine);
  // On a Node that has registered again, a successor cannot tell a clean release from a person's deletion.
  if (attachment?.status?.attached && deletionTimestamp && !ground && node && isYoungerThan(node, attachment))
    return mayMissNews(ledger.world.story, ledger.msOf(deletionTimestamp));
  // A person's mount of an orphan comes back at boot.
  const hasRebooted = !annotations?.["mooring/orphan"] && Boolean(bootId) && bootId !== node?.status.nodeInfo?.bootID;
  return (
    deletionTimestamp !== undefined &&
    ground !== undefined &&
    ground !== "unmounted" &&
    !hasRebooted &&
    (showsInUse(node, disk) || mayBeForgotten(ledger, ledger.placement(disk, machine)))
  );
}

/** Whether a kubelet would be told that it can mount, on the strength of an attach to this very machine. */
export function isReported(ledger: Ledger, disk: Disk, machine: Machine): boolean {
  if (!reportsAttached(ledger.nodeOf(machine), disk)) return false;
  if (!needsAttachmentObject(disk)) return true;
  const attachment = ledger.attachmentOf(disk, machine.nodeName);
  if (!attachment?.status?.attached || attachment.metadata.deletionTimestamp) return false;
  return !needsProvider(disk) || ledger.placement(disk, machine).confirmed;
}

/** By an entry, a VolumeAttachment, or the holder that a PersistentVolume names for iSCSI and FC. */
export function isRecorded(ledger: Ledger, { disk, machine }: Placement): boolean {
  if (reportsAttached(ledger.nodeOf(machine), disk) || ledger.attachmentFor(disk, machine)) return true;
  // A writer that was found only after its Node had gone is known by that name alone.
  const marks = [systemUuidOf(machine), `"node":"${machine.nodeName}","nodeUID":"unknown"`];
  return pvsOf(ledger.world, disk).some((pv) =>
    marks.some((mark) => pv?.metadata.annotations?.["mooring/holder"]?.includes(mark)),
  );
}

/** With `undefined` for each that has been deleted. */
export function pvsOf({ api, volumes }: World, disk: Disk): (KubeObject | undefined)[] {
  return volumes.all.flatMap((volume) =>
    volume.disk === disk && volume.pvName ? [api.store.get("persistentvolumes", volume.pvName)] : [],
  );
}

export function lacksSecret({ world }: Ledger, { driver }: Disk): boolean {
  return driver?.needsSecret === true && !world.api.store.get("secrets", `${NAMESPACE}/${secretNameOf(driver)}`);
}
