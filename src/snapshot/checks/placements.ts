// Puts the catalogue's tests to a snapshot's placements, leaving out what rests on objects that were not read.

import { isRecorded } from "../../core/attachment/holding.ts";
import type { Placement } from "../../core/attachment/placement.ts";
import type { PvFacts } from "../../core/facts/objects.ts";
import { seenNode } from "../../core/findings/evidence.ts";
import { leadOf } from "../../core/findings/lead.ts";
import { type Problem, problemsOf } from "../../core/findings/problems.ts";
import { namespaceOf } from "../../core/findings/text.ts";
import { type Wait, waitOf } from "../../core/findings/waits.ts";
import type { Snapshot } from "../snapshot.ts";
import type { DiskLookup } from "./lookup.ts";

/** These say that no pod wants the volume, which unread pods might. */
const UNWANTED: readonly Wait[] = ["live-kubelet", "unmount", "release"];

/** "unread" when the verdict would rest on objects that were not read. */
export function checkPlacement(
  placement: Placement,
  pvs: readonly PvFacts[],
  lookup: DiskLookup,
): Problem | "unread" | undefined {
  const { snapshot, view } = lookup;
  if (needsNoController(placement, snapshot)) return undefined;
  const wait = waitOf(placement);
  const isGuess = wait !== undefined && restsOnUnread(placement, wait, pvs, snapshot);
  const known = { snapshot: view, reading: lookup.reading(placement.volume) };
  const lead = leadOf(problemsOf(placement, isGuess ? undefined : wait, pvs, known));
  if (!lead) return isGuess ? "unread" : undefined;
  return { ...lead, claim: lead.claim || (claimsNaming(placement, snapshot)[0] ?? "") };
}

export function needsNoController(placement: Placement, snapshot: Snapshot): boolean {
  const { volume, attachment } = placement;
  if (placement.handsOff) return true;
  // Kubernetes' own controller attaches FlexVolumes.
  if (volume.kind === "unusable") return placement.source?.spec.problem === undefined && !snapshot.runsMooring;
  if (volume.kind !== "csi") return false;
  if (!snapshot.cluster.attachRequired(volume.driver)) return !attachment?.hasFinalizer;
  // With no CSIDriver objects to say so, a driver that never attaches shows by leaving no trace.
  const leavesNoTrace = !isRecorded(placement) && !placement.inUse && !snapshot.attachingDrivers.has(volume.driver);
  return leavesNoTrace && !snapshot.knows("csidrivers") && !placement.state.orphan;
}

function restsOnUnread(placement: Placement, wait: Wait, pvs: readonly PvFacts[], snapshot: Snapshot): boolean {
  if (placement.volume.kind === "unusable" || placement.state.orphan) return false;
  if (!isRecorded(placement) && placement.volume.kind === "csi" && !snapshot.knows("volumeattachments")) return true;
  return UNWANTED.includes(wait) && (!seenNode(placement) || !knowsUsers(placement, pvs, snapshot));
}

/** Whether every pod that could want the volume was read. */
function knowsUsers(placement: Placement, pvs: readonly PvFacts[], snapshot: Snapshot): boolean {
  const scope = snapshot.readSummary.known.get("pods");
  if (scope === undefined) return false;
  const isBound = ({ key }: PvFacts): boolean =>
    !/^(Released|Available)$/.test(snapshot.objects.pvs.get(key)?.phase ?? "");
  const claims = [...pvs.filter(isBound).map((pv) => pv.claimKey), ...claimsNaming(placement, snapshot)];
  if (pvs.length > 0 || claims.length > 0) {
    return claims.every((claim) => claim === "" || snapshot.knows("pods", namespaceOf(claim)));
  }
  // An inline volume may be any pod's. Nobody lists kube-system along with other namespaces except with -A.
  const isEveryNamespace = scope === "all" || (scope.has("kube-system") && scope.size > 1);
  return isEveryNamespace && snapshot.knows("persistentvolumes");
}

function claimsNaming({ attachment }: Placement, { claimsOfPv }: Snapshot): readonly string[] {
  return attachment?.pvName === undefined ? [] : claimsOfPv.get(attachment.pvName);
}
