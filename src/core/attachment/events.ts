// Everything that can happen to a placement's state.

import type { DiskHolder } from "../evidence/provider.ts";
import type { Listing } from "../evidence/readings.ts";
import type { PlacementFacts } from "../facts/placement-facts.ts";
import type { StringMap } from "../volumes/driver.ts";
import type { CallError } from "./calls.ts";
import type { Placement } from "./placement.ts";
import type { Retry } from "./state.ts";
import type { Step } from "./steps.ts";

interface StepEnded {
  readonly step: Step;
  /** As it was when the step was decided. A PV's own steps have none. */
  readonly placement: Placement | undefined;
  readonly nowMs: number;
}

export interface StepDone extends StepEnded {
  readonly type: "step-done";
  /** From `create`. */
  readonly attachmentUid?: string | undefined;
  /** From an attach. */
  readonly context?: StringMap | undefined;
}

export interface StepFailed extends StepEnded {
  readonly type: "step-failed";
  readonly retry: Retry;
  /** The object had changed, and has been read again. */
  readonly isStale?: boolean;
  /** What a driver or provider said, or with no code why its Secret could not be read. Absent if it was never asked. */
  readonly error?: CallError | undefined;
}

export type AttachmentEvent =
  | { readonly type: "step-began"; readonly step: Step; readonly nowMs: number }
  | StepDone
  | StepFailed
  /** The API objects, as the next decision will see them. */
  | { readonly type: "facts-seen"; readonly facts: PlacementFacts; readonly nowMs: number }
  /** The VolumeAttachment has appeared, gone or been replaced by another of its name. */
  | { readonly type: "object-changed"; readonly facts: Partial<PlacementFacts> | undefined }
  | { readonly type: "listed"; readonly facts: PlacementFacts; readonly listing: Listing }
  | { readonly type: "orphan-seen"; readonly holder: DiskHolder; readonly isKnown: boolean; readonly listing: Listing }
  | { readonly type: "orphan-gone" }
  /** We deleted an alias's VolumeAttachment, which makes an external attacher detach this disk too. */
  | { readonly type: "alias-deleted" }
  | { readonly type: "driver-reconnected" }
  | { readonly type: "waiting"; readonly reason: string | undefined; readonly nowMs: number };
