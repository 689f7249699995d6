/** Why a volume may be taken from a machine, as logs and metrics spell it. `grounds.ts` says when each holds. */
export const GROUNDS = [
  "unmounted",
  "never-offered",
  "already-free",
  "operators-word",
  "timer",
  "machine-off",
] as const;
export type Ground = (typeof GROUNDS)[number];

/** Whether nothing but a step of the controller's own can undo the ground. */
export function isLasting(ground: Ground): boolean {
  return ground === "unmounted" || ground === "never-offered";
}
