import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { NO_ANSWER } from "../../adapters/kube/transport.ts";
import { directTransport } from "../../sim/api/direct-transport.ts";
import { ApiServer } from "../../sim/api/server.ts";
import { VirtualClock } from "../../sim/clock.ts";
import { sleep } from "../../util/timers.ts";
import { runRepair } from "./repair.ts";

const VOLUME = "kubernetes.io/csi/disk.example^vol-1";
const ATTACHMENT = `csi-${createHash("sha256").update("vol-1disk.examplenode-a").digest("hex")}`;
const LEASE = "kube-node-lease/node-a";
const OUT_OF_SERVICE = { key: "node.kubernetes.io/out-of-service", effect: "NoExecute" };

/** A volume attached to node-a that no pod wants. It has no finalizer, so deleting it is the whole repair. */
function cluster({ ready = "True", inUse = false, taints = undefined } = {}) {
  const clock = new VirtualClock();
  const server = new ApiServer(clock);
  const annotations = { "volumes.kubernetes.io/controller-managed-attach-detach": "true" };
  const status = { conditions: [{ type: "Ready", status: ready }], volumesInUse: inUse ? [VOLUME] : [] };
  const csi = { driver: "disk.example", volumeHandle: "vol-1" };
  const spec = { attacher: "disk.example", nodeName: "node-a", source: { persistentVolumeName: "pv-1" } };
  const lease = { leaseDurationSeconds: 40, renewTime: "2020-01-01T00:00:00.000000Z" };
  server.add("nodes", { metadata: { name: "node-a", annotations }, spec: { taints }, status }, "test");
  const drivers = [{ name: "disk.example", nodeID: "i-node-a" }];
  server.add("csinodes", { metadata: { name: "node-a" }, spec: { drivers } }, "test");
  server.add("leases", { metadata: { name: "node-a", namespace: "kube-node-lease" }, spec: lease }, "test");
  server.add(
    "persistentvolumes",
    { metadata: { name: "pv-1" }, spec: { csi, accessModes: ["ReadWriteOnce"] } },
    "test",
  );
  server.add("volumeattachments", { metadata: { name: ATTACHMENT }, spec, status: { attached: true } }, "test");

  async function run(request, ask, api = directTransport(server, clock), provider = undefined) {
    const lines = [];
    const ignore = () => {};
    const log = { debug: ignore, info: ignore, warn: ignore, error: ignore };
    const terminal = { say: (line) => lines.push(line), command: ignore, note: ignore, ask };
    const world = { clock, random: () => 0.5, api, drivers: [], log, provider };
    const ending = runRepair({ waitMs: 60_000, dryRun: false, freeOrphans: false, ...request }, world, terminal).catch(
      (error) => error.message,
    );
    await clock.advance(300_000);
    return { result: await ending, text: lines.join("\n") };
  }
  const renew = () =>
    server.change("leases", LEASE, { spec: { renewTime: `2020-01-01T00:00:10.${clock.monotonicMs()}Z` } }, "test");
  const pause = () => new Promise((resolve) => clock.after(5_000, resolve));
  return { clock, server, run, renew, pause, attachment: () => server.store.get("volumeattachments", ATTACHMENT) };
}

test.each([
  { answer: true, isKept: false },
  { answer: false, isKept: true },
])("the answer $answer decides", async ({ answer, isKept }) => {
  const { run, attachment } = cluster();
  expect((await run({}, async () => answer)).result).toBe(answer);
  expect(attachment() !== undefined).toBe(isKept);
});

test("a repair whose ground lapses while the person thinks is not made", async () => {
  const { run, server, attachment } = cluster();
  const { result, text } = await run({}, async () => {
    server.change("nodes", "node-a", { status: { volumesInUse: [VOLUME] } }, "test");
    return true;
  });
  expect(text).toMatch(/1 safe repair.*Still waiting.*stuck-unmount/s);
  expect([result, attachment()?.metadata.deletionTimestamp, attachment()?.status.attached]).toEqual([
    false,
    undefined,
    true,
  ]);
});

