import type { Pod } from "../api/objects.ts";

export const hasFinished = (pod: Pod): boolean => pod.status?.phase === "Succeeded" || pod.status?.phase === "Failed";

export const isRunning = ({ status }: Pod): boolean =>
  status?.phase === "Running" && !status.containerStatuses?.[0]?.state.waiting;

/** A pod wants its volumes from being scheduled until it has finished, or is being deleted with nothing running. */
export function wantsVolumes(pod: Pod): boolean {
  if (pod.spec.nodeName === undefined || hasFinished(pod)) return false;
  return !pod.metadata.deletionTimestamp || isRunning(pod);
}
