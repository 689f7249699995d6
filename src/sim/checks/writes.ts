import type { Change, Node, VolumeAttachment } from "../api/objects.ts";
import { isCovered } from "../world/cloud.ts";
import { type Disk, finalizerOf, needsProvider } from "../world/disk.ts";
import { isOffWithin, type Machine, reportsAttached, showsInUse } from "../world/machine.ts";
import type { Caller } from "../world/witness.ts";
import { hasOperatorsWord } from "./grounds.ts";
import { describeBerth, type Judge, tamperingExemption } from "./judge.ts";
import type { Berth, Ledger } from "./ledger.ts";
import { isRecordedFor } from "./obstacles.ts";
import { isMachineOff, READING_AGE_MS } from "./power.ts";
import { watchRestarts } from "./restarts.ts";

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
      for (const berth of ledger.berths) berth.vouched ||= !berth.disk.driver && hasOperatorsWord(ledger, berth);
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
      for (const berth of ledger.berths) if (berth.machine === previous) this.#withdraw(berth, before, undefined);
    }
    if (!machine || !after) return;
    ledger.noteNode(machine, after, version);

    if (writer && before?.status.volumesAttached !== after.status.volumesAttached) {
      for (const disk of ledger.world.volumes.disks) {
        if (reportsAttached(after, disk) && !reportsAttached(before, disk))
          this.#offer(ledger.berth(disk, machine), writer);
      }
    }
    for (const berth of ledger.berths) {
      if (berth.machine.nodeName === machine.nodeName) berth.vouched ||= hasOperatorsWord(ledger, berth);
      if (berth.machine !== machine) continue;
      if (!reportsAttached(after, berth.disk)) this.#withdraw(berth, after, writer);
      else if (berth.offer === "never" && berth.disk.attachedTo.has(machine)) berth.offer = "standing";
    }
  }

  #offer(berth: Berth, writer: Caller): void {
    const { disk, machine } = berth;
    const what = `${writer.name} reports ${describeBerth(berth)} attached`;
    if (needsProvider(disk) && !berth.confirmed && !this.#isConfirmedUnderSameName(berth, writer)) {
      this.#judge.find("S6", `${what} with no attach confirmed`, tamperingExemption(berth));
    }
    for (const other of disk.singleNode ? this.#ledger.berths : []) {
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
    if (isMended && !this.#ledger.world.provider.isPending(disk, machine, "detach")) berth.tampered = undefined;
    Object.assign(berth, {
      offer: "standing",
      offeredAtMs: this.#ledger.nowMs,
      announced: true,
      release: undefined,
      detachSent: false,
      vouched: false,
    });
  }

  /** Whether a provider could have seen the machine off since the offer, and it has not mounted the disk again. */
  #hasBeenOff({ disk, machine, offeredAtMs = 0 }: Berth): boolean {
    const { world, nowMs } = this.#ledger;
    return (
      isCovered(world.story, machine) &&
      isOffWithin(machine, nowMs, nowMs - offeredAtMs + READING_AGE_MS) &&
      !machine.mounts.has(disk)
    );
  }

  /** Nobody can tell two machines of one name apart until the Node, and the node ID if that changes, have changed. */
  #isConfirmedUnderSameName({ disk, machine }: Berth, writer: Caller): boolean {
    const { machines } = this.#ledger.world;
    const knowsNodeId = (writer.told.csinodes ?? 0) >= (this.#ledger.standing(machine)?.driversAtVersion ?? Infinity);
    const isNewer = (other: Machine): boolean => machines.indexOf(other) > machines.indexOf(machine);
    return this.#ledger
      .berthsAt(disk, machine.nodeName)
      .some((other) => other.confirmed && (isNewer(other.machine) || (!disk.driver?.namesNodes && !knowsNodeId)));
  }

  #withdraw(berth: Berth, node: Node | undefined, writer: Caller | undefined): void {
    if (berth.offer === "standing") {
      berth.offer = "withdrawn";
      this.#requireRecord(berth, writer);
    }
    if (berth.offer === "withdrawn" && !showsInUse(node, berth.disk) && !berth.machine.mounts.has(berth.disk))
      berth.offer = "unmounted";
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
    const named = machine && ledger.berth(disk, machine);
    // Where no node ID tells two machines apart, nothing shows that it was confirmed only after the recorded one had gone.
    const recorded = ledger.world.machines.find((each) => isRecordedFor(object, each));
    if (recorded && !ledger.nodeOf(recorded) && after?.status?.attached) ledger.berth(disk, recorded).announced = true;
    const berths = named && nodeName.startsWith("orphan-") ? [named] : ledger.berthsAt(disk, nodeName);
    if (writer && after?.status?.attached && !before?.status?.attached)
      this.#judgeMarkedAttached(disk, after, berths, writer);

    for (const berth of berths) {
      if (change.by === "person" && !after) berth.tampered = "destroyed";
      else if (change.by === "person" && after?.metadata.deletionTimestamp && !before?.metadata.deletionTimestamp) {
        berth.tampered ??= "deleted";
      }
      if ((berth === named || berth.confirmed) && after?.status?.attached) berth.announced = true;
      berth.vouched ||= hasOperatorsWord(ledger, berth);
      if (before) this.#requireRecord(berth, writer);
      if (!after && writer?.role === "controller" && disk.driver?.ownAttacher) berth.finishedAtVersion = change.version;
      if (!after && writer) this.#close(berth);
    }
  }

  #judgeMarkedAttached(disk: Disk, attachment: VolumeAttachment, berths: readonly Berth[], writer: Caller): void {
    if (!needsProvider(disk) || attachment.metadata.deletionTimestamp || berths.some((berth) => berth.confirmed))
      return;
    const text = `${writer.name} marks ${disk.name} on ${attachment.spec.nodeName} attached with no attach confirmed`;
    this.#judge.find("S6", text, berths.map(tamperingExemption).find(Boolean));
  }

  /** Whatever the provider holds must be named by a VolumeAttachment with its finalizer, or by a standing entry. */
  #requireRecord(berth: Berth, writer: Caller | undefined): void {
    const ledger = this.#ledger;
    const { disk, machine } = berth;
    if (!disk.driver || !disk.ours || !ledger.world.provider.holds(disk, machine) || berth.offer === "standing") return;
    const attachment = ledger.attachmentFor(disk, machine);
    const isHeld = attachment?.metadata.finalizers?.includes(finalizerOf(disk.driver));
    if (attachment && isHeld && ledger.machineNamedBy(disk, attachment) === machine) return;

    // A person deleted the object, and then the Node whose entry was to stand in for it.
    const lostBoth = berth.tampered && (!writer || (berth.entryWasRecord && !ledger.nodeOf(machine)));
    if (berth.tampered === "destroyed" || lostBoth) berth.untracked ??= "record-destroyed";
    if (berth.toldNotFound && (berth.vouched || isMachineOff(ledger, machine)))
      berth.untracked ??= "trusted-detach-answer";
    const text = `the last record of ${describeBerth(berth)} is gone, while the provider has it or is attaching it`;
    this.#judge.find(isHeld ? "S5" : "S4", text, berth.untracked);
  }

  /** The product has removed the VolumeAttachment. If the disk has left too, the next attachment starts afresh. */
  #close(berth: Berth): void {
    const { disk, machine } = berth;
    if (!needsProvider(disk) || berth.offer === "standing" || this.#ledger.world.provider.holds(disk, machine)) return;
    const fresh: Partial<Berth> = {
      offer: "never",
      confirmed: false,
      announced: false,
      release: undefined,
      detachSent: false,
      vouched: false,
      unansweredSinceMs: undefined,
      untracked: undefined,
      doubt: undefined,
    };
    Object.assign(berth, fresh);
  }
}
