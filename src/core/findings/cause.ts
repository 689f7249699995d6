// What every explanation is made of.

import type { Placement } from "../attachment/placement.ts";
import { isMounted } from "../evidence/mounts.ts";
import type { Finding, FindingCode } from "./finding.ts";

export type Explanation = Pick<Finding, "summary" | "evidence" | "remedy">;

export interface Cause {
  readonly code: FindingCode;
  /** How long this state lasts in a healthy cluster. */
  readonly quietMs: number;
  readonly explain: () => Explanation;
}

export const AT_ONCE = 0;
export const BRIEFLY_MS = 5_000;
export const OPERATION_MS = 30_000;
export const UNMOUNT_MS = 120_000;
export const DISK_GONE_REMEDY =
  "Check the region and the account. If the disk was deleted, restore it from a snapshot.";

function evidenceOf(placement: Placement): readonly string[] {
  const { attachment, history, nodeView, volume, reported, nodeName, power, machineKey } = placement;
  const state =
    attachment?.deletedMs !== undefined ? "being deleted" : attachment?.attached ? "attached" : "not attached";
  return [
    ...(attachment ? [`VolumeAttachment ${attachment.key} is ${state}`] : []),
    ...(reported ? [`${nodeName} lists it in volumesAttached`] : []),
    ...(nodeView.node?.listedInUse.has(volume.uniqueName) ? [`${nodeName} lists it in volumesInUse`] : []),
    ...(isMounted(placement) ? [`the agent on ${nodeName} has reported it mounted`] : []),
    ...(power ? [`the provider says that ${machineKey} is ${power.power} (${power.detail})`] : []),
    ...(history.readings
      ? [`the last listing shows the disk ${history.readings.pending ? "on its way" : history.readings.shows}`]
      : []),
    ...(history.inFlight ? [`step ${history.inFlight} is in progress`] : []),
    ...Object.entries(history.retries).map(([kind, { reason }]) => `step ${kind} failed: ${reason}`),
  ];
}

export function cause(
  placement: Placement,
  code: FindingCode,
  quietMs: number,
  words: () => readonly [summary: string, remedy: string],
): Cause {
  const explain = (): Explanation => {
    const [summary, remedy] = words();
    return { summary, remedy, evidence: evidenceOf(placement) };
  };
  return { code, quietMs, explain };
}
