// Machines that pass for others: through a wrong fence entry, or as clones.

import { MINUTE, SECOND } from "../clock.ts";
import type { Dice } from "../dice.ts";
import { canTellClones } from "../world/cloud.ts";
import { maybe } from "./generate-cluster.ts";
import type { Step, Story } from "./story.ts";

export const IMPOSTOR_FAULTS = ["fence-agent-lies", "misdirect-fence-entry", "swap-fence-entries", "clone-machine"];

/** Gives half of the stories with a fence agent a wrong entry, and some others a clone. */
export function maybeImpostors(dice: Dice, story: Story): Story {
  // Only an app's last move tells where it is afterwards.
  const lastRuns = new Map(story.steps.filter((step) => step.do === "run").map((step) => [step.app, step]));
  const { atMs: ranAtMs, app, node } = dice.pick([...lastRuns.values()]);
  const to = dice.pick(story.nodes.filter((other) => other !== node));
  const atMs = ranAtMs + dice.between(20 * SECOND, MINUTE);
  const steps: Step[] = [];
  const isMisled = story.provider === "power" && dice.chance(0.5);
  if (isMisled) steps.push(...wrongEntry(dice, node, to, atMs));
  else if (canTellClones(story) && dice.chance(0.15)) {
    steps.push({ atMs, do: "clone-machine", node, ...maybe(dice, 0.7, { oldRunsOn: true }) });
    if (dice.chance(0.7))
      steps.push({ atMs: atMs + dice.spread(1, MINUTE) - SECOND, do: "run", app, node: to, force: true });
  }
  // Some lies are told only to a controller that nothing else keeps from noticing.
  const others = isMisled && dice.chance(0.4) ? story.steps.filter((step) => "app" in step) : story.steps;
  // The timer may take the disk from a clone's original, and so excuses what such a story is there to find.
  const { forceDetachAfterMs: _timer, ...untimed } = story;
  const dropsTimer = steps.some((step) => step.do === "clone-machine") && dice.chance(0.5);
  return {
    ...(dropsTimer ? untimed : story),
    ...(isMisled && maybe(dice, 0.4, { fenceGivesUuid: true })),
    steps: [...others, ...steps].sort((one, other) => one.atMs - other.atMs),
  };
}

/** Each ends with the node cut off and running, while its entry says "off". */
function wrongEntry(dice: Dice, node: string, to: string, atMs: number): Step[] {
  const cutOff: Step = { atMs: atMs + dice.pick([SECOND, 2 * MINUTE]), do: "partition", node };
  const otherGoesOff: Step = { atMs, do: "power-off", node: to };
  return dice.pick<Step[]>([
    [
      { atMs: 0, do: "fence-agent-lies", node },
      { ...cutOff, atMs: dice.pick([8 * SECOND, cutOff.atMs]) },
    ],
    [{ atMs, do: "fence-agent-lies", node, ...maybe(dice, 0.3, { forMs: MINUTE }) }, otherGoesOff, cutOff],
    [{ atMs: 0, do: "misdirect-fence-entry", node, to }, otherGoesOff, cutOff],
    [{ atMs: 0, do: "swap-fence-entries", node, to }, otherGoesOff, cutOff],
    [
      { atMs: 0, do: "misdirect-fence-entry", node },
      { atMs, do: "replace-machine", node, ...maybe(dice, 0.5, { keepNode: true }) },
      { ...cutOff, atMs: atMs + dice.spread(SECOND, MINUTE) },
    ],
  ]);
}