test.each([
  [{ volume: "pv-1" }, true],
  [{ volume: "pv/pv-1" }, true],
  [{ volume: "vol-1" }, true],
  [{ volume: VOLUME }, true],
  [{ volume: "vol-10" }, false],
  [{ node: "node-a" }, true],
  [{ node: "node-b" }, false],
])("the filter %o selects it: %s", async (filter, selects) => {
  const { run, attachment } = cluster();
  await run({ yes: true, ...filter });
  expect(attachment() === undefined).toBe(selects);
});

test("the operator's word is refused for a kubelet that renews its Lease by a wrong clock", async () => {
  const { run, clock, renew, attachment } = cluster({ ready: "False", inUse: true });
  clock.after(9_000, renew);
  expect((await run({ nodeIsOff: "node-a", yes: true })).result).toMatch(/refusing --node-is-off/);
  expect(attachment().metadata.annotations).toBeUndefined();
});

test("the operator's word is refused when the kubelet comes back while the person thinks", async () => {
  const { run, renew, pause, attachment } = cluster({ ready: "Unknown", inUse: true });
  const { result } = await run({ nodeIsOff: "node-a" }, async () => {
    await pause();
    renew();
    return true;
  });
  expect(result).toMatch(/refusing --node-is-off/);
  expect(attachment().metadata.annotations).toBeUndefined();
});

test("a taint that was set on the operator's word is lifted when the kubelet refutes it", async () => {
  const { run, server, clock, renew } = cluster({ ready: "Unknown", inUse: true });
  server.change(
    "volumeattachments",
    ATTACHMENT,
    { metadata: { finalizers: ["external-attacher/disk-example"] } },
    "test",
  );
  const taints = () => server.store.get("nodes", "node-a").spec.taints ?? [];
  let taintsBefore = [];
  clock.after(30_000, () => {
    taintsBefore = taints();
    renew();
  });
  const { result } = await run({ nodeIsOff: "node-a", yes: true });
  expect([result, taintsBefore.length, taints()]).toEqual([expect.stringMatching(/^refusing/), 1, []]);
});

test("the operator's word is not acted on while the last answer about its Lease is old", async () => {
  const { run, server, clock, renew, pause, attachment } = cluster({ ready: "Unknown", inUse: true });
  const api = directTransport(server, clock);
  let isSlow = false;
  const request = async (call) => {
    const response = await api.request(call);
    if (isSlow && call.resource === "leases") await sleep(clock, 8_000);
    return response;
  };
  const ask = async () => {
    await pause();
    isSlow = true;
    clock.after(4_000, renew);
    return true;
  };
  const { result } = await run({ nodeIsOff: "node-a" }, ask, { ...api, request });
  expect(result).toMatch(/refusing --node-is-off/);
  expect(attachment().metadata.annotations).toBeUndefined();
});

test("the operator's word frees a volume of a silent node that still looks ready", async () => {
  const { run, attachment } = cluster({ inUse: true });
  expect((await run({ nodeIsOff: "node-a", yes: true })).result).toBe(true);
  expect(attachment()).toBeUndefined();
});

test.each([
  ["mooring", undefined],
  ["nodeshutdown", [{ ...OUT_OF_SERVICE, value: "nodeshutdown" }]],
])("of a taint with the value %s, lifting leaves %o", async (value, left) => {
  const { run, server } = cluster({ taints: [{ ...OUT_OF_SERVICE, value }] });
  await run({ liftTaints: true, yes: true });
  expect(server.store.get("nodes", "node-a").spec?.taints).toEqual(left);
});

test.each([
  ["is back", "True", "2000-01-01T00:00:00Z", { yes: true }, false],
  ["is back, in a dry run", "True", "2000-01-01T00:00:00Z", { dryRun: true }, true],
  ["is silent", "Unknown", "2000-01-01T00:00:00Z", { yes: true }, true],
  ["may only look alive", "True", "2999-01-01T00:00:00Z", { yes: true }, true],
])("the taint that a killed run left, where the kubelet %s", async (_name, ready, timeAdded, request, stays) => {
  const { run, server } = cluster({ ready, inUse: true, taints: [{ ...OUT_OF_SERVICE, value: "mooring", timeAdded }] });
  await run(request);
  expect(server.store.get("nodes", "node-a").spec?.taints !== undefined).toBe(stays);
});

