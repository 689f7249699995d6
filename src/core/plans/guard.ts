// Plans beside Kubernetes' own controller. It owns `volumesAttached`, so there is no handshake to rely on.

import type { AttachmentFacts } from "../cluster/facts.ts";
import type { Ground } from "../ground.ts";
import { mayBeForgotten } from "../rules/forgetting.ts";
import { hasOperatorsWord, holdersNode, isVouchedOff, orphanGround } from "../rules/grounds.ts";
import { isDue } from "../rules/history.ts";
import { attachMayBePending, isWanted, rivalMayHold, wasOffered } from "../rules/holding.ts";
import { currentNodeId, finalStateOf, mayBeOtherMachine, relationOf } from "../rules/machine.ts";
import { isMounted } from "../rules/mounts.ts";
import { isMachineOff } from "../rules/power.ts";
import { readingsAgree, showsPending } from "../rules/readings.ts";
import type { Pair } from "../rules/situation.ts";
import { NOTHING, type Plan, type Step, together } from "../steps.ts";
import { heedNotFound, helpDetach } from "./provider-detach.ts";
import { rereadNode } from "./recording.ts";
import { isWithheld } from "./repairs.ts";
import { isPhantom, podsThatRun, verifyingListingAt } from "./verify.ts";

/** The other controller gets this long to act on a taint. It knows of its own operations, and we do not. */
const TAINTED_MS = 10_000;
/** The spell during which Kubernetes' own timer runs. */
export const AWAITING_STOCK = "unwanted-in-use";

/** The ground on which a guard may take the disk. */
export function guardGround(pair: Pair): Ground | undefined {
  if (isWanted(pair) || pair.twins.some((twin) => isWanted(twin) || twin.handsOff)) return undefined;
  if (pair.attachment?.record.orphan) return pair.reported ? undefined : orphanGround(pair);
  // Where the ID is the node's name, a detach would address the new machine.
  if (relationOf(pair) === "replaced" && pair.inUse && pair.attachment?.nodeId === currentNodeId(pair))
    return undefined;
  if (isMachineOff(pair)) return "machine-off";
  if (hasOperatorsWord(pair)) return "operators-word";
  const node = (mayBeOtherMachine(pair) ? undefined : holdersNode(pair)) ?? finalStateOf(pair);
  if (!node) return wasOffered(pair) ? undefined : "never-offered";
  const names = [pair, ...pair.twins].map(({ volume }) => volume.uniqueName);
  const isListed = names.some((name) => node.attached.has(name) || node.inUse.has(name));
  const mayBeMounted = (one: Pair): boolean => isMounted(one) || mayBeForgotten(one, node);
  return isListed || [pair, ...pair.twins].some(mayBeMounted) ? undefined : "unmounted";
}

export function planAsGuard(pair: Pair): Plan {
  const { attachment } = pair;
  if (!attachment) return NOTHING;
  if (attachment.deletedMs !== undefined) {
    const ground = guardGround(pair);
    const plan = together(pair.nowMs, helpDetach(pair, attachment, ground), heedNotFound(pair, attachment, ground));
    return plan.step?.kind === "provider-detach" ? { ...plan, step: afterOwnRead(pair, plan.step) } : plan;
  }
  return isWanted(pair) ? keep(pair, attachment) : release(pair, attachment);
}

/** Its attacher answers a cleared status by attaching again. */
function keep(pair: Pair, attachment: AttachmentFacts): Plan {
  const { orphan, nodeIsOff } = attachment.record;
  if (orphan || (nodeIsOff && holdersNode(pair)?.ready && !isVouchedOff(pair))) {
    return rereadNode(pair) ?? { step: { kind: "record", attachment, changes: { orphan: false, nodeIsOff: false } } };
  }
  if (!attachment.attached || !pair.site.node) return NOTHING;
  if (!isPhantom(pair) || rivalMayHold(pair)) return { listAtMs: verifyingListingAt(pair) };
  return { step: { kind: "mark-unattached", attachment, podsToRestart: podsThatRun(pair) } };
}

function release(pair: Pair, attachment: AttachmentFacts): Plan {
  const ground = guardGround(pair);
  if (ground === undefined) return { spell: AWAITING_STOCK };
  // Its attacher would detach blindly. It keeps repeating the attach for as long as the object stays.
  const { readings } = pair.history;
  const isSettled = readings && showsPending(pair) && !readings.pending && readingsAgree(readings, readings.shows);
  if (attachMayBePending(pair) && !isSettled && !attachment.record.orphan) return NOTHING;
  const { spell } = pair.history;
  const sinceMs = spell?.name === ground ? spell.sinceMs : pair.nowMs;
  const wakeAtMs = sinceMs + graceMs(pair, attachment, ground);
  if (pair.nowMs < wakeAtMs) return { spell: ground, wakeAtMs };
  return { spell: ground, step: afterOwnRead(pair, { kind: "delete", attachment, ground, abandonsAttach: false }) };
}

/** With no handshake, all that keeps a mount from slipping in is that the Node was read the moment before. */
function afterOwnRead(pair: Pair, step: Step): Step {
  if (isWithheld(pair, step) || !isDue(pair.history, step.kind, pair.nowMs)) return step;
  return pair.history.lastStep === "read-node" && !rereadNode(pair) ? step : { kind: "read-node" };
}

function graceMs({ site: { node }, policy }: Pair, attachment: AttachmentFacts, ground: Ground): number {
  if (attachment.record.orphan) return 0;
  if (ground === "unmounted" || ground === "never-offered") return policy.danglingAfterMs;
  return node?.ownTaint || node?.outOfService ? TAINTED_MS : 0;
}
