// Runs a guard for one `repair`: look, propose, and carry out what a person approves. The guard runs throughout, so
// each step is decided on current facts and not on those that were shown.

import type { PendingRepairs, Unsettled } from "../../controller/loop/pending-repairs.ts";
import type { Proposal, RepairReport } from "../../controller/ports/telemetry.ts";
import { type Environment, GUARD_DEFAULTS, type Running } from "../../controller/process/options.ts";
import { run } from "../../controller/process/run.ts";
import { sleep } from "../../util/timers.ts";
import { UsageError } from "../../util/usage-error.ts";

interface GuardRunOptions {
  readonly actor: string;
  readonly freeOrphans: boolean;
  /** A node whose machine an operator has said to be off. */
  readonly nodeIsOff: string | undefined;
  /** Whether --volume and --node include this attachment. */
  readonly concerns: (volume: string, node: string) => boolean;
  readonly report: (report: RepairReport) => void;
}

const POLL_MS = 100;
/** Shorter than a guard's, since a person approves each repair. Kubernetes' own controller has acted by then. */
const DANGLING_AFTER_MS = 10_000;
/** Long enough to see that a Lease is not being renewed. */
const WATCH_LEASES_MS = 13_000;
const LISTING_PERIOD_MS = 5_000;
const MAX_LISTING_MS = 30_000;
/** An orphan whose provider gives no attach time has to be watched for two minutes. */
const MAX_LOOK_MS = 140_000;
/** How long a finding must last to count as stuck. A busy cluster always has some volume in mid-move. */
const SETTLE_MS = 10_000;
/** No repair begins on an older check, as after this process was suspended or while a read hangs. */
const CHECK_VALID_MS = 5_000;
const MAX_UNREACHABLE_MS = 5_000;

export class GuardRun {
  readonly #options: GuardRunOptions;
  readonly #environment: Environment;
  readonly #guard: Running;
  readonly #approved = new Set<string>();
  #checkedAtMs = 0;
  #ending: string | undefined;

