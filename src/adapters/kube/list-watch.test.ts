import { describe, expect, test } from "vitest";
import { failure, TestApi } from "../../../test/support/api.ts";
import { node } from "../../../test/support/objects.ts";
import { MINUTE, SECOND } from "../../sim/clock.ts";
import { sleep } from "../../util/timers.ts";
import { ListWatch } from "./list-watch.ts";
import { Mirror } from "./mirror.ts";

function following(nodeCount = 1) {
  const api = new TestApi();
  for (let index = 0; index < nodeCount; index += 1) api.put(node(`node-${index}`));
  const transport = api.transport();
  const names = new Set();
  const state = { api, names, watches: [], isSynced: false, end: undefined, refusal: undefined, restores: [] };
  const watch = (target, onEvent) => {
    const opened = state.refusal
      ? { ended: Promise.resolve(state.refusal), cancel: () => undefined }
      : transport.watch(target, (event) => opened.isDead || onEvent(event));
    state.watches.push(opened);
    return opened;
  };
  const client = api.client({ transport: { ...transport, watch }, restored: (why) => state.restores.push(why) });
  const parts = { client, clock: api.clock, log: api.log };
  const mirror = new Mirror((_object, id) => id, { changed: (key, facts) => names[facts ? "add" : "delete"](key) });
  const subject = new ListWatch({ ...parts, random: () => 0.5 }, { resource: "nodes" }, mirror);
  void subject.synced.then(() => Object.assign(state, { isSynced: true }));
  void subject.run().then((end) => Object.assign(state, { end }));
  return Object.assign(state, { subject, mirror, client });
}

test("it is synced only after the last page", async () => {
  const state = following(501);
  state.api.intercept = ({ query }) => (query.continue ? failure(410) : undefined);
  await state.api.clock.advance(SECOND);
  expect([state.names.size, state.isSynced]).toEqual([500, false]);
  state.api.intercept = () => undefined;
  await state.api.clock.advance(5 * SECOND);
  expect([state.names.size, state.isSynced]).toEqual([501, true]);
});

test("a quiet hour takes one list and no warning", async () => {
  const { api, names } = following();
  await api.clock.advance(60 * MINUTE);
  api.put(node("late"));
  await api.clock.advance(10);
  expect([api.count("list", "nodes"), api.warnings, names.has("late")]).toEqual([1, [], true]);
});

test("a watch that has died in silence is replaced, and nothing is missed", async () => {
  const { api, names, watches } = following();
  await api.clock.advance(SECOND);
  watches[0].isDead = true;
  api.put(node("late"));
  await api.clock.advance(2 * MINUTE);
  const wholeLists = api.requests.filter(({ verb, query }) => verb === "list" && !query.fieldSelector);
  expect([names.has("late"), wholeLists.length]).toEqual([true, 1]);
});

test("after 410 Gone a new list shows what was deleted meanwhile", async () => {
  const { api, names, watches } = following();
  await api.clock.advance(SECOND);
  watches[0].cancel();
  api.server.remove("nodes", "node-0", "test");
  api.server.store.compact();
  await api.clock.advance(5 * SECOND);
  expect([names.size, api.warnings]).toEqual([0, []]);
});

const label = (api, name) =>
  api.server.change("nodes", name, { metadata: { labels: { n: `${api.server.store.version}` } } }, "test");

describe.for([
  ["a change", "node-0", (api) => label(api, "node-0")],
  ["a new object", "late", (api) => api.put(node("late"))],
  ["a deletion", "node-0", (api) => api.server.remove("nodes", "node-0", "test")],
])("%s that only a reply has shown", ([, name, change]) => {
  async function restoresAfter(meanwhile) {
    const { api, mirror, client, watches, restores } = following(2);
    await api.clock.advance(SECOND);
    const snapshot = api.server.store.snapshot();
    watches[0].isDead = true;
    change(api);
    const read = (key) =>
      Promise.all([mirror.refresh(client, { resource: "nodes", name: key }), api.clock.advance(50)]);
    await read(name);
    await meanwhile(api, snapshot, read);
    watches[0].cancel();
    await api.clock.advance(5 * SECOND);
    return restores;
  }

  test("gives away a restore that undoes nothing of what the watch saw", async () => {
    expect(await restoresAfter((api, snapshot) => api.server.store.restore(snapshot))).toHaveLength(1);
  });

  test("does so too if a later reply comes from the restored server", async () => {
    const found = await restoresAfter(async (api, snapshot, read) => {
      api.server.store.restore(snapshot);
      for (let count = 0; count < 20; count += 1) label(api, "node-1");
      await read("node-1");
    });
    expect(found).toHaveLength(1);
  });

  test("is no restore if its name has since gone to another object", async () => {
    const found = await restoresAfter((api) => {
      api.server.remove("nodes", name, "test");
      api.put(node(name, { metadata: { uid: "another" } }));
    });
    expect(found).toEqual([]);
  });
});

test("a reply that is no Kubernetes list does not empty the mirror", async () => {
  const { api, names, watches } = following();
  await api.clock.advance(SECOND);
  api.intercept = () => ({ status: 200, body: {} });
  watches[0].cancel();
  api.server.store.compact();
  await api.clock.advance(MINUTE);
  expect([names.size, api.warnings]).toEqual([1, [expect.stringContaining("not a Kubernetes list")]]);
});

test("Retry-After is honoured", async () => {
  const state = following();
  state.refusal = failure(429, { retryAfterMs: 30 * SECOND });
  await state.api.clock.advance(59 * SECOND);
  expect(state.watches).toHaveLength(2);
});

test.each([200, 503])("a server that ends every watch at once with %i is not hammered", async (status) => {
  const state = following();
  state.refusal = failure(status);
  await state.api.clock.advance(MINUTE);
  expect(state.watches.length).toBeLessThan(5 * 60);
});

test("a permission that is missing from the start ends it with one line", async () => {
  const state = following();
  state.refusal = failure(403);
  await state.api.clock.advance(10 * SECOND);
  expect([state.end, state.api.warnings]).toEqual([expect.stringContaining('"watch" on "nodes"'), []]);
});

test("a later denial is a problem that passes", async () => {
  const state = following();
  await state.api.clock.advance(2 * MINUTE);
  state.refusal = failure(401);
  state.watches[0].cancel();
  await state.api.clock.advance(MINUTE);
  expect([state.end, state.subject.problem]).toEqual([undefined, expect.stringContaining("credentials")]);
  state.refusal = undefined;
  await state.api.clock.advance(10 * SECOND);
  expect(state.subject.problem).toBeUndefined();
});

test("a denial after a watch that was let in, and then cut off before any event, passes too", async () => {
  const state = following();
  state.refusal = failure(0);
  await state.api.clock.advance(10);
  state.refusal = sleep(state.api.clock, 10 * SECOND).then(() => failure(0));
  await state.api.clock.advance(5 * SECOND);
  state.refusal = failure(403);
  await state.api.clock.advance(MINUTE);
  expect([state.end, state.subject.problem]).toEqual([undefined, expect.stringContaining("grant")]);
});

test("the denials of a server that keeps restarting do not add up", async () => {
  const state = following();
  let requests = 0;
  state.api.intercept = () => (requests++ < 12 ? failure(requests % 2 ? 403 : 0) : undefined);
  await state.api.clock.advance(2 * MINUTE);
  expect([state.end, state.isSynced]).toEqual([undefined, true]);
});
