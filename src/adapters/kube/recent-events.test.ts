import { expect, test } from "vitest";
import { EVENT_REASONS } from "../../core/facts/events.ts";
import { NOT_ROUTINE, RecentEvents } from "./recent-events.ts";

const event = (name, pod, message = "no") => ({
  metadata: { name, namespace: "shop" },
  involvedObject: { kind: "Pod", namespace: "shop", name: pod },
  reason: "FailedMount",
  lastTimestamp: "2026-01-01T00:00:00Z",
  message,
});

test("only the events of unsettled objects are kept, and a new list drops those that it lacks", () => {
  const events = new RecentEvents(({ about }) => about === "shop/stuck");
  events.watched("ADDED", event("a", "stuck"));
  events.watched("ADDED", event("b", "fine"));
  events.prune();
  events.prune();
  expect([events.about("shop/stuck").length, events.about("shop/fine").length]).toEqual([1, 0]);
  events.listBegan();
  events.listed(event("c", "stuck"));
  events.listEnded();
  expect(events.about("shop/stuck").map(({ key }) => key)).toEqual(["shop/c"]);
});

test("in a storm the oldest give way, and an absent event then proves nothing", () => {
  let isStuck = true;
  const events = new RecentEvents(() => isStuck);
  events.listEnded();
  for (let n = 0; n < 8_000; n++) events.watched("ADDED", event(`e${n}`, `p${n}`, "full ".repeat(400)));
  events.prune();
  expect([events.about("shop/p0").length, events.about("shop/p7999").length, events.isComplete]).toEqual([0, 1, false]);
  isStuck = false;
  events.prune();
  expect(events.isComplete).toBe(true);
});

test("in a storm each object keeps its latest event for as long as another has two", () => {
  const events = new RecentEvents(() => true);
  const pods = Array.from({ length: 5_000 }, (_, n) => `p${n}`);
  for (const pod of pods)
    for (const minute of [3, 1, 2]) {
      const lastTimestamp = `2026-01-01T00:0${minute}:00Z`;
      events.listed({ ...event(`${pod}.${minute}`, pod, "full ".repeat(200)), lastTimestamp });
    }
  events.listEnded();
  expect(events.isComplete).toBe(false);
  expect(pods.filter((pod) => !events.about(`shop/${pod}`).some(({ key }) => key.endsWith(".3")))).toEqual([]);
});

test("the selector leaves out no reason that a guard's findings read", () => {
  const leftOut = NOT_ROUTINE.split(",").map((term) => term.replace("reason!=", ""));
  // Doctor dates an unmount from this one.
  expect(leftOut.filter((reason) => EVENT_REASONS.has(reason))).toEqual(["Killing"]);
});
