import { CATALOGUE } from "./catalogue.ts";

/** The published types then spell the codes out. With `keyof typeof CATALOGUE` they would import most of the core. */
function keysOf<Key extends string>(record: Readonly<Record<Key, unknown>>): readonly Key[] {
  return Object.keys(record) as Key[];
}

/** Causes first: an earlier code explains a later one. */
export const FINDING_CODES = keysOf(CATALOGUE);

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

export function severityOf(podsWithoutVolume: readonly unknown[]): Finding["severity"] {
  return podsWithoutVolume.length > 0 ? "critical" : "warning";
}
