import { isRecorded } from "../../core/attachment/holding.ts";
import type { Placement } from "../../core/attachment/placement.ts";
import type { DiskReading } from "../../core/evidence/provider.ts";
import type { MountTrouble } from "../../core/facts/mount-report.ts";
import type { PodFacts, PvFacts } from "../../core/facts/objects.ts";
import { FINDING_CODES, type FindingCode } from "../../core/findings/finding.ts";
import type { VolumeId } from "../../core/volumes/identity.ts";

/** One thing that is not as it should be, before its age is weighed and it is put into words. */
export interface Case {
  readonly code: FindingCode;
  readonly suspected: boolean;
  /** How long the controller's rules let this state last. */
  readonly quietMs: number;
  /** Undefined when the objects that would name the disk were not read, or are gone. */
  readonly volume: VolumeId | undefined;
  readonly pv: PvFacts | undefined;
  readonly claim: string;
  /** Empty for a pod that has no node. */
  readonly nodeName: string;
  /** The pods that are without the volume. */
  readonly pods: readonly PodFacts[];
  /** Undefined when only a pod shows the trouble. */
  readonly placement: Placement | undefined;
  readonly reading: DiskReading | undefined;
  /** The text of the error or event that it rests on. */
  readonly error: string | undefined;
  readonly consequences: readonly FindingCode[];
  /** What the node's agent says of it. */
  readonly trouble?: MountTrouble | undefined;
}

export function rankOf(code: FindingCode): number {
  return FINDING_CODES.indexOf(code);
}

export function keyOf({ code, volume, claim, nodeName, pods, trouble }: Case): string {
  return `${code} ${volume?.uniqueName ?? (claim || pods[0]?.key || trouble?.evidence[0])} ${nodeName}`;
}

/** The machine that has the volume comes before one that only wants it. */
function precedenceOf({ code, placement }: Case): number {
  const lastOfMachines = rankOf("node-down");
  return rankOf(code) <= lastOfMachines && placement && !isRecorded(placement) ? lastOfMachines + 0.5 : rankOf(code);
}

/** The case that explains the others, with all their pods. A proven cause beats a suspected one of its kind. */
export function leadOf(cases: readonly Case[]): Case | undefined {
  const [lead, ...rest] = cases.toSorted(
    (one, other) =>
      precedenceOf(one) - precedenceOf(other) ||
      Number(one.suspected) - Number(other.suspected) ||
      Number(other.placement?.history.orphan !== undefined) - Number(one.placement?.history.orphan !== undefined) ||
      (keyOf(one) < keyOf(other) ? -1 : 1),
  );
  if (lead === undefined) return undefined;
  const codes = new Set([...lead.consequences, ...rest.flatMap(({ code, consequences }) => [code, ...consequences])]);
  codes.delete(lead.code);
  return {
    ...lead,
    pods: [...new Set(cases.flatMap(({ pods }) => pods))].sort((one, other) => (one.key < other.key ? -1 : 1)),
    consequences: [...codes].sort((one, other) => rankOf(one) - rankOf(other)),
  };
}
