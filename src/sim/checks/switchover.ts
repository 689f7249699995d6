// After a switch from Kubernetes' own controller the ledger has not seen how things came to be, so these checks judge
// outcomes alone: no mount loses its disk, no disk gets a second writer, and every pod that waits is told why.

import type { ApiRequest } from "../../adapters/kube/transport.ts";
import type { Finding } from "../../core/findings/finding.ts";
import type { Change } from "../api/objects.ts";
import { isInCloud } from "../world/cloud.ts";
import { type Disk, needsProvider, needsReport } from "../world/disk.ts";
import { type Machine, reportsAttached } from "../world/machine.ts";
import { isRunning } from "../world/pods.ts";
import type { Caller, DriverCall, Witness } from "../world/witness.ts";
import { judgeAuthority } from "./authority.ts";
import type { Breach, Rule } from "./breach.ts";
import type { Judge } from "./judge.ts";
import type { Ledger, Placement } from "./ledger.ts";
import { type Audit, audit, findingsAbout } from "./liveness.ts";
import { isProvablyOff } from "./power.ts";
import { RepairChecks, taintDebts } from "./repairs.ts";

export class SwitchoverChecks implements Witness {
  lastWrite = { atMs: 0, text: "" };
  readonly #ledger: Ledger;
  readonly #judge: Judge;
  readonly #repairs: RepairChecks;
  /** Undefined until the switch. */
  #beyondHelp: Set<Placement> | undefined;

