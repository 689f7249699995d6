// Races and floods that take the whole process to show. The rules themselves are tested beside `decide`.
import { describe, expect, test } from "vitest";
import { failure } from "../../../test/support/api.ts";
import {
  attachment,
  claim,
  DRIVER,
  holder,
  node,
  nodeLease,
  pod,
  pv,
  uniqueName,
} from "../../../test/support/objects.ts";
import { TestProcess } from "../../../test/support/process.ts";
import { MINUTE, SECOND } from "../../sim/clock.ts";
import { sleep } from "../../util/timers.ts";

const GUARD = { mode: "guard", driver: "none" };
const attached = attachment("node-a");
const byStock = attachment("node-a", { byStock: true });
const inUse = [attached, holder(), pod("node-a"), nodeLease("node-a")];

const writes = (rig) => rig.requests.filter(({ verb }) => verb !== "get" && verb !== "list");
const attachments = (rig) => rig.server.store.all("volumeattachments");
const isDeleting = (rig) => attachments(rig).map(({ metadata }) => metadata.deletionTimestamp !== undefined);
const taints = (rig) => rig.server.store.get("nodes", "node-a").spec.taints ?? [];
const renew = (rig) => rig.put(nodeLease("node-a", new Date(rig.clock.wallMs()).toISOString()));

function switchedOff(objects = inUse) {
  const rig = new TestProcess(objects, ["i-node-a"]);
  rig.power.set("i-node-a", "stopped");
  return rig;
}

describe("a controller", () => {
  test("moves a volume, and then writes nothing", async () => {
    const rig = new TestProcess([attached, holder({ inUse: [] }), pod("node-b")], ["i-node-a"]);
    rig.start();
    await rig.clock.advance(SECOND);
    expect(rig.calls).toEqual(["detach i-node-a", "attach i-node-b"]);
    expect(rig.server.store.get("nodes", "node-b").status.volumesAttached).toEqual([
      { name: uniqueName(), devicePath: "" },
    ]);
    const settled = writes(rig).length;
    await rig.clock.advance(30 * MINUTE);
    expect(writes(rig)).toHaveLength(settled);
  });

  test("does nothing until its first lists are complete", async () => {
    const rig = new TestProcess([attached, holder({ inUse: [] }), pod("node-a")], ["i-node-a"]);
    rig.intercept = ({ resource }) => (resource === "pods" ? failure(503) : undefined);
    const running = rig.start();
    await rig.clock.advance(10 * MINUTE);
    expect(running.status().phase).toBe("syncing");
    expect(writes(rig)).toEqual([]);
  });

  test("pauses when the stock controller writes, and says how to switch that off", async () => {
    const rig = new TestProcess([node("node-a")]);
    const running = rig.start();
    await rig.clock.advance(SECOND);
    const status = { volumesAttached: [{ name: "kubernetes.io/csi/other^disk", devicePath: "" }] };
    rig.server.change("nodes", "node-b", { status }, "kube-controller-manager");
    await rig.clock.advance(SECOND);
    rig.put(pod("node-a"));
    await rig.clock.advance(4 * MINUTE);
    expect(running.status().notReady.join()).toContain("-persistentvolume-attach-detach-controller");
    expect(writes(rig)).toEqual([]);
    await rig.clock.advance(2 * MINUTE);
    expect(rig.calls).toEqual(["attach i-node-a"]);
  });

  test.each(["controller", "attacher"])(
    "as %s, attaches a phantom again only once it is held nowhere else",
    async (mode) => {
      const rig = new TestProcess(inUse, ["i-somewhere-else"]);
      rig.start({ mode, driver: "listing" });
      await rig.clock.advance(5 * MINUTE);
      expect(rig.calls).toEqual([]);
      rig.holders.clear();
      await rig.clock.advance(2 * MINUTE);
      expect(rig.calls).toEqual(["attach i-node-a"]);
    },
  );

  test("offers no disk to a returning pod while a forced detach may still land", async () => {
    const rig = new TestProcess([attached, holder({ ready: false })], ["i-node-a"]);
    rig.detach = async () => ({ ok: false, code: 4, message: "deadline exceeded" });
    rig.start({ forceDetachAfterMs: 6 * MINUTE });
    await rig.clock.advance(7 * MINUTE);
    expect(rig.calls).toContain("detach i-node-a");
    rig.put(holder({ attached: [] }), pod("node-a", { state: "starting" }));
    await rig.clock.advance(5 * MINUTE);
    expect(rig.server.store.get("nodes", "node-a").status.volumesAttached ?? []).toEqual([]);
  });

  test("runs the timer for an entry that has lost its VolumeAttachment", async () => {
    const rig = new TestProcess([holder({ ready: false }), pod("node-b")]);
    rig.start({ driver: "none", forceDetachAfterMs: 6 * MINUTE });
    await rig.clock.advance(5 * MINUTE);
    expect(attachments(rig).map(({ spec }) => spec.nodeName)).not.toContain("node-b");
    await rig.clock.advance(2 * MINUTE);
    expect(attachments(rig).map(({ spec }) => spec.nodeName)).toContain("node-b");
  });
});

