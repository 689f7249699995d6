import type { ServedDriver } from "../../core/attachment/placement.ts";
import type { DriverAbilities } from "../../core/volumes/driver.ts";
import type { Clock } from "../../util/clock.ts";
import type { Log } from "../../util/log.ts";
import { backoffMs, Nap } from "../../util/timers.ts";
import type { DriverIdentity, StorageDriver } from "../ports/storage.ts";

/** Quick at first, since a driver in the same pod starts within a moment of us. */
const FIRST_RETRY_MS = 100;
const PROBE_WHILE_DOWN_MS = 1_000;
const PROBE_WHILE_UP_MS = 30_000;

/** One driver's socket: what is behind it, and whether it answers. It waits for a driver that starts late or restarts. */
export class DriverLink implements ServedDriver {
  readonly port: StorageDriver;
  readonly #log: Log;
  readonly #timeoutMs: number;
  readonly #nap: Nap;
  #identity: DriverIdentity | undefined;
  #problem: string | undefined = "it has not answered yet";

  constructor(port: StorageDriver, clock: Clock, log: Log, timeoutMs: number) {
    this.port = port;
    this.#log = log;
    this.#timeoutMs = timeoutMs;
    this.#nap = new Nap(clock);
  }

  get name(): string | undefined {
    return this.#identity?.name;
  }

  get abilities(): DriverAbilities {
    if (this.#identity === undefined) throw new Error("a driver is served only once it has said what it can do");
    return this.#identity;
  }

  get reachable(): boolean {
    return this.#problem === undefined;
  }

  /** One line, while it is not reachable. */
  get problem(): string | undefined {
    return this.#problem && `waiting for the CSI driver at ${this.port.address}: ${this.#problem}`;
  }

  /** A call could not reach it, so probe it now. */
  doubt(): void {
    if (this.reachable) this.#nap.interrupt();
  }

  /** Calls `changed` after the first probe and whenever the driver comes or goes. Ends only if another takes its place. */
  async watch(changed: () => void): Promise<string> {
    for (let failures = 0, isFirst = true; ; isFirst = false) {
      const result = await this.port.identify({ timeoutMs: this.#timeoutMs });
      if (result.ok && this.name !== undefined && result.value.name !== this.name) {
        return `the socket ${this.port.address} served ${this.name} and now serves ${result.value.name}; check --csi-address`;
      }
      const isNews = isFirst || result.ok !== this.reachable || (result.ok && !isSame(result.value, this.#identity));
      if (result.ok) this.#identity = result.value;
      this.#problem = result.ok ? undefined : result.message;
      if (isNews) {
        this.#announce();
        changed();
      }
      failures = result.ok ? 0 : failures + 1;
      await this.#nap.take(result.ok ? PROBE_WHILE_UP_MS : backoffMs(failures, FIRST_RETRY_MS, PROBE_WHILE_DOWN_MS));
    }
  }

  #announce(): void {
    const fields = { driver: this.name, address: this.port.address };
    if (this.reachable) this.#log.info(fields, "driver ready");
    else this.#log.warn(fields, `${this.problem}; check that it runs and that --csi-address names its socket`);
  }
}

function isSame(one: DriverIdentity, other: DriverIdentity | undefined): boolean {
  return JSON.stringify(one) === JSON.stringify(other);
}
