// What a node's agent says is really mounted. It is kept on the Node, so that a write which names the Node's version
// is also conditional on the report, and so that every dump of Nodes has it.

import { fields, integer, items, parseFields, text, texts, timeMs } from "./fields.ts";
import { scrub } from "./scrub.ts";

/** Listed causes first. */
export const MOUNT_CODES = [
  "vol-data-missing",
  "dead-mount",
  "mount-references",
  "leaked-mount",
  "orphaned-pod-dir",
  "stuck-unmount",
] as const;

export type MountCode = (typeof MOUNT_CODES)[number];

export interface MountTrouble {
  readonly code: MountCode;
  /** The volume's unique name, or empty when it has none or cannot be told. */
  readonly volume: string;
  readonly summary: string;
  readonly evidence: readonly string[];
  readonly remedy: string;
  readonly sinceMs: number;
}

type Words = Pick<MountTrouble, "summary" | "evidence" | "remedy">;

/** They quote a machine's mount sources, files and processes. */
export function scrubWords({ summary, evidence, remedy }: Words): Words {
  return { summary: scrub(summary), evidence: evidence.map((line) => scrub(line)), remedy: scrub(remedy) };
}

export interface MountReport {
  /** The boot that it describes. No mount outlives that. */
  readonly bootId: string;
  /** The run of the kubelet during which the agent looked, if it could tell whose every mount was. */
  readonly kubelet?: string | undefined;
  readonly atMs: number;
  /** A living agent has written again by then. Undefined while all is well, when it writes only on change. */
  readonly untilMs: number | undefined;
  /** Unique names of the volumes that are mounted, mapped or held open, in any mount namespace. */
  readonly mounted: readonly string[];
  /** For each of those, where it is on the machine. Only an agent that has restarted reads this. */
  readonly traces: readonly string[];
  /** Serial numbers of the disks that the machine has and nothing uses. */
  readonly idle: readonly string[];
  readonly troubles: readonly MountTrouble[];
}

const FORMAT_VERSION = 1;

/** What a person writes to retract a dead agent's report. */
export const EMPTY_MOUNT_REPORT = `{"version":${FORMAT_VERSION}}`;

const stamp = (ms: number): string => new Date(ms).toISOString();

export function writeMountReport(report: MountReport): string {
  const { bootId, kubelet, atMs, untilMs, mounted, traces, idle, troubles } = report;
  return JSON.stringify({
    version: FORMAT_VERSION,
    bootID: bootId,
    kubelet,
    at: stamp(atMs),
    until: untilMs === undefined ? undefined : stamp(untilMs),
    mounted,
    traces,
    idle,
    findings: troubles.map(({ sinceMs, ...words }) => ({ ...words, since: stamp(sinceMs) })),
  });
}

/** Later versions may only add fields, so any is read. Undefined for text that is no report. */
export function readMountReport(annotation: string): MountReport | undefined {
  const report = parseFields(annotation);
  if (integer(report.version) === undefined) return undefined;
  const atMs = timeMs(report.at) ?? 0;
  return {
    bootId: text(report.bootID),
    kubelet: text(report.kubelet) || undefined,
    atMs,
    untilMs: timeMs(report.until),
    mounted: texts(report.mounted),
    traces: items(report.traces).map(text),
    idle: texts(report.idle),
    troubles: items(report.findings).flatMap((item) => readTrouble(item, atMs)),
  };
}

export function isOfBoot(report: MountReport, bootId: string): boolean {
  return report.bootId === bootId || report.bootId === "" || bootId === "";
}

function readTrouble(item: unknown, reportedMs: number): MountTrouble[] {
  const { code: said, volume, summary, evidence, remedy, since } = fields(item);
  const code = MOUNT_CODES.find((known) => known === said);
  if (!code) return [];
  const words = scrubWords({ summary: text(summary), evidence: texts(evidence), remedy: text(remedy) });
  return [{ code, volume: text(volume), ...words, sinceMs: timeMs(since) ?? reportedMs }];
}
