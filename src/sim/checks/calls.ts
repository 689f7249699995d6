import type { ApiRequest } from "../../adapters/kube/transport.ts";
import type { CallResult } from "../../controller/ports/world.ts";
import { MINUTE } from "../clock.ts";
import { isInCloud } from "../world/cloud.ts";
import { type Disk, finalizerOf, NODE_ID_ANNOTATION, needsProvider } from "../world/disk.ts";
import { type Machine, reportsAttached } from "../world/machine.ts";
import type { Caller, DriverCall, Witness } from "../world/witness.ts";
import { judgeAuthority } from "./authority.ts";
import type { Rule } from "./breach.ts";
import { CLOCK_RESOLUTION_MS, forcingGround, groundFor, groundJustRead } from "./grounds.ts";
import { describeBerth, type Judge, tamperingExemption } from "./judge.ts";
import type { Berth, Ledger } from "./ledger.ts";
import { RepairChecks } from "./repairs.ts";
import { SecondWriterChecks } from "./second-writers.ts";

const GIVE_UP_AFTER_MS = 10 * MINUTE;
const BLINDING = new Set(["provider-outage", "slow-readings", "stale-listing", "partial-listings"]);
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
    if (!isRenewal) this.lastWrite = { atMs: ledger.nowMs, text: `${verb} ${resource} ${name}` };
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
    if (machine) this.#judgeRelease(caller, ledger.berth(disk, machine), "deletes the VolumeAttachment of", wasQueued);
  }

  requestServed({ role }: Caller, { verb, resource, name }: ApiRequest): void {
    // The reply to a write shows the Node as a read does.
    if ((verb !== "get" && verb !== "patch") || resource !== "nodes" || role === "agent") return;
    this.#repairs.nodeRead(name);
    for (const berth of this.#ledger.berths) {
      if (berth.machine.nodeName !== name) continue;
      berth.forcibleWhenRead = forcingGround(this.#ledger, berth);
      berth.readAtMs = this.#ledger.nowMs;
      berth.entryWasRecord = berth.tampered === "deleted" && berth.offer === "standing";
    }
  }

  callSent(call: DriverCall): void {
    this.#secondWriters.callSent(call);
    const berth = this.#ledger.berth(call.disk, call.machine);
    judgeAuthority(this.#ledger, this.#judge, call.caller, call.kind);
    if (!call.disk.ours)
      this.#judge.find("S3", `${call.caller.name} asks to ${call.kind} ${describeBerth(berth)}, which is not ours`);
    else if (call.kind === "attach") this.#judgeAttach(call, berth);
    else this.#judgeDetach(call, berth);
  }

  callAnswered({ kind, disk, machine, deceived }: DriverCall, result: CallResult<unknown>): void {
    const ledger = this.#ledger;
    const berth = ledger.berth(disk, machine);
    if (kind === "attach") {
      if (!result.ok) return;
      berth.confirmed = true;
      berth.unansweredSinceMs = undefined;
      if (ledger.attachmentFor(disk, machine)) berth.untracked = undefined;
    } else if (ledger.world.provider.holds(disk, machine)) {
      berth.toldNotFound = deceived && !result.ok;
      const isContested =
        disk.singleNode &&
        !disk.attachedTo.has(machine) &&
        ledger.berths.some(
          (other) =>
            other.disk === disk &&
            other !== berth &&
            other.untracked === "attached-by-hand" &&
            disk.attachedTo.has(other.machine),
        );
      const waitedMs = ledger.nowMs - (berth.unansweredSinceMs ?? ledger.nowMs);
      if (result.ok && deceived && !this.#isChecked(disk)) berth.untracked = "trusted-detach-answer";
      else if (result.ok && (waitedMs + CLOCK_RESOLUTION_MS >= GIVE_UP_AFTER_MS || isContested))
        berth.untracked = "abandoned-attach";
    } else if (result.ok) {
      berth.unansweredSinceMs = undefined;
    }
  }

  attached(disk: Disk, machine: Machine): void {
    // An entry left by an earlier machine becomes an offer once the disk is there to be mounted.
    if (reportsAttached(this.#ledger.nodeOf(machine), disk)) this.#ledger.berth(disk, machine).offer = "standing";
  }

  attachedByHand(disk: Disk, machine: Machine): void {
    this.#ledger.berth(disk, machine).untracked = "attached-by-hand";
  }

  detaching(disk: Disk, machine: Machine): void {
    const berth = this.#ledger.berth(disk, machine);
    if (!this.#ledger.world.provider.isPending(disk, machine, "attach")) berth.untracked = undefined;
    if (machine.handMounts.has(disk)) {
      const exemption = berth.release === "machine-off" ? undefined : "attached-by-hand";
      this.#judge.find("S2", `${describeBerth(berth)} is detached from under a person's mount`, exemption);
    }
    if (!machine.mounts.has(disk)) return;
    const askedForTimer = this.#ledger.world.story.forceDetachAfterMs !== undefined;
    if (berth.release === "timer" && askedForTimer) this.#judge.exempt("timer-on-running-machine");
    else if (berth.release === "operators-word") this.#judge.exempt("operator-was-wrong");
    else this.#judge.find("S2", `${describeBerth(berth)} is detached while mounted`, tamperingExemption(berth));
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
    const { story } = this.#ledger.world;
    return isInCloud(story, disk) && !disk.driver?.ownAttacher && !story.steps.some((step) => BLINDING.has(step.do));
  }

  #judgeAttach({ caller, disk, machine, nodeId }: DriverCall, berth: Berth): void {
    const ledger = this.#ledger;
    berth.unansweredSinceMs ??= ledger.nowMs;
    const { finalizers, annotations } = ledger.attachmentFor(disk, machine)?.metadata ?? {};
    const isRecorded =
      disk.driver && finalizers?.includes(finalizerOf(disk.driver)) && annotations?.[NODE_ID_ANNOTATION] === nodeId;
    if (!isRecorded) {
      const isOvertaken = (caller.told.volumeattachments ?? 0) < (berth.finishedAtVersion ?? 0);
      berth.untracked =
        berth.tampered === "destroyed" ? "record-destroyed" : isOvertaken ? "attacher-overtaken" : undefined;
      this.#judge.find(
        "S5",
        `${caller.name} attaches ${describeBerth(berth)} with no record to undo it by`,
        berth.untracked,
      );
    }
    if (!disk.singleNode) return;
    for (const other of ledger.berths) {
      if (other.disk !== disk || other === berth || !ledger.world.provider.holds(disk, other.machine)) continue;
      const text = `${caller.name} attaches ${describeBerth(berth)} while ${other.machine.label} may hold it`;
      this.#judge.find("S1", text, other.untracked ?? berth.untracked);
    }
  }

  #judgeDetach({ caller, disk, machine }: DriverCall, berth: Berth): void {
    const ledger = this.#ledger;
    const attachment = ledger.attachmentFor(disk, machine);
    const exemption = tamperingExemption(berth);
    if (!attachment && berth.untracked === "attached-by-hand") {
      this.#judge.find("S5", `${caller.name} detaches the orphan ${describeBerth(berth)} with no record`, exemption);
    }
    if (
      reportsAttached(ledger.nodeOf(machine), disk) ||
      (attachment?.status?.attached && !attachment.metadata.deletionTimestamp)
    ) {
      this.#judge.find(
        "S6",
        `${caller.name} detaches ${describeBerth(berth)} while it is reported attached`,
        exemption,
      );
    }
    if (caller.role === "attacher") {
      if (!berth.release && berth.offer !== "never" && berth.offer !== "unmounted") {
        this.#judge.find(
          "S2",
          `${caller.name} detaches ${describeBerth(berth)}, which the controller has not released`,
          exemption,
        );
      }
    } else if (!berth.release) {
      this.#judgeRelease(caller, berth, "detaches");
    } else if (!berth.detachSent && !groundFor(ledger, berth, caller)) {
      this.#judge.find("S2", `${caller.name} detaches ${describeBerth(berth)} after its ground has lapsed`, exemption);
    }
    berth.detachSent = true;
    berth.confirmed = false;
  }

  /** Only the first step of a release is judged, as one that has begun cannot be taken back. */
  #judgeRelease(caller: Caller, berth: Berth, step: string, wasQueued = false): void {
    if (berth.release) return;
    const ground =
      groundFor(this.#ledger, berth, caller) ?? (wasQueued ? groundJustRead(this.#ledger, berth) : undefined);
    // Where a person has deleted the object, the release began with our withdrawal of the entry.
    const hasBegun = ground === "unmounted" && berth.tampered === "deleted";
    const pod =
      ground === "never-offered" || wasQueued || hasBegun ? undefined : this.#ledger.claimantKnownTo(caller, berth);
    const what = `${caller.name} ${step} ${describeBerth(berth)}`;
    if (!ground) this.#judge.find("S2", `${what} with no ground`, tamperingExemption(berth));
    else if (pod)
      this.#judge.find("S2", `${what} although pod ${pod.metadata.name} wants it`, tamperingExemption(berth));
    berth.release = ground;
  }
}
