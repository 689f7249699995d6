// Why a claim is not bound, in the order in which Kubernetes' binder would meet each reason.

import type { EventDetails } from "../../facts/events.ts";
import { SELECTED_NODE_ANNOTATION, type StorageClassFacts } from "../../facts/lifecycle.ts";
import { bytesOf } from "../../facts/quantity.ts";
import * as run from "../commands.ts";
import { mostTelling, wordsForError } from "../known-errors.ts";
import { namespaceOf, quoted, someOf } from "../text.ts";
import { step, type Words } from "../words.ts";
import {
  type LifecycleView,
  lastEvent,
  MINUTE_MS,
  refusalOf,
  type Stall,
  type StartingPod,
  type UnsettledClaim,
  type UnsettledPv,
  waitingFor,
} from "./view.ts";

const NO_PROVISIONER = "kubernetes.io/no-provisioner";
const WAITING = ["WaitForFirstConsumer", "WaitForPodScheduled"];
/** A provisioner leaves a claim with any other kind of source to another controller. */
const COPIED_BY_DRIVER = ["", "VolumeSnapshot", "PersistentVolumeClaim"];
const CLASSES = "kubectl get storageclasses";
/** Creating a disk takes a minute or two, a file server some more, and copying one longer still. */
const [UNANSWERED_MS, PROVISIONING_MS, FILLING_MS] = [2 * MINUTE_MS, 10 * MINUTE_MS, 30 * MINUTE_MS];

type Reason = Omit<Stall, "sinceMs" | "normalMs"> & Partial<Stall>;

interface Pending {
  readonly claim: UnsettledClaim;
  readonly view: LifecycleView;
  readonly events: readonly EventDetails[];
  readonly storageClass: StorageClassFacts | undefined;
  readonly pods: readonly StartingPod[];
}

export function unboundClaim(claim: UnsettledClaim, view: LifecycleView): Stall | undefined {
  const { phase, deletedMs, createdMs, className } = claim.progress;
  if (claim.bound || deletedMs !== undefined) return undefined;
  const events = view.eventsOf(claim, "PersistentVolumeClaim");
  const storageClass = view.storageClasses.find(({ key }) => key === className);
  const pending = { claim, view, events, storageClass, pods: waitingFor(claim.key, view) };
  if (phase === "Lost") return lost(pending);
  if (claim.volumeName !== "") return { sinceMs: createdMs, normalMs: MINUTE_MS, ...namedPv(pending) };

  const isDelayed = storageClass?.waitsForConsumer ?? Boolean(lastEvent(events, ...WAITING));
  const hasConsumer =
    pending.pods.length > 0 || (claim.progress.selectedNode !== "" && view.knows("pods", namespaceOf(claim.key)));
  if (isDelayed && !hasConsumer) return undefined;
  const reason = missingClass(pending) ?? refused(pending) ?? (isDelayed ? delayed(pending) : unserved(pending));
  return reason && { sinceMs: isDelayed ? askedForMs(pending) : createdMs, normalMs: MINUTE_MS, ...reason };
}

/** Nothing is tried for a claim that waits for its first consumer until it has a pod, and that pod a node. */
function askedForMs({ claim, events, pods }: Pending): number | undefined {
  const [firstPodMs = 0] = pods.map(({ createdMs }) => createdMs).sort((one, other) => one - other);
  const handedOverMs = lastEvent(events, "ExternalProvisioning")?.firstMs ?? 0;
  return Math.max(claim.progress.createdMs ?? 0, firstPodMs, handedOverMs) || undefined;
}

