import type { PowerRequest } from "../../core/attachment/decide.ts";
import type { PowerFacts } from "../../core/attachment/placement.ts";
import { saysOff } from "../../core/evidence/power.ts";
import type { PowerReading } from "../../core/evidence/provider.ts";
import { signOfLife } from "../../core/evidence/refutation.ts";
import { fenceLeaseName } from "../../core/facts/fence-record.ts";
import type { Cancel, Clock } from "../../util/clock.ts";
import type { Log } from "../../util/log.ts";
import { watchForFreeze } from "../../util/timers.ts";
import type { ClusterPort } from "../ports/cluster.ts";
import type { Provider } from "../ports/storage.ts";

export interface PowerPollerParts {
  readonly provider: Pick<Provider, "readPower" | "disks" | "entryOf">;
  readonly port: Pick<ClusterPort, "readLease" | "readNode">;
  readonly clock: Clock;
  readonly log: Log;
  readonly nowMs: () => number;
  readonly timeoutMs: number;
  readonly mayCall: () => boolean;
  readonly answered: (disks: Iterable<string>) => void;
}

interface Watched {
  /** By disk. */
  readonly requests: Map<string, PowerRequest>;
  readonly sinceMs: number;
  facts: PowerFacts | undefined;
  isReading: boolean;
  restsUntilMs: number;
}

/** Readings that fall due within this time go out together, so that the provider can merge them. */
const GAP_MS = 250;
const AFTER_TROUBLE_MS = 5_000;
const NO_ANSWER: PowerReading = { power: "unknown", detail: "no answer", tagged: false };

/** Reads the power of the machines that decisions ask about, for as long as they ask. */
export class PowerPoller {
  readonly #parts: PowerPollerParts;
  readonly #machines = new Map<string, Watched>();
  readonly #keysByDisk = new Map<string, readonly string[]>();
  #alarm: { readonly atMs: number; readonly cancel: Cancel } | undefined;
  #restsUntilMs = 0;

  constructor(parts: PowerPollerParts) {
    this.#parts = parts;
  }

  facts(machineKey: string): PowerFacts | undefined {
    return this.#machines.get(machineKey)?.facts;
  }

  /** Replaces whatever the disk asked for before. */
  askFor(disk: string, requests: readonly PowerRequest[]): void {
    const before = this.#keysByDisk.get(disk) ?? [];
    for (const key of before) this.#machines.get(key)?.requests.delete(disk);
    for (const request of requests) {
      const { requests: byDisk } = this.#watched(request.machineKey);
      if (request.atMs < (byDisk.get(disk)?.atMs ?? Number.POSITIVE_INFINITY)) byDisk.set(disk, request);
      this.#wakeBy(request.atMs);
    }
    for (const key of before) if (this.#machines.get(key)?.requests.size === 0) this.#machines.delete(key);
    if (requests.length === 0) this.#keysByDisk.delete(disk);
    else
      this.#keysByDisk.set(
        disk,
        requests.map(({ machineKey }) => machineKey),
      );
  }

  #watched(key: string): Watched {
    const fresh = {
      requests: new Map(),
      sinceMs: this.#parts.nowMs(),
      facts: undefined,
      isReading: false,
      restsUntilMs: 0,
    };
    const watched = this.#machines.get(key) ?? fresh;
    this.#machines.set(key, watched);
    return watched;
  }

  #wakeBy(wantedMs: number): void {
    const atMs = Math.max(wantedMs, this.#restsUntilMs);
    if (this.#alarm && this.#alarm.atMs <= atMs) return;
    this.#alarm?.cancel();
    this.#alarm = { atMs, cancel: this.#parts.clock.after(atMs - this.#parts.nowMs(), () => this.#poll()) };
  }

  #poll(): void {
    const { nowMs, mayCall } = this.#parts;
    this.#alarm = undefined;
    const mayRead = mayCall();
    this.#restsUntilMs = nowMs() + (mayRead ? GAP_MS : AFTER_TROUBLE_MS);
    for (const [key, watched] of this.#machines) {
      if (watched.isReading) continue;
      const askedForMs = Math.min(...[...watched.requests.values()].map(({ atMs }) => atMs));
      const dueMs = Math.max(askedForMs, watched.restsUntilMs);
      if (dueMs > nowMs() || !mayRead) this.#wakeBy(dueMs);
      else void this.#read(key, watched);
    }
  }

  /** Each machine is asked for by itself, so that one in a zone that hangs holds up no other. */
  async #read(key: string, watched: Watched): Promise<void> {
    const { provider, timeoutMs, nowMs, log, answered } = this.#parts;
    const nodeNames = [...new Set([...watched.requests.values()].map(({ nodeName }) => nodeName))];
    watched.isReading = true;
    const beganMs = nowMs();
    const wasAwake = provider.disks ? undefined : watchForFreeze(this.#parts.clock);
    const reading = (await provider.readPower([key], { timeoutMs })).get(key) ?? NO_ANSWER;
    // A fence agent spends its seconds logging in and reads last. A cloud's slow reply may be an old one, and so may
    // any answer that waited while this process was frozen.
    const atMs = wasAwake?.() ? nowMs() : beganMs;
    const askedMs = nowMs();
    const crossCheckedMs = saysOff(reading) && (await this.#crossCheck(nodeNames, watched)) ? askedMs : undefined;
    if (watched.facts?.power !== reading.power) {
      log.info({ machine: key, node: nodeNames[0], power: reading.power, detail: reading.detail }, "power reading");
    }
    const earlierSign = signOfLife(watched.facts);
    const missingSinceMs = reading.power === "not-found" ? (watched.facts?.missingSinceMs ?? nowMs()) : undefined;
    watched.facts = { ...reading, earlierSign, missingSinceMs, atMs, watchedSinceMs: watched.sinceMs, crossCheckedMs };
    watched.isReading = false;
    answered(watched.requests.keys());
  }

  /** The watches may lag, and a renewal that we have not heard of would show the reading to be wrong. */
  async #crossCheck(nodeNames: readonly string[], watched: Watched): Promise<boolean> {
    const { port, provider, log, nowMs } = this.#parts;
    const reads = nodeNames.flatMap((name) => [port.readLease(name), port.readNode(name)]);
    if (provider.entryOf) reads.push(...nodeNames.map((name) => port.readLease(fenceLeaseName(name))));
    const outcomes = await Promise.all(reads);
    const refusal = outcomes.find((outcome) => !outcome.ok);
    if (refusal && watched.restsUntilMs === 0) log.warn({ node: nodeNames[0] }, `failover waits: ${refusal.message}`);
    watched.restsUntilMs = refusal ? nowMs() + Math.max(AFTER_TROUBLE_MS, refusal.retryAfterMs ?? 0) : 0;
    return refusal === undefined;
  }
}
