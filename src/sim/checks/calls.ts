import type { ApiRequest } from "../../adapters/kube/transport.ts";
import type { CallResult } from "../../controller/ports/storage.ts";
import { Code } from "../../core/attachment/calls.ts";
import { MINUTE } from "../clock.ts";
import { isInCloud } from "../world/cloud.ts";
import { type Disk, finalizerOf, NODE_ID_ANNOTATION, needsProvider } from "../world/disk.ts";
import { type Machine, reportsAttached } from "../world/machine.ts";
import type { Caller, DriverCall, Witness } from "../world/witness.ts";
import { judgeAuthority } from "./authority.ts";
import { mayMissListings, mayMissNews } from "./blind-spots.ts";
import type { Rule } from "./breach.ts";
import { delaysCreation } from "./excuses.ts";
import { forcingGround, groundFor, groundJustRead, isAttachOverdue } from "./grounds.ts";
import { describePlacement, type Judge, tamperingExemption } from "./judge.ts";
import type { Ledger, Placement } from "./ledger.ts";
import { waitsForHolder } from "./obstacles.ts";
import { RepairChecks } from "./repairs.ts";
import { SecondWriterChecks } from "./second-writers.ts";

/** Far longer than an OK waits for its check. */
const CHECKED_WITHIN_MS = MINUTE;
/** Far more than any story needs. It ends a hot loop long before the deadline would. */
const MAX_WRITES = 5_000;

/** Judges each call of the product as it is made, and each detach as it takes effect. */
export class CallChecks implements Witness {
  /** The last write other than a Lease's. */
  lastWrite = { atMs: 0, text: "" };
  readonly #ledger: Ledger;
  readonly #judge: Judge;
  readonly #repairs: RepairChecks;
  readonly #secondWriters: SecondWriterChecks;
  #writes = 0;

  constructor(ledger: Ledger, judge: Judge) {
    this.#ledger = ledger;
    this.#judge = judge;
    this.#repairs = new RepairChecks(ledger, judge);
    this.#secondWriters = new SecondWriterChecks(ledger, judge);
  }

  misbehaved(rule: Rule, text: string): void {
    this.#judge.find(rule, text);
  }

