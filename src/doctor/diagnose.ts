import { type Fields, fields, isFields, items, text } from "../core/fields.ts";
import { Contents, Coverage } from "../dump/coverage.ts";
import { INTAKE_RESOURCES } from "../dump/intake.ts";
import { Gate } from "../dump/objects/gate.ts";
import { inCoreSpelling, isMisspelt, resourceOfKind, resourceOfShape } from "../dump/objects/kinds.ts";
import { isSound, namespaceOf } from "../dump/objects/soundness.ts";
import { Warnings } from "../dump/warnings.ts";
import { examine } from "./checks/examine.ts";
import { Surveyor } from "./checks/survey.ts";
import { diagnosisOf } from "./diagnosis.ts";
import type { DiagnoseOptions, Report } from "./report.ts";
import { Collector } from "./snapshot/collector.ts";
import { Snapshot } from "./snapshot/snapshot.ts";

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
    else if (isMisspelt(given)) for (const any of INTAKE_RESOURCES) coverage.lose(any, undefined);
  }
  coverage.list(contents);
  if (complete) for (const resource of INTAKE_RESOURCES) coverage.declare(resource, "all");
  const { known } = coverage.conclude(new Warnings());
  const intake = { known, unread: new Map(), listings: new Map(), newestMs: gate.newestMs, warnings: [] };
  return new Snapshot(collector, intake, now?.getTime() ?? gate.newestMs ?? 0);
}

export function diagnoseObjects(objects: Iterable<unknown>, options: DiagnoseOptions): Report {
  if (typeof objects !== "object" || objects === null || !(Symbol.iterator in objects)) {
    throw new TypeError("diagnose takes an array of Kubernetes objects or lists; put a single one in an array");
  }
  if (options.now !== undefined && !(options.now instanceof Date && Number.isFinite(options.now.getTime()))) {
    throw new TypeError("the option now must be a valid Date");
  }
  const namespace = options.namespace || undefined;
  return diagnosisOf(examine(new Surveyor(snapshotOf(objects, options), []), namespace), namespace).report;
}
