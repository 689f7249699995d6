import { diagnoseObjects } from "./doctor/diagnose.ts";
import type { DiagnoseOptions, Report } from "./doctor/report.ts";
import type { DrainResult } from "./drain/events.ts";
import type { DrainOptions } from "./drain/options.ts";

export type { DiagnoseOptions, Report, ReportedFinding } from "./doctor/report.ts";
export { DrainError, type DrainEvent, type DrainResult } from "./drain/events.ts";
export type { DrainOptions } from "./drain/options.ts";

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
  return (await import("./system/drain.ts")).drainOrReject(options);
}
