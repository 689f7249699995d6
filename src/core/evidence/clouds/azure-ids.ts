// Azure's resource IDs. It ignores their case and varies it between replies, so they are kept in lower case.

import { text } from "../../facts/fields.ts";

export interface AzureResource {
  readonly kind: "disk" | "machine";
  /** The one spelling that mooring uses. */
  readonly id: string;
  /** The ID of the list that has it. */
  readonly collection: string;
  readonly subscription: string;
  readonly group: string;
  /** Only for an instance of a uniform scale set. A flexible one's instances are ordinary virtual machines. */
  readonly scaleSet: string | undefined;
  /** An instance of a uniform scale set has a number for a name. */
  readonly name: string;
}

/** Narrow enough that no part can lead to another path in a URL. */
const RESOURCE =
  /^(?:azure:\/*)?\/subscriptions\/([\w-]+)\/resourcegroups\/([\p{L}\p{M}\p{N}_.()-]+(?<!\.))\/providers\/microsoft\.compute\/(?:virtualmachinescalesets\/(\w[\w.-]*)\/)?(virtualmachines|disks)\/(\w[\w.-]*)$/u;

/** Takes a resource ID or a Node's providerID. */
export function azureResource(spelling: unknown, kind: AzureResource["kind"]): AzureResource | undefined {
  const [, subscription = "", group = "", scaleSet, type, last = ""] =
    RESOURCE.exec(text(spelling).toLowerCase()) ?? [];
  if (type !== (kind === "disk" ? "disks" : "virtualmachines")) return undefined;
  // A disk's record calls instance 3 of a scale set `SET_3`.
  const name = scaleSet !== undefined && last.startsWith(`${scaleSet}_`) ? last.slice(scaleSet.length + 1) : last;
  if (scaleSet !== undefined && (kind === "disk" || !/^\d+$/.test(name))) return undefined;
  const parent = scaleSet === undefined ? "" : `virtualmachinescalesets/${scaleSet}/`;
  const collection = `/subscriptions/${subscription}/resourcegroups/${group}/providers/microsoft.compute/${parent}${type}`;
  return { kind, id: `${collection}/${name}`, collection, subscription, group, scaleSet, name };
}
