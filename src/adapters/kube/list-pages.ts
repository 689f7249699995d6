import { type Fields, fields, items, text } from "../../core/facts/fields.ts";
import { isOk } from "./responses.ts";
import type { ApiResponse, ApiTarget } from "./transport.ts";

export const PAGE_SIZE = 500;
export const NOT_A_LIST: ApiResponse = { status: 502, body: { message: "the reply is not a Kubernetes list" } };

export type Page =
  | { readonly ok: false; readonly response: ApiResponse }
  | {
      readonly ok: true;
      readonly response: ApiResponse;
      readonly version: string;
      readonly items: readonly Fields[];
      readonly isFirst: boolean;
    };

interface Paging {
  /** Zero asks for everything in one page. */
  readonly pageSize?: number | undefined;
  /** The `continue` token to start from. */
  readonly from?: string;
  /** By default a list is known by its resourceVersion. */
  readonly isList?: (body: Fields) => boolean;
}

/** Reads a Kubernetes list page by page. A failure is the last thing that it yields. */
export async function* listPages(
  target: ApiTarget,
  send: (call: ApiTarget & { readonly verb: "list" }) => Promise<ApiResponse>,
  { pageSize = PAGE_SIZE, from = "", isList }: Paging = {},
): AsyncGenerator<Page, void> {
  let token = from;
  do {
    const query = { ...target.query, limit: String(pageSize), ...(token && { continue: token }) };
    const response = await send({ ...target, verb: "list", query });
    if (!isOk(response)) return yield { ok: false, response };
    const body = fields(response.body);
    const version = text(fields(body.metadata).resourceVersion);
    const next = text(fields(body.metadata).continue);
    // Taking some other reply for an empty list would make every volume look unwanted.
    const isSound = (isList?.(body) ?? version !== "") && (next === "" || next !== token);
    if (!isSound) return yield { ok: false, response: NOT_A_LIST };
    yield { ok: true, response, version, items: items(body.items).map(fields), isFirst: token === "" };
    token = next;
  } while (token !== "");
}
