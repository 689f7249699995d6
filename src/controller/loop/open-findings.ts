import { aboutPod, type Notice } from "../../core/findings/notices.ts";
import type { PendingFinding } from "../../core/findings/pending.ts";
import type { Log } from "../../util/log.ts";
import type { OpenFinding } from "../ports/telemetry.ts";

interface Entry {
  concern: PendingFinding;
  readonly firstSeenMs: number;
  isOpen: boolean;
}

interface DiskFindings {
  readonly entries: ReadonlyMap<string, Entry>;
  readonly told: ReadonlySet<string>;
}

/** Turns concerns that last into findings, and says each thing once. */
export class OpenFindings {
  readonly #byDisk = new Map<string, DiskFindings>();
  readonly #log: Log;
  readonly #tell: (notice: Notice) => void;

  constructor(log: Log, tell: (notice: Notice) => void) {
    this.#log = log;
    this.#tell = tell;
  }

  /** Replaces what is known of one disk. Gives the time at which the next finding would open, or `Infinity`. */
  update(disk: string, concerns: readonly PendingFinding[], notices: readonly Notice[], nowMs: number): number {
    const before = this.#byDisk.get(disk);
    if (!before && concerns.length === 0 && notices.length === 0) return Number.POSITIVE_INFINITY;
    const entries = new Map<string, Entry>();
    const due = [...notices];
    let opensAtMs = Number.POSITIVE_INFINITY;
    for (const concern of concerns) {
      const key = `${concern.key} ${concern.code}`;
      const entry = before?.entries.get(key) ?? { concern, firstSeenMs: nowMs, isOpen: false };
      entry.concern = concern;
      entries.set(key, entry);
      if (!entry.isOpen && nowMs >= entry.firstSeenMs + concern.quietMs) {
        entry.isOpen = true;
        this.#log.warn({ ...concern.finding() }, "finding");
      }
      if (entry.isOpen) due.push(...stuckNotices(key, concern));
      else opensAtMs = Math.min(opensAtMs, entry.firstSeenMs + concern.quietMs);
    }
    for (const [key, { isOpen, concern }] of before?.entries ?? []) {
      if (!isOpen || entries.has(key)) continue;
      const { code, volume, node } = concern.finding();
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
      .map(({ concern, firstSeenMs }) => ({
        ...concern.finding(),
        claim: concern.claim,
        ageMs: nowMs - Math.min(firstSeenMs, concern.sinceMs ?? firstSeenMs),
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

function stuckNotices(topic: string, concern: PendingFinding): readonly Notice[] {
  if (concern.pods.length === 0) return [];
  const { code, summary, remedy } = concern.finding();
  const message = `${code}: ${summary} ${remedy}`;
  return concern.pods.map((pod) => ({ about: aboutPod(pod), type: "Warning", reason: "VolumeStuck", message, topic }));
}
