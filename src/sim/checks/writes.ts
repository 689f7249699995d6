import type { Change, Node, VolumeAttachment } from "../api/objects.ts";
import { isCovered, isInCloud } from "../world/cloud.ts";
import { type Disk, finalizerOf, needsProvider } from "../world/disk.ts";
import { isOffWithin, type Machine, reportsAttached, showsInUse } from "../world/machine.ts";
import type { Caller } from "../world/witness.ts";
import { mayMissNews } from "./blind-spots.ts";
import { cloudDeniesDisk, forcingGround, groundJustRead, isAttachOverdue } from "./grounds.ts";
import { describePlacement, type Judge, tamperingExemption } from "./judge.ts";
import type { Ledger, Placement } from "./ledger.ts";
import { isRecordedFor, lacksSecret } from "./obstacles.ts";
import { isMachineOff, READING_AGE_MS } from "./power.ts";
import { watchRestarts } from "./restarts.ts";
import { isShutDown } from "./shutdown.ts";

/** Follows every change in the API server, keeps the ledger up to date and judges the product's writes. */
export class WriteChecks {
  readonly #ledger: Ledger;
  readonly #judge: Pick<Judge, "find">;
  readonly #callerNamed: (name: string) => Caller | undefined;

  constructor(ledger: Ledger, judge: Pick<Judge, "find">, callerNamed: (name: string) => Caller | undefined) {
    this.#ledger = ledger;
    this.#judge = judge;
    this.#callerNamed = callerNamed;
    ledger.world.api.store.observe((change) => this.#onChange(change));
    watchRestarts(ledger);
  }

  #onChange(change: Change): void {
    if (change.resource === "leases" || change.resource === "events") return;
    const ledger = this.#ledger;
    const writer = this.#callerNamed(change.by);
    const { name, annotations } = change.object.metadata;
    if (writer && annotations?.["mooring/ignore"]) {
      this.#judge.find("S3", `${writer.name} writes to ${change.object.kind} ${name}, which it was told to ignore`);
    }
    if (change.resource === "pods") ledger.notePod(change.before, change.object, change.version);
    else if (change.resource === "nodes") this.#onNode(change.before, change.after, change.version, writer);
    else if (change.resource === "volumeattachments") this.#onAttachment(change, writer);
    else if (change.resource === "persistentvolumes" && !change.after) ledger.noteWants();
    else if (change.resource === "persistentvolumes") {
      for (const placement of ledger.placements) if (!placement.disk.driver) this.#noteWord(placement);
    } else if (change.resource === "csinodes" && change.after) {
      const machine = ledger.machineAt(name);
      const standing = machine && ledger.standing(machine);
      if (standing) standing.driversAtVersion ??= change.version;
    }
  }

  #onNode(before: Node | undefined, after: Node | undefined, version: number, writer: Caller | undefined): void {
    const ledger = this.#ledger;
    const previous = before && ledger.world.machineOf(before);
    const machine = after && ledger.world.machineOf(after);
    if (previous && previous !== machine) {
      ledger.noteNodeLost(previous, version);
      for (const placement of ledger.placements)
        if (placement.machine === previous) this.#withdraw(placement, before, undefined);
    }
    if (!machine || !after) return;
    ledger.noteNode(machine, after, version);

