import { sameJson } from "../api/json.ts";
import type { Change, VolumeAttachment } from "../api/objects.ts";
import { MINUTE, SECOND } from "../clock.ts";
import { type Step, TRAPS } from "../story/story.ts";
import { isInCloud } from "../world/cloud.ts";
import type { Disk } from "../world/disk.ts";
import {
  agentSaysMounted,
  isConnected,
  isReady,
  isVouchedFor,
  isYoungerThan,
  type Machine,
  showsInUse,
} from "../world/machine.ts";
import { STOCK } from "../world/stock.ts";
import type { Breach } from "./breach.ts";
import { describePlacement, type Judge } from "./judge.ts";
import type { Ledger, Placement } from "./ledger.ts";
import { mayMistakeSuccessor } from "./obstacles.ts";
import { isProvablyOff, isWatched, mayHaveLostMachine } from "./power.ts";
import { isMarkedOff } from "./words.ts";

/** Time for a first power reading to time out, and for the label to be written. */
const NOTICE_MS = 30 * SECOND;
/** After a fault: a silent watch noticed, an election, the longest backoff. */
const RECOVERY_MS = 3 * MINUTE;
const HINDERING: ReadonlySet<string> = new Set([
  ...TRAPS,
  ...["crash", "restart", "pause", "skew-clock", "api-outage", "restore-etcd"],
  ...["lag-watch", "drop-watch", "expire-watch", "silence-watch"],
]);

interface Watch {
  /** Since when the API objects have shown that Kubernetes' own controller may take the mounted disk. */
  atRiskSinceMs?: number | undefined;
  /** It has carried a hold during that time, after which no fault of the guard's excuses its loss. */
  wasHeld?: boolean;
  /** An operator has given the word during that time. */
  wasVouched?: boolean;
  isBeingPulled?: boolean;
}

/** Beside a guard with a provider, S1 and S2 hold for the disks themselves, whoever makes the write. */
export class HoldChecks {
  readonly #ledger: Ledger;
  readonly #judge: Judge;
  readonly #watches = new Map<Placement, Watch>();
  readonly #unhinderedFromMs: number;

  constructor(ledger: Ledger, judge: Judge) {
    const { story, api } = ledger.world;
    this.#ledger = ledger;
    this.#judge = judge;
    this.#unhinderedFromMs = unhinderedFrom(story.steps);
    if (story.guard === "acting" && story.provider) api.store.observe((change) => this.#onChange(change));
  }

  detaching(disk: Disk, machine: Machine): void {
    const placement = this.#ledger.placement(disk, machine);
    if (this.#watches.get(placement)?.isBeingPulled && machine.mounts.has(disk))
      this.#judge.find("S2", `Kubernetes pulls ${describePlacement(placement)} from under its mount, with no ground`);
  }

  #onChange(change: Change): void {
    if (change.resource === "leases" || change.resource === "events") return;
    for (const placement of this.#ledger.placements) this.#follow(placement);
    if (change.resource === "volumeattachments" && change.by === STOCK) {
      if (!change.before) this.#judgeCreation(change.object);
      else for (const placement of this.#owedHolds(change.object)) this.#watch(placement).isBeingPulled = true;
    }
  }

  #judgeCreation({ spec }: VolumeAttachment): void {
    for (const other of this.#ledger.world.api.store.all("volumeattachments")) {
      if (other.spec.nodeName === spec.nodeName || !sameJson(other.spec.source, spec.source)) continue;
      for (const placement of other.metadata.deletionTimestamp ? [] : this.#owedHolds(other)) {
        if (placement.disk.singleNode)
          this.#judge.find("S1", `Kubernetes gives ${spec.nodeName} ${describePlacement(placement)}, which is mounted`);
      }
    }
  }

  #owedHolds(attachment: VolumeAttachment): Placement[] {
    const ledger = this.#ledger;
    const disk = ledger.world.volumes.diskOfAttachment(attachment.metadata.name);
    const machine = disk && ledger.machineNamedBy(disk, attachment);
    if (!disk?.ours || !machine || !isMountedOn(ledger.placement(disk, machine)) || !isWatched(ledger, machine))
      return [];
    const placement = ledger.placement(disk, machine);
    const { atRiskSinceMs, wasHeld, wasVouched } = this.#watch(placement);
    if (atRiskSinceMs === undefined || wasVouched || !hasItsPv(ledger, attachment)) return [];
    // Nothing but its Node says which machine has another driver's disk, and a guard that was away may have missed it.
    const isKnown = this.#unhinderedFromMs === 0 || isInCloud(ledger.world.story, disk) || ledger.nodeOf(machine);
    const hadTime = ledger.nowMs - Math.max(atRiskSinceMs, this.#unhinderedFromMs) > NOTICE_MS;
    return wasHeld || (isKnown && hadTime) ? [placement] : [];
  }

  #follow(placement: Placement): void {
    const ledger = this.#ledger;
    const { disk, machine } = placement;
    const node = ledger.nodeOf(machine);
    const isLeftMounted = agentSaysMounted(node, disk) && ledger.claimants(disk, machine).length === 0;
    const isUnready = (!node || !isReady(node)) && showsInUse(ledger.standing(machine)?.node, disk);
    if (!isMountedOn(placement) || !(isUnready || isLeftMounted)) {
      this.#watches.set(placement, {
        isBeingPulled: isMountedOn(placement) && this.#watch(placement).isBeingPulled === true,
      });
      return;
    }
    const watch = this.#watch(placement);
    const last = ledger.standing(machine)?.node;
    watch.atRiskSinceMs ??= ledger.nowMs;
    watch.wasHeld ||= ledger.attachmentOf(disk, machine.nodeName)?.metadata.labels?.["mooring/hold"] !== undefined;
    watch.wasVouched ||= (last !== undefined && isVouchedFor(last)) || isMarkedOff(ledger, placement);
  }

  #watch(placement: Placement): Watch {
    const watch = this.#watches.get(placement) ?? {};
    this.#watches.set(placement, watch);
    return watch;
  }
}

