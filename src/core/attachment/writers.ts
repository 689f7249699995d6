// A volume with ReadWriteOnce and ReadOnlyMany is for one node that writes, or for many that all read.
import type { PlacementFacts, Want } from "../facts/placement-facts.ts";
import { isSharedOnlyForReading } from "../volumes/spec.ts";

/** `unknown` is a mount whose pods have gone, or no longer lead to the volume. */
export type Access = "reads" | "writes" | "unknown";

export function admitsOnlyReaders({ source, wants }: PlacementFacts): boolean {
  return [source, ...wants].some((one) => one !== undefined && isSharedOnlyForReading(one.spec));
}

/** For a PV, a kubelet heeds the pod's claim and not the PV's own `readOnly`. */
function onlyReads({ pod, pv, spec }: Want): boolean {
  return pv ? pod.claims.every((use) => use.key !== pv.claimKey || use.readOnly) : spec.readOnly;
}

/** A node's pods share one mount, which stays writable after the pod that asked for that has gone. */
export function accessOf({ wants, heldThrough, attachment }: PlacementFacts): Access {
  if (heldThrough || attachment?.record.written || !wants.every(onlyReads)) return "writes";
  return wants.length > 0 ? "reads" : "unknown";
}
