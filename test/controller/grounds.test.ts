// When a volume that may still be mounted is taken from its machine.
import { status } from "@grpc/grpc-js";
import { expect } from "vitest";
import { test } from "../lab/fixture.ts";
import { DIRECT } from "../volume-sources.ts";

const SHORT_TIMER = "--force-detach-after=1s";
const FORCED = "attach_detach_controller_attachdetach_controller_forced_detaches";

/** Lets a timer that starts now run out on another node, so that any earlier one has run out too. */
async function timerBarrier(lab) {
  const [node, volume] = [await lab.node("node-witness"), await lab.volume()];
  lab.declareGround(volume, node);
  await lab.strand(node, await lab.run(node, volume));
  await lab.released(volume, node);
}

test("a Ready node keeps a mounted volume past the timer, and loses it after turning unready", async ({ lab, a }) => {
  const mooring = await lab.controller({ args: [SHORT_TIMER], http: true });
  const volume = await lab.volume();
  a.stickOnUnmount(volume);
  await lab.deletePod(await lab.run(a, volume));
  await timerBarrier(lab);
  expect(await lab.isReported(volume, a)).toBe(true);

  lab.declareGround(volume, a);
  await a.setReady("False");
  await lab.released(volume, a);
  expect(await mooring.grounds(volume)).toEqual(["timer"]);
  await lab.until("both are counted", async () => (await mooring.metric(FORCED, { reason: "timeout" })) === 2);
});

test("a pod on an unready or deleted node keeps its volume past the timer", async ({ lab, a, b }) => {
  await lab.controller({ args: [SHORT_TIMER] });
  const [onUnready, onDeleted] = [await lab.volume(), await lab.volume()];
  await Promise.all([lab.run(a, onUnready), lab.run(b, onDeleted)]);
  await Promise.all([a.stop(), b.stop()]);
  await a.setReady("Unknown");
  await lab.api.delete("nodes", b.name);
  await timerBarrier(lab);
  expect([onUnready.holders, onDeleted.holders]).toEqual([["node-a"], ["node-b"]]);
});

test("the out-of-service taint detaches at once, and is counted under its own reason", async ({ lab, a, b }) => {
  const mooring = await lab.controller({ http: true });
  const volume = await lab.volume();
  await lab.strand(a, await lab.run(a, volume));
  const pod = await lab.pod(b, volume);
  await lab.barrier(b);
  expect(volume.holders).toEqual(["node-a"]);

  lab.declareGround(volume, a);
  await lab.taintOutOfService(a);
  await lab.running(pod);
  expect(await mooring.grounds(volume)).toEqual(["operators-word"]);
  expect(await mooring.metric(FORCED, { reason: "out-of-service" })).toBe(1);
  expect((await mooring.metric(FORCED, { reason: "timeout" })) ?? 0).toBe(0);
});

test("by default no timer runs, and only the taint releases a mounted volume", async ({ lab, a, b }) => {
  await lab.controller();
  const volume = await lab.volume();
  await lab.strand(a, await lab.run(a, volume));
  await lab.barrier(b);
  const { annotations } = (await lab.attachment(volume, a)).metadata;
  expect(annotations).not.toHaveProperty(["mooring/waiting-since"]);
  expect(volume.holders).toEqual(["node-a"]);

  lab.declareGround(volume, a);
  await lab.taintOutOfService(a);
  await lab.released(volume, a);
});

test("the timer never frees iSCSI, Ceph RBD or a driver that the operator lists", async ({ lab, a }) => {
  const drivers = [await lab.driver("rbd.csi.ceph.com"), await lab.driver("nvme.lab.example")];
  await lab.controller({ args: [SHORT_TIMER, "--never-force-detach=nvme.lab.example"] });
  const volumes = await Promise.all(
    [DIRECT[0], ...drivers.map((driver) => ({ driver }))].map((options) => lab.volume(options)),
  );
  await lab.strand(a, await lab.run(a, volumes));
  await timerBarrier(lab);
  for (const volume of volumes) expect(await lab.isReported(volume, a), volume.disk.uniqueName).toBe(true);
});

test("the timer does not start over at a restart", async ({ lab, a }) => {
  const args = ["--force-detach-after=6m"];
  const first = await lab.controller({ args });
  const volume = await lab.volume();
  await lab.strand(a, await lab.run(a, volume));
  const mark = async () => (await lab.attachment(volume, a)).metadata.annotations["mooring/waiting-since"];
  const since = await lab.until("the timer has started", mark);
  await first.kill();

  // As if the restart had taken an hour.
  const earlier = since.replace(/\d{4}-[\d-]+T[\d:.]+Z/, (time) =>
    new Date(Date.parse(time) - 3_600_000).toISOString(),
  );
  await lab.annotateAttachment(volume, a, { "mooring/waiting-since": earlier });
  lab.declareGround(volume, a);
  await lab.controller({ args });
  await lab.released(volume, a);
});

