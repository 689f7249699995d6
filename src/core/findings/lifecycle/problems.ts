// Puts the catalogue's tests to one pod, claim or PV, for doctor and the guard alike.

import type { EventDetails } from "../../facts/events.ts";
import { CATALOGUE } from "../catalogue.ts";
import type { Entry } from "../entry.ts";
import { FINDING_CODES } from "../finding.ts";
import type { Problem } from "../problems.ts";
import { type Claim, type LifecycleView, type Pod, type Pv, pvOf, type Stall, waitingFor } from "./view.ts";

type Stalls = readonly Stall[] | Stall | undefined;
type Subject = Pick<Problem, "pv" | "claim" | "nodeName" | "pods">;

/** What each entry finds, causes first. */
function problemsBy(test: (entry: Entry) => Stalls, subjectOf: (stall: Stall) => Subject): readonly Problem[] {
  return FINDING_CODES.flatMap((code) =>
    [test(CATALOGUE[code]) ?? []].flat().map((stall) => {
      const { pv, claim, nodeName, pods } = subjectOf(stall);
      const volume = pv?.spec?.id;
      return { ...stall, code, volume, pv, claim, nodeName: stall.nodeName ?? nodeName, pods: stall.pods ?? pods };
    }),
  );
}

/** A claim that is unbound or being deleted has its own problem, which names the pods that wait for it. */
export function problemsOfPod(pod: Pod, view: LifecycleView): readonly Problem[] {
  const subjectOf = ({ claim = "" }: Stall) => ({ pv: pvOf(claim, view), claim, nodeName: pod.nodeName, pods: [pod] });
  if (hasDetails(pod, "ending")) return problemsBy((entry) => entry.ofEndingPod?.(pod, view), subjectOf);
  return hasDetails(pod, "startup") ? problemsBy((entry) => entry.ofPod?.(pod, view), subjectOf) : [];
}

export function problemsOfEvent(event: EventDetails, view: LifecycleView, nowMs: number): readonly Problem[] {
  if (event.kind !== "StatefulSet") return [];
  return problemsBy(
    (entry) => entry.ofEvent?.(event, view, nowMs),
    ({ claim = "" }) => ({ claim, nodeName: "", pods: [] }),
  );
}

export function problemsOfClaim(claim: Claim, view: LifecycleView): readonly Problem[] {
  if (!hasDetails(claim, "progress")) return [];
  return problemsBy(
    (entry) => entry.ofClaim?.(claim, view),
    () => ({ pv: pvOf(claim.key, view), claim: claim.key, nodeName: "", pods: waitingFor(claim.key, view) }),
  );
}

export function problemsOfPv(pv: Pv, view: LifecycleView): readonly Problem[] {
  if (!hasDetails(pv, "progress")) return [];
  return problemsBy(
    (entry) => entry.ofPv?.(pv, view),
    () => ({ pv, claim: pv.claimKey, nodeName: "", pods: [] }),
  );
}

function hasDetails<Facts, Field extends keyof Facts>(
  facts: Facts,
  field: Field,
): facts is Facts & { readonly [Key in Field]-?: NonNullable<Facts[Key]> } {
  return facts[field] !== undefined;
}
