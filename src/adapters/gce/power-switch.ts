import type { PowerSwitch } from "../../controller/ports/storage.ts";
import { Code } from "../../core/attachment/calls.ts";
import { gcePower, parseResource } from "../../core/evidence/clouds/gce.ts";
import { timeMs } from "../../core/facts/fields.ts";
import { gceHazard } from "../../core/power-off/hazards.ts";
import type { Deadline } from "../cloud/deadline.ts";
import { DONE, failure } from "../cloud/outcome.ts";
import { cloudPowerSwitch } from "../cloud/power-switch.ts";
import type { ComputeApi } from "./api.ts";
import { operationFailure } from "./errors.ts";
import { OPERATION_KIND } from "./operation-reader.ts";

const NO_SUCH_INSTANCE = failure(Code.InvalidArgument, "it is not the ID of one Compute Engine instance");
const WANTED = "kind,status,labels,creationTimestamp,lastStartTimestamp,disks(type)";

export function gcePowerSwitch(api: ComputeApi, clusterId: string, lifetime: Deadline): PowerSwitch {
  return cloudPowerSwitch(lifetime, {
    async inspect(path, context) {
      if (!parseResource(path, "instances")) return NO_SUCH_INSTANCE;
      const request = {
        path,
        query: { fields: WANTED },
        permission: "compute.instances.get",
        kind: "compute#instance",
      };
      const found = await api.get("get", request, context);
      if (!found.ok) return found;
      const startedMs = timeMs(found.value.lastStartTimestamp) ?? timeMs(found.value.creationTimestamp);
      return { ok: true, value: { ...gcePower(found.value, clusterId), hazard: gceHazard(found.value), startedMs } };
    },
    async stop(path, deadline, maySend) {
      if (!parseResource(path, "instances")) return NO_SUCH_INSTANCE;
      // Without discardLocalSsd, Compute Engine itself refuses to stop an instance that has one.
      const request = { path: `${path}/stop`, permission: "compute.instances.stop", kind: OPERATION_KIND };
      const sent = await api.post(request, deadline, maySend);
      return sent.ok ? (operationFailure("stop", sent.value) ?? DONE) : sent;
    },
  });
}
