export const Exit = {
  ok: 0,
  /** A lost Lease, a node that was not drained, or a demo whose outcome did not hold. */
  failed: 1,
  misconfigured: 2,
} as const;

export const VERDICT_EXITS = { healthy: 0, stuck: 1, unknown: 2 } as const;

/** The code of a command that could not do its work. kubectl drain has one code for every failure. */
export function failureCodeOf(command: string): number {
  return command === "drain" ? Exit.failed : Exit.misconfigured;
}
