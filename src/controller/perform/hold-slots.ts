import { HOLD_SLOTS, refusesDetach } from "../../core/facts/hold.ts";
import { sleep } from "../../util/timers.ts";
import type { Parts } from "./parts.ts";

const FREE_CONFLICTS = 5;
const RETRY_MS = 5_000;

/**
 * Labels each Node that has holds with a slot. The admission policy finds the Node by it, and so lets an operator's
 * taint end those holds even with no guard running. Without a slot of its own a hold still works, but does not end so.
 */
export class HoldSlots {
  readonly #parts: Parts;
  readonly #followed = new Set<string>();
  /** Each node's slot, even if it is still being written. */
  readonly #given = new Map<string, string>();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Call when the Node has changed, or has got a hold. */
  changed(nodeName: string): void {
    const slot = this.#parts.cluster.nodeView(nodeName).node?.holdSlot;
    if (slot !== undefined) this.#given.set(nodeName, slot);
    if (!this.#followed.has(nodeName) && (slot !== undefined || this.#hasHolds(nodeName))) void this.#follow(nodeName);
  }

  #hasHolds(nodeName: string): boolean {
    return this.#parts.cluster.attachments.onNode(nodeName).some(({ facts }) => refusesDetach(facts.labels));
  }

  async #follow(nodeName: string): Promise<void> {
    const { cluster, port, clock, log, mayAct } = this.#parts;
    this.#followed.add(nodeName);
    for (let failures = 0; ; ) {
      const { node } = cluster.nodeView(nodeName);
      const hasHolds = this.#hasHolds(nodeName);
      if (!node || (!hasHolds && node.holdSlot === undefined)) break;
      const slot = hasHolds ? (node.holdSlot ?? this.#slotFor(nodeName)) : undefined;
      const outcome = slot !== node.holdSlot && mayAct() ? await port.setHoldSlot(node, slot) : undefined;
      failures = outcome?.ok === false ? failures + 1 : 0;
      if (outcome?.ok === false && !outcome.stale && failures === 1)
        log.warn({ action: "hold-slot", node: nodeName, error: outcome.message }, "action failed");
      if (!outcome || (!outcome.ok && (!outcome.stale || failures > FREE_CONFLICTS))) await sleep(clock, RETRY_MS);
    }
    this.#followed.delete(nodeName);
    this.#given.delete(nodeName);
  }

  #slotFor(nodeName: string): string | undefined {
    const taken = [...this.#given.values()];
    const users = (slot: string): number => taken.filter((other) => other === slot).length;
    const slot = this.#given.get(nodeName) ?? HOLD_SLOTS.toSorted((one, other) => users(one) - users(other))[0];
    if (slot !== undefined) this.#given.set(nodeName, slot);
    return slot;
  }
}
