// What a path says in the folders of `kubectl cluster-info dump` and of troubleshoot.sh's support bundles.
import type { SnapshotResource } from "../../sink.ts";

export interface Place {
  readonly resource?: SnapshotResource | undefined;
  readonly namespace?: string | undefined;
}

const BUNDLE_NAMES: ReadonlyMap<string, SnapshotResource> = new Map([
  ["nodes", "nodes"],
  ["pvs", "persistentvolumes"],
  ["volumeattachments", "volumeattachments"],
  ["pods", "pods"],
  ["pvcs", "persistentvolumeclaims"],
  ["events", "events"],
  ["leases", "leases"],
]);

/** A program's log can quote objects, long after they have changed. */
export function isLog(path: string): boolean {
  return /[/\\]logs\.txt$|cluster-resources[/\\]pods[/\\]logs[/\\]/.test(path);
}

/** Older bundles hold bare arrays, so only the path tells what an empty one would have listed. */
export function placeInBundle(path: string): Place {
  const [, name = "", namespace] = /(?:^|[/\\])cluster-resources[/\\](\w+)(?:[/\\]([^/\\]+))?\.json$/.exec(path) ?? [];
  const resource = BUNDLE_NAMES.get(name);
  return resource ? { resource, namespace } : {};
}

/** The namespace that a file would stand for, if it were part of a cluster-info dump. */
export function clusterInfoNamespace(path: string): string | undefined {
  return /([^/\\]+)[/\\](?:pods|events)\.(?:json|yaml)$/.exec(path)?.[1];
}
