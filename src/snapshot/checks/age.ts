// A single look cannot show how long a state has lasted, but timestamps bound it from both sides.

import type { Placement } from "../../core/attachment/placement.ts";
import { isMachineOff } from "../../core/evidence/power.ts";
import { timeMs } from "../../core/facts/fields.ts";
import type { PodFacts } from "../../core/facts/objects.ts";
import { isWaiting, needsItsVolumes } from "../../core/facts/wants.ts";
import { CATALOGUE } from "../../core/findings/catalogue.ts";
import { seenAttachment } from "../../core/findings/evidence.ts";
import type { Problem } from "../../core/findings/problems.ts";
import { namespaceOf } from "../../core/findings/text.ts";
import { earliest, latest } from "../details.ts";
import type { Snapshot } from "../snapshot.ts";

/** A state that is younger is no finding yet. An entry of the catalogue may allow longer. */
const LEAST_QUIET_MS = 30_000;
/** As long as Kubernetes itself waits for an attach or a detach that reports no error. */
const OPERATION_MS = 120_000;

export interface Age {
  /** `undated` may have begun a moment ago, or long before. */
  readonly verdict: "young" | "lasting" | "undated";
  readonly sinceMs: number | undefined;
}

interface Bounds {
  /** The state cannot be older than any of these. */
  readonly notBefore: readonly (number | undefined)[];
  /** It has held since the first of these that is known. */
  readonly since: readonly (number | undefined)[];
  /** The pod has waited that long, but the last step of a slow change would look the same for a moment. */
  readonly mayBeFleeting?: boolean;
}

export function ageOf(found: Problem, snapshot: Snapshot): Age {
  if (found.fromAgent) return { verdict: "lasting", sinceMs: found.fromAgent.sinceMs };
  if (found.cause) {
    const { sinceMs, normalMs } = found;
    if (sinceMs === undefined) return { verdict: normalMs > 0 ? "undated" : "lasting", sinceMs };
    return { verdict: snapshot.nowMs - sinceMs < normalMs ? "young" : "lasting", sinceMs };
  }
  if (found.code === "node-down" && found.placement && isMachineOff(found.placement)) {
    // That is no normal operation. But while the Node is Ready, the old Lease may only be that of a slow clock.
    const { node } = found.placement.nodeView;
    if (node?.ready) return { verdict: "undated", sinceMs: snapshot.leaseRenewedMs(found.nodeName) };
    return { verdict: "lasting", sinceMs: timeMs(node?.readyChangedAt) };
  }
  const isSilentOperation = /^stuck-(attach|detach)$/.test(found.code) && found.error === undefined;
  const leastMs = CATALOGUE[found.code].doctorAllowsMs ?? (isSilentOperation ? OPERATION_MS : LEAST_QUIET_MS);
  const quietMs = Math.max(found.normalMs, leastMs);
  const bounds = boundsOf(found, snapshot);
  const notBeforeMs = latest(bounds.notBefore.map((ms) => ms || undefined));
  const firstMs = bounds.since.find((ms) => ms);
  const sinceMs = firstMs && latest([firstMs, notBeforeMs]);
  const isRecent = (ms: number | undefined): boolean => ms !== undefined && snapshot.nowMs - ms < quietMs;
  if (isRecent(notBeforeMs)) return { verdict: "young", sinceMs };
  const isUndated = sinceMs === undefined || isRecent(sinceMs) || bounds.mayBeFleeting;
  return { verdict: isUndated ? "undated" : "lasting", sinceMs };
}

function waitingSince(pods: readonly PodFacts[], snapshot: Snapshot): number | undefined {
  return earliest(pods.filter(isWaiting).map((pod) => snapshot.pod(pod).scheduledMs));
}

