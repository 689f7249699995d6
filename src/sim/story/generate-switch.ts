// Stories in which Kubernetes' own controller runs first, and `controller` takes over whatever it has left half done.

import { MINUTE, SECOND } from "../clock.ts";
import type { Dice } from "../dice.ts";
import { maybe } from "./generate-cluster.ts";
import { FAULTS, onNode } from "./generate-faults.ts";
import type { Action, Step, Story } from "./story.ts";

const SHARE = 0.05;

/** Lies, damage by hand and the timer are left out, so that nothing can excuse a lost mount. */
const HONEST =
  /^(run|stop|finish|crash.*|restart|pause(-after)?|lose-re.*|fail|throttle|conflict|.*-outage|.*-watch|slow-readings)$/;

export function maybeSwitch(dice: Dice, story: Story): Story {
  if (story.guard || story.powerOff || story.cloudController || !dice.chance(SHARE)) return story;
  const steps = story.steps.filter((step) => HONEST.test(step.do) && !("of" in step && step.of === "drain"));
  const { atMs, app, node } = dice.pick(steps.filter((step) => step.do === "run"));
  const soonAfter = (ms: number): number => ms + dice.spread(100, dice.chance(0.3) ? 8 * MINUTE : MINUTE);
  const troubleAtMs = atMs + dice.spread(100, MINUTE);
  const switchAtMs = soonAfter(troubleAtMs);
  const either = (): number => soonAfter(dice.pick([troubleAtMs, switchAtMs]));
  const moves = Array.from(
    { length: dice.between(1, 2) },
    (): Step => ({
      atMs: either(),
      do: "run",
      app,
      node: dice.pick(story.nodes),
      ...maybe(dice, 0.6, { force: true }),
    }),
  );
  const troubleTimes = dice.chance(0.15) ? [] : [troubleAtMs, ...Array.from({ length: dice.between(0, 3) }, either)];
  const troubles = troubleTimes.map((ms): Step => ({ atMs: ms, ...troubleOn(dice, story, node, switchAtMs - ms) }));
  const { forceDetachAfterMs: _timer, ...rest } = story;
  return {
    ...rest,
    drivers: story.drivers.map(({ native: _native, ...driver }) => driver),
    switchover: { atMs: switchAtMs, downMs: dice.spread(SECOND, MINUTE) },
    steps: [...steps, ...troubles, ...moves].sort((one, other) => one.atMs - other.atMs),
  };
}

function troubleOn(dice: Dice, story: Story, node: string, untilSwitchMs: number): Action {
  // Only Kubernetes' controller is misled by this taint, which is gone by the switch.
  if (untilSwitchMs > 0 && dice.chance(0.15)) return { do: "taint-out-of-service", node, forMs: untilSwitchMs };
  if (dice.chance(0.1)) return { do: "clone-machine", node, ...maybe(dice, 0.6, { oldRunsOn: true }) };
  const lasting = (["partition", "power-off", "delete-node", "jam-unmounts", "hibernate"] as const).map(onNode);
  const replace = FAULTS["replace-machine"];
  return dice.pick([...lasting, FAULTS.terminate, replace, replace])(dice, story, node);
}
