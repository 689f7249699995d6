import { podsKeptWaiting } from "../attachment/holding.ts";
import type { Placement } from "../attachment/placement.ts";
import type { PodFacts } from "../facts/objects.ts";
import type { VolumeFacts } from "../facts/placement-facts.ts";
import type { Cause } from "./cause.ts";
import { causeOf } from "./causes.ts";
import { abandonedAttach, lostDisk } from "./explanations.ts";
import type { Finding, FindingCode } from "./finding.ts";

/** Something that is not as it should be. It becomes a finding if it outlasts a normal operation. */
export interface Concern {
  readonly key: string;
  readonly code: FindingCode;
  readonly quietMs: number;
  /** When it began, where an object shows that. */
  readonly sinceMs: number | undefined;
  readonly pods: readonly PodFacts[];
  /** As `namespace/name`, or empty. */
  readonly claim: string;
  /** Most concerns pass in milliseconds, so their text is written only when asked for. */
  finding(): Finding;
}

export function concernsOf(placements: readonly Placement[], { pvs }: VolumeFacts): readonly Concern[] {
  const concerns: Concern[] = [];
  for (const placement of placements) {
    const { key, volume, nodeName, history, attachment } = placement;
    const claim = placement.source?.pv?.claimKey ?? attachment?.record.claim ?? pvs[0]?.pv.claimKey ?? "";
    const subject = { volume: volume.uniqueName, node: nodeName, claim };
    const cause = causeOf(placement);
    if (cause) {
      const pods = [
        ...(placement.reported && placement.nodeView.node?.ready ? [] : placement.pods),
        ...podsKeptWaiting(placement),
      ];
      const sinceMs = attachment?.record.waiting?.sinceMs ?? attachment?.deletedMs;
      concerns.push(concern(key, subject, cause, pods, sinceMs));
    }
    const stranded = placement.pods.filter((pod) => history.podsToRestart.includes(pod.uid));
    if (stranded.length > 0) concerns.push(concern(`${key} phantom`, subject, lostDisk(nodeName), stranded));
    if (history.hasAbandonedAttach)
      concerns.push(concern(`${key} abandoned`, subject, abandonedAttach(nodeName, undefined), []));
  }
  for (const { pv } of pvs) {
    for (const node of pv.abandonedOn) {
      const subject = { volume: pv.spec?.id.uniqueName ?? pv.key, node, claim: pv.claimKey };
      concerns.push(concern(`${pv.key} ${node} abandoned`, subject, abandonedAttach(node, pv), []));
    }
  }
  return concerns;
}

function concern(
  key: string,
  { claim, ...subject }: Pick<Finding, "volume" | "node"> & Pick<Concern, "claim">,
  { code, quietMs, explain }: Cause,
  pods: readonly PodFacts[],
  sinceMs?: number,
): Concern {
  const finding = (): Finding => {
    const { summary, evidence, remedy } = explain();
    const severity = pods.length > 0 ? "critical" : "warning";
    return { code, severity, summary, ...subject, pods: [...new Set(pods.map((pod) => pod.key))], evidence, remedy };
  };
  return { key, code, quietMs, sinceMs, pods, claim, finding };
}
