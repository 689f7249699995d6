// What the process asks of the API server, and how it shares itself out in a large cluster.
import { expect, test } from "vitest";
import {
  attachment,
  claim,
  csiNode,
  DRIVER,
  holder,
  node,
  pod,
  pv,
  uniqueName,
} from "../../../test/support/objects.ts";
import { TestProcess } from "../../../test/support/process.ts";
import { SECOND } from "../../sim/clock.ts";
import { sleep } from "../../util/timers.ts";

/** The requests since the last call. */
const taken = (rig) =>
  rig.requests.splice(0).map(({ verb, resource, subresource }) => [verb, resource, subresource].join(" ").trim());

test("an attach takes three requests and an event, and one more for a PersistentVolume's first", async () => {
  const rig = new TestProcess([node("node-a"), pv({ metadata: { finalizers: [] } })]);
  rig.start();
  await rig.clock.advance(SECOND);
  const attach = ["create volumeattachments", "patch volumeattachments status", "patch nodes status", "create events"];
  const detach = ["patch nodes status", "delete volumeattachments", "patch volumeattachments"];
  // Both lives end before the first of the reads that look for a restore of etcd every 20 s.
  async function live() {
    taken(rig);
    rig.put(pod("node-a", { state: "starting" }));
    await rig.clock.advance(4 * SECOND);
    const attaching = taken(rig);
    rig.put(pod("node-a", { state: "succeeded" }));
    await rig.clock.advance(4 * SECOND);
    return [attaching, taken(rig)];
  }
  const [first] = await live();
  expect(first.filter((request) => !request.startsWith("get"))).toEqual(
    attach.toSpliced(1, 0, "patch persistentvolumes"),
  );
  expect(await live()).toEqual([attach, detach]);
});

/** 2,500 volumes in service on 250 nodes, as Kubernetes' own controller leaves them. */
function crowd() {
  return Array.from({ length: 250 }, (_, n) => {
    const nodeName = `crowded-${n}`;
    const disks = Array.from({ length: 10 }, (_, v) => ({ driver: DRIVER, handle: `vol-${n}-${v}` }));
    const names = disks.map((disk) => uniqueName(disk));
    const volumes = disks.flatMap((disk) => {
      const name = disk.handle;
      const record = attachment(nodeName, { byStock: true, disk, pvName: name });
      return [pv({ name, disk }), claim(name), pod(nodeName, { name, claimName: name }), record];
    });
    return [node(nodeName, { attached: names, inUse: names }), csiNode(nodeName), ...volumes];
  }).flat();
}

test("a move does not wait for a takeover to record every attachment, and all are recorded", async () => {
  const moving = [attachment("node-a", { byStock: true }), holder({ inUse: [] }), pod("node-b")];
  const rig = new TestProcess([...crowd(), ...moving], ["i-node-a"]);
  rig.start();
  await rig.clock.advance(20 * SECOND);
  expect(rig.calls).toEqual(["detach i-node-a", "attach i-node-b"]);
  const requests = taken(rig);
  expect(requests.indexOf("delete volumeattachments")).toBeLessThan(requests.length / 2);
  const unrecorded = rig.server.store
    .all("volumeattachments")
    .filter(({ metadata }) => !Object.keys(metadata.annotations).some((key) => key.startsWith("mooring/")));
  expect(unrecorded).toEqual([]);
});

test.each([
  ["whole from a cloud that lists zones", undefined, [2_502], 0],
  ["in parts from one that sets a pace", { disks: 1_000, everyMs: 200 }, [1_000, 1_000, 502], 400],
])("a large sweep is read %s, and reaches the last disk", async (_, pace, counts, spreadMs) => {
  const last = [pv({ name: "zz" }), claim("zz")];
  const rig = new TestProcess([...crowd(), ...last, pv({ disk: { driver: DRIVER, handle: "vol-2" } })], ["i-node-a"]);
  rig.sweepPace = pace;
  const running = rig.start({ cloud: true });
  await rig.clock.advance(200 * SECOND);
  expect(running.findings().filter(({ code }) => code === "orphaned-attachment")).toHaveLength(1);
  const sweeps = rig.diskReads.filter(({ count }) => count > 100);
  expect(sweeps.map(({ count }) => count)).toEqual(Array(7).fill(counts).flat());
  expect(sweeps[counts.length - 1].atMs - sweeps[0].atMs).toBe(spreadMs);
});

test("slow detaches leave a tenth of a driver's calls free, so that a new pod does not wait behind them", async () => {
  const unwanted = Array.from({ length: 30 }, (_, v) => {
    const disk = { driver: DRIVER, handle: `unwanted-${v}` };
    return [pv({ name: disk.handle, disk }), attachment("node-a", { disk, pvName: disk.handle })];
  });
  const rig = new TestProcess([node("node-a"), node("node-b"), ...unwanted.flat()]);
  rig.detach = () => sleep(rig.clock, 10 * SECOND).then(() => ({ ok: true, value: undefined }));
  rig.start({ maxCallsInFlight: 10 });
  await rig.clock.advance(2 * SECOND);
  rig.put(pod("node-b", { state: "starting" }));
  await rig.clock.advance(SECOND);
  expect(rig.calls).toEqual([...Array(9).fill("detach i-node-a"), "attach i-node-b"]);
  await rig.clock.advance(60 * SECOND);
  expect(rig.server.store.all("volumeattachments").map(({ spec }) => spec.nodeName)).toEqual(["node-b"]);
});

test.each([
  ["a driver is gone round through the provider", "plain", 1],
  ["the cloud's own API is not sent a second way, under the same rate limit", "native", 0],
])("a detach that waits in line for %s", async (_, driver, helped) => {
  const disk = { driver: DRIVER, handle: "ahead" };
  const rig = new TestProcess([
    node("node-a"),
    pv({ name: "ahead", disk }),
    attachment("node-a", { disk, pvName: "ahead" }),
  ]);
  const { detach } = rig;
  rig.detach = (request) => sleep(rig.clock, request.handle === "ahead" ? 60 * SECOND : 0).then(() => detach(request));
  rig.start({ driver, cloud: true, maxCallsInFlight: 1 });
  await rig.clock.advance(2 * SECOND);
  rig.holders.add("i-node-a");
  rig.put(attachment("node-a"));
  await rig.clock.advance(120 * SECOND);
  expect(rig.calls.filter((call) => call.startsWith("provider-detach"))).toHaveLength(helped);
  expect(rig.server.store.all("volumeattachments")).toEqual([]);
});
