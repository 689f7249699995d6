// Recognises the machines and disks that the clouds' CLIs print.
import { azureResource } from "../../core/evidence/clouds/azure-ids.ts";
import { type Fields, text } from "../../core/facts/fields.ts";
import type { CloudListing } from "../sink.ts";

interface CloudIdentity {
  readonly listing: CloudListing;
  /** Empty for a record that lacks it. */
  readonly id: string;
}

const GCE_KINDS: ReadonlyMap<unknown, CloudListing> = new Map([
  ["compute#instance", "gce-instances"],
  ["compute#disk", "gce-disks"],
]);
const GCE_PATH = /projects\/[^/]+\/(?:zones|regions)\/[^/]+\/(instances|disks)\/[^/]+$/;

export function identifyRecord(record: Fields): CloudIdentity | undefined {
  if ("InstanceId" in record && "State" in record && !("VolumeId" in record)) {
    return { listing: "ec2-instances", id: text(record.InstanceId) };
  }
  if ("VolumeId" in record && "Attachments" in record) return { listing: "ec2-volumes", id: text(record.VolumeId) };
  const machine = azureResource(record.id, "machine");
  if (machine) return { listing: "azure-machines", id: machine.id };
  const disk = azureResource(record.id, "disk");
  if (disk) return { listing: "azure-disks", id: disk.id };
  const [path = "", collection] = GCE_PATH.exec(text(record.selfLink)) ?? [];
  // A projection such as --format='json(name,selfLink)' drops the kind, and with it may go a disk's users.
  const listing = GCE_KINDS.get(record.kind);
  return listing && { listing, id: listing === `gce-${collection}` ? path : "" };
}

/** What a cloud's list holds, going by the member that has its elements or by its kind. */
export function listingOfList(key: string | undefined, { kind }: Fields): CloudListing | undefined {
  if (key === "Reservations") return "ec2-instances";
  if (key === "Volumes") return "ec2-volumes";
  return GCE_KINDS.get(text(kind).replace(/List$/, ""));
}

export function hasNextPage({ NextToken, nextPageToken }: Fields): boolean {
  return Boolean(NextToken || nextPageToken);
}
