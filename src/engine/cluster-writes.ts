// Carries out the steps that go to the API server, and keeps in the pair's history what no object will show.

import type { PvFacts } from "../core/cluster/facts.ts";
import { abandonedChanges, holderChanges, recordChanges } from "../core/cluster/records.ts";
import { attachedNotices } from "../core/findings/notices.ts";
import type { Ground } from "../core/ground.ts";
import { isLasting } from "../core/rules/grounds.ts";
import { wasOffered } from "../core/rules/holding.ts";
import { relationOf } from "../core/rules/machine.ts";
import type { Pair } from "../core/rules/situation.ts";
import type { Step } from "../core/steps.ts";
import { attacherFinalizer, attachmentName, NODE_ID_ANNOTATION, type Sha256 } from "../core/volumes/names.ts";
import { type ClusterPort, DONE, type Outcome } from "./cluster-port.ts";
import { type CallStep, failWithoutCall } from "./driver-calls.ts";
import type { DiskMemory, Lane } from "./memory.ts";

export type WriteStep = Exclude<Step, CallStep | { kind: "provider-detach" }>;
type StepOf<Kind> = Step & { readonly kind: Kind };

export interface WriteParts {
  readonly port: ClusterPort;
  readonly sha256: Sha256;
}

export function setPvFinalizer(port: ClusterPort, pv: PvFacts, driver: string, present: boolean): Promise<Outcome> {
  return port.changePv(pv, { finalizers: withFinalizer(pv.finalizers, driver, present) });
}

function withFinalizer(finalizers: readonly string[], driver: string, present: boolean): readonly string[] {
  const ours = attacherFinalizer(driver);
  return [...finalizers.filter((finalizer) => finalizer !== ours), ...(present ? [ours] : [])];
}

/** The ground on which a step, once done, has given the attachment up. */
export function groundSpentBy(step: Step, pair: Pair): Ground | undefined {
  const onlyPrepares = ["taint", "delete-pod", "create", "record"].includes(step.kind);
  if (onlyPrepares || (step.kind === "withdraw" && pair.attachment)) return undefined;
  return "ground" in step ? step.ground : undefined;
}

export async function writeStep(
  parts: WriteParts,
  memory: DiskMemory,
  pair: Pair,
  lane: Lane,
  step: WriteStep,
): Promise<Outcome> {
  if (step.kind === "report") lane.isUntold = false;
  const outcome = await write(parts, pair, lane, step);
  if (step.kind === "delete") lane.isFenced = outcome.ok;
  else if (outcome.ok && (step.kind === "create" || "attachment" in step)) lane.isFenced = true;
  if (outcome.ok) remember(parts, memory, pair, lane, step);
  // By the next try the confirmation may be old, or of a machine that the object no longer stands for.
  else if (step.kind === "mark-attached" && lane.attach.state === "succeeded") {
    lane.attach = { state: "answered" };
  }
  return outcome;
}

function write(parts: WriteParts, pair: Pair, lane: Lane, step: WriteStep): Promise<Outcome> {
  const { port } = parts;
  switch (step.kind) {
    case "read-node":
      return port.readNode(pair.nodeName);
    case "read-csinode":
      return port.readCsiNode(pair.nodeName);
    case "read-lease":
      // The facts then say that it cannot be read, and the Node's Ready condition stands in for it.
      return port.readLease(pair.nodeName).then((outcome) => (!outcome.ok && outcome.denied ? DONE : outcome));
    case "read-pod":
      return port.readPod(step.pod);
    case "read-attachments":
      return port.readAttachments(step.names);
    case "create":
      return create(parts, pair, lane, step);
    case "record":
    case "rebind":
      return port.changeAttachment(step.attachment, { annotations: recordChanges(step.changes) });
    case "claim":
      return claim(port, pair, lane, step);
    case "mark-attached":
      return port.setAttachmentStatus(step.attachment, { attached: true, context: step.context });
    case "mark-unattached":
      return port.setAttachmentStatus(step.attachment, { attached: false });
    case "record-error":
      return port.setAttachmentStatus(step.attachment, { failed: step.call, error: step.error });
    case "report":
      return port.setEntry(step.node, pair.volume.uniqueName, true, step.mark);
    case "withdraw":
      return port.setEntry(step.node, pair.volume.uniqueName, false);
    case "mark-kubelet":
      return port.markKubelet(step.node);
    case "delete":
      return port.deleteAttachment(step.attachment, pair.policy.mode === "controller" && isLasting(step.ground));
    case "finish":
    case "replace": {
      const { finalizers, driver } = step.attachment;
      return port.changeAttachment(step.attachment, { finalizers: withFinalizer(finalizers, driver, false) });
    }
    case "fence-node":
      return port.fenceNode(step.node);
    case "taint":
      return port.setOwnTaint(step.node, true);
    case "delete-pod":
      return port.forceDeletePod(step.pod);
    case "protect-pv":
    case "unprotect-pv":
      return setPvFinalizer(port, step.pv, step.driver, step.kind === "protect-pv");
    case "set-holder":
      return port.changePv(step.pv, { annotations: holderChanges(step.holder) });
    case "note-abandoned":
      return port.changePv(step.pv, { annotations: abandonedChanges(step.nodeNames) });
  }
}

