// Asks doctor's checks about a drain's volumes, on the objects that the drain watches anyway.

import { mayBeSameDisk } from "../../../core/volumes/identity.ts";
import { findingOf } from "../../../snapshot/checks/diagnosis.ts";
import { examine } from "../../../snapshot/checks/examine.ts";
import { DiskLookup } from "../../../snapshot/checks/lookup.ts";
import type { ReportedFinding } from "../../../snapshot/checks/report.ts";
import type { Cloud } from "../../../snapshot/clouds.ts";
import { Collector } from "../../../snapshot/collector.ts";
import type { Scope, SnapshotResource } from "../../../snapshot/sink.ts";
import { Snapshot } from "../../../snapshot/snapshot.ts";
import type { DrainContext } from "../context.ts";
import type { TrackedVolume } from "../state.ts";

const CLUSTER_WIDE = ["nodes", "csinodes", "csidrivers", "persistentvolumes", "volumeattachments"] as const;

function byKey<Facts extends { readonly key: string }>(all: readonly Facts[]): Map<string, Facts> {
  return new Map(all.map((facts) => [facts.key, facts]));
}

function snapshotOf({ cache, client, address }: DrainContext): Snapshot {
  const followed = [...cache.namespaces.values()];
  const objects: Partial<Collector> = {
    nodes: byKey(cache.nodes.all()),
    csiNodes: byKey(cache.csiNodes.all()),
    csiDrivers: byKey(cache.csiDrivers.all()),
    pvs: byKey(cache.pvs.all()),
    attachments: byKey(cache.attachments.all()),
    claims: byKey(followed.flatMap(({ claims }) => claims.all())),
    pods: byKey(followed.flatMap(({ pods }) => pods.all()).flatMap(({ storage }) => storage ?? [])),
  };
  const namespaces = new Set(cache.namespaces.keys());
  const known = new Map<SnapshotResource, Scope>(CLUSTER_WIDE.map((resource) => [resource, "all"]));
  known.set("pods", namespaces).set("persistentvolumeclaims", namespaces);
  const nowMs = client.time.nowMs();
  const readSummary = { known, unread: new Map(), listings: new Map(), newestMs: nowMs, warnings: [] };
  return new Snapshot(Object.assign(new Collector(), objects), readSummary, nowMs, address);
}

/** The finding of each volume that has one. `lasting` leaves out states that may be only a change in progress. */
export function findingsFor(
  context: DrainContext,
  volumes: readonly TrackedVolume[],
  clouds: readonly Cloud[],
  which: "all" | "lasting",
): ReadonlyMap<TrackedVolume, ReportedFinding> {
  const findings = new Map<TrackedVolume, ReportedFinding>();
  if (volumes.length === 0) return findings;
  const snapshot = snapshotOf(context);
  const { problems, young } = examine(new DiskLookup(snapshot, clouds), undefined);
  const dated = which === "all" ? [...problems, ...young] : problems.filter(({ verdict }) => verdict === "lasting");
  // Neither keeps a volume from moving.
  const wanted = dated.filter(({ code }) => code !== "stuck-resize" && code !== "stuck-deletion");
  for (const one of volumes) {
    const its = wanted.filter(({ volume }) => volume && mayBeSameDisk(volume, one.volume));
    // A volume that several nodes share is judged on each of them separately.
    const found = its.find(({ nodeName }) => nodeName === context.nodeName) ?? (one.isSingleNode ? its[0] : undefined);
    if (found) findings.set(one, findingOf(found, snapshot, findings.size + 1));
  }
  return findings;
}
