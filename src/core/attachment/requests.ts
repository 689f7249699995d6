// What a call to the driver is made of.

import { currentNodeId, relationOf } from "../evidence/machine.ts";
import type { AttachRequest } from "../volumes/driver.ts";
import { attachRequest } from "../volumes/spec.ts";
import type { Placement, ServedDriver } from "./placement.ts";

export function requestFor(
  placement: Placement,
  driver: ServedDriver,
  nodeId: string | undefined,
): AttachRequest | undefined {
  if (!placement.source || !nodeId) return undefined;
  return attachRequest(placement.source.spec, nodeId, driver.abilities, placement.policy.defaultFsType);
}

/** The machine that was attached to. Today's CSINode counts only if nothing was saved and the Node is the same. */
export function detachNodeId(placement: Placement): string | undefined {
  const isSameNode = placement.policy.mode === "attacher" || relationOf(placement) === "same";
  return placement.attachment?.nodeId ?? (isSameNode ? currentNodeId(placement) : undefined);
}
