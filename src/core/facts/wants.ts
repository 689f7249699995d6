import type { ClaimFacts, PodClaim, PodFacts, PvFacts } from "./objects.ts";

export function hasFinished({ phase }: { readonly phase?: unknown }): boolean {
  return phase === "Succeeded" || phase === "Failed";
}

/** A deletionTimestamp alone frees nothing: a pod on a dead node still reports running containers. */
export function needsItsVolumes(pod: PodFacts): boolean {
  if (pod.nodeName === "" || hasFinished(pod)) return false;
  return !(pod.deleting && pod.containersStopped);
}

/** Whether the pod may use the claim, and the claim and the PV are bound to each other. */
export function isBoundFor(pod: PodFacts, use: PodClaim, claim: ClaimFacts, pv: PvFacts): boolean {
  if (use.ephemeral && claim.controllerUid !== pod.uid) return false;
  return claim.bound && claim.volumeName === pv.key && pv.claimUid === claim.uid;
}

/** It has not started. A pod whose containers keep crashing has its volumes. */
export function isWaiting(pod: PodFacts): boolean {
  return !pod.running && !pod.deleting && pod.phase !== "Running";
}
