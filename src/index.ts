import { diagnoseObjects } from "./commands/doctor/diagnose.ts";
import type { DrainOptions, DrainResult } from "./commands/drain/api.ts";
import type { DiagnoseOptions, Report } from "./snapshot/checks/report.ts";

export { DrainError, type DrainEvent, type DrainOptions, type DrainResult } from "./commands/drain/api.ts";
export type { DiagnoseOptions, Report, ReportedFinding } from "./snapshot/checks/report.ts";

/**
 * Says which volumes are stuck and why, as `mooring doctor -o json` does. It reads no clock, file or network, and
 * changes none of its arguments.
 *
 * @param objects Nodes, Pods, PersistentVolumeClaims, PersistentVolumes, VolumeAttachments, CSINodes, CSIDrivers, Events
 * and node Leases, singly or in lists and in any order. Anything else is skipped.
 */
export function diagnose(objects: Iterable<unknown>, options: DiagnoseOptions = {}): Report {
  return diagnoseObjects(objects, options);
}

/**
 * Does what `mooring drain` does. It resolves only when every evicted pod's volumes have left and no local volume
 * stays, so that the machines are safe to delete. Anything less, an abort too, rejects with a `DrainError`.
 */
export async function drain(options: DrainOptions): Promise<DrainResult> {
  return (await import("./commands/drain/connect.ts")).drainOrReject(options);
}
