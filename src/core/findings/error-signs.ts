// The phrases by which an error's text is classified. They are all here so that `scrub` can leave each one standing.

/** The findings that a failed or refused call can point to by itself. */
export type ErrorCause =
  | "volume-gone"
  | "disk-gone"
  | "invalid-volume"
  | "driver-missing"
  | "throttled"
  | "zone-mismatch"
  | "attach-limit"
  | "orphaned-attachment"
  | "multi-attach";

export const CUT_OFF = /deadline exceeded|timed out|context cancell?ed|RST_STREAM/i;
export const THROTTLED = /throttl|too ?many ?requests|RequestLimitExceeded|rate.?limit|RATE_EXCEEDED/i;
/** A call of the driver's own was refused, or got no proper answer. */
export const LOOKUP_FAILED =
  /(RESPONSE|Status ?Code|HTTP|googleapi: Error):? (40[138]|429|5\d\d)\b|connection (refused|reset)|no such host|i\/o timeout/i;
export const IN_USE =
  /VolumeInUse|RESOURCE_IN_USE_BY_ANOTHER_RESOURCE|already attached to|already being used by|'volume' is in use|volume is (already )?attached|(attached|published) (to|on|at) (another|a different|the wrong)/i;
/** Speaks of how many volumes a machine can have. */
export const NODE_FULL =
  /(attach|attachment|volume|disk)s? ?limit|(max|maximum|more than \d{1,3}|too many)[ _-](number of |allowed |attached |data |persistent[ _]){0,3}(volume|disk|attach)|node is full|no free slot/i;
// The controller acts on the two signs above, so they are narrow. The next two only choose a finding, and can be wide.
export const HELD_ELSEWHERE = new RegExp(
  `${IN_USE.source}|currently attached to|attached to (a )?different|is different from previous spec|status must be '?available`,
  "i",
);
export const NO_SLOT = new RegExp(
  `${NODE_FULL.source}|there are no names available|all LUNs are used|not enough luns|no (more )?(available|free) (pci |scsi |disk )?(slot|lun|device)|too many (attached|block) devices`,
  "i",
);
export const NO_DEVICE = /Failed to find device path|failed to find and re-link disk|Could not determine device path/i;

const CAUSE_SIGNS: readonly (readonly [RegExp, ErrorCause])[] = [
  [/persistentvolume "[^"]*" (not found|is marked for deletion)/i, "volume-gone"],
  [
    /does not contain driver|csinode\S{0,32} "[^"]*" not found|not found in the list of registered CSI/i,
    "driver-missing",
  ],
  [/InvalidVolume\.NotFound|Compute Engine has no such disk/, "disk-gone"],
  [/ZoneMismatch/, "zone-mismatch"],
  [/AttachmentLimitExceeded|maximum number of data disks|exceed max volume count/i, "attach-limit"],
];

/** The gRPC code at the start of a recorded error, and our marks at its end. */
const RECORDED = /^rpc error: code = \w+| \((repeated|an earlier call is unanswered)\)$/;

export const ERROR_SIGNS: readonly RegExp[] = [
  ...[CUT_OFF, THROTTLED, LOOKUP_FAILED, HELD_ELSEWHERE, NO_SLOT, NO_DEVICE, RECORDED],
  ...CAUSE_SIGNS.map(([sign]) => sign),
];

/** The finding that an error's text points to. */
export function codeOfMessage(message: string): ErrorCause | undefined {
  // Throttling comes wrapped in other errors, "not found" among them.
  return THROTTLED.test(message) ? "throttled" : CAUSE_SIGNS.find(([pattern]) => pattern.test(message))?.[1];
}
