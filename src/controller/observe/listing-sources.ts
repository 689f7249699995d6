import type { DiskReading } from "../../core/evidence/provider.ts";
import { MultiMap } from "../../core/facts/multimap.ts";
import { csiVolume, mayBeSameDisk, type VolumeId } from "../../core/volumes/identity.ts";
import type { Log } from "../../util/log.ts";
import type { DriverLink } from "../perform/driver-link.ts";
import type { ProviderDisks } from "../ports/storage.ts";
import type { ListingSource } from "./lister.ts";

const UNREAD: DiskReading = { state: "unknown", detail: "it was not read" };
/** A sweep's time grows with the cluster, since it keeps within the provider's rate limit. */
const MS_PER_VOLUME = 2;

export function driverListings(name: string, link: DriverLink, timeoutMs: number, log: Log): ListingSource {
  return {
    fromCloud: false,
    // A listing can cover a whole cloud account.
    gapMs: 2_000,
    state: () => (!link.abilities.listsAttachments ? "unable" : link.reachable ? "able" : "unreachable"),
    async list() {
      const result = await link.port.list({ timeoutMs });
      if (!result.ok) {
        log.warn(
          { driver: name, error: result.message },
          "the driver could not list its volumes, so they go unverified",
        );
        return () => UNREAD;
      }
      const byDisk = new MultiMap<{ readonly volume: VolumeId; readonly nodeIds: readonly string[] }>();
      for (const { handle, nodeIds } of result.value) {
        const volume = csiVolume(name, handle);
        if (nodeIds !== undefined) byDisk.add(volume.disk, { volume, nodeIds });
      }
      return (volume) => {
        const [match, another] = byDisk.get(volume.disk).filter((listed) => mayBeSameDisk(listed.volume, volume));
        if (match === undefined) return { state: "missing" };
        if (another) return { state: "unknown", detail: "its handle matches several disks" };
        return { state: "found", holders: match.nodeIds.filter((id) => id !== "").map((nodeId) => ({ nodeId })) };
      };
    },
  };
}

export function cloudListings(disks: ProviderDisks, timeoutMs: number): ListingSource {
  return {
    fromCloud: true,
    sweepPace: disks.sweepPace,
    gapMs: 250,
    unattached: async (most) => disks.unattached?.(most, { timeoutMs }),
    state: () => "able",
    async list(volumes) {
      const handles = [...new Set(volumes.map(({ handle }) => handle))];
      const readings = await disks.read(handles, { timeoutMs: timeoutMs + handles.length * MS_PER_VOLUME });
      return ({ handle }) => readings.get(handle) ?? UNREAD;
    },
  };
}