  constructor(ledger: Ledger, judge: Judge) {
    this.#ledger = ledger;
    this.#judge = judge;
    this.#repairs = new RepairChecks(ledger, judge);
    ledger.world.api.store.observe((change) => this.#onChange(change));
  }

  /** Called at `controller`'s first act. Until then it has changed nothing. */
  #begin(): void {
    const { machines, volumes } = this.#ledger.world;
    const all = volumes.disks.flatMap((disk) => machines.map((machine) => this.#ledger.placement(disk, machine)));
    this.#beyondHelp = new Set(all.filter((placement) => this.#isBeyondHelp(placement)));
  }

  #isBeyondHelp(placement: Placement): boolean {
    const ledger = this.#ledger;
    const { disk, machine } = placement;
    const { provider } = ledger.world;
    if (provider.isPending(disk, machine, "detach")) return true;
    const successor = ledger.machineAt(machine.nodeName);
    const hasOwnId = needsProvider(disk) && !disk.driver?.namesNodes;
    if (successor && successor !== machine && !hasOwnId) return true;
    if (isUnlistedWithNoSign(ledger, placement)) return true;
    const attachment = ledger.attachmentFor(disk, machine);
    if (attachment) return attachment.metadata.deletionTimestamp !== undefined && disk.driver?.ownAttacher === true;
    const node = ledger.nodeOf(machine);
    return machine.mounts.has(disk) && !reportsAttached(node, disk);
  }

  misbehaved(rule: Rule, text: string): void {
    this.#judge.find(rule, text);
  }

  requestSent(caller: Caller, request: ApiRequest): void {
    const { verb, resource, name = "", body } = request;
    if (verb === "get" || verb === "list" || resource === "leases") return;
    judgeAuthority(this.#ledger, this.#judge, caller, `${verb} ${resource}`);
    if (caller.role === "controller" && !this.#beyondHelp) this.#begin();
    if (caller.role === "controller") this.#repairs.requestSent(caller, request);
    // An agent shows that it lives for as long as it has a finding or an idle disk.
    const isRenewal = caller.role === "agent" && JSON.stringify(body).includes("until");
    if (!isRenewal) this.lastWrite = { atMs: this.#ledger.nowMs, text: `${verb} ${resource} ${name}` };
  }

  requestServed({ role }: Caller, { verb, resource, name }: ApiRequest): void {
    if (role === "controller" && verb !== "list" && resource === "nodes") this.#repairs.nodeRead(name);
  }

  callSent({ kind, caller, disk, machine }: DriverCall): void {
    // Not when it is answered, which a frozen caller may hear only after the next attach.
    if (kind === "detach") this.#ledger.placement(disk, machine).confirmed = false;
    if (caller.role !== "controller") return;
    if (!this.#beyondHelp) this.#begin();
    if (kind === "attach") this.#judgeNewHolder(disk, machine, "attaches");
  }

  callAnswered({ kind, disk, machine }: DriverCall, { ok }: { readonly ok: boolean }): void {
    if (ok && kind === "attach") this.#ledger.placement(disk, machine).confirmed = true;
  }

  attached(disk: Disk, machine: Machine): void {
    if (!this.#ledger.world.provider.isPending(disk, machine, "detach"))
      this.#beyondHelp?.delete(this.#ledger.placement(disk, machine));
  }

  attachedByHand(): void {}

  detaching(disk: Disk, machine: Machine): void {
    this.#judgeMount(disk, machine, "S2", `${disk.name} on ${machine.label} is detached while mounted`);
  }

  #onChange(change: Change): void {
    if (change.resource !== "nodes" || !change.after || !change.by.startsWith("mooring")) return;
    const { world } = this.#ledger;
    for (const disk of world.volumes.disks) {
      if (reportsAttached(change.after, disk) && !reportsAttached(change.before, disk))
        this.#judgeNewHolder(disk, world.machineOf(change.after), "reports");
    }
  }

  #judgeNewHolder(disk: Disk, machine: Machine, act: string): void {
    if (!disk.singleNode || machine.mounts.has(disk)) return;
    for (const other of this.#ledger.world.machines) {
      const text = `mooring ${act} ${disk.name} on ${machine.label} while ${other.label} has it mounted`;
      this.#judgeMount(disk, other, "S1", text);
    }
  }

  #judgeMount(disk: Disk, machine: Machine, rule: Rule, text: string): void {
    if (!this.#beyondHelp || !machine.mounts.has(disk)) return;
    const isExcused = this.#beyondHelp.has(this.#ledger.placement(disk, machine));
    this.#judge.find(rule, text, isExcused ? "left-by-kubernetes" : undefined);
  }
}

/** Its kubelet started without the entry, and no object from before then is left, or a younger pod has the mount. */
function isUnlistedWithNoSign(ledger: Ledger, { disk, machine, doubt }: Placement): boolean {
  const registeredAt = ledger.nodeOf(machine)?.metadata.creationTimestamp;
  if (!doubt?.isLasting || registeredAt === undefined || !machine.mounts.has(disk)) return false;
  const pods = ledger.claimants(disk, machine).map(({ pod }) => pod);
  const younger = pods.filter(({ metadata }) => (metadata.creationTimestamp ?? "") >= registeredAt);
  return younger.some(isRunning) || (!ledger.attachmentFor(disk, machine) && younger.length === pods.length);
}

/** Where no machine had any trouble, the switch excuses no wait at all. */
export function auditSwitchover(ledger: Ledger, findings: readonly Finding[], ofAttachers: readonly Finding[]): Audit {
  const { volumes, machines, story } = ledger.world;
  if (story.steps.every((step) => "app" in step || !("node" in step))) return audit(ledger, findings, ofAttachers);
  const debts = taintDebts(ledger);
  for (const disk of volumes.disks.filter(needsReport)) {
    debts.push(...machines.flatMap((machine) => releaseDebt(ledger, ledger.placement(disk, machine)) ?? []));
    if (findingsAbout(ledger, disk, findings).some(({ remedy }) => remedy !== "")) continue;
    for (const machine of machines.filter((one) => ledger.nodeOf(one))) {
      const isWanted = ledger.claimants(disk, machine).length > 0;
      const isThere = reportsAttached(ledger.nodeOf(machine), disk);
      if (isWanted ? isThere : !isThere && !ledger.attachmentFor(disk, machine)) continue;
      const text = `${disk.name} on ${machine.label} ${isWanted ? "is not attached" : "stays"}, and no finding says why`;
      debts.push({ rule: "L3", text });
    }
  }
  return { debts, exemptions: [] };
}

/** No finding excuses keeping a cloud's disk on a machine that the cloud shows off. */
function releaseDebt(ledger: Ledger, placement: Placement): Breach | undefined {
  const { disk, machine } = placement;
  const attachment = ledger.attachmentFor(disk, machine);
  if (!attachment || ledger.machineNamedBy(disk, attachment) !== machine || ledger.claimants(disk, machine).length > 0)
    return undefined;
  return isInCloud(ledger.world.story, disk) && isProvablyOff(ledger, placement)
    ? { rule: "L2", text: `${disk.name} stays on ${machine.label}, which is off` }
    : undefined;
}
