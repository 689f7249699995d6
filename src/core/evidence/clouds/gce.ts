// Compute Engine's records as the REST API and `gcloud … list --format=json` give them.

import { type Fields, fields, items, text, texts, timeMs } from "../../facts/fields.ts";
import { GCE_DRIVER, UNSPECIFIED } from "../../volumes/identity.ts";
import type { Coverage, DiskHolder, DiskReading, Power, PowerReading } from "../provider.ts";
import { agreedKey, isDeletedLast, unknownDisk } from "./common.ts";

export interface GceResource {
  readonly project: string;
  readonly scope: "zones" | "regions";
  readonly location: string;
  readonly kind: "instances" | "disks";
  readonly name: string;
}

const MULTI_ZONE = "multi-zone";
/** Narrow enough that each part is safe in a URL and in a filter. A project may be scoped: `example.com:shop`. */
const RESOURCE = /^projects\/(\w[\w.:-]*)\/(zones|regions)\/([\w-]+)\/(instances|disks)\/([\w-]+)$/;

/** Links name another host than the one that was asked, so only this part of them can be compared. */
export function linkPath(link: unknown): string {
  return text(link).replace(/^https?:\/\/.*?\/(?=projects\/)/, "");
}

export function parseResource(path: string, kind: GceResource["kind"]): GceResource | undefined {
  const [, project = "", scope, location = "", found, name = ""] = RESOURCE.exec(path) ?? [];
  if (found !== kind || (kind === "instances" && scope !== "zones")) return undefined;
  return { project, scope: scope === "zones" ? "zones" : "regions", location, kind, name };
}

export function resourcePath({ project, scope, location, kind, name }: GceResource): string {
  return `projects/${project}/${scope}/${location}/${kind}/${name}`;
}

export const GCE_COVERAGE: Coverage = {
  driver: GCE_DRIVER,
  hasFullKeys: true,
  machineKey({ providerId, nodeId }) {
    const [, project, zone, name] = /^gce:\/\/([^/]+)\/([^/]+)\/([^/]+)$/.exec(providerId) ?? [];
    const valid = (path: string): string | undefined => parseResource(path, "instances") && path;
    return agreedKey(name && valid(`projects/${project}/zones/${zone}/instances/${name}`), valid(nodeId));
  },
};

export const VM_NOT_FOUND: PowerReading = {
  power: "not-found",
  detail: "Compute Engine has no such instance in that project and zone",
  tagged: false,
};

const POWER: ReadonlyMap<string, Power> = new Map([
  ["RUNNING", "running"],
  // Compute Engine's word for an instance that is stopped and can be started again.
  ["TERMINATED", "stopped"],
  ["STOPPED", "stopped"],
  ["SUSPENDING", "suspended"],
  ["SUSPENDED", "suspended"],
]);

/** As GKE, kOps and Gardener set them. */
const CLUSTER_LABELS = ["goog-k8s-cluster-name", "k8s-io-cluster-name", "k8s-cluster-name"];

export function gcePower(instance: unknown, clusterId: string): PowerReading {
  const status = text(fields(instance).status);
  const labels = fields(fields(instance).labels);
  // A label cannot hold a dot, so installers write a hyphen for it.
  const id = clusterId.replaceAll(".", "-");
  const isNamed = CLUSTER_LABELS.some((label) => labels[label] === id);
  const tagged = id !== "" && (isNamed || ["owned", "shared"].includes(text(labels[`kubernetes-io-cluster-${id}`])));
  return { power: POWER.get(status) ?? "unknown", detail: status || "Compute Engine gave no status", tagged };
}

/** Whether the last instance of this name was deleted, by all the operations on that name. */
export function gceShowsDeletion(operations: readonly unknown[]): boolean {
  const succeeded = operations.map(fields).filter(({ error, httpErrorStatusCode }) => !error && !httpErrorStatusCode);
  const times = (isWanted: (operation: Fields) => boolean): unknown[] =>
    succeeded.filter(isWanted).map(({ insertTime }) => insertTime);
  return isDeletedLast(
    times(({ operationType, status }) => operationType === "delete" && status === "DONE"),
    times(({ operationType }) => operationType === "insert"),
  );
}

