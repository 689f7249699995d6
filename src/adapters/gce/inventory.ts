import { Code } from "../../core/attachment/calls.ts";
import { type GceResource, parseResource, resourcePath } from "../../core/evidence/clouds/gce.ts";
import { type Fields, fields, items, text, texts } from "../../core/facts/fields.ts";
import { type Group, groupBy } from "../../util/collections.ts";
import type { ReadContext } from "../cloud/caller.ts";
import { type Failure, failure, inOneLine, type Outcome } from "../cloud/outcome.ts";
import type { ComputeApi, Quota, Request } from "./api.ts";
import { saysAbsent } from "./errors.ts";

/** Undefined when a complete answer did not have the resource. */
export type Lookup = Outcome<Fields | undefined>;

interface Listed {
  readonly records: readonly Fields[];
  /** Why there may be more. */
  readonly gap: Failure | undefined;
}

/** A whole instance's record runs to tens of kilobytes, with start-up scripts that may hold secrets. */
const WANTED = {
  instances: "kind,id,name,selfLink,status,labels,disks(source,deviceName,boot,mode)",
  disks: "kind,name,selfLink,users,labels,lastAttachTimestamp",
};
const KIND = { instances: "compute#instance", disks: "compute#disk" };
const PAGE_SIZE = "500";
/** Gets go out together and pages one after another, so a page is worth about this many gets. */
const GETS_PER_PAGE = 10;
const MAX_NAMES_IN_FILTER = 25;

/** Reads instances and disks one by one or by whole zones, whichever is cheaper. */
export class Inventory {
  readonly #api: ComputeApi;
  readonly #pagesLastTime = new Map<string, number>();

  constructor(api: ComputeApi) {
    this.#api = api;
  }

  async get(resource: GceResource, context: ReadContext): Promise<Lookup> {
    const { kind } = resource;
    const path = resourcePath(resource);
    const request = { path, query: { fields: WANTED[kind] }, permission: `compute.${kind}.get`, kind: KIND[kind] };
    const outcome = await this.#api.get("get", request, context);
    return !outcome.ok && saysAbsent(outcome, path) ? { ok: true, value: undefined } : outcome;
  }

  /** Answers for every resource, by its path. Records that a listing brought along are there too. */
  async lookUp(resources: readonly GceResource[], context: ReadContext): Promise<ReadonlyMap<string, Lookup>> {
    const answers = new Map<string, Lookup>();
    const distinct = new Map(resources.map((resource) => [resourcePath(resource), resource]));
    const collections = groupBy(distinct.values(), (resource) => resourcePath({ ...resource, name: "" }).slice(0, -1));
    await Promise.all([...collections].map(([path, wanted]) => this.#readCollection(path, wanted, context, answers)));
    return answers;
  }

  /** The same for instances. A path that names none gets no answer. */
  instances(paths: readonly string[], context: ReadContext): Promise<ReadonlyMap<string, Lookup>> {
    const wanted = paths.flatMap((path) => parseResource(path, "instances") ?? []);
    return this.lookUp(wanted, context);
  }

  /** The project's disks of these names, wherever they are, and perhaps others. */
  search(project: string, names: readonly string[], context: ReadContext): Promise<Listed> {
    const filter =
      names.length > MAX_NAMES_IN_FILTER ? undefined : names.map((name) => `(name = "${name}")`).join(" OR ");
    const wanted = `kind,nextPageToken,warning,unreachables,items/*/warning,items/*/disks(${WANTED.disks})`;
    const request = {
      path: `projects/${project}/aggregated/disks`,
      query: { filter, returnPartialSuccess: "true", fields: wanted },
      permission: "compute.disks.list",
      kind: "compute#diskAggregatedList",
    };
    return this.#list("search", request, context);
  }

  /** What has been done to instances of this name, for as long as Compute Engine keeps that. */
  history({ project, location, name }: GceResource, context: ReadContext): Promise<Listed> {
    const request = {
      path: `projects/${project}/zones/${location}/operations`,
      query: {
        filter: `targetLink eq ".*/instances/${name}"`,
        fields: "kind,nextPageToken,warning,items(operationType,status,insertTime,error,httpErrorStatusCode)",
      },
      permission: "compute.zoneOperations.list",
      kind: "compute#operationList",
    };
    return this.#list("operation", request, context);
  }

  async #readCollection(
    path: string,
    wanted: Group<GceResource>,
    context: ReadContext,
    answers: Map<string, Lookup>,
  ): Promise<void> {
    const { kind } = wanted[0];
    if (wanted.length <= GETS_PER_PAGE * (this.#pagesLastTime.get(path) ?? 1)) {
      await Promise.all(wanted.map(async (one) => answers.set(resourcePath(one), await this.get(one, context))));
      return;
    }
    const query = { fields: `kind,nextPageToken,warning,items(${WANTED[kind]})` };
    const request = { path, query, permission: `compute.${kind}.list`, kind: `${KIND[kind]}List` };
    const { records, gap } = await this.#list("list", request, context);
    for (const one of wanted) answers.set(resourcePath(one), gap ?? { ok: true, value: undefined });
    for (const record of records) answers.set(`${path}/${text(record.name)}`, { ok: true, value: record });
  }

  async #list(quota: Quota, request: Request, context: ReadContext): Promise<Listed> {
    const records: Fields[] = [];
    let gap: Failure | undefined;
    let pageToken: string | undefined;
    let pages = 0;
    do {
      const query = { ...request.query, maxResults: PAGE_SIZE, pageToken };
      const page = await this.#api.get(quota, { ...request, query }, context);
      if (!page.ok) return { records, gap: page };
      const scopes = quota === "search" ? Object.values(fields(page.value.items)).map(fields) : [];
      records.push(...[...items(page.value.items), ...scopes.flatMap(({ disks }) => items(disks))].map(fields));
      gap ??= gapIn(page.value, scopes);
      pageToken = text(page.value.nextPageToken) || undefined;
      pages += 1;
    } while (pageToken !== undefined);
    this.#pagesLastTime.set(request.path, pages);
    return { records, gap };
  }
}

/** A zone that failed comes back empty, with only a warning to tell it from one that is. */
function gapIn(page: Fields, scopes: readonly Fields[]): Failure | undefined {
  const warnings = [page, ...scopes].map(({ warning }) => text(fields(warning).code));
  const signs = [
    ...texts(page.unreachables),
    ...warnings.filter((code) => /^(UNREACHABLE|PARTIAL_SUCCESS)$/.test(code)),
  ];
  return signs.length === 0 ? undefined : failure(Code.Unavailable, inOneLine(`a partial list: ${signs.join(", ")}`));
}