function boundsOf(found: Problem, snapshot: Snapshot): Bounds {
  const { placement, code, nodeName } = found;
  const waited = waitingSince(found.pods, snapshot);
  if (!placement) return { notBefore: [waited], since: [waited] };
  const attachment = seenAttachment(placement);
  const created = attachment?.createdMs;
  const deleted = attachment?.deletedMs;
  const node = snapshot.objects.nodes.get(nodeName);
  const readyChanged = timeMs(node?.readyChangedAt);
  switch (code) {
    case "node-gone": {
      const removals = snapshot.events.get(nodeName).filter(({ reason }) => /^(Removing|Deleting)Node$/.test(reason));
      const removed = latest(removals.map(({ lastMs }) => lastMs));
      return { notBefore: [created, removed, snapshot.leaseRenewedMs(nodeName)], since: [removed, waited, deleted] };
    }
    case "node-replaced": {
      const registered = node && node.createdMs > (created ?? 0) ? node.createdMs : undefined;
      return { notBefore: [created, registered], since: [registered, waited] };
    }
    case "node-down":
      return { notBefore: [readyChanged], since: [readyChanged, waited] };
    case "node-alive":
    case "forgotten-mount":
    case "agent-down":
    case "stuck-unmount":
    case "dangling-attachment": {
      const ended = lastUserEnded(found, snapshot);
      const mayBeFleeting =
        ended === undefined && (code !== "stuck-unmount" || !snapshot.readSummary.known.has("events"));
      return { notBefore: [created, ended, waited, lastStop(found, snapshot)], since: [ended, waited], mayBeFleeting };
    }
    case "multi-attach": {
      const isHandover = placement.pods.every((pod) => pod.deleting);
      const deadline = isHandover ? latest(placement.pods.map((pod) => snapshot.pod(pod).deadlineMs)) : undefined;
      const second = latest([placement, ...placement.contenders].map((one) => wantedSince(one, snapshot)));
      return { notBefore: [waited ?? second, deadline], since: [waited, second] };
    }
    case "orphaned-attachment": {
      const { orphan } = found;
      if (!orphan) return { notBefore: [created], since: [created] };
      // A listing lags behind a move, so a pod that has only just arrived proves nothing.
      const arrived = latest([...placement.contenders].map((contender) => seenAttachment(contender)?.createdMs));
      return {
        notBefore: [orphan.sinceMs, waited ?? arrived, lastUserEnded(found, snapshot)],
        since: [waited],
        mayBeFleeting: true,
      };
    }
    case "driver-missing":
      return {
        notBefore: [node?.createdMs, waited, deleted, placement.pods.length === 0 ? lastUserEnded(found, snapshot) : 0],
        since: [waited],
      };
    case "volume-gone":
      return { notBefore: [created, deleted], since: [deleted, waited] };
    case "phantom-attachment":
    case "unreported-attachment":
    case "stale-node-status":
      return { notBefore: [created, wantedSince(placement, snapshot)], since: [waited], mayBeFleeting: true };
    case "migration-mismatch":
    case "duplicate-handle":
    case "disk-gone":
      return { notBefore: [created, deleted, wantedSince(placement, snapshot)], since: [deleted, waited] };
    default: {
      const began = deleted ?? created ?? wantedSince(placement, snapshot);
      return { notBefore: [began], since: [began], mayBeFleeting: !attachment };
    }
  }
}

function wantedSince({ pods }: Placement, snapshot: Snapshot): number | undefined {
  return earliest(pods.map((pod) => snapshot.pod(pod).scheduledMs));
}

/** When the last pod that had the volume on this node ended, if that pod still exists. */
function lastUserEnded({ claim, nodeName }: Problem, snapshot: Snapshot): number | undefined {
  const users = snapshot.claimUsers.get(claim).filter((pod) => pod.nodeName === nodeName && !needsItsVolumes(pod));
  return latest(users.map(({ endedMs }) => endedMs));
}

/** A pod that has vanished leaves only the event of its stopping, which does not name its volumes. */
function lastStop({ claim, nodeName }: Problem, { stops, objects }: Snapshot): number | undefined {
  const mayHaveUsedIt = ({ about, aboutUid }: { about: string; aboutUid: string }): boolean =>
    namespaceOf(about) === namespaceOf(claim) &&
    objects.pods.get(about)?.uid !== aboutUid &&
    !objects.podsWithoutVolumes.has(about);
  return latest(
    stops
      .get(nodeName)
      .filter(mayHaveUsedIt)
      .map(({ lastMs }) => lastMs),
  );
}
