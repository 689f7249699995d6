import { MINUTE, SECOND } from "../clock.ts";
import type { Dice } from "../dice.ts";
import { maybe } from "./generate-cluster.ts";
import type { Step, Story } from "./story.ts";

const SHARE = 0.08;

interface Cast {
  readonly atMs: number;
  readonly node: string;
  /** Sends the app to another node. */
  readonly move: (afterMs: number) => Step;
}

const PLOTS: readonly ((dice: Dice, cast: Cast) => Step[])[] = [
  function restartsNearMove(dice, { atMs, node, move }): Step[] {
    return [
      move(dice.between(0, 40 * SECOND)),
      { atMs: atMs + dice.between(0, 40 * SECOND), do: "restart-kubelet", node },
    ];
  },

  function restartsWhileUnready(dice, { atMs, node, move }): Step[] {
    const forMs = dice.between(MINUTE, 2 * MINUTE);
    return [
      move(0),
      { atMs: atMs + 15 * SECOND, do: "partition", node, forMs },
      { atMs: atMs + forMs, do: "restart-kubelet", node },
    ];
  },

  function registersAgain(dice, { atMs, node, move }): Step[] {
    const deletion: Step = { atMs, do: "delete-node", node, forMs: dice.spread(SECOND, 80 * SECOND) };
    const outage: Step = { atMs: atMs - SECOND, do: "power-off", node, forMs: dice.between(5 * SECOND, 30 * SECOND) };
    return [...(dice.chance(0.3) ? [outage] : []), deletion, move(dice.spread(100, MINUTE))];
  },

  function isTaintedAlive(dice, { atMs, node, move }): Step[] {
    return [move(0), { atMs: atMs + dice.spread(100, MINUTE), do: "taint-out-of-service", node }];
  },
];

/** Gives some stories a kubelet that cannot unmount, and then restarts or is called out of service. */
export function maybeRestart(dice: Dice, story: Story): Story {
  if (!dice.chance(SHARE)) return story;
  // Only an app's last move tells where it is afterwards.
  const lastRuns = new Map(story.steps.filter((step) => step.do === "run").map((step) => [step.app, step]));
  const { atMs: ranAtMs, app, node } = dice.pick([...lastRuns.values()]);
  const atMs = ranAtMs + dice.between(15 * SECOND, MINUTE);
  const to = dice.pick(story.nodes.filter((other) => other !== node));
  const force = maybe(dice, 0.4, { force: true });
  const move = (afterMs: number): Step => ({ atMs: atMs + afterMs, do: "run", app, node: to, ...force });
  const jam: Step = { atMs, do: "jam-unmounts", node, forMs: dice.spread(30 * SECOND, 8 * MINUTE) };
  const steps = [...(dice.chance(0.8) ? [jam] : []), ...dice.pick(PLOTS)(dice, { atMs, node, move })];
  return { ...story, steps: [...story.steps, ...steps].sort((one, other) => one.atMs - other.atMs) };
}