function isMountedOn({ disk, machine }: Placement): boolean {
  return machine.mounts.has(disk) && disk.attachedTo.has(machine);
}

/** Without it, nothing tells a guard which disk the object is for. */
function hasItsPv({ world }: Ledger, { spec: { source } }: VolumeAttachment): boolean {
  return (
    !source.persistentVolumeName || world.api.store.get("persistentvolumes", source.persistentVolumeName) !== undefined
  );
}

function unhinderedFrom(steps: readonly Step[]): number {
  const lastMs = Math.max(0, ...steps.map(({ atMs }) => atMs));
  const ends = steps
    .filter((step) => HINDERING.has(step.do))
    // A trap may lie in wait until the story is over.
    .map((step) => ("on" in step ? lastMs : step.atMs) + ("forMs" in step ? (step.forMs ?? 0) : 0) + RECOVERY_MS);
  return Math.max(0, ...ends);
}

/** A hold that outlasts its reason is an outage. */
export function holdDebts(ledger: Ledger): Breach[] {
  const { api, volumes } = ledger.world;
  const held = api.store.all("volumeattachments").filter(({ metadata }) => metadata.labels?.["mooring/hold"]);
  const slots = api.store
    .all("nodes")
    .filter(({ metadata }) => metadata.labels?.["mooring/hold-slot"])
    .filter(({ metadata }) => !held.some(({ spec }) => spec.nodeName === metadata.name))
    .map(({ metadata }) => `${metadata.name} keeps its slot with nothing held`);
  const holds = held.flatMap((attachment) => {
    const disk = volumes.diskOfAttachment(attachment.metadata.name);
    const machine = disk && ledger.machineNamedBy(disk, attachment);
    if (!disk || !machine || attachment.metadata.deletionTimestamp) return [];
    const reason = whyNoHold(ledger, ledger.placement(disk, machine), attachment);
    return reason ? [`${describePlacement(ledger.placement(disk, machine))} is still held, though ${reason}`] : [];
  });
  return [...holds, ...slots].map((text) => ({ rule: "L2", text }));
}

function whyNoHold(ledger: Ledger, placement: Placement, attachment: VolumeAttachment): string | undefined {
  const { disk, machine } = placement;
  if (isProvablyOff(ledger, placement)) return "its machine is off";
  // A guard that did not see the Node pass to another machine takes the two for one.
  const isMistaken = mayHaveLostMachine(ledger, disk, machine) || mayMistakeSuccessor(ledger, placement);
  const seen = isMistaken ? (ledger.machineAt(machine.nodeName) ?? machine) : machine;
  if (!isWatched(ledger, seen) && !isConnected(machine)) return "no provider covers its silent machine";
  const node = ledger.nodeOf(machine);
  // A Node that has registered again cannot speak for the mounts of the one before.
  const isFree = node && isReady(node) && !showsInUse(node, disk) && !isYoungerThan(node, attachment);
  return isFree && !machine.mounts.has(disk) ? "it is unmounted" : undefined;
}
