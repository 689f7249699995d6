import type { CloudChange } from "../../controller/ports/storage.ts";
import { ALWAYS } from "../../controller/ports/storage.ts";
import { texts } from "../../core/facts/fields.ts";
import type { Deadline } from "../cloud/deadline.ts";
import { DONE, type Outcome } from "../cloud/outcome.ts";
import type { ComputeApi } from "./api.ts";
import { denied } from "./errors.ts";

const PERMISSIONS: Readonly<Record<CloudChange, string>> = {
  attach: "compute.instances.attachDisk",
  detach: "compute.instances.detachDisk",
  stop: "compute.instances.stop",
};

/** Compute Engine has no dry run, but says which of some permissions the caller has on an instance. */
export async function testPermission(
  api: ComputeApi,
  change: CloudChange,
  instancePath: string,
  deadline: Deadline,
): Promise<Outcome<unknown>> {
  const wanted = PERMISSIONS[change];
  const path = `${instancePath}/testIamPermissions`;
  const request = { path, body: { permissions: [wanted] }, permission: "compute.instances.list", kind: "" };
  const outcome = await api.post(request, deadline, ALWAYS, true);
  if (!outcome.ok) return outcome;
  return texts(outcome.value.permissions).includes(wanted) ? DONE : denied(wanted);
}
