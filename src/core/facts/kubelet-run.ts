// Which run of its kubelet a Node's status comes from. No field says so, but a starting kubelet sets the
// controller-managed annotation back to "true" and a running one leaves it alone. So we spell it "True", and count.

import { MANAGED_NODE_ANNOTATION } from "../volumes/names.ts";
import { type Fields, integer, parseFields, text, texts } from "./fields.ts";
import type { KubeletRun } from "./objects.ts";
import { ANNOTATION, type AnnotationChanges } from "./records.ts";

/** It changes with the count, so that a webhook which drops only the count cannot erase a restart. */
function spellingFor(restarts: number): string {
  return restarts % 2 === 0 ? "True" : "TRUE";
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
  const hasOurSpelling = counted !== undefined && annotations[MANAGED_NODE_ANNOTATION] === spellingFor(counted);
  const isOfThisBoot = counted !== undefined && mark.bootID === bootId;
  const restarts = isOfThisBoot ? counted + (hasOurSpelling ? 0 : 1) : 0;
  const isMarked = isOfThisBoot && hasOurSpelling;
  const untracked = texts(isMarked ? mark.untracked : undefined);
  return { id: runId(bootId, nodeUid, restarts), restarts, isMarked, hasOurSpelling, untracked };
}

export function kubeletMarkChanges({ id, restarts }: KubeletRun, untracked: readonly string[]): AnnotationChanges {
  const mark = { bootID: bootOfRun(id), restarts, untracked: untracked.length > 0 ? untracked : undefined };
  return { [MANAGED_NODE_ANNOTATION]: spellingFor(restarts), [ANNOTATION.kubelet]: JSON.stringify(mark) };
}
