const WINDOW_MS = 60_000;

/** Lets a limited number of machines begin their failover each minute. The rest wait, and none is refused. */
export class FailoverGate {
  readonly #perMinute: number;
  readonly #admittedAtMs = new Map<string, number>();

  constructor(perMinute: number) {
    this.#perMinute = perMinute;
  }

  /** When the machine may begin. */
  opensAt(machineKey: string, nowMs: number): number {
    for (const [key, atMs] of this.#admittedAtMs) if (atMs + WINDOW_MS <= nowMs) this.#admittedAtMs.delete(key);
    if (this.#admittedAtMs.has(machineKey) || this.#admittedAtMs.size < this.#perMinute) return nowMs;
    return Math.min(...this.#admittedAtMs.values()) + WINDOW_MS;
  }

  admit(machineKey: string, nowMs: number): void {
    if (!this.#admittedAtMs.has(machineKey)) this.#admittedAtMs.set(machineKey, nowMs);
  }
}
