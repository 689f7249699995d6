import { isWorthRemembering } from "../../core/attachment/apply.ts";
import { type Action, type Decision, decide, pvKey } from "../../core/attachment/decide.ts";
import type { Placement } from "../../core/attachment/placement.ts";
import { failoverKeyOf } from "../../core/attachment/plans/failover.ts";
import { isDryRun } from "../../core/attachment/repairs.ts";
import { type AttachmentState, INITIAL_STATE } from "../../core/attachment/state.ts";
import { isCall, type Step, takesDisk } from "../../core/attachment/steps.ts";
import { gather } from "../../core/facts/gather.ts";
import { endsWithin, sleep } from "../../util/timers.ts";
import { Evidence } from "../observe/evidence.ts";
import { HoldCheck } from "../observe/hold-check.ts";
import { LeaseMonitor } from "../observe/lease-monitor.ts";
import { CallSlots } from "../perform/call-slots.ts";
import { writeStep } from "../perform/cluster-writes.ts";
import type { CallParts } from "../perform/driver-calls.ts";
import type { DriverLink } from "../perform/driver-link.ts";
import { HoldSlots } from "../perform/hold-slots.ts";
import { HungMachines } from "../perform/hung-machines.ts";
import type { Parts } from "../perform/parts.ts";
import { perform, reportEnded } from "../perform/perform.ts";
import { reportOnNode, reportRepair } from "../perform/repair-reporter.ts";
import type { Outcome } from "../ports/cluster.ts";
import type { HoldStatus, OpenFinding } from "../ports/telemetry.ts";
import type { FailoverGate } from "./failover-gate.ts";
import { Memories } from "./memory.ts";
import { OpenFindings } from "./open-findings.ts";
import { type PendingRepairs, PendingRepairsKeeper } from "./pending-repairs.ts";
import { WorkQueue } from "./work-queue.ts";

/** Few enough to leave most of the requests in flight to work that a pod waits for. */
const ROUTINE_WRITES = 16;

/** After a restore of etcd a stale write fails, but a detach would go through. So it needs a check this recent. */
const SURE_BEFORE_CALL_MS = 5_000;

/** How long a detach that is about to leave waits for its readings to be taken again. */
const READ_AGAIN_MS = 5_000;
const POWER_POLL_MS = 100;

interface EngineParts extends Parts {
  readonly driverCount: number;
  readonly maxCallsInFlight: number;
  readonly listingPeriodMs: number;
  readonly gate: FailoverGate;
}

/** Decides each disk whenever its facts change or its time comes, and starts what is decided. */
export class Engine {
  readonly #parts: EngineParts & CallParts;
  readonly #queue: WorkQueue;
  readonly #evidence: Evidence;
  readonly #findings: OpenFindings;
  readonly #leases: LeaseMonitor;
  /** Undefined but for a guard that is allowed to hold disks. */
  readonly #holds: { readonly check: HoldCheck; readonly slots: HoldSlots } | undefined;
  readonly #hungMachines: HungMachines | undefined;
  readonly #pendingRepairs = new PendingRepairsKeeper();
  readonly #memories = new Memories();
  readonly #links = new Map<string, DriverLink>();
  readonly #slots = new Map<string, CallSlots>();
  readonly #routineSlots = new CallSlots(ROUTINE_WRITES);
  /** The disks whose action waits for a restore of etcd to be ruled out. */
  readonly #awaitingView = new Set<string>();
  readonly #running = new Set<Promise<void>>();
  /** The UIDs of the Nodes being tainted and the pods being deleted. Several disks may each decide on the same one. */
  readonly #beingChanged = new Set<string>();
  /** One for each call that waits to be decided again. It holds a place in a provider's queue, which outlives us. */
  readonly #refusals = new Set<() => void>();

