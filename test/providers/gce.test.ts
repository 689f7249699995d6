import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Code } from "../../src/core/calls.ts";
import { until } from "../lab/wait.ts";
import { scratch } from "./fence-rig.ts";
import { gceError } from "./gce-json.ts";
import { GCE_SECRETS, gceIds } from "./gce-server.ts";
import { BRIEF, GCE, PATIENT, startCloud } from "./rig.ts";

const [ZONE_B, ZONE_C] = GCE.zones;
const open = (name, location = "UNSPECIFIED") => ({ handle: `projects/UNSPECIFIED/zones/${location}/disks/${name}` });
const at = (name, zone = ZONE_B) => ({ handle: gceIds.disk(name, zone), zone });
const isDetach = ({ action }) => action.endsWith("detachDisk");
const requestIds = (server) => server.calls.filter(isDetach).map(({ params }) => params.get("requestId"));

test("a disk is detached by its real device name, not by a name that another disk has taken", async () => {
  const { machine, disk, detach } = await startCloud(GCE);
  const on = machine();
  const impostor = disk(on, { device: "data" });
  const data = disk(on, { device: "persistent-disk-1" }, at("data"));
  expect((await detach(data, on)).ok).toBe(true);
  expect([data.attachments.length, impostor.attachments.length]).toEqual([0, 1]);
});

test("a regional disk is read and detached apart from its zonal namesake", async () => {
  const { machine, disk, read, detach } = await startCloud(GCE);
  const on = machine();
  const zonal = disk(on, {}, at("data"));
  disk(on, {}, { handle: "projects/harbor/regions/europe-west1/disks/data", zone: "europe-west1" });
  const inTree = { handle: "projects/UNSPECIFIED/regions/europe-west1/disks/data" };
  expect((await read(inTree)).holders).toHaveLength(1);
  expect((await read(open("data"))).state).toBe("unknown");
  expect((await detach(open("data"), on)).code).toBe(Code.FailedPrecondition);
  expect((await detach(inTree, on)).ok).toBe(true);
  expect([(await read(inTree)).holders.length, zonal.attachments.length]).toEqual([0, 1]);
});

test.for([3, 60])("%i handles with no zone are found by one search", async (count) => {
  const { server, disks, machine, disk } = await startCloud(GCE);
  const on = machine({ zone: ZONE_C });
  const names = Array.from({ length: count }, (_, n) => `data-${n}`);
  for (const name of names.slice(1)) disk(on, {}, at(name, ZONE_C));
  const handles = names.map((name) => open(name).handle);
  const readings = await disks.read(handles, PATIENT);
  expect(handles.map((handle) => readings.get(handle).holders?.[0].nodeId)).toEqual([
    undefined,
    ...names.slice(1).fill(on.id),
  ]);
  expect(readings.get(handles[0]).state).toBe("missing");
  expect(server.callsTo(/disks/)).toHaveLength(1);
});

test("a partial search makes open handles unknown, and no others", async () => {
  const { server, disk, read } = await startCloud(GCE);
  disk(undefined, {}, at("data"));
  const hidden = disk(undefined, {}, at("data", ZONE_C));
  server.failingZones.set(ZONE_C, "error");
  expect(await read(open("data"))).toEqual({
    state: "unknown",
    detail: expect.stringContaining(ZONE_C),
    isUnread: true,
  });
  expect((await read(hidden)).state).toBe("unknown");
  expect((await read(open("data", ZONE_B))).state).toBe("found");
});

test("a multi-zone volume is detached from the copy that the instance has", async () => {
  const { machine, disk, read, detach } = await startCloud(GCE);
  const [one, other] = GCE.zones.map((zone) => machine({ zone }));
  for (const on of [one, other]) disk(on, {}, { ...at("model", on.zone), labels: { "goog-gke-multi-zone": "true" } });
  const volume = open("model", "multi-zone");
  expect((await read(volume)).holders).toHaveLength(2);
  expect((await detach(volume, other)).ok).toBe(true);
  expect((await read(volume)).holders).toEqual([{ nodeId: one.id, pending: false }]);
});

test("a disk is free only when the instance, too, has stopped listing it", async () => {
  const { machine, disk, read } = await startCloud(GCE);
  const on = machine();
  const held = disk(on);
  await read(held);
  for (const side of ["machine", "disk"]) {
    held.attachments[0].shownOnlyBy = side;
    expect((await read(held)).holders).toEqual([{ nodeId: on.id, pending: true }]);
  }
  held.attachments = [];
  expect((await read(held)).holders).toEqual([]);
});

test("a detach from a missing instance is an OK only once the disk's record agrees", async () => {
  const { server, machine, disk, detach } = await startCloud(GCE);
  const gone = machine({ state: "terminated" });
  const held = disk(gone);
  expect((await detach(held, gone)).code).toBe(Code.Aborted);
  held.attachments = [];
  expect((await detach(held, gone)).ok).toBe(true);
  expect(requestIds(server)).toEqual([]);
});

