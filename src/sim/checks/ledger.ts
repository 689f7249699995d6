import type { Ground } from "../../core/evidence/ground.ts";
import type { Node, Pod, VolumeAttachment } from "../api/objects.ts";
import { attachmentName, type Disk, NODE_ID_ANNOTATION, nodeIdOf } from "../world/disk.ts";
import { isReady, isVouchedFor, type Machine } from "../world/machine.ts";
import { wantsVolumes } from "../world/pods.ts";
import type { Volume } from "../world/volumes.ts";
import type { Caller } from "../world/witness.ts";
import type { World } from "../world/world.ts";
import type { Exemption } from "./breach.ts";

/** The history of one disk on one machine, as far as the rules care. */
export interface Placement {
  readonly disk: Disk;
  readonly machine: Machine;
  /** Its `volumesAttached` entry. `unmounted` is withdrawn, and since then neither mounted nor in `volumesInUse`. */
  offer: "never" | "standing" | "withdrawn" | "unmounted";
  /** An attach has answered OK, and no detach has been sent since. */
  confirmed: boolean;
  /** The API objects have called it attached, or about to be offered. */
  announced: boolean;
  /** When it last left `volumesInUse`. */
  droppedAtMs?: number;
  /** The ground on which it was given up. Offering it again takes that back. */
  release?: Ground | undefined;
  detachSent?: boolean | undefined;
  /** A ground for forcing it off that held when its Node was last read. */
  forcibleWhenRead?: Ground | undefined;
  readAtMs?: number | undefined;
  /** The same for an orphan. */
  freeableWhenRead?: Ground | undefined;
  /** Its kubelet has restarted, and nothing has shown that the new one knows of the mount. */
  doubt?: Doubt | undefined;
  offeredAtMs?: number | undefined;
  /** When the controller last removed its VolumeAttachment in the place of a separate attacher. */
  finishedAtVersion?: number | undefined;
  /** An operator's word that nothing disproves stands, or stood when its entry was withdrawn or later. */
  vouched?: boolean | undefined;
  unwantedSinceMs?: number | undefined;
  unansweredSinceMs?: number | undefined;
  /** The last attach repeated a confirmed one, and its OK was true or false. */
  repeat?: "true" | "false" | undefined;
  confirmedAtMs?: number;
  /** The last detach answered NOT_FOUND, falsely. */
  toldNotFound?: boolean | undefined;
  /** How many detaches of this attachment have answered NOT_FOUND. */
  notFounds?: number | undefined;
  /** Why the provider may hold it with the product unable to know. */
  untracked?: Exemption | undefined;
  /** A detach has followed its last attach, at a time when the rules let an unanswered one be given up. */
  wasGivenUp?: boolean | undefined;
  /** The attach that was given up named no PersistentVolume on which to note that. */
  wasAbandonedInline?: boolean;
  /** Its entry stood when its Node was last read, and a person had deleted its VolumeAttachment by then. */
  entryWasRecord?: boolean | undefined;
  /** What a person has done to its VolumeAttachment. */
  tampered?: "deleted" | "destroyed" | undefined;
}

interface Doubt {
  readonly sinceMs: number;
  /** The kubelet started without the entry, so no pod's running makes its list worth anything. */
  readonly isLasting: boolean;
}

/** What the API server says, or last said, of one machine. */
export interface Standing {
  node: Node;
  /** Whether a Node describes it now. */
  present: boolean;
  lostAtMs?: number;
  /** The last time without a Node to have ended, counted from when it was last Ready. */
  lastAbsence?: { readonly fromMs: number; readonly toMs: number } | undefined;
  notReadySinceMs: number | undefined;
  turnedReadyAtMs: number;
  /** When its presence, readiness or taint last changed. */
  changedAtVersion: number;
  writtenAtVersion: number;
  registeredAtVersion: number;
  driversAtVersion: number | undefined;
}

