import type { Change } from "../api/objects.ts";
import { keyOf } from "../api/objects.ts";
import { SECOND } from "../clock.ts";
import type { Fleet } from "../host/fleet.ts";
import type { Restore } from "../story/story.ts";
import type { World } from "../world/world.ts";
import type { Disturbances } from "./disturbances.ts";

const OPERATOR = "etcd's operator";
const HEARD_WITHIN_MS = SECOND;
const TRIES = 8;

/**
 * Takes a snapshot, changes every Node, PersistentVolume and VolumeAttachment, and restores the snapshot while the API
 * server is down. It waits for a moment in which nothing else would be lost, since lost records break the rules by themselves.
 */
export function restoreEtcd(world: World, fleet: Fleet, disturbances: Disturbances, fault: Restore, tries = 1): void {
  const { store } = world.api;
  const { forMs = 10 * SECOND, revision } = fault;
  const snapshot = store.snapshot();
  let isQuiet = true;
  const stopObserving = store.observe((change) => {
    isQuiet &&= change.by === OPERATOR || isRoutine(change);
  });
  moveOn(world, 200);
  for (const resource of ["persistentvolumes", "volumeattachments", "nodes"] as const) {
    for (const { metadata } of store.all(resource))
      world.api.change(resource, keyOf(metadata), { metadata: { labels: { lost: `${store.version}` } } }, OPERATOR);
  }
  world.later(HEARD_WITHIN_MS, () => {
    stopObserving();
    if (!isQuiet) {
      if (tries < TRIES) world.later(3 * SECOND, () => restoreEtcd(world, fleet, disturbances, fault, tries + 1));
      return;
    }
    world.tally.count("faults", fault.do);
    world.trace?.tell("fault", `etcd is restored from version ${store.version} to ${snapshot.version}`);
    disturbances.impose("api-outage", forMs);
    for (const process of fleet.living()) {
      process.link.dropWatches();
      if (Object.values(process.told).some((version) => version > snapshot.version))
        process.misledSinceMs ??= world.clock.monotonicMs();
    }
    store.restore(snapshot);
    if (revision) moveOn(world, 400);
    if (revision === "compacted") store.compact();
  });
}

function isRoutine({ resource, before, after }: Change): boolean {
  const holderOf = (lease: unknown): unknown => (lease as { spec?: { holderIdentity?: string } })?.spec?.holderIdentity;
  return (
    resource === "events" || (resource === "leases" && before !== undefined && holderOf(before) === holderOf(after))
  );
}

function moveOn({ api }: World, revisions: number): void {
  for (let count = 0; count < revisions; count++)
    api.store.put("configmaps", { metadata: { name: "noise", namespace: "elsewhere" } }, OPERATOR);
}