test("a 404 about the project is not a missing instance or disk", async () => {
  const { read, power } = await startCloud(GCE);
  expect((await power({ id: `projects/other/zones/${ZONE_B}/instances/a` })).power).toBe("unknown");
  expect((await read({ handle: `projects/other/zones/${ZONE_B}/disks/a` })).state).toBe("unknown");
});

test.for([
  ["INTERNAL_ERROR", Code.Internal],
  ["RESOURCE_OPERATION_RATE_EXCEEDED", Code.ResourceExhausted],
  ["INVALID_USAGE", Code.FailedPrecondition],
  ["RESOURCE_NOT_FOUND", Code.FailedPrecondition],
  ["SERVICE_ACCOUNT_ACCESS_DENIED", Code.PermissionDenied],
])("an operation that is DONE with %s has failed, and the next try is a new one", async ([code, expected]) => {
  const { server, machine, disk, detach } = await startCloud(GCE);
  const on = machine();
  const held = disk(on);
  server.operationErrors.push({ code, message: "No." });
  expect((await detach(held, on)).code).toBe(expected);
  expect((await detach(held, on)).ok).toBe(true);
  expect([held.attachments, server.operations.length]).toEqual([[], 2]);
});

test("after a lost reply the same requestId is sent, and there is one operation", async () => {
  const { server, machine, disk, detach, holdDetaches } = await startCloud(GCE);
  const on = machine();
  const held = disk(on);
  const release = holdDetaches();
  server.intercept = (call) => (isDetach(call) && requestIds(server).length === 1 ? "lost" : undefined);
  expect((await detach(held, on)).ok).toBe(false);
  const again = Promise.all([detach(held, on), detach(held, on)]);
  await until("it polls", () => server.callsTo(/zoneOperations/).length > 0);
  release();
  expect((await again).map(({ ok }) => ok)).toEqual([true, true]);
  expect([new Set(requestIds(server)).size, server.operations.length]).toEqual([1, 1]);
});

test("a recreated instance gets a requestId of its own", async () => {
  const { server, machine, disk, detach } = await startCloud(GCE);
  const on = machine();
  const held = disk(on);
  server.intercept = (call) => (isDetach(call) ? gceError(503, "backendError", "Try again") : undefined);
  await detach(held, on);
  on.incarnation = 1;
  await detach(held, on);
  expect(new Set(requestIds(server)).size).toBe(2);
});

test("a detach that outlives its caller keeps the disk pending until it is DONE, even if the disk has left", async () => {
  const { server, machine, disk, read, detach, holdDetaches } = await startCloud(GCE);
  const on = machine();
  const held = disk(on);
  const release = holdDetaches();
  await until("a detach times out with its operation polled", async () => {
    expect((await detach(held, on, BRIEF)).ok).toBe(false);
    return server.callsTo(/zoneOperations/).length > 0;
  });
  held.attachments = [];
  expect((await read(held)).holders).toEqual([{ nodeId: on.id, pending: true }]);
  expect((await detach(held, on)).ok).toBe(false);
  release();
  await until("it is free", async () => (await read(held)).holders.length === 0);
});

test("one instance's full queue is not taken for the project's quota", async () => {
  const { server, machine, disk, detach, holdDetaches } = await startCloud(GCE);
  const on = machine();
  holdDetaches();
  for (let n = 0; n < 32; n++) void detach(disk(on), on);
  await until("the queue is full", () => server.operations.length === 32);
  expect((await detach(disk(on), on)).code).toBe(Code.Aborted);
});

test("without the permission to poll, an accepted detach is an OK and is not queued twice", async () => {
  const { server, logged, machine, disk, detach, holdDetaches } = await startCloud(GCE);
  const on = machine();
  const held = disk(on);
  holdDetaches();
  server.denied.add("compute.zoneOperations.get");
  expect([(await detach(held, on)).ok, (await detach(held, on)).ok]).toEqual([true, true]);
  expect([server.operations.length, logged]).toEqual([1, [expect.stringContaining("compute.zoneOperations.get")]]);
});

test("a token that the server quotes is not passed on", async () => {
  const { server, machine, power } = await startCloud(GCE);
  server.intercept = ({ authorization }) => gceError(400, "invalid", `Bad header ${authorization}`);
  expect((await power(machine())).detail).toMatch(/Bad header Bearer \[hidden\]$/);
});

test("a damaged key file is named once, without its contents", async () => {
  const file = join(scratch(), "key.json");
  writeFileSync(file, GCE_SECRETS.subjectToken);
  const { logged, machine, power } = await startCloud(GCE, { GOOGLE_APPLICATION_CREDENTIALS: file });
  await power(machine());
  const { detail } = await power(machine());
  expect(detail).toMatch(/GOOGLE_APPLICATION_CREDENTIALS$/);
  expect(logged).toEqual([expect.stringContaining(detail)]);
});

test("an endpoint that is no plain URL is refused at the start, unquoted", async () => {
  const env = { CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE: "http://me:hunter2@127.0.0.1/" };
  await expect(startCloud(GCE, env)).rejects.toThrow(/^CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE is not(?!.*hunter2)/);
});