/** The checks' memory. It records and answers questions, and judges nothing. */
export class Ledger {
  readonly world: World;
  readonly placements: Placement[] = [];
  readonly #standings = new Map<Machine, Standing>();
  readonly #lastMachineAt = new Map<string, Machine>();
  readonly #runningSinceMs = new Map<string | undefined, number>();
  readonly #scheduledAtVersion = new Map<string | undefined, number>();

  constructor(world: World) {
    this.world = world;
  }

  /** An object's timestamp on the story's clock. */
  msOf(timestamp: string): number {
    return this.nowMs - (this.world.clock.wallMs() - Date.parse(timestamp));
  }

  get nowMs(): number {
    return this.world.clock.monotonicMs();
  }

  placement(disk: Disk, machine: Machine): Placement {
    let placement = this.placements.find((other) => other.disk === disk && other.machine === machine);
    if (!placement) {
      placement = { disk, machine, offer: "never", confirmed: false, announced: false };
      this.placements.push(placement);
      this.#noteWanting(placement);
    }
    return placement;
  }

  placementsAt(disk: Disk, nodeName: string): Placement[] {
    return this.placements.filter((placement) => placement.disk === disk && placement.machine.nodeName === nodeName);
  }

  standing(machine: Machine): Standing | undefined {
    return this.#standings.get(machine);
  }

  /** The machine that the Node of this name describes, or last described. */
  machineAt(nodeName: string): Machine | undefined {
    return this.#lastMachineAt.get(nodeName);
  }

  nodeOf(machine: Machine): Node | undefined {
    const standing = this.#standings.get(machine);
    return standing?.present ? standing.node : undefined;
  }

  attachmentOf(disk: Disk, nodeName: string): VolumeAttachment | undefined {
    return this.world.api.store.get("volumeattachments", attachmentName(disk, nodeName));
  }

  /** The one under the machine's name, unless it has been given one as an orphan under another. */
  attachmentFor(disk: Disk, machine: Machine): VolumeAttachment | undefined {
    const { api, volumes } = this.world;
    const isOrphans = (attachment: VolumeAttachment): boolean =>
      attachment.spec.nodeName.startsWith("orphan-") &&
      volumes.diskOfAttachment(attachment.metadata.name) === disk &&
      this.machineNamedBy(disk, attachment) === machine;
    return api.store.all("volumeattachments").find(isOrphans) ?? this.attachmentOf(disk, machine.nodeName);
  }

  /** Whether the CSINode is that of the machine's own Node and has no other machine's ID, or neither exists. */
  hasRegisteredPlugins(machine: Machine): boolean {
    const { api, story } = this.world;
    const csiNode = api.store.get("csinodes", machine.nodeName);
    const [owner] = csiNode?.metadata.ownerReferences ?? [];
    const isInherited = story.drivers.some((driver) =>
      csiNode?.spec.drivers?.some(({ name, nodeID }) => name === driver.name && nodeID !== nodeIdOf(driver, machine)),
    );
    return owner?.uid === this.nodeOf(machine)?.metadata.uid && !isInherited;
  }

  /** The machine that a detach of this VolumeAttachment would reach. */
  machineNamedBy(disk: Disk, attachment: VolumeAttachment): Machine | undefined {
    const nodeId = attachment.metadata.annotations?.[NODE_ID_ANNOTATION];
    return disk.driver && nodeId ? this.world.provider.machineWithId(disk.driver, nodeId) : undefined;
  }

  /** The pods that name this disk and have not finished, whether or not its objects still resolve. */
  claimants(disk: Disk, machine: Machine): { pod: Pod; volume: Volume }[] {
    if (this.machineAt(machine.nodeName) !== machine) return [];
    const found = [];
    for (const pod of this.world.api.store.all("pods")) {
      if (pod.spec.nodeName !== machine.nodeName || !wantsVolumes(pod)) continue;
      for (const volume of this.world.volumes.ofPod(pod)) if (volume.disk === disk) found.push({ pod, volume });
    }
    return found;
  }

