// A pod names a claim that does not exist, or a bound claim whose PV does not.

import { type EventDetails, refusedClaimIn } from "../../facts/events.ts";
import type { PodVolume } from "../../facts/lifecycle.ts";
import * as run from "../commands.ts";
import { nameOf, namespaceOf, quoted } from "../text.ts";
import { podStep, type Step, step, type Words } from "../words.ts";
import { type LifecycleView, lastEvent, MINUTE_MS, refusalOf, type Stall, type StartingPod } from "./view.ts";

export function missingClaims(pod: StartingPod, view: LifecycleView): readonly Stall[] {
  const { volumes, sinceMs } = pod.startup;
  return volumes.flatMap((volume) => {
    const cause = volume.claim === "" ? undefined : whyMissing(volume, pod, view);
    if (!cause) return [];
    const error = lastEvent(view.eventsOf(pod, "Pod"), "FailedBinding")?.message;
    return { cause, claim: volume.claim, nodeName: "", sinceMs, normalMs: MINUTE_MS, error };
  });
}

function whyMissing(
  { claim: key, kind }: PodVolume,
  pod: StartingPod,
  view: LifecycleView,
): Partial<Words> | undefined {
  const claim = view.claim(key);
  if (claim) return kind === "ephemeral" && claim.controllerUid !== pod.uid ? nameTaken(key) : undefined;
  const isNamed = refusalOf(pod, view).includes(`persistentvolumeclaim "${nameOf(key)}"`);
  const isSaidAbsent = isNamed && /" not found|waiting for ephemeral/.test(refusalOf(pod, view));
  if (!isSaidAbsent && !view.knows("persistentvolumeclaims", namespaceOf(key))) return undefined;

  const kept = view.unboundPvs.find((pv) => pv.claimKey === key && pv.reclaimPolicy === "Retain");
  const evidence = [`there is no claim ${key}`, ...(kept ? [`PV ${kept.key} was kept from a claim of that name`] : [])];
  if (kind === "ephemeral") {
    return {
      summary: "The claim of a pod's ephemeral volume has not been created.",
      evidence,
      steps: [clearRefusal(key)],
    };
  }
  const restore = kept
    ? step("To get the data back, free its PV, then create the claim with that volumeName:", run.freePv(kept.key))
    : step("If the data matters, first create the claim from a snapshot or backup.");
  if (pod.startup.ownerKind !== "StatefulSet") return kept ? { evidence, steps: [restore] } : { evidence };
  const again = "Otherwise delete the pod. If the claim is from a template, both are made again, with an empty volume:";
  return {
    summary: "A StatefulSet's pod names a claim that does not exist.",
    evidence,
    steps: [restore, podStep(again, ...run.deletePods([pod]))],
  };
}

function clearRefusal(key: string): Step {
  const quotas = `kubectl -n ${quoted(namespaceOf(key))} get resourcequotas`;
  return step("Clear what refuses it, such as a quota or a webhook, or else check the controller manager:", quotas);
}

/** A StatefulSet's controller backs off for up to 1,000 s. */
const RETRY_MS = 20 * MINUTE_MS;

export function refusedClaim(event: EventDetails, view: LifecycleView, nowMs: number): Stall | undefined {
  const { about, message, firstMs, lastMs } = event;
  const name = refusedClaimIn(message);
  const claim = `${namespaceOf(about)}/${name}`;
  const isPast = view.claim(claim) !== undefined || view.usersOf(claim).length > 0;
  if (name === undefined || isPast || nowMs - lastMs > RETRY_MS) return undefined;
  const cause = {
    summary: "A StatefulSet cannot create a claim, and so does not create its pod.",
    evidence: [`the StatefulSet is ${about}`],
    next: "It tries again, up to 17 minutes apart.",
    steps: [clearRefusal(claim)],
  };
  return { cause, claim, error: message, sinceMs: firstMs, normalMs: MINUTE_MS };
}

function nameTaken(key: string): Partial<Words> {
  return {
    summary: "The claim of a pod's ephemeral volume cannot be created, because another claim has its name.",
    evidence: [`claim ${key} is not owned by the pod`],
    steps: [step("Rename the pod or its volume, or delete that claim if it is not needed:", run.describeClaim(key))],
  };
}

/** Where a VolumeAttachment still names the PV, its placement says more. */
export function missingPvs(pod: StartingPod, view: LifecycleView): readonly Stall[] {
  if (!view.knows("persistentvolumes")) return [];
  return pod.claims.flatMap(({ key }) => {
    const claim = view.claim(key);
    const name = claim?.bound ? claim.volumeName : "";
    if (name === "" || view.pv(name) || view.cluster.attachments.ofPv(name).length > 0) return [];
    const cause = { evidence: [`there is no PersistentVolume ${name}`] };
    return { cause, claim: key, sinceMs: pod.startup.sinceMs, normalMs: MINUTE_MS / 2 };
  });
}
