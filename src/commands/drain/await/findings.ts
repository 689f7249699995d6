import { mayBeSameDisk } from "../../../core/volumes/identity.ts";
import { findingOf } from "../../../snapshot/checks/diagnosis.ts";
import { examine } from "../../../snapshot/checks/examine.ts";
import type { ReportedFinding } from "../../../snapshot/checks/report.ts";
import { Surveyor } from "../../../snapshot/checks/survey.ts";
import type { Cloud } from "../../../snapshot/clouds.ts";
import { Collector } from "../../../snapshot/collector.ts";
import type { IntakeResource, Scope } from "../../../snapshot/intake.ts";
import { Snapshot } from "../../../snapshot/snapshot.ts";
import type { Context } from "../context.ts";
import type { Departure } from "./records.ts";

const CLUSTER_WIDE = ["nodes", "csinodes", "csidrivers", "persistentvolumes", "volumeattachments"] as const;

function snapshotOf({ view, client }: Context): Snapshot {
  const objects = new Collector();
  const copy = <Facts extends { readonly key: string }>(to: Map<string, Facts>, all: readonly Facts[]): void => {
    for (const facts of all) to.set(facts.key, facts);
  };
  copy(objects.nodes, view.nodes.all());
  copy(objects.csiNodes, view.csiNodes.all());
  copy(objects.csiDrivers, view.csiDrivers.all());
  copy(objects.pvs, view.pvs.all());
  copy(objects.attachments, view.attachments.all());
  for (const { pods, claims } of view.namespaces.values()) {
    copy(objects.claims, claims.all());
    copy(
      objects.pods,
      pods.all().flatMap(({ storage }) => storage ?? []),
    );
  }
  const namespaces = new Set(view.namespaces.keys());
  const known = new Map<IntakeResource, Scope>(CLUSTER_WIDE.map((resource) => [resource, "all"]));
  known.set("pods", namespaces).set("persistentvolumeclaims", namespaces);
  const nowMs = client.time.nowMs();
  return new Snapshot(objects, { known, unread: new Map(), listings: new Map(), newestMs: nowMs, warnings: [] }, nowMs);
}

/** What doctor makes of each volume. It leaves out those that have not shown their trouble for long, unless asked. */
export function findingsFor(
  context: Context,
  departures: readonly Departure[],
  clouds: readonly Cloud[],
  however: "young" | "lasting",
): ReadonlyMap<Departure, ReportedFinding> {
  const findings = new Map<Departure, ReportedFinding>();
  if (departures.length === 0) return findings;
  const snapshot = snapshotOf(context);
  const { cases, young } = examine(new Surveyor(snapshot, clouds), undefined);
  const wanted = however === "young" ? [...cases, ...young] : cases.filter(({ verdict }) => verdict === "lasting");
  for (const departure of departures) {
    const its = wanted.filter(({ volume }) => volume && mayBeSameDisk(volume, departure.volume));
    // Each node of a shared volume has its own trouble.
    const found =
      its.find(({ nodeName }) => nodeName === context.nodeName) ?? (departure.isSingleNode ? its[0] : undefined);
    if (found) findings.set(departure, findingOf(found, snapshot, findings.size + 1));
  }
  return findings;
}
