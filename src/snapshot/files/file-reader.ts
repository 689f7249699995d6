// Sorts the documents of one file into objects, cloud records and what they say about the dump's coverage.
import { type Fields, fields, isFields, items, text } from "../../core/facts/fields.ts";
import { Contents, type Coverage, isListing } from "../coverage.ts";
import { hasNextPage, identifyRecord, listingOfList } from "../objects/cloud-records.ts";
import type { Gate } from "../objects/gate.ts";
import { inCoreSpelling, isMisspelt, resourceOfKind, resourceOfList, resourceOfShape } from "../objects/kinds.ts";
import { isSound, isSoundRecord, namespaceOf } from "../objects/soundness.ts";
import { newestInObject } from "../objects/times.ts";
import {
  CLOUD_LISTINGS,
  type CloudListing,
  SNAPSHOT_RESOURCES,
  type SnapshotResource,
  type Warnings,
} from "../sink.ts";
import { clusterInfoNamespace, type Place, placeInBundle } from "./input/layout.ts";
import { Leftovers } from "./leftovers.ts";
import { checkVersion, isOwnFormat, readHeader } from "./own-format.ts";
import { type Documents, LIST_KEYS } from "./split/documents.ts";

/** What all the files of one reading add to. */
export interface Reading {
  readonly gate: Gate;
  readonly coverage: Coverage;
  readonly warnings: Warnings;
  readonly unread: Map<SnapshotResource, string>;
  /** Those that the dumps say they were taken through. */
  readonly contexts: Set<string>;
}

interface OpenList {
  readonly key: string | undefined;
  readonly head: Fields;
  readonly contents: Contents;
  /** Items whose kind cannot be told yet. The list's own kind, which may come after them, decides. */
  readonly waiting: { readonly object: Fields; readonly line: number }[];
  /** The line of an item that was lost without showing its kind. */
  lostAt?: number;
}

type Kind = SnapshotResource | CloudListing;

