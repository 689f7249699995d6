import { type Fields, fields, isFields, items, text } from "../../core/facts/fields.ts";
import { diagnosisOf } from "../../snapshot/checks/diagnosis.ts";
import { examine } from "../../snapshot/checks/examine.ts";
import { DiskLookup } from "../../snapshot/checks/lookup.ts";
import type { DiagnoseOptions, Report } from "../../snapshot/checks/report.ts";
import { Collector } from "../../snapshot/collector.ts";
import { Contents, Coverage } from "../../snapshot/coverage.ts";
import { Gate } from "../../snapshot/objects/gate.ts";
import { inCoreSpelling, isMisspelt, resourceOfKind, resourceOfShape } from "../../snapshot/objects/kinds.ts";
import { isSound, namespaceOf } from "../../snapshot/objects/soundness.ts";
import { SNAPSHOT_RESOURCES, Warnings } from "../../snapshot/sink.ts";
import { Snapshot } from "../../snapshot/snapshot.ts";

function* flatten(objects: Iterable<unknown>): Iterable<Fields> {
  for (const object of objects) {
    if (!isFields(object)) continue;
    if (Array.isArray(object.items)) yield* items(object.items).filter(isFields);
    else yield object;
  }
}

function snapshotOf(objects: Iterable<unknown>, { now, complete }: DiagnoseOptions): Snapshot {
  const collector = new Collector();
  const gate = new Gate(collector);
  const contents = new Contents();
  const coverage = new Coverage();
  for (const given of flatten(objects)) {
    const kind = text(given.kind);
    const resource = kind === "" ? resourceOfShape(given) : resourceOfKind(kind, text(given.apiVersion));
    // Client libraries give times as Date objects.
    const isTyped = fields(given.metadata).creationTimestamp instanceof Date;
    const object = isTyped ? JSON.parse(JSON.stringify(given)) : given;
    if (resource && isSound(resource, object)) {
      contents.add(resource, namespaceOf(object));
      gate.object(resource, inCoreSpelling(object));
    } else if (resource) coverage.lose(resource, namespaceOf(object));
    else if (isMisspelt(given)) for (const any of SNAPSHOT_RESOURCES) coverage.lose(any, undefined);
  }
  coverage.list(contents);
  if (complete) for (const resource of SNAPSHOT_RESOURCES) coverage.declare(resource, "all");
  const { known } = coverage.conclude(new Warnings());
  const readSummary = { known, unread: new Map(), listings: new Map(), newestMs: gate.newestMs, warnings: [] };
  return new Snapshot(collector, readSummary, now?.getTime() ?? gate.newestMs ?? 0);
}

export function diagnoseObjects(objects: Iterable<unknown>, options: DiagnoseOptions): Report {
  if (typeof objects !== "object" || objects === null || !(Symbol.iterator in objects)) {
    throw new TypeError("diagnose takes an array of Kubernetes objects or lists; put a single one in an array");
  }
  if (options.now !== undefined && !(options.now instanceof Date && Number.isFinite(options.now.getTime()))) {
    throw new TypeError("the option now must be a valid Date");
  }
  return diagnosisOf(examine(new DiskLookup(snapshotOf(objects, options), []), options.namespace || undefined)).report;
}
