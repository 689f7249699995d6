// EC2's records as the SDK and `aws ec2 describe-*` give them. They differ only in that the SDK's times are Dates.

import { fields, items, text, timeMs } from "../../facts/fields.ts";
import { EBS_DRIVER, ebsHandle } from "../../volumes/identity.ts";
import type { Coverage, DiskHolder, DiskReading, Power, PowerReading } from "../provider.ts";
import { agreedKey, MAY_HIBERNATE, unknownDisk } from "./common.ts";

/** No `*` or `?` can pass, which filters would take for wildcards. */
export function isInstanceId(id: string): boolean {
  return /^i-[0-9a-f]{8,32}$/.test(id);
}

/** Undefined for what is no ordinary EBS volume, such as a pre-attached `local-ebs://` disk. */
export function ebsVolumeId(handle: string): string | undefined {
  const id = ebsHandle(handle);
  return id !== undefined && /^vol-[0-9a-f]{8,32}$/.test(id) ? id : undefined;
}

/** The region that the zones of these provider IDs are in, if there is only one. */
export function awsRegionOf(providerIds: readonly string[]): string | undefined {
  const regions = new Set(providerIds.flatMap((id) => /^aws:\/\/\/([a-z]+(?:-[a-z]+)+-\d+)/.exec(id)?.[1] ?? []));
  return regions.size === 1 ? [...regions][0] : undefined;
}

export const AWS_COVERAGE: Coverage = {
  driver: EBS_DRIVER,
  machineKey({ providerId, nodeId }) {
    const named = /^(?:aws:\/\/[^/]*\/(?:[^/]*\/)?)?([^/]+)$/.exec(providerId)?.[1] ?? "";
    // Fargate and HyperPod. Another scheme, such as k3s://, leaves it to the driver's ID to show an instance.
    if (providerId.startsWith("aws://") && !isInstanceId(named)) return undefined;
    return agreedKey(isInstanceId(named) ? named : undefined, isInstanceId(nodeId) ? nodeId : undefined);
  },
};

export const INSTANCE_NOT_FOUND: PowerReading = {
  power: "not-found",
  detail: "EC2 has no such instance in this region and account",
  tagged: false,
};

const POWER: ReadonlyMap<string, Power> = new Map([
  ["running", "running"],
  ["stopped", "stopped"],
  ["terminated", "terminated"],
]);

export function ec2Power(instance: unknown, clusterId: string): PowerReading {
  const { State, StateReason, HibernationOptions, InstanceLifecycle, Tags } = fields(instance);
  const state = text(fields(State).Name);
  const tagged = clusterId !== "" && items(Tags).some((tag) => namesCluster(tag, clusterId));
  const reason = text(fields(StateReason).Code);
  if ((state === "stopped" || state === "stopping") && /hibernat/i.test(reason)) {
    return { power: "suspended", detail: `${state} (hibernated)`, tagged };
  }
  // A Spot request can ask for hibernation without the instance showing it, and no reason code tells that from a stop.
  // The guest does the hibernating, so only a stop through the API is known to be none.
  const isSpot = InstanceLifecycle === "spot" || reason.startsWith("Server.Spot");
  if (state === "stopped" && isSpot && reason !== "Client.UserInitiatedShutdown") {
    const detail = "stopped, as an interrupted Spot instance that may be hibernated";
    return { power: "suspended", detail, tagged, mayBeOff: true };
  }
  const canHibernate = fields(HibernationOptions).Configured === true;
  if (state === "running" && canHibernate) return { power: "running", detail: state, tagged, ...MAY_HIBERNATE };
  if (state === "stopped" && canHibernate) {
    return {
      power: "suspended",
      detail: "stopped, with hibernation enabled, so it may be hibernated",
      tagged,
      mayBeOff: true,
    };
  }
  return { power: POWER.get(state) ?? "unknown", detail: state || "EC2 gave no state", tagged };
}

function namesCluster(tag: unknown, clusterId: string): boolean {
  const { Key, Value } = fields(tag);
  // Gardener's value is 1.
  if (Key === `kubernetes.io/cluster/${clusterId}`) return ["owned", "shared", "1"].includes(text(Value));
  return ["KubernetesCluster", "eks:cluster-name", "eks:eks-cluster-name"].includes(text(Key)) && Value === clusterId;
}

/** Empty when the record does not say. It stays the same for an instance's whole life. */
export function rootDeviceOf(instance: unknown): string {
  return text(fields(instance).RootDeviceName);
}

const USUAL_ROOT_DEVICE = "/dev/sda1";

/** EC2 spells one device with and without `/dev/`, as `sd` and `xvd`, and a root with and without its partition. */
function isRootDevice(device: string, rootDevice: string): boolean {
  const plain = (name: string): string =>
    name
      .replace(/^\/dev\//, "")
      .replace(/^xvd/, "sd")
      .replace(/(?<=[a-z])1$/, "");
  return plain(device) === plain(rootDevice || USUAL_ROOT_DEVICE);
}

export interface EbsAttachment {
  readonly instanceId: string;
  readonly device: string;
  readonly state: string;
  readonly sinceMs: number | undefined;
}

/** All but the `detached` ones, which alone are released. */
export function ebsAttachments(volume: unknown): readonly EbsAttachment[] {
  return items(fields(volume).Attachments)
    .map(fields)
    .filter(({ State }) => State !== "detached")
    .map(({ InstanceId, Device, State, AttachTime, AssociatedResource }) => ({
      instanceId: text(AssociatedResource) === "" ? text(InstanceId) : "",
      device: text(Device),
      state: text(State),
      sinceMs: AttachTime instanceof Date ? AttachTime.getTime() : timeMs(AttachTime),
    }));
}

/**
 * A volume's record does not mark a root, so `rootDevice` gives `rootDeviceOf` an instance. For one that is not
 * known it gives nothing, and the usual names of a root device count as one.
 */
export function ebsDisk(volume: unknown, rootDevice: (instanceId: string) => string | undefined): DiskReading {
  const { State, Operator, Attachments } = fields(volume);
  if (fields(Operator).Managed === true) return unknownDisk("an AWS service manages this volume");
  if (text(State) === "") return unknownDisk("EC2 gave no state for the volume");
  if (State === "in-use" && items(Attachments).length === 0) return unknownDisk("in use, but EC2 does not say where");
  const holders: DiskHolder[] = [];
  for (const { instanceId, device, state, sinceMs } of ebsAttachments(volume)) {
    if (instanceId === "") return unknownDisk("attached to a resource that an AWS service manages");
    if (isRootDevice(device, rootDevice(instanceId) ?? "")) return unknownDisk(`the root volume of ${instanceId}`);
    holders.push({ nodeId: instanceId, pending: state !== "attached", sinceMs });
  }
  return { state: "found", holders };
}
