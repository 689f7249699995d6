import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { folderWith } from "../../../test/support/http/rig.ts";
import { readBlockDevices } from "../../adapters/linux/block-devices.ts";
import { placeOf, podHome } from "../../adapters/linux/layout.ts";
import { parseMountinfo } from "../../adapters/linux/mountinfo.ts";
import { readMountReport, writeMountReport } from "../../core/facts/mount-report.ts";
import { csiVolume } from "../../core/volumes/identity.ts";
import { sha256 } from "../../util/sha256.ts";
import { IdleDisks } from "./idle-disks.ts";
import { findingOf, Inspector } from "./inspector.ts";

const VOLUME = csiVolume("qemu.mooring.test", "vol-0");
const POD = "49f26183-ff3f-4363-8ac3-49c07fd59669";
const VDB = { name: "vdb", device: "254:16", disk: "vdb", serial: "", hasFilesystem: false };
const PROCESS = { pid: 7, name: "db", podUid: POD, containerId: "c".repeat(64) };

/** A sample's volume becomes VOLUME, whose handle the sample does not give. */
function sample(name) {
  const table = readFileSync(new URL(`../../../test/samples/node/${name}.mountinfo`, import.meta.url), "utf8");
  return parseMountinfo(table.replace(/[0-9a-f]{64}/g, sha256(VOLUME.handle)));
}

function stateOf(mounts, changes = {}) {
  const dataFiles = new Map(mounts.flatMap(({ path }) => (placeOf(path) ? [[placeOf(path).home, VOLUME]] : [])));
  const empty = { namespaces: [], podDirectories: [], runningPods: new Set(), openFiles: () => [] };
  return { bootId: "boot", root: "/var/lib/kubelet", mounts, dataFiles, devices: [VDB], ...empty, ...changes };
}

function inspect(states, { listed = true, pods = [], attaches = true, mounts = undefined } = {}) {
  const inUse = new Set(listed ? [VOLUME.uniqueName] : []);
  const node = { attached: new Map(attaches ? [[VOLUME.uniqueName, ""]] : []), listedInUse: inUse, inUse, mounts };
  const queue = [states].flat();
  const inspector = new Inspector({ look: () => queue.shift() }, { monotonicMs: () => 0 }, "node-a");
  const looks = queue
    .slice()
    .map(() => inspector.inspect(node, { node, pods: new Map(pods), pvs: new Map(), attaching: new Set() }));
  const { mounted, traces, faults } = looks.at(-1);
  const fixes = faults.flatMap((one) => one.fixes.map(({ action, path }) => `${action} ${path.split("/").at(-1)}`));
  return {
    isMounted: mounted.length > 0,
    codes: faults.map(({ code }) => code),
    fixes,
    faults,
    report: { bootId: "boot", mounted, traces },
  };
}

const LIVE = [[POD, { key: "default/db", isLive: true, volumes: new Map([["vol-0", VOLUME]]) }]];

test.each([
  ["healthy", {}],
  ["root-bind", {}],
  ["root-symlink", { root: "/data/kubelet" }],
])("%s is mounted and has no fault while a pod wants it", (name, changes) => {
  expect(inspect(stateOf(sample(name), changes), { pods: LIVE })).toMatchObject({ isMounted: true, codes: [] });
});

test.each([
  ["released", {}, false, [], false],
  ["stuck-busy", {}, true, ["stuck-unmount"], true],
  ["root-bind", {}, true, ["stuck-unmount"], true],
  ["stuck-extra-bind", {}, true, ["mount-references"], true],
  ["stuck-staging-vol-data-empty", { dataFiles: new Map() }, true, ["vol-data-missing"], true],
  ["staging-vol-data-deleted", { dataFiles: new Map() }, false, ["stuck-unmount"], true],
  ["detached-while-mounted", { devices: [] }, false, ["dead-mount"], false],
])("%s, with no pod", (name, changes, listed, codes, isMounted) => {
  expect(inspect(stateOf(sample(name), changes), { listed })).toMatchObject({ codes, isMounted });
});

