import { Code } from "../../core/attachment/calls.ts";
import type { Placement } from "../../core/attachment/placement.ts";
import { saysOff } from "../../core/evidence/power.ts";
import type { NodeFacts } from "../../core/facts/objects.ts";
import { spanOf } from "../../core/findings/text.ts";
import { isLabelledForPowerOff } from "../../core/power-off/machines.ts";
import {
  isRecordObsolete,
  judgePowerOff,
  type PowerOffCase,
  type PowerOffVerdict,
  recordOfThisSilence,
  type Target,
} from "../../core/power-off/rule.ts";
import { areManySilent, type Renewals, ROLL_CALL_MS, takeCensus } from "../../core/power-off/silence.ts";
import { backoffMs, endsWithin, sleep } from "../../util/timers.ts";
import type { PowerSwitch, Provider } from "../ports/storage.ts";
import type { Parts } from "./parts.ts";
import { reportOnNode } from "./repair-reporter.ts";
import { readTimeoutMs } from "./timeouts.ts";

interface HungMachinesParts extends Parts {
  readonly provider: Provider;
  readonly powerSwitch: PowerSwitch;
  readonly afterMs: number;
  readonly placementsOn: (nodeName: string) => readonly Placement[];
}

/** What is remembered of one node for as long as its Lease stands still. */
interface Silence {
  readonly nodeName: string;
  readonly nodeUid: string;
  readonly renewTime: string | undefined;
  judgedAtMs: number;
  /** Why the machine is not stopped, by the rule. */
  why?: string | undefined;
  /** Why the last try came to nothing. */
  failure?: string | undefined;
  failures: number;
  restsUntilMs: number;
  wasSeenDown: boolean;
  /** The stop has been accepted, or in a dry run reported. */
  isDone: boolean;
}

/** What one try has learned so far. */
interface Try extends Target {
  /** The first of the roll call's two lists of all Leases. */
  readonly first: Renewals;
  readonly inspection: PowerOffCase["inspection"];
}

const ROUND_MS = 1_000;
/** A longer gap between rounds means that this process was frozen. */
const LONGEST_ROUND_MS = 5_000;
/** The rule looks at every PV, so in a large outage the nodes take turns. */
const JUDGED_EACH_ROUND = 8;
const SURE_BEFORE_STOP_MS = 5_000;
/** A fence agent waits until the machine is off. */
const STOP_TIMEOUT_MS = 60_000;
const RETRY_START_MS = 5_000;
const RETRY_MAX_MS = 120_000;
/** The failures that prove that a stop was refused. After any other, the machine may still stop. */
const NOT_CARRIED_OUT: ReadonlySet<number> = new Set([
  Code.InvalidArgument,
  Code.NotFound,
  Code.PermissionDenied,
  Code.ResourceExhausted,
  Code.FailedPrecondition,
  Code.Unauthenticated,
]);

/** Puts each silent node before `judgePowerOff`, fetches what that asks for, and stops one machine at a time. */
export class HungMachines {
  readonly #parts: HungMachinesParts;
  readonly #silences = new Map<string, Silence>();
  /** Nodes whose record is being brought up to date, or was refused a moment ago. */
  readonly #writing = new Set<string>();
  /** Since when we have watched without a freeze, a pause or a wide outage. Only silence after that counts. */
  #calmSinceMs = 0;
  #lastRoundMs = Number.NEGATIVE_INFINITY;
  #isTrying = false;

  constructor(parts: HungMachinesParts) {
    this.#parts = parts;
  }

