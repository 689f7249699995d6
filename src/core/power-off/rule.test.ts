import { describe, expect, test } from "vitest";
import * as given from "../../../test/support/objects.ts";
import { type Mirrors, mirrorInto } from "../../adapters/kube/mirrors.ts";
import { CONTROLLER_DEFAULTS } from "../../controller/process/options.ts";
import { mergePatch } from "../../sim/api/json.ts";
import type { Policy } from "../attachment/placement.ts";
import { relatePlacements } from "../attachment/relate.ts";
import { INITIAL_STATE } from "../attachment/state.ts";
import type { Coverage, Power } from "../evidence/provider.ts";
import { Cluster } from "../facts/cluster.ts";
import { fenceAnnotations } from "../facts/fence-record.ts";
import { gather } from "../facts/gather.ts";
import type { Inspection } from "./machines.ts";
import { isRecordObsolete, judgePowerOff, type PowerOffCase } from "./rule.ts";

const NOW = given.START_MS;
const LAST_RENEWAL = given.minutesAgo(1);
const CLOUD: Coverage = {
  driver: given.DRIVER,
  machineKey: ({ nodeId, providerId }) => nodeId || /^cloud:\/\/(.+)/.exec(providerId)?.[1],
};
const FENCE: Coverage = { driver: undefined, machineKey: ({ nodeName }) => nodeName, entryOf: () => "entry" };

interface Twist {
  /** Merge patches, by `resource name`. */
  readonly patches?: Record<string, object>;
  readonly objects?: readonly given.TestObject[];
  /** How many other nodes live besides node-b, and how many are silent. */
  readonly living?: number;
  readonly silent?: number;
  readonly silentMs?: number;
  /** Nodes whose Lease differs between the two lists, if not the living ones. */
  readonly renewed?: readonly string[];
  readonly power?: Power;
  readonly inspection?: Partial<Inspection & { atMs: number }>;
  readonly readsAgeMs?: number;
  readonly policy?: Partial<Policy>;
  readonly keepsTopology?: boolean;
  readonly others?: Partial<PowerOffCase>;
}

/** With no twist, node-a has hung for a minute, node-b can take its volume, and everything has just been read. */
function caseOf(twist: Twist): PowerOffCase {
  const { living = 0, silent = 0, silentMs = 60_000, keepsTopology = true } = twist;
  const names = (prefix: string, length: number) => Array.from({ length }, (_, index) => `${prefix}-${index}`);
  const alive = ["node-b", ...names("living", living)];
  const objects = given.withBasics([
    given.holder({ ready: false, metadata: { labels: { "mooring/may-power-off": "true" } } }),
    given.nodeLease("node-a", LAST_RENEWAL),
    given.attachment("node-a"),
    given.pod("node-a"),
    ...[...alive, ...names("silent", silent)].flatMap((name) => [given.node(name), given.nodeLease(name)]),
    ...(twist.objects ?? []),
  ]);
  const cluster = new Cluster(given.sha256);
  const policy = { ...CONTROLLER_DEFAULTS, ...twist.policy };
  let heardMs = 0;
  const ignore = () => undefined;
  const hooks = { changed: ignore, heard: ignore, nodeChanged: ignore, nowMs: () => heardMs };
  const mirrors = mirrorInto(cluster, { ...hooks, selectsNode: policy.selectsNode, keepsTopology });
  for (const { resource, body } of objects) {
    const { name } = body.metadata;
    heardMs = alive.includes(name) ? NOW : NOW - silentMs;
    const patch = twist.patches?.[`${resource} ${name}`];
    mirrors[resource as keyof Mirrors].watched("ADDED", patch ? mergePatch(body, patch) : body);
  }
  const coverage = twist.others?.coverage ?? CLOUD;
  const reading = { power: twist.power ?? "running", detail: twist.power ?? "running", tagged: true } as const;
  const facts = { ...reading, atMs: NOW, watchedSinceMs: 0 };
  const provider = { coverage, watchingSinceMs: 0, power: () => facts, failoverOpensAt: () => 0 };
  const situation = { nowMs: NOW, policy, drivers: new Map(), awaitsDriver: false, provider, surveyedAtMs: undefined };
  const placements = cluster
    .takeTouched()
    .flatMap((disk) => relatePlacements(gather(cluster, disk), () => INITIAL_STATE, situation));
  const first = new Map(cluster.nodes().map(({ key }) => [key, "before"]));
  const second = new Map([...first, ...(twist.renewed ?? alive).map((name) => [name, "after"] as const)]);
  return {
    ...{ cluster, coverage, nowMs: NOW, afterMs: 60_000, calmSinceMs: 0, isViewSure: () => true, wasSeenDown: false },
    node: cluster.nodeView("node-a").node,
    placements: placements.filter(({ nodeName }) => nodeName === "node-a"),
    inspection: { power: "running", detail: "running", tagged: true, atMs: NOW, ...twist.inspection },
    reads: { atMs: NOW - (twist.readsAgeMs ?? 0), rollCall: { first, second }, destination: "node-b" },
    ...twist.others,
  };
}