test("an API server that does not answer ends the pass with its address", async () => {
  const request = async () => ({ status: NO_ANSWER, body: { message: "connection refused" } });
  const { result } = await cluster().run({}, undefined, { server: "https://nowhere", request, close() {} });
  expect(result).toMatch(/no answer from the API server at https:\/\/nowhere/);
});

test.each([0, 30, 40, 90, 200])("the last repair has its event, with requests that take %i ms", async (latencyMs) => {
  const { run, server, clock } = cluster();
  const direct = directTransport(server, clock);
  const request = (sent) => sleep(clock, latencyMs).then(() => direct.request(sent));
  await run({}, async () => true, { ...direct, request });
  expect(server.store.all("events").map(({ reason }) => reason)).toEqual(["MooringRepair"]);
});

test("the look lasts until a slow sweep has read every disk", async () => {
  const { run, server, clock } = cluster({ inUse: true });
  for (let n = 2; n <= 30; n++) {
    const spec = { csi: { driver: "disk.example", volumeHandle: `vol-${n}` }, accessModes: ["ReadWriteOnce"] };
    server.add("persistentvolumes", { metadata: { name: `pv-${n}` }, spec }, "test");
  }
  const seen = new Set();
  const read = async (handles) => {
    for (const handle of handles) seen.add(handle);
    return new Map();
  };
  const disks = { sweepPace: { disks: 1, everyMs: 2_000 }, read };
  const provider = { name: "cloud", driver: "disk.example", machineKey: () => undefined, close: () => {}, disks };
  await run({ dryRun: true }, undefined, directTransport(server, clock), provider);
  expect(seen.size).toBe(30);
});

function providerThatSays(reading) {
  const readPower = async (keys) => new Map(keys.map((key) => [key, { detail: "", tagged: true, ...reading }]));
  return { name: "cloud", driver: undefined, machineKey: () => "i-1", readPower, close: () => {} };
}

test.each([
  ["running", "running"],
  ["suspended", "hibernated"],
])("the operator's word is refused for a machine that its provider calls %s", async (power, said) => {
  const { run, attachment } = cluster({ ready: "Unknown", inUse: true });
  const { result, text } = await run(
    { nodeIsOff: "node-a", yes: true },
    undefined,
    undefined,
    providerThatSays({ power }),
  );
  expect(result).toMatch(new RegExp(`refusing --node-is-off: .*i-1.* ${said}.*; stop the machine`));
  expect([text, attachment().metadata.annotations]).toEqual(["", undefined]);
});

test.each([{ power: "unknown" }, { power: "suspended", mayBeOff: true }])(
  "the operator's word settles a reading of %o",
  async (reading) => {
    const { run, attachment } = cluster({ ready: "Unknown", inUse: true });
    await run({ nodeIsOff: "node-a", yes: true }, undefined, undefined, providerThatSays(reading));
    expect(attachment()).toBeUndefined();
  },
);

test("the operator's word is refused when the machine starts while the person thinks", async () => {
  const { run, pause, attachment } = cluster({ ready: "Unknown", inUse: true });
  const reading = { power: "unknown" };
  const ask = async () => {
    reading.power = "running";
    for (let waits = 0; waits < 2; waits++) await pause();
    return true;
  };
  const { result } = await run({ nodeIsOff: "node-a" }, ask, undefined, providerThatSays(reading));
  expect([result, attachment().metadata.annotations]).toEqual([expect.stringMatching(/^refusing/), undefined]);
});

test.each([
  ["a reading is lifted, since nothing would notice the machine start", {}, "stopped", undefined],
  ["an operator's word stays", { nodeIsOff: "node-a" }, "unknown", [{ value: "mooring" }]],
])("at the end, a taint that rests on %s", async (_name, request, power, taints) => {
  const { run, server, attachment } = cluster({ ready: "Unknown", inUse: true });
  const { text } = await run({ yes: true, ...request }, undefined, undefined, providerThatSays({ power }));
  expect([text, attachment()]).toEqual([expect.stringContaining("Done: Taint node node-a"), undefined]);
  expect(server.store.get("nodes", "node-a").spec?.taints?.map(({ value }) => ({ value }))).toEqual(taints);
});
