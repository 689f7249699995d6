import { expect, onTestFinished } from "vitest";
import { HttpTransport } from "../src/adapters/kube/http/http-transport.ts";
import { loadClusterAccess } from "../src/adapters/kube/http/kubeconfig.ts";
import { POD_LIST } from "../src/adapters/kube/http/pod-list.ts";
import { identify, parsePod } from "../src/adapters/kube/parse.ts";
import { OWN_TAINT } from "../src/core/facts/records.ts";
import { podSpec } from "./lab/cluster.ts";
import { test } from "./lab/fixture.ts";
import { inParallel } from "./lab/wait.ts";

// Node.js can emit a stream's data before its response, when a reply arrives during a write. That takes many tries.
test("no reply loses its first bytes when many cross on one connection", async ({ lab }) => {
  const failures = [];
  for (let connection = 0; connection < 10; connection++) {
    const access = loadClusterAccess({ kubeconfig: lab.plane.adminKubeconfig, env: {} });
    const transport = new HttpTransport(access, { userAgent: "test" });
    await inParallel(Array.from({ length: 200 }), 20, async () => {
      const { status, body } = await transport.request({ verb: "list", resource: "csinodes", timeoutMs: 60_000 });
      if (status !== 200) failures.push(body);
    });
    transport.close();
  }
  expect(failures).toEqual([]);
});

const DISK = { fsType: "xfs", readOnly: true };
const SOURCES = [
  { persistentVolumeClaim: { claimName: "data" } },
  {
    ephemeral: {
      volumeClaimTemplate: { spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } } },
    },
  },
  ...[{}, DISK].flatMap((more) => [
    { awsElasticBlockStore: { volumeID: "aws://z/vol-1", ...(more.fsType && { partition: 2 }), ...more } },
    { gcePersistentDisk: { pdName: "pd", ...(more.fsType && { partition: 3 }), ...more } },
    { azureDisk: { diskName: "d", diskURI: "/subscriptions/s/d", kind: "Managed", cachingMode: "None", ...more } },
    { azureFile: { secretName: "account", shareName: "files", readOnly: more.readOnly } },
    { cinder: { volumeID: "cinder", ...more } },
    { vsphereVolume: { volumePath: "[é] a.vmdk", fsType: more.fsType, storagePolicyName: more.fsType } },
    { portworxVolume: { volumeID: "px", ...more } },
    { iscsi: { targetPortal: "127.0.0.1", iqn: "iqn.2001-04.com.example:d", lun: more.fsType ? 4 : 0, ...more } },
    { fc: { targetWWNs: ["a", "b"], lun: more.fsType ? 5 : 0, ...more } },
    { fc: { wwids: ["c", "d"], ...more } },
    { rbd: { monitors: ["127.0.0.1"], image: "db", pool: more.fsType, ...more } },
    { flexVolume: { driver: "example/flex", ...more } },
  ]),
  { azureDisk: { diskName: "d", diskURI: "https://blob/d", kind: "Shared" } },
];
const TOLERATIONS = [
  { operator: "Exists" },
  { operator: "Exists", effect: "NoSchedule" },
  { key: "other", operator: "Exists" },
  { key: "node.kubernetes.io/out-of-service", value: "other" },
  ...[undefined, 0, -1, 2 ** 40].map((tolerationSeconds) => ({ ...OWN_TAINT, effect: "NoExecute", tolerationSeconds })),
];
const CONTAINERS = [
  { state: { running: {} } },
  { state: { waiting: {} } },
  { state: { waiting: {} }, restartCount: 1 },
  { state: { waiting: {} }, lastState: { terminated: { exitCode: 1 } } },
  { state: { terminated: { exitCode: 0 } } },
  { state: {} },
];
const STATUSES = [
  { phase: "Running" },
  { phase: "Succeeded" },
  ...["containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses"].flatMap((list) =>
    CONTAINERS.map((container) => ({ [list]: [{ name: "app", image: "app", ...container }] })),
  ),
];

test("pods listed as protobuf give the facts that they give as JSON, and refusals are read too", async ({ lab }) => {
  const count = Math.max(SOURCES.length, STATUSES.length);
  await inParallel([...Array(count).keys()], 8, async (n) => {
    const metadata = { name: `pod-${n}`, finalizers: ["example.com/hold"] };
    const volumes = [
      { name: "scratch", emptyDir: {} },
      { name: "disk", ...SOURCES[n % SOURCES.length] },
    ];
    const tolerations = [TOLERATIONS[n % TOLERATIONS.length]];
    await lab.api.create("pods", { metadata, spec: { nodeName: `node-${n}`, tolerations, ...podSpec(volumes) } });
    await lab.api.patchStatus("pods", metadata.name, STATUSES[n % STATUSES.length]);
    if (n % 5 < 3) await lab.api.delete("pods", metadata.name, { gracePeriodSeconds: [0, 30, 2 ** 32][n % 5] });
  });
  const access = loadClusterAccess({ kubeconfig: lab.plane.adminKubeconfig, env: {} });
  const transport = new HttpTransport(access, { userAgent: "test", protobufLists: { pods: POD_LIST } });
  onTestFinished(() => transport.close());
  const list = (query) => transport.request({ verb: "list", resource: "pods", query, timeoutMs: 60_000 });

  const { body: first } = await list({ limit: "10" });
  const { body: rest } = await list({ continue: first.metadata.continue });
  expect([first.items.length, rest.metadata.continue, first.items[0].spec.containers]).toEqual([10, "", undefined]);
  const factsOf = (pod) => parsePod(pod, identify(pod));
  const expected = (await lab.api.list("pods")).map(factsOf);
  expect(expected.filter(Boolean)).toHaveLength(count);
  expect([...first.items, ...rest.items].map(factsOf)).toEqual(expected);
  expect(await list({ fieldSelector: "no=such" })).toMatchObject({
    status: 400,
    body: { code: 400, reason: "BadRequest", message: expect.stringContaining("not supported") },
  });
});
