import type { Provider } from "../../../src/controller/ports/storage.ts";
import type { Fields } from "../../../src/core/facts/fields.ts";
import type { Address } from "../../../src/core/findings/address.ts";
import { type Diagnosis, diagnosisOf } from "../../../src/snapshot/checks/diagnosis.ts";
import type { Examination } from "../../../src/snapshot/checks/examine.ts";
import type { Report } from "../../../src/snapshot/checks/report.ts";
import { readDumps } from "../../../src/snapshot/files/read-dumps.ts";
import { look } from "../../../src/snapshot/look.ts";
import {
  type CloudListing,
  type Scope,
  SNAPSHOT_RESOURCES,
  type SnapshotResource,
} from "../../../src/snapshot/sink.ts";
import { START_MS, type TestObject, withBasics } from "../objects.ts";

export interface Setting {
  /** Kinds that are left out and unknown. */
  readonly without?: readonly SnapshotResource[];
  /** The only namespaces whose pods and claims are known. */
  readonly namespaces?: readonly string[];
  readonly namespace?: string;
  /** Records by ID. */
  readonly listings?: Partial<Record<CloudListing, Readonly<Record<string, Fields>>>>;
  readonly provider?: Provider;
  readonly address?: Address;
}

export function examined(objects: readonly TestObject[], setting: Setting = {}): Promise<Examination> {
  const { without = [], namespaces, namespace, listings = {}, provider, address } = setting;
  const scopeOf = (resource: SnapshotResource): Scope =>
    namespaces && (resource === "pods" || resource === "persistentvolumeclaims") ? new Set(namespaces) : "all";
  const read = SNAPSHOT_RESOURCES.filter((resource) => !without.includes(resource));
  const listed = Object.keys(listings) as CloudListing[];
  return look({
    namespace,
    provider,
    address,
    nowMs: START_MS,
    async read(sink) {
      for (const resource of read) {
        for (const object of withBasics(objects)) if (object.resource === resource) sink.object(resource, object.body);
      }
      for (const listing of listed) {
        for (const [id, record] of Object.entries(listings[listing] ?? {})) sink.cloudRecord(listing, record, id);
      }
      return {
        known: new Map(read.map((resource) => [resource, scopeOf(resource)])),
        unread: new Map(),
        listings: new Map(listed.map((listing) => [listing, { complete: true }])),
        newestMs: undefined,
        warnings: [],
      };
    },
  });
}

export async function diagnosed(objects: readonly TestObject[], setting: Setting = {}): Promise<Diagnosis> {
  return diagnosisOf(await examined(objects, setting));
}

export async function diagnosedFile(path: string): Promise<Report> {
  const source = { namespace: undefined, provider: undefined, nowMs: START_MS };
  return diagnosisOf(await look({ ...source, read: (sink) => readDumps([path], sink) })).report;
}
