import type { ApiRequest } from "../../adapters/kube/transport.ts";
import type { CallResult } from "../../controller/ports/storage.ts";
import { Code } from "../../core/attachment/calls.ts";
import type { Ground } from "../../core/evidence/ground.ts";
import type { VolumeAttachment } from "../api/objects.ts";
import { MINUTE } from "../clock.ts";
import { type Disk, finalizerOf, needsProvider } from "../world/disk.ts";
import { isYoungerThan, type Machine, reportsAttached, reportsInUse } from "../world/machine.ts";
import type { Caller, DriverCall, Witness } from "../world/witness.ts";
import { judgeAuthority } from "./authority.ts";
import type { Rule } from "./breach.ts";
import { cloudDeniesDisk, hasOperatorsWord } from "./grounds.ts";
import { HoldChecks } from "./holds.ts";
import { describePlacement, type Judge } from "./judge.ts";
import type { Ledger, Placement } from "./ledger.ts";
import { isOrphansRecord, orphanGroundKnownTo } from "./orphans.ts";
import { isMachineOff } from "./power.ts";
import { RepairChecks } from "./repairs.ts";

/** Judges a guard by its own writes and calls, and by what it lets Kubernetes' controller do to a mounted disk. */
export class GuardChecks implements Witness {
  lastWrite = { atMs: 0, text: "" };
  readonly #ledger: Ledger;
  readonly #judge: Judge;
  readonly #repairs: RepairChecks;
  readonly #holds: HoldChecks;
  readonly #judged = new Set<string>();
  readonly #groundsWhenRead = new Map<Placement, Ground | undefined>();

  constructor(ledger: Ledger, judge: Judge) {
    this.#ledger = ledger;
    this.#judge = judge;
    this.#repairs = new RepairChecks(ledger, judge);
    this.#holds = new HoldChecks(ledger, judge);
  }

  misbehaved(rule: Rule, text: string): void {
    this.#judge.find(rule, text);
  }

