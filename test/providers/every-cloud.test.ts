import { describe, expect, test } from "vitest";
import { Code, isRealAnswer } from "../../src/core/attachment/calls.ts";
import { GroundTruth } from "../lab/ground-truth.ts";
import { until } from "../lab/wait.ts";
import { NEVER } from "./cloud-server.ts";
import { labWorld } from "./lab-world.ts";
import { AWS, BRIEF, CLUSTER, GCE, PATIENT, startCloud } from "./rig.ts";

const powers = (readings) => [...readings.values()].map(({ power }) => power);

// A fence agent has no disks, quota or API of its own to fail.
describe.for([AWS, GCE])("the cloud $name", (cloud) => {
  const holders = (reading) => reading.holders.map(({ nodeId }) => nodeId);

  test("only the cluster's own tag counts", async () => {
    const { machine, power } = await startCloud(cloud);
    expect((await power(machine({ cluster: CLUSTER }))).tagged).toBe(true);
    expect((await power(machine({ cluster: "other" }))).tagged).toBe(false);
  });

  test("a disk is held, free or missing", async () => {
    const { machine, disk, read } = await startCloud(cloud);
    const on = machine();
    expect(await read(disk(on, { sinceMs: 5_000 }))).toEqual({
      state: "found",
      holders: [{ nodeId: on.id, pending: false, sinceMs: 5_000 }],
    });
    expect(await read(disk())).toEqual({ state: "found", holders: [] });
    expect(await read({ handle: cloud.handle(999, on.zone) })).toEqual({ state: "missing" });
  });

  test("nothing is sent for no IDs, or for ones that are not the cloud's", async () => {
    const { provider, disks, server, machine, disk, read, power, detach } = await startCloud(cloud);
    const on = machine();
    const held = disk(on);
    await provider.readPower([], PATIENT);
    await disks.read([], PATIENT);
    for (const id of ["", "*", "vol-*", "i-*", "local-ebs://dev/xvdbz", `${held.handle}/../x`, `${on.id}?a=b`]) {
      expect((await read({ handle: id })).state).toBe("unknown");
      expect((await power({ id })).power).toBe("unknown");
      expect((await detach(held, { id })).code).toBe(Code.InvalidArgument);
      expect((await detach({ handle: id }, on)).code).toBe(Code.InvalidArgument);
    }
    expect(server.calls).toEqual([]);
  });

  test("a detach takes a shared disk from the named machine alone, and may be repeated", async () => {
    const { machine, disk, read, detach } = await startCloud(cloud);
    const [one, other] = [machine({ state: "stopped" }), machine()];
    const shared = disk(one);
    shared.attachments.push({ machineId: other.id });
    expect(holders(await read(shared))).toEqual([one.id, other.id]);
    expect((await detach(shared, one)).ok).toBe(true);
    expect((await detach(shared, one)).ok).toBe(true);
    expect(holders(await read(shared))).toEqual([other.id]);
  });

  test("a detach that rests on a stale read does not take the disk from its new owner", async () => {
    const { server, machine, disk, detach } = await startCloud(cloud);
    const [old, current] = [machine(), machine()];
    const moved = disk(old);
    server.freezeReads();
    moved.attachments = [{ machineId: current.id }];
    await detach(moved, old);
    expect(server.callsTo(/detach/i)).toHaveLength(1);
    expect(moved.attachments).toEqual([{ machineId: current.id }]);
  });

  test("a detach that may no longer be sent is not", async () => {
    const { server, machine, disk, detach } = await startCloud(cloud);
    const on = machine();
    expect(await detach(disk(on), on, { ...PATIENT, maySend: () => false })).toMatchObject({ isUnsent: true });
    expect(server.callsTo(/detach/i)).toEqual([]);
  });

  test("a root disk is unknown and stays, even on a stopped machine", async () => {
    const { machine, disk, read, detach } = await startCloud(cloud);
    const on = machine({ state: "stopped", rootDevice: "/dev/sdq" });
    const root = disk(on, { root: true, device: cloud === AWS ? "/dev/sdq" : undefined });
    expect((await detach(root, on)).code).toBe(Code.FailedPrecondition);
    expect((await read(root)).state).toBe("unknown");
  });

  test("a detach of a disk that the cloud does not know is not an OK", async () => {
    const { machine, detach } = await startCloud(cloud);
    expect((await detach({ handle: cloud.handle(999, cloud.zones[0]) }, machine())).code).toBe(Code.NotFound);
  });

  test("a slow detach shows as pending, is not sent twice, and holds up no other disk", async () => {
    const { server, machine, disk, read, detach, holdDetaches } = await startCloud(cloud);
    const [on, elsewhere] = [machine(), machine()];
    const slow = disk(on);
    const release = holdDetaches();
    const first = detach(slow, on);
    await until("it is pending", async () => (await read(slow)).holders[0].pending);
    await detach(slow, on, BRIEF);
    expect(server.callsTo(/detach/i)).toHaveLength(1);
    server.detachGate = () => undefined;
    expect((await detach(disk(elsewhere), elsewhere)).ok).toBe(true);
    release();
    expect((await first).ok).toBe(true);
    expect(holders(await read(slow))).toEqual([]);
  });

  test("a detach whose reply is lost is no real answer, and is not repeated unasked", async () => {
    const { server, machine, disk, detach } = await startCloud(cloud);
    const on = machine();
    server.intercept = ({ action }) => (action === cloud.permissions.detach ? "lost" : undefined);
    const result = await detach(disk(on), on);
    expect([result.ok, isRealAnswer(result)]).toEqual([false, false]);
    expect(server.callsTo(/detach/i)).toHaveLength(1);
  });

  test("a throttled read is repeated, but a throttled detach is handed back", async () => {
    const { server, machine, disk, power, detach } = await startCloud(cloud);
    const on = machine();
    server.throttleNext = 3;
    expect((await power(on)).power).toBe("running");
    expect(server.calls).toHaveLength(4);
    server.intercept = ({ action }) => {
      server.throttleNext = Number(action === cloud.permissions.detach);
    };
    const result = await detach(disk(on), on);
    expect([result.code, isRealAnswer(result, result)]).toEqual([Code.ResourceExhausted, false]);
  });

  test("a sweep is batched and paged, and so are reads that arrive together", async () => {
    const { server, disks, machine, disk, read, power } = await startCloud(cloud);
    const machines = Array.from({ length: 100 }, (_, n) => machine({ zone: cloud.zones[n % 2] }));
    const all = Array.from({ length: 2_000 }, (_, n) => disk(machines[n % 100]));
    server.pageSize = 150;
    const readings = await disks.read(
      all.map(({ handle }) => handle),
      PATIENT,
    );
    expect(all.map(({ handle }) => holders(readings.get(handle)))).toEqual(all.map((_, n) => [machines[n % 100].id]));
    expect(server.calls.splice(0).length).toBeLessThanOrEqual(21);
    expect(powers(await Promise.all(machines.map((each) => power(each))))).toEqual(Array(100).fill("running"));
    expect(server.calls.splice(0)).toHaveLength(2);
    await read(all[1_999]);
    expect(server.calls.length).toBeLessThanOrEqual(2);
  });

  test("power and single disks are read while a sweep is stalled", async () => {
    const { provider, server, disks, machine, disk, read, power } = await startCloud(cloud);
    const on = machine();
    const handles = Array.from({ length: 20_000 }, (_, n) => cloud.handle(n + 1, `zone-${n % 40}`));
    server.intercept = () => NEVER;
    const sweep = disks.read(handles, PATIENT);
    await until("the sweep has filled its slots", () => server.calls.length >= 8);
    server.intercept = () => undefined;
    expect((await power(on)).power).toBe("running");
    expect(holders(await read(disk(on)))).toEqual([on.id]);
    provider.close();
    expect(new Set([...(await sweep).values()].map(({ state }) => state))).toEqual(new Set(["unknown"]));
  });

  test("a list that breaks off shows no disk as missing", async () => {
    const { server, disks, disk } = await startCloud(cloud);
    const handles = Array.from({ length: 30 }, () => disk().handle);
    server.pageSize = 10;
    server.intercept = ({ params }) =>
      params.has("NextToken") || params.has("pageToken") ? { status: 500, body: "" } : undefined;
    const states = [...(await disks.read(handles, PATIENT)).values()].map(({ state }) => state);
    expect(states).toContain("unknown");
    expect(states).not.toContain("missing");
  });

  test("a failing zone makes only its own machines unknown", async () => {
    const { provider, server, machine } = await startCloud(cloud);
    const keys = cloud.zones.map((zone) => machine({ zone, state: "stopped" }).id);
    server.failingZones.set(cloud.zones[0], "error");
    const readings = await provider.readPower(keys, PATIENT);
    expect(keys.map((key) => readings.get(key).power)).toEqual(["unknown", "stopped"]);
  });

  test("a zone that hangs does not hold up another's machine", async () => {
    const { server, machine, power } = await startCloud(cloud);
    const [stuck, healthy] = cloud.zones.map((zone) => machine({ zone, state: "stopped" }));
    await Promise.all([power(stuck), power(healthy)]);
    server.failingZones.set(stuck.zone, "hang");
    const first = await Promise.race([power(stuck), power(healthy)]);
    expect(first.power).toBe("stopped");
    expect(await power(stuck, BRIEF)).toMatchObject({ power: "unknown", detail: expect.stringContaining("timed out") });
  });

  test.for([
    { status: 200, body: "" },
    { status: 200, body: "{}", type: "application/json" },
    { status: 200, body: "<html><body>Sign in</body></html>", type: "text/html" },
    { status: 404, body: "<html><body>Not Found</body></html>", type: "text/html" },
    { status: 502, body: "Bad Gateway", type: "text/plain" },
  ])("a proxy's $status $body is not absence", async (reply) => {
    const { server, machine, disk, read, power, detach } = await startCloud(cloud);
    const on = machine();
    server.intercept = () => reply;
    expect((await power(on)).power).toBe("unknown");
    expect((await read(disk(on))).state).toBe("unknown");
    expect((await detach(disk(on), on)).ok).toBe(false);
  });

  test("a cloud that cannot be reached says so", async () => {
    const { server, machine, power } = await startCloud(cloud);
    const on = machine();
    await power(on);
    server.stop();
    expect(await power(on)).toMatchObject({ power: "unknown", detail: expect.stringContaining("ECONNREFUSED") });
  });

  test("read-only credentials give readings, and the missing permission is named once", async () => {
    const { server, logged, machine, disk, read, power, detach } = await startCloud(cloud);
    server.denied.add(cloud.permissions.detach);
    for (const on of [machine(), machine()]) {
      const held = disk(on);
      expect((await detach(held, on)).code).toBe(Code.PermissionDenied);
      expect([(await power(on)).power, holders(await read(held))]).toEqual(["running", [on.id]]);
    }
    expect(logged).toEqual([expect.stringContaining(cloud.permissions.detach)]);
  });

  test.for(["power", "disk"])("without the permission to read %s, a held disk is unknown", async (what) => {
    const { server, logged, machine, disk, read } = await startCloud(cloud);
    const named = expect.stringContaining(cloud.permissions[what]);
    server.denied.add(cloud.permissions[what]);
    for (const on of [machine(), machine()])
      expect(await read(disk(on))).toEqual({ state: "unknown", detail: named, isUnread: true });
    expect(logged).toEqual([named]);
  });

  test("the lab's machines and disks can stand behind it", async () => {
    const truth = new GroundTruth();
    const world = labWorld(truth, "driver", () => ({ state: "stopped" }));
    const { read, power, detach } = await startCloud({ ...cloud, server: () => cloud.server(world) });
    const machine = truth.addMachine("a", cloud.machineId(1, cloud.zones[0]));
    const disk = truth.disk({ driver: "driver", handle: cloud.handle(1, cloud.zones[0]), uniqueName: "u" });
    disk.attach(machine);
    disk.mountedOn.add(machine);
    expect((await power({ id: machine.nodeId })).power).toBe("stopped");
    expect(holders(await read(disk))).toEqual([machine.nodeId]);
    await detach(disk, { id: machine.nodeId });
    expect([disk.attachedTo.size, truth.breaches]).toEqual([0, [expect.stringContaining("pulled while mounted")]]);
  });
});
