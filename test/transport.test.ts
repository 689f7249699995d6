import { expect, onTestFinished } from "vitest";
import { HttpTransport } from "../src/adapters/kube/http/http-transport.ts";
import { loadClusterAccess } from "../src/adapters/kube/http/kubeconfig.ts";
import { POD_LIST, POD_LIST_WITH_LIFECYCLE } from "../src/adapters/kube/http/pod-list.ts";
import { identify, parsePod } from "../src/adapters/kube/parse.ts";
import { parseLifecyclePod } from "../src/adapters/kube/parse-lifecycle.ts";
import { UNREAD_WITH_LIFECYCLE } from "../src/adapters/kube/unread.ts";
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
    await lab.api.patchStatus("pods", metadata.name, {
      startTime: "2026-01-02T03:04:05Z",
      ...STATUSES[n % STATUSES.length],
    });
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

const OTHER_KINDS = {
  hostPath: { path: "/var/lib/kubelet/plugins_registry" },
  emptyDir: {},
  gitRepo: { repository: "r" },
  secret: { secretName: "s" },
  nfs: { server: "files", path: "/" },
  glusterfs: { endpoints: "e", path: "p" },
  cephfs: { monitors: ["m"] },
  flocker: { datasetName: "d" },
  downwardAPI: {},
  configMap: { name: "c" },
  quobyte: { registry: "r:1", volume: "v" },
  photonPersistentDisk: { pdID: "p" },
  scaleIO: { gateway: "g", system: "s", secretRef: { name: "s" }, volumeName: "v" },
  projected: {},
  storageos: { volumeName: "v" },
  csi: { driver: "inline.example" },
};

test("a guard learns the same of a starting pod from protobuf and from trimmed JSON as from the whole", async ({
  lab,
}) => {
  const time = "2026-01-02T03:04:05Z";
  const matchFields = [{ key: "metadata.name", operator: "In", values: ["node-z"] }];
  const spec = {
    ...podSpec([
      ...Object.entries(OTHER_KINDS).map(([kind, source]) => ({ name: kind.toLowerCase(), [kind]: source })),
    ]),
    nodeSelector: { pool: "db" },
    affinity: {
      nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [{ matchFields }] } },
    },
  };
  const ownerReferences = [{ apiVersion: "apps/v1", kind: "DaemonSet", name: "plugin", uid: "1" }];
  const container = (more) => [{ name: "app", image: "app", ...more }];
  const statuses = [
    {
      conditions: [
        { type: "PodScheduled", status: "False", reason: "SchedulingGated", message: "no", lastTransitionTime: time },
      ],
    },
    { conditions: [{ type: "PodReadyToStartContainers", status: "False" }], reason: "Evicted" },
    {
      containerStatuses: container({ state: { waiting: { reason: "CreateContainerError", message: "bad subPath" } } }),
    },
    {
      containerStatuses: container({
        state: { terminated: { exitCode: 128, reason: "StartError", message: "bad subPath" } },
        restartCount: 3,
      }),
    },
    {
      initContainerStatuses: container({
        lastState: { terminated: { exitCode: 1, finishedAt: "2100-01-01T00:00:00Z" } },
      }),
    },
  ];
  for (const [n, status] of statuses.entries()) {
    const securityContext = { fsGroup: 0, fsGroupChangePolicy: n % 2 ? "Always" : "OnRootMismatch" };
    await lab.api.create("pods", {
      metadata: { name: `pod-${n}`, ownerReferences },
      spec: { ...spec, securityContext },
    });
    await lab.api.patchStatus("pods", `pod-${n}`, status);
  }
  // Protobuf has an empty text where JSON has no field.
  const factsOf = (pod) =>
    JSON.parse(JSON.stringify(parseLifecyclePod(pod, identify(pod)), (_, value) => (value === "" ? undefined : value)));
  const expected = (await lab.api.list("pods")).map(factsOf);
  expect(expected.filter(({ startup, plugin }) => startup && plugin)).toHaveLength(statuses.length);
  for (const options of [{ protobufLists: { pods: POD_LIST_WITH_LIFECYCLE } }, { unread: UNREAD_WITH_LIFECYCLE }]) {
    const access = loadClusterAccess({ kubeconfig: lab.plane.adminKubeconfig, env: {} });
    const transport = new HttpTransport(access, { userAgent: "test", ...options });
    onTestFinished(() => transport.close());
    const { body } = await transport.request({ verb: "list", resource: "pods", timeoutMs: 60_000 });
    expect(body.items.map(factsOf)).toEqual(expected);
  }
});