  constructor(options: GuardRunOptions, environment: Omit<Environment, "telemetry">) {
    const ignore = (): void => undefined;
    this.#options = options;
    this.#environment = {
      ...environment,
      telemetry: { operation: ignore, released: ignore, repaired: options.report },
    };
    const { actor, freeOrphans, nodeIsOff } = options;
    const permits = (volume: string, node: string): boolean =>
      this.#approved.has(`${node} ${volume}`) && this.#isChecked();
    this.#guard = run(
      {
        ...GUARD_DEFAULTS,
        freeOrphans,
        danglingAfterMs: DANGLING_AFTER_MS,
        listingPeriodMs: LISTING_PERIOD_MS,
        pass: { actor, nodeIsOff, permits },
      },
      this.#environment,
    );
    void this.#guard.ended.then((ending) => {
      this.#ending = ending.reason === "stopped" ? "the pass was stopped" : ending.message;
    });
  }

  /** Watches until the evidence is in, and calls `onSlow` once if that takes a while. */
  async look(onSlow: () => void): Promise<Pick<PendingRepairs, "proposals" | "unsettled">> {
    const { clock, provider } = this.#environment;
    await this.#becomeActive();
    let beganMs = clock.monotonicMs();
    for (let hasSaid = false; ; ) {
      await this.#pause();
      if (this.#guard.status().phase !== "active") {
        // The guard has begun anew after a restore of etcd, and has to gather its evidence again.
        await this.#becomeActive();
        beganMs = clock.monotonicMs();
        continue;
      }
      const lookedMs = clock.monotonicMs() - beganMs;
      const pendingRepairs = this.#pendingRepairs();
      const isGathering =
        pendingRepairs.isBusy ||
        (provider !== undefined && lookedMs < WATCH_LEASES_MS) ||
        (pendingRepairs.isListing && lookedMs < MAX_LISTING_MS) ||
        lookedMs + pendingRepairs.ripensInMs < MAX_LOOK_MS;
      if (!isGathering || lookedMs >= MAX_LOOK_MS) return this.#inScope(pendingRepairs);
      if (!hasSaid && lookedMs >= 1_000) onSlow();
      hasSaid ||= lookedMs >= 1_000;
    }
  }

  /**
   * Lets the guard make these repairs, and gives what is still wrong with their volumes when the time is up.
   * `mayGoOn` is called at every poll, and stops the repairs by throwing.
   */
  async carryOut(
    proposals: readonly Proposal[],
    waitMs: number,
    mayGoOn: () => Promise<void>,
  ): Promise<readonly Unsettled[]> {
    const { clock } = this.#environment;
    const volumes = new Set(proposals.map(({ volume }) => volume));
    await this.#check(mayGoOn);
    for (const { volume, node } of proposals) this.#approved.add(`${node} ${volume}`);
    this.#guard.reconsider();
    for (const endsAtMs = clock.monotonicMs() + waitMs; ; ) {
      await this.#pause();
      await this.#check(mayGoOn);
      const { unsettled, isBusy, proposals: due } = this.#pendingRepairs();
      const left = unsettled.filter(({ volume }) => volumes.has(volume));
      const isDone = left.length === 0 && !isBusy && !due.some(({ volume }) => volumes.has(volume));
      if (isDone || clock.monotonicMs() >= endsAtMs) return left;
    }
  }

  async #check(mayGoOn: () => Promise<void>): Promise<void> {
    const askedMs = this.#environment.clock.monotonicMs();
    await mayGoOn();
    const hadLapsed = !this.#isChecked();
    this.#checkedAtMs = askedMs;
    if (hadLapsed) this.#guard.reconsider();
  }

  #isChecked(): boolean {
    return this.#environment.clock.monotonicMs() - this.#checkedAtMs <= CHECK_VALID_MS;
  }

  /** The lasting findings, within the scope, of volumes that these proposals do not cover. */
  async stuckBeside(proposals: readonly Proposal[]): Promise<readonly Unsettled[]> {
    const { clock } = this.#environment;
    const covered = new Set(proposals.map(({ volume }) => volume));
    const unsettled = (): readonly Unsettled[] => this.#inScope(this.#guard.pendingRepairs()).unsettled;
    const keyOf = ({ node, volume }: Unsettled): string => `${node} ${volume}`;
    let stuck = unsettled().filter(({ volume }) => !covered.has(volume));
    for (const endsAtMs = clock.monotonicMs() + SETTLE_MS; stuck.length > 0 && clock.monotonicMs() < endsAtMs; ) {
      await this.#pause();
      const before = new Set(stuck.map(keyOf));
      stuck = unsettled().filter((finding) => before.has(keyOf(finding)));
    }
    return stuck;
  }

  async close(): Promise<void> {
    this.#approved.clear();
    this.#guard.stop();
    await this.#guard.ended;
  }

  /** Throws if the provider contradicts --node-is-off. */
  #pendingRepairs(): PendingRepairs {
    const { nodeIsOff, concerns } = this.#options;
    const pendingRepairs = this.#guard.pendingRepairs();
    const live = pendingRepairs.liveMachines.find(({ volume, node }) => node === nodeIsOff && concerns(volume, node));
    if (!live) return pendingRepairs;
    throw new UsageError(
      `refusing --node-is-off: the provider last showed ${live.machineKey}, the machine of ${live.node}, ${live.sign}, ` +
        "so it may still write; stop the machine at the provider, and run this again",
    );
  }

  #inScope({ proposals, unsettled }: PendingRepairs): Pick<PendingRepairs, "proposals" | "unsettled"> {
    const isOfConcern = ({ volume, node }: { volume: string; node: string }): boolean =>
      this.#options.concerns(volume, node);
    return { proposals: proposals.filter(isOfConcern), unsettled: unsettled.filter(isOfConcern) };
  }

  async #becomeActive(): Promise<void> {
    for (let failingMs = 0; this.#guard.status().phase !== "active"; ) {
      await this.#pause();
      // The last reason is always that the lists are incomplete, which is normal. Any before it is a fault.
      const [problem, ...rest] = this.#guard.status().notReady;
      failingMs = rest.length > 0 ? failingMs + POLL_MS : 0;
      if (problem !== undefined && failingMs >= MAX_UNREACHABLE_MS) throw new UsageError(problem);
    }
  }

  async #pause(): Promise<void> {
    await sleep(this.#environment.clock, POLL_MS);
    if (this.#ending !== undefined) throw new UsageError(this.#ending);
  }
}