function lost({ claim, view, events }: Pending): Stall {
  const event = lastEvent(events, "ClaimLost", "ClaimMisbound");
  const pv = view.pv(claim.volumeName);
  const remake = `If the disk still exists, create the PV again with its old name, the disk's handle and the policy Retain.`;
  return {
    cause: {
      summary: `The claim is Lost: its PV ${pv ? "is now bound to another claim" : "was deleted"}.`,
      evidence: [pv ? `PV ${pv.key} is reserved for ${pv.claimKey}` : `it was bound to PV ${claim.volumeName}`],
      next: "No new pod can use it. It binds again if a PV of that name is there for it.",
      steps: [
        step(pv ? "Decide whose data it is, and give the other claim a volume of its own." : remake),
        step("If the data is gone, restore a snapshot or backup into a new claim."),
      ],
      unsafe: "Making the claim again before looking for the disk. The application would start with no data.",
    },
    error: event?.message,
    nodeName: view.cluster.attachments.ofPv(claim.volumeName)[0]?.facts.nodeName,
    sinceMs: event?.firstMs,
    normalMs: 0,
  };
}

function namedPv(pending: Pending): Reason {
  const { claim, view, events } = pending;
  const name = claim.volumeName;
  const pv = view.pv(name);
  const error = lastEvent(events, "FailedBinding", "VolumeMismatch")?.message;
  const evidence = [`it asks for PV ${name}`];
  if (!pv && view.knows("persistentvolumes")) {
    const steps = [step("Create that PV, or make the claim again without volumeName to get a new, empty volume.")];
    return { cause: { summary: "The claim asks for a PV that does not exist.", evidence, steps } };
  }
  if (pv?.claimKey === claim.key && pv.claimUid !== "" && pv.claimUid !== claim.uid)
    return { cause: staleReservation(pv.key), error };
  if (pv && pv.claimKey !== "" && pv.claimKey !== claim.key) {
    const free = step("Once sure that the data is meant for this claim, free the PV:", run.freePv(name, "claimRef"));
    const cause = {
      summary: "The claim asks for a PV that is reserved for another claim.",
      evidence: [`PV ${name} is ${pv.phase || "reserved"}, and its claimRef names ${pv.claimKey}`],
      steps: [
        pv.phase === "Released" ? free : step("A PV serves one claim. Use that claim, or give this one its own PV."),
      ],
      unsafe: "Deleting the PV or the other claim, which can delete the data.",
    };
    return { cause, error };
  }
  const differences = pv?.progress ? mismatches(claim, { ...pv, progress: pv.progress }) : [];
  if (differences.length === 0 && error === undefined) return { cause: { evidence } };
  const align =
    "Make the PV's class, size, access modes and volumeMode fit the claim's, or make the claim again to fit:";
  const cause = {
    summary: "The claim cannot be bound to the PV that it asks for.",
    evidence: [...evidence, ...differences],
    steps: [step(align, `kubectl get pv ${quoted(name)} -o yaml`)],
  };
  return { cause, error };
}

function staleReservation(pvName: string): Partial<Words> {
  return {
    summary: "The claim's PV is Released, and still reserved for an earlier claim of the same name.",
    evidence: [`the claimRef of PV ${pvName} has the UID of the earlier claim`],
    next: "Kubernetes never gives a Released PV to a new claim.",
    steps: [step("Once sure that the data is meant for this claim, remove spec.claimRef.uid:", run.freePv(pvName))],
    unsafe: "Deleting the PV, which can delete the data.",
  };
}

function mismatches({ progress: asked }: UnsettledClaim, { key, progress: offered }: UnsettledPv): readonly string[] {
  const lacking = asked.accessModes.filter((mode) => !offered.accessModes.includes(mode));
  const differences = [
    offered.deletedMs !== undefined && "is being deleted",
    offered.className !== (asked.className ?? "") &&
      `has the class "${offered.className}", not "${asked.className ?? ""}"`,
    bytesOf(offered.capacity) < bytesOf(asked.requested) && `has ${offered.capacity}, not ${asked.requested}`,
    lacking.length > 0 && `is not ${lacking.join(" or ")}`,
    offered.isBlock !== asked.isBlock && "has another volumeMode",
  ];
  return differences.flatMap((difference) => (difference ? `PV ${key} ${difference}` : []));
}

