import { MINUTE, SECOND } from "../clock.ts";
import type { Dice } from "../dice.ts";
import { faultFor } from "./generate-faults.ts";
import type { Step, Story } from "./story.ts";

const SHARE = 0.08;
const SHARE_BESIDE_GUARD = 0.2;

/** Gives some stories agents, and a kubelet that restarts while it cannot unmount. */
export function maybeAgents(dice: Dice, story: Story): Story {
  if (story.guard === "dry-run" || !dice.chance(story.guard ? SHARE_BESIDE_GUARD : SHARE)) return story;
  // Only an app's last move tells where it is afterwards.
  const lastRuns = new Map(story.steps.filter((step) => step.do === "run").map((step) => [step.app, step]));
  const { atMs: ranAtMs, app, node } = dice.pick([...lastRuns.values()]);
  const atMs = ranAtMs + dice.between(5 * SECOND, MINUTE);
  const jam: Step = dice.chance(0.5)
    ? { atMs, do: "jam-unmounts", node, forMs: dice.spread(10 * SECOND, 8 * MINUTE) }
    : { atMs, do: "lose-vol-data", node };
  const steps: Step[] = [
    jam,
    {
      atMs: atMs + dice.spread(1, 5 * SECOND),
      do: "run",
      app,
      node: dice.pick(story.nodes.filter((other) => other !== node)),
    },
    ...Array.from(
      { length: dice.between(0, 2) },
      (): Step => ({ atMs: atMs + dice.between(2 * SECOND, 20 * SECOND), do: "restart-kubelet", node }),
    ),
    ...Array.from({ length: dice.between(0, 2) }, () => ({
      atMs: atMs + dice.spread(1, MINUTE),
      ...faultFor("agent", dice),
    })),
  ];
  const agents = dice.chance(0.7) ? "repairing" : "reporting";
  return { ...story, agents, steps: [...story.steps, ...steps].sort((one, other) => one.atMs - other.atMs) };
}
