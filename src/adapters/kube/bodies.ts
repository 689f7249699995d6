// The bodies of our writes.

import type { AttachmentStatus, NewAttachment } from "../../controller/ports/cluster.ts";
import { COOL_DOWN_TAINT, coolDownEndsAt, hasCephVolume, isCoolDownTaint } from "../../core/evidence/ceph-cool-down.ts";
import { ownTaintEffect } from "../../core/evidence/clouds/azure-taints.ts";
import type { Fields } from "../../core/facts/fields.ts";
import type { NodeFacts } from "../../core/facts/objects.ts";
import type { Source } from "../../core/facts/placement-facts.ts";
import { isOwnTaint, OWN_TAINT } from "../../core/facts/records.ts";
import { timeOf } from "../../core/findings/text.ts";
import { RESOURCES } from "./transport.ts";

export function attachmentBody({ name, nodeName, source, annotations = {}, finalizers }: NewAttachment): Fields {
  const present = Object.entries(annotations).filter(([, value]) => value !== null);
  return {
    ...RESOURCES.volumeattachments,
    metadata: { name, annotations: Object.fromEntries(present), ...(finalizers?.length ? { finalizers } : {}) },
    spec: { attacher: source.spec.id.driver, nodeName, source: sourceBody(source) },
  };
}

function sourceBody({ pv, spec }: Source): Fields {
  if (pv) return { persistentVolumeName: pv.key };
  const { id, fsType, readOnly, attributes, accessModes } = spec;
  const csi = { driver: id.driver, volumeHandle: id.handle, fsType, readOnly, volumeAttributes: attributes };
  return { inlineVolumeSpec: { csi, accessModes, volumeMode: "Filesystem" } };
}

/** A merge patch keeps the keys that it does not mention, so those of an earlier publish context are removed by name. */
export function statusPatch(status: AttachmentStatus, contextKeys: readonly string[], nowMs: number): Fields {
  if ("failed" in status) {
    const { failed, error } = status;
    const recorded = error && { time: timeOf(nowMs), message: error.message, errorCode: error.code ?? null };
    return { [`${failed}Error`]: recorded ?? null };
  }
  if (!status.attached) return { attached: false, attachmentMetadata: null, detachError: null };
  const attachmentMetadata = { ...Object.fromEntries(contextKeys.map((key) => [key, null])), ...status.context };
  return { attached: true, attachmentMetadata, attachError: null };
}

export function taintPatch(node: NodeFacts, nowMs: number): Fields {
  const ours = [{ ...OWN_TAINT, effect: ownTaintEffect(node) }, ...(hasCephVolume(node) ? [COOL_DOWN_TAINT] : [])];
  return withOwnTaints(
    node,
    ours.map((taint) => ({ ...taint, timeAdded: timeOf(nowMs) })),
  );
}

/** Removes our taints. Given `nowMs`, it leaves the taint of a Ceph cool-down that has yet to end. */
export function liftPatch(node: NodeFacts, nowMs = Number.POSITIVE_INFINITY): Fields {
  return withOwnTaints(node, nowMs < coolDownEndsAt(node) ? node.taints.filter(isCoolDownTaint) : []);
}

function withOwnTaints(node: NodeFacts, ours: readonly Fields[]): Fields {
  const taints = [...node.taints.filter((taint) => !isOwnTaint(taint) && !isCoolDownTaint(taint)), ...ours];
  return { metadata: { resourceVersion: node.version }, spec: { taints: taints.length > 0 ? taints : null } };
}
