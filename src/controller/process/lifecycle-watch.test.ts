// A whole guard against the in-memory API server, and doctor on the same objects at the same moment.
import { expect, test } from "vitest";
import { failure, TestApi } from "../../../test/support/api.ts";
import { failedMount, NFS, pendingClaim, releasedPv } from "../../../test/support/doctor/lifecycle.ts";
import { waiter } from "../../../test/support/doctor/objects.ts";
import { CASES, NORMAL } from "../../../test/support/doctor/reports.ts";
import { SCENES } from "../../../test/support/doctor/scenes.ts";
import { attachment, node, pod, START_MS, withBasics } from "../../../test/support/objects.ts";
import { trimmer } from "../../adapters/kube/http/trim.ts";
import { UNREAD_WITH_LIFECYCLE } from "../../adapters/kube/unread.ts";
import { wordsOf } from "../../core/findings/catalogue.ts";
import { inOneLine } from "../../core/findings/pending.ts";
import { look } from "../../snapshot/look.ts";
import { SNAPSHOT_RESOURCES } from "../../snapshot/sink.ts";
import { GUARD_DEFAULTS } from "./options.ts";
import { run } from "./run.ts";

/** Every finding has opened by then. */
const SETTLED_MS = 400_000;
const STUCK_MOUNT = [NFS, node("node-a"), waiter("node-a"), failedMount("mount.nfs: Connection timed out")];

/** As the guard's transport delivers it. */
function trimmed({ resource, body, ...rest }) {
  const json = trimmer(UNREAD_WITH_LIFECYCLE[resource] ?? [])(Buffer.from(JSON.stringify(body)));
  return { ...rest, resource, body: JSON.parse(json.toString()) };
}

function clusterOf(objects) {
  const api = new TestApi();
  api.put(...objects.map(trimmed));
  const ignore = () => {};
  const environment = { clock: api.clock, random: () => 0.5, drivers: [], log: api.log };
  const telemetry = { operation: ignore, released: ignore };
  const guard = (options = {}) =>
    run({ ...GUARD_DEFAULTS, followsLifecycle: true, ...options }, { ...environment, api: api.transport(), telemetry });
  const told = () => api.server.store.all("events").filter(({ reason }) => reason === "VolumeStuck");
  return { api, guard, told };
}

async function expectAgreement(objects) {
  const { api, guard } = clusterOf(objects);
  const [whole, ofAttachments] = [guard({ repairs: [] }), guard({ repairs: [], followsLifecycle: false })];
  await api.clock.advance(SETTLED_MS);
  expect(
    whole
      .findings()
      .slice(0, ofAttachments.findings().length)
      .map(({ code }) => code),
  ).toEqual(ofAttachments.findings().map(({ code }) => code));
  const byGuard = whole.findings().slice(ofAttachments.findings().length);

  const known = new Map(SNAPSHOT_RESOURCES.map((resource) => [resource, "all"]));
  const read = async (sink) => {
    for (const { resource, body } of objects) sink.object(resource, body);
    return { known, unread: new Map(), listings: new Map(), warnings: [] };
  };
  const { problems } = await look({ read, nowMs: START_MS + SETTLED_MS });
  // Where a kubelet finds no device, doctor suspects a phantom. A guard asks its provider, and till then names the mount.
  const phantoms = problems.filter(({ code, suspected }) => code === "phantom-attachment" && suspected);
  const mounts = phantoms.filter(({ consequences }) => consequences.includes("stuck-mount"));
  const byDoctor = problems.filter(({ cause }) => cause);
  const expected = byDoctor.map((found) => {
    const { summary, next, steps } = wordsOf(found.code, found);
    const { code, claim, nodeName, pods } = found;
    const remedy = `${next} ${inOneLine(steps)}`;
    return {
      code,
      claim,
      node: nodeName,
      pods: pods.map(({ key }) => key),
      summary: expect.stringContaining(summary),
      remedy,
    };
  });
  for (const { claim, pods } of mounts) expected.push({ code: "stuck-mount", claim, pods: pods.map(({ key }) => key) });
  const inOrder = (all) =>
    all.toSorted((one, other) => `${one.claim}${one.pods}`.localeCompare(`${other.claim}${other.pods}`));
  expect(inOrder(byGuard)).toMatchObject(inOrder(expected));
  expect(api.warnings.filter((line) => /internal/.test(line))).toEqual([]);
  return byGuard;
}

test.each(CASES)("the guard agrees with doctor on %s", async (_name, code, _says, objects) => {
  const findings = await expectAgreement(withBasics(objects));
  if (/^(claim-|unschedulable|stuck-(mount|resize|deletion))/.test(code))
    expect(findings.map((one) => one.code)).toContain(code);
});

test.each(Object.entries(NORMAL))("the guard agrees with doctor on %s, some minutes later", async (_name, objects) => {
  await expectAgreement(withBasics(objects));
});