  /** A pod that wants the disk there, and of which this process has been told everything that it needs. */
  claimantKnownTo({ told }: Caller, { disk, machine }: Placement): Pod | undefined {
    if ((told.nodes ?? 0) < (this.standing(machine)?.registeredAtVersion ?? 0)) return undefined;
    return this.claimants(disk, machine).find(
      ({ pod, volume }) =>
        this.#wants(pod, volume) &&
        (told.pods ?? 0) >= (this.#scheduledAtVersion.get(pod.metadata.uid) ?? 0) &&
        (told.persistentvolumes ?? 0) >= volume.pvVersion &&
        (told.persistentvolumeclaims ?? 0) >= (volume.claimVersion ?? 0),
    )?.pod;
  }

  runningSinceMs(pod: Pod): number {
    return this.#runningSinceMs.get(pod.metadata.uid) ?? this.nowMs;
  }

  notePod(before: Pod | undefined, pod: Pod, version: number): void {
    const { nodeName } = pod.spec;
    if (nodeName === undefined) return;
    if (!before?.spec.nodeName) this.#scheduledAtVersion.set(pod.metadata.uid, version);
    const started = pod.status?.phase === "Running" && before?.status?.phase !== "Running";
    if (started) this.#runningSinceMs.set(pod.metadata.uid, this.nowMs);
    for (const { disk } of this.world.volumes.ofPod(pod)) {
      for (const placement of this.placementsAt(disk, nodeName)) {
        // A pod that never ran may have come and gone unseen, so only one that runs restarts the timer.
        if (started && this.machineAt(nodeName) === placement.machine) placement.unwantedSinceMs = undefined;
        this.#noteWanting(placement);
      }
    }
  }

  noteNodeLost(machine: Machine, version: number): void {
    const standing = this.#standings.get(machine) as Standing;
    standing.present = false;
    standing.lostAtMs = this.nowMs;
    standing.notReadySinceMs ??= this.nowMs;
    standing.changedAtVersion = standing.writtenAtVersion = version;
  }

  noteNode(machine: Machine, node: Node, version: number): void {
    const last = this.#standings.get(machine);
    const same =
      last?.present && isReady(last.node) === isReady(node) && isVouchedFor(last.node) === isVouchedFor(node);
    this.#standings.set(machine, {
      node,
      present: true,
      lastAbsence:
        last && !last.present ? { fromMs: last.notReadySinceMs ?? this.nowMs, toMs: this.nowMs } : last?.lastAbsence,
      writtenAtVersion: version,
      notReadySinceMs: isReady(node) ? undefined : (last?.notReadySinceMs ?? this.nowMs),
      turnedReadyAtMs:
        last && (!isReady(node) || last.notReadySinceMs === undefined) ? last.turnedReadyAtMs : this.nowMs,
      changedAtVersion: same ? last.changedAtVersion : version,
      registeredAtVersion: last?.present ? last.registeredAtVersion : version,
      driversAtVersion: last?.driversAtVersion,
    });
    if (this.machineAt(machine.nodeName) === machine) return;
    this.#lastMachineAt.set(machine.nodeName, machine);
    this.noteWants();
  }

  noteWants(): void {
    for (const placement of this.placements) this.#noteWanting(placement);
  }

  /** Losing its PersistentVolume takes nothing from a pod that runs, unless another could be mistaken for it. */
  #wants(pod: Pod, volume: Volume): boolean {
    const { volumes } = this.world;
    if (volumes.resolves(volume)) return true;
    return (
      pod.status?.phase === "Running" && !volumes.all.some((other) => other !== volume && other.disk === volume.disk)
    );
  }

  #noteWanting(placement: Placement): void {
    const wanted = this.claimants(placement.disk, placement.machine).some(({ pod, volume }) =>
      this.#wants(pod, volume),
    );
    if (!wanted) placement.unwantedSinceMs ??= this.nowMs;
  }
}
