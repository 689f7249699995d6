// Who keeps a claim or a PV from going away.

import { hasFinished } from "../../facts/wants.ts";
import * as run from "../commands.ts";
import { podState } from "../evidence.ts";
import { mostTelling, wordsForError } from "../known-errors.ts";
import { namespaceOf, quoted, someOf } from "../text.ts";
import { podStep, step, type Words } from "../words.ts";
import {
  type LifecycleView,
  MINUTE_MS,
  type Pod,
  type Stall,
  type UnsettledClaim,
  type UnsettledPv,
  waitingFor,
} from "./view.ts";

const CLAIM_PROTECTION = "kubernetes.io/pvc-protection";
const PV_PROTECTION = "kubernetes.io/pv-protection";
const DELETERS = ["external-provisioner.volume.kubernetes.io/finalizer", "kubernetes.io/pv-controller"];
const HELD_MS = 2 * MINUTE_MS;
/** It has to be unmounted and detached first. */
const RECLAIM_MS = 5 * MINUTE_MS;

/** What each controller's finalizer waits for. */
const FINALIZERS: readonly (readonly [RegExp, string, string?])[] = [
  [/^kubernetes\.io\/pvc?-protection$/, "Nothing uses it, so check that the controller manager runs."],
  [
    /pvc-as-source-protection$/,
    "A snapshot of it is not ready. Let it finish, or delete it:",
    "kubectl get volumesnapshots -A",
  ],
  [/cloning-protection$/, "A clone of it is not bound. Let it finish, or delete it:", "kubectl get pvc -A"],
  [/^external-attacher\//, "No VolumeAttachment names it, so check that the driver's attacher runs."],
];

function heldByFinalizers(kind: string, finalizers: readonly string[]): Partial<Words> {
  const stepFor = (finalizer: string) => {
    const [, text, command] = FINALIZERS.find(([sign]) => sign.test(finalizer)) ?? [];
    return step(
      text ?? `Check the controller that owns ${finalizer}. Remove it only if that is gone for good.`,
      command,
    );
  };
  const summary = `A deleted ${kind} is kept by ${finalizers.length > 0 ? `the finalizer ${finalizers.join(" and ")}` : "a finalizer"}.`;
  return { summary, ...(finalizers.length > 0 && { steps: finalizers.map(stepFor) }) };
}

/** As Kubernetes' protection controller sees it: a pod that has a node counts until its object is gone. */
function holds(pod: Pod, claimKey: string): boolean {
  const isEphemeral = pod.claims.some(({ key, ephemeral }) => key === claimKey && ephemeral);
  return pod.nodeName !== "" && !(isEphemeral && pod.forceDeleted);
}

export function heldClaim(claim: UnsettledClaim, view: LifecycleView): Stall | undefined {
  const { deletedMs, finalizers } = claim.progress;
  if (deletedMs === undefined) return undefined;
  const holders = finalizers.includes(CLAIM_PROTECTION)
    ? view.usersOf(claim.key).filter((pod) => holds(pod, claim.key))
    : [];
  const leaving = holders.every((pod) => pod.deleting) ? holders.map(({ deadlineMs = 0 }) => deadlineMs) : [];
  const dated = { sinceMs: Math.max(deletedMs, ...leaving), normalMs: HELD_MS, pods: waitingFor(claim.key, view) };
  if (holders.length > 0) return { ...dated, cause: heldByPods(claim, holders, view), nodeName: holders[0]?.nodeName };
  const others = finalizers.filter((finalizer) => finalizer !== CLAIM_PROTECTION);
  if (others.length === 0 && !view.knows("pods", namespaceOf(claim.key))) return undefined;
  return { ...dated, cause: heldByFinalizers("claim", others.length > 0 ? others : finalizers) };
}

function heldByPods(claim: UnsettledClaim, holders: readonly Pod[], view: LifecycleView): Partial<Words> {
  const pv = view.pv(claim.volumeName);
  const names = holders.map((pod) => `${pod.key} (${podState(pod, undefined)})`);
  const evidence = [`${CLAIM_PROTECTION} waits for ${someOf(names, 8)}`];
  const losesData = pv !== undefined && pv.reclaimPolicy !== "Retain";
  const next = `The claim goes when the last of those pods has${losesData ? ", and its disk is then deleted" : ""}. No new pod can use it.`;
  const keep = losesData
    ? [step("A deletion cannot be undone. If the data is wanted, first keep the disk:", run.retain(pv.key))]
    : [];
  if (holders.every(({ deleting }) => deleting)) {
    const look = podStep("Find out why they do not end:", ...run.describePods(holders));
    return {
      summary: "A deleted claim is kept by pods that stay Terminating.",
      evidence,
      next,
      steps: [...keep, look],
    };
  }
  const haveEnded = holders.every(hasFinished);
  const remove = haveEnded
    ? "Delete those pods, or the Job or run that owns them:"
    : "If the claim is meant to go, stop the workload or delete its pods:";
  return {
    summary: `A deleted claim is kept by pods that ${haveEnded ? "have ended but still exist" : "still use it"}.`,
    evidence,
    next,
    steps: [...keep, podStep(remove, ...run.deletePods(holders))],
  };
}

export function heldPv(pv: UnsettledPv, view: LifecycleView): Stall | undefined {
  const { deletedMs, phaseChangedMs, message } = pv.progress;
  const evidence = [
    `PV ${pv.key} is ${deletedMs === undefined ? pv.phase : "Terminating"}, with the policy ${pv.reclaimPolicy}`,
  ];
  if (pv.phase === "Bound") return deletedMs === undefined ? undefined : heldByClaim(pv, deletedMs, evidence, view);
  const isReclaimed = pv.phase === "Failed" || (pv.phase === "Released" && pv.reclaimPolicy === "Delete");
  if (deletedMs === undefined && !isReclaimed) return undefined;

  const failures = view.eventsOf(pv, "PersistentVolume").filter(({ reason }) => reason.startsWith("VolumeFailed"));
  const failure = mostTelling("delete", failures);
  const error = failure?.message ?? (pv.phase === "Failed" && message !== "" ? message : undefined);
  const sinceMs = Math.max(phaseChangedMs ?? 0, isReclaimed ? 0 : (deletedMs ?? 0)) || (deletedMs ?? failure?.firstMs);
  const stall = (words: Partial<Words>): Stall => ({
    cause: { evidence, ...words },
    error,
    sinceMs,
    normalMs: RECLAIM_MS,
  });
  const attachment = view.cluster.attachments.ofPv(pv.key)[0]?.facts;
  if (attachment) {
    const look = step("Have it detached. This shows what that waits for:", `mooring explain pv/${quoted(pv.key)}`);
    const summary = `A PV cannot go while a VolumeAttachment has it on ${attachment.nodeName}.`;
    return { ...stall({ summary, steps: [look] }), nodeName: attachment.nodeName };
  }
  if (error)
    return stall(wordsForError("delete", error, "Deleting a released PV's disk fails.", run.READ_CONTROLLER_LOG));
  const others = pv.finalizers.filter((one) => one !== PV_PROTECTION && !DELETERS.includes(one));
  const awaitsDeleter = deletedMs === undefined || pv.finalizers.some((one) => DELETERS.includes(one));
  if (deletedMs !== undefined && (others.length > 0 || !awaitsDeleter) && !(isReclaimed && awaitsDeleter))
    return stall(heldByFinalizers("PV", others.length > 0 ? others : pv.finalizers));
  return stall({
    summary: "A released PV is to be deleted with its disk, and no provisioner has done so or reported an error.",
    steps: [
      step("Check that the controller of its driver runs. It deletes only the PVs that it provisioned."),
      step("For any other, or if that driver is gone for good, delete the disk at the provider and then the PV."),
    ],
  });
}

/** Where the claim is being deleted too, it has the finding. */
function heldByClaim(
  pv: UnsettledPv,
  sinceMs: number,
  evidence: readonly string[],
  view: LifecycleView,
): Stall | undefined {
  const claim = view.claim(pv.claimKey);
  if (claim?.progress?.deletedMs !== undefined) return undefined;
  if (!claim && view.knows("persistentvolumeclaims", namespaceOf(pv.claimKey)))
    return { cause: { evidence, ...heldByFinalizers("PV", pv.finalizers) }, sinceMs, normalMs: HELD_MS };
  const cause = {
    summary: "A deleted PV is kept by the claim that is bound to it.",
    evidence: [...evidence, `${PV_PROTECTION} waits for claim ${pv.claimKey}`],
    next: "Pods that have it go on running, but it may not be attached again. It goes when its claim does.",
    steps: [
      step(
        "A deletion cannot be undone. If the data is wanted, keep the disk, and plan a new PV for it:",
        run.retain(pv.key),
      ),
      step("If it is meant to go, stop its pods and delete the claim:", run.inNamespace(pv.claimKey, "delete pvc")),
    ],
  };
  const nodeName = view.cluster.attachments.ofPv(pv.key)[0]?.facts.nodeName;
  return { cause, sinceMs, normalMs: HELD_MS, nodeName };
}