test.each(Object.entries(SCENES))("the guard agrees with doctor on the scenes of %s", async (_code, { failing }) => {
  for (const objects of Object.values(failing)) await expectAgreement(withBasics(objects));
});

test("a finding is told once, names no other pod, writes nothing else, and closes when the pod starts", async () => {
  const { api, guard, told } = clusterOf(withBasics(STUCK_MOUNT));
  const running = guard();
  await api.clock.advance(SETTLED_MS);
  expect(running.findings()).toMatchObject([{ code: "stuck-mount", severity: "critical", claim: "default/data" }]);
  expect(told()).toMatchObject([
    {
      involvedObject: { kind: "Pod", name: "db-on-node-a" },
      message: expect.stringMatching(/^stuck-mount: .*timed out/),
    },
  ]);
  const writes = api.requests.filter(({ verb, query }) => verb !== "get" && verb !== "list" && !query?.dryRun);
  expect(writes.map(({ resource }) => resource)).toEqual(["events"]);

  api.put(pod("node-a"));
  await api.clock.advance(11_000);
  expect(running.findings()).toEqual([]);
});

test.each([
  ["PersistentVolumeClaim", { name: "data", namespace: "default" }, [pendingClaim({ storageClassName: "typo" })]],
  ["PersistentVolume", { name: "old" }, [releasedPv("Delete")]],
])("with no pod waiting, the Event goes on the %s", async (kind, place, objects) => {
  const { api, guard, told } = clusterOf(objects);
  guard();
  await api.clock.advance(SETTLED_MS);
  expect(told().map(({ involvedObject: { uid, ...about } }) => about)).toEqual([{ apiVersion: "v1", kind, ...place }]);
});

test("trouble that begins later is found, though its Event comes before its pod", async () => {
  const { api, guard } = clusterOf(withBasics([NFS, node("node-a")]));
  const running = guard();
  await api.clock.advance(15_000);
  api.put(STUCK_MOUNT[3]);
  await api.clock.advance(8_000);
  api.put(waiter("node-a"));
  await api.clock.advance(60_000);
  expect(running.findings()).toMatchObject([{ summary: expect.stringContaining("timed out") }]);
});

test.each([
  ["a dry run finds it and tells nobody", { repairs: [] }, 1],
  ["a guard of other nodes leaves it", { selectsNode: () => false }, 0],
  ["a guard of one driver leaves it", { onlyDrivers: ["other.example"] }, 0],
])("%s", async (_name, options, amount) => {
  const { api, guard, told } = clusterOf(withBasics(STUCK_MOUNT));
  const running = guard(options);
  await api.clock.advance(SETTLED_MS);
  expect([running.findings().length, told()]).toEqual([amount, []]);
});

test("under a role without events and StorageClasses it stays ready, warns once of each, and picks up a new role", async () => {
  const missing = waiter("node-a", { name: "other", claimName: "typo" });
  const { api, guard } = clusterOf(withBasics([...STUCK_MOUNT, missing]));
  api.intercept = ({ verb, resource }) =>
    verb === "list" && ["events", "storageclasses"].includes(resource) ? failure(403) : undefined;
  const running = guard();
  await api.clock.advance(3 * SETTLED_MS);
  expect(running.status()).toMatchObject({ phase: "active", notReady: [] });
  expect(running.findings().map(({ code }) => code)).toEqual(["claim-missing"]);
  expect(api.warnings.filter((line) => line.includes("Without it")).sort()).toEqual([
    expect.stringContaining("events"),
    expect.stringContaining("storageclasses"),
  ]);

  api.intercept = () => undefined;
  await api.clock.advance(SETTLED_MS);
  expect(running.findings().map(({ code }) => code)).toEqual(["claim-missing", "stuck-mount"]);
});

test("a watch of events that breaks for good holds no write back", async () => {
  const { api } = clusterOf(withBasics([node("node-a")]));
  const direct = api.transport();
  let isBroken = false;
  const ends = [];
  const transport = {
    ...direct,
    request: (sent) =>
      isBroken && sent.resource === "events" && sent.verb !== "create"
        ? Promise.resolve(failure(503))
        : direct.request(sent),
    watch(target, onEvent) {
      if (isBroken && target.resource === "events") return { ended: Promise.resolve(failure(503)), cancel: () => {} };
      const watch = direct.watch(target, onEvent);
      if (target.resource === "events") ends.push(watch.cancel);
      return watch;
    },
  };
  const telemetry = { operation: () => {}, released: () => {} };
  const environment = { clock: api.clock, random: () => 0.5, drivers: [], log: api.log, api: transport, telemetry };
  run({ ...GUARD_DEFAULTS, followsLifecycle: true }, environment);
  await api.clock.advance(15_000);
  isBroken = true;
  for (const end of ends) end();
  api.put(attachment("node-a", { byStock: true }));
  await api.clock.advance(SETTLED_MS);
  expect(api.count("delete", "volumeattachments")).toBe(1);
});
