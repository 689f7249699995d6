import { expect, test } from "vitest";
import { minutesAgo } from "../../../test/support/objects.ts";
import { TestProcess } from "../../../test/support/process.ts";
import type { Fields } from "../../core/facts/fields.ts";

const LONG_AGO = "2020-01-01T00:00:00Z";
const writtenBy = (manager: string, time: string): Fields => ({ managedFields: [{ manager, time }] });

test.each<[string, number, Fields, Fields?]>([
  ["just now", 5, { lastTimestamp: minutesAgo(0) }],
  ["with no date", 5, {}],
  ["for tomorrow", 5, { lastTimestamp: minutesAgo(-1_440) }],
  ["three minutes ago", 2, { lastTimestamp: minutesAgo(3) }],
  ["long ago and again now", 5, { eventTime: LONG_AGO, series: { lastObservedTime: minutesAgo(0) } }],
  ["by a slow clock", 5, { lastTimestamp: LONG_AGO }, writtenBy("kube-controller-manager", minutesAgo(0))],
  ["long ago, and restored now", 0, { lastTimestamp: LONG_AGO }, writtenBy("velero-server", minutesAgo(0))],
])("an attach that Kubernetes reported %s pauses the controller for %i minutes", async (...row) => {
  const [, minutes, times, more] = row;
  const cluster = new TestProcess([]);
  const running = cluster.start();
  await cluster.clock.advance(1_000);
  const metadata = { name: "db.1", namespace: "default", uid: "uid-event", ...more };
  const body = { metadata, reason: "SuccessfulAttachVolume", reportingComponent: "attachdetach-controller", ...times };
  cluster.put({ resource: "events", key: "default/db.1", body });
  await cluster.clock.advance(1_000);
  let paused = 0;
  for (; running.status().phase === "paused"; paused += 1) await cluster.clock.advance(60_000);
  expect(paused).toBe(minutes);
});
