// The labels by which a guard holds a disk against Kubernetes' own controller. The chart's admission policies read them.

import { type Fields, text } from "./fields.ts";

export const HOLD_LABEL = {
  /** On a VolumeAttachment that the controller may not delete. */
  hold: "mooring/hold",
  /** On a VolumeAttachment beside which it may create no other for the same volume. */
  exclusive: "mooring/exclusive",
  /** On a Node that has holds. A policy cannot look a Node up by name, so it finds the Node's taints through this. */
  slot: "mooring/hold-slot",
} as const;

/** The value of a hold that no Node's taint can end. Any other but `HOLD_OFF` is the slot of its Node. */
export const HOLD_WITHOUT_NODE = "true";
/** An operator has ended the hold. */
export const HOLD_OFF = "off";
/** The chart has one binding for each. */
export const HOLD_SLOTS: readonly string[] = Array.from({ length: 32 }, (_, at) => `slot-${at}`);

export interface HoldLabels {
  readonly hold: string | undefined;
  readonly isExclusive: boolean;
}

export const NO_HOLD: HoldLabels = Object.freeze({ hold: undefined, isExclusive: false });

export function readHoldLabels(labels: Fields): HoldLabels {
  const hold = text(labels[HOLD_LABEL.hold]) || undefined;
  const isExclusive = labels[HOLD_LABEL.exclusive] === "true";
  return hold === undefined && !isExclusive ? NO_HOLD : { hold, isExclusive };
}

/** Null removes a label. */
export function holdLabelChanges({ hold, isExclusive }: HoldLabels): Record<string, string | null> {
  return { [HOLD_LABEL.hold]: hold ?? null, [HOLD_LABEL.exclusive]: isExclusive ? "true" : null };
}

export function hasHoldLabels({ hold, isExclusive }: HoldLabels): boolean {
  return hold !== undefined || isExclusive;
}

export function refusesDetach({ hold }: HoldLabels): boolean {
  return hold !== undefined && hold !== HOLD_OFF;
}
