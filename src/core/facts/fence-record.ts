// What has been seen of a node's fence entry. It is kept in a Lease of its own beside the kubelet's, where it outlives
// the Node and where every command that reads power already looks.

import { type Fields, parseFields, text, timeMs } from "./fields.ts";
import type { FenceRecord, FenceVerdict } from "./objects.ts";
import { ANNOTATION } from "./records.ts";

const LEASE_PREFIX = "mooring-fence.";
const VERDICTS: readonly FenceVerdict[] = ["on-while-alive", "off-while-alive", "other-machine"];

export function fenceLeaseName(nodeName: string): string {
  return LEASE_PREFIX + nodeName;
}

/** Undefined for a kubelet's Lease. */
export function nodeOfFenceLease(leaseName: string): string | undefined {
  return leaseName.startsWith(LEASE_PREFIX) ? leaseName.slice(LEASE_PREFIX.length) : undefined;
}

export function readFenceRecord(annotations: Fields): FenceRecord | undefined {
  const value = text(annotations[ANNOTATION.fenceEntry]);
  if (value === "") return undefined;
  const stored = parseFields(value);
  const verdict = VERDICTS.find((known) => known === stored.verdict);
  const registeredMs = timeMs(stored.registered);
  if (verdict === undefined || registeredMs === undefined) return undefined;
  const { nodeUID, providerID, systemUUID } = stored;
  const machine = { nodeUid: text(nodeUID), providerId: text(providerID), systemUuid: text(systemUUID) };
  return { entry: text(stored.entry), verdict, machine, registeredMs };
}

export function fenceAnnotations({ entry, verdict, machine, registeredMs }: FenceRecord): Record<string, string> {
  const { nodeUid: nodeUID, providerId: providerID, systemUuid: systemUUID } = machine;
  const registered = new Date(registeredMs).toISOString();
  return { [ANNOTATION.fenceEntry]: JSON.stringify({ entry, verdict, nodeUID, providerID, systemUUID, registered }) };
}