const onA = (patch: object): Twist => ({ patches: { "nodes node-a": patch } });
const onB = (patch: object): Twist => ({ patches: { "nodes node-b": patch } });
const labels = (set: object) => ({ metadata: { labels: set } });
const annotations = (set: object) => ({ metadata: { annotations: set } });
const taint = (key: string, effect = "NoSchedule") => ({ spec: { taints: [{ key, value: "x", effect }] } });
const record = (lastRenewal: string, accepted: boolean, at = given.minutesAgo(1)) =>
  annotations({ "mooring/powered-off": JSON.stringify({ at, lastRenewal, accepted }) });
const affinity = (key: string, ...values: string[]) => ({
  nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions: [{ key, operator: "In", values }] }] } },
});
const otherPv = (source: object) => given.pv({ name: "other", source: { ...source } });
const inZones = (ofA: string, ofB: string, pv: object): Twist => ({
  silent: 0,
  living: 1,
  patches: {
    "nodes node-a": labels({ "topology.kubernetes.io/zone": ofA }),
    "nodes node-b": labels({ "topology.kubernetes.io/zone": ofB }),
    "nodes living-0": labels({ "topology.kubernetes.io/zone": ofA }),
    "persistentvolumes data": { spec: pv },
  },
});
const IN_TREE = { csi: null, awsElasticBlockStore: { volumeID: given.DISK.handle } };
const limited = (count: number): Twist => ({
  patches: { "csinodes node-b": { spec: { drivers: [{ name: given.DRIVER, nodeID: "b", allocatable: { count } }] } } },
});

function fenced(uuid: string | undefined, verdict: "on-while-alive" | "off-while-alive" | undefined): Twist {
  const machine = { nodeUid: "uid-node-a", providerId: "cloud://i-node-a", systemUuid: "uuid-node-a" };
  const stored = verdict ? fenceAnnotations({ entry: "entry", verdict, machine, registeredMs: 0 }) : {};
  return {
    objects: [given.nodeLease("mooring-fence.node-a")],
    patches: { "leases mooring-fence.node-a": annotations(stored) },
    inspection: { uuid, tagged: false },
    others: { coverage: FENCE },
  };
}

test.each<[string, Twist]>([
  ["nothing speaks against it", {}],
  ["two of ten nodes are silent", { living: 7, silent: 1 }],
  ["a Ready node has no Lease", { objects: [given.node("virtual")] }],
  ["its own record is of a request that may never have left", onA(record(LAST_RENEWAL, false))],
  ["its own record is of an earlier silence", onA(record(given.minutesAgo(9), true))],
  ["its pod has gone, and another waits", { patches: { "pods db-on-node-a": { spec: { nodeName: "node-b" } } } }],
  ["both nodes have a pool's taint", { patches: { "nodes node-a": taint("db"), "nodes node-b": taint("db") } }],
  ["the other node would rather not", onB(taint("db", "PreferNoSchedule"))],
  ["the other node is in the volume's zone", inZones("z1", "z1", affinity("topology.kubernetes.io/zone", "z1"))],
  ["the other node is in an in-tree disk's zone", inZones("z1", "z1", IN_TREE)],
  ["the other node has one free slot", limited(1)],
  ["a local PV is another node's", { objects: [otherPv({ local: {}, ...affinity("metadata.name", "node-b") })] }],
  ["it was started before it was last heard", { inspection: { startedMs: NOW - 61_000 } }],
  ["its fence entry has the Node's UUID", fenced("UUID-NODE-A", "on-while-alive")],
])("a hung machine is stopped when %s", (_, twist) => {
  expect(judgePowerOff(caseOf(twist))).toMatchObject({ is: "due", destination: "node-b" });
});

