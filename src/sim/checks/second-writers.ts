import type { Change, Pod } from "../api/objects.ts";
import { MINUTE, SECOND } from "../clock.ts";
import { spoilsListings } from "../story/generate-writers.ts";
import { isInCloud } from "../world/cloud.ts";
import type { Disk } from "../world/disk.ts";
import { type Machine, reportsAttached } from "../world/machine.ts";
import type { DriverCall } from "../world/witness.ts";
import type { Judge } from "./judge.ts";
import type { Ledger } from "./ledger.ts";

const LISTING_AGE_MS = 35 * SECOND;
const LISTING_LAG_MS = 3 * MINUTE;
/** The last look at etcd may be 5 s old when a detach leaves. */
const NOTICES_WITHIN_MS = 5_100;

function writes({ story }: Ledger["world"], pod: Pod): boolean {
  return !story.apps.find(({ name }) => name === pod.metadata.labels?.app)?.readOnly;
}

/** Whether a disk that is shared only for reading may rightly be kept to one of these two machines. */
export function mayKeepApart(ledger: Ledger, disk: Disk, machine: Machine, rival: Machine): boolean {
  if (!disk.sharedForReading) return false;
  const { world } = ledger;
  const [here, there] = [ledger.claimants(disk, machine), ledger.claimants(disk, rival)];
  return (
    there.length === 0 || [...here, ...there].some(({ pod }) => writes(world, pod)) || hasBeenWritten(ledger, disk)
  );
}

/** A writer has joined one of several readers, which no controller can prevent. */
export function isSharedWithWriter(ledger: Ledger, disk: Disk): boolean {
  const { world } = ledger;
  const holders = world.machines.filter((machine) => reportsAttached(ledger.nodeOf(machine), disk));
  const hasWriter = holders.some((machine) => ledger.claimants(disk, machine).some(({ pod }) => writes(world, pod)));
  return disk.sharedForReading === true && holders.length > 1 && (hasWriter || hasBeenWritten(ledger, disk));
}

/** Whether a node still has the mount that a writer asked for. */
function hasBeenWritten({ world }: Ledger, disk: Disk): boolean {
  const hasWriter = world.story.apps.some(({ volumes, readOnly }) => !readOnly && volumes.includes(disk.name));
  const pv = world.api.store.get("persistentvolumes", `pv-${disk.name}`);
  return hasWriter && pv?.metadata.annotations?.["mooring/holder"] !== undefined;
}

/** Judges what could make a second writer unseen: a shared disk, another's machine, or a view from before a restore. */
export class SecondWriterChecks {
  readonly #ledger: Ledger;
  readonly #judge: Judge;
  /** As `disk node`, wherever a pod that only reads has ever been. Any other offer was for a writer, however stale the view. */
  readonly #read = new Set<string>();
  readonly #recordGoneAtMs = new Map<Disk | undefined, number>();

  constructor(ledger: Ledger, judge: Judge) {
    this.#ledger = ledger;
    this.#judge = judge;
    ledger.world.api.store.observe((change) => this.#onChange(change));
  }

  callSent({ kind, caller, disk, machine }: DriverCall): void {
    const { world, nowMs } = this.#ledger;
    if (kind === "detach" && nowMs - (caller.misledSinceMs ?? nowMs) > NOTICES_WITHIN_MS)
      this.#judge.find("S2", `${caller.name} detaches ${disk.name} on a view from before etcd was restored`);
    if (kind === "detach" || !disk.singleNode || !this.#isListed(disk)) return;
    if (nowMs - (this.#recordGoneAtMs.get(disk) ?? -LISTING_LAG_MS) < LISTING_LAG_MS) return;
    for (const other of disk.attachedTo) {
      const isPlain = world.provider.attachedForMs(disk, other) >= Math.min(LISTING_AGE_MS, nowMs);
      if (other.isSpare && other !== machine && isPlain)
        this.#judge.find("S1", `${caller.name} attaches ${disk.name}, which every listing shows on ${other.label}`);
    }
  }

  /** To the process that makes the calls. */
  #isListed(disk: Disk): boolean {
    const { story } = this.#ledger.world;
    if (disk.driver?.native || spoilsListings(story)) return false;
    return disk.driver?.lists === true || (isInCloud(story, disk) && !disk.driver?.ownAttacher);
  }

  #onChange(change: Change): void {
    const { world, nowMs } = this.#ledger;
    if (change.resource === "volumeattachments" && !change.after)
      this.#recordGoneAtMs.set(world.volumes.diskOfAttachment(change.object.metadata.name), nowMs);
    if (change.resource === "pods" && !writes(world, change.object))
      for (const { disk } of world.volumes.ofPod(change.object))
        this.#read.add(`${disk.name} ${change.object.spec.nodeName}`);
    if (change.resource !== "nodes") return;
    const { name } = change.object.metadata;
    for (const disk of world.volumes.disks) {
      if (!disk.sharedForReading || !reportsAttached(change.after, disk) || reportsAttached(change.before, disk))
        continue;
      for (const node of world.api.store.all("nodes")) {
        const other = node.metadata.name;
        const allRead = [name, other].every((one) => this.#read.has(`${disk.name} ${one}`));
        if (other !== name && reportsAttached(node, disk) && !allRead)
          this.#judge.find("S1", `${disk.name} is reported on ${name} beside ${other}, and one of them writes`);
      }
    }
  }
}