test("the staging mount is the kubelet's to unmount for as long as it lists the volume", () => {
  const state = stateOf(sample("healthy"));
  expect(inspect(state).fixes).toEqual(["unmount mount"]);
  expect(inspect(state, { listed: false }).fixes).toEqual(["unmount mount", "unmount globalmount"]);
  expect(inspect(stateOf(sample("stuck-extra-bind")), { listed: false }).fixes).toEqual([]);
});

test.each([
  ["a force-deleted pod still has a process", { runningPods: new Set([POD]) }],
  ["not every process can be seen", { blindSpot: "no hostPID" }],
])("nothing is unmounted while %s", (_name, changes) => {
  expect(inspect(stateOf(sample("healthy"), changes), { listed: false })).toMatchObject({
    codes: ["stuck-unmount"],
    fixes: [],
  });
});

test.each(["healthy", "stuck-busy"])("in %s a dead mount is left alone while a live pod wants the volume", (name) => {
  const dead = stateOf(sample(name), { devices: [] });
  expect(inspect(dead, { listed: false, pods: LIVE })).toMatchObject({ codes: ["dead-mount"], fixes: [] });
  expect(inspect(dead, { listed: false }).fixes).toContain("unmount globalmount");
});

test("a gone pod's directory stays for as long as the kubelet lists its volume", () => {
  const home = podHome(POD, "vol-0");
  const left = { dataFiles: new Map([[home, VOLUME]]), podDirectories: [{ uid: POD, volumePaths: [home] }] };
  expect([true, false].map((listed) => inspect(stateOf([], left), { listed }).fixes)).toEqual([
    [],
    ["remove-directory vol-0", `remove-directory ${POD}`],
  ]);
});

test("a pod's file is not rewritten when its PersistentVolume names another disk than the one mounted", () => {
  const mounts = sample("healthy");
  const dataFiles = new Map(
    [...stateOf(mounts).dataFiles].map(([home, data]) => [home, home.startsWith("pods") ? "damaged" : data]),
  );
  const other = [[POD, { ...LIVE[0][1], volumes: new Map([["vol-0", csiVolume(VOLUME.driver, "vol-9")]]) }]];
  expect(inspect(stateOf(mounts, { dataFiles }), { pods: LIVE }).fixes).toEqual(["write-vol-data vol-0"]);
  expect(inspect(stateOf(mounts, { dataFiles }), { pods: other })).toMatchObject({
    codes: ["vol-data-missing"],
    fixes: [],
  });
});

test("a raw volume counts as mounted for as long as a process has its device open", () => {
  const path = `/var/lib/kubelet/plugins/kubernetes.io/csi/volumeDevices/vol-0/dev/${POD}`;
  const mapped = stateOf(parseMountinfo(`40 22 0:5 /vdb ${path} rw - devtmpfs dev rw\n`));
  const openFiles = () => [{ process: PROCESS, path: "/dev/raw", device: VDB.device }];
  expect(inspect([mapped, stateOf([])], { listed: false })).toMatchObject({ isMounted: false, codes: [] });
  const { isMounted, faults } = inspect([mapped, stateOf([], { openFiles })], { listed: false });
  expect([isMounted, findingOf(faults[0], "node-a")]).toMatchObject([
    true,
    { code: "leaked-mount", evidence: [`process 7 (db) in container cccccccccccc of pod ${POD} has /dev/raw open`] },
  ]);
});

test("a finding has no credential, and reads back as written, so the agent does not write it for ever", () => {
  const mapped = bindOf("/vdb");
  const openFiles = () => [{ process: PROCESS, path: "/cache/token=hunter2", device: VDB.device }];
  const { faults, report } = inspect([mapped, stateOf([], { openFiles })], { listed: false });
  const { summary, evidence, remedy, code } = findingOf(faults[0], "node-a");
  const fault = { code, volume: "", summary, evidence, remedy, sinceMs: 0 };
  const written = writeMountReport({ ...report, atMs: 0, idle: [], troubles: [fault] });
  expect(written).toContain("/cache/token=[hidden]");
  expect(readMountReport(written).troubles).toEqual([fault]);
});

