import { MINUTE, SECOND } from "../clock.ts";
import type { Dice } from "../dice.ts";
import { maybe } from "./generate-cluster.ts";
import { faultFor } from "./generate-faults.ts";
import type { Step } from "./story.ts";

const SHARE = 0.06;

/** A drain of a node at about the time that something happens to it, with faults of its own. */
export function generateDrain(dice: Dice, steps: readonly Step[]): Step[] {
  if (!dice.chance(SHARE)) return [];
  const near = dice.pick(steps.filter((step) => "node" in step));
  const atMs = Math.max(SECOND, near.atMs + (dice.chance(0.25) ? -dice.spread(1, 3 * SECOND) : dice.spread(1, MINUTE)));
  const drain: Step = {
    atMs,
    do: "drain",
    node: near.node,
    ...maybe(dice, 0.3, { maxMoves: 2 }),
    ...maybe(dice, 0.4, { waitFor: "detached" }),
    ...maybe(dice, 0.15, { deadlineMs: 2 * MINUTE }),
    ...maybe(dice, 0.2, { blind: true }),
    ...maybe(dice, 0.5, { thenDelete: true }),
  };
  if (dice.chance(0.15)) return [drain, ...machineReturnsBeforeTheController(atMs, near.node)];
  const faults = Array.from({ length: dice.between(0, 2) }, () => faultFor("drain", dice));
  return [drain, ...faults.map((fault) => ({ atMs: atMs + dice.spread(1, 2 * SECOND), ...fault }))];
}

/** Only the drain sees the machine off. When the controller is back it runs again, and nothing shows that. */
function machineReturnsBeforeTheController(atMs: number, node: string): Step[] {
  return [
    { atMs, do: "crash", forMs: 2 * MINUTE },
    { atMs, do: "power-off", node, forMs: 80 * SECOND },
    { atMs, do: "partition", node, forMs: 4 * MINUTE },
    { atMs: atMs + 75 * SECOND, do: "provider-outage", forMs: 2 * MINUTE },
  ];
}
