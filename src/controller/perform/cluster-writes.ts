// Carries out the steps that go to the API server.

import { wasOffered } from "../../core/attachment/holding.ts";
import type { Placement } from "../../core/attachment/placement.ts";
import type { CallStep, Step } from "../../core/attachment/steps.ts";
import { isLasting } from "../../core/evidence/ground.ts";
import type { PvFacts } from "../../core/facts/objects.ts";
import { abandonedChanges, holderChanges, recordChanges } from "../../core/facts/records.ts";
import { attacherFinalizer, attachmentName, NODE_ID_ANNOTATION } from "../../core/volumes/names.ts";
import { type ClusterPort, DONE, type Outcome } from "../ports/cluster.ts";
import type { Parts } from "./parts.ts";
import { type StepResult, secretUnread } from "./step-result.ts";

type WriteStep = Exclude<Step, CallStep | { kind: "provider-detach" }>;
type StepOf<Kind> = Step & { readonly kind: Kind };

export function setPvFinalizer(port: ClusterPort, pv: PvFacts, driver: string, present: boolean): Promise<Outcome> {
  return port.changePv(pv, { finalizers: withFinalizer(pv.finalizers, driver, present) });
}

function withFinalizer(finalizers: readonly string[], driver: string, present: boolean): readonly string[] {
  const ours = attacherFinalizer(driver);
  return [...finalizers.filter((finalizer) => finalizer !== ours), ...(present ? [ours] : [])];
}

export function writeStep(parts: Parts, placement: Placement, step: WriteStep): Promise<StepResult> {
  const { port } = parts;
  switch (step.kind) {
    case "read-node":
      return port.readNode(placement.nodeName);
    case "read-csinode":
      return port.readCsiNode(placement.nodeName);
    case "read-lease":
      return readLease(parts, placement);
    case "read-node-pods":
      return port.readPodsOn(placement.nodeName);
    case "read-pod":
      return port.readPod(step.pod);
    case "read-attachments":
      return port.readAttachments(step.names);
    case "create":
      return create(parts, placement, step);
    case "record":
    case "rebind":
      return port.changeAttachment(step.attachment, { annotations: recordChanges(step.changes) });
    case "claim":
      return claim(port, placement, step);
    case "mark-attached":
      return port.setAttachmentStatus(step.attachment, { attached: true, context: step.context });
    case "mark-unattached":
      return port.setAttachmentStatus(step.attachment, { attached: false });
    case "record-error":
      return port.setAttachmentStatus(step.attachment, { failed: step.call, error: step.error });
    case "report":
      return port.setEntry(step.node, placement.volume.uniqueName, true, step.mark);
    case "withdraw":
      return port.setEntry(step.node, placement.volume.uniqueName, false);
    case "mark-kubelet":
      return port.markKubelet(step.node);
    case "delete":
      return port.deleteAttachment(step.attachment, placement.policy.mode === "controller" && isLasting(step.ground));
    case "finish":
    case "replace": {
      const { finalizers, driver } = step.attachment;
      return port.changeAttachment(step.attachment, { finalizers: withFinalizer(finalizers, driver, false) });
    }
    case "fence-node":
      return port.nodeWriteBarrier(step.node);
    case "hold":
      return port.setHold(step.attachment, step.labels, recordChanges(step.changes));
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

async function create({ port, sha256 }: Parts, placement: Placement, step: StepOf<"create">): Promise<StepResult> {
  const { volume, nodeName } = placement;
  const { nodeId, record, source, protect } = step;
  const [created] = await Promise.all([
    port.createAttachment({
      name: attachmentName(sha256, volume, nodeName),
      nodeName,
      source,
      annotations: { ...recordChanges(record), [NODE_ID_ANNOTATION]: nodeId ?? null },
      finalizers: withFinalizer([], volume.driver, nodeId !== undefined),
    }),
    // Its outcome can be ignored: if it fails, the next decision finds the PV unprotected and does not attach yet.
    protect && setPvFinalizer(port, protect, volume.driver, true),
  ]);
  return created.ok ? { ok: true, attachmentUid: created.value } : created;
}

async function claim(port: ClusterPort, placement: Placement, step: StepOf<"claim">): Promise<StepResult> {
  const { attachment, nodeId, record } = step;
  // Check the Secret first. Once our finalizer is on, deleting the object takes a detach, which needs the Secret too.
  const secret =
    record.secret === undefined || wasOffered(placement) ? undefined : await port.readSecret(record.secret);
  if (secret && !secret.ok) return secretUnread(secret);
  return port.changeAttachment(attachment, {
    annotations: { ...recordChanges(record), [NODE_ID_ANNOTATION]: nodeId },
    finalizers: withFinalizer(attachment.finalizers, attachment.driver, true),
  });
}

/** Where the Lease has never been readable, a denial is an answer: the Node's Ready condition stands in for it. */
async function readLease({ port }: Parts, { nodeName, nodeView }: Placement): Promise<Outcome> {
  const wasReadable = nodeView.leaseRead?.isDenied === false;
  const outcome = await port.readLease(nodeName);
  return !outcome.ok && outcome.denied && !wasReadable ? DONE : outcome;
}
