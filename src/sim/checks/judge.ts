// The checks in this folder allow for what no process can know:
// - A pod counts against a release once the process has been told of it. A forcing ground counts as it stood at the last
//   read of the Node, for 14 s or until the watch brings the change. A delete that waited for a rate limit is not held to
//   news that came meanwhile.
// - A write that got no answer is judged when it is first sent, since the product repeats it. So a pod's deletion can
//   land after its machine is back. The kubelet's handshake still protects the volume.
// - The timer may be two seconds early, because timestamps have whole seconds. Only a pod that ran restarts it.
// - When a new machine takes over a Node object, a taint on it speaks for both machines, and an attach to the old node ID
//   counts as confirmed until the CSINode changes. If that attach was offered, or confirmed after its recorded machine
//   had gone, it may wait with `node-replaced`.
// - Native attach may cancel an attach that EC2 accepted from it, even one that has just landed or been cancelled.
// - A Node that has registered again and is not Ready may hide a mount. So may a machine that has not rebooted since a
//   forced release was recorded, and pods that return to it may wait.
// - Where a person has deleted the VolumeAttachment, a release begins with the withdrawal of the entry.
// - A volume whose PersistentVolume is gone may have a finding about its mount or its attach. A VolumeAttachment whose
//   creation lands late may leave `orphaned-attachment`. A phantom on a silent machine may wait, with the node's finding.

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
