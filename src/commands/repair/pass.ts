// One pass of a guard: look, propose, and carry out what a person approves. The guard runs throughout, so each step is
// decided on the facts of its own moment and not on those that were shown.

import type { PendingRepairs, Proposal } from "../../controller/loop/pending-repairs.ts";
import type { RepairReport } from "../../controller/ports/telemetry.ts";
import { type Environment, GUARD_DEFAULTS, type Running } from "../../controller/process/options.ts";
import { run } from "../../controller/process/run.ts";
import type { Finding } from "../../core/findings/finding.ts";
import { sleep } from "../../util/timers.ts";
import { UsageError } from "../../util/usage-error.ts";

export interface PassOptions {
  readonly freeOrphans: boolean;
  /** A node whose machine an operator has said to be off. */
  readonly nodeIsOff: string | undefined;
  readonly concerns: (volume: string, node: string) => boolean;
  readonly report: (report: RepairReport) => void;
}

/** The pass cannot go on. The message is one line with the cause and the next step. */
export class PassError extends UsageError {}

const POLL_MS = 100;
/** Long enough for Kubernetes' own controller to have acted, and a person looks at the result besides. */
const DANGLING_AFTER_MS = 10_000;
/** Long enough to see that a Lease is not being renewed. */
const WATCH_LEASES_MS = 13_000;
const LISTING_PERIOD_MS = 5_000;
const MAX_LISTING_MS = 30_000;
/** An orphan whose provider gives no attach time has to be watched for two minutes. */
const MAX_LOOK_MS = 140_000;
/** A busy cluster always has some volume on its way, which is not stuck. */
const SETTLE_MS = 10_000;
const MAX_UNREACHABLE_MS = 5_000;

export class Pass {
  readonly #options: PassOptions;
  readonly #environment: Environment;
  readonly #guard: Running;
  readonly #approved = new Set<string>();
  #ending: string | undefined;

  constructor(options: PassOptions, environment: Omit<Environment, "telemetry">) {
    const ignore = (): void => undefined;
    this.#options = options;
    this.#environment = {
      ...environment,
      telemetry: { operation: ignore, released: ignore, repaired: options.report },
    };
    const { freeOrphans, nodeIsOff } = options;
    const permits = (volume: string, node: string): boolean => this.#approved.has(`${node} ${volume}`);
    this.#guard = run(
      {
        ...GUARD_DEFAULTS,
        freeOrphans,
        danglingAfterMs: DANGLING_AFTER_MS,
        listingPeriodMs: LISTING_PERIOD_MS,
        pass: { nodeIsOff, permits },
      },
      this.#environment,
    );
    void this.#guard.ended.then((ending) => {
      this.#ending = ending.reason === "stopped" ? "the pass was stopped" : ending.message;
    });
  }

  /** Watches until the evidence is in, and calls `lingering` once if that takes a while. */
  async look(lingering: () => void): Promise<Pick<PendingRepairs, "proposals" | "unsettled">> {
    const { clock, provider } = this.#environment;
    await this.#becomeActive();
    let beganMs = clock.monotonicMs();
    for (let hasSaid = false; ; ) {
      await this.#rest();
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
      if (!isGathering || lookedMs >= MAX_LOOK_MS) return this.#narrowed(pendingRepairs);
      if (!hasSaid && lookedMs >= 1_000) lingering();
      hasSaid ||= lookedMs >= 1_000;
    }
  }

  /**
   * Lets the guard see these attachments through, and gives what is still wrong with their volumes when the time is up.
   * `mayGoOn` is asked again and again, and ends the pass by throwing.
   */
  async carryOut(
    proposals: readonly Proposal[],
    waitMs: number,
    mayGoOn: () => Promise<void>,
  ): Promise<readonly Finding[]> {
    const { clock } = this.#environment;
    const volumes = new Set(proposals.map(({ volume }) => volume));
    await mayGoOn();
    for (const { volume, node } of proposals) this.#approved.add(`${node} ${volume}`);
    this.#guard.reconsider();
    for (const endsAtMs = clock.monotonicMs() + waitMs; ; ) {
      await this.#rest();
      await mayGoOn();
      const { unsettled, isBusy, proposals: due } = this.#pendingRepairs();
      const left = unsettled.filter(({ volume }) => volumes.has(volume));
      const isDone = left.length === 0 && !isBusy && !due.some(({ volume }) => volumes.has(volume));
      if (isDone || clock.monotonicMs() >= endsAtMs) return left;
    }
  }

  /** What is wrong with the volumes of concern that these proposals do not cover, and does not soon pass by itself. */
  async stuckBeside(proposals: readonly Proposal[]): Promise<readonly Finding[]> {
    const { clock } = this.#environment;
    const covered = new Set(proposals.map(({ volume }) => volume));
    const unsettled = (): readonly Finding[] => this.#narrowed(this.#guard.pendingRepairs()).unsettled;
    const keyOf = ({ node, volume }: Finding): string => `${node} ${volume}`;
    let stuck = unsettled().filter(({ volume }) => !covered.has(volume));
    for (const endsAtMs = clock.monotonicMs() + SETTLE_MS; stuck.length > 0 && clock.monotonicMs() < endsAtMs; ) {
      await this.#rest();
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

  /** Ends the pass if the provider contradicts the operator. */
  #pendingRepairs(): PendingRepairs {
    const { nodeIsOff, concerns } = this.#options;
    const pendingRepairs = this.#guard.pendingRepairs();
    const live = pendingRepairs.liveMachines.find(({ volume, node }) => node === nodeIsOff && concerns(volume, node));
    if (!live) return pendingRepairs;
    throw new PassError(
      `refusing --node-is-off: the provider last showed ${live.machineKey}, the machine of ${live.node}, ${live.sign}, ` +
        "so it may still write; stop the machine at the provider, and run this again",
    );
  }

  #narrowed({ proposals, unsettled }: PendingRepairs): Pick<PendingRepairs, "proposals" | "unsettled"> {
    const isOfConcern = ({ volume, node }: { volume: string; node: string }): boolean =>
      this.#options.concerns(volume, node);
    return { proposals: proposals.filter(isOfConcern), unsettled: unsettled.filter(isOfConcern) };
  }

  async #becomeActive(): Promise<void> {
    for (let troubledMs = 0; this.#guard.status().phase !== "active"; ) {
      await this.#rest();
      // The last line only says that the lists are not complete, which on a large cluster takes time.
      const [problem, ...rest] = this.#guard.status().notReady;
      troubledMs = rest.length > 0 ? troubledMs + POLL_MS : 0;
      if (problem !== undefined && troubledMs >= MAX_UNREACHABLE_MS) throw new PassError(problem);
    }
  }

  async #rest(): Promise<void> {
    await sleep(this.#environment.clock, POLL_MS);
    if (this.#ending !== undefined) throw new PassError(this.#ending);
  }
}
