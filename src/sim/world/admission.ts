import type { ApiResponse } from "../../adapters/kube/transport.ts";
import { sameJson } from "../api/json.ts";
import type { VolumeAttachment } from "../api/objects.ts";
import { refusal } from "../api/status.ts";
import type { Store } from "../api/store.ts";
import { isVouchedFor } from "./machine.ts";

// The chart's admission policies, as Kubernetes' own controller meets them. The lab tests the real ones.

const isIgnored = ({ metadata }: VolumeAttachment): boolean => metadata.annotations?.["mooring/ignore"] === "true";

export function refusesDeletion(store: Store, attachment: VolumeAttachment): boolean {
  const hold = attachment.metadata.labels?.["mooring/hold"];
  if (hold === undefined || hold === "off") return false;
  const nodes = store.all("nodes").filter(({ metadata }) => metadata.labels?.["mooring/hold-slot"] === hold);
  if (hold.startsWith("slot-") && nodes.length === 0) return true;
  if (isIgnored(attachment) || attachment.metadata.deletionTimestamp) return false;
  return (
    nodes.length === 0 || !nodes.every((node) => node.metadata.name === attachment.spec.nodeName && isVouchedFor(node))
  );
}

export function refusesCreation(store: Store, { nodeName, source }: VolumeAttachment["spec"]): boolean {
  return store.all("volumeattachments").some((held) => {
    const { metadata, spec, status } = held;
    if (metadata.labels?.["mooring/exclusive"] !== "true" || isIgnored(held)) return false;
    const hasFailed = metadata.deletionTimestamp !== undefined && status?.detachError !== undefined;
    return spec.nodeName !== nodeName && sameJson(spec.source, source) && !hasFailed;
  });
}

/** A guard asks in dry runs for what the policies refuse. */
export function answerProbe(store: Store, probe: VolumeAttachment): ApiResponse {
  const isRefused = refusesDeletion(store, probe) || refusesCreation(store, probe.spec);
  return isRefused || probe.metadata.labels?.["mooring/probe"]
    ? refusal("Forbidden", "mooring holds this disk")
    : { status: 201, body: probe };
}
