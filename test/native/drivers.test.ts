import { describe, expect, test } from "vitest";
import { Code, isInUseError, isNodeFull, isRealAnswer } from "../../src/core/attachment/calls.ts";
import { codeOfMessage } from "../../src/core/findings/error-signs.ts";
import { until } from "../lab/wait.ts";
import { NEVER } from "../providers/cloud-server.ts";
import { ec2Error } from "../providers/ec2-xml.ts";
import { gceIds } from "../providers/gce-server.ts";
import { AWS, GCE } from "../providers/rig.ts";
import { startNative } from "./rig.ts";

const holders = (disk) => disk.attachments.map(({ machineId }) => machineId);
const changes = (server) => server.callsTo(/tach/);
const polled = (server, count) => {
  const before = server.callsTo(/DescribeVolumes/).length;
  return until("it has polled", () => server.callsTo(/DescribeVolumes/).length >= before + count);
};

describe.for([AWS, GCE])("native attach on $name", (cloud) => {
  test("attach and detach may be repeated, also by a successor", async () => {
    const { machine, disk, attach, release, restart } = await startNative(cloud);
    const [on, data] = [machine(), disk()];
    const first = await attach(data, on);
    await restart();
    expect([await attach(data, on), holders(data)]).toEqual([first, [on.id]]);
    expect([(await release(data, on)).ok, holders(data), (await release(data, on)).ok]).toEqual([true, [], true]);
  });

  test("a read from before the last change is not believed", async () => {
    const { server, machine, disk, attach, release } = await startNative(cloud);
    const [on, data] = [machine(), disk()];
    let thaw = server.freezeReads();
    data.attachments.push({ machineId: on.id });
    const detached = release(data, on);
    await until("the detach is asked for all the same", () => holders(data).length === 0);
    thaw();
    expect((await detached).ok).toBe(true);

    data.attachments.push({ machineId: on.id });
    thaw = server.freezeReads();
    data.attachments = [];
    const attached = attach(data, on, {}, { intent: "another" });
    await until("the attach is asked for all the same", () => holders(data).length === 1);
    thaw();
    expect(await attached).toMatchObject({
      ok: true,
      value: cloud === AWS ? { devicePath: data.attachments[0].device } : {},
    });
  });

  test("each refusal is a final answer that leads to its finding", async () => {
    const { machine, disk, attach } = await startNative(cloud);
    const [on, other, full] = [machine(), machine(), machine({ slots: 0 })];
    const [inUse, far, noRoom, missing] = await Promise.all([
      attach(disk(other), on),
      attach(disk(undefined, {}, { zone: cloud.zones[1] }), on),
      attach(disk(), full),
      attach({ handle: cloud.handle(999, on.zone) }, on),
    ]);
    expect(
      [inUse, far, noRoom, missing].map((error) => [
        isInUseError(error),
        isRealAnswer(error, error),
        codeOfMessage(error.message),
      ]),
    ).toEqual([
      [true, true, undefined],
      [false, true, "zone-mismatch"],
      [false, true, "attach-limit"],
      [false, true, "disk-gone"],
    ]);
    expect(isNodeFull(noRoom)).toBe(true);
  });

  test("nothing is sent once it may not be, nor for a root disk", async () => {
    const { server, machine, disk, attach, release } = await startNative(cloud);
    const on = machine({ state: "stopped" });
    const never = { maySend: () => false };
    expect([await attach(disk(), on, {}, never), await release(disk(on), on, never)]).toMatchObject(
      Array(2).fill({ isUnsent: true }),
    );
    expect((await release(disk(on, { root: true }), on)).code).toBe(Code.FailedPrecondition);
    expect(changes(server)).toEqual([]);
  });

  test("a lost reply is no final answer, and the next try finds the same attach", async () => {
    const { server, machine, disk, attach, holdAttaches } = await startNative(cloud);
    const [on, data, land] = [machine(), disk(), holdAttaches()];
    server.intercept = ({ action }) => (/tach/.test(action) && changes(server).length === 1 ? "lost" : undefined);
    expect(isRealAnswer(await attach(data, on))).toBe(false);
    const second = attach(data, on);
    await until("it has asked again", () => changes(server).length > 1);
    land();
    expect([(await second).ok, holders(data)]).toEqual([true, [on.id]]);
  });

  test("many at once keep within the limits, and one poll serves them all", async () => {
    const { server, machine, disk, attach, holdAttaches } = await startNative(cloud);
    const [on, land] = [machine(), holdAttaches()];
    const disks = Array.from({ length: 40 }, () => disk());
    const results = Promise.all(disks.map((each) => attach(each, on)));
    await until("many are under way", () => changes(server).length >= 28);
    land();
    expect((await results).filter(({ ok }) => !ok)).toEqual([]);
    expect(changes(server)).toHaveLength(40);
    expect(server.calls.length - 40).toBeLessThan(40);
    expect(new Set(disks.map(({ attachments }) => attachments[0].device)).size).toBe(40);
    expect(server.longestQueue ?? 0).toBeLessThan(32);
  });
});

