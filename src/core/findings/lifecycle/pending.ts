// From the problems of pods, claims and PVs to the findings that a running guard gives for them.

import type { Policy } from "../../attachment/placement.ts";
import { wordsOf } from "../catalogue.ts";
import type { Finding } from "../finding.ts";
import { leadOf, rankOf } from "../lead.ts";
import type { Notice } from "../notices.ts";
import { type PendingFinding, pending } from "../pending.ts";
import type { Problem } from "../problems.ts";
import type { LifecycleView } from "./view.ts";

/** Whether a guard that is narrowed to some drivers or nodes answers for it. */
export function isInScope({ volume, nodeName }: Problem, { onlyDrivers }: Policy, view: LifecycleView): boolean {
  const isOfDriver = onlyDrivers === undefined || onlyDrivers.includes(volume?.driver ?? "");
  return isOfDriver && view.cluster.nodeView(nodeName).node?.selected !== false;
}

/** An object that can carry the Event when no pod waits. */
function subjectOf({ claim: key, pv }: Problem, view: LifecycleView): Notice["about"] | undefined {
  const claim = view.claim(key);
  if (claim && (!pv || claim.volumeName === pv.key)) return { kind: "PersistentVolumeClaim", key, uid: claim.uid };
  return pv && { kind: "PersistentVolume", key: pv.key, uid: pv.uid };
}

/**
 * The finding of one volume in one place, as doctor chooses it. `ofAttachments` are the open findings on that node,
 * which may explain it.
 */
export function pendingStall(
  problems: readonly Problem[],
  ofAttachments: readonly (Finding & { readonly claim?: string })[],
  view: LifecycleView,
  { nowMs, policy }: { readonly nowMs: number; readonly policy: Policy },
): PendingFinding | undefined {
  const lead = leadOf(problems.filter(({ sinceMs, normalMs }) => sinceMs === undefined || nowMs - sinceMs >= normalMs));
  if (!lead) return undefined;
  const isExplained = ofAttachments.some(
    ({ code, volume, claim }) =>
      rankOf(code) <= rankOf(lead.code) && (volume === lead.volume?.uniqueName || (!!claim && claim === lead.claim)),
  );
  if (isExplained) return undefined;
  // Keyed by its summary, so that a new cause under the same code gets a new Event.
  const key = wordsOf(lead.code, lead).summary;
  const quietMs = lead.sinceMs === undefined ? lead.normalMs : 0;
  return { ...pending(key, lead, policy, lead.sinceMs), quietMs, about: subjectOf(lead, view) };
}
