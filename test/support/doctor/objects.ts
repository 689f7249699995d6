// Additions to the shared test objects, for a cluster that runs Kubernetes' own controller.
import { type Fields, isFields } from "../../../src/core/facts/fields.ts";
import { attachment, type DISK, DRIVER, holder, minutesAgo, pod, type TestObject } from "../objects.ts";

export const JUST_NOW = minutesAgo(0.1);
export const ZONE = "topology.kubernetes.io/zone";

function merged(base: unknown, changes: unknown): unknown {
  if (!isFields(base) || !isFields(changes)) return changes;
  const changed = Object.entries(changes).map(([key, value]) => [key, merged(base[key], value)]);
  return { ...base, ...Object.fromEntries(changed) };
}

/** Merges mappings and replaces all else. */
export function edit(object: TestObject, changes: Fields): TestObject {
  return { ...object, body: merged(object.body, changes) as TestObject["body"] };
}

export function young(object: TestObject): TestObject {
  return edit(object, { metadata: { creationTimestamp: JUST_NOW } });
}

export function record(nodeName: string, options: Parameters<typeof attachment>[1] = {}): TestObject {
  return attachment(nodeName, { byStock: true, ...options });
}

export function waiter(nodeName: string, options: Parameters<typeof pod>[1] = {}): TestObject {
  const waiting = pod(nodeName, { state: "starting", ...options });
  return edit(waiting, { metadata: { creationTimestamp: minutesAgo(10) } });
}

/** A pod that waits on node-b while its attach there fails, or gets no answer. */
export function attaching(attachError?: string, options: Parameters<typeof attachment>[1] = {}): TestObject[] {
  return [waiter("node-b"), record("node-b", { attached: false, attachError, ...options })];
}

export const HEALTHY: readonly TestObject[] = [holder(), record("node-a"), pod("node-a")];

export function unscheduled(message: string): TestObject {
  const condition = { type: "PodScheduled", status: "False", message, lastTransitionTime: minutesAgo(10) };
  return edit(waiter("", { name: "db" }), { status: { conditions: [condition] } });
}

export function event(about: string, reason: string, message: string, changes: Fields = {}): TestObject {
  const name = `${about}.${reason}`;
  const body = {
    apiVersion: "v1",
    kind: "Event",
    metadata: { name, namespace: "default" },
    involvedObject: { kind: "Pod", namespace: "default", name: about, uid: `uid-${about}` },
    lastTimestamp: minutesAgo(5),
    reason,
    message,
  };
  return edit({ resource: "events", key: `default/${name}`, body }, changes);
}

export function inZone(object: TestObject, zone: string): TestObject {
  if (object.resource === "nodes") return edit(object, { metadata: { labels: { [ZONE]: zone } } });
  const nodeSelectorTerms = [{ matchExpressions: [{ key: ZONE, operator: "In", values: [zone] }] }];
  return edit(object, { spec: { nodeAffinity: { required: { nodeSelectorTerms } } } });
}

export function csiDriver(attachRequired: boolean): TestObject {
  const body = {
    apiVersion: "storage.k8s.io/v1",
    kind: "CSIDriver",
    metadata: { name: DRIVER },
    spec: { attachRequired },
  };
  return { resource: "csidrivers", key: DRIVER, body };
}

export function otherDisk(number: number): typeof DISK {
  return { driver: DRIVER, handle: `vol-other-${number}` };
}
