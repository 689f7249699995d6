import type { Ground } from "../../core/ground.ts";
import { SECOND } from "../clock.ts";
import { forceDetachAfterMs } from "../story/story.ts";
import { isInCloud } from "../world/cloud.ts";
import { CEPH, needsProvider } from "../world/disk.ts";
import { HEARTBEAT_MS } from "../world/heartbeats.ts";
import { isVouchedFor } from "../world/machine.ts";
import type { Caller } from "../world/witness.ts";
import type { Berth, Ledger } from "./ledger.ts";
import { isOrphansRecord, orphanGroundKnownTo } from "./orphans.ts";
import { isMachineOff, isWatched } from "./power.ts";
import { isMarkedOff, isWordDisproved } from "./words.ts";

// The grounds for release, read from what is true.

/** Timestamps and the Date header each drop the fraction of a second. */
export const CLOCK_RESOLUTION_MS = 2 * SECOND;

/** A reply may take 10 s, the decision come 2 s later, and its request wait 2 s more in line. */
const NODE_READ_AGE_MS = 14 * SECOND;

export function timerApplies(ledger: Ledger, { disk, machine }: Berth): boolean {
  const { world } = ledger;
  if (isWatched(ledger, machine)) return false;
  return needsProvider(disk) && disk.driver?.name !== CEPH && Number.isFinite(forceDetachAfterMs(world.story));
}

/** A Lease is read a moment before each step, so a kubelet that is only just back may be missed. */
const LEASE_READ_AGE_MS = 5 * SECOND;

function isRenewingLease(ledger: Ledger, { machine }: Berth): boolean {
  const [{ nowMs }, { heartbeats }] = [ledger, machine];
  // A Lease does not say which of two machines of one name renewed it.
  if (!heartbeats || ledger.machineAt(machine.nodeName) !== machine) return false;
  return nowMs - heartbeats.lastMs <= HEARTBEAT_MS && nowMs - heartbeats.firstMs > LEASE_READ_AGE_MS;
}

export function hasOperatorsWord(ledger: Ledger, berth: Berth): boolean {
  if (isRenewingLease(ledger, berth)) return false;
  const last = ledger.standing(berth.machine)?.node;
  // A Node that passes to another machine does not show for which of them a taint was meant.
  const current = ledger.world.api.store.get("nodes", berth.machine.nodeName);
  const nodes = current?.metadata.uid === last?.metadata.uid ? [last, current] : [last];
  return nodes.some((node) => node && isVouchedFor(node)) || isMarkedOff(ledger, berth);
}

/** The grounds that take a disk from a machine that may be using it. */
export function forcingGround(ledger: Ledger, berth: Berth): Ground | undefined {
  if (hasOperatorsWord(ledger, berth) && !isWordDisproved(ledger, berth)) return "operators-word";
  const notReadySinceMs = ledger.standing(berth.machine)?.notReadySinceMs;
  if (notReadySinceMs === undefined || berth.unwantedSinceMs === undefined) return undefined;
  const waitedMs = ledger.nowMs - Math.max(notReadySinceMs, berth.unwantedSinceMs);
  const hasRun = waitedMs + CLOCK_RESOLUTION_MS >= forceDetachAfterMs(ledger.world.story);
  return hasRun && timerApplies(ledger, berth) ? "timer" : undefined;
}

export function groundFor(ledger: Ledger, berth: Berth, caller: Caller): Ground | undefined {
  const { disk, machine, offer } = berth;
  if (isOrphansRecord(ledger.attachmentFor(disk, machine))) return orphanGroundKnownTo(caller, ledger, berth);
  if (offer === "never") return "never-offered";
  if (offer === "unmounted") return "unmounted";
  if (isMachineOff(ledger, machine)) return "machine-off";
  const isListed = disk.driver?.lists || isInCloud(ledger.world.story, disk);
  if (isListed && disk.driver?.name !== CEPH && !ledger.world.provider.holds(disk, machine)) return "already-free";
  // A Node can change between being read and being acted on, but not once the change has been heard.
  const changeUnheard = (caller.told.nodes ?? 0) < (ledger.standing(machine)?.changedAtVersion ?? 0);
  return forcingGround(ledger, berth) ?? (changeUnheard ? groundJustRead(ledger, berth) : undefined);
}

export function groundJustRead({ nowMs }: Ledger, { forcibleWhenRead, readAtMs = 0 }: Berth): Ground | undefined {
  return nowMs - readAtMs <= NODE_READ_AGE_MS ? forcibleWhenRead : undefined;
}