/** Whether only a search of the whole project can tell where the handle's disk is. */
export function leavesLocationOpen({ location }: GceResource): boolean {
  return location === UNSPECIFIED || location === MULTI_ZONE;
}

export function handleMatches(handle: GceResource, diskPath: string): boolean {
  const disk = parseResource(diskPath, "disks");
  if (disk?.name !== handle.name || ![UNSPECIFIED, disk.project].includes(handle.project)) return false;
  if (handle.location === MULTI_ZONE) return disk.scope === "zones";
  return handle.location === UNSPECIFIED || (handle.scope === disk.scope && handle.location === disk.location);
}

export function isWithinReach({ scope, location }: GceResource, instance: GceResource): boolean {
  return scope === "zones" ? instance.location === location : instance.location.startsWith(`${location}-`);
}

/** The name under which the node plugin looks for the device. */
export function deviceNameFor({ scope, name }: GceResource): string {
  return scope === "regions" ? `${name}_regional` : name;
}

export interface GceAttachment {
  readonly diskPath: string;
  readonly deviceName: string;
  readonly boot: boolean;
  readonly mode: string;
}

/** Local SSDs, which have no source, are left out. */
export function gceAttachments(instance: unknown): readonly GceAttachment[] {
  return items(fields(instance).disks)
    .map(fields)
    .map(({ source, deviceName, boot, mode }) => ({
      diskPath: linkPath(source),
      deviceName: text(deviceName),
      boot: boot === true,
      mode: text(mode),
    }))
    .filter(({ diskPath }) => diskPath !== "");
}

export function gceUsers(disk: unknown): readonly string[] {
  return texts(fields(disk).users).map(linkPath);
}

/** The instances' side of each attachment: by the disk's path, then by the instance's. */
export type InstanceSide = ReadonlyMap<string, ReadonlyMap<string, GceAttachment>>;

export function instanceSide(instances: Iterable<unknown>): InstanceSide {
  const side = new Map<string, Map<string, GceAttachment>>();
  for (const instance of instances) {
    const instancePath = linkPath(fields(instance).selfLink);
    for (const attachment of gceAttachments(instance)) {
      side.set(attachment.diskPath, (side.get(attachment.diskPath) ?? new Map()).set(instancePath, attachment));
    }
  }
  return side;
}

/** The records among `candidates` that the handle may mean. */
export function matchingDisks(handle: GceResource, candidates: readonly unknown[]): readonly unknown[] {
  const isCopy = (disk: unknown): boolean => "goog-gke-multi-zone" in fields(fields(disk).labels);
  return candidates.filter(
    (disk) =>
      handleMatches(handle, linkPath(fields(disk).selfLink)) && (handle.location !== MULTI_ZONE || isCopy(disk)),
  );
}

/**
 * `candidates` must hold every disk that the handle may mean. A machine holds the disk while either side says so,
 * and is pending while only one does. Without `side`, neither that nor a boot disk can be seen.
 */
export function gceDisk(handle: GceResource, candidates: readonly unknown[], side?: InstanceSide): DiskReading {
  const disks = matchingDisks(handle, candidates);
  if (disks.length === 0) return { state: "missing" };
  // A multi-zone volume is by design one copy in each zone.
  if (disks.length > 1 && handle.location !== MULTI_ZONE) {
    return unknownDisk(`${disks.length} disks are named ${handle.name}, and the handle does not say which it means`);
  }
  const holders: DiskHolder[] = [];
  for (const disk of disks) {
    const { selfLink, lastAttachTimestamp } = fields(disk);
    const users = gceUsers(disk);
    const listers = side?.get(linkPath(selfLink));
    for (const nodeId of new Set([...users, ...(listers?.keys() ?? [])])) {
      if (listers?.get(nodeId)?.boot) return unknownDisk(`the boot disk of ${nodeId}`);
      const pending = side !== undefined && !(users.includes(nodeId) && listers?.has(nodeId));
      // With several users this is the newest one's time, so no attachment looks older than it is.
      holders.push({ nodeId, pending, sinceMs: timeMs(lastAttachTimestamp) });
    }
  }
  return { state: "found", holders };
}
