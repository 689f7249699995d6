import { SECOND } from "../clock.ts";
import type { Story } from "../story/story.ts";
import type { Machine } from "./machine.ts";
import type { Surroundings } from "./surroundings.ts";

export const NODE_LEASES = "kube-node-lease";
export const HEARTBEAT_MS = 10 * SECOND;

const READ_LEASES = new Set(["taint-out-of-service", "mark-node-off", "restart-kubelet"]);

/** Renewals cost time, so they are played only where something turns on them. */
export const hasHeartbeats = ({ provider, cloudController, switchover, steps }: Story): boolean =>
  provider !== undefined ||
  cloudController ||
  switchover !== undefined ||
  steps.some((step) => READ_LEASES.has(step.do));

/** A kubelet renews its Lease by its own clock, and makes it again if it has been collected. */
export function renewLease({ api, clock }: Surroundings, machine: Machine): void {
  const { nodeName: name, clockSkewMs, heartbeats } = machine;
  const lastMs = clock.monotonicMs();
  const isUnbroken = heartbeats && lastMs - heartbeats.lastMs <= HEARTBEAT_MS;
  machine.heartbeats = { firstMs: isUnbroken ? heartbeats.firstMs : lastMs, lastMs };
  machine.firstHeardMs ??= lastMs;
  const renewTime = new Date(clock.wallMs() + clockSkewMs).toISOString();
  const spec = { holderIdentity: name, leaseDurationSeconds: 40, renewTime };
  const lease = api.store.get("leases", `${NODE_LEASES}/${name}`);
  if (lease) api.store.put("leases", { ...lease, spec }, "kubelet");
  else api.add("leases", { metadata: { name, namespace: NODE_LEASES }, spec }, "kubelet");
}