const RAW_PATH = `/var/lib/kubelet/plugins/kubernetes.io/csi/volumeDevices/vol-0/dev/${POD}`;
const bindOf = (root) => stateOf(parseMountinfo(`40 22 0:5 ${root} ${RAW_PATH} rw - devtmpfs dev rw\n`));

test("a kubelet lists no volume that does not attach, so such a one's staging mount is never taken for forgotten", () => {
  expect(inspect(stateOf(sample("stuck-busy")), { listed: false, attaches: false }).fixes).toEqual([]);
});

test.each([
  [
    "an extra mount",
    stateOf(sample("stuck-busy")),
    stateOf(sample("stuck-extra-bind").filter(({ path }) => !placeOf(path))),
  ],
  ["an open raw device", bindOf("/vdb"), stateOf([], { openFiles: () => [{ process: PROCESS, device: VDB.device }] })],
])("a new agent learns from the report which disk is the volume, and so finds %s", (_name, before, after) => {
  expect(inspect(after, { listed: false, mounts: inspect(before).report }).isMounted).toBe(true);
});

test("a raw volume is dead once its device is, though another disk has the name, and is never unmounted", () => {
  expect(inspect(bindOf("/vdb//deleted"), { listed: false })).toMatchObject({
    isMounted: false,
    codes: ["dead-mount"],
    fixes: [],
  });
});

test("a subPath that nothing explains does not hide its disk", () => {
  const mounts = parseMountinfo(
    `40 22 254:16 /a /var/lib/kubelet/pods/${POD}/volume-subpaths/x/app/0 rw - ext4 /dev/vdb rw\n`,
  );
  const devices = [{ ...VDB, serial: VOLUME.handle, hasFilesystem: true }];
  expect(inspect(stateOf(mounts, { devices, dataFiles: new Map() }), { listed: false }).isMounted).toBe(true);
});

test("a pod's missing directory is no loss where a finalizer explains why the pod is still there", () => {
  const state = stateOf(sample("stuck-pod-dir-removed"), { podDirectories: [{ uid: POD, volumePaths: [] }] });
  const ending = (awaitsKubelet) => ({ pods: [[POD, { ...LIVE[0][1], isLive: false, awaitsKubelet }]] });
  expect([true, false].map((one) => inspect(state, ending(one)).codes)).toEqual([
    ["vol-data-missing"],
    ["stuck-unmount"],
  ]);
});

test("a disk behind a loop device is in use", () => {
  const files = {
    "class/block/vdb/dev": "254:16",
    "class/block/loop0/dev": "7:0",
    "class/block/loop0/loop/backing_file": "/dev/vdb",
  };
  expect(readBlockDevices(folderWith(files)).map(({ name, hasFilesystem }) => [name, hasFilesystem])).toEqual([
    ["loop0", false],
    ["vdb", true],
  ]);
});

const SPARE = { ...VDB, serial: "vol-spare" };
const PARTITION = { name: "vdb1", device: "254:17", disk: "vdb", serial: "", hasFilesystem: false };
const onPartition = parseMountinfo("40 22 254:17 / /backup rw - xfs /dev/vdb1 rw\n");

test.each([
  ["nothing uses it", {}, true, ["vol-spare"]],
  ["a partition is mounted", { mounts: onPartition }, true, []],
  ["a container has it mounted", { namespaces: [{ process: PROCESS, mounts: onPartition }] }, true, []],
  ["a process has it open", { openFiles: () => [{ device: PARTITION.device }] }, true, []],
  ["the kernel has claimed it", {}, false, []],
  ["it has a second path", { devices: [SPARE, { ...SPARE, name: "vdc", disk: "vdc" }] }, true, []],
  ["not every process can be seen", { blindSpot: "no hostPID" }, true, []],
])("a disk is idle after two minutes, or not, when %s", (_name, changes, isUnclaimed, serials) => {
  const idle = new IdleDisks({ isUnclaimed: () => isUnclaimed });
  const at = (nowMs) =>
    idle.serials(stateOf([], { devices: [SPARE, PARTITION], ...changes }), { attached: new Map(), inUse: [] }, nowMs);
  expect([at(0), at(119_000), at(120_000)]).toEqual([[], [], serials]);
});
