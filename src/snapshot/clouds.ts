// What a provider says, from its CLI's listings or from its API.
import { AWS_COVERAGE, ebsDisk, ebsVolumeId, ec2Power, rootDeviceOf } from "../core/evidence/clouds/aws.ts";
import { AZURE_COVERAGE, azureDisk, azurePower } from "../core/evidence/clouds/azure.ts";
import { azureResource } from "../core/evidence/clouds/azure-ids.ts";
import { unknownDisk } from "../core/evidence/clouds/common.ts";
import { GCE_COVERAGE, gceDisk, gcePower, instanceSide, parseResource } from "../core/evidence/clouds/gce.ts";
import type { Coverage, DiskReading, PowerReading } from "../core/evidence/provider.ts";
import type { Fields } from "../core/facts/fields.ts";
import { MultiMap } from "../core/facts/multimap.ts";
import type { VolumeId } from "../core/volumes/identity.ts";
import type { CloudListing } from "./sink.ts";
import type { Snapshot } from "./snapshot.ts";

export interface Cloud {
  readonly coverage: Coverage;
  /** A listing in a file may have been filtered, so a disk that it lacks may well exist. */
  readonly mayBeFiltered: boolean;
  power(machineKey: string): PowerReading | undefined;
  disk(volume: VolumeId): DiskReading;
}

export const UNREAD: DiskReading = unknownDisk("it was not read");
const ON_LATER_PAGE: DiskReading = {
  state: "unknown",
  detail: "the listing is incomplete; take it again, whole",
  isUnread: true,
};
const NO_RECORDS: ReadonlyMap<string, Fields> = new Map();

/** A machine that a listing lacks has no reading: terminated ones drop out, but so does whatever was filtered. */
export function cloudsInListings(snapshot: Snapshot): readonly Cloud[] {
  const { listings } = snapshot.readSummary;
  const records = (listing: CloudListing): ReadonlyMap<string, Fields> =>
    snapshot.objects.records.get(listing) ?? NO_RECORDS;
  const cloud = (
    coverage: Coverage,
    [machines, disks]: readonly [CloudListing, CloudListing],
    power: (instance: Fields, clusterId: string) => PowerReading,
    read: (volume: VolumeId) => DiskReading,
  ): readonly Cloud[] => {
    if (!listings.has(machines) && !listings.has(disks)) return [];
    const unlisted = listings.has(disks) ? ON_LATER_PAGE : UNREAD;
    const disk = (volume: VolumeId): DiskReading => {
      const reading = read(volume);
      return reading.state === "missing" && !listings.get(disks)?.complete ? unlisted : reading;
    };
    const powerOf = (key: string): PowerReading | undefined => {
      const instance = records(machines).get(key);
      return instance && power(instance, "");
    };
    return [{ coverage, mayBeFiltered: true, power: powerOf, disk }];
  };
  return [
    ...cloud(AWS_COVERAGE, ["ec2-instances", "ec2-volumes"], ec2Power, ebsReader(records)),
    ...cloud(GCE_COVERAGE, ["gce-instances", "gce-disks"], gcePower, gceReader(records)),
    ...cloud(AZURE_COVERAGE, ["azure-machines", "azure-disks"], azurePower, azureReader(records)),
  ];
}

type Records = (listing: CloudListing) => ReadonlyMap<string, Fields>;

function ebsReader(records: Records): (volume: VolumeId) => DiskReading {
  return ({ handle }) => {
    const id = ebsVolumeId(handle);
    if (id === undefined) return UNREAD;
    const record = records("ec2-volumes").get(id);
    if (record === undefined) return { state: "missing" };
    return ebsDisk(record, (instance) => rootDeviceOf(records("ec2-instances").get(instance)));
  };
}

function azureReader(records: Records): (volume: VolumeId) => DiskReading {
  return ({ handle }) => {
    const id = azureResource(handle, "disk")?.id;
    if (id === undefined) return UNREAD;
    const record = records("azure-disks").get(id);
    return record === undefined ? { state: "missing" } : azureDisk(record);
  };
}

function gceReader(records: Records): (volume: VolumeId) => DiskReading {
  const byName = new MultiMap<Fields>();
  for (const [path, disk] of records("gce-disks")) byName.add(path.slice(path.lastIndexOf("/") + 1), disk);
  const instances = records("gce-instances");
  const side = instances.size > 0 ? instanceSide(instances.values()) : undefined;
  return ({ handle }) => {
    const resource = parseResource(handle, "disks");
    if (resource === undefined) return UNREAD;
    const reading = gceDisk(resource, byName.get(resource.name), side);
    if (reading.state !== "found") return reading;
    // An instance that was not listed cannot disagree with the disk's record.
    const holders = reading.holders.map((one) => ({ ...one, pending: one.pending && instances.has(one.nodeId) }));
    return { state: "found", holders };
  };
}
