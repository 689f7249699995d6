import { expect, test } from "vitest";
import { listPages, NOT_A_LIST } from "./list-pages.ts";

const page = (names, next = "") => ({
  status: 200,
  body: { metadata: { resourceVersion: "7", continue: next }, items: names.map((name) => ({ name })) },
});

async function read(...responses) {
  const queries = [];
  const seen = [];
  const send = async ({ query }) => responses[queries.push(query) - 1];
  for await (const each of listPages({ resource: "pods", query: { fieldSelector: "a=b" } }, send, { pageSize: 2 })) {
    seen.push(each.ok ? each.items.map(({ name }) => name) : each.response);
  }
  return { queries, seen };
}

test("each page is asked for with the token of the one before it", async () => {
  const { queries, seen } = await read(page(["a", "b"], "more"), page(["c"]));
  expect(seen).toEqual([["a", "b"], ["c"]]);
  expect(queries).toEqual([
    { fieldSelector: "a=b", limit: "2" },
    { fieldSelector: "a=b", limit: "2", continue: "more" },
  ]);
});

test("a refusal, a reply that is no list and a token that repeats each end the list as a failure", async () => {
  const expired = { status: 410, body: {} };
  const first = page(["a"], "more");
  expect((await read(first, expired)).seen).toEqual([["a"], expired]);
  expect((await read({ status: 200, body: {} })).seen).toEqual([NOT_A_LIST]);
  expect((await read(first, first)).seen).toEqual([["a"], NOT_A_LIST]);
});
