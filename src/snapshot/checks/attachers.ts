import type { AttachmentFacts } from "../../core/facts/objects.ts";
import type { Snapshot } from "../snapshot.ts";

/** What a driver's VolumeAttachments show of its attacher. */
export interface AttacherSigns {
  /** When the newest one that got a result or an error was asked for. */
  lastAnsweredMs: number;
  readonly unanswered: AttachmentFacts[];
}

export function isUnanswered({
  deletedMs,
  attached,
  attachError,
  detachError,
  hasFinalizer,
}: AttachmentFacts): boolean {
  return deletedMs === undefined ? !attached && !attachError : hasFinalizer && !detachError;
}

export function askedMs({ deletedMs, createdMs }: AttachmentFacts): number {
  return deletedMs ?? createdMs;
}

export function attacherSigns({ objects }: Snapshot): ReadonlyMap<string, AttacherSigns> {
  const byDriver = new Map<string, AttacherSigns>();
  for (const attachment of objects.attachments.values()) {
    const signs = byDriver.get(attachment.driver) ?? { lastAnsweredMs: 0, unanswered: [] };
    byDriver.set(attachment.driver, signs);
    if (isUnanswered(attachment)) signs.unanswered.push(attachment);
    else if (attachment.hasFinalizer || attachment.deletedMs === undefined) {
      signs.lastAnsweredMs = Math.max(signs.lastAnsweredMs, askedMs(attachment));
    }
  }
  return byDriver;
}

/** The drivers whose attacher has left a new VolumeAttachment untouched, and has answered none since. */
export function silentDrivers(signs: ReadonlyMap<string, AttacherSigns>, beforeMs: number): ReadonlySet<string> {
  const silent = new Set<string>();
  for (const [driver, { lastAnsweredMs, unanswered }] of signs) {
    const since = unanswered.filter((one) => askedMs(one) >= lastAnsweredMs && askedMs(one) <= beforeMs);
    // One that it took up may only be slow. A live attacher records a timeout, so several are not.
    const attaches = since.filter(({ deletedMs }) => deletedMs === undefined);
    if (attaches.some(({ hasFinalizer }) => !hasFinalizer) || attaches.length > 1) silent.add(driver);
  }
  return silent;
}
