// What only a snapshot asks of a pod: whether its volumes clash, and whether the objects between were read.

import { isIncidental } from "../../core/facts/lifecycle.ts";
import type { PvFacts } from "../../core/facts/objects.ts";
import { hasFinished, isWaiting } from "../../core/facts/wants.ts";
import { codeOfMessage, HELD_ELSEWHERE, NO_SLOT } from "../../core/findings/error-signs.ts";
import type { FindingCode } from "../../core/findings/finding.ts";
import { MOUNT_MS } from "../../core/findings/lifecycle/mounting.ts";
import type { Problem } from "../../core/findings/problems.ts";
import { namespaceOf } from "../../core/findings/text.ts";
import type { DetailedPod } from "../details.ts";
import type { Snapshot } from "../snapshot.ts";

function problemOf(
  pod: DetailedPod,
  code: FindingCode,
  pv: PvFacts | undefined,
  particulars: Partial<Problem> = {},
): Problem {
  const subject = { volume: pv?.spec?.id, pv, claim: pv?.claimKey ?? "", nodeName: pod.nodeName };
  return { ...subject, code, normalMs: 0, pods: [pod], ...particulars };
}

/** "unread" when the pod's volumes could not be followed. */
export function checkPod(pod: DetailedPod, snapshot: Snapshot): Problem | "unread" | undefined {
  if (hasFinished(pod)) return undefined;
  const unresolved = isResolved(pod, snapshot) ? undefined : "unread";
  if (!isWaiting(pod) || pod.nodeName === "") return unresolved;
  const pvs = [...new Set(pod.claims.flatMap((use) => snapshot.cluster.boundPv(pod, use) ?? []))];
  const names = pvs.map(({ spec }) => spec?.id.uniqueName);
  const double = pvs.find(({ spec }, at) => spec?.id.kind === "csi" && names.indexOf(spec.id.uniqueName) < at);
  if (double) return problemOf(pod, "duplicate-handle", double);
  const isFollowed = !unresolved && knowsAttachments(pod, pvs, snapshot);
  return isFollowed ? undefined : (fromEvents(pod, pvs, snapshot) ?? "unread");
}

/** It has waited on its node for long, and the events that would say why were not read. */
export function mayHideMountErrors({ key, nodeName, startup, started }: DetailedPod, snapshot: Snapshot): boolean {
  if (!startup || started || nodeName === "" || startup.mounting === "over") return false;
  if (startup.volumes.every(isIncidental)) return false;
  return !snapshot.knows("events", namespaceOf(key)) && snapshot.nowMs - (startup.sinceMs ?? 0) >= MOUNT_MS;
}

/** Each of its claims leads to a PV, or is known not to. */
function isResolved(pod: DetailedPod, snapshot: Snapshot): boolean {
  const knowsClaims = snapshot.knows("persistentvolumeclaims", namespaceOf(pod.key));
  if (knowsClaims && snapshot.knows("persistentvolumes")) return true;
  return pod.claims.every((use) => {
    if (snapshot.cluster.boundPv(pod, use)) return true;
    const claim = snapshot.cluster.claim(use.key);
    if (!claim) return knowsClaims;
    return claim.volumeName === "" || snapshot.knows("persistentvolumes");
  });
}

function knowsAttachments(pod: DetailedPod, pvs: readonly PvFacts[], snapshot: Snapshot): boolean {
  if (snapshot.knows("volumeattachments")) return true;
  const specs = [...pod.inline, ...pvs.flatMap(({ spec }) => spec ?? [])];
  return !specs.some(({ id }) => id.kind === "csi" && snapshot.cluster.attachRequired(id.driver));
}

function codeOfEvent(message: string): FindingCode {
  if (/^(Multi-Attach error|Waiting for detach)/.test(message)) return "multi-attach";
  const otherwise = HELD_ELSEWHERE.test(message) ? "orphaned-attachment" : "stuck-attach";
  return codeOfMessage(message) ?? (NO_SLOT.test(message) ? "attach-limit" : otherwise);
}

function fromEvents(pod: DetailedPod, pvs: readonly PvFacts[], snapshot: Snapshot): Problem | undefined {
  const events = snapshot.eventsOf(pod);
  const volumeIn = (message: string): string | undefined => /for volume "([^"]+)"/.exec(message)?.[1];
  const failure = events.findLast(
    ({ reason, message }, at) =>
      reason === "FailedAttachVolume" &&
      !events
        .slice(at)
        .some((later) => later.reason === "SuccessfulAttachVolume" && volumeIn(later.message) === volumeIn(message)),
  );
  if (!failure) return undefined;
  const { message } = failure;
  const pvName = volumeIn(message) ?? "";
  const claim = snapshot.claimsOfPv.get(pvName)[0] ?? (pod.claims.length === 1 ? pod.claims[0]?.key : "");
  const pv = pvs.find(({ key }) => key === pvName);
  return problemOf(pod, codeOfEvent(message), pv, { suspected: true, error: message, claim: claim ?? "" });
}
