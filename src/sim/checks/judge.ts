import type { Breach, Exemption, Rule } from "./breach.ts";
import { mayExcuse } from "./excuses.ts";
import type { Ledger, Placement } from "./ledger.ts";

export const describePlacement = ({ disk, machine }: Placement): string => `${disk.name} on ${machine.label}`;

/** Takes down the first breach, which ends the run, and counts exemptions. */
export class Judge {
  breach: Breach | undefined;
  readonly #ledger: Ledger;
  readonly #exempted = new Set<Exemption>();

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  find(rule: Rule, text: string, exemption?: Exemption): void {
    if (exemption) {
      this.exempt(exemption);
    } else if (!this.breach) {
      this.breach = { rule, text };
      this.#ledger.world.trace?.tell("BREACH", `${rule}: ${text}`);
      this.#ledger.world.clock.halt();
    }
  }

  /** Counted once for each run. */
  exempt(exemption: Exemption): void {
    if (this.#exempted.has(exemption)) return;
    if (!mayExcuse(exemption, this.#ledger.world.story)) {
      this.find("S2", `the run needs the exemption ${exemption}, with no lie, damage or flag to account for it`);
      return;
    }
    this.#exempted.add(exemption);
    this.#ledger.world.tally.count("exemptions", exemption);
    this.#ledger.world.trace?.tell("exemption", exemption);
  }
}

/** What a person's tampering excuses. A deletion alone misleads only an attacher, which must trust it. */
export function tamperingExemption({ tampered, disk }: Placement): Exemption | undefined {
  if (tampered === "destroyed") return "record-destroyed";
  return tampered && disk.driver?.ownAttacher ? "attachment-deleted-by-hand" : undefined;
}
