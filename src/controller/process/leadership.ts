import type { ApiClient } from "../../adapters/kube/client.ts";
import { Lease, type LeaseEnd } from "../../adapters/kube/lease.ts";
import { isDryRun } from "../../core/attachment/repairs.ts";
import { attacherLeaseName } from "../../core/volumes/names.ts";
import type { Clock } from "../../util/clock.ts";
import type { Log } from "../../util/log.ts";
import type { RunOptions } from "./options.ts";

interface LeadershipParts {
  readonly client: ApiClient;
  readonly clock: Clock;
  readonly log: Log;
  readonly gained: () => void;
  readonly ended: (end: LeaseEnd) => void;
}

/** A dry run has a Lease of its own, so that it never keeps a real guard on standby. */
export function leaseNameOf(options: RunOptions): string {
  return isDryRun(options) ? "mooring-guard-dry-run" : `mooring-${options.mode}`;
}

/**
 * The right to act. The controller's half has one Lease. Each driver's calls have the Lease that its external-attacher
 * would take, which a controller takes only once it leads, so that one replica holds them all.
 */
export class Leadership {
  readonly #options: RunOptions;
  readonly #parts: LeadershipParts;
  readonly #byDriver = new Map<string, Lease>();
  readonly #leases: Lease[] = [];
  #controllerLease: Lease | undefined;

  constructor(options: RunOptions, parts: LeadershipParts) {
    this.#options = options;
    this.#parts = parts;
  }

  start(): void {
    if (this.#options.mode !== "attacher")
      this.#controllerLease = this.#contend(leaseNameOf(this.#options), () => true);
  }

  contendForDriver(driver: string): void {
    if (this.#byDriver.has(driver) || this.#options.mode === "guard") return;
    const lease = this.#contend(attacherLeaseName(driver), () => this.#controllerLease?.isHeld ?? true);
    if (lease) this.#byDriver.set(driver, lease);
  }

  get leads(): boolean {
    if (this.#options.election === undefined) return true;
    return this.#controllerLease?.wasAcquired ?? this.#leases.some((lease) => lease.wasAcquired);
  }

  mayServe(driver: string): boolean {
    const { election, mode } = this.#options;
    return election === undefined || mode === "guard" || this.#byDriver.get(driver)?.wasAcquired === true;
  }

  /** False from the moment that any Lease we took is past its deadline. */
  get isSound(): boolean {
    return this.#leases.every((lease) => lease.isHeld || !lease.wasAcquired);
  }

  problems(): readonly string[] {
    const contested = [...this.#byDriver].filter(([, lease]) => this.#controllerLease?.isHeld && !lease.wasAcquired);
    return [
      ...this.#leases.flatMap((lease) => lease.problem ?? []),
      ...contested.map(
        ([driver, { name, holder }]) => `not serving ${driver} while ${holder || "another"} holds the Lease ${name}`,
      ),
    ];
  }

  /** The controller's Lease goes last, so that its next holder finds the drivers' free. */
  async release(): Promise<void> {
    await Promise.all([...this.#byDriver.values()].map((lease) => lease.release()));
    await this.#controllerLease?.release();
  }

  #contend(name: string, mayAcquire: () => boolean): Lease | undefined {
    const { election } = this.#options;
    if (election === undefined) return undefined;
    const lease = new Lease(name, election, this.#parts);
    this.#leases.push(lease);
    const acquired = (): void => {
      for (const other of this.#leases) other.tryNow();
      this.#parts.gained();
    };
    void lease.run({ mayAcquire, acquired }).then(this.#parts.ended);
    return lease;
  }
}
