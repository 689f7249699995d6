/** Why a volume may be taken from a machine, as logs and metrics spell it. `rules/grounds.ts` says when each holds. */
export const GROUNDS = [
  "unmounted",
  "never-offered",
  "already-free",
  "operators-word",
  "timer",
  "machine-off",
] as const;
export type Ground = (typeof GROUNDS)[number];
