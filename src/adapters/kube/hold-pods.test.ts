import { expect, test } from "vitest";
import { TestApi } from "../../../test/support/api.ts";
import { pod } from "../../../test/support/objects.ts";
import { DRAIN_HOLD } from "../../core/drains/hold.ts";
import { sha256 } from "../../util/sha256.ts";
import { HoldPods } from "./hold-pods.ts";

test("a removed hold pod that a finalizer keeps is not removed again, nor taken for a restore of etcd", async () => {
  const api = new TestApi();
  const restores = [];
  const watches = [];
  const transport = api.transport();
  const watch = (...args) => watches[watches.push(transport.watch(...args)) - 1];
  const client = api.client({ transport: { ...transport, watch }, restored: (sign) => restores.push(sign) });
  const parts = { client, clock: api.clock, log: api.log, random: () => 0.5 };
  const pods = new HoldPods(parts, { namespace: "default", name: "holds" }, () => {});
  const kept = pod("node-a", { name: "hold" });
  const labels = { [DRAIN_HOLD.label]: sha256("holds").slice(0, 10) };
  Object.assign(kept.body.metadata, { labels, finalizers: ["example.com/audit"] });
  api.put(kept);
  void pods.watch.run();
  await api.clock.advance(1_000);

  await Promise.all([pods.remove(pods.on("node-a")[0]), api.clock.advance(30_000)]);
  watches.at(-1).cancel();
  await api.clock.advance(5_000);

  expect(restores).toEqual([]);
  expect(pods.on("node-a")).toEqual([]);
});
