// Which disks a guard holds: those that Kubernetes' own controller may soon take, and that ours would not.

import { isWanted } from "../attachment/holding.ts";
import type { Placement } from "../attachment/placement.ts";
import { hasHoldLabels, refusesDetach } from "../facts/hold.ts";
import type { Ground } from "./ground.ts";
import { groundFor } from "./grounds.ts";
import { isKubeletAlive } from "./heartbeat.ts";
import { holdersNode } from "./machine.ts";
import { isMounted } from "./mounts.ts";
import { isVouchedFor } from "./operators-word.ts";
import { readsSuccessor } from "./power.ts";
import { cloudCovers, READINGS_APART_MS } from "./readings.ts";

/** Most unmounts are over by then, and those need no hold. */
const UNMOUNT_MS = 3_000;

/** A hold has to be in place before the pods go, so they are left out of the question. */
export function groundToUnhold(placement: Placement): Ground | undefined {
  return groundFor({ ...placement, pods: [] }, "controller");
}

/** Detaching one spelling of a disk detaches all, so each is held while any has to be. */
export function needsHold(placement: Placement): boolean {
  return [placement, ...placement.aliases].some(
    (one) => one.attachment !== undefined && isAtRisk(one) && canSeeHoldEnd(one) && groundToUnhold(one) === undefined,
  );
}

/** A pod has it on a Ready node, and Kubernetes' own controller agrees. */
export function isInService(placement: Placement): boolean {
  return isWanted(placement) && placement.reported && holdersNode(placement)?.ready === true;
}

function isAtRisk(placement: Placement): boolean {
  const { attachment, nowMs } = placement;
  if (!holdersNode(placement)?.ready) return true;
  // After a refused detach, that controller no longer keeps other nodes out by itself.
  if (attachment && hasHoldLabels(attachment.labels) && !isInService(placement)) return true;
  return nowMs >= (mountAtRiskFrom(placement) ?? Number.POSITIVE_INFINITY);
}

/** Kubernetes detaches the moment that a restarted kubelet forgets a mount, so the hold cannot wait for that. */
export function mountAtRiskFrom(placement: Placement): number | undefined {
  const { state, nowMs } = placement;
  if (!isMounted(placement)) return undefined;
  if (!isListedInUse(placement)) return nowMs;
  return isWanted(placement) ? undefined : (state.waitReason?.sinceMs ?? nowMs) + UNMOUNT_MS;
}

function isListedInUse({ nodeView, volume }: Placement): boolean {
  return nodeView.node?.listedInUse.has(volume.uniqueName) === true;
}

/** With no way to learn that the machine has died, a hold would turn every lost node into an outage. */
function canSeeHoldEnd(placement: Placement): boolean {
  if (placement.machineKey !== undefined) return !readsSuccessor(placement) && !staysMissing(placement);
  if (!holdRestsOnLease(placement)) return false;
  const { node, renewedMs } = placement.nodeView;
  // Kubernetes itself leaves a Ready node what it lists, so such a hold may outlast a kubelet's restart.
  if (node?.ready) return isKubeletAlive(placement) || isListedInUse(placement);
  return renewedMs !== undefined && isKubeletAlive(placement);
}

/** An agent's report outlives its machine, so with no provider it counts only while the kubelet's Lease is renewed. */
export function holdRestsOnLease(placement: Placement): boolean {
  const { policy, machineKey, nodeView } = placement;
  if (policy.mode !== "guard" || machineKey !== undefined || !nodeView.node) return false;
  return mountAtRiskFrom(placement) !== undefined;
}

/** Whether the admission policy refuses Kubernetes' own controller this detach. */
export function isHeld({ attachment, nodeView: { node } }: Pick<Placement, "attachment" | "nodeView">): boolean {
  if (!attachment || attachment.deletedMs !== undefined || attachment.ignored) return false;
  const yieldsToTaint = isVouchedFor(node) && node?.holdSlot === attachment.labels.hold;
  return refusesDetach(attachment.labels) && !yieldsToTaint;
}

/** The cloud has twice missed the machine. For another driver's disk that never becomes a ground, so no hold could end. */
function staysMissing(placement: Placement): boolean {
  const { power, provider } = placement;
  if (!provider?.coverage.hasFullKeys || cloudCovers(placement) || power?.missingSinceMs === undefined) return false;
  return power.atMs - power.missingSinceMs >= READINGS_APART_MS;
}