describe("EBS", () => {
  test("a name that is taken, hidden or just given up is passed over", async () => {
    const { machine, disk, attach, release } = await startNative(AWS);
    const [on, data] = [machine(), disk()];
    const nameOf = async () => (await attach(data, on)).value.devicePath;
    const first = await nameOf();
    await release(data, on);
    const second = await nameOf();
    await release(data, on);
    let refusals = 3;
    on.hiddenDevices = () => refusals-- > 0;
    expect(new Set([first, second, await nameOf()]).size).toBe(3);
    expect(refusals).toBe(-1);
  });

  test("a stuck attach is cancelled and made again under another name", async () => {
    const { server, machine, disk, attach, skip } = await startNative(AWS);
    const [on, data] = [machine(), disk()];
    server.attachGate = () => changes(server).length === 1 && NEVER;
    const result = attach(data, on);
    await polled(server, 3);
    skip(91_000);
    const { value } = await result;
    const sent = changes(server).map(({ action, params }) => `${action} ${params.get("Device")}`);
    expect([sent[1], sent.at(-1)]).toEqual(["ec2:DetachVolume null", `ec2:AttachVolume ${value.devicePath}`]);
    expect(sent[0]).not.toBe(sent.at(-1));
  });

  test("a stuck attach that nobody wants is cancelled for good, and one that may be mounted is not", async () => {
    const { server, machine, disk, attach, skip, holdAttaches } = await startNative(AWS);
    const on = machine();
    const [unwanted, offered] = [disk(), disk(on, { state: "attaching" })];
    holdAttaches();
    const settled = attach(unwanted, on, {}, { isSettling: true });
    const kept = attach(offered, on, {}, { wasOffered: true });
    await polled(server, 3);
    skip(91_000);
    expect(isRealAnswer(await settled)).toBe(true);
    offered.attachments[0].state = "attached";
    expect((await kept).ok).toBe(true);
    expect(new Set(server.callsTo(/Detach/).map(({ params }) => params.get("VolumeId")))).toEqual(
      new Set([unwanted.handle]),
    );
  });

  test("Multi-Attach is for shared block volumes alone", async () => {
    const { machine, disk, attach } = await startNative(AWS);
    const [one, other] = [machine(), machine()];
    const shared = disk(one, {}, { multiAttach: true });
    const many = { mode: "MULTI_NODE_MULTI_WRITER" };
    expect(isInUseError(await attach(shared, other))).toBe(true);
    expect((await attach(shared, other, many)).code).toBe(Code.InvalidArgument);
    expect(holders(shared)).toEqual([one.id]);
    expect((await attach(shared, other, { ...many, access: { type: "block" } })).ok).toBe(true);
    expect(holders(shared)).toEqual([one.id, other.id]);
  });

  test("a revoked key and a busy volume each say what is wrong", async () => {
    const { server, machine, disk, attach, release } = await startNative(AWS);
    const on = machine();
    server.intercept = ({ action }) =>
      action === "ec2:AttachVolume" ? ec2Error("CustomerKeyHasBeenRevoked", "No") : undefined;
    const revoked = await attach(disk(), on);
    expect([isInUseError(revoked), isRealAnswer(revoked), revoked.message]).toEqual([
      false,
      true,
      expect.stringContaining("KMS key"),
    ]);
    const busy = await release(disk(on, { state: "busy" }), on, { timeoutMs: 500 });
    expect([isRealAnswer(busy), busy.message]).toEqual([false, expect.stringContaining("still has it mounted")]);
  });
});

