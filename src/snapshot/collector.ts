import { identify, parseAttachment, parseCsiDriver, parseLease } from "../adapters/kube/parse.ts";
import { parseLifecycleClaim, parseLifecyclePv } from "../adapters/kube/parse-lifecycle.ts";
import { type EventDetails, eventDetails } from "../core/facts/events.ts";
import type { Fields } from "../core/facts/fields.ts";
import { readStorageClass, type StorageClassFacts } from "../core/facts/lifecycle.ts";
import type { AttachmentFacts, CsiDriverFacts, LeaseFacts } from "../core/facts/objects.ts";
import { type PluginPod, readPluginPod } from "../core/facts/plugin-pods.ts";
import type { Claim } from "../core/findings/lifecycle/view.ts";
import { nameOf } from "../core/findings/text.ts";
import {
  type DetailedCsiNode,
  type DetailedNode,
  type DetailedPod,
  type DetailedPv,
  parseDetailedCsiNode,
  parseDetailedNode,
  parseDetailedPod,
} from "./details.ts";
import type { CloudListing, Sink, SnapshotResource } from "./sink.ts";

/** Cuts objects down as they arrive, in any order. The last version of a name wins. */
export class Collector implements Sink {
  readonly pods = new Map<string, DetailedPod>();
  readonly podsWithoutVolumes = new Set<string>();
  readonly pluginPods = new Map<string, PluginPod>();
  readonly storageClasses = new Map<string, StorageClassFacts>();
  readonly claims = new Map<string, Claim>();
  readonly pvs = new Map<string, DetailedPv>();
  readonly attachments = new Map<string, AttachmentFacts>();
  readonly nodes = new Map<string, DetailedNode>();
  readonly csiNodes = new Map<string, DetailedCsiNode>();
  readonly csiDrivers = new Map<string, CsiDriverFacts>();
  readonly leases = new Map<string, LeaseFacts>();
  readonly events = new Map<string, EventDetails>();
  readonly records = new Map<CloudListing, Map<string, Fields>>();

  object(resource: SnapshotResource, object: Fields): void {
    const id = identify(object);
    const { key } = id;
    switch (resource) {
      case "pods":
        put(this.pods, key, parseDetailedPod(object, id));
        if (!this.pods.has(key)) this.podsWithoutVolumes.add(key);
        put(this.pluginPods, key, readPluginPod(object, key));
        break;
      case "persistentvolumes":
        this.pvs.set(key, parseLifecyclePv(object, id));
        break;
      case "nodes":
        this.nodes.set(key, parseDetailedNode(object, id));
        break;
      case "csinodes":
        this.csiNodes.set(key, parseDetailedCsiNode(object, id));
        break;
      case "persistentvolumeclaims":
        this.claims.set(key, parseLifecycleClaim(object, id));
        break;
      case "volumeattachments":
        this.attachments.set(key, parseAttachment(object, id));
        break;
      case "csidrivers":
        this.csiDrivers.set(key, parseCsiDriver(object, id));
        break;
      case "storageclasses":
        this.storageClasses.set(key, readStorageClass(object));
        break;
      case "leases":
        this.leases.set(nameOf(key), parseLease(object, id));
        break;
      case "events":
        put(this.events, key, eventDetails(object, key));
        break;
    }
  }

  cloudRecord(listing: CloudListing, record: Fields, id: string): void {
    this.records.set(listing, (this.records.get(listing) ?? new Map<string, Fields>()).set(id, record));
  }
}

function put<Value>(map: Map<string, Value>, key: string, value: Value | undefined): void {
  if (value === undefined) map.delete(key);
  else map.set(key, value);
}
