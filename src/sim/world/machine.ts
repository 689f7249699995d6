import type { KubeObject, Node } from "../api/objects.ts";
import type { Disk, Machine } from "./hardware.ts";

export type { Machine };

export const OUT_OF_SERVICE = "node.kubernetes.io/out-of-service";
export const SHUTDOWN = "node.cloudprovider.kubernetes.io/shutdown";

export const isConnected = (machine: Machine): boolean => machine.power === "on" && machine.partitions === 0;

export const isOffWithin = ({ power, startedAtMs }: Machine, nowMs: number, withinMs: number): boolean =>
  power === "off" || power === "terminated" || nowMs - startedAtMs <= withinMs;

export const systemUuidOf = (machine: Machine): string => `uuid-${(machine.original ?? machine).id}`;

/** A Node object can pass to another machine, and a machine can register again. */
export const registrationOf = ({ metadata, status }: Node): string => `${metadata.uid} ${status.nodeInfo?.systemUUID}`;

export const isReady = (node: Node): boolean => node.status.conditions?.[0]?.status === "True";

/** Such a Node has registered again, and lost its lists on the way. */
export const isYoungerThan = (node: Node, { metadata }: KubeObject): boolean =>
  (node.metadata.creationTimestamp ?? "") > (metadata.creationTimestamp ?? "");

export const isOutOfService = (node: Node): boolean =>
  node.spec.taints?.some(({ key }) => key === OUT_OF_SERVICE) ?? false;

export const hasOwnTaint = (node: Node): boolean =>
  node.spec.taints?.some(({ key, value }) => key === OUT_OF_SERVICE && value === "mooring") ?? false;

/** Someone other than the product has tainted it. */
export const isVouchedFor = (node: Node): boolean =>
  node.spec.taints?.some(({ key, value }) => key === OUT_OF_SERVICE && value !== "mooring") ?? false;

export const reportsAttached = (node: Node | undefined, disk: Disk): boolean =>
  node?.status.volumesAttached?.some(({ name }) => name === disk.uniqueName) ?? false;

export const reportsInUse = (node: Node | undefined, disk: Disk): boolean =>
  node?.status.volumesInUse?.includes(disk.uniqueName) ?? false;

export function agentSaysMounted(node: Node | undefined, disk: Disk): boolean {
  const report = node?.metadata.annotations?.["mooring/mounts"];
  if (report === undefined) return false;
  const { bootID, mounted } = JSON.parse(report) as { bootID: string; mounted: string[] };
  return bootID === node?.status.nodeInfo?.bootID && mounted.includes(disk.uniqueName);
}

export const showsInUse = (node: Node | undefined, disk: Disk): boolean =>
  reportsInUse(node, disk) || agentSaysMounted(node, disk);
