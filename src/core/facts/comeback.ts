// A kubelet that starts on an unready Node may report its status before it registers. For that moment a restart looks
// like a partition that has healed.
import { timeMs } from "./fields.ts";
import type { NodeFacts } from "./objects.ts";

/** A Node's return to Ready, or its new boot, with no sign yet that a kubelet has started. */
export interface Comeback {
  readonly atMs: number;
  /** The volumes that left `volumesInUse` with it. Undefined if we did not see the list before. */
  readonly dropped: readonly string[] | undefined;
  /** Its time by the node's own clock, in whole seconds, since we may hear of it late. A new boot gives none. */
  readonly reportedMs: number | undefined;
}

/** A starting kubelet has registered by then. Its retries are at most 7 s apart. */
export const REGISTERS_WITHIN_MS = 10_000;
/** Only its first report can overtake the registration. */
const FIRST_REPORT_MS = 1_000;

/** A read can overtake a watch that lags, so the time without Ready may never have been seen. */
export function isReadyAnew(before: NodeFacts, node: NodeFacts): boolean {
  return node.ready && (!before.ready || before.readyChangedAt !== node.readyChangedAt);
}

export function nextComeback(
  last: Comeback | undefined,
  before: NodeFacts | undefined,
  node: NodeFacts,
  nowMs: number,
): Comeback | undefined {
  if (!node.kubelet.hasOurSpelling) return undefined;
  if (before?.uid !== node.uid) {
    const reportedMs = timeMs(node.readyChangedAt) ?? 0;
    const isRecent = node.ready && nowMs - reportedMs < REGISTERS_WITHIN_MS;
    return isRecent ? { atMs: nowMs, dropped: undefined, reportedMs } : undefined;
  }
  const isNewBoot = before.bootId !== node.bootId;
  const isBack = isReadyAnew(before, node) || isNewBoot;
  if (!isBack && (!last?.dropped || nowMs > last.atMs + FIRST_REPORT_MS)) return last;
  const dropped = [...new Set([...(last?.dropped ?? []), ...before.listedInUse])].filter(
    (name) => !node.listedInUse.has(name),
  );
  if (last && !isBack) return { ...last, dropped };
  return { atMs: nowMs, dropped, reportedMs: isNewBoot ? undefined : timeMs(node.readyChangedAt) };
}
