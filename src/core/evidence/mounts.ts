// What the word of a node's agent counts for.

import type { Placement } from "../attachment/placement.ts";
import type { MountReport, MountTrouble } from "../facts/mount-report.ts";
import type { NodeFacts } from "../facts/objects.ts";
import type { NodeView, PlacementFacts } from "../facts/placement-facts.ts";
import { isSerialOf } from "../volumes/serials.ts";
import { relationOf } from "./machine.ts";

/** A dead agent's report does not change, so only a recent one can vouch that a disk is not in use. */
const IDLE_VALID_MS = 60_000;

/** A Node that registers again has no report at first, though its machine may still have every mount. */
export function mountReportOf({ node, finalState }: Readonly<NodeView>): MountReport | undefined {
  if (node?.mounts) return node.mounts;
  return node === undefined || node.bootId === finalState?.bootId ? finalState?.mounts : undefined;
}

/** The Node is another machine's, or its kubelet has not yet reported this boot. An agent then changes nothing. */
export function hasOtherBoot(node: NodeFacts, bootId: string): boolean {
  return node.bootId !== "" && node.bootId !== bootId;
}

export function isReportedMounted(nodeView: Readonly<NodeView>, uniqueName: string): boolean {
  return mountReportOf(nodeView)?.mounted.includes(uniqueName) === true;
}

/** It stands until the agent retracts it or the machine reboots, whatever the kubelet says. */
export function isMounted(placement: PlacementFacts): boolean {
  return isReportedMounted(placement.nodeView, placement.volume.uniqueName) && relationOf(placement) !== "replaced";
}

/** A kubelet also lists a volume that a pod waits for, so its list shows a mount only if no such pod explains it. */
export function showsMount(placement: PlacementFacts): boolean {
  const { inUse, pods } = placement;
  return isMounted(placement) || (inUse && (pods.length === 0 || pods.some((pod) => pod.started)));
}

/** By an agent that still renews its report. Only `isMountedNowhere` is recent enough to act on. */
export function isReportedIdle({ nodeView: { node }, volume, nowMs }: Placement): boolean {
  const report = node?.mounts;
  return report !== undefined && !isOverdue(report, nowMs) && report.idle.some((serial) => isSerialOf(volume, serial));
}

export function isMountedNowhere(placement: Placement): boolean {
  const atMs = placement.nodeView.node?.mounts?.atMs ?? 0;
  return Math.abs(placement.nowMs - atMs) <= IDLE_VALID_MS && isReportedIdle(placement);
}

export function troubleWith({ nodeView, volume }: PlacementFacts): MountTrouble | undefined {
  return mountReportOf(nodeView)?.troubles.find((trouble) => trouble.volume === volume.uniqueName);
}

export function isOverdue({ untilMs }: MountReport, nowMs: number): boolean {
  return untilMs !== undefined && untilMs < nowMs;
}

/** Only the report keeps the volume, and a living agent would by now have retracted it or said why not. */
export function isKeptByOldReport(placement: Placement): boolean {
  const report = mountReportOf(placement.nodeView);
  if (!report || !isMounted(placement) || placement.nodeView.node?.listedInUse.has(placement.volume.uniqueName))
    return false;
  return troubleWith(placement) === undefined || isOverdue(report, placement.nowMs);
}