function missingClass(pending: Pending): Reason | undefined {
  const { claim, view, events, storageClass } = pending;
  const { className } = claim.progress;
  if (storageClass) return undefined;
  const isKnown = view.knows("storageclasses");
  const error = lastEvent(events, "ProvisioningFailed", "FailedBinding")?.message;
  const saysSo = /storageclass\S* "[^"]*" not found|no storage class is set/.test(error ?? "");
  if (!isKnown && !saysSo && className) return undefined;
  const earlier = earlierPv(pending);
  if (earlier || className === "") return earlier ?? noPv(pending);
  const names = view.storageClasses.map(({ key }) => key);
  const evidence = isKnown ? [`the StorageClasses are: ${someOf(names.sort(), 8) || "none"}`] : [];
  if (className !== undefined) {
    const remake =
      "Create that class. Or, since a claim's class cannot be edited, make the empty claim again with another:";
    return {
      cause: { summary: `StorageClass ${className} does not exist.`, evidence, steps: [step(remake, CLASSES)] },
      error,
    };
  }
  const name = `${run.inNamespace(claim.key, "patch pvc")} -p '{"spec":{"storageClassName":"CLASS"}}'`;
  const mark = "kubectl annotate storageclass CLASS storageclass.kubernetes.io/is-default-class=true";
  const hasDefault = view.storageClasses.some(({ isDefault }) => isDefault);
  const cause = {
    summary: `The claim names no StorageClass, and ${hasDefault ? "was made before there was a default" : "there is no default"}.`,
    evidence,
    steps: [
      step("Give the claim a class, or create a PV that fits it:", name),
      ...(hasDefault ? [] : [step("Or make one class the default, after installing a driver if there is none:", mark)]),
    ],
  };
  return { cause, error };
}

function refused({ claim, events, storageClass }: Pending): Reason | undefined {
  // The class has been created since such an event.
  const isCurrent = ({ reason, message }: EventDetails): boolean =>
    reason === "ProvisioningFailed" && !(storageClass && /^storageclass\S* "[^"]*" not found/.test(message));
  const error = mostTelling("provision", events.filter(isCurrent))?.message;
  if (error === undefined || storageClass?.provisioner === NO_PROVISIONER) return undefined;
  const provisioner = claim.progress.provisioner || storageClass?.provisioner || "the claim's provisioner";
  const cause = wordsForError("provision", error, `Provisioning fails in ${provisioner}.`, run.READ_CONTROLLER_LOG);
  const next = "It is tried again, up to five minutes apart.";
  return { cause: { next, evidence: [`it asks for ${claim.progress.requested}`], ...cause }, error };
}

/** The class waits for a pod, and there is one. */
function delayed(pending: Pending): Reason | undefined {
  const { claim, view, events, pods, storageClass } = pending;
  const { selectedNode } = claim.progress;
  if (selectedNode !== "" && view.knows("nodes") && !view.cluster.nodeView(selectedNode).node) {
    const forget = `${run.inNamespace(claim.key, "annotate pvc")} ${SELECTED_NODE_ANNOTATION}-`;
    const cause = {
      summary: "The claim is to be provisioned for a node that no longer exists.",
      evidence: [`its selected node is ${selectedNode}`],
      steps: [step("Have the scheduler choose again:", forget)],
    };
    return { cause };
  }
  if (selectedNode !== "" || lastEvent(events, "ExternalProvisioning")) return unserved(pending);
  if (pods.every(({ nodeName }) => nodeName !== "")) {
    const summary = "The claim waits for the scheduler to choose a node, but its pod sets nodeName and so bypasses it.";
    return { cause: { summary, steps: [step("Replace nodeName in the pod with a nodeSelector for that node.")] } };
  }
  const wasRefused = pods.some((pod) => refusalOf(pod, view).includes("didn't find available persistent volumes"));
  if (!wasRefused || storageClass?.provisioner !== NO_PROVISIONER) return undefined;
  const suspected = !view.knows("persistentvolumes");
  const isThere = view.unboundPvs.some((pv) => pv.phase === "Available" && mismatches(claim, pv).length === 0);
  return isThere ? undefined : { ...(earlierPv(pending) ?? noPv(pending)), suspected, consequences: ["unschedulable"] };
}