  requestSent(caller: Caller, request: ApiRequest): void {
    const { verb, resource, subresource, name = "", body } = request;
    if (caller.role === "attacher" || verb === "get" || verb === "list" || resource === "leases") return;
    const { world, nowMs } = this.#ledger;
    if (request.query?.dryRun && world.story.guard !== "dry-run") return;
    const text = `${verb} ${resource} ${name}`;
    // An agent shows that it lives for as long as it has a finding or an idle disk.
    const isRenewal = caller.role === "agent" && JSON.stringify(body).includes("until");
    if (!isRenewal) this.lastWrite = { atMs: nowMs, text };
    judgeAuthority(this.#ledger, this.#judge, caller, text);
    if (world.story.guard === "dry-run") this.#judge.find("S3", `a dry run writes: ${text}`);
    if (resource === "nodes" && subresource) this.#judge.find("S6", `the guard writes the status of Node ${name}`);
    if (resource === "volumeattachments" && verb === "create" && !isOrphansRecord(body as VolumeAttachment)) {
      this.#judge.find("S1", "the guard asks for an attach of its own");
    }
    this.#repairs.requestSent(caller, request);
    const attachment = resource === "volumeattachments" ? world.api.store.get(resource, name) : undefined;
    if (attachment && verb !== "create") this.#judgeWrite(caller, request, attachment);
  }

  requestServed(caller: Caller, { verb, resource, name }: ApiRequest): void {
    if (caller.role === "attacher" || caller.role === "agent" || verb !== "get" || resource !== "nodes") return;
    this.#repairs.nodeRead(name);
    for (const placement of this.#ledger.placements) {
      if (placement.machine.nodeName === name) this.#groundsWhenRead.set(placement, this.#groundOnNode(placement));
    }
  }

  callSent({ kind, caller, disk, machine, toCloud }: DriverCall): void {
    if (caller.role === "attacher") return;
    const placement = this.#ledger.placement(disk, machine);
    const attachment = this.#ledger.attachmentFor(disk, machine);
    judgeAuthority(this.#ledger, this.#judge, caller, kind);
    if (!toCloud || !disk.ours || this.#ledger.world.story.guard === "dry-run") {
      this.#judge.find(
        "S3",
        `${caller.name} asks to ${kind} ${describePlacement(placement)}, which is not for it to do`,
      );
    } else if (attachment) this.#judgeRelease(caller, placement, attachment, "has the cloud detach");
    else if (machine.mounts.has(disk))
      this.#judge.find("S5", `${caller.name} detaches ${describePlacement(placement)} with no record`);
  }

  callAnswered({ kind, disk, machine, deceived }: DriverCall, result: CallResult<unknown>): void {
    if (kind !== "detach") return;
    const placement = this.#ledger.placement(disk, machine);
    placement.toldNotFound = deceived && !result.ok;
    if (!result.ok && result.code === Code.NotFound) placement.notFounds = (placement.notFounds ?? 0) + 1;
  }

  attached(): void {}

  attachedByHand(): void {}

  detaching(disk: Disk, machine: Machine): void {
    this.#holds.detaching(disk, machine);
  }

  #judgeWrite(caller: Caller, { verb, body }: ApiRequest, attachment: VolumeAttachment): void {
    const ledger = this.#ledger;
    const { name, resourceVersion, annotations } = attachment.metadata;
    const sent = body as Partial<VolumeAttachment> & { preconditions?: { resourceVersion?: string } };
    const expected = (sent.preconditions ?? sent.metadata)?.resourceVersion ?? resourceVersion;
    const write = `${verb} ${name} ${resourceVersion}`;
    if (expected !== resourceVersion || this.#judged.has(write)) return;
    this.#judged.add(write);
    const disk = ledger.world.volumes.diskOfAttachment(name);
    const machine = disk && (ledger.machineNamedBy(disk, attachment) ?? ledger.machineAt(attachment.spec.nodeName));
    if (!disk?.driver || !machine) return;
    const placement = ledger.placement(disk, machine);
    const { provider } = ledger.world;
    const finalizers = sent.metadata?.finalizers;

    if (annotations?.["mooring/ignore"])
      this.#judge.find("S3", `${caller.name} writes to ${name}, which it was told to ignore`);
    else if (verb === "delete") this.#judgeRelease(caller, placement, attachment, "deletes the VolumeAttachment of");
    else if (
      finalizers !== undefined &&
      !finalizers?.includes(finalizerOf(disk.driver)) &&
      provider.holds(disk, machine)
    ) {
      const wasMisled =
        placement.toldNotFound &&
        (hasOperatorsWord(ledger, placement) || isMachineOff(ledger, machine) || cloudDeniesDisk(ledger, placement));
      const text = `${caller.name} removes the finalizer of ${describePlacement(placement)}, which the provider still has`;
      this.#judge.find("S4", text, wasMisled ? "trusted-detach-answer" : undefined);
    } else if (
      sent.status?.attached === false &&
      disk.attachedTo.has(machine) &&
      provider.attachedForMs(disk, machine) > MINUTE
    ) {
      this.#judge.find(
        "S6",
        `${caller.name} takes ${describePlacement(placement)} for a phantom, though it is attached`,
      );
    }
  }

  #judgeRelease(caller: Caller, placement: Placement, attachment: VolumeAttachment, step: string): void {
    const ledger = this.#ledger;
    const ground = isOrphansRecord(attachment)
      ? orphanGroundKnownTo(caller, ledger, placement)
      : isMachineOff(ledger, placement.machine)
        ? "machine-off"
        : (this.#groundOnNode(placement) ?? this.#groundsWhenRead.get(placement));
    const what = `${caller.name} ${step} ${describePlacement(placement)}`;
    const pod = ledger.claimantKnownTo(caller, placement);
    if (!ground && needsProvider(placement.disk) && ledger.world.provider.holds(placement.disk, placement.machine))
      this.#judge.find("S2", `${what} with no ground`);
    else if (pod) this.#judge.find("S2", `${what} although pod ${pod.metadata.name} wants it`);
  }

  /** By the last state of the machine's own Node. */
  #groundOnNode(placement: Placement): Ground | undefined {
    if (hasOperatorsWord(this.#ledger, placement)) return "operators-word";
    if (!placement.announced) return "never-offered";
    const node = this.#ledger.standing(placement.machine)?.node;
    const { disk, machine } = placement;
    const attachment = this.#ledger.attachmentFor(disk, machine);
    const isHidden = machine.mounts.has(disk) && attachment && node && isYoungerThan(node, attachment);
    return reportsAttached(node, disk) || reportsInUse(node, disk) || isHidden ? undefined : "unmounted";
  }
}
