export const FINDING_CODES = [
  "node-gone",
  "node-replaced",
  "node-down",
  "node-alive",
  "volume-gone",
  "disk-gone",
  "unsupported-volume",
  "invalid-volume",
  "driver-missing",
  "attacher-down",
  "throttled",
  "zone-mismatch",
  "attach-limit",
  "orphaned-attachment",
  "phantom-attachment",
  "migration-mismatch",
  "duplicate-handle",
  "multi-attach",
  "stale-node-status",
  "unreported-attachment",
  "dangling-attachment",
  "stuck-attach",
  "stuck-detach",
  "forgotten-mount",
  "agent-down",
  "vol-data-missing",
  "dead-mount",
  "mount-references",
  "leaked-mount",
  "orphaned-pod-dir",
  "stuck-unmount",
] as const;

/** Listed causes first: an earlier code explains a later one. */
export type FindingCode = (typeof FINDING_CODES)[number];

export interface Finding {
  readonly code: FindingCode;
  /** Critical when a pod is without its volume. */
  readonly severity: "warning" | "critical";
  readonly summary: string;
  /** The volume's unique name, as Node status spells it. */
  readonly volume: string;
  readonly node: string;
  /** The pods that are affected, as `namespace/name`. */
  readonly pods: readonly string[];
  readonly evidence: readonly string[];
  readonly remedy: string;
}
