import { isSilent } from "../../evidence/power.ts";
import { confirmingListingAt, READINGS_APART_MS, readingsAgree } from "../../evidence/readings.ts";
import type { AttachmentFacts } from "../../facts/objects.ts";
import { EARLIER_UNANSWERED } from "../calls.ts";
import { attachMayBePending, mayBeHeldElsewhere } from "../holding.ts";
import type { Placement } from "../placement.ts";
import type { Plan } from "../steps.ts";
import { callAttach, recordError } from "./attach-calls.ts";
import { unconfirm, withdraw } from "./recording.ts";

/** A cloud's reads can show the state before an attach for a while after it. */
const CLOUD_LAG_MS = 20_000;
const REPEATING = `attaching again, since the driver's listing does not show it there${EARLIER_UNANSWERED}`;

function phantomSpanMs({ state: { readings } }: Placement): number {
  return readings?.fromCloud ? CLOUD_LAG_MS : READINGS_APART_MS;
}

/** Kubernetes says attached and the listings do not. A disk that has left a silent machine is a matter for failover instead. */
export function isPhantom(placement: Placement): boolean {
  return readingsAgree(placement.state.readings, "detached", phantomSpanMs(placement)) && !isSilent(placement);
}

export function podsThatRun({ pods }: Placement): readonly string[] {
  return pods.flatMap((pod) => (pod.started ? [pod.uid] : []));
}

/** Checks a wanted, confirmed attachment against the listings. Undefined while there is nothing to do. */
export function verifyAttached(placement: Placement, attachment: AttachmentFacts): Plan | undefined {
  const { driver, state } = placement;
  const { readings, phase } = state;
  if (isPhantom(placement)) {
    // An external attacher answers a cleared status by attaching again, wherever else the disk is.
    return driver || !mayBeHeldElsewhere(placement)
      ? unconfirm(attachment, podsThatRun(placement))
      : withdraw(placement);
  }
  if (!driver) return undefined;
  if (phase.name === "attach-confirmed") return { step: { kind: "mark-attached", attachment, context: phase.context } };
  // Some drivers list only what is attached. Being left out is too weak to clear the status, but attaching again is harmless.
  const isUnlisted = readingsAgree(readings, "unlisted") && !readings?.fromCloud;
  // A driver that still leaves the node out after that never names it, so once is enough.
  const isUnnamed = readingsAgree(readings, "unnamed") && state.attachedAgainAs !== "unnamed";
  const isPending = attachMayBePending(placement);
  if (!isUnlisted && !isUnnamed && !isPending) return undefined;
  const repeat = callAttach(placement, attachment, driver);
  // The status says attached, so a successor would not otherwise know that a call may still land.
  const isUnannounced = repeat.step?.kind === "attach" && !isPending && !state.failure && !state.attachedAgainAs;
  const announcement = isUnannounced ? recordError(placement, attachment, "attach", { message: REPEATING }) : undefined;
  return announcement ?? (repeat.step ? repeat : undefined);
}

export function verifyingListingAt(placement: Placement): number | undefined {
  const { readings, attachedAgainAs } = placement.state;
  const isMissed =
    readings?.shows === "detached" ||
    (readings?.shows === "unnamed" && placement.driver && attachedAgainAs !== "unnamed");
  return isMissed ? confirmingListingAt(readings, phantomSpanMs(placement)) : undefined;
}
