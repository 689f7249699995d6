import type { Outcome, Refusal } from "../../controller/ports/cluster.ts";
import type { EntryMark } from "../../core/attachment/steps.ts";
import { nodeStillAgrees } from "../../core/evidence/machine.ts";
import { kubeletMarkChanges } from "../../core/facts/kubelet-run.ts";
import type { NodeFacts } from "../../core/facts/objects.ts";
import type { AnnotationChanges } from "../../core/facts/records.ts";
import type { Clock } from "../../util/clock.ts";

export type Entries = ReadonlyMap<string, string>;

interface Change {
  readonly decidedOn: NodeFacts;
  readonly decidedAtMs: number;
  readonly uniqueName: string;
  readonly present: boolean;
  readonly mark: EntryMark | undefined;
  readonly settle: (outcome: Outcome) => void;
}

interface NodeEntriesParts {
  readonly clock: Clock;
  readonly node: (name: string) => NodeFacts | undefined;
  /** Replaces the list, provided that the Node is still at this version. */
  readonly write: (
    node: NodeFacts,
    entries: Entries,
    adds: boolean,
    annotations?: AnnotationChanges,
  ) => Promise<Outcome>;
}

/** A change that has waited longer behind another write is decided again. */
const DECISION_VALID_MS = 1_000;
const OVERTAKEN: Refusal = { ok: false, stale: true, message: "the Node changed before the write" };

/**
 * Writes `volumesAttached`: one request at a time for each node, carrying all its pending changes. The request names
 * the Node's resourceVersion, so an entry is withdrawn only if the Node still does not list the volume as in use.
 */
export class NodeEntries {
  readonly #parts: NodeEntriesParts;
  readonly #pending = new Map<string, Change[]>();
  readonly #unconfirmed = new Map<string, Entries>();

  constructor(parts: NodeEntriesParts) {
    this.#parts = parts;
  }

  set(decidedOn: NodeFacts, uniqueName: string, present: boolean, mark?: EntryMark): Promise<Outcome> {
    return new Promise((settle) => {
      const change = { decidedOn, decidedAtMs: this.#parts.clock.monotonicMs(), uniqueName, present, mark, settle };
      const pending = this.#pending.get(decidedOn.key);
      if (pending) pending.push(change);
      else void this.#drain(decidedOn.key, [change]);
    });
  }

  /** Whether the Node's list is what our own unconfirmed write would have made it. */
  explains(node: NodeFacts): boolean {
    const written = this.#unconfirmed.get(node.key);
    return written !== undefined && haveSameOrder(written, node.attached);
  }

  async #drain(name: string, pending: Change[]): Promise<void> {
    this.#pending.set(name, pending);
    // Lets the other decisions of this turn join the first write.
    await Promise.resolve();
    while (pending.length > 0) await this.#write(name, pending.splice(0));
    this.#pending.delete(name);
  }

  async #write(name: string, changes: readonly Change[]): Promise<void> {
    const node = this.#parts.node(name);
    const nowMs = this.#parts.clock.monotonicMs();
    const entries = new Map(node?.attached);
    const valid: Change[] = [];
    for (const change of changes) {
      const { decidedOn, decidedAtMs, uniqueName, present } = change;
      if (!node || nowMs - decidedAtMs > DECISION_VALID_MS || !nodeStillAgrees(decidedOn, node, uniqueName, present)) {
        change.settle(OVERTAKEN);
        continue;
      }
      valid.push(change);
      if (present) entries.set(uniqueName, "");
      else entries.delete(uniqueName);
    }
    if (!node || valid.length === 0) return;
    this.#unconfirmed.set(name, entries);
    const outcome = await this.#parts.write(
      node,
      entries,
      valid.some(({ present }) => present),
      markFor(node, valid),
    );
    // After a refusal the watch may yet show that an earlier try landed.
    if (outcome.ok || outcome.stale) this.#unconfirmed.delete(name);
    for (const change of valid) change.settle(outcome);
  }
}

/** The annotations that record the kubelet's run and what it does not track. Undefined if they need no change. */
function markFor({ kubelet }: NodeFacts, changes: readonly Change[]): AnnotationChanges | undefined {
  const marking = changes.filter(({ mark }) => mark !== undefined);
  const untracked = new Set(kubelet.untracked);
  const isNews = marking.some(({ uniqueName, mark }) => untracked.has(uniqueName) !== (mark === "untracked"));
  if (marking.length === 0 || (kubelet.isMarked && !isNews)) return undefined;
  for (const { uniqueName, mark } of marking) {
    if (mark === "untracked") untracked.add(uniqueName);
    else untracked.delete(uniqueName);
  }
  return kubeletMarkChanges(kubelet, [...untracked]);
}

export function haveSameOrder(one: Entries, other: Entries): boolean {
  if (one.size !== other.size) return false;
  const others = other.keys();
  for (const name of one.keys()) if (name !== others.next().value) return false;
  return true;
}