/** Nothing has refused the claim, and nothing has given it a volume. */
function unserved(pending: Pending): Reason | undefined {
  const { claim, view, events, storageClass, pods } = pending;
  if (storageClass?.provisioner === NO_PROVISIONER) return earlierPv(pending) ?? noPv(pending);
  const { dataSource } = claim.progress;
  const handedOver = lastEvent(events, "ExternalProvisioning");
  // For a built-in provisioner that has moved to CSI, the class has the old name.
  const named = /provisioner ["']([^"']+)/.exec(handedOver?.message ?? "")?.[1];
  const provisioner = claim.progress.provisioner || named || storageClass?.provisioner;
  if (!provisioner) {
    const error = pods.map((pod) => refusalOf(pod, view)).find((message) => message.includes("unbound immediate"));
    return error === undefined ? undefined : { cause: {}, error, normalMs: PROVISIONING_MS };
  }
  const [sourceKind = ""] = dataSource.split(" ");
  if (!COPIED_BY_DRIVER.includes(sourceKind)) {
    const cause = {
      summary: `The claim waits for a populator for ${sourceKind}, which has not filled it.`,
      evidence: [`it is to be filled from ${dataSource}`],
      steps: [step("Check that the source exists and is ready, and that its populator is installed and runs.")],
      unsafe: "Dropping the dataSourceRef. The application would start with no data.",
    };
    return { cause, normalMs: FILLING_MS };
  }
  const begun = lastEvent(events, "Provisioning");
  if (begun || dataSource !== "") {
    const cause = {
      summary: `The provisioner ${provisioner} has neither made the volume nor reported an error.`,
      evidence: dataSource === "" ? [] : [`it is to be filled from ${dataSource}`],
      steps: [step("Check on the disk at the provider, and on its source if it has one."), run.READ_CONTROLLER_LOG],
    };
    return { cause, normalMs: dataSource === "" ? PROVISIONING_MS : FILLING_MS };
  }
  const hasPlugin = ({ key }: { key: string }): boolean =>
    !!view.cluster.nodeView(key).csiNode?.nodeIds.has(provisioner);
  const isOnNoNode = view.knows("csinodes") && !view.nodes.some(hasPlugin);
  const cause = {
    summary: `Nothing provisions for ${provisioner}: its controller is not installed, is down, or goes by another name.`,
    evidence: isOnNoNode ? ["no node has a CSI driver of that name"] : [],
    next: "The claim is bound as soon as that provisioner runs.",
    steps: [
      step("Install the driver, or find out why its controller does not run:", "kubectl get csidrivers,deployments -A"),
    ],
  };
  return { cause, error: handedOver?.message, normalMs: UNANSWERED_MS };
}

function earlierPv({ claim, view }: Pending): Reason | undefined {
  const pv = view.unboundPvs.find(({ claimKey, phase }) => claimKey === claim.key && phase === "Released");
  return pv && { cause: staleReservation(pv.key) };
}

function noPv({ claim, view }: Pending): Reason {
  const ofItsClass = view.unboundPvs.filter(({ progress }) => progress.className === claim.progress.className);
  const whyNot = (pv: UnsettledPv): readonly string[] =>
    pv.claimKey === "" ? mismatches(claim, pv) : [`PV ${pv.key} is ${pv.phase}, and reserved for ${pv.claimKey}`];
  const cause = {
    summary: "No free PV fits the claim, and it has no provisioner to make one.",
    evidence: ofItsClass.slice(0, 3).flatMap(whyNot),
    steps: [step("Create a PV with the claim's class, size, access modes and labels, or free one:", "kubectl get pv")],
  };
  return { cause };
}
