// The words for a call that failed.

import { type CallError, Code, describeError } from "../attachment/calls.ts";
import { isOrphan } from "../attachment/holding.ts";
import type { Placement } from "../attachment/placement.ts";
import { ANNOTATION } from "../facts/records.ts";
import { AT_ONCE, BRIEFLY_MS, type Cause, cause, DISK_GONE_REMEDY } from "./cause.ts";
import { wrongListingRemedy } from "./explain-listings.ts";
import { vouchCommand } from "./explain-machines.ts";
import type { FindingCode } from "./finding.ts";
import { quoted } from "./shell.ts";

function remedyForError(placement: Placement, code: FindingCode, error: CallError): string {
  const name = quoted(placement.attachment?.key ?? "");
  if (/^secret /.test(error.message)) return "Create the Secret again, or let mooring read it. The call needs it.";
  if (error.code === Code.Unimplemented)
    return "The driver advertises a call that it lacks. Fix it, then restart mooring.";
  switch (code) {
    case "volume-gone":
      return placement.volume.handle === ""
        ? `Restore the PV, or name the disk: kubectl annotate volumeattachment ${name} ${ANNOTATION.handle}=HANDLE`
        : "Restore the PersistentVolume, or delete the pods that wait for it.";
    case "driver-missing":
      return `Restore the driver's node plugin on ${placement.nodeName}. If that machine is gone, put its ID in the node-id annotation of ${name}.`;
    case "node-gone":
    case "node-replaced":
      return `Make sure that the machine is gone and the disk has left it, then run: ${vouchCommand(placement, false)}`;
    case "multi-attach":
      return "It is attached once the other node has let go. Stop the pods there if they should not have it.";
    case "invalid-volume":
      return "Correct the volume's source or access modes.";
    case "disk-gone":
      return DISK_GONE_REMEDY;
    case "throttled":
      return "Wait: mooring backs off. Restarting pods or controllers only adds calls.";
    case "zone-mismatch":
      return "Run the pod in the disk's zone, or restore a snapshot in the node's.";
    case "attach-limit":
      return `Move this pod or another volume off ${placement.nodeName}, and check the count in its CSINode.`;
    case "orphaned-attachment":
      return `Look the disk up at the provider. If another machine has it, make sure that it is not mounted there, then detach it.${wrongListingRemedy(placement.contenders.find(isOrphan))}`;
    case "stuck-detach":
      return "Fix what the driver reports. Remove the finalizer only once the provider shows the disk detached with nothing pending.";
    default:
      return "Fix what the error reports. mooring keeps trying.";
  }
}

export function failedCall(placement: Placement, code: FindingCode, failure: CallError): Cause {
  // A node plugin that is starting, or a handover, clears these by itself.
  const quietMs = code === "driver-missing" || code === "multi-attach" ? BRIEFLY_MS : AT_ONCE;
  return cause(placement, code, quietMs, () => {
    const verb = placement.attachment?.deletedMs === undefined ? "attached to" : "detached from";
    return [
      `The volume cannot be ${verb} ${placement.nodeName}: ${describeError(failure)}`,
      remedyForError(placement, code, failure),
    ];
  });
}