  start(): void {
    if (!Number.isFinite(this.#lastRoundMs)) this.#round();
  }

  /** For the node's finding. */
  whyNotStopped(nodeName: string): string | undefined {
    const silence = this.#silences.get(nodeName);
    return silence?.failure ?? silence?.why;
  }

  #round(): void {
    const { cluster, clock, nowMs, mayAct } = this.#parts;
    clock.after(ROUND_MS, () => this.#round());
    const census = takeCensus(cluster, nowMs());
    const wasFrozen = nowMs() - this.#lastRoundMs > LONGEST_ROUND_MS;
    this.#lastRoundMs = nowMs();
    if (wasFrozen || !mayAct() || areManySilent(census)) this.#calmSinceMs = nowMs();
    for (const silence of this.#silences.values()) if (!this.#nodeOf(silence)) this.#silences.delete(silence.nodeName);
    if (!mayAct()) return;
    const silences = census.silent.map((node) => this.#silenceOf(node));
    for (const silence of silences.sort((one, other) => one.judgedAtMs - other.judgedAtMs).slice(0, JUDGED_EACH_ROUND))
      this.#consider(silence);
    for (const node of cluster.nodes()) if (node.poweredOff) void this.#keepRecordTrue(node);
  }

  #silenceOf({ key: nodeName, uid: nodeUid }: NodeFacts): Silence {
    const renewTime = this.#parts.cluster.nodeView(nodeName).lease?.renewTime;
    const fresh = { judgedAtMs: 0, failures: 0, restsUntilMs: 0, wasSeenDown: false, isDone: false };
    const silence = this.#silences.get(nodeName) ?? { nodeName, nodeUid, renewTime, ...fresh };
    this.#silences.set(nodeName, silence);
    return silence;
  }

  /** Undefined once the silence is over. */
  #nodeOf({ nodeName, nodeUid, renewTime }: Silence): NodeFacts | undefined {
    const { node, lease } = this.#parts.cluster.nodeView(nodeName);
    return node?.uid === nodeUid && lease?.renewTime === renewTime ? node : undefined;
  }

  #judge(silence: Silence, fresh?: Pick<PowerOffCase, "inspection" | "reads">): PowerOffVerdict {
    const { cluster, provider, afterMs, nowMs, mayAct, whenSure, placementsOn } = this.#parts;
    const node = this.#nodeOf(silence);
    if (!node) return { is: "refused", why: "its kubelet is renewing its Lease" };
    const placements = placementsOn(node.key);
    const isOff = placements.some(({ power }) => saysOff(power));
    silence.wasSeenDown ||= isOff || placements.some(({ power }) => power?.power === "suspended");
    const record = recordOfThisSilence(cluster.nodeView(node.key));
    // The recorded stop has worked, though its answer was lost or went to an earlier leader.
    if (isOff && record && !record.isAccepted && !silence.isDone && this.#writes) this.#noteDone(silence, node);
    const isAwake = nowMs() - this.#lastRoundMs <= LONGEST_ROUND_MS;
    return judgePowerOff({
      ...{ cluster, node, placements, afterMs, ...fresh },
      coverage: provider,
      nowMs: nowMs(),
      calmSinceMs: isAwake && mayAct() ? this.#calmSinceMs : nowMs(),
      isViewSure: () => whenSure() === undefined,
      wasSeenDown: silence.wasSeenDown,
    });
  }

  #consider(silence: Silence): void {
    const { log, nowMs } = this.#parts;
    const node = this.#nodeOf(silence);
    const verdict = this.#judge(silence);
    silence.judgedAtMs = nowMs();
    const why = verdict.is === "due" ? undefined : verdict.why;
    if (verdict.is === "refused" && why !== silence.why && node && isLabelledForPowerOff(node) && !silence.isDone)
      log.info({ node: silence.nodeName }, `its machine is not stopped, since ${why}`);
    silence.why = why;
    if (verdict.is !== "pending" || nowMs() < verdict.dueMs) silence.failure = undefined;
    if (verdict.is !== "pending" || silence.isDone || this.#isTrying || nowMs() < silence.restsUntilMs) return;
    // A try starts with the roll call, so begin that long before the stop is due. Past that time, wait for NotReady.
    const leftMs = verdict.dueMs - nowMs();
    if (leftMs > ROLL_CALL_MS + ROUND_MS || (leftMs <= 0 && node?.ready)) return;
    this.#isTrying = true;
    void this.#tryToStop(silence, verdict).then((failure) => {
      this.#isTrying = false;
      if (failure && failure !== silence.failure && this.#nodeOf(silence))
        log.warn({ node: silence.nodeName }, `its machine is not stopped, since ${failure}`);
      silence.failure = failure;
      if (failure) silence.restsUntilMs = nowMs() + backoffMs(++silence.failures, RETRY_START_MS, RETRY_MAX_MS);
    });
  }

  /** Gives the reason if the machine was not stopped. */
  async #tryToStop(silence: Silence, target: Target & { readonly dueMs: number }): Promise<string | undefined> {
    const { port, powerSwitch, clock, nowMs, callTimeoutMs } = this.#parts;
    const first = await port.listRenewals();
    if (!first.ok) return first.message;
    await sleep(clock, Math.max(ROLL_CALL_MS, target.dueMs - nowMs()));
    const atMs = nowMs();
    const inspection = await powerSwitch.inspect(target.machineKey, { timeoutMs: readTimeoutMs(callTimeoutMs) });
    if (!inspection.ok) return `it cannot inspect the machine: ${inspection.message}`;
    const attempt = { ...target, first: first.value, inspection: { ...inspection.value, atMs } };
    const obstacle = await this.#confirm(silence, attempt);
    const node = this.#nodeOf(silence);
    const why = obstacle();
    if (why || !node) return why;
    if (this.#writes) return this.#recordAndStop(silence, node, attempt);
    silence.isDone = true;
    reportOnNode(
      this.#parts,
      "power-off",
      node,
      `Stop the machine of node ${node.key}; ${this.#basis(target)}.`,
      undefined,
    );
    return "this is a dry run";
  }

  async #recordAndStop(silence: Silence, node: NodeFacts, target: Try): Promise<string | undefined> {
    const { cluster, port, powerSwitch, log, nowMs } = this.#parts;
    const record = { atMs: nowMs(), renewTime: silence.renewTime ?? "", isAccepted: false };
    const written = await port.setPowerOffRecord(node, record);
    if (!written.ok) return `it cannot record that on the Node: ${written.message}`;
    const obstacle = await this.#confirm(silence, target);
    const isRecorded = (): boolean => cluster.nodeView(node.key).node?.poweredOff?.atMs === record.atMs;
    const whyNot = (): string | undefined =>
      obstacle() ?? (isRecorded() ? undefined : "its record on the Node was removed, or dropped by a webhook");
    let why = whyNot();
    if (why === undefined) {
      log.info({ action: "power-off", node: node.key, machine: target.machineKey }, "action");
      const maySend = async (): Promise<boolean> => whyNot() === undefined;
      const result = await powerSwitch.stop(target.machineKey, { timeoutMs: STOP_TIMEOUT_MS, maySend });
      if (result.ok) return void this.#noteDone(silence, node, target);
      why = `the stop failed: ${result.message}`;
      reportOnNode(this.#parts, "power-off", node, `Stop the machine of node ${node.key}.`, {
        ...result,
        stale: false,
      });
      if (!result.isUnsent && !NOT_CARRIED_OUT.has(result.code)) return why;
    }
    // Left in place, the record of a stop that never was would keep every other machine from being stopped.
    const recorded = cluster.nodeView(node.key).node;
    if (recorded && !recorded.ignored && isRecorded()) await port.setPowerOffRecord(recorded, node.poweredOff);
    return why;
  }

  /** Rereads the Leases and Nodes. The check that it gives names any obstacle to the stop at the moment it is run. */
  async #confirm(
    silence: Silence,
    { destination, machineKey, first, inspection }: Try,
  ): Promise<() => string | undefined> {
    const { port, nowMs, whenSure, clock } = this.#parts;
    const doubt = whenSure(SURE_BEFORE_STOP_MS);
    if (doubt && !(await endsWithin(clock, SURE_BEFORE_STOP_MS, doubt)))
      return () => "its view of the API server is in doubt";
    const atMs = nowMs();
    const [second, ...others] = await Promise.all([
      port.listRenewals(),
      port.readLease(silence.nodeName),
      port.readNode(silence.nodeName),
      port.readNode(destination),
    ]);
    const refusal = others.find((outcome) => !outcome.ok);
    if (!second.ok) return () => second.message;
    if (refusal) return () => refusal.message;
    return () => {
      const reads = { atMs, destination, rollCall: { first, second: second.value } };
      const verdict = this.#judge(silence, { inspection, reads });
      if (verdict.is !== "due") return verdict.why;
      return verdict.machineKey === machineKey ? undefined : "its Node has come to name another machine";
    };
  }

  #noteDone(silence: Silence, node: NodeFacts, target?: Target): void {
    if (silence.isDone) return;
    silence.isDone = true;
    const basis = target ? this.#basis(target) : "it had hung, and the provider now shows it off";
    const description = `Stop the machine of node ${node.key}; ${basis}. It stays off until you start or replace it.`;
    reportOnNode(this.#parts, "power-off", node, description, { ok: true });
  }

  #basis({ placement, destination, machineKey }: Target): string {
    const silent = `its kubelet has been silent for ${spanOf(this.#parts.afterMs)} or more while ${machineKey} runs`;
    return `${silent}, and ${destination} could take ${placement.volume.uniqueName}`;
  }

  get #writes(): boolean {
    return this.#parts.policy.repairs.includes("failover");
  }

  /** Marks a Node's record of a stop as accepted, or removes it once it is obsolete. */
  async #keepRecordTrue(node: NodeFacts): Promise<void> {
    const { cluster, port, clock, log, nowMs } = this.#parts;
    if (!this.#writes || node.ignored || this.#writing.has(node.key)) return;
    const nodeView = cluster.nodeView(node.key);
    const record = recordOfThisSilence(nodeView);
    const isAccepted = record?.isAccepted === false && this.#silences.get(node.key)?.isDone;
    if (!isAccepted && !isRecordObsolete(nodeView, nowMs())) return;
    this.#writing.add(node.key);
    const outcome = await port.setPowerOffRecord(node, isAccepted ? { ...record, isAccepted } : undefined);
    if (outcome.ok || outcome.stale) return void this.#writing.delete(node.key);
    log.warn({ node: node.key }, `the record of its machine's stop cannot be changed: ${outcome.message}`);
    clock.after(RETRY_MAX_MS, () => this.#writing.delete(node.key));
  }
}
