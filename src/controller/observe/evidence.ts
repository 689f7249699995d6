import type { Decision } from "../../core/attachment/decide.ts";
import type { Policy, ProviderView } from "../../core/attachment/placement.ts";
import { isDryRun } from "../../core/attachment/repairs.ts";
import { type Coverage, coversDriver } from "../../core/evidence/provider.ts";
import type { Cluster } from "../../core/facts/cluster.ts";
import { nodeOfFenceLease } from "../../core/facts/fence-record.ts";
import { diskDriverOf } from "../../core/volumes/identity.ts";
import type { Clock } from "../../util/clock.ts";
import type { Log } from "../../util/log.ts";
import type { FailoverGate } from "../loop/failover-gate.ts";
import type { Memories } from "../loop/memory.ts";
import type { DriverLink } from "../perform/driver-link.ts";
import { readTimeoutMs, SHORT_CALL_MS } from "../perform/timeouts.ts";
import type { ClusterPort } from "../ports/cluster.ts";
import type { Provider } from "../ports/storage.ts";
import { absorbListing, isAsRecorded } from "./absorb.ts";
import { FenceAuditor } from "./fence-auditor.ts";
import { FenceObserver } from "./fence-observer.ts";
import { Lister, type ListingSource } from "./lister.ts";
import { cloudListings, driverListings } from "./listing-sources.ts";
import { PowerPoller, type PowerPollerParts } from "./power-poller.ts";
import { ShutdownTaints } from "./shutdown-taints.ts";

export interface EvidenceParts {
  readonly cluster: Cluster;
  readonly memories: Memories;
  readonly policy: Policy;
  readonly port: ClusterPort;
  readonly provider: Provider | undefined;
  readonly clock: Clock;
  readonly log: Log;
  readonly nowMs: () => number;
  readonly listingPeriodMs: number;
  readonly callTimeoutMs: number | undefined;
  readonly gate: FailoverGate;
  readonly whyNotStopped: (nodeName: string) => string | undefined;
  readonly mayCall: () => boolean;
  /** Brings the cluster's indexes up to date before they are read. */
  readonly settle: () => void;
  readonly changed: (disks: Iterable<string>) => void;
}

/** Fetches what decisions ask of drivers and the provider: where disks are, and whether machines run. */
export class Evidence {
  readonly #parts: EvidenceParts;
  readonly #listers = new Map<string, Lister>();
  #poller: PowerPoller | undefined;
  #observer: FenceObserver | undefined;
  #taints: ShutdownTaints | undefined;
  #view: ProviderView | undefined;

  constructor(parts: EvidenceParts) {
    this.#parts = parts;
  }

  get view(): ProviderView | undefined {
    return this.#view;
  }

  get readsPower(): boolean {
    return this.#parts.provider !== undefined || this.#taints !== undefined;
  }

  get awaitsFirstSweep(): boolean {
    return [...this.#listers.values()].some((lister) => lister.awaitsFirstSweep);
  }

  /** Call once the first lists are complete. */
  start(): void {
    const { provider, callTimeoutMs } = this.#parts;
    if (provider === undefined || this.#view) return;
    this.#readPowerFrom(provider.entryOf ? this.#watchEntries(provider) : provider, provider);
    if (provider.driver && provider.disks)
      this.#listWith(provider.driver, cloudListings(provider.disks, readTimeoutMs(callTimeoutMs)));
  }

  useShutdownTaints(): void {
    this.#taints = new ShutdownTaints(this.#parts);
    this.#readPowerFrom(this.#taints, this.#taints);
  }

  #readPowerFrom(source: PowerPollerParts["provider"], coverage: Coverage): void {
    const { callTimeoutMs, changed, nowMs } = this.#parts;
    const poller = new PowerPoller({
      ...this.#parts,
      provider: source,
      timeoutMs: readTimeoutMs(callTimeoutMs),
      answered: changed,
    });
    this.#poller = poller;
    this.#view = {
      coverage,
      watchingSinceMs: nowMs(),
      power: (key) => poller.facts(key),
      whyNotStopped: this.#parts.whyNotStopped,
      failoverOpensAt: (key) => this.#parts.gate.opensAt(key, nowMs()),
    };
  }

  /** Call after any change to a Node, or to a Lease among the kubelets'. */
  heard(name: string): void {
    this.#taints?.heard(name);
    if (nodeOfFenceLease(name) === undefined) this.#observer?.heard(name);
    else this.#parts.changed([]);
  }

  /** Call when a kubelet's Lease has fallen overdue, or is so no longer. */
  leaseTurned(nodeName: string): void {
    this.#taints?.heard(nodeName);
  }

  #watchEntries(provider: Provider): FenceObserver["source"] {
    const { policy, callTimeoutMs, changed } = this.#parts;
    const learned = (nodeName: string): void => {
      changed([]);
      void auditor?.store(nodeName);
    };
    this.#observer = new FenceObserver({ ...this.#parts, provider, learned });
    const { source } = this.#observer;
    const writes = !isDryRun(policy);
    // One pass is over too soon to vouch for an entry, and changes only what a person has approved.
    const auditor = policy.pass
      ? undefined
      : new FenceAuditor({ ...this.#parts, provider, source, timeoutMs: readTimeoutMs(callTimeoutMs), writes });
    auditor?.start();
    return source;
  }

  /** The provider knows more than the driver, so it is asked instead where it covers the driver's disks. */
  addDriver(name: string, link: DriverLink): void {
    const { provider, callTimeoutMs, log } = this.#parts;
    if (this.#listers.has(name) || (coversDriver(provider, name) && provider?.disks)) return;
    this.#listWith(name, driverListings(name, link, callTimeoutMs ?? SHORT_CALL_MS, log));
  }

  /** Gives whether a listing is on its way. */
  ask(disk: string, { placements, listAtMs, powerRequests }: Decision): boolean {
    this.#poller?.askFor(disk, powerRequests);
    const volumes = Number.isFinite(listAtMs)
      ? placements.map(({ volume }) => volume).filter(({ kind, handle }) => kind === "csi" && handle)
      : [];
    const own = diskDriverOf(volumes[0]?.driver ?? "");
    for (const [driver, lister] of this.#listers) {
      lister.askFor(disk, volumes, own === driver ? listAtMs : Number.POSITIVE_INFINITY);
    }
    return this.#listers.get(own)?.isAskedFor(disk) === true;
  }

  #listWith(driver: string, source: ListingSource): void {
    const { cluster, provider, listingPeriodMs, settle, changed } = this.#parts;
    const lister = new Lister({
      ...this.#parts,
      source,
      periodMs: listingPeriodMs,
      mayCall: () => this.#parts.mayCall() && !cluster.isBehind,
      everything: () => {
        settle();
        return cluster.volumesInShares(driver);
      },
      isAsRecorded: (disk, isAttached) => isAsRecorded(this.#parts, disk, isAttached),
      listed: (listing, volumes, asked) => {
        settle();
        changed(absorbListing({ ...this.#parts, coverage: provider }, listing, volumes, asked));
      },
    });
    this.#listers.set(driver, lister);
    void lister.run();
  }
}
