import type { Ground } from "../../core/evidence/ground.ts";
import { MINUTE, SECOND } from "../clock.ts";
import { forceDetachAfterMs } from "../story/story.ts";
import { isInCloud } from "../world/cloud.ts";
import { CEPH, needsProvider } from "../world/disk.ts";
import { HEARTBEAT_MS, NODE_LEASES } from "../world/heartbeats.ts";
import { isVouchedFor, systemUuidOf } from "../world/machine.ts";
import type { Caller } from "../world/witness.ts";
import { listsPartially, mayMissNews } from "./blind-spots.ts";
import type { Ledger, Placement } from "./ledger.ts";
import { isOrphansRecord, orphanGroundKnownTo } from "./orphans.ts";
import { isMachineOff, isWatched } from "./power.ts";
import { isMarkedOff, isWordDisproved } from "./words.ts";

// The grounds for release, read from what is true.

/** Timestamps and the Date header each drop the fraction of a second. */
export const CLOCK_RESOLUTION_MS = 2 * SECOND;

/** A reply may take 10 s, the decision come 2 s later, and its request wait 2 s more in line. */
const NODE_READ_AGE_MS = 14 * SECOND;

const GIVE_UP_AFTER_MS = 10 * MINUTE;

/** An attach has gone unanswered for long enough that it may be given up. */
export function isAttachOverdue({ nowMs }: Ledger, { unansweredSinceMs = nowMs }: Placement): boolean {
  return nowMs - unansweredSinceMs + CLOCK_RESOLUTION_MS >= GIVE_UP_AFTER_MS;
}

/** The driver has repeated its NOT_FOUND, and the cloud falsely lacks the disk too. */
export function cloudDeniesDisk({ world: { story }, nowMs }: Ledger, { disk, notFounds = 0 }: Placement): boolean {
  return notFounds > 1 && isInCloud(story, disk) && listsPartially(story, disk.driver?.name ?? "", nowMs);
}

export function timerApplies(ledger: Ledger, { disk, machine }: Placement): boolean {
  const { world } = ledger;
  if (isWatched(ledger, machine)) return false;
  return needsProvider(disk) && disk.driver?.name !== CEPH && Number.isFinite(forceDetachAfterMs(world.story));
}

/** A Lease is read a moment before each step, so a kubelet that is only just back may be missed. */
const LEASE_READ_AGE_MS = 5 * SECOND;

function isRenewingLease(ledger: Ledger, { machine }: Placement): boolean {
  const [{ nowMs }, { heartbeats }] = [ledger, machine];
  // A Lease does not say which of two machines of one name renewed it.
  if (!heartbeats || ledger.machineAt(machine.nodeName) !== machine) return false;
  return nowMs - heartbeats.lastMs <= HEARTBEAT_MS && nowMs - heartbeats.firstMs > LEASE_READ_AGE_MS;
}

/** A Lease is collected with its Node, and until it is made again nothing shows that the kubelet lives. */
function hasLostLease(ledger: Ledger, { machine }: Placement): boolean {
  if (ledger.nodeOf(machine)) return false;
  const { api, clock } = ledger.world;
  const made = api.store.get("leases", `${NODE_LEASES}/${machine.nodeName}`)?.metadata.creationTimestamp;
  return made === undefined || clock.wallMs() - Date.parse(made) <= LEASE_READ_AGE_MS;
}

export function hasOperatorsWord(ledger: Ledger, placement: Placement): boolean {
  if (isRenewingLease(ledger, placement)) return isMarkedOff(ledger, placement) && hasLostLease(ledger, placement);
  const last = ledger.standing(placement.machine)?.node;
  // With no machine on record, nothing may show that the Node has passed to another one.
  const current = ledger.world.api.store.get("nodes", placement.machine.nodeName);
  const { annotations } = ledger.attachmentFor(placement.disk, placement.machine)?.metadata ?? {};
  const isUnrecorded = annotations?.["mooring/system-uuid"] !== systemUuidOf(placement.machine);
  const nodes = isUnrecorded && current?.metadata.uid === last?.metadata.uid ? [last, current] : [last];
  return nodes.some((node) => node && isVouchedFor(node)) || isMarkedOff(ledger, placement);
}

/** A Node that comes and goes while the controller is away leaves no trace. */
function seemsUnreadySinceMs(ledger: Ledger, { machine }: Placement): number | undefined {
  const { notReadySinceMs, lastAbsence, lostAtMs } = ledger.standing(machine) ?? {};
  if (!lastAbsence || lostAtMs === undefined) return notReadySinceMs;
  const wasUnseen = [lastAbsence.toMs, lostAtMs].every((atMs) => mayMissNews(ledger.world.story, atMs, atMs));
  return wasUnseen ? lastAbsence.fromMs : notReadySinceMs;
}

/** The grounds that take a disk from a machine that may be using it. */
export function forcingGround(ledger: Ledger, placement: Placement): Ground | undefined {
  if (hasOperatorsWord(ledger, placement) && !isWordDisproved(ledger, placement)) return "operators-word";
  const notReadySinceMs = seemsUnreadySinceMs(ledger, placement);
  if (notReadySinceMs === undefined || placement.unwantedSinceMs === undefined) return undefined;
  const waitedMs = ledger.nowMs - Math.max(notReadySinceMs, placement.unwantedSinceMs);
  const hasRun = waitedMs + CLOCK_RESOLUTION_MS >= forceDetachAfterMs(ledger.world.story);
  return hasRun && timerApplies(ledger, placement) ? "timer" : undefined;
}

export function groundFor(ledger: Ledger, placement: Placement, caller: Caller): Ground | undefined {
  const { disk, machine, offer } = placement;
  if (isOrphansRecord(ledger.attachmentFor(disk, machine))) return orphanGroundKnownTo(caller, ledger, placement);
  if (offer === "never") return "never-offered";
  if (offer === "unmounted") return "unmounted";
  if (isMachineOff(ledger, machine)) return "machine-off";
  const isListed = disk.driver?.lists || isInCloud(ledger.world.story, disk);
  if (isListed && disk.driver?.name !== CEPH && !ledger.world.provider.holds(disk, machine)) return "already-free";
  // A Node can change between being read and being acted on, but not once the change has been heard.
  const changeUnheard = (caller.told.nodes ?? 0) < (ledger.standing(machine)?.changedAtVersion ?? 0);
  return forcingGround(ledger, placement) ?? (changeUnheard ? groundJustRead(ledger, placement) : undefined);
}

export function groundJustRead({ nowMs }: Ledger, { forcibleWhenRead, readAtMs = 0 }: Placement): Ground | undefined {
  return nowMs - readAtMs <= NODE_READ_AGE_MS ? forcibleWhenRead : undefined;
}
