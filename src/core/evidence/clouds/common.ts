import type { DiskReading, PowerReading } from "../provider.ts";

/**
 * The key of a machine, from its providerID and its CSI node ID. When they name two machines, a reading of either
 * could be of the wrong one, and no key at all would allow the timer. So the key is then one that never has a reading.
 */
export function agreedKey(byProviderId: string | undefined, byNodeId: string | undefined): string | undefined {
  if (byProviderId === undefined || byNodeId === undefined) return byNodeId ?? byProviderId;
  return byProviderId === byNodeId ? byNodeId : `${byProviderId} or ${byNodeId}`;
}

export function unknownPower(detail: string): PowerReading {
  return { power: "unknown", detail, tagged: false };
}

export function unknownDisk(detail: string): DiskReading {
  return { state: "unknown", detail };
}