async function create({ port, sha256 }: WriteParts, pair: Pair, lane: Lane, step: StepOf<"create">): Promise<Outcome> {
  const { volume, nodeName } = pair;
  const { nodeId, record, source, protect } = step;
  const [created] = await Promise.all([
    port.createAttachment({
      name: attachmentName(sha256, volume, nodeName),
      nodeName,
      source,
      annotations: { ...recordChanges(record), [NODE_ID_ANNOTATION]: nodeId ?? null },
      finalizers: withFinalizer([], volume.driver, nodeId !== undefined),
    }),
    // Should this one fail, the next decision finds the PV unprotected and holds the call back.
    protect && setPvFinalizer(port, protect, volume.driver, true),
  ]);
  if (!created.ok) return created;
  lane.attachmentUid = created.value;
  lane.isUntold = !record.offered;
  if (nodeId !== undefined) lane.attach = { state: record.offered ? "answered" : "never-made" };
  return DONE;
}

async function claim(port: ClusterPort, pair: Pair, lane: Lane, step: StepOf<"claim">): Promise<Outcome> {
  const { attachment, nodeId, record } = step;
  // With the finalizer on, a Secret that cannot be read would block the deletion too.
  const secret = record.secret === undefined || wasOffered(pair) ? undefined : await port.readSecret(record.secret);
  if (secret && !secret.ok) return failWithoutCall(lane, "attach", secret);
  return port.changeAttachment(attachment, {
    annotations: { ...recordChanges(record), [NODE_ID_ANNOTATION]: nodeId },
    finalizers: withFinalizer(attachment.finalizers, attachment.driver, true),
  });
}

function remember({ port }: WriteParts, memory: DiskMemory, pair: Pair, lane: Lane, step: WriteStep): void {
  // Pods that start again on a new machine mount afresh.
  if ((step.kind === "delete" || step.kind === "rebind") && relationOf(pair) === "replaced") lane.podsToRestart = [];
  switch (step.kind) {
    case "claim": {
      // A node ID with no finalizer shows that a call was made and the finalizer removed by hand.
      const isUncalled = lane.detached || (!step.attachment.claimed && step.attachment.nodeId === undefined);
      if (isUncalled && !wasOffered(pair)) lane.attach = { state: "never-made" };
      lane.detached = false;
      lane.failure = undefined;
      break;
    }
    case "read-pod":
      lane.podRead = `${step.pod.uid} ${step.kubelet}`;
      break;
    case "record":
      if (step.changes.released && !step.attachment.record.released) lane.isDetachUnsent = pair.driver !== undefined;
      break;
    case "mark-attached":
      lane.attach = { state: "answered" };
      lane.failure = undefined;
      break;
    case "mark-unattached":
      if (lane.attach.state !== "unanswered") lane.attach = { state: "answered" };
      lane.unconfirmed = step.forRebind === true;
      lane.twinDetached = false;
      lane.podsToRestart = step.podsToRestart ?? lane.podsToRestart;
      break;
    case "rebind":
      if (lane.attach.state === "succeeded") lane.attach = { state: "answered" };
      lane.unconfirmed = false;
      lane.readings = undefined;
      break;
    case "report":
      lane.released = undefined;
      lane.abandoned = false;
      if (pair.attachment?.deletedMs === undefined) for (const notice of attachedNotices(pair)) port.tell(notice);
      break;
    case "delete":
      lane.abandoned ||= step.abandonsAttach && !pair.source?.pv;
      for (const twin of pair.driver ? [] : pair.twins) memory.lane(twin.key, twin).twinDetached = true;
      break;
  }
}