describe("failover", () => {
  test("frees the volume within seconds of a missed renewal, and lifts the taint at the next", async () => {
    const rig = switchedOff();
    rig.start({ cloud: true });
    await rig.clock.advance(11 * SECOND);
    expect(writes(rig).map(({ body }) => Object.keys(body.metadata.annotations).at(-1))).toEqual([
      "mooring/tracked-by",
      "mooring/kubelet",
    ]);
    await rig.clock.advance(4 * SECOND);
    expect(taints(rig)).toMatchObject([{ key: "node.kubernetes.io/out-of-service", effect: "NoExecute" }]);
    expect(rig.server.store.all("pods")).toEqual([]);
    expect(attachments(rig)).toEqual([]);
    expect(rig.calls).toEqual(["detach i-node-a"]);
    renew(rig);
    await rig.clock.advance(SECOND);
    expect(taints(rig)).toEqual([]);
  });

  test("lifts a predecessor's taint and no other", async () => {
    const rig = new TestProcess([node("node-a", { taint: "mooring" }), nodeLease("node-a")]);
    const theirs = { key: "node.kubernetes.io/out-of-service", value: "theirs", effect: "NoSchedule" };
    rig.server.change("nodes", "node-a", { spec: { taints: [...taints(rig), theirs] } }, "operator");
    rig.start({ cloud: true });
    await rig.clock.advance(MINUTE);
    expect(taints(rig)).toHaveLength(2);
    renew(rig);
    await rig.clock.advance(SECOND);
    expect(taints(rig)).toEqual([theirs]);
  });

  test("reads no power while Leases are renewed, whatever time they give", async () => {
    const rig = new TestProcess(inUse, ["i-node-a"]);
    rig.start({ cloud: true });
    for (let second = 10; second < 60; second += 10) {
      await rig.clock.advance(10 * SECOND);
      rig.put(nodeLease("node-a", `1999-01-01T00:00:${second}Z`));
    }
    expect(rig.powerReadings).toBe(0);
  });

  test("waits, without a flood and not in silence, while the Lease cannot be checked", async () => {
    const rig = switchedOff();
    rig.intercept = ({ verb, resource }) => (verb === "get" && resource === "leases" ? failure(403) : undefined);
    rig.start({ cloud: true });
    await rig.clock.advance(2 * MINUTE);
    expect(taints(rig)).toEqual([]);
    expect(rig.powerReadings).toBeLessThan(40);
    expect(rig.warnings.filter((line) => line.includes("leases"))).toHaveLength(1);
  });

  test("is not held up by another machine whose readings hang", async () => {
    const disk = { driver: DRIVER, handle: "vol-2" };
    const rig = switchedOff([
      ...inUse,
      pv({ name: "other", disk }),
      claim("other"),
      attachment("node-b", { disk, pvName: "other" }),
      node("node-b", { attached: [uniqueName(disk)] }),
      pod("node-b", { claimName: "other" }),
      nodeLease("node-b"),
    ]);
    rig.hanging.add("i-node-b");
    rig.start({ cloud: true });
    await rig.clock.advance(15 * SECOND);
    expect(rig.calls).toEqual(["detach i-node-a"]);
  });

  test("ends with the disk attached again when the machine and its pod return in mid-detach", async () => {
    const rig = switchedOff();
    const { detach } = rig;
    rig.detach = (request) => sleep(rig.clock, 14 * SECOND).then(() => detach(request));
    rig.start({ cloud: true });
    await rig.clock.advance(14 * SECOND);
    rig.power.clear();
    rig.put(pod("node-a", { name: "returned", state: "starting" }));
    for (let renewals = 0; renewals < 3; renewals += 1) {
      renew(rig);
      await rig.clock.advance(10 * SECOND);
    }
    expect(rig.calls).toEqual(["detach i-node-a", "attach i-node-a"]);
    expect(rig.powerReadings).toBeLessThan(10);
  });

  test("takes no step whose turn in line comes long after the machine has started", async () => {
    const disks = Array.from({ length: 40 }, (_, index) => ({ driver: DRIVER, handle: `vol-${index}` }));
    const rig = switchedOff(disks.map((disk) => attachment("node-a", { disk })));
    rig.start({ ...GUARD, cloud: true, rateLimit: { perSecond: 1, burst: 10 } });
    await rig.clock.advance(15 * SECOND);
    rig.power.clear();
    await rig.clock.advance(10 * SECOND);
    const deleted = isDeleting(rig);
    expect(new Set(deleted)).toEqual(new Set([true, false]));
    await rig.clock.advance(2 * MINUTE);
    expect(isDeleting(rig)).toEqual(deleted);
  });

  test("has its taint lifted by a successor that has no provider", async () => {
    const rig = new TestProcess([node("node-a", { taint: "mooring" })]);
    rig.start();
    await rig.clock.advance(3 * MINUTE);
    expect(taints(rig)).toEqual([]);
  });
});