const NOWHERE = "no other Ready node could take";

test.each<[string, Twist, string]>([
  ["with no label", onA(labels({ "mooring/may-power-off": null })), "not labelled"],
  ["with another value in the label", onA(labels({ "mooring/may-power-off": "yes" })), "not labelled"],
  ["whose labels were not kept", { keepsTopology: false }, "not labelled"],
  ["labelled as control plane", onA(labels({ "node-role.kubernetes.io/control-plane": "" })), "control-plane"],
  ["labelled as etcd", onA(labels({ "node-role.kubernetes.io/etcd": "true" })), "control-plane"],
  ["tainted as master", onA(taint("node-role.kubernetes.io/master")), "control-plane"],
  ["that is ignored", onA(annotations({ "mooring/ignore": "true" })), "mooring/ignore"],
  ["outside the selector", { policy: { selectsNode: () => false } }, "--node-selector"],
  ["that the provider does not cover", onA({ spec: { providerID: "other://a" } }), "does not cover"],
  ["that has registered under another name", { objects: [given.node("renamed", { machine: "node-a" })] }, "renamed"],
  ["whose providerID another Node has", onB({ spec: { providerID: "cloud://i-node-a" } }), "same machine"],
  ["with a local PV", { objects: [otherPv({ local: {}, ...affinity("metadata.name", "node-a") })] }, "other can be"],
  [
    "with a host driver's PV",
    { objects: [otherPv({ csi: { driver: "lvm", volumeHandle: "1" }, ...affinity("mooring/may-power-off", "true") })] },
    "other can be",
  ],
  [
    "whose pod has a hostPath PV",
    { objects: [otherPv({ hostPath: {} }), given.pod("node-a", { name: "cache", claimName: "other" })] },
    "other can be",
  ],
  ["whose disks a stop erases", { inspection: { hazard: "a stop would erase it" } }, "would erase"],
  ["without the cluster's tag", { inspection: { tagged: false } }, "--cluster-id"],
  ["through an entry with no UUID", fenced(undefined, "on-while-alive"), "system_uuid"],
  ["through an entry with another UUID", fenced("uuid-node-b", "on-while-alive"), "not the Node's systemUUID"],
  ["through an entry that was never seen on", fenced("uuid-node-a", undefined), "has not been seen"],
  ["through an entry that has lied", fenced("uuid-node-a", "off-while-alive"), 'has said "off"'],
  ["that an operator has tainted", onA(taint("node.kubernetes.io/out-of-service")), "taken charge"],
  ["whose kubelet is heard", { silentMs: 11_000 }, "renewing"],
  ["whose renewal only the roll call shows", { renewed: ["node-a", "node-b"] }, "renewing"],
  ["while two of nine nodes are silent", { living: 6, silent: 1 }, "2 of 9 nodes are silent"],
  ["while only the roll call shows others silent", { living: 2, renewed: ["node-b"] }, "3 of 4 nodes are silent"],
  ["twice in one silence", onA(record(LAST_RENEWAL, true)), "has done so already"],
  ["while another may be off", onB(record("", false)), "kubectl annotate node node-b mooring/powered-off-"],
  ["while another's record is damaged", onB(annotations({ "mooring/powered-off": "{" })), "that of node-b"],
  ["with only a shared volume", { objects: [given.pv({ modes: ["ReadWriteMany"] })] }, "no single-node volume"],
  ["whose Node lists no volume", onA({ status: { volumesAttached: [], volumesInUse: [] } }), "no single-node volume"],
  ["whose volume nothing wants", { objects: [given.pod("node-a", { state: "succeeded" })] }, "no single-node volume"],
  ["that has replaced the holder", onA({ status: { nodeInfo: { systemUUID: "new" } } }), "no single-node volume"],
  [
    "with an ignored volume",
    { patches: { "persistentvolumes data": annotations({ "mooring/ignore": "true" }) } },
    "ignored",
  ],
  ["with a volume outside --drivers", { policy: { onlyDrivers: ["other"] } }, "--drivers"],
  ["whose pod would stay", { objects: [given.pod("node-a", { tolerations: [{ operator: "Exists" }] })] }, "tolerate"],
  ["when the other node is cordoned", onB({ spec: { unschedulable: true } }), NOWHERE],
  ["when the other node is not Ready", { objects: [given.node("node-b", { ready: false })] }, NOWHERE],
  [
    "when the other node has just died",
    { living: 9, renewed: Array.from({ length: 9 }, (_, n) => `living-${n}`) },
    NOWHERE,
  ],
  ["when the other node has a taint of its own", onB(taint("gpu")), NOWHERE],
  [
    "when both nodes are short of disk",
    {
      patches: Object.fromEntries(
        ["a", "b"].map((n) => [`nodes node-${n}`, taint("node.kubernetes.io/disk-pressure")]),
      ),
    },
    NOWHERE,
  ],
  ["when the other node lacks the driver", { objects: [given.csiNode("node-b", "b", "other")] }, NOWHERE],
  ["when the other node is full", limited(0), NOWHERE],
  [
    "when the other node is in another zone",
    inZones("z1", "z2", affinity("topology.kubernetes.io/zone", "z1")),
    NOWHERE,
  ],
  ["when an in-tree disk may be in another zone", inZones("z1", "z2", IN_TREE), NOWHERE],
  [
    "whose volume was given to another ID",
    { objects: [given.attachment("node-a", { nodeId: "x" }), given.csiNode("node-a", "x")] },
    "do not name the same",
  ],
  ["that is hibernated", { power: "suspended" }, "does not show it running"],
  ["whose inspection shows no power", { inspection: { power: "unknown" } }, "does not show it running"],
  ["that was seen off, and runs again", { others: { wasSeenDown: true } }, "has been started since"],
  ["that its cloud has started since", { inspection: { startedMs: NOW - 59_000 } }, "has been started since"],
])("no machine is stopped %s", (_, twist, why) => {
  expect(judgePowerOff(caseOf(twist))).toEqual({ is: "refused", why: expect.stringContaining(why) });
});

