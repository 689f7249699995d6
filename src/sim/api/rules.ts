import type { Resource } from "../../adapters/kube/transport.ts";
import { mergePatch, omitEmpty, sameJson } from "./json.ts";
import type { KubeObject, Node, VolumeAttachment } from "./objects.ts";

// What differs from one kind of object to the next.

const MAX_ERROR_BYTES = 1_024;

/** The status that a new object gets, whatever its creator sent. A Node alone keeps its own. */
export const FIRST_STATUS: Partial<Record<Resource, unknown>> = {
  pods: { phase: "Pending" },
  persistentvolumes: { phase: "Pending" },
  persistentvolumeclaims: { phase: "Pending" },
  volumeattachments: { attached: false },
};

/** A DELETE of the others answers with a Status. */
export const RETURNED_WHEN_DELETED: ReadonlySet<Resource> = new Set([
  "pods",
  "persistentvolumes",
  "persistentvolumeclaims",
  "volumeattachments",
  "csinodes",
  "csidrivers",
] as const);

/** Keeps the part of a write that its endpoint may change. */
export function confine(resource: Resource, stored: KubeObject, sent: KubeObject, toStatus: boolean): KubeObject {
  if (toStatus)
    return {
      ...stored,
      metadata: resource === "volumeattachments" ? stored.metadata : sent.metadata,
      status: sent.status,
    };
  return resource === "nodes" || resource in FIRST_STATUS ? { ...sent, status: stored.status } : sent;
}

/** The object as it reads back after a trip through the server's Go types. */
export function normalise(resource: Resource, sent: KubeObject, keepsErrorCodes: boolean): KubeObject {
  const object = { ...sent, metadata: omitEmpty(sent.metadata, ["finalizers", "annotations", "labels"]) };
  if (resource === "nodes") {
    return { ...object, status: omitEmpty((sent as Node).status ?? {}, ["volumesAttached", "volumesInUse"]) };
  }
  if (resource === "volumeattachments") {
    const { status } = sent as VolumeAttachment;
    const gated = keepsErrorCodes ? undefined : { errorCode: null };
    const kept = mergePatch(status, {
      attached: status?.attached ?? false,
      attachError: status?.attachError && gated,
      detachError: status?.detachError && gated,
    }) as NonNullable<typeof status>;
    return { ...object, status: omitEmpty(kept, ["attachmentMetadata"]) };
  }
  return object;
}

/** Why the server would refuse to store `next`, if it would. */
export function whyInvalid(resource: Resource, stored: KubeObject | undefined, next: KubeObject): string | undefined {
  if (stored?.metadata.deletionTimestamp) {
    const added = next.metadata.finalizers?.some((name) => !stored.metadata.finalizers?.includes(name));
    if (added) return "metadata.finalizers: Forbidden: no new finalizers can be added if the object is being deleted";
  }
  if (stored && next.metadata.uid !== stored.metadata.uid) return "metadata.uid: Invalid value: field is immutable";
  if (resource !== "volumeattachments") return undefined;

  const { spec, status } = next as VolumeAttachment;
  if (stored && !sameJson(stored.spec, spec)) return "spec: Invalid value: field is immutable";
  if ((spec.source.persistentVolumeName === undefined) === (spec.source.inlineVolumeSpec === undefined)) {
    return "spec.source: must specify exactly one of inlineVolumeSpec and persistentVolumeName";
  }
  for (const field of ["attachError", "detachError"] as const) {
    if (Buffer.byteLength(status?.[field]?.message ?? "") > MAX_ERROR_BYTES) {
      return `status.${field}.message: Too long: may not be more than ${MAX_ERROR_BYTES} bytes`;
    }
  }
  return undefined;
}

/** Of all field ownership only that of `volumesAttached` is kept, since it shows which controller is at work. */
export function withOwnership(stored: Node, next: Node, manager: string, time: () => string): Node {
  if (sameJson(stored.status.volumesAttached, next.status.volumesAttached)) return next;
  const fieldsV1 = { "f:status": { "f:volumesAttached": {} } };
  const owner = { manager, operation: "Update", subresource: "status", time: time(), fieldsType: "FieldsV1", fieldsV1 };
  return { ...next, metadata: { ...next.metadata, managedFields: next.status.volumesAttached ? [owner] : [] } };
}
