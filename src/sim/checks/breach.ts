export type Rule = "S1" | "S2" | "S3" | "S4" | "S5" | "S6" | "L1" | "L2" | "L3" | "crash";

export interface Breach {
  readonly rule: Rule;
  readonly text: string;
}

/** The cases in which no controller could keep a rule. docs/simulator.md states each. */
export const EXEMPTIONS = [
  "trusted-detach-answer",
  "unverifiable-attachment",
  "abandoned-attach",
  "timer-on-running-machine",
  "operator-was-wrong",
  "attachment-deleted-by-hand",
  "record-destroyed",
  "attached-by-hand",
  "attacher-overtaken",
] as const;

export type Exemption = (typeof EXEMPTIONS)[number];
