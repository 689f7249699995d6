import type { FindingCode } from "../../core/findings/finding.ts";
import type { Adviser } from "./advice.ts";
import * as kubelets from "./kubelets.ts";
import * as machines from "./machines.ts";
import * as mounts from "./mounts.ts";
import * as operations from "./operations.ts";
import * as records from "./records.ts";

export const ADVISERS: Readonly<Record<FindingCode, Adviser>> = {
  "node-gone": machines.nodeGone,
  "node-replaced": machines.nodeReplaced,
  "node-down": machines.nodeDown,
  "node-alive": kubelets.nodeAlive,
  "volume-gone": records.volumeGone,
  "disk-gone": records.diskGone,
  "unsupported-volume": records.unsupportedVolume,
  "invalid-volume": records.invalidVolume,
  "driver-missing": operations.driverMissing,
  "attacher-down": operations.attacherDown,
  throttled: operations.throttled,
  "zone-mismatch": operations.zoneMismatch,
  "attach-limit": operations.attachLimit,
  "orphaned-attachment": records.orphanedAttachment,
  "phantom-attachment": records.phantomAttachment,
  "migration-mismatch": records.migrationMismatch,
  "duplicate-handle": records.duplicateHandle,
  "multi-attach": operations.multiAttach,
  "stale-node-status": records.staleNodeStatus,
  "unreported-attachment": records.unreportedAttachment,
  "dangling-attachment": records.danglingAttachment,
  "stuck-attach": operations.stuckAttach,
  "stuck-detach": operations.stuckDetach,
  "forgotten-mount": kubelets.forgottenMount,
  "agent-down": mounts.agentDown,
  "vol-data-missing": mounts.fromAgent,
  "dead-mount": mounts.fromAgent,
  "mount-references": mounts.fromAgent,
  "leaked-mount": mounts.fromAgent,
  "orphaned-pod-dir": mounts.fromAgent,
  "stuck-unmount": mounts.fromAgent,
};
