import { aboutPod, type Notice } from "../../core/findings/notices.ts";
import type { PendingFinding } from "../../core/findings/pending.ts";
import type { Log } from "../../util/log.ts";
import type { OpenFinding } from "../ports/telemetry.ts";

interface Entry {
  pending: PendingFinding;
  readonly firstSeenMs: number;
  isOpen: boolean;
}

interface DiskFindings {
  readonly entries: ReadonlyMap<string, Entry>;
  /** The notices that have been sent and still hold. */
  readonly told: ReadonlySet<string>;
}

/** Turns pending findings that last into findings, and says each thing once. */
export class OpenFindings {
  readonly #byDisk = new Map<string, DiskFindings>();
  readonly #log: Log;
  readonly #tell: (notice: Notice) => void;

  constructor(log: Log, tell: (notice: Notice) => void) {
    this.#log = log;
    this.#tell = tell;
  }

  /** Replaces what is known of one disk. Gives the time at which the next finding would open, or `Infinity`. */
  update(disk: string, pendingFindings: readonly PendingFinding[], notices: readonly Notice[], nowMs: number): number {
    const before = this.#byDisk.get(disk);
    if (!before && pendingFindings.length === 0 && notices.length === 0) return Number.POSITIVE_INFINITY;
    const entries = new Map<string, Entry>();
    const due = [...notices];
    let opensAtMs = Number.POSITIVE_INFINITY;
    for (const pending of pendingFindings) {
      const key = `${pending.key} ${pending.code}`;
      const entry = before?.entries.get(key) ?? { pending, firstSeenMs: nowMs, isOpen: false };
      entry.pending = pending;
      entries.set(key, entry);
      if (!entry.isOpen && nowMs >= entry.firstSeenMs + pending.quietMs) {
        entry.isOpen = true;
        this.#log.warn({ ...pending.finding() }, "finding");
      }
      if (entry.isOpen) due.push(...stuckNotices(key, pending));
      else opensAtMs = Math.min(opensAtMs, entry.firstSeenMs + pending.quietMs);
    }
    for (const [key, { isOpen, pending }] of before?.entries ?? []) {
      if (!isOpen || entries.has(key)) continue;
      const { code, volume, node } = pending.finding();
      this.#log.info({ code, volume, node }, "finding closed");
    }
    const told = this.#tellNew(due, before?.told);
    if (entries.size === 0 && told.size === 0) this.#byDisk.delete(disk);
    else this.#byDisk.set(disk, { entries, told });
    return opensAtMs;
  }

  open(nowMs: number): readonly OpenFinding[] {
    const entries = [...this.#byDisk.values()].flatMap((disk) => [...disk.entries.values()]);
    return entries
      .filter(({ isOpen }) => isOpen)
      .map(({ pending, firstSeenMs }) => ({
        ...pending.finding(),
        claim: pending.claim,
        ageMs: nowMs - Math.min(firstSeenMs, pending.sinceMs ?? firstSeenMs),
      }));
  }

  #tellNew(notices: readonly Notice[], before: ReadonlySet<string> | undefined): ReadonlySet<string> {
    const told = new Set<string>();
    for (const notice of notices) {
      const key = `${notice.about.uid} ${notice.topic}`;
      if (!told.has(key) && !before?.has(key)) this.#tell(notice);
      told.add(key);
    }
    return told;
  }
}

function stuckNotices(topic: string, pending: PendingFinding): readonly Notice[] {
  const subjects = pending.pods.length > 0 ? pending.pods.map(aboutPod) : pending.about ? [pending.about] : [];
  if (subjects.length === 0) return [];
  const { code, summary, remedy } = pending.finding();
  const message = `${code}: ${summary} ${remedy}`;
  return subjects.map((about) => ({ about, type: "Warning", reason: "VolumeStuck", message, topic }));
}
