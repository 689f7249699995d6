// Which run of its kubelet a Node's status comes from. No field says so, but a starting kubelet sets the
// controller-managed annotation back to "true" and a running one leaves it alone. So we spell it "True", and count.

import { MANAGED_NODE_ANNOTATION } from "../volumes/names.ts";
import { type Fields, integer, parseFields, text, texts } from "./fields.ts";
import { ANNOTATION, type AnnotationChanges } from "./records.ts";

const OUR_REASONING = "True";

export interface KubeletRun {
  /** `<boot ID>/<Node UID>/<restarts>`, which differs from one run to the next. */
  readonly id: string;
  /** Since the machine booted, or since we first marked this Node. */
  readonly restarts: number;
  /** The next restart will show. Until then, further restarts count as this one. */
  readonly isMarked: boolean;
  /** No kubelet has registered since we last marked the Node, even if the machine has booted since. */
  readonly hasOurSpelling: boolean;
  /** The volumes that were mounted, and not in `volumesAttached`, when this run began. It never lists them. */
  readonly untracked: readonly string[];
}

export function runId(bootId: string, nodeUid: string, restarts: number): string {
  return `${bootId}/${nodeUid}/${restarts}`;
}

export function bootOfRun(id: string): string {
  return id.split("/")[0] ?? "";
}

export function readKubeletRun(annotations: Fields, bootId: string, nodeUid: string): KubeletRun {
  const mark = parseFields(text(annotations[ANNOTATION.kubelet]));
  const counted = integer(mark.restarts);
  const hasOurSpelling = counted !== undefined && annotations[MANAGED_NODE_ANNOTATION] === OUR_REASONING;
  const isOfThisBoot = counted !== undefined && mark.bootID === bootId;
  const restarts = isOfThisBoot ? counted + (hasOurSpelling ? 0 : 1) : 0;
  const isMarked = isOfThisBoot && hasOurSpelling;
  const untracked = texts(isMarked ? mark.untracked : undefined);
  return { id: runId(bootId, nodeUid, restarts), restarts, isMarked, hasOurSpelling, untracked };
}

export function kubeletMarkChanges({ id, restarts }: KubeletRun, untracked: readonly string[]): AnnotationChanges {
  const mark = { bootID: bootOfRun(id), restarts, untracked: untracked.length > 0 ? untracked : undefined };
  return { [MANAGED_NODE_ANNOTATION]: OUR_REASONING, [ANNOTATION.kubelet]: JSON.stringify(mark) };
}