  constructor(parts: EngineParts) {
    const { policy, port, cluster, provider } = parts;
    const mayAct = (): boolean => this.#mayAct;
    // A dry run or a single pass posts no Events about findings.
    const isSilent = isDryRun(policy) || policy.pass !== undefined;
    this.#parts = {
      ...parts,
      isStillDecided: (placement, step) => this.#whileActive(this.#isStillDecided(placement, step)),
    };
    this.#queue = new WorkQueue({
      ...parts,
      catchUp: () => cluster.catchUp(),
      touched: () => cluster.takeTouched(),
      waiting: () => this.#nextInLine(),
      work: (disk) => this.#reconcile(disk),
    });
    this.#findings = new OpenFindings(parts.log, (notice) => isSilent || port.tell(notice));
    this.#evidence = new Evidence({
      ...parts,
      memories: this.#memories,
      mayCall: mayAct,
      whyNotStopped: (nodeName) => this.#hungMachines?.whyNotStopped(nodeName),
      settle: () => this.#queue.takeTouched(),
      changed: (disks) => this.#queue.add(disks),
    });
    this.#leases = new LeaseMonitor({
      ...parts,
      watchesLeases: () => this.#evidence.readsPower,
      turned: (name) => {
        this.#evidence.leaseTurned(name);
        this.wake();
      },
      liftTaint: (name) => this.#liftTaint(name),
    });
    const afterMs = policy.powerOffAfterMs;
    if (provider?.powerSwitch && afterMs !== undefined) {
      this.#hungMachines = new HungMachines({
        ...{ ...parts, provider, afterMs, powerSwitch: provider.powerSwitch },
        mayAct,
        placementsOn: (nodeName) => this.#placementsOn(nodeName),
      });
    }
    if (policy.mode === "guard" && !policy.pass && policy.repairs.includes("hold")) {
      const changed = (): void => this.reconsider();
      this.#holds = { check: new HoldCheck({ ...parts, changed }), slots: new HoldSlots({ ...parts, mayAct }) };
    }
  }

  /** While inactive it starts nothing, and keeps note of what changes. */
  setActive(isActive: boolean): void {
    this.#queue.setActive(isActive);
    if (!isActive) {
      for (const refuse of this.#refusals) refuse();
      return;
    }
    this.#evidence.start();
    this.#holds?.check.start();
    this.#hungMachines?.start();
  }

  /** Call after any change to the cluster's facts. */
  wake(): void {
    this.#queue.wake();
  }

  /** Decides every disk again. */
  reconsider(): void {
    this.#parts.cluster.touchEverything();
    this.wake();
  }

  /** Call after any change to a Node or its Lease. */
  heard(nodeName: string): void {
    this.#leases.changed(nodeName);
    this.#evidence.heard(nodeName);
    this.#holds?.slots.changed(nodeName);
  }

  /** For a process with no provider. Call it once the kubelets' Leases are being watched. */
  useShutdownTaints(): void {
    this.#evidence.useShutdownTaints();
    for (const { key } of this.#parts.cluster.nodes()) this.#leases.changed(key);
  }

  /** From now on this driver is ours to call; a guard only asks it for listings. Call it whenever the driver comes or goes. */
  serve(name: string, link: DriverLink): void {
    this.#evidence.addDriver(name, link);
    if (this.#parts.policy.mode === "guard") return;
    const calls = this.#parts.maxCallsInFlight;
    if (!this.#links.has(name)) this.#slots.set(name, new CallSlots(calls, Math.floor(calls / 10)));
    this.#links.set(name, link);
    for (const disk of link.reachable ? this.#memories.all() : []) {
      for (const memory of disk.all())
        if (memory.placement?.volume.driver === name) memory.apply({ type: "driver-reconnected" });
    }
    this.reconsider();
  }

  findings(): readonly OpenFinding[] {
    return this.#findings.open(this.#parts.nowMs());
  }

  holdStatus(): HoldStatus | undefined {
    return this.#holds?.check.status();
  }

  pendingRepairs(): PendingRepairs {
    const isBusy =
      this.#running.size + this.#awaitingView.size > 0 || !this.#queue.isIdle || this.#evidence.awaitsFirstSweep;
    return this.#pendingRepairs.pendingRepairs(this.#parts.nowMs(), isBusy);
  }

  /** Settles when the actions now in flight have. */
  async drained(): Promise<void> {
    await Promise.all(this.#running);
  }

  get #mayAct(): boolean {
    return this.#queue.isActive && this.#parts.mayAct();
  }

  #nextInLine(): string | undefined {
    for (const slots of this.#slots.values()) {
      const disk = slots.next();
      if (disk !== undefined) return disk;
    }
    return this.#routineSlots.next();
  }

  /** `asIfIdle` names a placement whose step in flight is overlooked, to see whether it would be decided again. */
  #decide(disk: string, nowMs: number, asIfIdle?: string): Decision {
    const { cluster, policy, driverCount } = this.#parts;
    const facts = gather(cluster, disk, this.#memories.find(disk)?.pinned());
    for (const one of facts.placements)
      if (isWorthRemembering(one, policy)) this.#memories.open(disk).open(one.key, one);
    const memory = this.#memories.find(disk);
    memory?.align(
      facts.placements,
      facts.pvs.map(({ pv }) => pvKey(pv)),
      nowMs,
      (ended) => {
        reportEnded(this.#parts, ended);
        this.#memories.noteDetach(disk, ended.state, nowMs);
      },
    );
    const state = (key: string): AttachmentState => {
      const state = memory?.find(key)?.state ?? INITIAL_STATE;
      return key === asIfIdle ? { ...state, inFlight: undefined } : state;
    };
    return decide(facts, state, {
      nowMs,
      policy,
      drivers: this.#links,
      awaitsDriver: this.#links.size < driverCount,
      provider: this.#evidence.view,
      // A dry run checks no admission policy, and reports what it would hold.
      canHold: this.#holds?.check.canHold ?? true,
      surveyedAtMs: memory?.surveyedAtMs,
      vettedAtMs: memory?.vettedAtMs,
      ownDetaches: this.#memories.ownDetaches(disk),
    });
  }

  #placementsOn(nodeName: string): readonly Placement[] {
    const { cluster, nowMs } = this.#parts;
    this.#queue.takeTouched();
    this.wake();
    const volumes = [
      ...cluster.attachments.onNode(nodeName).map(({ volume }) => volume),
      ...cluster.heldThroughPvs(nodeName),
    ];
    return [...new Set(volumes.map(({ disk }) => disk))]
      .flatMap((disk) => this.#decide(disk, nowMs()).placements)
      .filter((placement) => placement.nodeName === nodeName);
  }

  #whileActive(answer: Promise<boolean>): Promise<boolean> {
    return new Promise((resolve, reject) => {
      const refuse = (): void => resolve(false);
      this.#refusals.add(refuse);
      void answer.then(resolve, reject).finally(() => this.#refusals.delete(refuse));
    });
  }

  /** The readings behind a detach age while it waits, and are taken again. Any other call is judged only on what has changed. */
  async #isStillDecided(placement: Placement, step: Step): Promise<boolean> {
    const { nowMs, clock } = this.#parts;
    const { disk } = placement.volume;
    for (const endsAtMs = nowMs() + READ_AGAIN_MS; ; ) {
      const doubt = takesDisk(step) && this.#whenSureOf(step, placement);
      if (doubt && !(await endsWithin(clock, READ_AGAIN_MS, doubt))) return false;
      this.#queue.takeTouched();
      this.wake();
      const decision = this.#decide(disk, takesDisk(step) ? nowMs() : placement.nowMs, placement.key);
      const again = decision.actions.find(({ key }) => key === placement.key);
      if (!this.#mayAct) return false;
      if (again?.step.kind === step.kind) return again.placement?.attachment?.uid === placement.attachment?.uid;
      if (!takesDisk(step) || nowMs() >= endsAtMs) return false;
      if (again?.placement && (again.step.kind === "read-node" || again.step.kind === "read-lease")) {
        if (!(await writeStep(this.#parts, again.placement, again.step)).ok) return false;
      } else if (!again && decision.powerRequests.some(({ atMs }) => atMs <= nowMs())) {
        this.#evidence.ask(disk, decision);
        await sleep(clock, POWER_POLL_MS);
      } else return false;
    }
  }

  /** Gives the time at which to decide again. */
  #reconcile(disk: string): number {
    const nowMs = this.#parts.nowMs();
    const decision = this.#decide(disk, nowMs);
    this.#noteWaitReasons(disk, decision, nowMs);
    if (this.#mayAct) for (const action of decision.actions) this.#start(disk, action);
    for (const { attachment, nodeName } of decision.placements)
      if (attachment?.labels.hold !== undefined) this.#holds?.slots.changed(nodeName);
    const isListed = this.#evidence.ask(disk, decision);
    if (this.#parts.policy.pass) this.#pendingRepairs.note(disk, decision, isListed);
    if (!isListed) this.#memories.dropIfEmpty(disk);
    return Math.min(decision.wakeAtMs, this.#findings.update(disk, decision.pendingFindings, decision.notices, nowMs));
  }

  #noteWaitReasons(
    disk: string,
    { placements, waitReasons, withheld, pendingFindings }: Decision,
    nowMs: number,
  ): void {
    for (const placement of placements) {
      const name = waitReasons.get(placement.key);
      const step = withheld.find(({ key }) => key === placement.key)?.step;
      const memory =
        name || step
          ? this.#memories.open(disk).open(placement.key, placement)
          : this.#memories.find(disk)?.find(placement.key);
      if (!memory) continue;
      memory.apply({ type: "waiting", reason: name, nowMs });
      if (step && !memory.withheld.includes(step.kind)) {
        memory.withheld = [...memory.withheld, step.kind];
        reportRepair(this.#parts, placement, step, undefined);
      }
      // A withheld step is reported again only after the placement has been healthy in between.
      if (!step && memory.withheld.length > 0 && !pendingFindings.some(({ key }) => key === placement.key))
        memory.withheld = [];
    }
  }

  #whenSureOf(step: Step, placement: Placement | undefined): Promise<void> | undefined {
    const { nowMs, whenSure } = this.#parts;
    // A VolumeAttachment that was deleted a moment ago is as good as a fresh check.
    const isJustDeleted = nowMs() - (placement?.attachment?.deletedMs ?? 0) <= SURE_BEFORE_CALL_MS;
    return whenSure(takesDisk(step) && !isJustDeleted ? SURE_BEFORE_CALL_MS : undefined);
  }

  /** Holds an action back until a restore of etcd is ruled out. The disk is then decided afresh. */
  #awaitsView(disk: string, { placement, step }: Action): boolean {
    if (this.#awaitingView.has(disk)) return true;
    const doubt = this.#whenSureOf(step, placement);
    if (!doubt) return false;
    this.#awaitingView.add(disk);
    void doubt.then(() => {
      this.#awaitingView.delete(disk);
      this.#queue.add([disk]);
    });
    return true;
  }

  #start(disk: string, action: Action): void {
    if (this.#awaitsView(disk, action)) return;
    const { placement, step } = action;
    const driver = placement?.volume.driver ?? "";
    const failoverUid = step.kind === "taint" ? step.node.uid : step.kind === "delete-pod" ? step.pod.uid : undefined;
    const isRoutine = "isRoutine" in step && step.isRoutine;
    const isAttach = step.kind === "attach";
    const slots = isCall(step) ? this.#slots.get(driver) : isRoutine ? this.#routineSlots : undefined;
    if (failoverUid && this.#beingChanged.has(failoverUid)) return;
    if (slots && !slots.take(disk, isAttach)) return;
    if (failoverUid && placement && !this.#admitsFailover(placement)) {
      this.#queue.add([disk]);
      return;
    }
    if (failoverUid) this.#beingChanged.add(failoverUid);
    const running = perform(this.#parts, action, this.#memories.open(disk), this.#links.get(driver)).then(() => {
      this.#running.delete(running);
      if (failoverUid) this.#beingChanged.delete(failoverUid);
      slots?.give(isAttach);
      this.#queue.add([disk]);
    });
    this.#running.add(running);
  }

  /** The rules have asked the gate, but one decision can fail over several machines that share a volume. */
  #admitsFailover(placement: Placement): boolean {
    const { gate } = this.#parts;
    const { nowMs } = placement;
    const key = failoverKeyOf(placement);
    if (key === undefined) return true;
    if (gate.opensAt(key, nowMs) > nowMs) return false;
    gate.admit(key, nowMs);
    return true;
  }

  async #liftTaint(nodeName: string): Promise<Outcome | undefined> {
    const { cluster, port, policy, log } = this.#parts;
    const { node } = cluster.nodeView(nodeName);
    if (!node || !this.#mayAct || policy.pass || !policy.repairs.includes("failover")) return undefined;
    log.info({ action: "lift-taint", node: nodeName }, "action");
    const outcome = await port.setOwnTaint(node, false);
    if (!outcome.ok && !outcome.stale)
      log.warn({ action: "lift-taint", node: nodeName, error: outcome.message }, "action failed");
    const description = `Lift our out-of-service taint from node ${node.key}; its kubelet renews its Lease again.`;
    if (node.ownTaint) reportOnNode(this.#parts, "lift-taint", node, description, outcome);
    return outcome;
  }
}
