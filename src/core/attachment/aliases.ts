// One disk can be on a node under two names, and a detach under either takes it from both.

import { groundFor } from "../evidence/grounds.ts";
import { isWanted, mayHold, wasOffered } from "./holding.ts";
import type { Placement } from "./placement.ts";

/** An alias that a pod still wants or may have mounted. */
export function aliasInTheWay(placement: Placement): Placement | undefined {
  return placement.aliases.find((alias) => {
    if (alias.handsOff || alias.volume.kind === "legacy") return mayHold(alias);
    // We can hold our own attach back, but an external attacher's may land at any time.
    const mayLand = alias.driver ? alias.state.phase.name === "attach-confirmed" : alias.attachment !== undefined;
    return wasOffered(alias)
      ? alias.reported || groundFor(alias, "controller") === undefined
      : mayLand && isWanted(alias);
  });
}

/** An alias that has been offered, and whose own object is not being deleted yet. */
export function hasAliasInUse({ aliases }: Placement): boolean {
  return aliases.some(
    (alias) =>
      alias.attachment?.deletedMs === undefined && (wasOffered(alias) || alias.state.phase.name === "attach-confirmed"),
  );
}
