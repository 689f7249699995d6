// One volume and a pod that wants it on every node, as a DaemonSet with a claim makes.

import { type Mirrors, mirrorInto } from "../../src/adapters/kube/mirrors.ts";
import { CONTROLLER_DEFAULTS } from "../../src/controller/process/options.ts";
import type { Situation } from "../../src/core/attachment/placement.ts";
import { Cluster } from "../../src/core/facts/cluster.ts";
import { gather } from "../../src/core/facts/gather.ts";
import type { VolumeFacts } from "../../src/core/facts/placement-facts.ts";
import { attachment, claim, csiNode, node, pod, pv, START_MS, sha256, type TestObject, uniqueName } from "./objects.ts";

export type CrowdKind = "free" | "held" | "readers and a writer" | "shared";

const MODES: Readonly<Record<CrowdKind, readonly string[]>> = {
  free: ["ReadWriteOnce"],
  held: ["ReadWriteOnce"],
  "readers and a writer": ["ReadWriteOnce", "ReadOnlyMany"],
  shared: ["ReadWriteMany"],
};

export function crowdObjects(kind: CrowdKind, nodes: number): readonly TestObject[] {
  const onNodes = Array.from({ length: nodes }, (_, at) => {
    const name = `node-${at}`;
    const reads = kind === "readers and a writer" && at > 0;
    const holds = reads || (kind === "held" && at === 0);
    const entries = holds ? [uniqueName()] : [];
    const user = pod(name, { state: holds ? "running" : "starting" });
    const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "data", readOnly: reads } }];
    return [
      node(name, { attached: entries, inUse: entries }),
      csiNode(name),
      { ...user, body: { ...user.body, spec: { nodeName: name, volumes } } },
      ...(holds ? [attachment(name)] : []),
    ];
  });
  return [pv({ modes: MODES[kind] }), claim(), ...onNodes.flat()];
}

export function crowd(kind: CrowdKind, nodes: number): { facts: VolumeFacts; situation: Situation } {
  const ignore = (): void => undefined;
  const cluster = new Cluster(sha256);
  const mirrors = mirrorInto(cluster, {
    selectsNode: undefined,
    nowMs: () => START_MS,
    changed: ignore,
    heard: ignore,
    nodeChanged: ignore,
  });
  for (const { resource, body } of crowdObjects(kind, nodes)) mirrors[resource as keyof Mirrors].watched("ADDED", body);
  const situation = {
    nowMs: START_MS,
    policy: CONTROLLER_DEFAULTS,
    drivers: new Map(),
    awaitsDriver: false,
    provider: undefined,
    surveyedAtMs: undefined,
  };
  return { facts: gather(cluster, uniqueName()), situation };
}