const MAX_WAITING = 256;
/** Text that does not parse may have been of any kind. */
const ANY_KIND: readonly Kind[] = [...SNAPSHOT_RESOURCES, ...CLOUD_LISTINGS];
/** Tells damaged data from prose that passed for YAML. */
const DATA = /^[ {-]*"?(?:apiVersion|kind|selfLink)"?:/m;

export class FileReader implements Documents {
  readonly leftovers = new Leftovers();
  gaveObjects = false;
  hasCloudRecords = false;
  #hasOtherKinds = false;
  readonly #name: string;
  readonly #reading: Reading;
  readonly #place: Place;
  readonly #loose = new Contents();
  /** Innermost last, as when `jq --slurp` has put lists in an array. */
  readonly #lists: OpenList[] = [];

  constructor(name: string, reading: Reading) {
    this.#name = name;
    this.#reading = reading;
    this.#place = placeInBundle(name);
  }

  /** It holds well-formed Kubernetes or cloud documents, even if only an empty list or kinds that are not read. */
  get looksLikeDump(): boolean {
    return this.gaveObjects || this.#hasOtherKinds;
  }

  otherLine(line: string): void {
    if (this.gaveObjects && line.includes("\0")) this.#warn("part of it is in another encoding and was skipped");
    this.leftovers.line(line);
  }

  single(value: unknown, line: number): void {
    this.#take(value, line, undefined);
  }

  item(value: unknown, line: number): void {
    this.#take(value, line, this.#lists.at(-1));
  }

  beginList(key: string | undefined, head: Fields): void {
    if (isOwnFormat(head)) {
      this.gaveObjects = true;
      checkVersion(head);
    }
    this.#lists.push({ key, head, contents: new Contents(), waiting: [] });
  }

  broken(source: string, line: number): void {
    if (this.#lists.length > 0 || DATA.test(source)) this.#loseUnknown(line);
    else this.leftovers.line(source);
  }

  endList(envelope: Fields): void {
    const list = this.#lists.pop();
    if (list === undefined) return;
    this.#noteDocument(envelope);
    if (isOwnFormat(envelope)) this.#adoptHeader(envelope);
    this.#accountFor(list, envelope);
  }

  #accountFor(list: OpenList, envelope: Fields): void {
    const { coverage } = this.#reading;
    const { contents, waiting } = list;
    const resource = resourceOfList(envelope) ?? this.#place.resource;
    const listing = listingOfList(list.key, envelope);
    if (resource) for (const { object, line } of waiting) this.#takeObject(resource, object, line, contents);
    const lostAt = list.lostAt ?? (resource ? undefined : waiting[0]?.line);
    if (lostAt !== undefined)
      this.#lose(kindsIn(resource ?? listing, envelope, contents), this.#place.namespace, lostAt);
    if (isOwnFormat(envelope)) return;
    if (envelope.kind === "ReplicationControllerList") coverage.noteClusterInfo();
    if (resource) this.#endTypedList(resource, fields(envelope.metadata), contents);
    else coverage.list(contents);
    for (const kind of listing ? [listing] : contents.counts.keys()) {
      if (isListing(kind)) coverage.listing(kind, !hasNextPage(envelope));
    }
    if (resource || listing) this.gaveObjects = true;
  }

  finish(): void {
    const { coverage } = this.#reading;
    coverage.loose.absorb(this.#loose);
    if ([...this.#loose.counts.values()].reduce((sum, count) => sum + count, 0) > 1) coverage.noteStream(this.#loose);
  }

  #endTypedList(resource: SnapshotResource, metadata: Fields, contents: Contents): void {
    const { coverage } = this.#reading;
    const isLast = !metadata.continue;
    if (this.#place.namespace !== undefined) coverage.declare(resource, new Set([this.#place.namespace]));
    else if (isLast && !contents.counts.has(resource)) coverage.emptyList(resource, clusterInfoNamespace(this.#name));
    coverage.page(resource, text(metadata.resourceVersion), isLast, contents);
  }

  #adoptHeader(header: Fields): void {
    checkVersion(header);
    const { gate, coverage, warnings, unread, contexts } = this.#reading;
    const readSummary = readHeader(header);
    if (readSummary.context) contexts.add(readSummary.context);
    gate.noteTime(readSummary.newestMs);
    for (const [resource, scope] of readSummary.known) coverage.declare(resource, scope);
    for (const [resource, reason] of readSummary.unread) unread.set(resource, reason);
    for (const [listing, { complete }] of readSummary.listings) coverage.listing(listing, complete);
    for (const warning of readSummary.warnings) warnings.add(warning);
    this.gaveObjects = true;
  }

  #take(value: unknown, line: number, list: OpenList | undefined): void {
    if (Array.isArray(value)) {
      for (const element of value) this.#take(element, line, list);
    } else if (!isFields(value)) {
      if (list?.key !== undefined) this.#loseUnknown(line);
    } else if (!this.#takeAsList(value, line) && !this.#takeAsRecord(value, line, list)) {
      this.#takeAsObject(value, line, list);
    }
  }

  #takeAsList(value: Fields, line: number): boolean {
    const isEmptyList = (key: string): boolean => key === "items" && !value.items && text(value.kind).endsWith("List");
    const key = LIST_KEYS.find((one) => Array.isArray(value[one]) || isEmptyList(one));
    if (key === undefined) return false;
    this.beginList(key, value);
    for (const element of items(value[key])) this.item(element, line);
    this.endList(value);
    return true;
  }

  #takeAsRecord(value: Fields, line: number, list: OpenList | undefined): boolean {
    // EC2 lists its instances in reservations.
    if (Array.isArray(value.Instances)) {
      this.#take(value.Instances, line, list);
      return true;
    }
    const identity = identifyRecord(value);
    const listing = identity?.listing ?? listingOfList(list?.key, {});
    if (listing === undefined) return false;
    this.hasCloudRecords = true;
    if (identity?.id && isSoundRecord(listing, value)) {
      this.gaveObjects = true;
      (list?.contents ?? this.#loose).add(listing);
      this.#reading.gate.cloudRecord(listing, value, identity.id);
    } else this.#lose([listing], undefined, line);
    return true;
  }

  #takeAsObject(object: Fields, line: number, list: OpenList | undefined): void {
    const kind = text(object.kind);
    const listKind = text(list?.head.kind);
    let resource: SnapshotResource | undefined;
    if (kind !== "") resource = resourceOfKind(kind, text(object.apiVersion));
    else if (list && /.List$/.test(listKind)) resource = resourceOfList(list.head);
    else if (isFields(object.metadata)) {
      resource = this.#place.resource ?? resourceOfShape(object);
      if (list && !resource && list.waiting.length < MAX_WAITING) list.waiting.push({ object, line });
      else if (list && !resource) list.lostAt ??= line;
    } else if (list) list.lostAt ??= line;
    if (resource) this.#takeObject(resource, object, line, list?.contents ?? this.#loose);
    else if (isMisspelt(object)) this.#loseUnknown(line);
    else {
      if (isFields(object.metadata)) this.#reading.gate.noteTime(newestInObject(object));
      this.#noteDocument(object);
    }
  }

  #takeObject(resource: SnapshotResource, object: Fields, line: number, contents: Contents): void {
    if (isSound(resource, object)) {
      this.gaveObjects = true;
      contents.add(resource, namespaceOf(object));
      this.#reading.gate.object(resource, inCoreSpelling(object));
    } else this.#lose([resource], namespaceOf(object), line);
  }

  #noteDocument(document: Fields): void {
    this.leftovers.document(document);
    const { kind, metadata } = document;
    if (kind === "List" || (isFields(metadata) && kind !== "Table" && kind !== "Status")) this.#hasOtherKinds = true;
  }

  /**
   * Notes a malformed object of unknown kind. Within a list that waits for the end, which shows what it may have been.
   */
  #loseUnknown(line: number): void {
    const list = this.#lists.at(-1);
    if (list) list.lostAt ??= line;
    else this.#lose(ANY_KIND, undefined, line);
  }

  /** Notes a malformed object, after which the absence of an object of these kinds proves nothing. */
  #lose(kinds: readonly Kind[], namespace: string | undefined, line: number): void {
    if (kinds.length === 0) return;
    const { coverage, unread } = this.#reading;
    for (const kind of kinds) {
      if (isListing(kind)) coverage.spoil(kind);
      else {
        coverage.lose(kind, namespace);
        unread.set(kind, `${this.#name} has a malformed object at line ${line}; correct it, or dump again`);
      }
    }
    const missing = kinds.length === 1 ? kinds[0] : "objects";
    this.#warn(
      `the object at line ${line} is malformed and was skipped, so ${missing} that are missing count as unknown`,
    );
    this.leftovers.malformed(line);
  }

  #warn(what: string): void {
    this.#reading.warnings.add(`${this.#name}: ${what}`);
  }
}

/** What an item of a list may have been. Nothing, if the list is of another kind or shows no sign of being a dump. */
function kindsIn(declared: Kind | undefined, { kind }: Fields, { counts }: Contents): readonly Kind[] {
  if (declared) return [declared];
  const seen = [...counts.keys()];
  return kind === "List" || kind === "Dump" || !seen.every(isListing) ? ANY_KIND : seen;
}
