import { sameJson } from "../api/json.ts";
import { type Strings, timestamp } from "../api/objects.ts";
import { providerIdOf } from "./cloud.ts";
import { nodeIdOf } from "./disk.ts";
import { isConnected, isReady, type Machine, systemUuidOf } from "./machine.ts";
import type { Surroundings } from "./surroundings.ts";

// What a kubelet writes about its machine.

const KUBELET = "kubelet";
const MANAGED = { "volumes.kubernetes.io/controller-managed-attach-detach": "true" };

function readyCondition(world: Surroundings, machine: Machine): Strings[] {
  return [{ type: "Ready", status: "True", lastTransitionTime: timestamp(world.clock.wallMs() + machine.clockSkewMs) }];
}

/**
 * A Node left by an earlier machine is taken over, with its UID, provider ID and `volumesAttached`. On a Node that is not
 * Ready the first status may come `headStartMs` before the annotation is set back.
 */
export function registerNode(
  world: Surroundings,
  machine: Machine,
  bootID: string,
  volumesInUse: readonly string[],
  headStartMs: number,
): void {
  const name = machine.nodeName;
  const nodeInfo = { systemUUID: systemUuidOf(machine), bootID };
  const status = { conditions: readyCondition(world, machine), nodeInfo, volumesInUse };
  const existing = world.api.store.get("nodes", name);

  machine.providerId ??= existing?.spec.providerID ?? providerIdOf(world.story, machine);
  if (existing) {
    const reset = (): void => world.api.change("nodes", name, { metadata: { annotations: MANAGED } }, KUBELET);
    if (isReady(existing) || headStartMs === 0) reset();
    else world.later(headStartMs, reset);
    const conditions = isReady(existing) ? undefined : status.conditions;
    world.api.change("nodes", name, { status: { ...status, conditions } }, KUBELET);
    return;
  }
  const metadata = { name, annotations: MANAGED };
  world.api.add("nodes", { metadata, spec: { providerID: machine.providerId }, status }, KUBELET);
}

export function registerDrivers(world: Surroundings, machine: Machine): void {
  const name = machine.nodeName;
  const node = world.api.store.get("nodes", name);
  if (!node || world.machineOf(node) !== machine) return;
  const metadata = { name, ownerReferences: [{ apiVersion: "v1", kind: "Node", name, uid: node.metadata.uid }] };
  const spec = {
    drivers: world.story.drivers.map((driver) => ({ name: driver.name, nodeID: nodeIdOf(driver, machine) })),
  };
  if (world.api.store.get("csinodes", name)) world.api.change("csinodes", name, { metadata, spec }, KUBELET);
  else world.api.add("csinodes", { metadata, spec }, KUBELET);
}

/** Returns whether the API server now has this status. */
export function reportStatus(world: Surroundings, machine: Machine, volumesInUse: readonly string[]): boolean {
  const node = world.api.store.get("nodes", machine.nodeName);
  if (!node || !isConnected(machine)) return false;
  if (!isReady(node) || !sameJson(node.status.volumesInUse ?? [], volumesInUse)) {
    const conditions = isReady(node) ? undefined : readyCondition(world, machine);
    world.api.change("nodes", machine.nodeName, { status: { conditions, volumesInUse } }, KUBELET);
  }
  return true;
}
