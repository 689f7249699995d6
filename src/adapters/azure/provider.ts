import type { Provider } from "../../controller/ports/storage.ts";
import { Code } from "../../core/attachment/calls.ts";
import { AZURE_COVERAGE, azureDisk } from "../../core/evidence/clouds/azure.ts";
import { type AzureResource, azureResource } from "../../core/evidence/clouds/azure-ids.ts";
import { unknownDisk } from "../../core/evidence/clouds/common.ts";
import type { DiskReading, PowerReading } from "../../core/evidence/provider.ts";
import { fields } from "../../core/facts/fields.ts";
import { type Group, groupBy } from "../../util/collections.ts";
import type { ReadContext } from "../cloud/caller.ts";
import { Deadline } from "../cloud/deadline.ts";
import { failure, type ProviderEnv, unreadDisk } from "../cloud/outcome.ts";
import { ReadBatcher } from "../cloud/read-batcher.ts";
import { AzureApi, type Lookup } from "./api.ts";
import { azurePowerSwitch, powerReader } from "./power.ts";

/** More disks than this in one resource group are cheaper to list. */
const MAX_GETS = 10;

/** Credentials are DefaultAzureCredential's. Throws UsageError for settings that cannot work. */
export function openAzure(clusterId: string, env: ProviderEnv): Provider {
  const api = new AzureApi(env);
  const lifetime = new Deadline(env.clock);
  const readPower = powerReader(api, clusterId, env.clock, lifetime);
  const machines = new ReadBatcher<PowerReading>(lifetime, {
    sweeps: false,
    failureDomainOf: (key) => key,
    read: async (keys, context) =>
      new Map(await Promise.all(keys.map(async (key) => [key, await readPower(key, context)] as const))),
  });
  const disks = new ReadBatcher<DiskReading>(lifetime, {
    sweeps: true,
    failureDomainOf: (handle) => azureResource(handle, "disk")?.collection ?? "",
    read: (handles, context) => readDisks(api, handles, context),
  });
  return {
    ...AZURE_COVERAGE,
    name: "azure",
    powerSwitch: azurePowerSwitch(api, readPower, lifetime),
    readPower: (keys, { timeoutMs }) => machines.read(keys, timeoutMs),
    disks: {
      read: (handles, { timeoutMs }) => disks.read(handles, timeoutMs),
      detach: async () => failure(Code.Unimplemented, "mooring leaves detaching on Azure to its driver"),
    },
    close: () => lifetime.end(),
  };
}

async function readDisks(
  api: AzureApi,
  handles: readonly string[],
  context: ReadContext,
): Promise<ReadonlyMap<string, DiskReading>> {
  const wanted = new Map(
    handles.flatMap((handle) => azureResource(handle, "disk") ?? []).map((disk) => [disk.id, disk]),
  );
  const lookups = new Map<string, Lookup>();
  const readGroup = async (group: Group<AzureResource>): Promise<void> => {
    if (group.length <= MAX_GETS) {
      await Promise.all(group.map(async (disk) => lookups.set(disk.id, await api.disk(disk, context))));
      return;
    }
    const listed = await api.disksOfGroup(group[0], context);
    const records = new Map(
      (listed.ok ? listed.value : []).map((record) => [azureResource(fields(record).id, "disk")?.id, record]),
    );
    for (const { id } of group) lookups.set(id, listed.ok ? { ok: true, value: records.get(id) } : listed);
  };
  await Promise.all([...groupBy(wanted.values(), ({ collection }) => collection).values()].map(readGroup));
  const readingOf = (lookup: Lookup | undefined): DiskReading => {
    if (lookup === undefined) return unknownDisk("the handle is not the ID of an Azure managed disk");
    if (!lookup.ok) return unreadDisk(lookup);
    return lookup.value === undefined ? { state: "missing" } : azureDisk(lookup.value);
  };
  return new Map(handles.map((handle) => [handle, readingOf(lookups.get(azureResource(handle, "disk")?.id ?? ""))]));
}
