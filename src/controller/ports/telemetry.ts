import type { Account } from "../../core/attachment/account.ts";
import type { Repair } from "../../core/attachment/repairs.ts";
import type { Ground } from "../../core/evidence/ground.ts";
import type { Finding } from "../../core/findings/finding.ts";

export interface OperationReport {
  readonly operation: "volume_attach" | "volume_detach";
  /** As Kubernetes names it: `kubernetes.io/csi:<driver>`, `kubernetes.io/iscsi` or `kubernetes.io/fc`. */
  readonly plugin: string;
  readonly migrated: boolean;
  readonly succeeded: boolean;
  readonly durationMs: number;
}

/** A repair that is due. */
export interface Proposal extends Account {
  readonly repair: Repair;
  /** The step, such as `taint`, `delete-pod`, `delete`, `provider-detach` or `finish`. */
  readonly action: string;
  /** Empty for lifting a taint. */
  readonly volume: string;
  readonly node: string;
}

export interface RepairReport extends Proposal {
  /** Why it failed. */
  readonly error?: string | undefined;
  /** `withheld` is what a dry run or `--actions` kept from being done. It is reported once while it stays due. */
  readonly result: "done" | "failed" | "withheld";
}

/** What the engine tells whoever counts. */
export interface Telemetry {
  /** A volume was reported to its node, or left it, or a driver call to that end failed. */
  operation(report: OperationReport): void;
  /** An attachment was given up, once for each. */
  released(release: { readonly volume: string; readonly node: string; readonly ground: Ground }): void;
  /** Any action of a guard, and those of a controller that rest on a provider. */
  repaired?(report: RepairReport): void;
}

export interface HoldStatus {
  /** The last check found the admission policies at work. */
  readonly isInForce: boolean;
  /** How many VolumeAttachments carry a hold. */
  readonly held: number;
}

export interface OpenFinding extends Finding {
  readonly ageMs: number;
  /** As `namespace/name`. */
  readonly claim?: string;
}
