// Who may have the disk: the facts behind "one machine".

import { isBelieved } from "../evidence/listed-elsewhere.ts";
import { relationOf } from "../evidence/machine.ts";
import type { PodFacts } from "../facts/objects.ts";
import type { PairFacts } from "../facts/placement-facts.ts";
import { codeInMessage, isNodeFull, isRealAnswer, isThrottled } from "./calls.ts";
import type { Pair } from "./placement.ts";

/** Whether a kubelet was ever told that it could mount the volume. */
export function wasOffered({ attachment, reported, heldThrough }: PairFacts): boolean {
  return reported || heldThrough !== undefined || attachment?.attached === true || attachment?.record.offered === true;
}

/** Whether anything at all ties the disk to the node. */
export function isRecorded(pair: PairFacts): boolean {
  const isLegacyMount = pair.volume.kind === "legacy" && pair.inUse;
  return pair.attachment !== undefined || wasOffered(pair) || isLegacyMount;
}

/** The provider has the disk there, and nothing in Kubernetes says so. */
export function isOrphan(pair: Pair): boolean {
  const { stray } = pair.history;
  return stray !== undefined && isBelieved(pair, stray);
}

/** Unknown, attaching and detaching all count. Only a VolumeAttachment that we know had no call does not. */
export function mayHold(pair: Pair): boolean {
  const { attachment, driver, history } = pair;
  if (isOrphan(pair)) return true;
  if (!attachment || !driver || wasOffered(pair) || attachment.deletedMs !== undefined) return isRecorded(pair);
  return attachment.claimed && (history.attach.state !== "never-made" || history.readings?.shows === "attached");
}

export function rivalMayHold(pair: Pair): boolean {
  const seenElsewhere = pair.singleNode && pair.history.seenElsewhere && wasOffered(pair);
  return seenElsewhere || pair.rivals.some(mayHold);
}

/** Pods bound to a name belong to the machine that has it now, not to one that it replaced. */
export function isWanted(pair: Pair): boolean {
  return pair.pods.length > 0 && relationOf(pair) !== "replaced";
}

/** Whether an attach may still land, so that a detach now could be overtaken by it. */
export function attachMayBePending({ attachment, driver, history }: Pair): boolean {
  if (!attachment?.claimed) return false;
  if (driver)
    return history.attach.state === "unanswered" || (history.attach.state === "unknown" && !attachment.attached);
  if (attachment.attached) return false;
  if (attachment.attachError === undefined) return true;
  const error = { ...attachment.attachError, code: codeInMessage(attachment.attachError.message) };
  // Another attacher shows only its last error, so "node full" has to be taken at its first word.
  return isThrottled(error) || !(isNodeFull(error) || isRealAnswer(error));
}

/** The pods that are without the volume because this pair has it. */
export function podsKeptWaiting(pair: Pair): readonly PodFacts[] {
  const isShutOut = (other: Pair): boolean => !other.reported && other.site.node !== undefined;
  const others = [...pair.rivals, ...pair.twins.filter((twin) => !twin.attachment && !isWanted(pair))];
  return others.filter(isShutOut).flatMap((other) => other.wants.map(({ pod }) => pod));
}
