// The parsers of a diagnosis, which keep more than the controller's: when things happened, and where a volume may go.

import { parseAnyPod, parseCsiNode, parseNode, parsePod } from "../adapters/kube/parse.ts";
import { type Fields, fields, integer, items, text, timeMs } from "../core/facts/fields.ts";
import { type Ending, type PvDetails, readEnding, readStartup, type Startup } from "../core/facts/lifecycle.ts";
import type { CsiNodeFacts, NodeFacts, ObjectFacts, PodFacts, PvFacts } from "../core/facts/objects.ts";
import { type CsiNodeTopology, csiNodeTopology, type NodeTopology, nodeTopology } from "../core/facts/topology.ts";

export interface DetailedPod extends PodFacts {
  /** When it got its node, or was last found unschedulable. */
  readonly scheduledMs: number | undefined;
  /** The end of its grace period. */
  readonly deadlineMs: number | undefined;
  /** When its last container ended, or failing that, when its deletion was asked for. */
  readonly endedMs: number | undefined;
  readonly startup: Startup | undefined;
  readonly ending: Ending | undefined;
  /** The scheduler's message, while no node fits. */
  readonly unschedulable: string | undefined;
  readonly deployment: string | undefined;
}

export type DetailedPv = PvFacts & PvDetails;
export type DetailedNode = NodeFacts & NodeTopology;
export type DetailedCsiNode = CsiNodeFacts & CsiNodeTopology & { readonly migratedPlugins: readonly string[] };

export const MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins";

export function latest(times: readonly (number | undefined)[]): number | undefined {
  return times.reduce((one, other) => (one === undefined || (other ?? one) > one ? other : one), undefined);
}

export function earliest(times: readonly (number | undefined)[]): number | undefined {
  return times.reduce((one, other) => (one === undefined || (other ?? one) < one ? other : one), undefined);
}

/** A pod with nothing to attach counts too, for as long as it is starting or ending. */
export function parseDetailedPod(object: Fields, id: ObjectFacts): DetailedPod | undefined {
  const startup = readStartup(object);
  const ending = readEnding(object);
  const facts = startup || ending ? parseAnyPod(object, id) : parsePod(object, id);
  if (!facts) return undefined;
  const metadata = fields(object.metadata);
  const status = fields(object.status);
  const scheduled = items(status.conditions)
    .map(fields)
    .find(({ type }) => type === "PodScheduled");
  const deadlineMs = timeMs(metadata.deletionTimestamp);
  const finished = items(status.containerStatuses).map((container) =>
    timeMs(fields(fields(fields(container).state).terminated).finishedAt),
  );
  const askedMs = deadlineMs && deadlineMs - (integer(metadata.deletionGracePeriodSeconds) ?? 0) * 1_000;
  const replicaSet = items(metadata.ownerReferences)
    .map(fields)
    .find(({ kind }) => kind === "ReplicaSet");
  return Object.assign(facts, {
    scheduledMs: timeMs(scheduled?.lastTransitionTime) ?? timeMs(metadata.creationTimestamp),
    deadlineMs,
    endedMs: latest([...finished, askedMs]),
    startup,
    ending,
    unschedulable: startup?.unschedulable,
    // A Deployment names each ReplicaSet after itself and a hash.
    deployment: /^(.+)-[a-z0-9]{4,10}$/.exec(text(replicaSet?.name))?.[1],
  });
}

export function parseDetailedNode(object: Fields, id: ObjectFacts): DetailedNode {
  return Object.assign(parseNode(object, id), nodeTopology(object));
}

export function parseDetailedCsiNode(object: Fields, id: ObjectFacts): DetailedCsiNode {
  const plugins = text(fields(fields(object.metadata).annotations)[MIGRATED_PLUGINS]);
  const migratedPlugins = plugins.split(",").filter((plugin) => plugin !== "");
  return Object.assign(parseCsiNode(object, id), csiNodeTopology(object), { migratedPlugins });
}
