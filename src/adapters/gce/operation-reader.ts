import { type Fields, fields, items, text } from "../../core/facts/fields.ts";
import { chunks, groupBy } from "../../util/collections.ts";
import type { ReadContext } from "../cloud/caller.ts";
import type { Deadline } from "../cloud/deadline.ts";
import type { Outcome } from "../cloud/outcome.ts";
import type { ComputeApi } from "./api.ts";

export const OPERATION_KIND = "compute#operation";

/** Keeps the URL to a few kilobytes. */
const NAMES_PER_LIST = 50;
const WANTED = "kind,items(name,status,error,httpErrorStatusCode)";

const nameIn = (path: string): string => path.slice(path.lastIndexOf("/") + 1);

/** Reads each zone's operations with one list. Whichever that leaves out is asked for by itself. */
export async function readOperations(
  api: ComputeApi,
  paths: readonly string[],
  deadline: Deadline,
): Promise<ReadonlyMap<string, Outcome<Fields>>> {
  const context: ReadContext = { priority: "urgent", deadline };
  const answers = new Map<string, Outcome<Fields>>();
  const list = async (zone: string, batch: readonly string[]): Promise<void> => {
    const filter = batch.map((path) => `(name = "${nameIn(path)}")`).join(" OR ");
    const request = {
      path: zone,
      query: { filter, fields: WANTED },
      permission: "compute.zoneOperations.list",
      kind: `${OPERATION_KIND}List`,
    };
    const listed = await api.get("operation", request, context);
    for (const value of listed.ok ? items(listed.value.items).map(fields) : [])
      answers.set(`${zone}/${text(value.name)}`, { ok: true, value });
  };
  const get = async (path: string): Promise<void> => {
    const request = { path, permission: "compute.zoneOperations.get", kind: OPERATION_KIND };
    answers.set(path, await api.get("operation", request, context));
  };
  const batches = [...groupBy(paths, (path) => path.slice(0, path.lastIndexOf("/")))].flatMap(([zone, its]) =>
    chunks(its, NAMES_PER_LIST).map((batch) => ({ zone, batch })),
  );
  await Promise.all(
    batches.map(async ({ zone, batch }) => {
      if (batch.length > 1) await list(zone, batch);
      await Promise.all(batch.filter((path) => !answers.has(path)).map(get));
    }),
  );
  return answers;
}
