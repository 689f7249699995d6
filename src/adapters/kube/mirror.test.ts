import fc from "fast-check";
import { expect, test } from "vitest";
import { isNewer } from "../../core/facts/versions.ts";
import { Mirror } from "./mirror.ts";

const object = (name, uid, version, others = {}) => ({
  metadata: { name, uid, resourceVersion: String(version), ...others },
});

function mirror() {
  const shown = [];
  const finalStates = [];
  const sink = { changed: (_key, facts) => shown.push(facts), ended: (facts) => finalStates.push(facts) };
  return Object.assign(new Mirror((_object, id) => id, sink), { shown, finalStates });
}

function list(into, version, ...objects) {
  into.listBegan();
  for (const item of objects) into.listed(item);
  into.listEnded(String(version));
}

test("versions are numbers, however long", () => {
  expect([isNewer("10", "9"), isNewer("9", "10"), isNewer("9", "9")]).toEqual([true, false, false]);
  expect(isNewer("9007199254740993", "9007199254740992")).toBe(true);
});

/** The life of one name: each true changes or creates the object, and each false deletes it. */
function eventsOf(writes) {
  const events = [];
  let uid: string | undefined;
  for (const isKept of writes) {
    const version = events.length + 6;
    const type = uid === undefined ? "ADDED" : isKept ? "MODIFIED" : "DELETED";
    uid ??= `uid-${version}`;
    events.push({ type, body: object("name", uid, version) });
    if (type === "DELETED") uid = undefined;
  }
  return events;
}

test("however replies, lists and the watch interleave, no object goes back in time and the end is right", () => {
  const move = fc.record({ kind: fc.constantFrom("watch", "reply", "list"), at: fc.nat() });
  const check = (writes, moves) => {
    const events = eventsOf(writes);
    const subject = mirror();
    let watched = 0;
    let newestSeen = -1;
    const watch = () => subject.watched(events[watched].type, events[watched++].body);
    list(subject, 5);
    for (const { kind, at } of moves) {
      if (kind === "watch" && watched < events.length) watch();
      newestSeen = Math.max(newestSeen, watched - 1);
      // A reply may be of any age. A list is no older than anything that we have seen.
      const from = kind === "list" ? Math.max(0, newestSeen) : 0;
      const index = from + (at % (events.length - from));
      const { type, body } = events[index];
      if (kind === "watch") continue;
      newestSeen = Math.max(newestSeen, index);
      if (kind === "list") {
        list(subject, body.metadata.resourceVersion, ...(type === "DELETED" ? [] : [body]));
        watched = index + 1;
      } else if (type === "DELETED") subject.learnGone({ key: "name", uid: body.metadata.uid });
      else subject.learn(body);
    }
    while (watched < events.length) watch();
    const versions = subject.shown.flatMap((facts) => (facts ? [Number(facts.version)] : []));
    expect(versions).toEqual([...new Set(versions)].sort((one, other) => one - other));
    const last = events.at(-1);
    expect(subject.get("name")?.version).toBe(last.type === "DELETED" ? undefined : last.body.metadata.resourceVersion);
  };
  const writes = fc.array(fc.boolean(), { minLength: 1, maxLength: 8 });
  fc.assert(fc.property(writes, fc.array(move, { maxLength: 12 }), check), { seed: 1, numRuns: 2_000 });
});

test("the reply to removing the last finalizer ends the object, whatever the watch still has to say", () => {
  const subject = mirror();
  list(subject, 5, object("name", "one", 5));
  subject.learn(object("name", "one", 6, { deletionTimestamp: "2026-01-01T00:00:00Z" }));
  subject.watched("MODIFIED", object("name", "one", 6));
  expect(subject.get("name")).toBeUndefined();
});

test("only a DELETED event gives a final state", () => {
  const subject = mirror();
  list(subject, 5, object("by-list", "a", 3), object("by-reply", "b", 4), object("by-watch", "c", 5));
  subject.learnGone(subject.get("by-reply"));
  subject.watched("DELETED", object("by-watch", "c", 6));
  list(subject, 9);
  expect(subject.finalStates.map(({ key }) => key)).toEqual(["by-watch"]);
  expect(subject.get("by-list")).toBeUndefined();
});

test("an object that we create during a list outlives it", () => {
  const subject = mirror();
  subject.listBegan();
  subject.learn(object("name", "one", 6));
  subject.listEnded("5");
  expect(subject.get("name")).toBeDefined();
});

test("a list removes nothing before its last page", () => {
  const subject = mirror();
  list(subject, 90, object("kept", "a", 80), object("lost", "b", 85));
  subject.listBegan();
  subject.listed(object("kept", "a", 95));
  expect(subject.get("lost")).toBeDefined();
  subject.listEnded("100");
  expect([subject.get("kept")?.version, subject.get("lost")]).toEqual(["95", undefined]);
});