test.each<[string, Twist, string]>([
  ["the whole duration", { silentMs: 59_999 }, "runs until 2026-01-01T00:00:00Z"],
  ["the duration since the last doubt", { others: { calmSinceMs: NOW - 30_000 } }, "runs until 2026-01-01T00:00:30Z"],
  ["a longer Lease to run out", { patches: { "leases node-a": { spec: { leaseDurationSeconds: 120 } } } }, "00:01:00Z"],
  ["NotReady", onA({ status: { conditions: [{ type: "Ready", status: "True" }] } }), "still calls the Node Ready"],
  ["a sure view", { others: { isViewSure: () => false } }, "in doubt"],
  ["an inspection", { others: { inspection: undefined } }, "afresh"],
  ["a fresh inspection", { inspection: { atMs: NOW - 20_001 } }, "afresh"],
  ["a roll call", { others: { reads: undefined } }, "afresh"],
  ["fresh reads", { readsAgeMs: 3_001 }, "afresh"],
])("a stop waits for %s", (_, twist, why) => {
  expect(judgePowerOff(caseOf(twist))).toMatchObject({ is: "pending", why: expect.stringContaining(why) });
});

describe("the record of a stop", () => {
  const isObsolete = (minutesOld: number, renewedMsAgo: number) => {
    const { cluster } = caseOf(onB(record("", true, given.minutesAgo(minutesOld))));
    const heardMs = NOW - renewedMsAgo;
    return isRecordObsolete({ ...cluster.nodeView("node-b"), heardMs, renewedMs: heardMs }, NOW);
  };
  test("goes once the kubelet renews long after it", () => expect(isObsolete(6, 0)).toBe(true));
  test("stays while the machine may still be stopping", () => expect(isObsolete(4, 0)).toBe(false));
  test("stays while the kubelet is silent", () => expect(isObsolete(6, 20_000)).toBe(false));
});
