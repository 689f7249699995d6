import type { PowerSwitch } from "../../controller/ports/storage.ts";
import { Code } from "../../core/attachment/calls.ts";
import {
  AZURE_VM_NOT_FOUND,
  azurePower,
  azureShowsDeletion,
  hasClusterTag,
  isAksMachine,
} from "../../core/evidence/clouds/azure.ts";
import { type AzureResource, azureResource } from "../../core/evidence/clouds/azure-ids.ts";
import { unknownPower } from "../../core/evidence/clouds/common.ts";
import type { PowerReading } from "../../core/evidence/provider.ts";
import { fields } from "../../core/facts/fields.ts";
import { azureHazard } from "../../core/power-off/hazards.ts";
import type { Clock } from "../../util/clock.ts";
import type { ReadContext } from "../cloud/caller.ts";
import type { Deadline } from "../cloud/deadline.ts";
import { deletionCheck } from "../cloud/deletions.ts";
import { failure, unreadPower } from "../cloud/outcome.ts";
import { cloudPowerSwitch } from "../cloud/power-switch.ts";
import { SideQuestion } from "../cloud/side-question.ts";
import type { AzureApi } from "./api.ts";

export function powerReader(
  api: AzureApi,
  clusterId: string,
  clock: Clock,
  lifetime: Deadline,
): (key: string, context: ReadContext) => Promise<PowerReading> {
  const withDeletion = deletionCheck(clock, lifetime, async (key, context) => {
    const machine = azureResource(key, "machine");
    const events = machine && (await api.activity(machine, context));
    return events?.ok === true && azureShowsDeletion(events.value);
  });
  const groups = new SideQuestion(clock, lifetime);
  const isInClustersGroup = (machine: AzureResource): Promise<boolean> =>
    groups.about(`${machine.subscription}/${machine.group}`, async (context) => {
      const group = await api.group(machine, context);
      return group.ok && hasClusterTag(group.value, clusterId);
    });

  return async (key, context) => {
    const machine = azureResource(key, "machine");
    if (!machine) return unknownPower(`${key} is not the ID of one Azure virtual machine`);
    const lookup = await api.machine(machine, context);
    if (!lookup.ok) return unreadPower(lookup);
    const reading = await withDeletion(
      key,
      lookup.value === undefined ? AZURE_VM_NOT_FOUND : azurePower(lookup.value, clusterId),
    );
    return !reading.tagged && isAksMachine(lookup.value)
      ? { ...reading, tagged: await isInClustersGroup(machine) }
      : reading;
  };
}

const NO_SUCH_MACHINE = failure(Code.NotFound, "Azure has no such virtual machine");

export function azurePowerSwitch(
  api: AzureApi,
  readPower: (key: string, context: ReadContext) => Promise<PowerReading>,
  lifetime: Deadline,
): PowerSwitch {
  return cloudPowerSwitch(lifetime, {
    async inspect(key, context) {
      const machine = azureResource(key, "machine");
      if (!machine) return NO_SUCH_MACHINE;
      const [reading, found] = await Promise.all([readPower(key, context), api.machine(machine, context)]);
      if (!found.ok) return found;
      if (found.value === undefined) return NO_SUCH_MACHINE;
      // Azure does not say when a machine was last started, but this shows a new one under the old name.
      const { timeCreated } = fields(found.value);
      const startedMs = timeCreated instanceof Date ? timeCreated.getTime() : undefined;
      return { ok: true, value: { ...reading, hazard: azureHazard(found.value), startedMs } };
    },
    async stop(key, deadline, maySend) {
      const machine = azureResource(key, "machine");
      return machine ? api.powerOff(machine, deadline, maySend) : NO_SUCH_MACHINE;
    },
  });
}