test("a node that has recovered unseen by the watch is not detached by force", async ({ lab, a, b }) => {
  const via = await lab.proxy();
  await lab.controller({ via, args: [SHORT_TIMER] });
  const volume = await lab.volume();
  a.stickOnUnmount(volume);
  const pod = await lab.run(a, volume);
  await a.setReady("Unknown");
  await lab.barrier(b);
  const catchUp = via.lag("nodes");
  await a.setReady("True");
  const before = via.requests({ name: a.name }).length;
  await lab.deletePod(pod);
  await lab.until("the Node is read", () =>
    via
      .requests({ name: a.name })
      .slice(before)
      .some(({ verb, status }) => verb === "get" && status),
  );
  catchUp();
  await timerBarrier(lab);
  expect(volume.holders).toEqual(["node-a"]);
});

test("a forced detach that had to wait is called off if its ground has lapsed unseen", async ({
  lab,
  driver,
  a,
  b,
}) => {
  const via = await lab.proxy();
  const mooring = await lab.controller({ via });
  const volume = await lab.volume();
  await lab.strand(a, await lab.run(a, volume));
  driver.stop();
  await lab.taintOutOfService(a);
  await lab.until("only the call is left", async () => (await lab.attachment(volume, a)).metadata.deletionTimestamp);

  const catchUp = via.lag("nodes");
  await lab.api.patch("nodes", a.name, { spec: { taints: null } });
  await mooring.finding("attacher-down", volume);
  await driver.start();
  await lab.run(b, await lab.volume());
  catchUp();
  await lab.barrier(b);
  expect(volume.calls).toEqual(["publish node-a"]);
});

test("a deleted Node whose last state shows the volume unmounted frees it at once", async ({ lab, a }) => {
  const mooring = await lab.controller();
  await a.stop();
  const volume = await lab.volume();
  const pod = await lab.pod(a, volume);
  await lab.until("it is reported", () => lab.isReported(volume, a));
  await lab.api.delete("nodes", a.name);
  await lab.deletePod(pod, { force: true });
  await lab.released(volume, a);
  expect(await mooring.grounds(volume)).toEqual(["unmounted"]);
});

test("a deleted Node's volume moves on a person's word, even with the timer off and NOT_FOUND", async ({
  lab,
  driver,
  a,
  b,
}) => {
  const mooring = await lab.controller({ args: ["--force-detach-after=never"] });
  const volume = await lab.volume();
  await lab.strand(a, await lab.run(a, volume));
  await lab.api.delete("nodes", a.name);
  const pod = await lab.pod(b, volume);
  const { remedy } = await mooring.finding("node-gone", volume);
  expect(remedy).toContain(
    `kubectl annotate volumeattachment ${volume.disk.attachmentName(a.name)} mooring/node-is-off=true`,
  );
  expect(volume.calls).toEqual(["publish node-a"]);

  lab.declareGround(volume, a);
  volume.disk.vanishFrom(a.machine);
  driver.faults.fail("unpublish", volume, status.NOT_FOUND, "no such instance");
  await lab.annotateAttachment(volume, a, { "mooring/node-is-off": "true" });
  await lab.running(pod);
});

test("a terminating pod on an unready, tainted node is collected and its volume freed", async ({ lab, a }) => {
  await lab.controller();
  const volume = await lab.volume();
  await lab.run(a, volume);
  await a.stop();
  // In one process, since eviction uses an index of pods that the lifecycle controller adds.
  lab.controllerManager(
    ["node-lifecycle-controller", "taint-eviction-controller"],
    ["--node-monitor-grace-period=1s", "--node-monitor-period=250ms"],
  );
  const ready = () => lab.nodes.get(a.name).status.conditions.find(({ type }) => type === "Ready");
  await lab.until("Kubernetes has noticed the silence", () => ready().status === "Unknown");

  lab.declareGround(volume, a);
  await lab.taintOutOfService(a);
  await lab.until("the pod is evicted", () => lab.pods.all()[0].metadata.deletionTimestamp);
  expect(await lab.isReported(volume, a)).toBe(true);
  lab.controllerManager(["pod-garbage-collector-controller"]);
  await lab.released(volume, a);
});
