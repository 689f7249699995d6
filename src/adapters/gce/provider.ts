import type { Provider } from "../../controller/ports/storage.ts";
import { ALWAYS } from "../../controller/ports/storage.ts";
import { unknownPower } from "../../core/evidence/clouds/common.ts";
import {
  GCE_COVERAGE,
  gcePower,
  gceShowsDeletion,
  parseResource,
  VM_NOT_FOUND,
} from "../../core/evidence/clouds/gce.ts";
import type { DiskReading, PowerReading } from "../../core/evidence/provider.ts";
import { Deadline } from "../cloud/deadline.ts";
import { deletionCheck } from "../cloud/deletions.ts";
import { DONE, type ProviderEnv, unreadPower } from "../cloud/outcome.ts";
import { ReadBatcher } from "../cloud/read-batcher.ts";
import { ComputeApi } from "./api.ts";
import { detach } from "./detach.ts";
import { Disks } from "./disks.ts";
import { Inventory, type Lookup } from "./inventory.ts";
import { nativeGce } from "./native.ts";
import { Operations } from "./operations.ts";
import { testPermission } from "./permissions.ts";
import { gcePowerSwitch } from "./power-switch.ts";

/** Credentials are Application Default Credentials. Throws UsageError for an endpoint that is no URL. */
export function openGce(clusterId: string, env: ProviderEnv): Provider {
  const api = new ComputeApi(env);
  const lifetime = new Deadline(env.clock);
  const inventory = new Inventory(api);
  const operations = new Operations(api, lifetime);
  const disks = new Disks(api, inventory, operations);
  const parts = { inventory, disks, operations };
  const withDeletion = deletionCheck(env.clock, lifetime, async (key, context) => {
    const instance = parseResource(key, "instances");
    const history = instance && (await inventory.history(instance, context));
    return history !== undefined && history.gap === undefined && gceShowsDeletion(history.records);
  });
  const machines = new ReadBatcher<PowerReading>(lifetime, {
    sweeps: false,
    failureDomainOf: locationOf,
    async read(keys, context) {
      const found = await inventory.instances(keys, context);
      const read = (key: string): Promise<PowerReading> => withDeletion(key, powerOf(key, found.get(key), clusterId));
      return new Map(await Promise.all(keys.map(async (key) => [key, await read(key)] as const)));
    },
  });
  const readings = new ReadBatcher<DiskReading>(lifetime, {
    sweeps: true,
    failureDomainOf: locationOf,
    read: (handles, context) => disks.read(handles, context),
  });

  return {
    ...GCE_COVERAGE,
    name: "gce",
    powerSwitch: gcePowerSwitch(api, clusterId, lifetime),
    rehearse: (change, { machineKey }, { timeoutMs }) =>
      lifetime.within(timeoutMs, (deadline) => testPermission(api, change, machineKey, deadline)),
    readPower: (keys, { timeoutMs }) => machines.read(keys, timeoutMs),
    disks: {
      read: (handles, { timeoutMs }) => readings.read(handles, timeoutMs),
      async detach(request, { timeoutMs, intent = "", maySend = ALWAYS }) {
        const outcome = await lifetime.within(timeoutMs, (deadline) =>
          detach(request, parts, { deadline, intent, maySend, isBesideDriver: true }),
        );
        return outcome.ok ? DONE : outcome;
      },
    },
    native: nativeGce(parts, lifetime),
    close: () => lifetime.end(),
  };
}

function locationOf(path: string): string {
  return path.split("/")[3] ?? "";
}

function powerOf(key: string, lookup: Lookup | undefined, clusterId: string): PowerReading {
  if (lookup === undefined) return unknownPower(`${key} is not the ID of one Compute Engine instance`);
  if (!lookup.ok) return unreadPower(lookup);
  return lookup.value === undefined ? VM_NOT_FOUND : gcePower(lookup.value, clusterId);
}
