import { expect } from "vitest";
import { test as base } from "../lab/fixture.ts";
import { type CloudName, Fleet } from "../lab/fleet.ts";
import type { Lab } from "../lab/lab.ts";
import { STOCK_CONTROLLER } from "../lab/stock.ts";

export const OUT_OF_SERVICE = "node.kubernetes.io/out-of-service";

export async function useFleet(lab: Lab, name: CloudName, use: (fleet: Fleet) => Promise<void>) {
  const fleet = await Fleet.start(lab, name);
  await use(fleet);
  fleet.close();
  const refusals = lab.programs.flatMap(({ lines }) =>
    lines.filter((line) => /is forbidden(?!: ValidatingAdmissionPolicy)|grant \\?"/.test(line)),
  );
  expect.soft(refusals, "the documented permissions are enough").toEqual([]);
  expect.soft(fleet.server.overLimit, "calls over the cloud's rate limit").toBe(0);
}

/** Naming `aws`, `gce` or `azure` adds that cloud and its driver. The lab's own driver stays the first. */
export const test = base.extend<{ aws: Fleet; gce: Fleet; azure: Fleet }>({
  aws: ({ lab, driver: _first }, use) => useFleet(lab, "aws", use),
  gce: ({ lab, driver: _first }, use) => useFleet(lab, "gce", use),
  azure: ({ lab, driver: _first }, use) => useFleet(lab, "azure", use),
});

/** The value of the node's out-of-service taint, read live. */
export async function taintOf(lab: Lab, { name }: { name: string }) {
  return (await lab.api.get("nodes", name))?.spec?.taints?.find(({ key }) => key === OUT_OF_SERVICE)?.value;
}

export function tainted(lab: Lab, node: { name: string }) {
  return lab.until(`${node.name} is tainted`, async () => (await taintOf(lab, node)) === "mooring", { everyMs: 100 });
}

export function untainted(lab: Lab, node: { name: string }) {
  return lab.until(`${node.name} has lost its taint`, async () => !(await taintOf(lab, node)), { everyMs: 100 });
}

/** The node has no taint of ours, its pod is there, and its disk has had only its one attach. */
export async function expectUntouched(lab: Lab, { node, volume, pod }: Awaited<ReturnType<Fleet["busyNode"]>>) {
  const { uid, deletionTimestamp } = (await lab.api.get("pods", pod.metadata?.name ?? ""))?.metadata ?? {};
  expect({ taint: await taintOf(lab, node), uid, deletionTimestamp, calls: volume.calls }, node.name).toEqual({
    uid: pod.metadata?.uid,
    calls: [`publish ${node.name}`],
  });
}

export function repairEvent(lab: Lab, message: RegExp) {
  const find = async () =>
    (await lab.api.list("events")).find(
      (event) => event.reason === "MooringRepair" && message.test(event.message ?? ""),
    );
  return lab.until(`a MooringRepair event says ${message}`, find, { everyMs: 100 });
}

/** Kubernetes' own controller, which here notices a deleted VolumeAttachment in 2 s and not a minute. */
export async function startStock(lab: Lab, otherControllers: string[] = []) {
  lab.truth.besideGuard = true;
  lab.controllerManager([STOCK_CONTROLLER, ...otherControllers], ["--attach-detach-reconcile-sync-period=2s"]);
  await Promise.all(lab.drivers.map((driver) => lab.attacher({ drivers: [driver] })));
}