describe("the sweep", () => {
  test("frees an orphan from a stopped machine that has no Node", async () => {
    const rig = new TestProcess([], ["i-lost"]);
    rig.power.set("i-lost", "stopped");
    rig.start({ cloud: true });
    await rig.clock.advance(119 * SECOND);
    expect(rig.calls).toEqual([]);
    await rig.clock.advance(35 * SECOND);
    expect(rig.calls).toEqual(["detach i-lost"]);
    expect(attachments(rig)).toEqual([]);
    expect(rig.count("get", "nodes")).toBeLessThan(50);
  });

  test("does not take a driver's OK over the provider's word", async () => {
    const rig = new TestProcess([attached, holder({ inUse: [] }), pod("node-b")], ["i-node-a"]);
    rig.detach = async () => ({ ok: true, value: undefined });
    rig.start({ cloud: true });
    await rig.clock.advance(MINUTE);
    expect(rig.calls.at(-1)).toBe("attach i-node-b");
    expect(rig.calls).toContain("provider-detach i-node-a");
  });

  test("gives a detach that the driver never answered time to land before the disk is attached again", async () => {
    const rig = new TestProcess([attached, holder({ inUse: [] })], ["i-node-a"]);
    rig.detach = async () => {
      rig.put(pod("node-a", { state: "starting" }));
      return { ok: false, code: 4, message: "deadline exceeded" };
    };
    rig.start({ cloud: true, retryStartMs: MINUTE, retryMaxMs: MINUTE });
    await rig.clock.advance(15 * SECOND);
    expect(rig.calls).toEqual(["detach i-node-a", "provider-detach i-node-a"]);
    await rig.clock.advance(30 * SECOND);
    expect(rig.calls.at(-1)).toBe("attach i-node-a");
  });

  test("backs off while the disk cannot be read", async () => {
    const rig = new TestProcess([attachment("node-a", { deletedMinutesAgo: 5 })], ["i-node-a"]);
    rig.areDisksReadable = false;
    rig.start({ ...GUARD, cloud: true });
    await rig.clock.advance(10 * MINUTE);
    expect(rig.diskReads.length).toBeLessThan(60);
  });
});

describe("a guard", () => {
  test("does not repeat a lost deletion once a pod has mounted the volume", async () => {
    const rig = new TestProcess([byStock, node("node-a")], ["i-node-a"]);
    rig.intercept = ({ verb }) => (verb === "delete" ? failure(0) : undefined);
    rig.start(GUARD);
    await rig.clock.advance(2 * MINUTE);
    expect(rig.count("delete", "volumeattachments")).toBeGreaterThan(0);
    rig.put(pod("node-a"), holder());
    await rig.clock.advance(SECOND);
    rig.intercept = () => undefined;
    await rig.clock.advance(2 * MINUTE);
    expect(isDeleting(rig)).toEqual([false]);
  });

  test("writes nothing in a dry run, not even events", async () => {
    const rig = switchedOff([byStock, holder(), pod("node-a"), pod("node-b")]);
    const running = rig.start({ ...GUARD, cloud: true, repairs: [] });
    await rig.clock.advance(10 * MINUTE);
    expect(running.findings()).not.toEqual([]);
    expect(writes(rig)).toEqual([]);
  });

  test("reports a withheld step once, though other steps come and go meanwhile", async () => {
    const rig = switchedOff([byStock, holder({ ready: false })]);
    const withheld = [];
    rig.log.info = ({ action }, message) => message === "would act" && withheld.push(action);
    rig.start({ ...GUARD, cloud: true, repairs: ["release", "finish"] });
    await rig.clock.advance(2 * MINUTE);
    expect(attachments(rig)).toEqual([]);
    expect(withheld).toEqual(["taint"]);
  });

  test("never writes a Node's status, and makes each repair an Event", async () => {
    const rig = switchedOff([byStock, holder({ ready: false }), pod("node-a")]);
    rig.start({ ...GUARD, cloud: true });
    await rig.clock.advance(2 * MINUTE);
    expect(attachments(rig)).toEqual([]);
    expect(writes(rig).filter(({ subresource }) => subresource === "status")).toEqual([]);
    const repairs = rig.server.store.all("events").filter(({ reason }) => reason === "MooringRepair");
    expect(repairs.map(({ message }) => /; ([a-z-]+):/.exec(message)?.[1])).toEqual([
      ...["machine-off", "machine-off", "machine-off", "machine-off"],
      "already-free",
    ]);
  });
});

test("a machine that has vanished stays off while we release its disk, without new readings of it", async () => {
  const rig = new TestProcess([attached, holder(), nodeLease("node-a")]);
  rig.power.set("i-node-a", "not-found");
  let readingsAtDeletion: number | undefined;
  rig.server.store.observe(({ resource, after }) => {
    if (resource !== "volumeattachments" || !after?.metadata.deletionTimestamp) return;
    readingsAtDeletion ??= rig.diskReads.length;
    rig.areDisksReadable = false;
  });
  rig.start({ cloud: true });
  await rig.clock.advance(MINUTE);
  expect(readingsAtDeletion).toBeGreaterThan(1);
  expect(rig.calls).toEqual(["detach i-node-a"]);
});