describe("Compute Engine", () => {
  const requestIds = (server) => changes(server).map(({ params }) => params.get("requestId"));

  test("a successor sends the same requestIds, past a failed operation to the running one", async () => {
    const { server, machine, disk, attach, restart, holdAttaches } = await startNative(GCE);
    const [on, data] = [machine(), disk()];
    server.operationErrors.push({ code: "INTERNAL_ERROR", message: "Internal error" });
    expect(await attach(data, on)).toMatchObject({ ok: false, message: expect.stringContaining("attachDisk failed") });
    const land = holdAttaches();
    void attach(data, on);
    await until("a second operation runs", () => server.operations.length === 2);
    await restart();
    const result = attach(data, on);
    await until("the successor has found it", () => changes(server).length === 4);
    land();
    expect([(await result).ok, server.operations.length]).toEqual([true, 2]);
    expect(requestIds(server).slice(2)).toEqual(requestIds(server).slice(0, 2));
  });

  test("a successor does not take an ended detach and a stale read for proof, when the disk has been attached since", async () => {
    const { server, machine, disk, attach, release, restart } = await startNative(GCE);
    const [on, data] = [machine(), disk()];
    await attach(data, on);
    await release(data, on);
    await attach(data, on);
    await restart();
    // The instance's record is read before the detach, and is true. The disk's is read after it, and is behind.
    server.intercept = ({ action }) => {
      if (action !== "compute.instances.detachDisk") return undefined;
      const held = data.attachments.splice(0);
      server.freezeReads();
      data.attachments.push(...held);
      return undefined;
    };
    expect([(await release(data, on)).ok, holders(data)]).toEqual([true, []]);
  });

  test("but it does not repeat one by a device name that another disk may have by now", async () => {
    const { server, machine, disk, release, restart } = await startNative(GCE);
    const on = machine();
    const data = disk(on, { device: "persistent-disk-1" });
    const held = [...data.attachments];
    await release(data, on);
    await restart();
    data.attachments = held;
    server.freezeReads();
    data.attachments = [];
    const other = disk(on, { device: "persistent-disk-1" });
    await release(data, on);
    expect(holders(other)).toEqual([on.id]);
  });

  test("regional and read-only disks get the name and mode that the node plugin expects, and are never forced", async () => {
    const { machine, disk, attach, release } = await startNative(GCE);
    const [one, other] = [machine(), machine({ zone: GCE.zones[1] })];
    const regional = disk(
      undefined,
      {},
      { handle: gceIds.disk("db").replace("zones/europe-west1-b", "regions/europe-west1") },
    );
    const reader = { readOnly: true, mode: "MULTI_NODE_READER_ONLY", attributes: { "force-attach": "true" } };
    for (const each of [one, other]) expect((await attach(regional, each, reader)).ok).toBe(true);
    expect(regional.attachments).toMatchObject(Array(2).fill({ device: "db_regional", readOnly: true }));
    expect([(await release(regional, one)).ok, holders(regional)]).toEqual([true, [other.id]]);
  });

  test("a disk that is there in the other mode, or is a writable multi-zone one, is refused", async () => {
    const { machine, disk, attach } = await startNative(GCE);
    const [one, data] = [machine(), disk()];
    expect((await attach(data, one, { readOnly: true })).ok).toBe(true);
    expect(await attach(data, one, {}, { intent: "another" })).toMatchObject({
      ok: false,
      message: expect.stringContaining("READ_ONLY"),
    });
    const copy = disk();
    const multiZone = { handle: copy.handle.replace("europe-west1-b", "multi-zone") };
    expect(await attach(multiZone, one)).toMatchObject({
      ok: false,
      message: expect.stringContaining("only read-only"),
    });
  });

  test("a detach from an instance that no longer exists succeeds only once the disk's own record agrees", async () => {
    const { machine, disk, release } = await startNative(GCE);
    const gone = machine({ state: "terminated" });
    const data = disk(gone);
    expect(isRealAnswer(await release(data, gone))).toBe(false);
    data.attachments = [];
    expect((await release(data, gone)).ok).toBe(true);
  });
});