    if (writer && before?.status.volumesAttached !== after.status.volumesAttached) {
      for (const disk of ledger.world.volumes.disks) {
        if (reportsAttached(after, disk) && !reportsAttached(before, disk))
          this.#offer(ledger.placement(disk, machine), writer);
      }
    }
    for (const placement of ledger.placements) {
      if (placement.machine.nodeName === machine.nodeName) this.#noteWord(placement);
      if (placement.machine !== machine) continue;
      if (!reportsAttached(after, placement.disk)) this.#withdraw(placement, after, writer);
      else if (placement.offer === "never" && placement.disk.attachedTo.has(machine)) placement.offer = "standing";
    }
  }

  /** A word that lapses before the entry is withdrawn excuses nothing afterwards. */
  #noteWord(placement: Placement): void {
    const grounds = [forcingGround(this.#ledger, placement), groundJustRead(this.#ledger, placement)];
    placement.vouched = grounds.includes("operators-word") || (placement.vouched && placement.offer !== "standing");
  }

  #offer(placement: Placement, writer: Caller): void {
    const { disk, machine } = placement;
    const what = `${writer.name} reports ${describePlacement(placement)} attached`;
    if (needsProvider(disk) && !placement.confirmed && !this.#isConfirmedUnderSameName(placement, writer)) {
      this.#judge.find("S6", `${what} with no attach confirmed`, tamperingExemption(placement));
    }
    for (const other of disk.singleNode ? this.#ledger.placements : []) {
      if (other.disk !== disk || other.machine === machine) continue;
      // With nothing to detach, only the other machine's own word, or the operator's, says that it has let go.
      const mayHold =
        other.offer === "standing" ||
        (!needsProvider(disk) && other.offer === "withdrawn" && !other.vouched && !this.#hasBeenOff(other));
      if (mayHold)
        this.#judge.find("S1", `${what} while ${other.machine.label} may hold it`, tamperingExemption(other));
    }
    const attachment = this.#ledger.attachmentOf(disk, machine.nodeName);
    const isMended = attachment?.status?.attached && !attachment.metadata.deletionTimestamp;
    if (isMended && !this.#ledger.world.provider.isPending(disk, machine, "detach")) placement.tampered = undefined;
    Object.assign(placement, {
      offer: "standing",
      offeredAtMs: this.#ledger.nowMs,
      announced: true,
      release: undefined,
      detachSent: false,
      vouched: false,
    });
  }

  /** Whether a provider could have seen the machine off since the offer, and it has not mounted the disk again. */
  #hasBeenOff({ disk, machine, offeredAtMs = 0 }: Placement): boolean {
    const { world, nowMs } = this.#ledger;
    const isSeen = isCovered(world.story, machine) && isOffWithin(machine, nowMs, nowMs - offeredAtMs + READING_AGE_MS);
    return (isSeen || isShutDown(world, machine, offeredAtMs)) && !machine.mounts.has(disk);
  }

  /** Nobody can tell two machines of one name apart until the Node, and the node ID if that changes, have changed. */
  #isConfirmedUnderSameName({ disk, machine }: Placement, writer: Caller): boolean {
    const { machines } = this.#ledger.world;
    const knowsNodeId = (writer.told.csinodes ?? 0) >= (this.#ledger.standing(machine)?.driversAtVersion ?? Infinity);
    const isNewer = (other: Machine): boolean => machines.indexOf(other) > machines.indexOf(machine);
    return this.#ledger
      .placementsAt(disk, machine.nodeName)
      .some((other) => other.confirmed && (isNewer(other.machine) || (!disk.driver?.namesNodes && !knowsNodeId)));
  }

  #withdraw(placement: Placement, node: Node | undefined, writer: Caller | undefined): void {
    if (placement.offer === "standing") {
      placement.offer = "withdrawn";
      this.#requireRecord(placement, writer);
    }
    if (
      placement.offer === "withdrawn" &&
      !showsInUse(node, placement.disk) &&
      !placement.machine.mounts.has(placement.disk)
    )
      placement.offer = "unmounted";
  }

  #onAttachment(change: Change & { resource: "volumeattachments" }, writer: Caller | undefined): void {
    const ledger = this.#ledger;
    const { before, after, object } = change;
    const { nodeName } = object.spec;
    const disk = ledger.world.volumes.diskOfAttachment(object.metadata.name);
    if (!disk) {
      this.#judge.find("S3", `VolumeAttachment ${object.metadata.name} on ${nodeName} is named after no disk`);
      return;
    }
    const machine = ledger.machineNamedBy(disk, object) ?? ledger.machineAt(nodeName);
    const named = machine && ledger.placement(disk, machine);
    // Where no node ID tells two machines apart, nothing shows that it was confirmed only after the recorded one had gone.
    const recorded = ledger.world.machines.find((each) => isRecordedFor(object, each));
    if (recorded && !ledger.nodeOf(recorded) && after?.status?.attached)
      ledger.placement(disk, recorded).announced = true;
    const placements = named && nodeName.startsWith("orphan-") ? [named] : ledger.placementsAt(disk, nodeName);
    // When the record passes to a later machine, it does not say whether the entry was still there as that one started.
    const hasPassed = recorded && before && !isRecordedFor(before, recorded) && disk.driver?.namesNodes;
    if (hasPassed && placements.some(({ announced }) => announced)) ledger.placement(disk, recorded).announced = true;
    if (writer && after?.status?.attached && !before?.status?.attached)
      this.#judgeMarkedAttached(disk, after, placements, writer);

    for (const placement of placements) {
      if (change.by === "person" && !after) placement.tampered = "destroyed";
      else if (change.by === "person" && after?.metadata.deletionTimestamp && !before?.metadata.deletionTimestamp) {
        placement.tampered ??= "deleted";
      }
      if ((placement === named || placement.confirmed) && after?.status?.attached) placement.announced = true;
      this.#noteWord(placement);
      // An attacher sees no Leases, so it cannot know that a word on the object has been refuted.
      placement.vouched ||=
        placement === named &&
        writer?.role === "attacher" &&
        object.metadata.annotations?.["mooring/node-is-off"] === "true";
      if (before) this.#requireRecord(placement, writer);
      if (!after && writer?.role === "controller" && disk.driver?.ownAttacher)
        placement.finishedAtVersion = change.version;
      if (!after && writer) this.#close(placement);
    }
  }

  #judgeMarkedAttached(
    disk: Disk,
    attachment: VolumeAttachment,
    placements: readonly Placement[],
    writer: Caller,
  ): void {
    if (
      !needsProvider(disk) ||
      attachment.metadata.deletionTimestamp ||
      placements.some((placement) => placement.confirmed)
    )
      return;
    const text = `${writer.name} marks ${disk.name} on ${attachment.spec.nodeName} attached with no attach confirmed`;
    this.#judge.find("S6", text, placements.map(tamperingExemption).find(Boolean));
  }

  /** Whatever the provider holds must be named by a VolumeAttachment with its finalizer, or by a standing entry. */
  #requireRecord(placement: Placement, writer: Caller | undefined): void {
    const ledger = this.#ledger;
    const { disk, machine } = placement;
    if (!disk.driver || !disk.ours || !ledger.world.provider.holds(disk, machine) || placement.offer === "standing")
      return;
    const attachment = ledger.attachmentFor(disk, machine);
    const isHeld = attachment?.metadata.finalizers?.includes(finalizerOf(disk.driver));
    if (attachment && isHeld && ledger.machineNamedBy(disk, attachment) === machine) return;
    // Where the ID is the name, the entry leads to a successor even before its kubelet has taken the Node over.
    const { machines, api, story } = ledger.world;
    const hasName = machines.findLast(({ nodeName }) => nodeName === machine.nodeName) === machine;
    const isUnseen =
      hasName && !ledger.nodeOf(machine) && ledger.placementsAt(disk, machine.nodeName).some((one) => one.tampered);
    if (disk.driver.namesNodes && isUnseen && reportsAttached(api.store.get("nodes", machine.nodeName), disk)) return;

    // A person deleted the object, and then the Node whose entry was to stand in for it.
    const lostBoth = placement.tampered && (!writer || (placement.entryWasRecord && !ledger.nodeOf(machine)));
    if (placement.tampered === "destroyed" || lostBoth) placement.untracked ??= "record-destroyed";
    const isTimedOut =
      (placement.notFounds ?? 0) > 1 && !ledger.nodeOf(machine) && forcingGround(ledger, placement) === "timer";
    const cloudAgrees = writer?.role === "controller" && cloudDeniesDisk(ledger, placement);
    if (placement.toldNotFound && (placement.vouched || isMachineOff(ledger, machine) || isTimedOut || cloudAgrees))
      placement.untracked ??= "trusted-detach-answer";
    // The detach may have failed, or lacked its Secret. Readings can then end it, as long as the attach has not landed.
    const wasGivenUp = placement.wasGivenUp || (lacksSecret(ledger, disk) && isAttachOverdue(ledger, placement));
    const isReadable = disk.driver.lists || isInCloud(story, disk);
    if (wasGivenUp && isReadable && !disk.attachedTo.has(machine)) placement.untracked ??= "abandoned-attach";
    const text = `the last record of ${describePlacement(placement)} is gone, while the provider has it or is attaching it`;
    this.#judge.find(isHeld ? "S5" : "S4", text, placement.untracked);
  }

  /** The product has removed the VolumeAttachment. If the disk has left too, the next attachment starts afresh. */
  #close(placement: Placement): void {
    const { disk, machine } = placement;
    if (!needsProvider(disk) || placement.offer === "standing" || this.#ledger.world.provider.holds(disk, machine))
      return;
    // A pod that runs on keeps the kubelet's record of the volume, with whatever a restart did to it.
    const { world, nowMs } = this.#ledger;
    const podRunsOn = this.#ledger.claimants(disk, machine).some(({ pod }) => pod.status?.phase === "Running");
    const maySeemToRun = podRunsOn || mayMissNews(world.story, nowMs, nowMs);
    // A successor cannot tell an unrecorded release from a person's deletion, nor a waiting pod from one that has mounted it.
    const { doubt } = placement;
    const isInherited = doubt?.isLasting && mayMissNews(world.story, doubt.sinceMs);
    const mayBeMounted = isInherited && showsInUse(this.#ledger.nodeOf(machine), disk);
    const fresh: Partial<Placement> = {
      offer: "never",
      confirmed: false,
      // Whoever deletes the object by hand does not end the mount of a pod that runs on.
      announced: placement.announced && maySeemToRun && placement.tampered !== undefined,
      release: undefined,
      detachSent: false,
      vouched: false,
      unansweredSinceMs: undefined,
      notFounds: undefined,
      untracked: undefined,
      wasGivenUp: undefined,
      doubt: podRunsOn || mayBeMounted ? doubt : undefined,
    };
    Object.assign(placement, fresh);
  }
}
