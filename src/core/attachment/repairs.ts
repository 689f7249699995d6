/** What may be done beside Kubernetes' own controller, by the names that `--actions` takes. */
export const REPAIRS = [
  /** Taint the node of a machine that is off, force-delete its pods that hold volumes, and lift the taint later. */
  "failover",
  /** Delete VolumeAttachments that no pod wants. */
  "release",
  /** Finish a stuck detach: through the provider if need be, then by removing the finalizer. */
  "finish",
  "orphans",
  "phantoms",
  /** Keep Kubernetes' own controller from taking a disk without a ground. */
  "hold",
] as const;

export type Repair = (typeof REPAIRS)[number];

/** A guard with no repairs only reports what it would do. */
export function isDryRun(policy: { readonly mode: string; readonly repairs: readonly Repair[] }): boolean {
  return policy.mode === "guard" && policy.repairs.length === 0;
}