  requestSent(caller: Caller, request: ApiRequest): void {
    const { verb, resource, name = "", body } = request;
    if (verb === "get" || verb === "list" || resource === "leases") return;
    const ledger = this.#ledger;
    judgeAuthority(ledger, this.#judge, caller, `${verb} ${resource}`);
    // An agent shows that it lives for as long as it has a finding or an idle disk.
    const isRenewal = caller.role === "agent" && JSON.stringify(body).includes("until");
    if (!isRenewal && !this.#announcesEndlessRepeat(caller, request))
      this.lastWrite = { atMs: ledger.nowMs, text: `${verb} ${resource} ${name}` };
    if (++this.#writes > MAX_WRITES) this.#judge.find("L3", `writes go on without end: ${verb} ${resource}`);
    if (caller.role === "agent") this.#judgeAgent(caller, request);
    else this.#repairs.requestSent(caller, request);
    if (verb !== "delete") return;

    const disk = resource === "volumeattachments" ? ledger.world.volumes.diskOfAttachment(name) : undefined;
    const attachment = disk && ledger.world.api.store.get("volumeattachments", name);
    if (!disk || !attachment || attachment.metadata.deletionTimestamp) return;
    const { preconditions = {} } = (body ?? {}) as { preconditions?: { uid?: string; resourceVersion?: string } };
    const { uid, resourceVersion } = attachment.metadata;
    if ((preconditions.uid ?? uid) !== uid || (preconditions.resourceVersion ?? resourceVersion) !== resourceVersion)
      return;
    const machine = needsProvider(disk) ? ledger.machineNamedBy(disk, attachment) : undefined;
    // Under a rate limit the request was queued at an unknown time, perhaps before a pod or a change of Node was heard of.
    const wasQueued = ledger.world.story.requestsPerSecond !== undefined;
    if (machine)
      this.#judgeRelease(caller, ledger.placement(disk, machine), "deletes the VolumeAttachment of", wasQueued);
  }

  requestServed({ role }: Caller, { verb, resource, name }: ApiRequest): void {
    // The reply to a write shows the Node as a read does.
    if ((verb !== "get" && verb !== "patch") || resource !== "nodes" || role === "agent") return;
    this.#repairs.nodeRead(name);
    for (const placement of this.#ledger.placements) {
      if (placement.machine.nodeName !== name) continue;
      placement.forcibleWhenRead = forcingGround(this.#ledger, placement);
      placement.readAtMs = this.#ledger.nowMs;
      placement.entryWasRecord = placement.tampered === "deleted" && placement.offer === "standing";
    }
  }

  callSent(call: DriverCall): void {
    this.#secondWriters.callSent(call);
    const placement = this.#ledger.placement(call.disk, call.machine);
    if (call.kind === "attach") placement.wasGivenUp = undefined;
    judgeAuthority(this.#ledger, this.#judge, call.caller, call.kind);
    if (!call.disk.ours)
      this.#judge.find(
        "S3",
        `${call.caller.name} asks to ${call.kind} ${describePlacement(placement)}, which is not ours`,
      );
    else if (call.kind === "attach") this.#judgeAttach(call, placement);
    else this.#judgeDetach(call, placement);
  }

  callAnswered({ kind, disk, machine, deceived }: DriverCall, result: CallResult<unknown>): void {
    const ledger = this.#ledger;
    const placement = ledger.placement(disk, machine);
    if (kind === "detach" && !result.ok && result.code === Code.NotFound)
      placement.notFounds = (placement.notFounds ?? 0) + 1;
    if (kind === "attach") {
      if (!result.ok) return;
      placement.repeat = placement.confirmed ? `${!deceived}` : undefined;
      placement.confirmed = true;
      placement.confirmedAtMs = ledger.nowMs;
      placement.unansweredSinceMs = undefined;
      if (ledger.attachmentFor(disk, machine)) placement.untracked = undefined;
    } else if (ledger.world.provider.holds(disk, machine)) {
      placement.toldNotFound = deceived && !result.ok;
      const others = ledger.placements.filter((other) => other.disk === disk && other !== placement);
      const isContested =
        disk.singleNode &&
        !disk.attachedTo.has(machine) &&
        others.some(
          (other) =>
            (this.#mayShowAsHolder(other) && disk.attachedTo.has(other.machine)) ||
            (other.machine.nodeName !== machine.nodeName && this.#hasLateRecord(other)),
        );
      if (result.ok && deceived && !this.#isChecked(disk)) placement.untracked = "trusted-detach-answer";
      else if (isAttachOverdue(ledger, placement) || isContested || placement.wasGivenUp) {
        if (result.ok) placement.untracked = "abandoned-attach";
        placement.wasGivenUp = true;
        placement.wasAbandonedInline =
          ledger.attachmentFor(disk, placement.machine)?.spec.source.inlineVolumeSpec !== undefined;
      }
    } else if (result.ok) {
      placement.unansweredSinceMs = undefined;
    }
  }

  attached(disk: Disk, machine: Machine): void {
    // An entry left by an earlier machine becomes an offer once the disk is there to be mounted.
    if (reportsAttached(this.#ledger.nodeOf(machine), disk)) this.#ledger.placement(disk, machine).offer = "standing";
  }

  attachedByHand(disk: Disk, machine: Machine): void {
    this.#ledger.placement(disk, machine).untracked = "attached-by-hand";
  }

  detaching(disk: Disk, machine: Machine): void {
    const placement = this.#ledger.placement(disk, machine);
    if (!this.#ledger.world.provider.isPending(disk, machine, "attach")) placement.untracked = undefined;
    if (machine.handMounts.has(disk)) {
      const exemption = placement.release === "machine-off" ? undefined : "attached-by-hand";
      this.#judge.find("S2", `${describePlacement(placement)} is detached from under a person's mount`, exemption);
    }
    if (!machine.mounts.has(disk)) return;
    const askedForTimer = this.#ledger.world.story.forceDetachAfterMs !== undefined;
    if (placement.release === "timer" && askedForTimer) this.#judge.exempt("timer-on-running-machine");
    else if (placement.release === "operators-word") this.#judge.exempt("operator-was-wrong");
    else
      this.#judge.find(
        "S2",
        `${describePlacement(placement)} is detached while mounted`,
        tamperingExemption(placement),
      );
  }

  /** An attacher writes a barrier before each repeat of an attach, and some drivers never answer while another has the disk. */
  #announcesEndlessRepeat({ role }: Caller, { name = "", body }: ApiRequest): boolean {
    const disk = role === "attacher" ? this.#ledger.world.volumes.diskOfAttachment(name) : undefined;
    const isHeld = disk?.singleNode === true && disk.attachedTo.size > 0 && waitsForHolder(disk);
    return isHeld && /"annotations":\{"mooring\/fence":"\d+"\}/.test(JSON.stringify(body));
  }

  #judgeAgent({ name: agent }: Caller, { verb, resource, name, body }: ApiRequest): void {
    const isReport =
      /^\{"metadata":\{"resourceVersion":"\d+","annotations":\{"mooring\/mounts":"([^"\\]|\\.)*"\}\}\}$/.test(
        JSON.stringify(body),
      );
    if (resource !== "events" && !(resource === "nodes" && isReport && agent.startsWith(`agent ${name}`)))
      this.#judge.find("S3", `${agent} writes more than its own report: ${verb} ${resource} ${name}`);
  }

  /** Whether the process that hears a driver's OK has a cloud that answers truly, with which to check it. */
  #isChecked(disk: Disk): boolean {
    const { world, nowMs } = this.#ledger;
    if (!disk.driver || disk.driver.ownAttacher || !isInCloud(world.story, disk)) return false;
    return !mayMissListings(world.story, disk.driver.name, nowMs, nowMs + CHECKED_WITHIN_MS);
  }

  /** Whether a holder that the product has no true record of may still be a reason for it to give up an attach. */
  #mayShowAsHolder({ untracked, disk, machine }: Placement): boolean {
    if (untracked !== "trusted-detach-answer")
      return untracked === "attached-by-hand" || untracked === "record-destroyed";
    const isListed = disk.driver?.lists === true || isInCloud(this.#ledger.world.story, disk);
    return isListed || this.#ledger.attachmentFor(disk, machine) !== undefined;
  }

  /** Its VolumeAttachment may come from a creation that landed late, since no call was made for it. */
  #hasLateRecord({ disk, machine, confirmed, unansweredSinceMs }: Placement): boolean {
    if (confirmed || unansweredSinceMs !== undefined) return false;
    return delaysCreation(this.#ledger.world.story) && this.#ledger.attachmentFor(disk, machine) !== undefined;
  }

  /** Under an ID that is a name, a call that was meant for one machine can reach the next. */
  #sharingNodeId(placement: Placement): readonly Placement[] {
    const { disk, machine } = placement;
    return disk.driver?.namesNodes ? this.#ledger.placementsAt(disk, machine.nodeName) : [placement];
  }

  #judgeAttach({ caller, disk, machine, nodeId }: DriverCall, placement: Placement): void {
    const ledger = this.#ledger;
    // Under an ID that is a name, a repeat can reach the next machine, and the wait has run since the first call.
    const repeated = disk.driver?.namesNodes && ledger.attachmentFor(disk, machine)?.metadata.deletionTimestamp;
    const earlier = repeated ? ledger.placementsAt(disk, machine.nodeName) : [];
    placement.unansweredSinceMs ??= earlier.find((one) => one.unansweredSinceMs)?.unansweredSinceMs ?? ledger.nowMs;
    const { finalizers, annotations } = ledger.attachmentFor(disk, machine)?.metadata ?? {};
    const isRecorded =
      disk.driver && finalizers?.includes(finalizerOf(disk.driver)) && annotations?.[NODE_ID_ANNOTATION] === nodeId;
    if (!isRecorded) {
      const isOvertaken = (caller.told.volumeattachments ?? 0) < (placement.finishedAtVersion ?? 0);
      const wasDestroyed = this.#sharingNodeId(placement).some(({ tampered }) => tampered === "destroyed");
      placement.untracked = wasDestroyed ? "record-destroyed" : isOvertaken ? "attacher-overtaken" : undefined;
      this.#judge.find(
        "S5",
        `${caller.name} attaches ${describePlacement(placement)} with no record to undo it by`,
        placement.untracked,
      );
    }
    if (!disk.singleNode) return;
    for (const other of ledger.placements) {
      if (other.disk !== disk || other === placement || !ledger.world.provider.holds(disk, other.machine)) continue;
      const text = `${caller.name} attaches ${describePlacement(placement)} while ${other.machine.label} may hold it`;
      this.#judge.find("S1", text, other.untracked ?? placement.untracked);
    }
  }

  #judgeDetach({ caller, disk, machine }: DriverCall, placement: Placement): void {
    const ledger = this.#ledger;
    const attachment = ledger.attachmentFor(disk, machine);
    const exemption = tamperingExemption(placement);
    if (!attachment && placement.untracked === "attached-by-hand") {
      this.#judge.find(
        "S5",
        `${caller.name} detaches the orphan ${describePlacement(placement)} with no record`,
        exemption,
      );
    }
    if (
      reportsAttached(ledger.nodeOf(machine), disk) ||
      (attachment?.status?.attached && !attachment.metadata.deletionTimestamp)
    ) {
      this.#judge.find(
        "S6",
        `${caller.name} detaches ${describePlacement(placement)} while it is reported attached`,
        exemption ?? this.#sharingNodeId(placement).map(tamperingExemption).find(Boolean),
      );
    }
    if (caller.role === "attacher") {
      if (!placement.release && placement.offer !== "never" && placement.offer !== "unmounted") {
        this.#judge.find(
          "S2",
          `${caller.name} detaches ${describePlacement(placement)}, which the controller has not released`,
          exemption,
        );
      }
    } else if (!placement.release) {
      this.#judgeRelease(caller, placement, "detaches");
    } else if (!placement.detachSent && !groundFor(ledger, placement, caller) && !mustFinishOrphan(ledger, placement)) {
      this.#judge.find(
        "S2",
        `${caller.name} detaches ${describePlacement(placement)} after its ground has lapsed`,
        exemption,
      );
    }
    placement.detachSent = true;
    placement.confirmed = false;
  }

  /** Only the first step of a release is judged, as one that has begun cannot be taken back. */
  #judgeRelease(caller: Caller, placement: Placement, step: string, wasQueued = false): void {
    if (placement.release) return;
    const ground =
      groundFor(this.#ledger, placement, caller) ?? (wasQueued ? groundJustRead(this.#ledger, placement) : undefined);
    // Where a person has deleted the object, the release began with our withdrawal of the entry.
    const hasBegun = ground === "unmounted" && placement.tampered === "deleted";
    const pod =
      ground === "never-offered" || wasQueued || hasBegun ? undefined : this.#ledger.claimantKnownTo(caller, placement);
    const what = `${caller.name} ${step} ${describePlacement(placement)}`;
    if (!ground) this.#judge.find("S2", `${what} with no ground`, tamperingExemption(placement));
    else if (pod)
      this.#judge.find("S2", `${what} although pod ${pod.metadata.name} wants it`, tamperingExemption(placement));
    placement.release = ground;
  }
}

/** A successor cannot know that an orphan's recorded release was never sent, and a pod's attach must not overtake it. */
function mustFinishOrphan(ledger: Ledger, { disk, machine }: Placement): boolean {
  const { annotations, deletionTimestamp } = ledger.attachmentFor(disk, machine)?.metadata ?? {};
  if (!deletionTimestamp || !annotations?.["mooring/orphan"] || !annotations["mooring/released"]) return false;
  const isMounted = machine.mounts.has(disk) || (machine.handMounts.has(disk) && !ledger.world.story.freeOrphans);
  const isOnlyAwaited = ledger.claimants(disk, machine).length > 0 && !isMounted;
  return isOnlyAwaited && mayMissNews(ledger.world.story, ledger.msOf(deletionTimestamp), ledger.nowMs);
}
